;; A program for preview 1. It copies its input to the file `copy` in its first directory and to its output, and exits
;; with the error of the open if there is one.
(module
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "path_open" (func $open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (memory (export "memory") 1)
  ;; 0: a buffer's address and length. 8: a count. 12: the file's descriptor. 16: its name.
  (data (i32.const 0) "\00\01\00\00")
  (data (i32.const 16) "copy")
  (func (export "_start") (local $error i32)
    (local.set $error
      (call $open (i32.const 3) (i32.const 0) (i32.const 16) (i32.const 4)
        (i32.const 1 (; create ;)) (i64.const 64 (; write ;)) (i64.const 0) (i32.const 0) (i32.const 12)))
    (if (local.get $error) (then (call $exit (local.get $error))))
    (loop $next
      (i32.store (i32.const 4) (i32.const 1000))
      (if (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 4)) (then unreachable))
      (if (i32.eqz (i32.load (i32.const 4))) (then return))
      (if (call $write (i32.load (i32.const 12)) (i32.const 0) (i32.const 1) (i32.const 8)) (then unreachable))
      (if (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)) (then unreachable))
      (br $next))))
