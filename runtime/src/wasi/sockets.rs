//! What a guest may do on the network. Preview 1 cannot open a socket, so it never asks.

use std::fmt;
use std::net::SocketAddr;
use std::pin::Pin;

/// What a guest wants to do with an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SocketAddrUse {
    /// Bind a TCP socket to it.
    TcpBind,
    /// Listen on it.
    TcpListen,
    /// Accept a connection from it.
    TcpAccept,
    /// Connect to it.
    TcpConnect,
    /// Bind a UDP socket to it.
    UdpBind,
    /// Send a datagram to it.
    UdpSend,
    /// Receive a datagram from it.
    UdpReceive,
}

type Verdict = Pin<Box<dyn Future<Output = bool> + Send + Sync>>;

/// One guest's network grants. At first there are none.
#[derive(Default)]
pub struct WasiSocketsCtx {
    pub(super) check: Option<Box<dyn Fn(SocketAddr, SocketAddrUse) -> Verdict + Send + Sync>>,
    pub(super) tcp: bool,
    pub(super) udp: bool,
    pub(super) name_lookup: bool,
}

impl WasiSocketsCtx {
    /// Whether the protocol is allowed, and the host's check accepts the address.
    pub async fn allows(&self, address: SocketAddr, purpose: SocketAddrUse) -> bool {
        let is_udp = matches!(purpose, SocketAddrUse::UdpBind | SocketAddrUse::UdpSend | SocketAddrUse::UdpReceive);
        let has_protocol = if is_udp { self.udp } else { self.tcp };
        match &self.check {
            Some(check) if has_protocol => check(address, purpose).await,
            _ => false,
        }
    }

    /// Whether the guest may resolve host names.
    pub fn allows_name_lookup(&self) -> bool {
        self.name_lookup
    }
}

impl fmt::Debug for WasiSocketsCtx {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { tcp, udp, name_lookup, .. } = self;
        let mut fields = f.debug_struct("WasiSocketsCtx");
        fields.field("tcp", tcp).field("udp", udp).field("name_lookup", name_lookup).finish_non_exhaustive()
    }
}
