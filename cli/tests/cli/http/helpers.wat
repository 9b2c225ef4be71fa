;; What the routes of the test guests are written with. Results of imports go to address 0, digits end at 256, the
;; strings start at 1024, and the heap starts with the second page.

(memory (export "memory") 2)
(global $heap (mut i32) (i32.const 65536))

(global $request (mut i32) (i32.const 0))
(global $outparam (mut i32) (i32.const 0))
;; What follows the route in the path.
(global $rest (mut i32) (i32.const 0))
(global $rest_size (mut i32) (i32.const 0))
;; The headers of the next message, and the response's body and stream.
(global $headers (mut i32) (i32.const 0))
(global $body (mut i32) (i32.const 0))
(global $out (mut i32) (i32.const 0))

(func (export "cabi_realloc") (param i32 i32 i32) (param $size i32) (result i32)
  (local $start i32)
  (local.set $start (i32.and (i32.add (global.get $heap) (i32.const 7)) (i32.const -8)))
  (global.set $heap (i32.add (local.get $start) (local.get $size)))
  (if (i32.gt_u (global.get $heap) (i32.shl (memory.size) (i32.const 16)))
    (then (drop (memory.grow (i32.add (i32.shr_u (local.get $size) (i32.const 16)) (i32.const 1))))))
  (local.get $start))

(func (export "wasi:http/incoming-handler@0.2.12#handle") (param $request i32) (param $outparam i32)
  (global.set $request (local.get $request))
  (global.set $outparam (local.get $outparam))
  (global.set $headers (call $fields.new))
  (call $incoming-request.path-with-query (local.get $request) (i32.const 0))
  (global.set $rest (i32.load (i32.const 4)))
  (global.set $rest_size (i32.load (i32.const 8)))
  (call $dispatch))

(func $take_prefix (param $text i32) (param $size i32) (result i32)
  (local $at i32)
  (if (i32.gt_u (local.get $size) (global.get $rest_size)) (then (return (i32.const 0))))
  (loop $next
    (if (i32.ne (i32.load8_u (i32.add (local.get $text) (local.get $at)))
                (i32.load8_u (i32.add (global.get $rest) (local.get $at))))
      (then (return (i32.const 0))))
    (br_if $next (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 1))) (local.get $size))))
  (global.set $rest (i32.add (global.get $rest) (local.get $size)))
  (global.set $rest_size (i32.sub (global.get $rest_size) (local.get $size)))
  (i32.const 1))

(func $byte (param $at i32) (result i32) (i32.load8_u (local.get $at)))
(func $assert_zero (param $value i32) (if (local.get $value) (then unreachable)))
;; The handle in a result that has no other payload.
(func $unwrap (result i32) (call $assert_zero (call $byte (i32.const 0))) (i32.load (i32.const 4)))

(func $sleep (param $milliseconds i32)
  (call $pollable.block
    (call $monotonic-clock.subscribe-duration (i64.mul (i64.extend_i32_u (local.get $milliseconds)) (i64.const 1000000)))))

;; Output

(func $write (param $stream i32) (param $text i32) (param $size i32)
  (call $output-stream.blocking-write-and-flush (local.get $stream) (local.get $text) (local.get $size) (i32.const 128))
  (call $assert_zero (call $byte (i32.const 128))))

(func $log (param $text i32) (param $size i32)
  (local $stream i32)
  (call $write (local.tee $stream (call $stderr.get-stderr)) (local.get $text) (local.get $size))
  (call $output-stream.drop (local.get $stream)))

(func $say (param $text i32) (param $size i32) (call $write (global.get $out) (local.get $text) (local.get $size)))
(func $say_block (call $say (i32.const 32768) (i32.const 4096)))

;; The string or the bytes whose address and length are at this place, and a space.
(func $say_at (param $at i32)
  (call $say (i32.load (local.get $at)) (i32.load offset=4 (local.get $at)))
  (call $say ` `))

(func $say_number (param $number i32)
  (local $at i32)
  (local.set $at (i32.const 256))
  (loop $next
    (i32.store8 (local.tee $at (i32.sub (local.get $at) (i32.const 1)))
      (i32.add (i32.const 48) (i32.rem_u (local.get $number) (i32.const 10))))
    (br_if $next (local.tee $number (i32.div_u (local.get $number) (i32.const 10)))))
  (call $say (local.get $at) (i32.sub (i32.const 256) (local.get $at)))
  (call $say ` `))

(func $say_fields (param $fields i32)
  (local $at i32) (local $end i32)
  (call $fields.entries (local.get $fields) (i32.const 0))
  (local.set $at (i32.load (i32.const 0)))
  (local.set $end (i32.add (local.get $at) (i32.mul (i32.load (i32.const 4)) (i32.const 16))))
  (loop $next
    (if (i32.lt_u (local.get $at) (local.get $end))
      (then
        (call $say_at (local.get $at))
        (local.set $at (i32.add (local.get $at) (i32.const 8)))
        (br $next)))))

