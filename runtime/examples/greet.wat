(component
  (core module $m
    (memory (export "memory") 1)
    (data (i32.const 9) "Hello, ")
    ;; The argument lands just after the greeting.
    (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 16))
    (func (export "greet") (param $name i32) (param $length i32) (result i32)
      (i32.store (i32.const 0) (i32.const 9))
      (i32.store (i32.const 4) (i32.add (local.get $length) (i32.const 7)))
      (i32.const 0)))
  (core instance $i (instantiate $m))
  (func (export "greet") (param "name" string) (result string)
    (canon lift (core func $i "greet") (memory (core memory $i "memory")) (realloc (core func $i "realloc")))))
