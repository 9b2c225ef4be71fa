//! TCP and name lookup, with sockets of the test's own on loopback.

use super::guest::{Guest, address, call, check, guests, loopback, ok, on_loopback};
use serde_json::{Value, json};
use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use wager::wasi::WasiCtxBuilder;
use wager::wasi::sockets::{NetworkRefusal, SocketAddrUse};

fn allow(wasi: &mut WasiCtxBuilder) {
    wasi.allow_tcp(true).inherit_network();
}

fn socket(guest: &mut Guest) -> (Value, Value) {
    (ok!(guest, "tcp-create-socket.create-tcp-socket", "ipv4"), ok!(guest, "instance-network.instance-network"))
}

/// The socket, and the result of `finish-connect`.
fn connect(guest: &mut Guest, peer: SocketAddr) -> (Value, Value) {
    let (socket, network) = socket(guest);
    ok!(guest, "tcp-socket.start-connect", socket, network, address(peer));
    guest.wait("tcp-socket", &socket);
    let streams = call!(guest, "tcp-socket.finish-connect", socket);
    (socket, streams)
}

fn bound(guest: &mut Guest) -> (Value, SocketAddr) {
    let (socket, network) = socket(guest);
    ok!(guest, "tcp-socket.start-bind", socket, network, address(loopback(0)));
    ok!(guest, "tcp-socket.finish-bind", socket);
    let local = on_loopback(&ok!(guest, "tcp-socket.local-address", socket));
    (socket, local)
}

fn listening(guest: &mut Guest) -> (Value, SocketAddr) {
    let (socket, local) = bound(guest);
    ok!(guest, "tcp-socket.start-listen", socket);
    ok!(guest, "tcp-socket.finish-listen", socket);
    (socket, local)
}

fn listener() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind(loopback(0)).unwrap();
    let local = listener.local_addr().unwrap();
    (listener, local)
}

