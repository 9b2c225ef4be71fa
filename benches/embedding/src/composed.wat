(component
  (component $callee
    (core module $m
      (memory (export "memory") 1)
      (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 16))
      (func (export "add") (param i32 i32) (result i32) (i32.add (local.get 0) (local.get 1)))
      ;; Gives its argument without the first byte.
      (func (export "tail") (param $start i32) (param $length i32) (result i32)
        (i32.store (i32.const 0) (i32.add (local.get $start) (i32.const 1)))
        (i32.store (i32.const 4) (i32.sub (local.get $length) (i32.const 1)))
        (i32.const 0)))
    (core instance $i (instantiate $m))
    (func (export "add") (param "a" u32) (param "b" u32) (result u32) (canon lift (core func $i "add")))
    (func (export "tail") (param "text" string) (result string)
      (canon lift (core func $i "tail") (memory (core memory $i "memory")) (realloc (core func $i "realloc")))))

  (component $caller
    (import "add" (func $add (param "a" u32) (param "b" u32) (result u32)))
    (core func $lowered (canon lower (func $add)))
    (core module $m
      (import "" "add" (func $add (param i32 i32) (result i32)))
      (func (export "count") (param $limit i32) (result i32) (local $count i32)
        (loop (br_if 0 (i32.lt_u (local.tee $count (call $add (local.get $count) (i32.const 1))) (local.get $limit))))
        (local.get $count)))
    (core instance $i (instantiate $m (with "" (instance (export "add" (func $lowered))))))
    (func (export "count") (param "limit" u32) (result u32) (canon lift (core func $i "count"))))

  (instance $callee (instantiate $callee))
  (instance $caller (instantiate $caller (with "add" (func $callee "add"))))
  (export "count" (func $caller "count"))
  (export "tail" (func $callee "tail")))
