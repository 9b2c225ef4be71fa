//! Bodies are streamed in both directions, with their lengths and trailers.

use super::server::Server;
use super::wire;
use crate::support::MODES;
use std::io::Write;

#[test]
fn a_large_body_comes_back_while_it_is_sent() {
    let large: Vec<u8> = (0..3_000_000_u32).map(|index| (index % 251) as u8).collect();
    for mode in MODES {
        let server = Server::start(&format!("{mode} --timeout 1h -S http-outgoing-body-chunk-size=10000"), &[]);
        let mut connection = server.connect();
        connection.ask("POST", "/echo", &format!("content-length: {}\r\n", large.len()));
        let mut sender = connection.0.get_ref().try_clone().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| sender.write_all(&large).unwrap());
            assert!(connection.reply().body == large);
        });
    }
}

#[test]
fn each_piece_is_passed_on_at_once() {
    let server = Server::start("", &[]);
    let mut connection = server.connect();
    assert!(connection.ask("POST", "/echo", "transfer-encoding: chunked\r\n").head().starts_with("HTTP/1.1 200"));
    for piece in ["one", "two", ""] {
        connection.send(format!("{}\r\n{piece}\r\n", piece.len()));
        assert_eq!(wire::read_chunk(&mut connection.0).unwrap(), piece.as_bytes());
    }
}

#[test]
fn trailers_pass_in_both_directions() {
    // It reads nothing of the body.
    let trailers = "(local.set $a (call $incoming-body.finish (call $request_body)))
                    (call $pollable.block (call $future-trailers.subscribe (local.get $a)))
                    (call $future-trailers.get (local.get $a) (i32.const 0))
                    (local.set $b (i32.load (i32.const 28)))
                    (call $future-trailers.get (local.get $a) (i32.const 0))
                    (local.set $c (call $byte (i32.const 8)))
                    (call $header `trailer` `x-sum`)
                    (call $respond (i32.const 200))
                    (call $say_number (local.get $c))
                    (call $say_fields (local.get $b))
                    (call $header `x-sum` `43`)
                    (call $finish_with (call $take_headers))";
    let server = Server::start("", &[("/trailers", trailers)]);
    let mut connection = server.connect();
    connection.ask("POST", "/trailers", "transfer-encoding: chunked\r\nte: trailers\r\n");
    let reply = connection.send("4\r\ndata\r\n0\r\nx-sum: 42\r\nhost: hidden\r\n\r\n").reply();
    assert!(reply.is(200, "1 x-sum 42 ").head.ends_with("x-sum: 43\r\n\r\n"), "{reply:?}");
}

#[test]
fn a_guest_may_work_on_after_its_response() {
    let rest = "(call $respond (i32.const 200)) (call $sleep (i32.const 10)) (call $say `done`) (call $finish)
                (call $sleep (i32.const 200)) (call $log `afterwards\n`)";
    let sized = format!("(call $header `content-length` `4`) {rest}");
    let bare = "(call $header `content-length` `4`) (call $respond (i32.const 200)) (call $finish)
                (call $sleep (i32.const 200)) (call $log `afterwards\n`)";
    let mut server = Server::start("", &[("/chunked", rest), ("/sized", &sized), ("/bare", bare)]);
    server.get("/chunked").is(200, "done");
    server.get("/sized").is(200, "done");
    assert!(server.connect().ask("HEAD", "/bare", "").head().contains("content-length: 4\r\n"));
    assert_eq!(server.stop().stderr.matches("afterwards").count(), 3);
}

#[test]
fn a_body_and_its_stream_are_given_once() {
    let twice = "(call $respond (i32.const 200))
                 (local.set $a (call $request_body))
                 (call $incoming-request.consume (global.get $request) (i32.const 0))
                 (call $say_number (call $byte (i32.const 0)))
                 (call $incoming-body.stream (local.get $a) (i32.const 0))
                 (call $say_number (call $byte (i32.const 0)))
                 (call $incoming-body.stream (local.get $a) (i32.const 0))
                 (call $say_number (call $byte (i32.const 0)))
                 (call $outgoing-body.write (global.get $body) (i32.const 0))
                 (call $say_number (call $byte (i32.const 0)))
                 (local.set $b (call $outgoing-response.new (call $fields.new)))
                 (call $outgoing-response.body (local.get $b) (i32.const 0))
                 (call $outgoing-response.body (local.get $b) (i32.const 0))
                 (call $say_number (call $byte (i32.const 0)))
                 (call $finish)";
    let early = "(call $incoming-body.stream (local.tee $a (call $request_body)) (i32.const 0))
                 (drop (call $incoming-body.finish (local.get $a)))";
    let mut server = Server::start("", &[("/twice", twice), ("/early", early)]);
    server.get("/twice").is(200, "1 0 1 1 1 ");
    server.get("/early").is_failure();
    server.logs(&["/early", "children"]);
}

#[test]
fn a_write_must_fit_the_buffer() {
    let setup = "(call $outgoing-response.body (call $outgoing-response.new (call $fields.new)) (i32.const 0))
                 (call $outgoing-body.write (call $unwrap) (i32.const 0))
                 (local.set $a (call $unwrap))";
    let room =
        "(call $output-stream.check-write (local.get $a) (i32.const 0)) (call $say_number (i32.load (i32.const 8)))";
    let write = "(call $output-stream.write (local.get $a) `1234` (i32.const 0))";
    let fill = format!("{setup} (call $respond (i32.const 200)) {room} {write} {room} {write} {room} (call $finish)");
    let flood = format!("{setup} {write} {write} {write}");
    let options = "-S http-outgoing-body-chunk-size=5,http-outgoing-body-buffer-chunks=2";
    let mut server = Server::start(options, &[("/fill", &fill), ("/flood", &flood)]);
    server.get("/fill").is(200, "5 5 2 ");
    server.get("/flood").is_failure();
    server.logs(&["/flood", "check-write"]);
}
