//! The resource `udp-socket`. The host is asked about the peer of each datagram, and about a binding that the guest
//! leaves to the system.

use super::wait::{give_way, retry};
use crate::component::Resource;
use crate::wasi::host::link::{Call, Reach};
use crate::wasi::host::sockets::socket::{LONGEST_DATAGRAM, Socket, is_allowed, is_same_peer, require};
use crate::wasi::host::sockets::types::{Address, ErrorCode, Family, SocketResult};
use crate::wasi::p3::link::Task;
use crate::wasi::sockets::SocketAddrUse;
use rustix::buffer::spare_capacity;
use rustix::event::PollFlags;
use rustix::net::{RecvFlags, SocketType};
use std::net::SocketAddr;
use std::sync::Arc;

#[derive(Clone)]
pub(super) struct UdpSocket {
    socket: Arc<Socket>,
    /// Where it was bound, with the port that the system chose.
    local: Option<SocketAddr>,
    remote: Option<SocketAddr>,
}

type This = Resource<UdpSocket>;

impl AsRef<Socket> for UdpSocket {
    fn as_ref(&self) -> &Socket {
        &self.socket
    }
}

impl UdpSocket {
    /// Another task may have bound it while the host was being asked, and that stands.
    fn bind(&mut self, address: SocketAddr) -> SocketResult {
        if self.local.is_none() {
            rustix::net::bind(&self.socket, &address)?;
            self.local = Some(self.socket.local_address()?);
        }
        Ok(())
    }

    /// Where to bind it before its first use. The system gives the unspecified address and port 0 until then.
    fn implicit_address(&self) -> SocketResult<Option<SocketAddr>> {
        self.local.is_none().then(|| self.socket.local_address()).transpose()
    }
}

pub(super) fn create(call: &mut Call<'_>, family: Family) -> SocketResult<This> {
    let socket = Socket::new(&call.ctx.sockets, family, SocketType::DGRAM)?;
    Ok(call.table.push(UdpSocket { socket, local: None, remote: None })?)
}

pub(super) async fn bind(call: &mut Call<'_>, this: This, address: Address) -> SocketResult {
    let UdpSocket { socket, local: None, .. } = call.table.get(&this)? else {
        return Err(ErrorCode::InvalidState.into());
    };
    let address = socket.local(address)?;
    require(call, address, SocketAddrUse::UdpBind).await?;
    call.table.get_mut(&this)?.bind(address)
}

pub(super) async fn connect(call: &mut Call<'_>, this: This, address: Address) -> SocketResult {
    let udp = call.table.get(&this)?.clone();
    let remote = udp.socket.remote(address)?;
    require(call, remote, SocketAddrUse::UdpSend).await?;
    require(call, remote, SocketAddrUse::UdpReceive).await?;
    if let Some(local) = udp.implicit_address()? {
        bind(call, Resource::new_borrow(this.rep()), local.into()).await?;
    }
    // Linux would otherwise keep the local address that suited the last peer.
    if udp.remote.is_some() {
        disconnect(call, Resource::new_borrow(this.rep()))?;
    }
    rustix::net::connect(&udp.socket, &remote)?;
    call.table.get_mut(&this)?.remote = Some(remote);
    Ok(())
}

pub(super) fn disconnect(call: &mut Call<'_>, this: This) -> SocketResult {
    let udp = call.table.get_mut(&this)?;
    let local = udp.remote.take().and(udp.local).ok_or(ErrorCode::InvalidState)?;
    udp.socket.disconnect(local).inspect_err(|_| udp.local = None)
}

pub(super) fn local_address(call: &mut Call<'_>, this: This) -> SocketResult<Address> {
    let udp = call.table.get(&this)?;
    udp.local.ok_or(ErrorCode::InvalidState)?;
    udp.socket.local_address().map(Address::from)
}

pub(super) fn remote_address(call: &mut Call<'_>, this: This) -> SocketResult<Address> {
    Ok(call.table.get(&this)?.remote.ok_or(ErrorCode::InvalidState)?.into())
}

pub(super) async fn send(task: &mut Task<'_>, this: This, data: Vec<u8>, receiver: Option<Address>) -> SocketResult {
    let udp = task.with(|view| view.table.get(&this).cloned())?;
    let receiver = udp.socket.receiver(udp.remote, receiver)?;
    // This bounds what the host holds during the waits.
    if data.len() > LONGEST_DATAGRAM {
        return Err(ErrorCode::DatagramTooLarge.into());
    }
    if let Some(local) = udp.implicit_address()? {
        require(task, local, SocketAddrUse::UdpBind).await?;
        task.with(|view| view.table.get_mut(&this)?.bind(local))?;
    }
    require(task, receiver, SocketAddrUse::UdpSend).await?;
    retry(&udp.socket, PollFlags::OUT, || udp.socket.send_to(&data, receiver)).await?;
    Ok(())
}

/// Datagrams from a sender that the host refuses are dropped.
pub(super) async fn receive(task: &mut Task<'_>, this: This) -> SocketResult<(Vec<u8>, Address)> {
    let UdpSocket { socket, local: Some(_), .. } = task.with(|view| view.table.get(&this).cloned())? else {
        return Err(ErrorCode::InvalidState.into());
    };
    loop {
        let (data, sender) = retry(&socket, PollFlags::IN, || {
            let mut data = Vec::with_capacity(LONGEST_DATAGRAM);
            let (_, _, sender) = rustix::net::recvfrom(&socket, spare_capacity(&mut data), RecvFlags::empty())?;
            data.shrink_to_fit();
            Ok((data, sender))
        })
        .await?;
        let sender = SocketAddr::try_from(sender.ok_or(ErrorCode::Unknown)?)?;
        let udp = task.with(|view| view.table.get(&this).cloned())?;
        // The system keeps those that came before the socket was connected.
        let is_expected = udp.remote.is_none_or(|remote| is_same_peer(remote, sender));
        if is_expected && is_allowed(task, sender, SocketAddrUse::UdpReceive).await? {
            return Ok((data, sender.into()));
        }
        give_way().await;
    }
}