fn assert_no_client(listener: &TcpListener) {
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_socket_needs_its_protocol() {
    for (mut guest, ()) in guests(|wasi| _ = wasi.inherit_network()) {
        check! { guest,
            "tcp-create-socket.create-tcp-socket"("ipv4") => !"access-denied",
            "udp-create-socket.create-udp-socket"("ipv4") => !"access-denied",
        }
        assert_eq!(guest.refusals(), [NetworkRefusal::Tcp, NetworkRefusal::Udp]);
    }
}

#[test]
fn no_address_is_allowed_by_default() {
    for (mut guest, ()) in guests(|wasi| _ = wasi.allow_tcp(true)) {
        let (listener, peer) = listener();
        assert_eq!(connect(&mut guest, peer).1, json!({ "err": "access-denied" }));
        let (socket, network) = socket(&mut guest);
        check!(guest, "tcp-socket.start-bind"(socket, network, address(loopback(0))) => !"access-denied",);
        let messages: Vec<_> = guest.refusals().iter().map(ToString::to_string).collect();
        let bind = "the guest may not bind a TCP socket to 127.0.0.1:0";
        assert_eq!(messages, [&format!("the guest may not connect to {peer}"), bind]);
        assert_no_client(&listener);
    }
}

#[test]
fn an_address_has_no_second_form_that_the_check_would_miss() {
    for (mut guest, ()) in guests(allow) {
        let (listener, peer) = listener();
        let (socket, network) = socket(&mut guest);
        let mapped = (Ipv4Addr::LOCALHOST.to_ipv6_mapped(), peer.port());
        for other in [(Ipv4Addr::UNSPECIFIED, peer.port()).into(), mapped.into()] {
            check!(guest, "tcp-socket.start-connect"(socket, network, address(other)) => !"invalid-argument",);
        }
        assert_no_client(&listener);
    }
}

#[test]
fn a_client_exchanges_bytes_and_shuts_down() {
    for (mut guest, ()) in guests(allow) {
        let (listener, peer) = listener();
        let (socket, streams) = connect(&mut guest, peer);
        let (mut server, client) = listener.accept().unwrap();
        check! { guest,
            "tcp-socket.remote-address"(socket) => =(address(peer)),
            "tcp-socket.local-address"(socket) => =(address(client)),
            "input-stream.read"(streams[0], 9) => =[],
            "output-stream.blocking-write-and-flush"(streams[1], "ping") => =null,
            "tcp-socket.shutdown"(socket, "send") => =null,
            "output-stream.check-write"(streams[1]) => !"closed",
        }
        assert_eq!(std::io::read_to_string(&server).unwrap(), "ping");
        server.write_all(b"pong").unwrap();
        drop(server);
        check! { guest,
            "input-stream.blocking-read"(streams[0], 1) => ="p",
            "input-stream.blocking-read"(streams[0], u64::MAX) => ="ong",
            "input-stream.blocking-read"(streams[0], 1) => !"closed",
        }
        assert_eq!(guest.refusals(), []);
    }
}

#[test]
fn a_server_accepts_and_learns_of_a_reset() {
    for (mut guest, ()) in guests(allow) {
        let (socket, local) = listening(&mut guest);
        check!(guest, "tcp-socket.accept"(socket) => !"would-block",);
        let client = TcpStream::connect(local).unwrap();
        guest.wait("tcp-socket", &socket);
        let accepted = ok!(guest, "tcp-socket.accept", socket);
        check! { guest,
            "tcp-socket.remote-address"(accepted[0]) => =(address(client.local_addr().unwrap())),
            "output-stream.blocking-write-and-flush"(accepted[2], "unread") => =null,
        }
        // Closing a socket with unread bytes resets the connection.
        client.peek(&mut [0]).unwrap();
        drop(client);
        let error = call!(guest, "input-stream.blocking-read", accepted[1], 1)["err"]["last-operation-failed"].clone();
        check! { guest,
            "network.network-error-code"(error) => ="connection-reset",
            "input-stream.read"(accepted[1], 1) => !"closed",
        }
        let pollable = ok!(guest, "tcp-socket.subscribe", socket);
        guest.assert_times_out("pollable.block", json!([pollable]));
    }
}

#[test]
fn a_client_that_the_check_refuses_is_reset() {
    for (mut guest, ()) in guests(|wasi| {
        wasi.allow_tcp(true).socket_addr_check(|_, purpose| {
            Box::pin(async move {
                tokio::time::sleep(std::time::Duration::from_millis(1)).await;
                purpose != SocketAddrUse::TcpAccept
            })
        });
    }) {
        let (socket, local) = listening(&mut guest);
        let mut client = TcpStream::connect(local).unwrap();
        guest.wait("tcp-socket", &socket);
        check!(guest, "tcp-socket.accept"(socket) => !"would-block",);
        assert_eq!(guest.refusals(), [NetworkRefusal::Address(client.local_addr().unwrap(), SocketAddrUse::TcpAccept)]);
        assert_eq!(client.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
    }
}

#[test]
fn all_that_was_written_arrives_however_the_guest_goes_on() {
    for ending in ["waits", "shuts down", "vanishes"] {
        for (mut guest, ()) in guests(allow) {
            let (listener, peer) = listener();
            let (socket, streams) = connect(&mut guest, peer);
            let (mut server, _) = listener.accept().unwrap();
            let mut written = 0;
            while let permit @ 1.. = ok!(guest, "output-stream.check-write", streams[1]).as_u64().unwrap() {
                ok!(guest, "output-stream.write-zeroes", streams[1], permit);
                written += permit;
            }
            let mut read_all = move || std::io::copy(&mut server, &mut std::io::sink()).unwrap();
            let received = match ending {
                "waits" => {
                    let reading = std::thread::spawn(read_all);
                    guest.wait("output-stream", &streams[1]);
                    check!(guest, "output-stream.check-write"(streams[1]) => =65_536,);
                    drop(guest);
                    reading.join().unwrap()
                }
                "shuts down" => {
                    ok!(guest, "tcp-socket.shutdown", socket, "send");
                    read_all()
                }
                _ => {
                    drop(guest);
                    read_all()
                }
            };
            assert_eq!(received, written, "{ending}");
        }
    }
}

#[test]
fn a_socket_goes_through_its_states_in_order() {
    for (mut guest, ()) in guests(allow) {
        let (_unlistening, taken) = bound(&mut guest);
        let (refused, outcome) = connect(&mut guest, taken);
        assert_eq!(outcome, json!({ "err": "connection-refused" }));
        let (_listener, in_use) = listener();
        let (socket, network) = socket(&mut guest);
        let any = address(loopback(0));
        check! { guest,
            "tcp-socket.start-connect"(refused, network, address(taken)) => !"invalid-state",
            "tcp-socket.local-address"(socket) => !"invalid-state",
            "tcp-socket.start-listen"(socket) => !"invalid-state",
            "tcp-socket.finish-bind"(socket) => !"not-in-progress",
            "tcp-socket.finish-connect"(socket) => !"not-in-progress",
            "tcp-socket.start-bind"(socket, network, address(in_use)) => !"address-in-use",
            "tcp-socket.start-bind"(socket, network, any) => =null,
            "tcp-socket.start-listen"(socket) => !"concurrency-conflict",
            "tcp-socket.finish-bind"(socket) => =null,
            "tcp-socket.start-bind"(socket, network, any) => !"invalid-state",
            "tcp-socket.accept"(socket) => !"invalid-state",
            "tcp-socket.start-listen"(socket) => =null,
            "tcp-socket.is-listening"(socket) => =false,
            "tcp-socket.finish-listen"(socket) => =null,
            "tcp-socket.is-listening"(socket) => =true,
            "tcp-socket.set-listen-backlog-size"(socket, u64::MAX) => =null,
            "tcp-socket.remote-address"(socket) => !"invalid-state",
            "tcp-socket.shutdown"(socket, "both") => !"invalid-state",
        }
    }
}

#[test]
fn options_are_kept_and_brought_into_range() {
    for (mut guest, ()) in guests(allow) {
        let (socket, _) = socket(&mut guest);
        for (name, given, kept) in [
            ("keep-alive-idle-time", 1, 1_000_000_000),
            ("keep-alive-interval", u64::MAX, 32_767_000_000_000u64),
            ("keep-alive-count", 1000, 127),
            ("hop-limit", 9, 9),
            ("receive-buffer-size", 16_384, 16_384),
            ("send-buffer-size", 32_768, 32_768),
        ] {
            let set = format!("tcp-socket.set-{name}");
            assert_eq!(call!(guest, &set, socket, 0), json!({ "err": "invalid-argument" }), "{name}");
            ok!(guest, &set, socket, given);
            assert_eq!(call!(guest, &format!("tcp-socket.{name}"), socket), kept, "{name}");
        }
        check! { guest,
            "tcp-socket.address-family"(socket) => ="ipv4",
            "tcp-socket.keep-alive-enabled"(socket) => =false,
            "tcp-socket.set-keep-alive-enabled"(socket, true) => =null,
            "tcp-socket.keep-alive-enabled"(socket) => =true,
        }
    }
}

fn resolve(guest: &mut Guest, name: &str) -> Vec<Value> {
    let network = ok!(guest, "instance-network.instance-network");
    let lookup = ok!(guest, "ip-name-lookup.resolve-addresses", network, name);
    guest.wait("resolve-address-stream", &lookup);
    let addresses = std::iter::repeat_with(|| ok!(guest, "resolve-address-stream.resolve-next-address", lookup));
    addresses.take_while(|address| !address.is_null()).collect()
}

#[test]
fn a_name_needs_a_grant_and_an_address_in_text_does_not() {
    let v4 = json!({ "ipv4": [127, 0, 0, 1] });
    for (mut guest, ()) in guests(|_| ()) {
        for literal in ["127.0.0.1", "::ffff:127.0.0.1"] {
            assert_eq!(json!(resolve(&mut guest, literal)), json!([v4]));
        }
        assert_eq!(resolve(&mut guest, "[::1]"), [json!({ "ipv6": [0, 0, 0, 0, 0, 0, 0, 1] })]);
        let network = ok!(guest, "instance-network.instance-network");
        check! { guest,
            "ip-name-lookup.resolve-addresses"(network, "") => !"invalid-argument",
            "ip-name-lookup.resolve-addresses"(network, "localhost\n") => !"invalid-argument",
            "ip-name-lookup.resolve-addresses"(network, "localhost") => !"permanent-resolver-failure",
        }
        assert_eq!(guest.refusals(), [NetworkRefusal::NameLookup("localhost".into())]);
    }
    for (mut guest, ()) in guests(|wasi| _ = wasi.allow_ip_name_lookup(true)) {
        // More than may be in progress at once.
        for _ in 0..10 {
            assert!(resolve(&mut guest, "localhost").contains(&v4));
        }
    }
}
