;; Loops that were vectorized on arrays far apart meet arrays that overlap, end outside the memory, or wrap.
(module
  (memory 1)
  (func $copy (export "copy") (param $d i32) (param $s i32) (param $n i32)
    (loop $l
      (i32.store8 (local.get $d) (i32.load8_u (local.get $s)))
      (local.set $d (i32.add (local.get $d) (i32.const 1)))
      (local.set $s (i32.add (local.get $s) (i32.const 1)))
      (br_if $l (local.tee $n (i32.sub (local.get $n) (i32.const 1))))))
  ;; From the last element down, with a static offset.
  (func $negate (export "negate") (param $d i32) (param $s i32) (param $n i32)
    (loop $l
      (local.set $n (i32.sub (local.get $n) (i32.const 1)))
      (f32.store offset=64 (i32.add (local.get $d) (i32.shl (local.get $n) (i32.const 2)))
        (f32.neg (f32.load (i32.add (local.get $s) (i32.shl (local.get $n) (i32.const 2))))))
      (br_if $l (i32.gt_s (local.get $n) (i32.const 0)))))
  ;; Already unrolled once, and it reads its factor from memory each time.
  (func $scale (export "scale") (param $p i32) (param $end i32) (param $factor i32)
    (loop $l
      (i32.store16 (local.get $p) (i32.mul (i32.load16_u (local.get $p)) (i32.load16_u (local.get $factor))))
      (i32.store16 offset=2 (local.get $p) (i32.mul (i32.load16_u offset=2 (local.get $p)) (i32.load16_u (local.get $factor))))
      (br_if $l (i32.lt_u (local.tee $p (i32.add (local.get $p) (i32.const 4))) (local.get $end)))))
  (func $sum (export "sum") (param $p i32) (param $n i32) (result i32) (local $i i32) (local $sum i32)
    (loop $l
      (local.set $sum (i32.add (local.get $sum) (i32.load8_s (i32.add (local.get $p) (local.get $i)))))
      (br_if $l (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))
    (local.get $sum))

  ;; Gives the bytes from `p` on the values 0, 1, 2 and so on.
  (func (export "ramp") (param $p i32) (param $n i32) (local $i i32)
    (loop $l
      (i32.store8 (i32.add (local.get $p) (local.get $i)) (local.get $i))
      (br_if $l (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n)))))
  (func (export "clear") (memory.fill (i32.const 0) (i32.const 0) (i32.const 65536)))
  (func (export "load") (param $p i32) (result i32) (i32.load (local.get $p)))
  (func (export "store") (param $p i32) (param $x i32) (i32.store (local.get $p) (local.get $x)))
  (func (export "warm") (param $n i32) (local $k i32)
    (loop $l
      (local.set $k (i32.add (i32.const 200) (i32.and (local.get $n) (i32.const 15))))
      (call $copy (local.get $k) (i32.shl (local.get $k) (i32.const 4)) (local.get $k))
      (call $negate (local.get $k) (i32.shl (local.get $k) (i32.const 4)) (local.get $k))
      (call $scale (local.get $k) (i32.shl (local.get $k) (i32.const 2)) (i32.shl (local.get $k) (i32.const 4)))
      (drop (call $sum (local.get $k) (local.get $k)))
      (br_if $l (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))))
(invoke "ramp" (i32.const 0) (i32.const 5000))
(invoke "warm" (i32.const 1000))
(invoke "clear")

;; Every byte is there, and no more. The sum of 0 to 99 is 4950.
(invoke "ramp" (i32.const 1000) (i32.const 256))
(invoke "copy" (i32.const 2001) (i32.const 1000) (i32.const 100))
(assert_return (invoke "sum" (i32.const 1990) (i32.const 200)) (i32.const 4950))
(assert_return (invoke "load" (i32.const 2099)) (i32.const 0x6362))
(assert_return (invoke "sum" (i32.const 1000) (i32.const 256)) (i32.const -128))

;; A store 15 or 16 bytes ahead repeats the first bytes, and one behind moves them all.
(invoke "copy" (i32.const 1015) (i32.const 1000) (i32.const 100))
(assert_return (invoke "load" (i32.const 1088)) (i32.const 0x01000e0d))
(invoke "ramp" (i32.const 1000) (i32.const 256))
(invoke "copy" (i32.const 1016) (i32.const 1000) (i32.const 100))
(assert_return (invoke "load" (i32.const 1094)) (i32.const 0x01000f0e))
(invoke "ramp" (i32.const 1000) (i32.const 256))
(invoke "copy" (i32.const 1000) (i32.const 1001) (i32.const 100))
(assert_return (invoke "load" (i32.const 1098)) (i32.const 0x65646463))

;; A trap leaves every byte before it stored, whichever access it is.
(invoke "ramp" (i32.const 1000) (i32.const 256))
(assert_trap (invoke "copy" (i32.const 65495) (i32.const 1000) (i32.const 100)) "out of bounds memory access")
(assert_return (invoke "load" (i32.const 65532)) (i32.const 0x28272625))
(assert_trap (invoke "copy" (i32.const 3000) (i32.const 65495) (i32.const 100)) "out of bounds memory access")
(assert_return (invoke "load" (i32.const 3039)) (i32.const 0x2827))
(assert_trap (invoke "sum" (i32.const 65500) (i32.const 64)) "out of bounds memory access")
;; A count of zero wraps, so this copies until it meets the end.
(assert_trap (invoke "copy" (i32.const 65400) (i32.const 1000) (i32.const 0)) "out of bounds memory access")
(assert_return (invoke "load" (i32.const 65532)) (i32.const 0x87868584))

;; A signalling NaN keeps its payload.
(invoke "clear")
(invoke "store" (i32.const 1080) (i32.const 0x7fa00001))
(invoke "negate" (i32.const 4000) (i32.const 1000) (i32.const 40))
(assert_return (invoke "load" (i32.const 4144)) (i32.const 0xffa00001))
;; Each store feeds the next load, so the sign alternates.
(invoke "store" (i32.const 1156) (i32.const 1))
(invoke "negate" (i32.const 932) (i32.const 1000) (i32.const 40))
(assert_return (invoke "load" (i32.const 996)) (i32.const 1))
(assert_return (invoke "load" (i32.const 1000)) (i32.const 0x80000001))
;; Below element 5 the address wraps, although its sum with the offset would be in bounds.
(invoke "clear")
(assert_trap (invoke "negate" (i32.const -20) (i32.const 1000) (i32.const 41)) "out of bounds memory access")
(assert_return (invoke "load" (i32.const 64)) (i32.const 0x80000000))
(assert_return (invoke "load" (i32.const 60)) (i32.const 0))

;; The factor lies outside the array, and then in it, where it is squared on the way.
(invoke "clear")
(invoke "store" (i32.const 1000) (i32.const 0x00030003))
(invoke "copy" (i32.const 1004) (i32.const 1000) (i32.const 200))
(invoke "scale" (i32.const 1000) (i32.const 1100) (i32.const 1200))
(assert_return (invoke "load" (i32.const 1098)) (i32.const 0x00030009))
(invoke "scale" (i32.const 1100) (i32.const 1200) (i32.const 1120))
(assert_return (invoke "load" (i32.const 1120)) (i32.const 0x001b0009))
(assert_return (invoke "load" (i32.const 1198)) (i32.const 0x0003001b))
