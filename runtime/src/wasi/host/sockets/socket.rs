//! What TCP and UDP have in common: the system's socket, the addresses that suit it, and asking the host about one.

use super::types::{Address, ErrorCode, Family, SocketResult};
use crate::wasi::background::with_runtime;
use crate::wasi::host::link::{Call, Reach};
use crate::wasi::sockets::{NetworkRefusal, SocketAddrUse, WasiSocketsCtx};
use crate::wasi::sys::{self, HasFd};
use crate::wasi::waiter::Waiter;
use rustix::event::PollFlags;
use rustix::fd::OwnedFd;
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketType, sockopt};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;
use tokio::task::coop::unconstrained;

/// That of Rust's standard library.
pub const DEFAULT_BACKLOG: i32 = 128;
pub const LONGEST_DATAGRAM: usize = u16::MAX as usize;

pub struct Socket {
    pub fd: OwnedFd,
    pub family: Family,
}

impl Socket {
    pub fn new(grants: &WasiSocketsCtx, family: Family, kind: SocketType) -> SocketResult<Arc<Self>> {
        let (is_granted, refusal) = match kind {
            SocketType::STREAM => (grants.tcp, NetworkRefusal::Tcp),
            _ => (grants.udp, NetworkRefusal::Udp),
        };
        if !is_granted {
            grants.report(refusal);
            return Err(ErrorCode::AccessDenied.into());
        }
        let domain = if family == Family::Ipv4 { AddressFamily::INET } else { AddressFamily::INET6 };
        let fd = sys::sockets::open(domain, kind)?;
        if family == Family::Ipv6 {
            sockopt::set_ipv6_v6only(&fd, true)?;
        }
        Ok(Arc::new(Self { fd, family }))
    }

    /// An IPv4 address in the form of IPv6 is refused, so the host's check sees each address in only one form.
    pub fn local(&self, address: Address) -> SocketResult<SocketAddr> {
        let address = SocketAddr::from(address);
        let suits = match address.ip() {
            IpAddr::V4(_) => self.family == Family::Ipv4,
            IpAddr::V6(ip) => {
                self.family == Family::Ipv6 && (ip.to_ipv4().is_none() || ip.is_loopback() || ip.is_unspecified())
            }
        };
        if suits { Ok(address) } else { Err(ErrorCode::InvalidArgument.into()) }
    }

    /// The system would take the unspecified address for its own loopback.
    pub fn remote(&self, address: Address) -> SocketResult<SocketAddr> {
        let address = self.local(address)?;
        if address.ip().is_unspecified() || address.port() == 0 {
            return Err(ErrorCode::InvalidArgument.into());
        }
        Ok(address)
    }

    /// Where a datagram goes. A socket that is connected to `remote` can name no other address.
    pub fn receiver(&self, remote: Option<SocketAddr>, named: Option<Address>) -> SocketResult<SocketAddr> {
        match (remote, named.map(|address| self.remote(address)).transpose()?) {
            (Some(remote), Some(named)) if is_same_peer(remote, named) => Ok(remote),
            (Some(receiver), None) | (None, Some(receiver)) => Ok(receiver),
            _ => Err(ErrorCode::InvalidArgument.into()),
        }
    }

    pub async fn bind_tcp(&self, call: &mut Call<'_>, address: Address) -> SocketResult {
        let address = unicast(self.local(address)?)?;
        require(call, address, SocketAddrUse::TcpBind).await?;
        // The specification has a port free again while its last connections are in TIME_WAIT.
        sys::sockets::reuse_address(self)?;
        Ok(rustix::net::bind(self, &address)?)
    }

    /// Parts a UDP socket from its peer, and leaves it bound to `local`.
    pub fn disconnect(&self, local: SocketAddr) -> SocketResult {
        sys::sockets::disconnect(self)?;
        // Linux thereby frees a port that it has chosen.
        if self.local_address()?.port() == 0 {
            rustix::net::bind(self, &local)?;
        }
        Ok(())
    }

    pub fn local_address(&self) -> SocketResult<SocketAddr> {
        Ok(sys::sockets::local_address(self)?)
    }

    pub fn send(&self, bytes: &[u8]) -> Result<usize, Errno> {
        rustix::net::send(self, bytes, sys::sockets::SEND_FLAGS)
    }

    pub fn send_to(&self, datagram: &[u8], receiver: SocketAddr) -> Result<usize, Errno> {
        match rustix::net::sendto(self, datagram, sys::sockets::SEND_FLAGS, &receiver) {
            // On macOS a connected socket may not even name its own peer.
            Err(Errno::ISCONN) => self.send(datagram),
            outcome => outcome,
        }
    }

    pub fn is_writable(&self, waiter: &Waiter) -> SocketResult<bool> {
        Ok(waiter.wait_for(self.fd(), PollFlags::OUT, Duration::ZERO)?)
    }
}

pub fn unicast(address: SocketAddr) -> SocketResult<SocketAddr> {
    let is_broadcast = matches!(address.ip(), IpAddr::V4(ip) if ip.is_broadcast());
    if is_broadcast || address.ip().is_multicast() { Err(ErrorCode::InvalidArgument.into()) } else { Ok(address) }
}

pub fn is_same_peer(a: SocketAddr, b: SocketAddr) -> bool {
    a.ip() == b.ip() && a.port() == b.port()
}

pub async fn is_allowed(call: &mut impl Reach, address: SocketAddr, purpose: SocketAddrUse) -> SocketResult<bool> {
    let grants = call.with(|view| view.ctx.sockets.clone());
    Ok(call.waiter().wait(async { Ok(ask(&grants, address, purpose).await) }).await?)
}

/// A blocking call within a task of tokio's never returns to the executor to have its budget renewed.
pub async fn ask(grants: &WasiSocketsCtx, address: SocketAddr, purpose: SocketAddrUse) -> bool {
    unconstrained(with_runtime(grants.allows(address, purpose))).await
}

pub async fn require(call: &mut impl Reach, address: SocketAddr, purpose: SocketAddrUse) -> SocketResult {
    if is_allowed(call, address, purpose).await? { Ok(()) } else { Err(ErrorCode::AccessDenied.into()) }
}
