//! What a guest may do on the network. Preview 1 cannot open a socket, so it never asks.

use std::fmt;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;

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

/// What a guest was refused, for [`on_network_refusal`](super::WasiCtxBuilder::on_network_refusal).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NetworkRefusal {
    /// A TCP socket, which [`allow_tcp`](super::WasiCtxBuilder::allow_tcp) grants.
    Tcp,
    /// A UDP socket, which [`allow_udp`](super::WasiCtxBuilder::allow_udp) grants.
    Udp,
    /// Resolving this name, which [`allow_ip_name_lookup`](super::WasiCtxBuilder::allow_ip_name_lookup) grants. It has
    /// only ASCII letters, digits, dots, hyphens and underscores.
    NameLookup(String),
    /// A use of an address that the [host's check](super::WasiCtxBuilder::socket_addr_check) did not accept.
    Address(SocketAddr, SocketAddrUse),
}

impl fmt::Display for NetworkRefusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (address, purpose) = match self {
            Self::Tcp => return f.write_str("the guest may not use TCP"),
            Self::Udp => return f.write_str("the guest may not use UDP"),
            Self::NameLookup(name) => return write!(f, "the guest may not look up `{name}`"),
            Self::Address(address, purpose) => (address, purpose),
        };
        let verb = match purpose {
            SocketAddrUse::TcpBind => "bind a TCP socket to",
            SocketAddrUse::TcpListen => "listen on",
            SocketAddrUse::TcpAccept => "accept a connection from",
            SocketAddrUse::TcpConnect => "connect to",
            SocketAddrUse::UdpBind => "bind a UDP socket to",
            SocketAddrUse::UdpSend => "send a datagram to",
            SocketAddrUse::UdpReceive => "receive a datagram from",
        };
        write!(f, "the guest may not {verb} {address}")
    }
}

type Observer = Arc<dyn Fn(&NetworkRefusal) + Send + Sync>;
type Verdict = Pin<Box<dyn Future<Output = bool> + Send + Sync>>;

/// One guest's network grants. At first there are none.
#[derive(Clone, Default)]
pub struct WasiSocketsCtx {
    pub(super) check: Option<Arc<dyn Fn(SocketAddr, SocketAddrUse) -> Verdict + Send + Sync>>,
    pub(super) observer: Option<Observer>,
    pub(super) tcp: bool,
    pub(super) udp: bool,
    pub(super) name_lookup: bool,
}

impl WasiSocketsCtx {
    /// Whether the protocol is allowed, and the host's check accepts the address. A refusal is reported to the host.
    pub async fn allows(&self, address: SocketAddr, purpose: SocketAddrUse) -> bool {
        let is_udp = matches!(purpose, SocketAddrUse::UdpBind | SocketAddrUse::UdpSend | SocketAddrUse::UdpReceive);
        let refusal = match &self.check {
            _ if is_udp && !self.udp => NetworkRefusal::Udp,
            _ if !is_udp && !self.tcp => NetworkRefusal::Tcp,
            Some(check) if check(address, purpose).await => return true,
            _ => NetworkRefusal::Address(address, purpose),
        };
        self.report(refusal);
        false
    }

    pub(super) fn report(&self, refusal: NetworkRefusal) {
        if let Some(observer) = &self.observer {
            observer(&refusal);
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
