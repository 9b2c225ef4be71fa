;; Virtual calls with casts, as compilers of class-based languages emit them: an object points at its table of
;; methods, each method casts its receiver, and numbers are boxed. The program evaluates a tree of expressions.
(module
  (type $box (sub (struct (field $value i64))))
  (rec
    (type $eval (func (param (ref $expr)) (param i64) (result (ref any))))
    (type $methods (struct (field $eval (ref $eval))))
    (type $expr (sub (struct (field $methods (ref $methods)))))
    (type $variable (sub $expr (struct (field (ref $methods)))))
    (type $constant (sub $expr (struct (field (ref $methods)) (field $boxed (ref any)))))
    (type $binary (sub $expr (struct (field (ref $methods)) (field $left (ref $expr)) (field $right (ref $expr)))))
    (type $sum (sub $binary (struct (field (ref $methods)) (field (ref $expr)) (field (ref $expr)))))
    (type $product (sub $binary (struct (field (ref $methods)) (field (ref $expr)) (field (ref $expr))))))

  (global $variable (ref $methods) (struct.new $methods (ref.func $eval_variable)))
  (global $constant (ref $methods) (struct.new $methods (ref.func $eval_constant)))
  (global $sum (ref $methods) (struct.new $methods (ref.func $eval_sum)))
  (global $product (ref $methods) (struct.new $methods (ref.func $eval_product)))
  (global $random (mut i32) (i32.const 1))

  (func $value (param $expr (ref $expr)) (param $x i64) (result i64)
    (struct.get $box $value
      (ref.cast (ref $box)
        (call_ref $eval (local.get $expr) (local.get $x)
          (struct.get $methods $eval (struct.get $expr $methods (local.get $expr)))))))

  (func $eval_variable (type $eval)
    (drop (ref.cast (ref $variable) (local.get 0)))
    (struct.new $box (local.get 1)))

  (func $eval_constant (type $eval)
    (struct.get $constant $boxed (ref.cast (ref $constant) (local.get 0))))

  (func $eval_sum (type $eval)
    (local $this (ref $binary))
    (local.set $this (ref.cast (ref $sum) (local.get 0)))
    (struct.new $box
      (i64.add
        (call $value (struct.get $binary $left (local.get $this)) (local.get 1))
        (call $value (struct.get $binary $right (local.get $this)) (local.get 1)))))

  ;; A product looks for a constant factor first, as `instanceof` would.
  (func $eval_product (type $eval)
    (local $this (ref $binary))
    (local.set $this (ref.cast (ref $product) (local.get 0)))
    (struct.new $box
      (i64.mul
        (call $value (struct.get $binary $left (local.get $this)) (local.get 1))
        (block $factor (result i64)
          (call $value
            (block $other (result (ref $expr))
              (br_on_cast_fail $other (ref $expr) (ref $constant) (struct.get $binary $right (local.get $this)))
              (br $factor (struct.get $box $value (ref.cast (ref $box) (struct.get $constant $boxed)))))
            (local.get 1))))))

  (func $below (param $limit i32) (result i32)
    (global.set $random (i32.add (i32.mul (global.get $random) (i32.const 1664525)) (i32.const 1013904223)))
    (i32.rem_u (i32.shr_u (global.get $random) (i32.const 16)) (local.get $limit)))

  (func $build (param $depth i32) (result (ref $expr))
    (if (i32.eqz (local.get $depth))
      (then
        (if (call $below (i32.const 3)) (then (return (struct.new $variable (global.get $variable)))))
        (return
          (struct.new $constant
            (global.get $constant)
            (struct.new $box (i64.extend_i32_u (call $below (i32.const 1000))))))))
    (local.set $depth (i32.sub (local.get $depth) (i32.const 1)))
    (if (result (ref $expr)) (call $below (i32.const 4))
      (then (struct.new $sum (global.get $sum) (call $build (local.get $depth)) (call $build (local.get $depth))))
      (else
        (struct.new $product (global.get $product) (call $build (local.get $depth)) (call $build (local.get $depth))))))

  (func (export "run") (result i64)
    (local $tree (ref $expr)) (local $x i64) (local $check i64)
    (local.set $tree (call $build (i32.const 7)))
    (loop $points
      (local.set $check
        (i64.add (i64.mul (local.get $check) (i64.const 31)) (call $value (local.get $tree) (local.get $x))))
      (br_if $points (i64.lt_u (local.tee $x (i64.add (local.get $x) (i64.const 1))) (i64.const 75000))))
    (local.get $check)))
