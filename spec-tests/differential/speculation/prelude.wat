;; The fields that every module of the speculation generator has.
(import "hub" "table" (table $table 32 funcref))
(import "hub" "oops" (tag $oops (param i32)))
(type $base (sub (struct (field (mut i32)) (field (mut (ref null $base))))))
(type $left (sub $base (struct (field (mut i32)) (field (mut (ref null $base))) (field (mut i64)))))
(type $leftmost (sub final $left (struct (field (mut i32)) (field (mut (ref null $base))) (field (mut i64)))))
(type $right (sub $base (struct (field (mut i32)) (field (mut (ref null $base))) (field (mut f64)))))
(type $shorts (array (mut i16)))
(tag $carrier (param (ref null $base) i64))
(memory (export "memory") 1 3)

(global $sum (export "sum") (mut i64) (i64.const 0))
(global $escaped (mut (ref null $base)) (struct.new_default $base))
(global $a_base (ref $base) (struct.new $base (i32.const 1) (ref.null none)))
(global $a_left (ref $left) (struct.new $left (i32.const 2) (global.get $a_base) (i64.const 20)))
(global $a_leftmost (ref $leftmost) (struct.new $leftmost (i32.const 3) (global.get $a_left) (i64.const 30)))
(global $a_right (ref $right) (struct.new $right (i32.const 4) (global.get $a_base) (f64.const 40)))
(global $shorts (ref $shorts) (array.new $shorts (i32.const 9) (i32.const 8)))

;; The sum depends on the order and the number of mixes, so a side effect that is lost or repeated shows.
(func $mix (param $value i64)
  (global.set $sum
    (i64.mul (i64.xor (i64.rotl (global.get $sum) (i64.const 7)) (local.get $value)) (i64.const 0x100000001b3))))

(func $bits_of_i32 (param i32) (result i64) (i64.extend_i32_u (local.get 0)))
(func $bits_of_i64 (param i64) (result i64) (local.get 0))
(func $bits_of_f32 (param f32) (result i64) (i64.extend_i32_u (i32.reinterpret_f32 (local.get 0))))
(func $bits_of_f64 (param f64) (result i64) (i64.reinterpret_f64 (local.get 0)))
(func $bits_of_v128 (param v128) (result i64)
  (i64.xor (i64x2.extract_lane 0 (local.get 0)) (i64.rotl (i64x2.extract_lane 1 (local.get 0)) (i64.const 1))))
(func $bits_of_object (param $object (ref null $base)) (result i64)
  (if (ref.is_null (local.get $object)) (then (return (i64.const -1))))
  (i64.extend_i32_u
    (i32.add
      (struct.get $base 0 (local.get $object))
      (block $next (result i32)
        (struct.get $base 0 (br_on_null $next (i32.const 5) (struct.get $base 1 (local.get $object))))
        (i32.add)))))
(func $bits_of_any (param $any anyref) (result i64)
  (if (ref.test (ref i31) (local.get $any))
    (then (return (i64.extend_i32_s (i31.get_s (ref.cast (ref i31) (local.get $any)))))))
  (if (ref.test (ref array) (local.get $any)) (then (return (i64.const -2))))
  (call $bits_of_object (ref.cast (ref null $base) (local.get $any))))

;; The standard leaves the payload of a computed NaN open.
(func $canonical_f32 (param f32) (result f32)
  (select (local.get 0) (f32.const nan) (f32.eq (local.get 0) (local.get 0))))
(func $canonical_f64 (param f64) (result f64)
  (select (local.get 0) (f64.const nan) (f64.eq (local.get 0) (local.get 0))))
