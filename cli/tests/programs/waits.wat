;; Each export waits for the outside world, and exits with the errno that ends the wait.
(module
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_close" (func $close (param i32) (result i32)))
  (import "wasi_snapshot_preview1" "poll_oneoff" (func $poll (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (memory (export "memory") 3)
  ;; An iovec of 128 KiB, which is more than a pipe holds.
  (data (i32.const 0) "\00\00\01\00\00\00\02\00")

  (func (export "read") (call $exit (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8))))

  (func $flood (export "flood")
    (local $errno i32)
    (loop $more
      (local.set $errno (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))
      (br_if $more (i32.eqz (local.get $errno))))
    (call $exit (local.get $errno)))

  (func (export "close-and-flood") (drop (call $close (i32.const 1))) (call $flood))

  (func (export "sleep")
    (i64.store (i32.const 88) (i64.const -1))
    (call $exit (call $poll (i32.const 64) (i32.const 128) (i32.const 1) (i32.const 8))))

  ;; Returns how many bytes stdin has, and whether its writer has gone.
  (func (export "poll-stdin") (result i64 i32)
    (i32.store8 (i32.const 72) (i32.const 1))
    (drop (call $poll (i32.const 64) (i32.const 128) (i32.const 1) (i32.const 8)))
    (i64.load (i32.const 144))
    (i32.load16_u (i32.const 152))))