;; The response

(func $header (param i32 i32 i32 i32)
  (call $fields.append (global.get $headers) (local.get 0) (local.get 1) (local.get 2) (local.get 3) (i32.const 0))
  (call $assert_zero (call $byte (i32.const 0))))

(func $take_headers (result i32) (global.get $headers) (global.set $headers (call $fields.new)))

(func $respond (param $status i32)
  (local $response i32)
  (local.set $response (call $outgoing-response.new (call $take_headers)))
  (call $assert_zero (call $outgoing-response.set-status-code (local.get $response) (local.get $status)))
  (call $outgoing-response.body (local.get $response) (i32.const 0))
  (global.set $body (call $unwrap))
  (call $outgoing-body.write (global.get $body) (i32.const 0))
  (global.set $out (call $unwrap))
  (call $response-outparam.set (global.get $outparam) (i32.const 0) (local.get $response)
    (i32.const 0) (i64.const 0) (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0)))

;; With trailers, unless their handle is 0.
(func $finish_with (param $trailers i32)
  (call $output-stream.drop (global.get $out))
  (call $outgoing-body.finish (global.get $body) (i32.ne (local.get $trailers) (i32.const 0)) (local.get $trailers) (i32.const 0)))

(func $finish (call $finish_with (i32.const 0)))

;; Incoming bodies

(func $request_body (result i32) (call $incoming-request.consume (global.get $request) (i32.const 0)) (call $unwrap))

;; Copies a body to the response. A failure adds the number of its `error-code`.
(func $relay (param $body i32)
  (local $stream i32) (local $heap i32)
  (local.set $heap (global.get $heap))
  (call $incoming-body.stream (local.get $body) (i32.const 0))
  (local.set $stream (call $unwrap))
  (loop $next
    (global.set $heap (local.get $heap))
    (call $input-stream.blocking-read (local.get $stream) (i64.const 4096) (i32.const 0))
    (if (i32.eqz (call $byte (i32.const 0)))
      (then (call $say (i32.load (i32.const 4)) (i32.load (i32.const 8))) (br $next))))
  (if (i32.eqz (call $byte (i32.const 4)))
    (then
      (call $types.http-error-code (i32.load (i32.const 8)) (i32.const 0))
      (call $assert_zero (i32.eqz (call $byte (i32.const 0))))
      (call $say ` failed `)
      (call $say_number (call $byte (i32.const 8)))))
  (call $input-stream.drop (local.get $stream)))

;; Outgoing requests

;; For the authority that follows the route. The scheme is 0 for HTTP and 1 for HTTPS.
(func $new_request (param $scheme i32) (result i32)
  (local $request i32)
  (local.set $request (call $outgoing-request.new (call $take_headers)))
  (call $assert_zero (call $outgoing-request.set-scheme (local.get $request) (i32.const 1) (local.get $scheme) ``))
  (call $assert_zero (call $outgoing-request.set-authority (local.get $request) (i32.const 1) (global.get $rest) (global.get $rest_size)))
  (call $assert_zero (call $outgoing-request.set-path-with-query (local.get $request) (i32.const 1) `/a?b`))
  (local.get $request))

;; Gives the future, or the complement of the number of an `error-code`. There are options unless their handle is 0.
(func $send (param $request i32) (param $options i32) (result i32)
  (call $outgoing-handler.handle (local.get $request) (i32.ne (local.get $options) (i32.const 0)) (local.get $options) (i32.const 0))
  (select (i32.xor (call $byte (i32.const 8)) (i32.const -1)) (i32.load (i32.const 8)) (call $byte (i32.const 0))))

(func $show_error (param $code i32) (call $respond (i32.const 502)) (call $say_number (local.get $code)) (call $finish))

;; Answers with the status and the body of the response, or with 502 and the number of an `error-code`.
(func $show_response (param $future i32)
  (local $response i32)
  (if (i32.lt_s (local.get $future) (i32.const 0))
    (then (return (call $show_error (i32.xor (local.get $future) (i32.const -1))))))
  (call $pollable.block (call $future-incoming-response.subscribe (local.get $future)))
  (call $future-incoming-response.get (local.get $future) (i32.const 0))
  (call $assert_zero (i32.or (i32.eqz (call $byte (i32.const 0))) (call $byte (i32.const 8))))
  (if (call $byte (i32.const 16)) (then (return (call $show_error (call $byte (i32.const 24))))))
  (local.set $response (i32.load (i32.const 24)))
  ;; The response is given once.
  (call $future-incoming-response.get (local.get $future) (i32.const 0))
  (call $assert_zero (i32.eqz (call $byte (i32.const 8))))
  (call $respond (call $incoming-response.status (local.get $response)))
  (call $incoming-response.consume (local.get $response) (i32.const 0))
  (call $relay (call $unwrap))
  (call $finish))
