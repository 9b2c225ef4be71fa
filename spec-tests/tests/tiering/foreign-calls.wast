;; Functions of another instance are inlined. They call on, return many values, make tail calls, and do at last what
;; they never did before.
(module $base
  (global $calls (export "calls") (mut i32) (i32.const 0))
  ;; An atomic operator keeps a function from being inlined into another instance.
  (memory 1)
  (func (export "count") (param i64 i64 i64 i64 i64 i64 i64) (result i64 i64 f64)
    (atomic.fence)
    (global.set $calls (i32.add (i32.atomic.rmw.add (i32.const 0) (i32.const 1)) (i32.const 1)))
    (i64.add (local.get 0) (local.get 6)) (local.get 5) (f64.const 2)))
(register "base" $base)
(module $library
  (type $t (func (param i32) (result i32)))
  (import "base" "count" (func $count (param i64 i64 i64 i64 i64 i64 i64) (result i64 i64 f64)))
  (memory 1 2)
  (table funcref (elem $double $triple))
  (data (i32.const 16) "\07")
  (func $double (type $t) (i32.mul (local.get 0) (i32.const 2)))
  (func $triple (type $t) (i32.mul (local.get 0) (i32.const 3)))
  (func $atomic (result i32) (i32.atomic.load (i32.const 16)))
  (func (export "mixed") (param $mode i32) (result i32)
    (if (i32.eq (local.get $mode) (i32.const 2))
      (then (drop (memory.grow (i32.const 1))) (return (i32.mul (memory.size) (i32.const 1000)))))
    (i32.add (call_indirect (type $t) (call $atomic) (local.get $mode)) (memory.size)))
  (func (export "forward") (param i64) (result i64 i64 f64)
    (return_call $count (local.get 0) (i64.const 0) (i64.const 0) (i64.const 0) (i64.const 0) (i64.const 5) (i64.const 6)))
  (func (export "pick") (param i32) (result i32 i64 i64)
    (if (i32.lt_s (local.get 0) (i32.const 0)) (then (i32.store (i32.const 32) (i32.const 99))))
    (i32.load (i32.const 32)) (i64.const 2) (i64.const 3)))
(register "library" $library)
(module $user
  (import "library" "mixed" (func $mixed (param i32) (result i32)))
  (import "library" "forward" (func $forward (param i64) (result i64 i64 f64)))
  (import "library" "pick" (func $pick (param i32) (result i32 i64 i64)))
  (memory 3)
  (data (i32.const 16) "\63")
  (func (export "mixed") (param $n i32) (param $last i32) (result i32)
    (local $i i32) (local $sum i32)
    (loop $l
      (local.set $sum (i32.add (local.get $sum)
        (call $mixed (select (local.get $last) (i32.const 0) (i32.eq (i32.add (local.get $i) (i32.const 1)) (local.get $n))))))
      (br_if $l (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))
    (local.get $sum))
  (func (export "forward") (param $n i32) (result i64)
    (local $i i32) (local $sum i64)
    (loop $l
      (local.set $sum (i64.add (i64.add (i64.trunc_f64_s (call $forward (local.get $sum))))))
      (br_if $l (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))
    (local.get $sum))
  ;; After this tail call, the outermost frame of a deopt is the other instance's.
  (func $pick_last (export "pick") (param i32) (result i32 i64 i64) (return_call $pick (local.get 0)))
  (func (export "warm") (param $n i32)
    (local $i i32)
    (loop $l
      (drop (drop (drop (call_ref $picking (local.get $i) (ref.func $pick_last)))))
      (br_if $l (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n)))))
  (type $picking (func (param i32) (result i32 i64 i64))))
(assert_return (invoke "mixed" (i32.const 20000) (i32.const 0)) (i32.const 300000)) ;; (2 * 7 + 1) * n
(assert_return (invoke "mixed" (i32.const 20000) (i32.const 1)) (i32.const 300007))
(assert_return (invoke "mixed" (i32.const 20000) (i32.const 2)) (i32.const 301985))
(assert_return (invoke "mixed" (i32.const 20000) (i32.const 0)) (i32.const 320000)) ;; (2 * 7 + 2) * n
(assert_trap (invoke "mixed" (i32.const 20000) (i32.const 3)) "undefined element")
(assert_return (invoke "forward" (i32.const 20000)) (i64.const 260000)) ;; (6 + 5 + 2) * n
(assert_return (get $base "calls") (i32.const 20000))
(invoke "warm" (i32.const 20000))
(assert_return (invoke "pick" (i32.const 1)) (i32.const 0) (i64.const 2) (i64.const 3))
(assert_return (invoke "pick" (i32.const -1)) (i32.const 99) (i64.const 2) (i64.const 3))
