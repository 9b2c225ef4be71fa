//! Requests that a guest sends: the grants, the client, and TLS.

use super::guest;
use super::server::Server;
use super::wire::{self, assert_untouched, upstream};
use crate::support::Scratch;
use std::io::{BufReader, Read, Write};
use std::sync::Arc;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, ServerConnection, StreamOwned};

pub const TEAPOT: &str = "HTTP/1.1 418 Teapot\r\ncontent-length: 3\r\n\r\ntea";

// What the guest answers for each `error-code`.
const REFUSED: &str = "6 ";
const READ_TIMEOUT: &str = "9 ";
pub const TOO_MANY: &str = "11 ";
const BAD_CERTIFICATE: &str = "13 ";
pub const DENIED: &str = "15 ";
const BODY_SIZE: &str = "17 ";
const INTERNAL: &str = "38 ";

#[test]
fn nothing_is_sent_until_it_is_granted() {
    let (listener, address) = wire::listener();
    let port = address.port();
    let near_misses = format!("-S http --allow-http 127.0.0.1,https://{address} --allow-http localhost:{port}");
    for options in ["", "-S inherit-network", "-S http=n", &near_misses] {
        let mut server = Server::start(options, &[]);
        server.get(&format!("/http/{address}")).is(502, DENIED);
        server.logs(&["warning [0] :: ", &format!("`--allow-http http://{address}`"), "-S http"]);
    }
    assert_untouched(&listener);
}

#[test]
fn a_grant_lets_a_request_through() {
    for grant in ["-S http", "--allow-http http://ADDRESS", "--allow-http 127.0.0.1:*"] {
        let (address, upstream) = upstream(TEAPOT);
        let server = Server::start(&grant.replace("ADDRESS", &address.to_string()), &[]);
        server.get(&format!("/http/{address}")).is(418, "tea");
        assert_eq!(upstream.join().unwrap().0, format!("GET /a?b HTTP/1.1\r\nhost: {address}\r\n\r\n"));
    }
}

#[test]
fn a_request_has_a_body_of_the_length_that_it_declares() {
    let post = "(call $header `x-a` `1`)
                (local.set $a (call $new_request (i32.const 0)))
                (drop (call $outgoing-request.set-method (local.get $a) (i32.const 2) ``))
                (call $outgoing-request.body (local.get $a) (i32.const 0))
                (global.set $body (call $unwrap))
                (local.set $b (call $send (local.get $a) (i32.const 0)))
                (call $outgoing-body.write (global.get $body) (i32.const 0))
                (global.set $out (call $unwrap))
                (call $say `one`) (call $sleep (i32.const 20)) (call $say `two`) (call $finish)
                (call $show_response (local.get $b))";
    let send = "(call $show_response (call $send (call $new_request (i32.const 0)) (i32.const 0)))";
    let absent = format!("(call $header `content-length` `5`) {send}");
    let ambiguous = format!("(call $header `content-length` `0`) (call $header `content-length` `5`) {send}");
    let server = Server::start("-S http", &[("/post/", post), ("/absent/", &absent), ("/ambiguous/", &ambiguous)]);

    let (address, upstream) = upstream(TEAPOT);
    server.get(&format!("/post/{address}")).is(418, "tea");
    let (head, body, _) = upstream.join().unwrap();
    assert!(head.starts_with("POST /a?b ") && head.contains("x-a: 1\r\n") && body == b"onetwo", "{head} {body:?}");

    let (listener, address) = wire::listener();
    server.get(&format!("/absent/{address}")).is(502, BODY_SIZE);
    server.get(&format!("/ambiguous/{address}")).is(502, INTERNAL);
    assert_untouched(&listener);
}

#[test]
fn a_server_that_fails_is_an_error_for_the_guest() {
    let impatient = |timeout| {
        format!(
            "(local.set $a (call $request-options.new))
             (drop (call $request-options.set-{timeout}-timeout (local.get $a) (i32.const 1) (i64.const 200000000)))
             (call $request-options.{timeout}-timeout (local.get $a) (i32.const 0))
             (call $assert_zero (i64.ne (i64.load (i32.const 8)) (i64.const 200000000)))
             (call $show_response (call $send (call $new_request (i32.const 0)) (local.get $a)))"
        )
    };
    let server =
        Server::start("-S http", &[("/first/", &impatient("first-byte")), ("/next/", &impatient("between-bytes"))]);
    let partial = "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\npart";

    // The port is the test's, but nothing listens on it.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    server.get(&format!("/http/{}", closed.local_addr().unwrap())).is(502, REFUSED);

    let (_silent, address) = wire::listener();
    server.get(&format!("/first/{address}")).is(502, READ_TIMEOUT);

    let (address, _stalled) = upstream(partial);
    server.get(&format!("/next/{address}")).is(200, &format!("part failed {READ_TIMEOUT}"));

    let (address, cut) = upstream(partial);
    let mut connection = server.begin(&format!("/http/{address}"));
    drop(cut.join());
    connection.reply().is(200, "part failed 35 ");
}

#[test]
fn a_request_ends_with_its_guest() {
    let server = Server::start("-S http --timeout 1h", &[]);
    let (address, upstream) = upstream("");
    let client = server.begin(&format!("/http/{address}"));
    let (_, _, mut socket) = upstream.join().unwrap();
    drop(client);
    socket.set_read_timeout(Some(wire::PATIENCE)).unwrap();
    assert_eq!(socket.read(&mut [0]).unwrap(), 0);
}

/// A key, and a certificate for `localhost` that is signed by it. They protect nothing.
const IDENTITY: &str = include_str!("localhost.pem");

/// Answers those clients that trust it.
fn tls_upstream(connections: usize) -> u16 {
    let certificate = CertificateDer::from_pem_slice(IDENTITY.as_bytes()).unwrap();
    let key = PrivateKeyDer::from_pem_slice(IDENTITY.as_bytes()).unwrap();
    #[allow(deprecated, reason = "only one provider is built")]
    let config =
        Arc::new(ServerConfig::builder().with_no_client_auth().with_single_cert(vec![certificate], key).unwrap());
    let (listener, address) = wire::listener();
    std::thread::spawn(move || {
        for socket in listener.incoming().take(connections) {
            let mut stream =
                BufReader::new(StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket.unwrap()));
            if wire::read_head(&mut stream).is_ok() {
                stream.get_mut().write_all(TEAPOT.as_bytes()).unwrap();
            }
        }
    });
    address.port()
}

#[test]
fn tls_checks_the_name_and_the_issuer() {
    let port = tls_upstream(4);
    let trusting = |roots: &str| {
        let scratch = Scratch::new().with("guest.wasm", guest::component(&[])).with("roots.pem", roots);
        Server::start_with(scratch, "-S http", |command| {
            command.env("SSL_CERT_FILE", "roots.pem").env_remove("SSL_CERT_DIR");
        })
    };
    let server = trusting(IDENTITY);
    server.get(&format!("/https/localhost:{port}")).is(418, "tea");
    server.get(&format!("/https/127.0.0.1:{port}")).is(502, BAD_CERTIFICATE);
    trusting(include_str!("stranger.pem")).get(&format!("/https/localhost:{port}")).is(502, BAD_CERTIFICATE);
    trusting("").get(&format!("/https/localhost:{port}")).is(502, INTERNAL);
}
