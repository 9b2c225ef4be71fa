//! Guests that hog, and clients that dawdle or vanish, hold up nobody else.
//!
//! Most of these servers have room for one instance and no timeout to speak of, so an answer proves that the instance
//! before it was released.

use super::guest;
use super::server::Server;
use super::wire;
use crate::support::{MODES, Scratch};
use std::io::{self, Read};
use std::time::{Duration, Instant};

const ONE_INSTANCE: &str = "--max-concurrent-requests 1 --timeout 1h";

#[test]
fn guests_that_spin_share_their_thread() {
    for mode in MODES {
        let scratch = Scratch::new().with("guest.wasm", guest::component(&[]));
        let options = format!("{mode} --timeout 1h");
        let mut server = Server::start_with(scratch, &options, |command| _ = command.env("TOKIO_WORKER_THREADS", "1"));
        let spinners: Vec<_> = (0..4).map(|_| server.begin("/spin")).collect();
        for _ in &spinners {
            server.logs(&["spinning"]);
        }
        server.get("/hello").is(200, "hello");
    }
}

#[test]
fn a_client_that_vanishes_releases_its_instance() {
    let stream = "(call $respond (i32.const 200)) (call $say `part`) (call $log `streaming\n`) (loop (br 0))";
    let mut server = Server::start(ONE_INSTANCE, &[("/stream", stream)]);
    for (path, word) in [("/spin", "spinning"), ("/sleep", "sleeping"), ("/stream", "streaming")] {
        let connection = server.begin(path);
        server.logs(&[word]);
        drop(connection);
        server.get("/hello").is(200, "hello");
    }
    server.begin("/endless").head();
    server.get("/hello").is(200, "hello");
    server.connect().ask("POST", "/echo", "content-length: 9\r\n").send("part").head();
    server.get("/hello").is(200, "hello");
}

#[test]
fn a_client_that_reads_nothing_is_dropped() {
    let server = Server::start(&format!("{ONE_INSTANCE} --client-timeout 2s"), &[]);
    let mut stalled = server.begin("/endless");
    stalled.head();
    server.get("/hello").is(200, "hello");
    // Only what the buffers hold was ever made of the endless body.
    let mut rest = Vec::new();
    let end = stalled.0.read_to_end(&mut rest).unwrap_err();
    assert!(end.kind() == io::ErrorKind::ConnectionReset && rest.len() < 32 << 20, "{end}, {}", rest.len());
}

#[test]
fn a_client_that_sends_nothing_is_dropped() {
    let server = Server::start("--max-concurrent-connections 1 --client-timeout 300ms", &[]);
    let mut silent = server.connect();
    let mut slow = server.connect();
    slow.send("GET /hello HTTP/1.1\r\nhos");
    server.get("/hello").is(200, "hello");
    silent.is_cut();
    slow.is_cut();
}

#[test]
fn requests_beyond_the_limit_wait_for_an_instance() {
    let mut server = Server::start(ONE_INSTANCE, &[]);
    let sleeper = server.begin("/sleep");
    server.logs(&["sleeping"]);
    let mut waiting = server.begin("/hello");
    waiting.0.get_ref().set_read_timeout(Some(Duration::from_millis(200))).unwrap();
    assert_eq!(waiting.try_reply().unwrap_err().kind(), io::ErrorKind::WouldBlock);
    waiting.0.get_ref().set_read_timeout(Some(wire::PATIENCE)).unwrap();
    drop(sleeper);
    waiting.reply().is(200, "hello");
}

#[test]
fn a_request_that_waits_too_long_gets_a_503() {
    let server = Server::start("--max-concurrent-requests 1 --timeout 500ms", &[]);
    let mut sleepers: Vec<_> = (0..8).map(|_| server.begin("/sleep")).collect();
    let statuses: Vec<_> = sleepers.iter_mut().map(|sleeper| sleeper.reply().status).collect();
    assert!(statuses.contains(&500) && statuses.contains(&503), "{statuses:?}");
}

#[test]
fn a_log_that_nobody_reads_holds_up_only_those_who_print() {
    let chatter = "(memory.fill (i32.const 32768) (i32.const 10) (i32.const 4096))
                   (loop (call $log (i32.const 32768) (i32.const 4096)) (br 0))";
    let server = Server::start("--timeout 2s", &[("/chatter", chatter)]);
    server.get("/chatter").is_failure();
    server.get("/trap").is_failure();
    server.get("/hello").is(200, "hello");
}

#[cfg(target_os = "linux")]
#[test]
fn many_requests_leave_no_descriptor_behind() {
    let server = Server::start("--timeout 1h", &[]);
    let descriptors = || std::fs::read_dir(format!("/proc/{}/fd", server.id())).unwrap().count();
    let round = || {
        server.get("/trap").is_failure();
        server.begin("/endless").head();
        server.connect().ask("POST", "/echo", "content-length: 9\r\n").head();
        server.get("/hello").is(200, "hello");
    };
    let before = descriptors();
    (0..30).for_each(|_| round());
    let began = Instant::now();
    while descriptors() > before {
        assert!(began.elapsed() < wire::PATIENCE, "{} descriptors, and {before} before", descriptors());
        std::thread::sleep(Duration::from_millis(10));
    }
}
