;; Small switches and tests of two comparisons become plain branches, and still go the right way at every boundary.
(module
  ;; Cases 0 and 4 share a target, 1 and 2 form a range, and 3 goes with the default.
  (func $switch (param $i i32) (result i32)
    (block $other (block $range (block $ends
      (br_table $ends $range $range $other $ends $other (local.get $i)))
      (return (i32.const 1)))
      (return (i32.const 10)))
    (i32.const 100))
  (func $and (param $a i32) (param $x f64) (result i32)
    (if (result i32) (i32.and (i32.lt_u (local.get $a) (i32.const 95)) (f64.ge (local.get $x) (f64.const 0)))
      (then (i32.const 1)) (else (i32.const 1000))))
  (func $or (param $a i32) (param $x f64) (result i32)
    (if (result i32) (i32.or (i32.ge_u (local.get $a) (i32.const 100)) (f64.lt (local.get $x) (f64.const 0)))
      (then (i32.const 1000)) (else (i32.const 1))))

  ;; `a` counts from `first` modulo 100, and the switch's index from `first` modulo 10.
  (func (export "run") (param $n i32) (param $first i32) (param $x f64) (result i32 i32 i32)
    (local $i i32) (local $a i32) (local $switch i32) (local $and i32) (local $or i32)
    (loop $l
      (local.set $a (i32.add (local.get $first) (i32.rem_u (local.get $i) (i32.const 100))))
      (local.set $switch (i32.add (local.get $switch)
        (call $switch (i32.add (local.get $first) (i32.rem_u (local.get $i) (i32.const 10))))))
      (local.set $and (i32.add (local.get $and) (call $and (local.get $a) (local.get $x))))
      (local.set $or (i32.add (local.get $or) (call $or (local.get $a) (local.get $x))))
      (br_if $l (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))
    (local.get $switch) (local.get $and) (local.get $or)))
;; Each hundred gives 6220, 5095 and 100.
(assert_return (invoke "run" (i32.const 100000) (i32.const 0) (f64.const 1)) (i32.const 6220000) (i32.const 5095000) (i32.const 100000))
(assert_return (invoke "run" (i32.const 100000) (i32.const 0) (f64.const 2)) (i32.const 6220000) (i32.const 5095000) (i32.const 100000))
(assert_return (invoke "run" (i32.const 100) (i32.const -2) (f64.const 1)) (i32.const 6220) (i32.const 5095) (i32.const 2098))
(assert_return (invoke "run" (i32.const 100) (i32.const 0) (f64.const nan)) (i32.const 6220) (i32.const 100000) (i32.const 100))
(assert_return (invoke "run" (i32.const 100) (i32.const 4) (f64.const -1)) (i32.const 9010) (i32.const 100000) (i32.const 100000))
