//! UDP, with sockets of the test's own on loopback.

use super::guest::{Guest, address, check, guests, loopback, ok, on_loopback};
use serde_json::{Value, json};
use std::net::{SocketAddr, UdpSocket};
use wager::wasi::WasiCtxBuilder;
use wager::wasi::sockets::{NetworkRefusal, SocketAddrUse};

fn allow(wasi: &mut WasiCtxBuilder) {
    wasi.allow_udp(true).inherit_network();
}

fn bound(guest: &mut Guest) -> (Value, SocketAddr) {
    let socket = ok!(guest, "udp-create-socket.create-udp-socket", "ipv4");
    let network = ok!(guest, "instance-network.instance-network");
    check! { guest,
        "udp-socket.stream"(socket, null) => !"invalid-state",
        "udp-socket.start-bind"(socket, network, address(loopback(0))) => =null,
        "udp-socket.finish-bind"(socket) => =null,
        "udp-socket.start-bind"(socket, network, address(loopback(0))) => !"invalid-state",
    }
    let local = on_loopback(&ok!(guest, "udp-socket.local-address", socket));
    (socket, local)
}

fn peer() -> (UdpSocket, SocketAddr) {
    let socket = UdpSocket::bind(loopback(0)).unwrap();
    let local = socket.local_addr().unwrap();
    (socket, local)
}

fn datagram(data: &str, peer: impl Into<Option<SocketAddr>>) -> Value {
    json!({ "data": data, "remote-address": peer.into().map(address) })
}

fn receive(socket: &UdpSocket) -> (String, SocketAddr) {
    let mut buffer = [0; 16];
    let (count, sender) = socket.recv_from(&mut buffer).unwrap();
    (String::from_utf8_lossy(&buffer[..count]).into(), sender)
}

/// The next datagrams that the guest is given.
fn delivered(guest: &mut Guest, incoming: &Value) -> Value {
    loop {
        guest.wait("incoming-datagram-stream", incoming);
        let datagrams = ok!(guest, "incoming-datagram-stream.receive", incoming, u64::MAX);
        if datagrams != json!([]) {
            return datagrams;
        }
    }
}

#[test]
fn datagrams_go_both_ways_within_the_permit() {
    for (mut guest, ()) in guests(allow) {
        let (socket, local) = bound(&mut guest);
        let (peer, remote) = peer();
        let streams = ok!(guest, "udp-socket.stream", socket, null);
        let too_large = datagram(&"x".repeat(70_000), remote);
        check! { guest,
            "incoming-datagram-stream.receive"(streams[0], 1) => =[],
            "outgoing-datagram-stream.check-send"(streams[1]) => =16,
            "outgoing-datagram-stream.send"(streams[1], [datagram("lost", None)]) => !"invalid-argument",
            "outgoing-datagram-stream.send"(streams[1], [too_large]) => !"datagram-too-large",
            "outgoing-datagram-stream.send"(streams[1], [datagram("ping", remote), too_large]) => =1,
        }
        assert_eq!(receive(&peer), ("ping".into(), local));
        peer.send_to(b"pong", local).unwrap();
        assert_eq!(delivered(&mut guest, &streams[0]), json!([datagram("pong", remote)]));
        let message = guest.trap("outgoing-datagram-stream.send", json!([streams[1], vec![datagram("", remote); 16]]));
        assert!(message.contains("`check-send` allows 15"), "{message}");
    }
}

#[test]
fn a_connected_socket_has_one_peer_and_keeps_its_port_afterwards() {
    for (mut guest, ()) in guests(allow) {
        let (socket, local) = bound(&mut guest);
        let ((friend, remote), (stranger, other)) = (peer(), peer());
        stranger.send_to(b"early", local).unwrap();
        let streams = ok!(guest, "udp-socket.stream", socket, address(remote));
        friend.send_to(b"friend", local).unwrap();
        assert_eq!(delivered(&mut guest, &streams[0]), json!([datagram("friend", remote)]));
        check! { guest,
            "udp-socket.remote-address"(socket) => =(address(remote)),
            "outgoing-datagram-stream.check-send"(streams[1]) => =16,
            "outgoing-datagram-stream.send"(streams[1], [datagram("x", other)]) => !"invalid-argument",
            "outgoing-datagram-stream.send"(streams[1], [datagram("hello", None)]) => =1,
            "incoming-datagram-stream.drop"(streams[0]) => =null,
            "outgoing-datagram-stream.drop"(streams[1]) => =null,
        }
        assert_eq!(receive(&friend), ("hello".into(), local));

        let streams = ok!(guest, "udp-socket.stream", socket, null);
        check! { guest,
            "udp-socket.remote-address"(socket) => !"invalid-state",
            "udp-socket.local-address"(socket) => =(address(local)),
        }
        stranger.send_to(b"late", local).unwrap();
        assert_eq!(delivered(&mut guest, &streams[0]), json!([datagram("late", other)]));
        let message = guest.trap("udp-socket.stream", json!([socket, null]));
        assert!(message.contains("have not been dropped"), "{message}");
    }
}

#[test]
fn the_check_decides_on_each_datagram() {
    for (mut guest, (stranger, refused)) in guests(|wasi| {
        let (stranger, refused) = peer();
        wasi.allow_udp(true).socket_addr_check(move |address, _| Box::pin(std::future::ready(address != refused)));
        (stranger, refused)
    }) {
        let (socket, local) = bound(&mut guest);
        let (friend, remote) = peer();
        check!(guest, "udp-socket.stream"(socket, address(refused)) => !"access-denied",);
        let streams = ok!(guest, "udp-socket.stream", socket, null);
        check! { guest,
            "outgoing-datagram-stream.check-send"(streams[1]) => =16,
            "outgoing-datagram-stream.send"(streams[1], [datagram("x", refused)]) => !"access-denied",
        }
        stranger.send_to(b"stranger", local).unwrap();
        guest.wait("incoming-datagram-stream", &streams[0]);
        friend.send_to(b"friend", local).unwrap();
        assert_eq!(delivered(&mut guest, &streams[0]), json!([datagram("friend", remote)]));
        let uses = [SocketAddrUse::UdpSend, SocketAddrUse::UdpSend, SocketAddrUse::UdpReceive];
        assert_eq!(guest.refusals(), uses.map(|purpose| NetworkRefusal::Address(refused, purpose)));
    }
}
