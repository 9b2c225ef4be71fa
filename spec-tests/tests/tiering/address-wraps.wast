;; Hot code adds small things to a base without wrapping, until the base is so high that the sum does wrap.
(module
  (memory 1)
  (data (i32.const 0) "\01\02\03\04\05\06\07\08\09\0a\0b\0c\0d\0e\0f\10")
  (global $calls (export "calls") (mut i32) (i32.const 0))

  ;; The base is a parameter, and the call counts itself before its first access.
  (func $fields (export "fields") (param $p i32) (result i32)
    (global.set $calls (i32.add (global.get $calls) (i32.const 1)))
    (i32.add (i32.add
      (i32.add (i32.load8_u (i32.add (local.get $p) (i32.const 8))) (i32.load8_u (i32.add (local.get $p) (i32.const 9))))
      (i32.add (i32.load8_u (i32.add (local.get $p) (i32.const 10))) (i32.load8_u (i32.add (local.get $p) (i32.const 11)))))
      (i32.load8_u offset=2 (i32.add (local.get $p) (i32.const 12)))))

  ;; The base is loaded after a store, so only the loop's entry can guard it. The loop counts into `p[4 + (i & 3)]`.
  (func $histogram (export "histogram") (param $base i32) (param $n i32)
    (local $p i32) (local $at i32)
    (i32.store16 (i32.const 102) (i32.shr_u (local.get $base) (i32.const 16)))
    (i32.store16 (i32.const 100) (local.get $base))
    (local.set $p (i32.load (i32.const 100)))
    (loop $l
      (local.set $at (i32.add (i32.add (local.get $p) (i32.shl (i32.and (local.get $n) (i32.const 3)) (i32.const 2))) (i32.const 32)))
      (i32.store (local.get $at) (i32.add (i32.load (local.get $at)) (i32.const 1)))
      (br_if $l (local.tee $n (i32.sub (local.get $n) (i32.const 1))))))

  ;; Only a shift that loses no bit may be left to the address operand.
  (func $scaled (export "scaled") (param $i i32) (result i32)
    (i32.add (i32.load8_u (i32.shl (i32.and (local.get $i) (i32.const 0x3fffffff)) (i32.const 2)))
             (i32.load8_u (i32.shl (i32.and (local.get $i) (i32.const 0x7fffffff)) (i32.const 2)))))

  (func (export "load") (param $p i32) (result i32) (i32.load (local.get $p))))
(register "worker")
;; Calls from another instance are not inlined, so each function gets a unit of its own.
(module
  (import "worker" "fields" (func $fields (param i32) (result i32)))
  (import "worker" "histogram" (func $histogram (param i32 i32)))
  (import "worker" "scaled" (func $scaled (param i32) (result i32)))
  (import "worker" "load" (func $load (param i32) (result i32)))
  (import "worker" "calls" (global $calls (mut i32)))
  (export "fields" (func $fields))
  (export "histogram" (func $histogram))
  (export "scaled" (func $scaled))
  (export "load" (func $load))
  (export "calls" (global $calls))
  (func (export "warm") (param $n i32)
    (loop $l
      (drop (call $fields (i32.and (local.get $n) (i32.const 1023))))
      (drop (call $scaled (i32.and (local.get $n) (i32.const 1023))))
      (call $histogram (i32.add (i32.const 2000) (i32.and (local.get $n) (i32.const 12)))
                       (i32.add (i32.const 20) (i32.and (local.get $n) (i32.const 1))))
      (br_if $l (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))))
(invoke "warm" (i32.const 50000))

(assert_return (invoke "fields" (i32.const 0)) (i32.const 57)) ;; 9 + 10 + 11 + 12 + 15
(assert_return (invoke "fields" (i32.const -8)) (i32.const 17)) ;; 1 + 2 + 3 + 4 + 7
(assert_trap (invoke "fields" (i32.const -9)) "out of bounds memory access")
(assert_trap (invoke "fields" (i32.const 65522)) "out of bounds memory access")
;; The highest base that passes the guard, and the lowest that does not.
(assert_trap (invoke "fields" (i32.const 0xff7fffff)) "out of bounds memory access")
(assert_trap (invoke "fields" (i32.const 0xff800000)) "out of bounds memory access")
(assert_return (get "calls") (i32.const 50006))

(invoke "histogram" (i32.const -16) (i32.const 9))
(assert_return (invoke "load" (i32.const 16)) (i32.const 2))
(assert_return (invoke "load" (i32.const 20)) (i32.const 3))
;; Indices 2 and 1 fit, and then 0 is below address zero.
(assert_trap (invoke "histogram" (i32.const -36) (i32.const 6)) "out of bounds memory access")
(assert_return (invoke "load" (i32.const 0)) (i32.const 0x04030202))
(assert_return (invoke "load" (i32.const 4)) (i32.const 0x08070606))

(assert_return (invoke "scaled" (i32.const 0x40000002)) (i32.const 18))
(assert_trap (invoke "scaled" (i32.const 0x3fffffff)) "out of bounds memory access")
