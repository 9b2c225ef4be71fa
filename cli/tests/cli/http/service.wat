;; A handler of `wasi:http` 0.3. The first letter of the path says what it does. Each body starts with a digit that
;; counts the instance's requests. Its tasks block, so it needs stackful lifts.
;;
;; Memory has results at 0, zeros at 64, the digits at 128, the path at 256, and from 1024 a buffer for each request.
(module
  (type $new (func (result i64)))
  (type $copy (func (param i32 i32 i32) (result i32)))
  (type $drop (func (param i32)))
  (import "wasi:http/types@0.3.0" "[constructor]fields" (func $fields (result i32)))
  (import "wasi:http/types@0.3.0" "[method]request.get-path-with-query" (func $path (param i32 i32)))
  (import "wasi:http/types@0.3.0" "[static]request.consume-body" (func $consume (param i32 i32 i32)))
  (import "wasi:http/types@0.3.0" "[future-new-0][static]request.consume-body" (func $new_outcome (type $new)))
  (import "wasi:http/types@0.3.0" "[static]response.new" (func $response (param i32 i32 i32 i32 i32)))
  (import "wasi:http/types@0.3.0" "[stream-new-0][static]response.new" (func $new_stream (type $new)))
  (import "wasi:http/types@0.3.0" "[stream-read-0][static]response.new" (func $read (type $copy)))
  (import "wasi:http/types@0.3.0" "[stream-write-0][static]response.new" (func $write (type $copy)))
  (import "wasi:http/types@0.3.0" "[stream-drop-writable-0][static]response.new" (func $close (type $drop)))
  (import "wasi:http/types@0.3.0" "[future-new-1][static]response.new" (func $new_trailers (type $new)))
  (import "wasi:http/types@0.3.0" "[future-write-1][static]response.new" (func $give (param i32 i32) (result i32)))
  (import "wasi:http/client@0.3.0" "send" (func $send (param i32 i32)))
  (import "[export]wasi:http/handler@0.3.0" "[task-return]handle" (func $return (param i32 i32 i32 i64 i32 i32 i32 i32)))
  (memory (export "memory") 1)
  (data (i32.const 128) "0123456789")
  (global $count (mut i32) (i32.const 0))
  (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32) (i32.const 256))

  (func $writer (param $ends i64) (result i32) (i32.wrap_i64 (i64.shr_u (local.get $ends) (i64.const 32))))

  ;; Gives a response or, if $is_error, the case of an error.
  (func $answer (param $is_error i32) (param $value i32)
    (call $return (local.get $is_error) (local.get $value)
      (i32.const 0) (i64.const 0) (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0)))

  ;; Answers, gives the trailers before the body, and returns the body's writer.
  (func $respond (param $number i32) (result i32) (local $body i64) (local $trailers i64)
    (local.set $body (call $new_stream))
    (local.set $trailers (call $new_trailers))
    (call $response (call $fields) (i32.const 1) (i32.wrap_i64 (local.get $body)) (i32.wrap_i64 (local.get $trailers))
      (i32.const 0))
    (call $answer (i32.const 0) (i32.load (i32.const 0)))
    (drop (call $give (call $writer (local.get $trailers)) (i32.const 64)))
    (drop (call $write (call $writer (local.get $body)) (i32.add (i32.const 128) (local.get $number)) (i32.const 1)))
    (call $writer (local.get $body)))

  ;; Reads the request's body, and writes it to $to unless that is zero.
  (func $relay (param $request i32) (param $to i32) (param $buffer i32)
    (local $from i32) (local $status i32) (local $at i32) (local $end i32)
    (call $consume (local.get $request) (i32.wrap_i64 (call $new_outcome)) (i32.const 0))
    (local.set $from (i32.load (i32.const 0)))
    (loop $reading
      (local.set $status (call $read (local.get $from) (local.get $buffer) (i32.const 4096)))
      (local.set $at (local.get $buffer))
      (local.set $end (i32.add (local.get $buffer) (i32.shr_u (local.get $status) (i32.const 4))))
      (loop $writing
        (if (i32.and (i32.ne (local.get $to) (i32.const 0)) (i32.lt_u (local.get $at) (local.get $end)))
          (then
            (call $write (local.get $to) (local.get $at) (i32.sub (local.get $end) (local.get $at)))
            (local.set $at (i32.add (i32.shr_u (i32.const 4)) (local.get $at)))
            (br $writing))))
      (br_if $reading (i32.eqz (i32.and (local.get $status) (i32.const 15))))))

  (func (export "[async-lift-stackful]wasi:http/handler@0.3.0#handle") (param $request i32)
    (local $number i32) (local $route i32) (local $body i32) (local $buffer i32)
    (global.set $count (local.tee $number (i32.rem_u (i32.add (global.get $count) (i32.const 1)) (i32.const 10))))
    (local.set $buffer (i32.add (i32.const 1024) (i32.shl (local.get $number) (i32.const 12))))
    (call $path (local.get $request) (i32.const 0))
    (local.set $route (i32.load8_u (i32.const 257)))
    ;; /trap
    (if (i32.eq (local.get $route) (i32.const 0x74)) (then unreachable))
    ;; /forward sends the request on to its own authority.
    (if (i32.eq (local.get $route) (i32.const 0x66))
      (then
        (call $send (local.get $request) (i32.const 0))
        (return (call $answer (i32.load8_u (i32.const 0))
          (select (i32.load8_u (i32.const 8)) (i32.load (i32.const 8)) (i32.load8_u (i32.const 0)))))))
    ;; /wait answers once it has read the body.
    (if (i32.eq (local.get $route) (i32.const 0x77))
      (then (call $relay (local.get $request) (i32.const 0) (local.get $buffer))))
    (local.set $body (call $respond (local.get $number)))
    ;; /echo
    (if (i32.eq (local.get $route) (i32.const 0x65))
      (then (call $relay (local.get $request) (local.get $body) (local.get $buffer))))
    ;; /spin
    (if (i32.eq (local.get $route) (i32.const 0x73)) (then (loop (br 0))))
    (call $close (local.get $body))))
