//! A guest that fails costs its own request a 500 and a line of the log, and harms no other.

use super::server::Server;
use crate::support::MODES;

#[test]
fn a_trap_is_a_500_with_a_backtrace() {
    for mode in MODES {
        let mut server = Server::start(mode, &[]);
        let mut connection = server.connect();
        connection.ask("GET", "/trap?key=secret", "").reply().is_failure();
        server.logs(&["error [0] :: GET /trap: ", "unreachable"]);
        server.logs(&["error [0] :: ", "dispatch"]);
        connection.ask("GET", "/hello", "").reply().is(200, "hello");
    }
}

#[test]
fn a_timeout_ends_a_guest_that_spins_or_waits() {
    let upload = "(call $incoming-body.stream (call $request_body) (i32.const 0))
                  (call $input-stream.blocking-read (call $unwrap) (i64.const 1) (i32.const 0))";
    for mode in MODES {
        let mut server = Server::start(&format!("{mode} --timeout 200ms"), &[("/upload", upload)]);
        for (path, headers) in [("/spin", ""), ("/sleep", ""), ("/upload", "content-length: 1\r\n")] {
            server.connect().ask("POST", path, headers).reply().is_failure();
            server.logs(&["error [", path, "--timeout of 200ms"]);
        }
    }
}

#[test]
fn a_handler_must_give_a_final_response() {
    let error = "(call $response-outparam.set (global.get $outparam) (i32.const 1) (i32.const 38) (i32.const 1)
                   `no\nerror [7] :: forged` (local.set $a) (i64.extend_i32_u) (local.get $a)
                   (i32.const 0) (i32.const 0) (i32.const 0))";
    let routes = [
        ("/nothing", ""),
        ("/dropped", "(call $response-outparam.drop (global.get $outparam))"),
        ("/early", "(call $respond (i32.const 103)) (call $finish)"),
        ("/error", error),
    ];
    let mut server = Server::start("", &routes);
    let causes = ["without a response", "without a response", "103 cannot be", r#"Some("no\nerror [7] :: forged")"#];
    for ((path, _), cause) in routes.into_iter().zip(causes) {
        server.get(path).is_failure();
        server.logs(&[path, cause]);
    }
}

#[test]
fn a_body_that_is_not_whole_never_looks_whole() {
    let routes = [
        ("/late", "(call $respond (i32.const 200)) (call $say `part`) (call $sleep (i32.const 50)) unreachable"),
        ("/open", "(call $respond (i32.const 200)) (call $say `part`)"),
        ("/slow", "(call $respond (i32.const 200)) (call $say `part`) (call $sleep (i32.const 50))"),
        (
            "/short",
            "(call $header `content-length` `9`) (call $respond (i32.const 200)) (call $say `part`) (call $finish)",
        ),
        (
            "/long",
            "(call $header `content-length` `2`) (call $respond (i32.const 200)) (call $say `part`) (call $finish)",
        ),
    ];
    let mut server = Server::start("", &routes);
    for (path, _) in routes {
        // Which of the two depends on whether the head had been sent.
        if let Ok(reply) = server.begin(path).try_reply() {
            reply.is_failure();
        }
        server.logs(&["error [", path]);
    }
    server.get("/hello").is(200, "hello");
}

#[test]
fn memory_is_limited_by_default() {
    let grow = "(call $respond (i32.const 200))
                (call $say_number (i32.ne (memory.grow (i32.const 1000)) (i32.const -1)))
                (call $say_number (i32.ne (memory.grow (i32.const 8000)) (i32.const -1)))
                (call $finish)";
    for (options, granted) in [("", "1 0 "), ("--max-memory 1MiB", "0 0 "), ("-W max-memory-size=1073741824", "1 1 ")] {
        Server::start(options, &[("/grow", grow)]).get("/grow").is(200, granted);
    }
}

#[test]
fn fuel_is_for_each_request() {
    let mut server = Server::start("--fuel 100000", &[]);
    server.get("/spin").is_failure();
    server.logs(&["GET /spin", "fuel"]);
    server.get("/hello").is(200, "hello");
}

#[test]
fn a_head_that_is_too_large_is_refused() {
    let header = |size| format!("x-large: {}\r\n", "a".repeat(size));
    for (options, limit) in [("", 64 << 10), ("--max-header-size 1KiB", 1 << 10)] {
        let server = Server::start(options, &[]);
        server.connect().ask("GET", "/hello", &header(limit - 100)).reply().is(200, "hello");
        server.connect().ask("GET", "/hello", &header(limit)).reply().is(431, "");
    }
}
