;; An inlined function of another instance and its caller reach one global, one memory and one table by different names.
(module $main
  (type $t (func))
  (memory (export "memory") 1)
  (table (export "table") 1 funcref)
  (global $g (export "g") (mut i32) (i32.const 0))
  (func (export "run") (param $n i32) (result i32)
    (local $i i32) (local $sum i32)
    (loop $l
      (global.set $g (i32.const 1))
      (i32.store (i32.const 8) (i32.const 10))
      (call_indirect (type $t) (i32.const 0))
      (local.set $sum (i32.add (local.get $sum) (i32.add (global.get $g) (i32.load (i32.const 8)))))
      (br_if $l (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))
    (local.get $sum)))
(register "main" $main)
(module $side
  (import "main" "memory" (memory 1))
  (import "main" "table" (table 1 funcref))
  (import "main" "g" (global $g (mut i32)))
  (global $own (export "own") (mut i32) (i32.const 0))
  (elem (i32.const 0) $bump)
  (func $bump (export "bump")
    (global.set $g (i32.add (global.get $g) (i32.const 1)))
    (global.set $own (i32.add (global.get $own) (i32.const 3)))
    (i32.store (i32.const 8) (i32.add (i32.load (i32.const 8)) (i32.const 10)))))
(register "side" $side)
(assert_return (invoke $main "run" (i32.const 20000)) (i32.const 440000)) ;; (2 + 20) * n
(module $user
  (import "side" "bump" (func $bump))
  (import "side" "own" (global $own (mut i32)))
  (import "main" "memory" (memory 1))
  (func (export "run") (param $n i32) (result i32)
    (local $i i32) (local $sum i32)
    (loop $l
      (global.set $own (i32.const 4))
      (i32.store (i32.const 8) (i32.const 90))
      (call $bump)
      (local.set $sum (i32.add (local.get $sum) (i32.add (global.get $own) (i32.load (i32.const 8)))))
      (br_if $l (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))
    (local.get $sum)))
(assert_return (invoke $user "run" (i32.const 20000)) (i32.const 2140000)) ;; (7 + 100) * n

;; The function is first seen in another instance of the same module, and then is the caller's own.
(module definition $twin
  (type $t (func))
  (import "main" "table" (table 1 funcref))
  (global $g (mut i32) (i32.const 0))
  (elem declare func $bump)
  (func $bump (global.set $g (i32.add (global.get $g) (i32.const 5))))
  (func (export "install") (table.set (i32.const 0) (ref.func $bump)))
  (func (export "run") (param $n i32) (result i32)
    (local $i i32) (local $sum i32)
    (loop $l
      (global.set $g (i32.const 1))
      (call_indirect (type $t) (i32.const 0))
      (local.set $sum (i32.add (local.get $sum) (global.get $g)))
      (br_if $l (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))
    (local.get $sum)))
(module instance $a $twin)
(module instance $b $twin)
(invoke $b "install")
(assert_return (invoke $a "run" (i32.const 20000)) (i32.const 20000))
(assert_return (invoke $b "run" (i32.const 20000)) (i32.const 120000))
