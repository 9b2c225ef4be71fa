;; Sums remainders in a hot loop. Run it with `--trace` to see Wager bet, lose and recover:
;; the loop is compiled while it runs, with the divisor as a constant, and then the divisor changes.
(module
  (import "wasi_snapshot_preview1" "fd_write" (func $fd_write (param i32 i32 i32 i32) (result i32)))
  (memory (export "memory") 1)

  ;; A division by a constant needs no divide instruction, but only a profile can know this one.
  (func $remainder (param $n i32) (param $divisor i32) (result i64)
    (i64.extend_i32_u (i32.rem_u (local.get $n) (local.get $divisor))))

  (func $main (export "_start")
    (local $n i32) (local $divisor i32) (local $sum i64)
    (local.set $divisor (i32.const 7))
    (loop $next
      (if (i32.eq (local.get $n) (i32.const 10_000_000))
        (then (local.set $divisor (i32.const 13))))
      (local.set $sum (i64.add (local.get $sum) (call $remainder (local.get $n) (local.get $divisor))))
      (local.set $n (i32.add (local.get $n) (i32.const 1)))
      (br_if $next (i32.lt_u (local.get $n) (i32.const 20_000_000))))
    (call $print (local.get $sum)))

  ;; Writes the digits backwards from the newline at address 63.
  (data (i32.const 63) "\n")
  (func $print (param $value i64)
    (local $first i32)
    (local.set $first (i32.const 63))
    (loop $digit
      (local.set $first (i32.sub (local.get $first) (i32.const 1)))
      (i64.store8 (local.get $first) (i64.add (i64.const 0x30) (i64.rem_u (local.get $value) (i64.const 10))))
      (local.set $value (i64.div_u (local.get $value) (i64.const 10)))
      (br_if $digit (i64.ne (local.get $value) (i64.const 0))))
    (i32.store (i32.const 0) (local.get $first))
    (i32.store (i32.const 4) (i32.sub (i32.const 64) (local.get $first)))
    (drop (call $fd_write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))))
