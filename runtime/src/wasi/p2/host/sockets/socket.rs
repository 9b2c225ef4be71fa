//! What TCP and UDP have in common: the system's socket, the addresses that suit it, and asking the host about one.

use super::types::{Address, ErrorCode, Family, SocketResult};
use crate::wasi::background::with_runtime;
use crate::wasi::p2::host::link::Call;
use crate::wasi::sockets::SocketAddrUse;
use crate::wasi::waiter::Waiter;
use rustix::event::PollFlags;
use rustix::fd::{AsFd, BorrowedFd, OwnedFd};
use rustix::net::{AddressFamily, SocketFlags, SocketType, sockopt};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

pub(super) const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

pub(super) struct Socket {
    pub fd: OwnedFd,
    pub family: Family,
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl Socket {
    pub fn new(family: Family, kind: SocketType) -> SocketResult<Arc<Self>> {
        let domain = if family == Family::Ipv4 { AddressFamily::INET } else { AddressFamily::INET6 };
        let fd = rustix::net::socket_with(domain, kind, FLAGS, None)?;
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

    pub fn local_address(&self) -> SocketResult<SocketAddr> {
        Ok(rustix::net::getsockname(self)?.try_into()?)
    }

    pub fn is_writable(&self, waiter: &Waiter) -> SocketResult<bool> {
        Ok(waiter.wait_for(self.as_fd(), PollFlags::OUT, Duration::ZERO)?)
    }
}

pub(super) async fn is_allowed(call: &mut Call<'_>, address: SocketAddr, purpose: SocketAddrUse) -> SocketResult<bool> {
    let grants = &call.ctx.sockets;
    Ok(call.waiter.wait(with_runtime(async { Ok(grants.allows(address, purpose).await) })).await?)
}

pub(super) async fn require(call: &mut Call<'_>, address: SocketAddr, purpose: SocketAddrUse) -> SocketResult {
    if is_allowed(call, address, purpose).await? { Ok(()) } else { Err(ErrorCode::AccessDenied.into()) }
}
