//! UDP.

use super::guests;
use crate::wasi_p2::guest::{Guest, address, check, loopback, ok, on_loopback};
use serde_json::{Value, json};
use std::io::ErrorKind;
use std::net::{SocketAddr, UdpSocket};
use wager::wasi::WasiCtxBuilder;
use wager::wasi::sockets::{NetworkRefusal, SocketAddrUse};

fn peer() -> (UdpSocket, SocketAddr) {
    let socket = UdpSocket::bind(loopback(0)).unwrap();
    let local = socket.local_addr().unwrap();
    (socket, local)
}

fn bound(guest: &mut Guest) -> (Value, SocketAddr) {
    let socket = ok!(guest, "udp-socket.create", "ipv4");
    ok!(guest, "udp-socket.bind", socket, address(loopback(0)));
    let local = on_loopback(&ok!(guest, "udp-socket.get-local-address", socket));
    (socket, local)
}

fn assert_nothing_came(peer: &UdpSocket) {
    peer.set_nonblocking(true).unwrap();
    assert_eq!(peer.recv(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_connected_socket_hears_only_its_peer_and_keeps_its_port_afterwards() {
    for (mut guest, ()) in guests(|wasi| _ = wasi.allow_udp(true).inherit_network()) {
        let ((peer, remote), (other, elsewhere)) = (peer(), peer());
        let (socket, local) = bound(&mut guest);
        other.send_to(b"early", local).unwrap();
        check! { guest,
            "udp-socket.connect"(socket, address(remote)) => =null,
            "udp-socket.send"(socket, "ping", address(elsewhere)) => !"invalid-argument",
            "udp-socket.send"(socket, "ping", null) => =null,
        }
        assert_eq!(peer.recv_from(&mut [0; 9]).unwrap(), (4, local));
        peer.send_to(b"pong", local).unwrap();
        check! { guest,
            "udp-socket.receive"(socket) => =["pong", (address(remote))],
            "udp-socket.disconnect"(socket) => =null,
        }
        other.send_to(b"late", local).unwrap();
        check!(guest, "udp-socket.receive"(socket) => =["late", (address(elsewhere))],);
        guest.assert_times_out("udp-socket.receive", json!([socket]));
    }
}

#[test]
fn the_host_is_asked_about_each_datagram() {
    let grant = |wasi: &mut WasiCtxBuilder| {
        let (friend, allowed) = peer();
        wasi.allow_udp(true)
            .socket_addr_check(move |address, _| Box::pin(async move { address == allowed || address == loopback(0) }));
        (friend, allowed)
    };
    for (mut guest, (friend, allowed)) in guests(grant) {
        let (stranger, refused) = peer();
        let (socket, local) = bound(&mut guest);
        let unbound = ok!(guest, "udp-socket.create", "ipv4");
        stranger.send_to(b"no", local).unwrap();
        friend.send_to(b"yes", local).unwrap();
        check! { guest,
            "udp-socket.receive"(socket) => =["yes", (address(allowed))],
            "udp-socket.send"(socket, "x", address(refused)) => !"access-denied",
            "udp-socket.connect"(socket, address(refused)) => !"access-denied",
            "udp-socket.send"(unbound, "x", address(allowed)) => !"access-denied",
            "udp-socket.connect"(unbound, address(allowed)) => !"access-denied",
            "udp-socket.receive"(unbound) => !"invalid-state",
        }
        let [send, bind] = [(refused, SocketAddrUse::UdpSend), (([0; 4], 0).into(), SocketAddrUse::UdpBind)];
        let refusals = [(refused, SocketAddrUse::UdpReceive), send, send, bind, bind];
        assert_eq!(guest.refusals(), refusals.map(|(address, purpose)| NetworkRefusal::Address(address, purpose)));
        assert_nothing_came(&stranger);
        assert_nothing_came(&friend);
    }
}
