//! The network of WASI 0.3, through a forwarder like that of 0.2, with sockets of the test's own on loopback.

mod tcp;
mod udp;

use crate::wasi_p2::forwarder;
use crate::wasi_p2::guest::{Guest, check, guests_of};
use std::sync::LazyLock;
use wager::component::Component;
use wager::wasi::sockets::NetworkRefusal;
use wager::wasi::{WasiCtxBuilder, p3};
use wager::{Config, Engine};

const STREAMS: &str = "
    use wasi:sockets/types@0.3.0.{error-code};
    export new-stream: func() -> tuple<u32, u32>;
    export drop-reader: func(end: u32);
    export drop-writer: func(end: u32);
    export start-read: func(end: u32, size: u32) -> u32;
    export finish-read: async func(end: u32, status: u32) -> list<u8>;
    export write: async func(end: u32, data: list<u8>) -> u32;
    export offer: async func(end: u32) -> u32;
    export ending: async func(end: u32) -> result<_, error-code>;
    export accept: async func(end: u32, count: u32) -> u32;";

static FORWARDER: LazyLock<Component> = LazyLock::new(|| {
    let wat = include_str!("streams.wat").replace("TYPES", "wasi:sockets/types@0.3.0");
    let engine = Engine::new(Config::new().epoch_interruption(true)).unwrap();
    Component::new(&engine, forwarder::build_for("wasi:sockets/imports@0.3.0", STREAMS, &wat)).unwrap()
});

fn guests<T>(grant: impl Fn(&mut WasiCtxBuilder) -> T) -> impl Iterator<Item = (Guest, T)> {
    guests_of(&FORWARDER, |linker, _| p3::add_to_linker(linker), grant)
}

#[test]
fn a_socket_needs_its_protocol_and_a_lookup_its_grant() {
    for (mut guest, ()) in guests(|wasi| _ = wasi.inherit_network()) {
        check! { guest,
            "tcp-socket.create"("ipv4") => !"access-denied",
            "udp-socket.create"("ipv4") => !"access-denied",
            "ip-name-lookup.resolve-addresses"("localhost") => !"permanent-resolver-failure",
            "ip-name-lookup.resolve-addresses"("no name") => !"invalid-argument",
            "ip-name-lookup.resolve-addresses"("::ffff:127.0.0.1") => =[{ "ipv4": [127, 0, 0, 1] }],
        }
        let lookup = NetworkRefusal::NameLookup("localhost".into());
        assert_eq!(guest.refusals(), [NetworkRefusal::Tcp, NetworkRefusal::Udp, lookup]);
    }
}

#[test]
fn a_name_is_resolved() {
    for (mut guest, ()) in guests(|wasi| _ = wasi.allow_ip_name_lookup(true)) {
        let found = guest.try_call("ip-name-lookup.resolve-addresses", serde_json::json!(["localhost"])).unwrap();
        assert!(found.as_array().unwrap().contains(&serde_json::json!({ "ipv4": [127, 0, 0, 1] })), "{found}");
    }
}
