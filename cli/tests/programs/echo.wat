;; Prints its arguments, a line feed, and its environment. Each string ends in a NUL.
(module
  (import "wasi_snapshot_preview1" "args_sizes_get" (func $args_sizes (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "args_get" (func $args (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "environ_sizes_get" (func $environ_sizes (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "environ_get" (func $environ (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (memory (export "memory") 1)
  ;; Three iovecs. The lengths of the first and the last are filled in.
  (data (i32.const 0) "\00\10\00\00\00\00\00\00" "\18\00\00\00\01\00\00\00" "\00\80\00\00\00\00\00\00" "\n")
  (func (export "_start")
    (drop (call $args_sizes (i32.const 32) (i32.const 4)))
    (drop (call $args (i32.const 64) (i32.const 0x1000)))
    (drop (call $environ_sizes (i32.const 32) (i32.const 20)))
    (drop (call $environ (i32.const 64) (i32.const 0x8000)))
    (drop (call $write (i32.const 1) (i32.const 0) (i32.const 3) (i32.const 32)))))
