//! TCP.

use super::guests;
use crate::wasi_p2::guest::{Guest, address, check, loopback, ok, on_loopback};
use serde_json::{Value, json};
use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use tokio::sync::Notify;
use wager::component::Val;
use wager::wasi::WasiCtxBuilder;
use wager::wasi::sockets::{NetworkRefusal, SocketAddrUse};

const BLOCKED: u32 = u32::MAX;

fn allow(wasi: &mut WasiCtxBuilder) {
    wasi.allow_tcp(true).inherit_network();
}

fn connected(guest: &mut Guest) -> (Value, TcpStream) {
    let listener = TcpListener::bind(loopback(0)).unwrap();
    let socket = ok!(guest, "tcp-socket.create", "ipv4");
    ok!(guest, "tcp-socket.connect", socket, address(listener.local_addr().unwrap()));
    (socket, listener.accept().unwrap().0)
}

/// The stream of clients, and where they connect. The socket's own handle is dropped.
fn listening(guest: &mut Guest) -> (Value, SocketAddr) {
    let socket = ok!(guest, "tcp-socket.create", "ipv4");
    ok!(guest, "tcp-socket.bind", socket, address(loopback(0)));
    let listener =
        (ok!(guest, "tcp-socket.listen", socket), on_loopback(&ok!(guest, "tcp-socket.get-local-address", socket)));
    ok!(guest, "tcp-socket.drop", socket);
    listener
}

fn pair(value: Value) -> [Value; 2] {
    serde_json::from_value(value).unwrap()
}

/// The writable end, and the future of how it ends.
fn send(guest: &mut Guest, socket: &Value) -> [Value; 2] {
    let [reader, writer] = pair(ok!(guest, "new-stream"));
    [writer, ok!(guest, "tcp-socket.send", socket, reader)]
}

fn read(guest: &mut Guest, input: &Value) -> Value {
    let status = ok!(guest, "start-read", input, 100);
    ok!(guest, "finish-read", input, status)
}

#[test]
fn a_guest_has_its_own_bytes_echoed_while_a_read_waits() {
    for (mut guest, ()) in guests(allow) {
        let (clients, local) = listening(&mut guest);
        let client = ok!(guest, "tcp-socket.create", "ipv4");
        ok!(guest, "tcp-socket.connect", client, address(local));
        // A read of no items only waits for one.
        assert_eq!(ok!(guest, "accept", clients, 0), 0);
        let server = ok!(guest, "accept", clients, 1);
        let [input, _] = pair(ok!(guest, "tcp-socket.receive", server));
        let echoed = ok!(guest, "tcp-socket.send", server, input);
        let [input, received] = pair(ok!(guest, "tcp-socket.receive", client));
        let [output, sent] = send(&mut guest, &client);
        check! { guest,
            "tcp-socket.drop"(server) => =null,
            "tcp-socket.drop"(client) => =null,
            "start-read"(input, 100) => =BLOCKED,
            "write"(output, "hello") => =5,
            "finish-read"(input, BLOCKED) => ="hello",
            "drop-writer"(output) => =null,
        }
        assert_eq!(read(&mut guest, &input), json!([]));
        check!(guest, "ending"(sent) => =null, "ending"(echoed) => =null, "ending"(received) => =null,);
    }
}

#[test]
fn each_stream_is_made_once_and_an_empty_read_takes_nothing() {
    for (mut guest, ()) in guests(allow) {
        let (socket, mut peer) = connected(&mut guest);
        let [input, _] = pair(ok!(guest, "tcp-socket.receive", socket));
        let [_, received] = pair(ok!(guest, "tcp-socket.receive", socket));
        let [[output, _], [_, sent]] = [(); 2].map(|()| send(&mut guest, &socket));
        check! { guest,
            "ending"(received) => !"invalid-state",
            "ending"(sent) => !"invalid-state",
            "write"(output, "") => =0,
            "start-read"(input, 0) => =BLOCKED,
        }
        peer.write_all(b"x").unwrap();
        check!(guest, "finish-read"(input, BLOCKED) => =[],);
        assert_eq!(read(&mut guest, &input), "x");
    }
}

#[test]
fn all_that_was_written_outlasts_the_store_even_with_input_unread() {
    for (mut guest, ()) in guests(allow) {
        let (socket, mut peer) = connected(&mut guest);
        peer.write_all(b"unread").unwrap();
        peer.shutdown(Shutdown::Write).unwrap();
        let [input, _] = pair(ok!(guest, "tcp-socket.receive", socket));
        let status = ok!(guest, "start-read", input, 1);
        check!(guest, "finish-read"(input, status) => ="u", "drop-reader"(input) => =null,);
        let [output, _] = send(&mut guest, &socket);
        let counts = std::iter::repeat_with(|| ok!(guest, "offer", output).as_u64().unwrap());
        let written: u64 = counts.take_while(|&count| count > 0).sum();
        drop(guest);
        assert!(written > 0);
        assert_eq!(std::io::copy(&mut peer, &mut std::io::sink()).unwrap(), written);
    }
}

