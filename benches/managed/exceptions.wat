;; Exceptions as C++ uses them: one call in eight fails a few frames down, and every fourth frame on the way up
;; catches the exception, cleans up and throws it again.
(module
  (tag $failed (param i32))
  (global $cleanups (mut i64) (i64.const 0))

  (func $check (param $input i32) (result i32)
    (if (i32.eqz (i32.shr_u (local.get $input) (i32.const 29))) (then (throw $failed (local.get $input))))
    (i32.rotl (local.get $input) (i32.const 5)))

  (func $descend (param $depth i32) (param $input i32) (result i32)
    (if (i32.eqz (local.get $depth)) (then (return (call $check (local.get $input)))))
    (local.set $depth (i32.sub (local.get $depth) (i32.const 1)))
    (i32.add
      (if (result i32) (i32.and (local.get $depth) (i32.const 3))
        (then (call $descend (local.get $depth) (local.get $input)))
        (else (call $descend_with_cleanup (local.get $depth) (local.get $input))))
      (local.get $depth)))

  (func $descend_with_cleanup (param $depth i32) (param $input i32) (result i32)
    (block $unwinding (result exnref)
      (try_table (catch_all_ref $unwinding)
        (return (call $descend (local.get $depth) (local.get $input))))
      (unreachable))
    (global.set $cleanups (i64.add (global.get $cleanups) (i64.const 1)))
    (throw_ref))

  (func (export "run") (result i64)
    (local $i i32) (local $random i32) (local $check i64)
    (local.set $i (i32.const 3000000))
    (loop $attempts
      (local.set $random (i32.add (i32.mul (local.get $random) (i32.const 1664525)) (i32.const 1013904223)))
      (local.set $check
        (i64.add
          (i64.mul (local.get $check) (i64.const 31))
          (i64.extend_i32_u
            (block $done (result i32)
              (try_table (result i32) (catch $failed $done)
                (call $descend (i32.rem_u (local.get $i) (i32.const 12)) (local.get $random)))))))
      (br_if $attempts (local.tee $i (i32.sub (local.get $i) (i32.const 1)))))
    (i64.add (local.get $check) (global.get $cleanups))))
