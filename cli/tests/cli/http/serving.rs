//! Starting and stopping the server, its options, and its log.

use super::guest;
use super::server::Server;
use super::wire::{self, Connection};
use crate::support::{MODES, Scratch};
use rustix::process::Signal;
use std::net::TcpStream;

const EXAMPLE: &str = include_str!("../../../../runtime/examples/hello_http.wat");

const DESCRIBE: (&str, &str) = (
    "/describe",
    "(call $respond (i32.const 201))
     (call $incoming-request.method (global.get $request) (i32.const 0))
     (call $say_number (local.tee $a (call $byte (i32.const 0))))
     (if (i32.eq (local.get $a) (i32.const 9)) (then (call $say_at (i32.const 4))))
     (call $incoming-request.scheme (global.get $request) (i32.const 0))
     (call $say_number (call $byte (i32.const 4)))
     (call $incoming-request.authority (global.get $request) (i32.const 0))
     (call $say_at (i32.const 4))
     (call $say (global.get $rest) (global.get $rest_size))
     (call $say ` `)
     (call $say_fields (call $incoming-request.headers (global.get $request)))
     (call $finish)",
);

#[test]
fn the_manuals_example_answers_in_every_tier() {
    for mode in MODES {
        let mut server = Server::start_with(Scratch::new().with("guest.wasm", EXAMPLE), mode, |_| {});
        let mut connection = server.connect();
        for path in ["/world", "/a?b"] {
            connection.ask("GET", path, "").reply().is(200, &format!("Hello, {path}\n"));
        }
        assert!(!server.stop().stderr.contains("error"));
    }
}

#[test]
fn a_guest_sees_the_request_but_not_the_connections_fields() {
    let server = Server::start("", &[DESCRIBE]);
    let mut connection = server.connect();
    connection.ask("PUT", "/describe?a=1", "X-One: 1\r\nx-one: 2\r\nKeep-Alive: 5\r\n");
    connection.reply().is(201, "3 0 test ?a=1 x-one 1 x-one 2 ");
    connection.ask("PURGE", "http://other:81/describe", "").reply().is(201, "9 PURGE 0 other:81  ");
    connection.send("GET /describe HTTP/1.1\r\n\r\n").reply().is(400, "400 Bad Request\n");
    connection.ask("GET", "/describe", "host: second\r\n").reply().is(400, "400 Bad Request\n");
    assert!(connection.send("GET /describe HTTP/1.0\r\n\r\n").head().starts_with("HTTP/1.0 201"));
}

#[test]
fn each_request_has_a_fresh_instance() {
    let count = "(call $respond (i32.const 200))
                 (i32.store (i32.const 512) (i32.add (i32.load (i32.const 512)) (i32.const 1)))
                 (call $say_number (i32.load (i32.const 512)))
                 (call $finish)";
    let options = "--max-instance-reuse-count 9 --max-instance-concurrent-reuse-count 2 --idle-instance-timeout 1s";
    let server = Server::start(options, &[("/count", count)]);
    let mut connection = server.connect();
    for _ in 0..3 {
        connection.ask("GET", "/count", "").reply().is(200, "1 ");
    }
}

#[test]
fn headers_of_the_command_replace_the_clients() {
    let file = "\u{feff}X-Role: a\r\n\r\nx-role:b \r\n";
    let scratch = Scratch::new().with("guest.wasm", guest::component(&[DESCRIBE])).with("headers.txt", file);
    let server = Server::start_with(scratch, "-H x-user:server --header @headers.txt", |_| {});
    let reply = server.connect().ask("GET", "/describe", "x-user: forged\r\n").reply();
    reply.is(201, "0 0 test  x-role a x-role b x-user server ");
}

#[test]
fn what_cannot_be_served_is_refused_at_the_start() {
    let (_taken, address) = wire::listener();
    let scratch = Scratch::new().with("hello.wat", EXAMPLE).with("empty.wat", "(component)").with("bad.txt", "a: 1\nb");
    let serve = |rest: &str| scratch.run(&format!("serve --addr 127.0.0.1:0 {rest}"));
    serve("empty.wat").is_refused(&["empty.wat", "exports no `wasi:http/incoming-handler`"]);
    serve("echo.wat").is_refused(&["echo.wat", "core module"]);
    serve("--dir missing hello.wat").is_refused(&["missing"]);
    serve("-H @bad.txt hello.wat").is_refused(&["line 2 of `bad.txt`", "NAME: VALUE"]);
    serve("--max-concurrent-requests 0 hello.wat").fails(2, &["--max-concurrent-requests"]);
    serve("--allow-http localhost/path hello.wat").fails(2, &["no path"]);
    scratch.run(&format!("serve --addr {address} hello.wat")).is_refused(&[&format!("cannot listen on {address}")]);
    assert!(scratch.run("serve --help").stdout.contains("[default: 127.0.0.1:8080]"));
}

