;; The part of the forwarder that works on streams and futures. Reads go to address 0x100000.
(import "$root" "[waitable-set-new]" (func $set-new (result i32)))
(import "$root" "[waitable-set-wait]" (func $set-wait (param i32 i32) (result i32)))
(import "$root" "[waitable-join]" (func $join (param i32 i32)))
(import "TYPES" "[stream-new-0][method]tcp-socket.send" (func $new (result i64)))
(import "TYPES" "[async-lower][stream-read-0][method]tcp-socket.send" (func $read (param i32 i32 i32) (result i32)))
(import "TYPES" "[async-lower][stream-write-0][method]tcp-socket.send" (func $write (param i32 i32 i32) (result i32)))
(import "TYPES" "[stream-cancel-write-0][method]tcp-socket.send" (func $cancel-write (param i32) (result i32)))
(import "TYPES" "[stream-drop-readable-0][method]tcp-socket.send" (func $drop-reader (param i32)))
(import "TYPES" "[stream-drop-writable-0][method]tcp-socket.send" (func $drop-writer (param i32)))
(import "TYPES" "[async-lower][future-read-1][method]tcp-socket.send" (func $ending (param i32 i32) (result i32)))
(import "TYPES" "[async-lower][stream-read-0][method]tcp-socket.listen" (func $accept (param i32 i32 i32) (result i32)))

;; Waits if the operation has blocked, and gives how many items it has moved.
(func $finish (param $end i32) (param $status i32) (result i32) (local $set i32)
  (if (i32.eq (local.get $status) (i32.const -1))
    (then
      (call $join (local.get $end) (local.tee $set (call $set-new)))
      (drop (call $set-wait (local.get $set) (i32.const 512)))
      (call $join (local.get $end) (i32.const 0))
      (local.set $status (i32.load (i32.const 516)))))
  (i32.shr_u (local.get $status) (i32.const 4)))

(func (export "new-stream") (result i32) (i64.store (i32.const 0) (call $new)) (i32.const 0))
(func (export "drop-reader") (param i32) (call $drop-reader (local.get 0)))
(func (export "drop-writer") (param i32) (call $drop-writer (local.get 0)))

(func (export "start-read") (param i32 i32) (result i32) (call $read (local.get 0) (i32.const 0x100000) (local.get 1)))
(func (export "finish-read") (param i32 i32) (result i32)
  (i32.store (i32.const 4) (call $finish (local.get 0) (local.get 1)))
  (i32.store (i32.const 0) (i32.const 0x100000))
  (i32.const 0))

(func (export "write") (param i32 i32 i32) (result i32)
  (call $finish (local.get 0) (call $write (local.get 0) (local.get 1) (local.get 2))))

;; Offers a megabyte, and cancels the write if it blocks.
(func (export "offer") (param i32) (result i32) (local $status i32)
  (local.set $status (call $write (local.get 0) (i32.const 0x200000) (i32.const 0x100000)))
  (if (i32.eq (local.get $status) (i32.const -1)) (then (local.set $status (call $cancel-write (local.get 0)))))
  (call $finish (local.get 0) (local.get $status)))

(func (export "ending") (param i32) (result i32)
  (drop (call $finish (local.get 0) (call $ending (local.get 0) (i32.const 0))))
  (i32.const 0))

(func (export "accept") (param i32 i32) (result i32)
  (i32.store (i32.const 0) (i32.const 0))
  (drop (call $finish (local.get 0) (call $accept (local.get 0) (i32.const 0) (local.get 1))))
  (i32.load (i32.const 0)))
