;; A component with two core modules and an adapter between them, which exports functions at its root and in interfaces.
(component
  (component $arithmetic
    (core module $arithmetic
      (func $remainder (export "remainder") (param i32 i32) (result i32) (i32.rem_u (local.get 0) (local.get 1))))
    (core instance $i (instantiate $arithmetic))
    (func (export "remainder") (param "a" u32) (param "b" u32) (result u32) (canon lift (core func $i "remainder"))))
  (instance $arithmetic (instantiate $arithmetic))

  (component $geometry
    (import "remainder" (func $remainder (param "a" u32) (param "b" u32) (result u32)))
    (core func $remainder (canon lower (func $remainder)))
    (type $pen (resource (rep i32)))
    (core func $new (canon resource.new $pen))
    (core module $geometry
      (import "" "remainder" (func $remainder (param i32 i32) (result i32)))
      (import "" "new" (func $new (param i32) (result i32)))
      (memory (export "memory") 1)
      (data (i32.const 16) "\18\00\00\00\01\00\00\00\ff")
      (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 64))
      (func (export "area") (param $case i32) (param $size f64) (result f64)
        (f64.mul (f64.mul (local.get $size) (local.get $size)) (select (f64.const 1) (f64.const 3) (local.get $case))))
      (func (export "echo") (param i32 i32) (result i32)
        (i32.store (i32.const 0) (local.get 0))
        (i32.store (i32.const 4) (local.get 1))
        (i32.const 0))
      (func (export "garbage") (result i32) (i32.const 16))
      (func (export "pen") (result i32) (call $new (i32.const 7)))
      (func (export "grow") (param i32) (result i32) (memory.grow (local.get 0)))
      (func $spin (export "spin") (loop (br 0)))
      (func (export "nothing"))
      (func $sum (export "sum") (param $count i32) (param $divisor i32) (result i32) (local $sum i32)
        (loop $next
          (local.set $sum (i32.add (local.get $sum) (call $remainder (local.get $count) (local.get $divisor))))
          (br_if $next (local.tee $count (i32.sub (local.get $count) (i32.const 1)))))
        (local.get $sum)))
    (core instance $i (instantiate $geometry
      (with "" (instance (export "remainder" (func $remainder)) (export "new" (func $new))))))
    (alias core export $i "memory" (core memory $memory))
    (alias core export $i "realloc" (core func $realloc))

    (type $shape (variant (case "circle" f64) (case "square" f64)))
    (export $exported-shape "shape" (type $shape))
    (export $exported-pen "pen" (type $pen))
    (func (export "area") (param "shape" $exported-shape) (result f64) (canon lift (core func $i "area")))
    (func (export "echo") (param "text" string) (result string)
      (canon lift (core func $i "echo") (memory $memory) (realloc $realloc)))
    (func (export "garbage") (result string) (canon lift (core func $i "garbage") (memory $memory)))
    (func (export "[constructor]pen") (result (own $exported-pen)) (canon lift (core func $i "pen")))
    (func (export "grow") (param "pages" u32) (result s32) (canon lift (core func $i "grow")))
    (func (export "spin") (canon lift (core func $i "spin")))
    (func (export "nothing") (canon lift (core func $i "nothing")))
    (func (export "sum") (param "count" u32) (param "divisor" u32) (result u32) (canon lift (core func $i "sum"))))
  (instance $geometry (instantiate $geometry (with "remainder" (func $arithmetic "remainder"))))

  (export "demo:shapes/geometry@1.2.0" (instance $geometry))
  (export "demo:shapes/arithmetic" (instance $arithmetic))
  (export "demo:other/arithmetic" (instance $arithmetic))
  (export "sum" (func $geometry "sum")))
