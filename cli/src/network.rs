//! What a guest may do on the network, and how a user learns that it was refused.

use crate::console;
use crate::groups::Settings;
use std::sync::Once;
use wager::wasi::WasiCtxBuilder;
use wager::wasi::sockets::NetworkRefusal;

/// `grants_all` is `--net`, to which the keys make exceptions.
pub fn grant(builder: &mut WasiCtxBuilder, keys: &Settings, grants_all: bool) {
    let has_addresses = keys.inherits_network.unwrap_or(grants_all);
    if has_addresses {
        builder.inherit_network();
    }
    builder.allow_tcp(keys.tcp.unwrap_or(has_addresses)).allow_udp(keys.udp.unwrap_or(has_addresses));
    builder.allow_ip_name_lookup(keys.name_lookup.unwrap_or(grants_all));
    builder.on_network_refusal(move |refusal| warn(refusal, has_addresses));
}

/// Only once for each flag, since a guest may try for ever.
fn warn(refusal: &NetworkRefusal, has_addresses: bool) {
    static WARNINGS: [Once; 4] = [const { Once::new() }; 4];
    let (index, flag) = match refusal {
        NetworkRefusal::NameLookup(_) => (0, "--net or `-S allow-ip-name-lookup`"),
        NetworkRefusal::Tcp if has_addresses => (1, "`-S tcp`"),
        NetworkRefusal::Udp if has_addresses => (2, "`-S udp`"),
        _ => (3, "--net or `-S inherit-network`"),
    };
    WARNINGS[index].call_once(|| console::print_to_stderr(format!("warning: {refusal}; grant that with {flag}\n")));
}
