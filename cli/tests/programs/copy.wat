;; Copies stdin to stdout and to the file `copy` in its first directory, through vectors with empty buffers.
(module
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "path_open" (func $open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
  (memory (export "memory") 32)
  (data (i32.const 48) "copy")

  (func $succeed (param $errno i32) (if (local.get $errno) (then unreachable)))

  ;; Describes $length bytes at $at as four buffers: empty, up to 7 bytes, empty, the rest.
  (func $describe (param $at i32) (param $length i32)
    (local $head i32)
    (local.set $head (select (local.get $length) (i32.const 7) (i32.lt_u (local.get $length) (i32.const 7))))
    (i32.store (i32.const 8) (local.get $at))
    (i32.store (i32.const 12) (local.get $head))
    (i32.store (i32.const 24) (i32.add (local.get $at) (local.get $head)))
    (i32.store (i32.const 28) (i32.sub (local.get $length) (local.get $head))))

  (func $put (param $fd i32) (param $at i32) (param $end i32)
    (loop $more
      (call $describe (local.get $at) (i32.sub (local.get $end) (local.get $at)))
      (call $succeed (call $write (local.get $fd) (i32.const 0) (i32.const 4) (i32.const 32)))
      (local.set $at (i32.add (local.get $at) (i32.load (i32.const 32))))
      (br_if $more (i32.lt_u (local.get $at) (local.get $end)))))

  (func (export "_start")
    (local $end i32)
    (local.set $end (i32.const 64))
    (loop $more
      (call $describe (local.get $end) (i32.const 5003))
      (call $succeed (call $read (i32.const 0) (i32.const 0) (i32.const 4) (i32.const 32)))
      (local.set $end (i32.add (local.get $end) (i32.load (i32.const 32))))
      (br_if $more (i32.load (i32.const 32))))
    (call $succeed (call $open (i32.const 3) (i32.const 0) (i32.const 48) (i32.const 4)
      (i32.const 1 (; create ;)) (i64.const 64 (; fd_write ;)) (i64.const 0) (i32.const 0) (i32.const 36)))
    (call $put (i32.load (i32.const 36)) (i32.const 64) (local.get $end))
    (call $put (i32.const 1) (i32.const 64) (local.get $end))))
