;; A task that takes random steps, which its seed decides. It traps if anything it sees is wrong.
(type $cell (struct (field i32)))
(global $scratch (mut i32) (i32.const 0))

(func $check (param i32) (if (i32.eqz (local.get 0)) (then unreachable)))
(func $answer (param i32) (result i32) (i32.mul (local.get 0) (i32.const 3)))
(func $shuffle (param $x i32) (result i32)
  (local.set $x (i32.mul (i32.add (local.get $x) (i32.const 0x9e3779b9)) (i32.const 0x85ebca6b)))
  (i32.xor (local.get $x) (i32.shr_u (local.get $x) (i32.const 15))))
(func $has (param i32 i32) (result i32) (i32.and (i32.shr_u (local.get 0) (local.get 1)) (i32.const 1)))
;; Room for a result, an event at 8, and four values at 16.
(func $allocate (result i32) (global.set $scratch (i32.add (global.get $scratch) (i32.const 32))) (global.get $scratch))

;; Gives the payload of the waitable's next event.
(func $await (param $waitable i32) (param $at i32) (result i32) (local $set i32)
  (call $join (local.get $waitable) (local.tee $set (call $set.new)))
  (drop (call $wait (local.get $set) (i32.add (local.get $at) (i32.const 8))))
  (call $check (i32.eq (i32.load offset=8 (local.get $at)) (local.get $waitable)))
  (call $join (local.get $waitable) (i32.const 0))
  (call $set.drop (local.get $set))
  (i32.load offset=12 (local.get $at)))

;; Each value in a task's stream is its seed.
(func $receive (param $seed i32) (param $reader i32) (local $at i32) (local $result i32)
  (local.set $at (call $allocate))
  (if (call $has (local.get $seed) (i32.const 3)) (then
    (local.set $result (call $read (local.get $reader) (i32.add (local.get $at) (i32.const 16)) (i32.const 3)))
    (if (i32.eq (local.get $result) (i32.const -1)) (then
      (if (call $has (local.get $seed) (i32.const 4)) (then (drop (call $yield))))
      (local.set $result (if (result i32) (call $has (local.get $seed) (i32.const 5))
        (then (call $await (local.get $reader) (local.get $at)))
        (else (call $cancel-read (local.get $reader)))))))
    (call $check (i32.eq (i32.load offset=16 (local.get $at))
      (select (local.get $seed) (i32.const 0) (i32.shr_u (local.get $result) (i32.const 4)))))))
  (call $drop-readable (local.get $reader)))

(func $send (param $seed i32) (param $writer i32) (param $at i32)
  (i32.store offset=16 (local.get $at) (local.get $seed))
  (if (call $has (local.get $seed) (i32.const 6)) (then (drop (call $yield))))
  (if (i32.eq (call $write (local.get $writer) (i32.add (local.get $at) (i32.const 16)) (i32.const 1)) (i32.const -1)) (then
    (if (call $has (local.get $seed) (i32.const 7)) (then (drop (call $yield))))
    (drop (call $cancel-write (local.get $writer)))))
  (call $drop-writable (local.get $writer)))

(func $delegate (param $seed i32) (local $at i32) (local $ends i64) (local $writer i32) (local $subtask i32) (local $stage i32)
  (local.set $at (call $allocate))
  (local.set $writer (i32.wrap_i64 (i64.shr_u (local.tee $ends (call $stream.new)) (i64.const 32))))
  (if (i32.eqz (i32.and (local.get $seed) (i32.const 0x300))) (then
    (call $drop-writable (local.get $writer))
    (return_call $check
      (i32.eq (call $next (local.get $seed) (i32.wrap_i64 (local.get $ends))) (call $answer (local.get $seed))))))
  (local.set $stage (call $next-async (local.get $seed) (i32.wrap_i64 (local.get $ends)) (local.get $at)))
  (local.set $subtask (i32.shr_u (local.get $stage) (i32.const 4)))
  (local.set $stage (i32.and (local.get $stage) (i32.const 15)))
  (call $send (local.get $seed) (local.get $writer) (local.get $at))
  (if (local.get $subtask) (then
    (if (call $has (local.get $seed) (i32.const 10)) (then
      (local.set $stage (if (result i32) (call $has (local.get $seed) (i32.const 11))
        (then (call $subtask.cancel (local.get $subtask)))
        (else (call $subtask.cancel-async (local.get $subtask)))))))
    (loop $again (if (i32.lt_s (local.get $stage) (i32.const 2)) (then
      (local.set $stage (call $await (local.get $subtask) (local.get $at)))
      (br $again))))
    (call $subtask.drop (local.get $subtask))))
  ;; A call that never started has not taken its arguments.
  (if (i32.eq (local.get $stage) (i32.const 3)) (then (call $drop-readable (i32.wrap_i64 (local.get $ends)))))
  (call $check (i32.eq (i32.load (local.get $at))
    (select (call $answer (local.get $seed)) (i32.const 0) (i32.eq (local.get $stage) (i32.const 2))))))

(func $work (export "blocking") (param $seed i32) (param $reader i32) (result i32)
  (local $cell (ref null $cell)) (local $random i32) (local $steps i32)
  (call $set (local.tee $random (local.get $seed)))
  (call $receive (local.get $seed) (local.get $reader))
  (local.set $steps (i32.and (local.get $seed) (i32.const 3)))
  (loop $again (if (local.get $steps) (then
    (local.set $cell (struct.new $cell (local.tee $random (call $shuffle (local.get $random)))))
    (if (i32.and (local.get $random) (i32.const 0x3000))
      (then (call $delegate (local.get $random)))
      (else (call $backpressure.inc) (drop (call $yield)) (call $backpressure.dec)))
    (call $check (i32.eq (struct.get $cell 0 (local.get $cell)) (local.get $random)))
    (local.set $steps (i32.sub (local.get $steps) (i32.const 1)))
    (br $again))))
  (call $answer (call $get)))

;; This one works on after it has returned.
(func (export "stackful") (param $seed i32) (param $reader i32)
  (call $return (call $work (local.get $seed) (local.get $reader)))
  (if (call $has (local.get $seed) (i32.const 14)) (then (call $delegate (call $shuffle (local.get $seed))))))

(func (export "stackless") (param i32 i32) (result i32) (drop (call $work (local.get 0) (local.get 1))) (i32.const 1))
(func (export "callback") (param $event i32) (param i32 i32) (result i32)
  (if (i32.eq (local.get $event) (i32.const 6))
    (then (call $task.cancel))
    (else (call $return (call $answer (call $get)))))
  (i32.const 0))
