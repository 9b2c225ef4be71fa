;; One handler goes round the inner of two enclosing loops six times, and late in that round the outer one. `run` gives
;; how often the outer loop has begun.
(module
  (memory 1)
  (data (i32.const 0x100) "\01\02\03\04\07")
  (func (export "run") (param $trips i32) (result i32) (local $pc i32) (local $rounds i32) (local $laps i32)
    (local.set $pc (i32.const 0x100))
    (loop $outer
      (local.set $rounds (i32.add (local.get $rounds) (i32.const 1)))
      (loop $inner
        (if (local.get $laps) (then
          (br_if $outer (i32.eq (local.tee $laps (i32.sub (local.get $laps) (i32.const 1))) (i32.const 1)))
          (br $inner)))
        (loop $next
          block $halt block $loop block block block $restart block block block
            (i32.load8_u (local.get $pc))
            (local.set $pc (i32.add (local.get $pc) (i32.const 1)))
            (br_table $halt 0 1 2 $restart 4 5 $loop $halt)
          end (br $next)
          end (br $next)
          end (br $next)
          end (local.set $laps (i32.const 6)) (br $inner)
          end (br $next)
          end (br $next)
          end
            (local.set $pc (i32.const 0x100))
            (br_if $next (local.tee $trips (i32.sub (local.get $trips) (i32.const 1))))
          end)))
    (local.get $rounds)))
