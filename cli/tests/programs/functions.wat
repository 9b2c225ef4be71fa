;; Functions to invoke under options and limits.
(module
  (memory 1)
  (table 1 funcref)
  (type $unary (func (param i32) (result i32)))
  (table $steps funcref (elem $increment))

  (func $increment (type $unary) (i32.add (local.get 0) (i32.const 1)))

  ;; Hot, with one divisor and one call target. Returns the sum of n % divisor for n up to `count`.
  (func $sum (export "sum") (param $count i32) (param $divisor i32) (result i32)
    (local $n i32) (local $sum i32)
    (loop $next
      (local.set $n (call_indirect $steps (type $unary) (local.get $n) (i32.const 0)))
      (local.set $sum (i32.add (local.get $sum) (i32.rem_u (local.get $n) (local.get $divisor))))
      (br_if $next (i32.lt_u (local.get $n) (local.get $count))))
    (local.get $sum))

  (func $descend (export "descend") (param $depth i32) (result i32)
    (if (result i32) (local.get $depth)
      (then (i32.add (call $descend (i32.sub (local.get $depth) (i32.const 1))) (i32.const 1)))
      (else (i32.const 0))))

  (func (export "identity") (param i32 i64 f32 f64 v128) (result i32 i64 f32 f64 v128)
    (local.get 0) (local.get 1) (local.get 2) (local.get 3) (local.get 4))
  (func (export "references") (result funcref funcref) (ref.null func) (ref.func $increment))
  (func (export "take-reference") (param externref))
  (func (export "load") (param i32) (result i32) (i32.load (local.get 0)))
  (func (export "grow-memory") (param i32) (result i32) (memory.grow (local.get 0)))
  (func (export "grow-table") (param i32) (result i32) (table.grow 0 (ref.null func) (local.get 0)))
  (func (export "spin") (loop $forever (br $forever))))
