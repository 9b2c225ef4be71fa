;; Each export prints "before" and then ends in its own way.
(module
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (memory (export "memory") 1)
  (data (i32.const 0) "\10\00\00\00\06\00\00\00")
  (data (i32.const 16) "before")
  (type $step (func (param i32)))
  (table funcref (elem $tick $leave $crash))

  (func $greet (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8))))
  (func $tick (param i32) (i32.store (i32.const 32) (i32.add (i32.load (i32.const 32)) (i32.const 1))))
  (func $leave (param $code i32) (call $exit (local.get $code)))
  (func $crash (param i32) unreachable)

  ;; Calls $tick until the loop is hot, and then the function at $last, from the same call site.
  (func $hot_loop (param $last i32) (param $code i32)
    (local $turn i32)
    (call $greet)
    (loop $next
      (local.set $turn (i32.add (local.get $turn) (i32.const 1)))
      (call_indirect (type $step) (local.get $code)
        (select (local.get $last) (i32.const 0) (i32.eq (local.get $turn) (i32.const 300_000))))
      (br $next)))

  (func $recurse (call $recurse) (call $tick (i32.const 0)))

  (func (export "_start") (call $greet))
  (func (export "exit") (param $code i32) (call $greet) (call $leave (local.get $code)))
  (func (export "hot-exit") (param $code i32) (call $hot_loop (i32.const 1) (local.get $code)))
  (func (export "hot-trap") (call $hot_loop (i32.const 2) (i32.const 0)))
  (func (export "recurse") (call $greet) (call $recurse))
  (func (export "bad-pointer")
    (call $greet)
    (drop (call $write (i32.const 1) (i32.const 0x10000) (i32.const 1) (i32.const 8)))))
