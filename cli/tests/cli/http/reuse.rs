//! `wager serve` with a component of 0.3, whose instances answer many requests.

use super::server::Server;
use super::wire::{self, Connection, read_chunk};
use crate::support::{MODES, Scratch};
use crate::wit;
use rustix::process::Signal;
use std::io::Write;

pub fn service() -> Vec<u8> {
    let (mut resolve, _) = wit::world("wasi:http/proxy@0.2.12");
    let package = resolve.push_str("service.wit", include_str!("service.wit")).unwrap();
    let world = resolve.select_world(&[package], Some("service")).unwrap();
    wit::component(include_str!("service.wat"), &resolve, world)
}

/// An instance lasts for as long as a test may, unless the options say otherwise.
fn start(options: &str) -> Server {
    let scratch = Scratch::new().with("guest.wasm", service());
    let idle = if options.contains("--idle") { "" } else { "--idle-instance-timeout 3600" };
    // With one thread, no instance is passed over because another thread is still polling it.
    let adjust = |command: &mut std::process::Command| _ = command.env("TOKIO_WORKER_THREADS", "1");
    Server::start_with(scratch, &format!("-W all-proposals {idle} {options}"), adjust)
}

/// A request whose guest has begun to read its body, and answers after `send("x")`.
fn hold(server: &Server) -> Connection {
    let mut connection = server.connect();
    let head = connection.ask("POST", "/wait", "expect: 100-continue\r\ncontent-length: 1\r\n").head();
    assert!(head.starts_with("HTTP/1.1 100"), "{head}");
    connection
}

/// A request whose response has begun, with the instance's count.
fn stream(server: &Server, path: &str, count: &str) -> Connection {
    let mut connection = server.connect();
    connection.ask("POST", path, "transfer-encoding: chunked\r\n").head();
    assert_eq!(read_chunk(&mut connection.0).unwrap(), count.as_bytes());
    connection
}

#[track_caller]
fn assert_body_is_cut(mut connection: Connection) {
    read_chunk(&mut connection.0).unwrap_err();
}

#[test]
fn an_instance_answers_as_many_requests_as_it_may() {
    for mode in MODES {
        let server = start(&format!("{mode} --max-instance-reuse-count 3"));
        for count in ["1", "2", "3", "1", "2"] {
            server.get("/count").is(200, count);
        }
    }
}

#[test]
fn a_response_that_is_whole_has_a_length() {
    let server = start("");
    // One that has taken more than a time slice is streamed.
    assert!((0..100).any(|_| server.get("/count").head.contains("content-length: 1")));
}

#[test]
fn an_instance_answers_as_many_at_once_as_it_may() {
    let server = start("--max-instance-concurrent-reuse-count 2");
    let held = [(); 3].map(|()| hold(&server));
    for (mut connection, count) in held.into_iter().zip(["1", "2", "1"]).rev() {
        connection.send("x").reply().is(200, count);
    }
    server.get("/count").is(200, "3");
}

#[test]
fn an_idle_instance_is_dropped() {
    let mut server = start("--idle-instance-timeout 1ms");
    server.get("/count").is(200, "1");
    let is_fresh = |pause| {
        std::thread::sleep(std::time::Duration::from_millis(pause));
        server.get("/count").body == b"1"
    };
    assert!([20, 200, 2000, 20000].into_iter().any(is_fresh));
    assert!(!server.stop().stderr.contains("error"));
}

#[test]
fn bodies_are_streamed_both_ways() {
    let server = start("-S http-outgoing-body-chunk-size=1000");
    let mut connection = stream(&server, "/echo", "1");
    let piece: Vec<u8> = (0..20_000u32).map(|index| (index % 251) as u8).collect();
    for _ in 0..3 {
        connection.send(format!("{:x}\r\n", piece.len())).send(&piece).send("\r\n");
        let mut echoed = Vec::new();
        while echoed.len() < piece.len() {
            let chunk = read_chunk(&mut connection.0).unwrap();
            assert!((1..=1000).contains(&chunk.len()));
            echoed.extend(chunk);
        }
        assert_eq!(echoed, piece);
    }
    assert_eq!(read_chunk(&mut connection.send("0\r\n\r\n").0).unwrap(), b"");
}

#[test]
fn a_trap_fails_the_requests_of_its_instance_only() {
    let mut server = start("--max-instance-reuse-count 3 --max-instance-concurrent-reuse-count 3");
    let others = [(); 3].map(|()| hold(&server));
    let mut waiting = hold(&server);
    let streaming = stream(&server, "/echo", "2");
    server.get("/trap").is_failure();
    waiting.reply().is_failure();
    // It has given its trailers, so only the trap tells that it is not whole.
    assert_body_is_cut(streaming);
    for request in ["[3] :: POST /wait", "[4] :: POST /echo", "[5] :: GET /trap"] {
        server.logs(&[request, "unreachable"]);
    }
    for (mut connection, count) in others.into_iter().zip(["1", "2", "3"]) {
        connection.send("x").reply().is(200, count);
    }
    server.get("/count").is(200, "1");
}

#[test]
fn a_timeout_ends_a_guest_that_spins_or_waits() {
    let mut server = start("--timeout 500ms");
    server.connect().ask("POST", "/wait", "content-length: 1\r\n").reply().is_failure();
    server.logs(&["POST /wait", "--timeout of 500ms"]);
    server.begin("/spin").is_cut();
    server.logs(&["GET /spin", "--timeout of 500ms"]);
}

#[test]
fn fuel_is_for_each_request() {
    let server = start("--fuel 250");
    for count in 1..=9 {
        server.get("/count").is(200, &count.to_string());
    }
    server.get("/spin").is_failure();
}

#[test]
fn no_request_waits_behind_a_guest_that_spins() {
    let server = start("--timeout 1h");
    let _spinning = stream(&server, "/spin", "1");
    server.get("/count").is(200, "1");
    server.get("/count").is(200, "2");
}

#[test]
fn a_client_that_vanishes_frees_its_place() {
    let server = start("--timeout 1h --max-concurrent-requests 1");
    let mut spinning = server.begin("/spin");
    spinning.head();
    drop(spinning);
    server.get("/count").is(200, "1");
}

#[test]
fn shutdown_finishes_the_requests_in_flight() {
    let mut server = start("");
    let mut waiting = hold(&server);
    server.signal(Signal::TERM);
    server.logs(&["Finishing the requests"]);
    waiting.send("x").reply().is(200, "1");
    assert_eq!(server.wait().status, Some(0));
}

#[test]
fn an_outgoing_request_needs_a_grant() {
    let forward = |server: &Server, address| {
        let mut connection = server.connect();
        write!(connection.0.get_mut(), "POST /forward HTTP/1.1\r\nhost: {address}\r\ncontent-length: 4\r\n\r\nping")
            .unwrap();
        connection.reply()
    };
    let (listener, refused) = wire::listener();
    let (allowed, upstream) = wire::upstream("HTTP/1.1 201 Created\r\ncontent-length: 4\r\n\r\npong");
    for options in [String::new(), format!("--allow-http {allowed}")] {
        let mut server = start(&options);
        forward(&server, refused).is_failure();
        server.logs(&["refused a request"]);
        server.logs(&["HttpRequestDenied"]);
        if !options.is_empty() {
            forward(&server, allowed).is(201, "pong");
        }
    }
    wire::assert_untouched(&listener);
    assert_eq!(upstream.join().unwrap().1, b"ping");
}
