//! Headers, and the parts of a request: what a guest may put in them, and how much.

use super::server::Server;

/// Says 0, or one more than the number of the `header-error`.
const OUTCOME: &str = "(call $say_number (select (i32.add (call $byte (i32.const 1)) (i32.const 1)) (i32.const 0) (call $byte (i32.const 0))))";

fn answer(code: &str) -> String {
    format!("(call $respond (i32.const 200)) {code} (call $finish)")
}

#[test]
fn no_text_of_a_guest_splits_a_header() {
    let cases = [
        ("`x-ok` `caf\u{e9}\t1`", 0),
        ("`x-a` `1\r\nx-b: 2`", 1),
        ("`x-a` `1\nx-b: 2`", 1),
        ("`x-a` `1\0`", 1),
        ("`x-a: 1\r\nx-b` `2`", 1),
        ("`x a` `1`", 1),
        ("`` `1`", 1),
        ("`Transfer-Encoding` `chunked`", 2),
        ("`host` `other`", 2),
    ];
    let append = |(field, _)| format!("(call $fields.append (global.get $headers) {field} (i32.const 0)) {OUTCOME}");
    let code = answer(&(cases.map(append).concat() + "(call $say_fields (global.get $headers))"));
    let expected = cases.map(|(_, outcome)| format!("{outcome} ")).concat() + "x-ok caf\u{e9}\t1 ";
    Server::start("", &[("/split", &code)]).get("/split").is(200, &expected);
}

#[test]
fn no_text_of_a_guest_splits_a_request_line() {
    let cases = [
        ("set-method (local.get $a) (i32.const 9) `PURGE`", 0),
        ("set-method (local.get $a) (i32.const 9) `GET / HTTP/1.1\r\n`", 1),
        ("set-path-with-query (local.get $a) (i32.const 1) `?q`", 0),
        ("set-path-with-query (local.get $a) (i32.const 1) `/a HTTP/1.1\r\nx: y`", 1),
        ("set-path-with-query (local.get $a) (i32.const 1) `http://other/`", 1),
        ("set-authority (local.get $a) (i32.const 1) `[::1]:80`", 0),
        ("set-authority (local.get $a) (i32.const 1) `a\r\nx: y`", 1),
        ("set-authority (local.get $a) (i32.const 1) `allowed@localhost`", 1),
        ("set-authority (local.get $a) (i32.const 1) `localhost:65536`", 1),
        ("set-authority (local.get $a) (i32.const 1) `:80`", 1),
        ("set-scheme (local.get $a) (i32.const 1) (i32.const 2) `ws`", 0),
        ("set-scheme (local.get $a) (i32.const 1) (i32.const 2) `a\nb`", 1),
    ];
    let code = "(local.set $a (call $outgoing-request.new (call $fields.new)))".to_owned()
        + &cases.map(|(call, _)| format!("(call $say_number (call $outgoing-request.{call}))")).concat()
        + "(call $outgoing-request.method (local.get $a) (i32.const 0)) (call $say_at (i32.const 4))
           (call $outgoing-request.path-with-query (local.get $a) (i32.const 0)) (call $say_at (i32.const 4))
           (call $outgoing-request.authority (local.get $a) (i32.const 0)) (call $say_at (i32.const 4))
           (call $outgoing-request.scheme (local.get $a) (i32.const 0)) (call $say_at (i32.const 8))";
    let expected = cases.map(|(_, outcome)| format!("{outcome} ")).concat() + "PURGE ?q [::1]:80 ws ";
    Server::start("", &[("/split", &answer(&code))]).get("/split").is(200, &expected);
}

#[test]
fn a_copy_changes_and_its_original_does_not() {
    let code = format!(
        "(local.set $a (call $incoming-request.headers (global.get $request)))
         (call $fields.delete (local.get $a) `x-a` (i32.const 0)) {OUTCOME}
         (local.set $b (call $fields.clone (local.get $a)))
         (call $fields.get (local.get $b) `X-A` (i32.const 16))
         (call $fields.set (local.get $b) `x-b` (i32.load (i32.const 16)) (i32.load (i32.const 20)) (i32.const 0)) {OUTCOME}
         (call $fields.delete (local.get $b) `x-a` (i32.const 0)) {OUTCOME}
         (call $say_number (call $fields.has (local.get $a) `X-a`))
         (call $say_number (call $fields.has (local.get $b) `x-a`))
         (call $say_number (call $fields.has (local.get $b) `not a name`))
         (call $fields.entries (local.get $b) (i32.const 16))
         (call $fields.from-list (i32.load (i32.const 16)) (i32.load (i32.const 20)) (i32.const 0))
         (call $say_fields (call $unwrap))
         (call $say_fields (local.get $a))"
    );
    let server = Server::start("", &[("/copy", &answer(&code))]);
    let reply = server.connect().ask("GET", "/copy", "x-a: 1\r\nx-a: 2\r\nx-b: 3\r\n").reply();
    reply.is(200, "3 0 0 1 0 0 x-b 1 x-b 2 x-b 3 x-a 1 x-a 2 ");
}

#[test]
fn fields_are_limited_one_by_one_and_together() {
    let large = "(memory.fill (i32.const 32768) (i32.const 97) (i32.const 30000))
                 (call $header `x-large` (i32.const 32768) (i32.const 30000))";
    let once = answer(large);
    let grow = format!("(loop {large} (br 0))");
    let hoard = format!("(loop {large} (drop (call $take_headers)) (br 0))");
    // What is dropped no longer counts: this is more than the limit in all.
    let reuse = answer(&format!(
        "(loop {large} (call $fields.drop (call $take_headers))
           (br_if 0 (i32.lt_u (local.tee $a (i32.add (local.get $a) (i32.const 1))) (i32.const 2400))))"
    ));
    let routes = [("/once", &*once), ("/grow", &grow), ("/hoard", &hoard), ("/reuse", &reuse)];
    let mut server = Server::start("--timeout 1h", &routes);
    server.get("/grow").is_failure();
    server.logs(&["/grow", "fields take more than 131072 bytes"]);
    server.get("/hoard").is_failure();
    server.logs(&["/hoard", "messages take more than 67108864 bytes"]);
    server.get("/reuse").is(200, "");

    let mut server = Server::start("-S max-http-fields-size=1000", &routes);
    _ = server.begin("/once").try_reply();
    server.logs(&["/once", "more than 1000 bytes"]);
}