#[test]
fn a_reset_is_told_through_the_futures() {
    for (mut guest, ()) in guests(allow) {
        let (socket, peer) = connected(&mut guest);
        let [input, received] = pair(ok!(guest, "tcp-socket.receive", socket));
        let [output, sent] = send(&mut guest, &socket);
        check!(guest, "write"(output, "unread") => =6,);
        peer.peek(&mut [0]).unwrap();
        drop(peer);
        assert_eq!(read(&mut guest, &input), json!([]));
        check! { guest,
            "ending"(received) => !"connection-reset",
            "write"(output, "more") => =0,
            "ending"(sent) => !"connection-broken",
        }
    }
}

#[test]
fn no_address_is_allowed_by_default() {
    for (mut guest, ()) in guests(|wasi| _ = wasi.allow_tcp(true)) {
        let listener = TcpListener::bind(loopback(0)).unwrap();
        let peer = listener.local_addr().unwrap();
        let socket = ok!(guest, "tcp-socket.create", "ipv4");
        check! { guest,
            "tcp-socket.bind"(socket, address(loopback(0))) => !"access-denied",
            "tcp-socket.listen"(socket) => !"access-denied",
            "tcp-socket.connect"(socket, address(peer)) => !"access-denied",
            "tcp-socket.connect"(socket, address(peer)) => !"invalid-state",
            "tcp-socket.get-local-address"(socket) => !"invalid-state",
        }
        let refused = [
            (loopback(0), SocketAddrUse::TcpBind),
            (([0; 4], 0).into(), SocketAddrUse::TcpBind),
            (peer, SocketAddrUse::TcpConnect),
        ];
        assert_eq!(guest.refusals(), refused.map(|(address, purpose)| NetworkRefusal::Address(address, purpose)));
        listener.set_nonblocking(true).unwrap();
        assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    }
}

#[test]
fn listening_is_checked() {
    let grant = |wasi: &mut WasiCtxBuilder| {
        wasi.allow_tcp(true).socket_addr_check(|_, purpose| Box::pin(async move { purpose == SocketAddrUse::TcpBind }));
    };
    for (mut guest, ()) in guests(grant) {
        let socket = ok!(guest, "tcp-socket.create", "ipv4");
        check! { guest,
            "tcp-socket.bind"(socket, address(loopback(0))) => =null,
            "tcp-socket.listen"(socket) => !"access-denied",
            "tcp-socket.get-is-listening"(socket) => =false,
        }
    }
}

#[test]
fn a_refused_client_is_reset_and_the_next_is_accepted() {
    let grant = |wasi: &mut WasiCtxBuilder| {
        let has_refused = AtomicBool::new(false);
        wasi.allow_tcp(true).socket_addr_check(move |_, purpose| {
            let verdict = purpose != SocketAddrUse::TcpAccept || has_refused.swap(true, SeqCst);
            Box::pin(async move {
                tokio::time::sleep(std::time::Duration::from_millis(1)).await;
                verdict
            })
        });
    };
    for (mut guest, ()) in guests(grant) {
        let (clients, local) = listening(&mut guest);
        let [mut first, second] = [(); 2].map(|()| TcpStream::connect(local).unwrap());
        let socket = ok!(guest, "accept", clients, 1);
        assert_eq!(ok!(guest, "tcp-socket.get-remote-address", socket), address(second.local_addr().unwrap()));
        assert_eq!(guest.refusals(), [NetworkRefusal::Address(first.local_addr().unwrap(), SocketAddrUse::TcpAccept)]);
        assert_eq!(first.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
        guest.assert_times_out("accept", json!([clients, 1]));
    }
}

#[test]
fn the_timeout_ends_a_check_that_hangs() {
    for (mut guest, ()) in
        guests(|wasi| _ = wasi.allow_tcp(true).socket_addr_check(|_, _| Box::pin(std::future::pending())))
    {
        let socket = ok!(guest, "tcp-socket.create", "ipv4");
        guest.assert_times_out("tcp-socket.listen", json!([socket]));
    }
}

#[test]
fn a_check_leaves_the_executors_only_thread_free() {
    let grant = |wasi: &mut WasiCtxBuilder| {
        let answer = Arc::new(Notify::new());
        wasi.allow_tcp(true).socket_addr_check(move |_, _| {
            let (answer, answerer) = (answer.clone(), answer.clone());
            tokio::spawn(async move { answerer.notify_one() });
            Box::pin(async move {
                answer.notified().await;
                false
            })
        });
    };
    let (mut guest, ()) = guests(grant).last().unwrap();
    let socket = Val::U32(ok!(guest, "tcp-socket.create", "ipv4").as_u64().unwrap() as u32);
    let listen = guest.instance.get_func(&mut guest.store, "tcp-socket-listen").unwrap();
    let executor = tokio::runtime::Builder::new_current_thread().build().unwrap();
    executor.block_on(listen.call_async(&mut guest.store, &[socket], &mut [Val::Bool(false)])).unwrap();
    assert_eq!(guest.refusals().len(), 1);
}
