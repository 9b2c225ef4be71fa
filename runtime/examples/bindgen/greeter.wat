;; A guest of the world `greeter`, as a toolchain would make it from a program.
(component
  (import "example:greeter/journal" (instance $journal
    (type $cases (enum "info" "warning"))
    (export "level" (type $level (eq $cases)))
    (export "log" (func (param "level" $level) (param "message" string)))))

  ;; It holds one string at a time.
  (core module $heap
    (memory (export "memory") 1)
    (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 0)))
  (core instance $heap (instantiate $heap))
  (alias core export $heap "memory" (core memory $memory))
  (alias core export $heap "realloc" (core func $realloc))

  (core func $log (canon lower (func $journal "log") (memory $memory)))
  (core module $main
    (import "journal" "log" (func $log (param i32 i32 i32)))
    (global $count (mut i32) (i32.const 0))
    (func (export "greet") (param $name i32) (param $length i32) (result i32)
      (call $log (i32.const 0) (local.get $name) (local.get $length))
      (global.set $count (i32.add (global.get $count) (i32.const 1)))
      (global.get $count)))
  (core instance $main (instantiate $main (with "journal" (instance (export "log" (func $log))))))

  (func (export "greet") (param "name" string) (result u32)
    (canon lift (core func $main "greet") (memory $memory) (realloc $realloc))))
