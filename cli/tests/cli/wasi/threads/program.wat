(module
  (import "wasi" "thread-spawn" (func $spawn (param i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $proc_exit (param i32)))
  (import "wasi_snapshot_preview1" "fd_read" (func $fd_read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $fd_write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_close" (func $fd_close (param i32) (result i32)))
  (import "wasi_snapshot_preview1" "poll_oneoff" (func $poll_oneoff (param i32 i32 i32 i32) (result i32)))
  (import "env" "memory" (memory 1 1000 shared))
  (export "memory" (memory 0))

  ;; The words of memory: 0 counts the jobs begun, 4 those finished, 8 is their sum, 12 the gate, and 16 stays zero.
  (table $jobs 14 14 funcref)
  (elem (table $jobs) (i32.const 0) func
    $spin $wait $read $sleep $poll $exit $crash $count $close $pass_gate $grow_memory $grow_table $hoard $nest)
  (global $SPIN i32 (i32.const 0))
  (global $WAIT i32 (i32.const 1))
  (global $READ i32 (i32.const 2))
  (global $SLEEP i32 (i32.const 3))
  (global $POLL i32 (i32.const 4))
  (global $EXIT i32 (i32.const 5))
  (global $CRASH i32 (i32.const 6))
  (global $COUNT i32 (i32.const 7))
  (global $CLOSE i32 (i32.const 8))
  (global $PASS_GATE i32 (i32.const 9))
  (global $GROW_MEMORY i32 (i32.const 10))
  (global $GROW_TABLE i32 (i32.const 11))
  (global $HOARD i32 (i32.const 12))
  (global $NEST i32 (i32.const 13))

  (type $bytes (array i8))
  (global $kept (mut (ref null $bytes)) (ref.null $bytes))
  (table $spare 0 funcref)

  (func $spin (loop (br 0)))
  (func $wait (drop (memory.atomic.wait32 (i32.const 16) (i32.const 0) (i64.const -1))))
  (func $read
    (i64.store (i32.const 64) (i64.const 0x1_0000_0048))
    (drop (call $fd_read (i32.const 0) (i32.const 64) (i32.const 1) (i32.const 76))))
  (func $sleep
    (i64.store (i32.const 152) (i64.const -1))
    (drop (call $poll_oneoff (i32.const 128) (i32.const 256) (i32.const 1) (i32.const 76))))
  (func $poll
    (i32.store (i32.const 200) (i32.const 1))
    (drop (call $poll_oneoff (i32.const 192) (i32.const 256) (i32.const 1) (i32.const 76))))
  (func $exit (call $proc_exit (i32.const 7)))
  (func $crash unreachable)
  ;; It takes a little over 800,000 units of fuel.
  (func $count (local $n i32)
    (loop (br_if 0 (i32.lt_u (local.tee $n (i32.add (local.get $n) (i32.const 1))) (i32.const 114_286))))
    (call $add (local.get $n)))
  (func $close (call $add (call $fd_close (i32.const 2))))
  (func $pass_gate (call $await (i32.const 12) (i32.const 1)))
  ;; These two add how many pages or MiB they got, and keep them.
  (func $grow_memory
    (loop (if (i32.ge_s (memory.grow (i32.const 1)) (i32.const 0)) (then (call $add (i32.const 1)) (br 1)))))
  (func $grow_table
    (loop (if (i32.ge_s (table.grow $spare (ref.null func) (i32.const 131072)) (i32.const 0))
      (then (call $add (i32.const 1)) (br 1))))
    (call $bump (i32.const 4))
    (call $wait))
  (func $hoard
    (global.set $kept (array.new_default $bytes (i32.const 0x40_0000)))
    (call $bump (i32.const 4))
    (call $wait))
  (func $nest (call $start (global.get $COUNT)))

  (func $add (param i32) (drop (i32.atomic.rmw.add (i32.const 8) (local.get 0))))
  (func $sum (result i32) (i32.atomic.load (i32.const 8)))
  (func $bump (param $address i32)
    (drop (i32.atomic.rmw.add (local.get $address) (i32.const 1)))
    (drop (memory.atomic.notify (local.get $address) (i32.const -1))))
  (func $await (param $address i32) (param $least i32) (local $seen i32)
    (loop
      (if (i32.lt_u (local.tee $seen (i32.atomic.load (local.get $address))) (local.get $least))
        (then (drop (memory.atomic.wait32 (local.get $address) (local.get $seen) (i64.const -1))) (br 1)))))
  (func $join (param i32) (call $await (i32.const 4) (local.get 0)))
  (func $print (param $fd i32) (result i32)
    (i64.store (i32.const 80) (i64.const 0x2_0000_0058))
    (i32.store16 (i32.const 88) (i32.const 0x6b6f))
    (call $fd_write (local.get $fd) (i32.const 80) (i32.const 1) (i32.const 92)))

  (func $do (param $job i32) (call_indirect $jobs (local.get $job)))
  (func $start (param $job i32) (if (i32.le_s (call $spawn (local.get $job)) (i32.const 0)) (then unreachable)))
  (func $start_many (param $job i32) (param $count i32)
    (loop (call $start (local.get $job)) (br_if 0 (local.tee $count (i32.sub (local.get $count) (i32.const 1))))))
  ;; One thread for each way of being stuck, with 20 ms to get there.
  (func $start_stuck (local $job i32)
    (loop (call $start (local.get $job))
      (br_if 0 (i32.le_u (local.tee $job (i32.add (local.get $job) (i32.const 1))) (global.get $POLL))))
    (call $await (i32.const 0) (local.get $job))
    (drop (memory.atomic.wait32 (i32.const 16) (i32.const 0) (i64.const 20_000_000))))

  (func (export "wasi_thread_start") (param $id i32) (param $job i32)
    (call $bump (i32.const 0))
    (call $do (local.get $job))
    (call $bump (i32.const 4)))
  (func (export "_start") (local $n i32) (; main ;)))
