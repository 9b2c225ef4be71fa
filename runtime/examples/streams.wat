;; Exports `sum: async func(bytes: stream<u8>) -> u32`, which tells the host's `report` each running total.
(component
  (import "report" (func $report async (param "total" u32)))
  (core module $heap (memory (export "memory") 1))
  (core instance $heap (instantiate $heap))
  (alias core export $heap "memory" (core memory $memory))
  (type $bytes (stream u8))
  (core func $read (canon stream.read $bytes async (memory $memory)))
  (core func $close (canon stream.drop-readable $bytes))
  (core func $report (canon lower (func $report)))
  (core module $main
    (import "" "memory" (memory 1))
    (import "" "read" (func $read (param i32 i32 i32) (result i32)))
    (import "" "close" (func $close (param i32)))
    (import "" "report" (func $report (param i32)))
    (func (export "sum") (param $stream i32) (result i32) (local $outcome i32) (local $total i32)
      (loop $next
        ;; The outcome has the number of items above its four low bits, which are 1 if the stream has ended.
        ;; A stream that kept the read waiting would need a waitable set here.
        (local.set $outcome (call $read (local.get $stream) (i32.const 0) (i32.const 1)))
        (if (i32.eq (local.get $outcome) (i32.const -1)) (then unreachable))
        (if (i32.shr_u (local.get $outcome) (i32.const 4)) (then
          (call $report (local.tee $total (i32.add (local.get $total) (i32.load8_u (i32.const 0)))))))
        (br_if $next (i32.eqz (i32.and (local.get $outcome) (i32.const 15)))))
      (call $close (local.get $stream))
      (local.get $total)))
  (core instance $main (instantiate $main (with "" (instance
    (export "memory" (memory $memory))
    (export "read" (func $read)) (export "close" (func $close)) (export "report" (func $report))))))
  (func (export "sum") async (param "bytes" $bytes) (result u32) (canon lift (core func $main "sum"))))
