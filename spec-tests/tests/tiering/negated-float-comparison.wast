;; A negated comparison that is used as a number, in a block that does not hold the comparison's own operands.
(module
  (import "spectest" "global_f64" (global $imported f64))
  (import "spectest" "print" (func $print))
  (global $limit f64 (global.get $imported))
  (global $printed (mut i32) (i32.const 0))
  (func $is_not_below (export "is_not_below") (param $x f64) (param $prints i32) (result i32) (local $is_below i32)
    (local.set $is_below (f64.lt (local.get $x) (global.get $limit)))
    (if (result i32) (local.get $prints)
      (then (call $print) (global.set $printed (i32.const 1)) (i32.const 7))
      (else (i32.eqz (local.get $is_below)))))
  (func (export "count") (param $n i32) (result i32) (local $count i32)
    (loop $next
      (local.set $count (i32.add (local.get $count) (call $is_not_below (f64.convert_i32_u (local.get $n)) (i32.const 0))))
      (br_if $next (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
    (local.get $count)))

(assert_return (invoke "count" (i32.const 20000)) (i32.const 19334))
(assert_return (invoke "is_not_below" (f64.const nan) (i32.const 0)) (i32.const 1))
(assert_return (invoke "is_not_below" (f64.const 1) (i32.const 1)) (i32.const 7))
