;; Jumps that go through a `br_table` at the top of a loop, as Go's do. Those that lead forward are threaded.
(module
  (func (export "collatz") (param $n i64) (result i32)
    (local $case i32) (local $steps i32)
    (loop $dispatch
      (block $done (block $count (block $odd (block $even (block $test
        (br_table $test $even $odd $count $done (local.get $case)))
        (if (i64.eq (local.get $n) (i64.const 1)) (then (local.set $case (i32.const 99)) (br $dispatch)))
        (if (i32.wrap_i64 (i64.and (local.get $n) (i64.const 1))) (then (local.set $case (i32.const 2)) (br $dispatch))))
        (local.set $n (i64.shr_u (local.get $n) (i64.const 1)))
        (local.set $case (i32.const 3))
        (br $dispatch))
        (local.set $n (i64.add (i64.mul (local.get $n) (i64.const 3)) (i64.const 1))))
        (local.set $steps (i32.add (local.get $steps) (i32.const 1)))
        (local.set $case (i32.const 0))
        (br $dispatch)))
    (i32.add (local.get $steps) (i32.mul (local.get $case) (i32.const 1000))))
  (func (export "sum") (param $n i32) (result i32)
    (local $sum i32)
    (loop $next
      (local.set $sum (i32.add (local.get $sum) (call 0 (i64.const 27))))
      (br_if $next (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
    (local.get $sum)))
(assert_return (invoke "sum" (i32.const 1000)) (i32.const 99111000))
(assert_return (invoke "collatz" (i64.const 97)) (i32.const 99118))