const PRINT: (&str, &str) = (
    "/print",
    "(call $write (call $stdout.get-stdout) `out\n`)
     (call $log `one `)
     (call $log `line\r\nerror [9] :: forged\n\u{1b}[2J\rlast`)
     (call $respond (i32.const 204))
     (call $finish)",
);

#[test]
fn a_guest_cannot_forge_a_line_of_the_log() {
    let mut server = Server::start("", &[PRINT]);
    server.get("/hello").is(200, "hello");
    server.get("/print").is(204, "");
    let run = server.stop();
    assert_eq!(run.stdout, "stdout [1] :: out\n");
    let lines: Vec<_> = server.log.iter().filter_map(|line| line.strip_prefix("stderr [1] :: ")).collect();
    assert_eq!(lines, ["one line", "error [9] :: forged", r"\u{1b}[2J\rlast"]);
    assert!(!run.stderr.contains("\nerror"), "{run:?}");

    let mut server = Server::start("--no-logging-prefix", &[PRINT]);
    server.get("/print").is(204, "");
    assert_eq!(server.stop().stdout, "out\n");
}

#[test]
fn a_signal_lets_requests_in_flight_finish() {
    for signal in [Signal::INT, Signal::TERM] {
        let mut server = Server::start("--timeout 1h --client-timeout 1h", &[]);
        let mut idle = server.begin("/hello");
        idle.reply().is(200, "hello");
        let mut busy = server.connect();
        busy.ask("POST", "/echo", "content-length: 4\r\n").send("ab").head();

        server.signal(signal);
        server.logs(&["Finishing the requests in flight"]);
        idle.is_cut();
        busy.send("cd");
        let chunks = std::iter::repeat_with(|| wire::read_chunk(&mut busy.0).unwrap());
        assert_eq!(chunks.take_while(|chunk| !chunk.is_empty()).flatten().collect::<Vec<_>>(), b"abcd");
        assert_eq!(server.wait().status, Some(0));
    }
}

#[test]
fn another_signal_ends_the_requests() {
    let mut server = Server::start("--timeout 1h", &[]);
    let mut sleeper = server.begin("/sleep");
    server.logs(&["sleeping"]);
    server.signal(Signal::INT);
    server.logs(&["Finishing the requests in flight"]);
    // One that follows at once counts as a repeat of the first.
    std::thread::sleep(std::time::Duration::from_secs(1));
    server.signal(Signal::INT);
    sleeper.is_cut();
    assert_eq!(server.wait().status, None);
}

#[test]
fn a_connection_to_the_shutdown_address_stops_the_server() {
    let mut server = Server::start("--shutdown-addr 127.0.0.1:0", &[]);
    let switch = server.address_after("Listening for shutdown on tcp://");
    Connection::open(server.address).ask("GET", "/hello", "").reply().is(200, "hello");
    TcpStream::connect(switch).unwrap();
    assert_eq!(server.wait().status, Some(0));
}

#[cfg(compiles)]
#[test]
fn the_next_server_starts_with_the_code_of_the_last() {
    let hot = "(loop (br_if 0 (i32.lt_u (local.tee $a (i32.add (local.get $a) (i32.const 1))) (i32.const 3000000))))
               (call $respond (i32.const 200)) (call $say_number (local.get $a)) (call $finish)";
    let mut scratch = Scratch::new().with("guest.wasm", guest::component(&[("/hot", hot)]));
    for is_warm in [false, true] {
        let mut server = Server::start_with(scratch, "--blocking-compile --stats stats.json", |_| {});
        server.get("/hot").is(200, "3000000 ");
        server.stop();
        scratch = std::mem::replace(&mut server.scratch, Scratch::new());
        assert_eq!(scratch.stat("cached_functions") > 0, is_warm);
    }
}
