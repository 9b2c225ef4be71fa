//! The resource `udp-socket`, and its streams of datagrams. The host is asked about the peer of each one.

use super::Network;
use super::socket::{LONGEST_DATAGRAM, Socket, is_allowed, is_same_peer, require};
use super::types::{Address, ErrorCode, Family, SocketError, SocketResult};
use crate::component::{ComponentType, Lift, Lower, Resource};
use crate::format_err;
use crate::wasi::p2::condition::{Condition, pollable};
use crate::wasi::p2::host::link::Call;
use crate::wasi::sockets::SocketAddrUse;
use rustix::buffer::spare_capacity;
use rustix::event::PollFlags;
use rustix::net::{RecvFlags, SocketType};
use std::net::SocketAddr;
use std::sync::Arc;

/// The datagrams that one call sends or receives.
const MOST_DATAGRAMS: u64 = 16;

pub(super) struct UdpSocket {
    socket: Arc<Socket>,
    is_bind_started: bool,
    /// Where it was bound, with the port that the system chose.
    local: Option<SocketAddr>,
    remote: Option<SocketAddr>,
}

pub(super) struct Incoming {
    socket: Arc<Socket>,
    remote: Option<SocketAddr>,
}

pub(super) struct Outgoing {
    socket: Arc<Socket>,
    remote: Option<SocketAddr>,
    /// What is left of the last answer of `check-send`.
    permit: u64,
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub(super) struct IncomingDatagram {
    data: Vec<u8>,
    #[component(name = "remote-address")]
    sender: Address,
}

#[derive(ComponentType, Lift)]
#[component(record)]
pub(super) struct OutgoingDatagram {
    data: Vec<u8>,
    #[component(name = "remote-address")]
    receiver: Option<Address>,
}

type This = Resource<UdpSocket>;

impl AsRef<Socket> for UdpSocket {
    fn as_ref(&self) -> &Socket {
        &self.socket
    }
}

pollable!(UdpSocket, |_| Condition::Always);
pollable!(Incoming, |this| Condition::Events(this.socket.clone(), PollFlags::IN));
pollable!(Outgoing, |this| Condition::Events(this.socket.clone(), PollFlags::OUT));

pub(super) fn create(call: &mut Call<'_>, family: Family) -> SocketResult<This> {
    let socket = Socket::new(&call.ctx.sockets, family, SocketType::DGRAM)?;
    Ok(call.table.push(UdpSocket { socket, is_bind_started: false, local: None, remote: None })?)
}

pub(super) async fn start_bind(
    call: &mut Call<'_>,
    this: This,
    _: Resource<Network>,
    address: Address,
) -> SocketResult {
    let address = match call.table.get(&this)? {
        UdpSocket { is_bind_started: true, .. } => return Err(ErrorCode::ConcurrencyConflict.into()),
        UdpSocket { local: Some(_), .. } => return Err(ErrorCode::InvalidState.into()),
        UdpSocket { socket, .. } => socket.local(address)?,
    };
    require(call, address, SocketAddrUse::UdpBind).await?;
    let udp = call.table.get_mut(&this)?;
    rustix::net::bind(&udp.socket, &address)?;
    udp.is_bind_started = true;
    Ok(())
}

pub(super) fn finish_bind(call: &mut Call<'_>, this: This) -> SocketResult {
    let udp = call.table.get_mut(&this)?;
    if !std::mem::take(&mut udp.is_bind_started) {
        return Err(ErrorCode::NotInProgress.into());
    }
    udp.local = Some(udp.socket.local_address()?);
    Ok(())
}

pub(super) async fn stream(
    call: &mut Call<'_>,
    this: This,
    remote: Option<Address>,
) -> SocketResult<(Resource<Incoming>, Resource<Outgoing>)> {
    let udp = call.table.get(&this)?;
    let local = udp.local.ok_or(ErrorCode::InvalidState)?;
    if Arc::strong_count(&udp.socket) > 1 {
        return Err(SocketError::Fatal(format_err!("the socket's earlier streams have not been dropped")));
    }
    let socket = udp.socket.clone();
    let remote = remote.map(|address| socket.remote(address)).transpose()?;
    if let Some(remote) = remote {
        require(call, remote, SocketAddrUse::UdpSend).await?;
        require(call, remote, SocketAddrUse::UdpReceive).await?;
    }
    let udp = call.table.get_mut(&this)?;
    if udp.remote.take().is_some() {
        socket.disconnect(local).inspect_err(|_| udp.local = None)?;
    }
    if let Some(remote) = remote {
        rustix::net::connect(&socket, &remote)?;
        udp.remote = Some(remote);
    }
    let incoming = call.table.push(Incoming { socket: socket.clone(), remote })?;
    Ok((incoming, call.table.push(Outgoing { socket, remote, permit: 0 })?))
}

pub(super) fn local_address(call: &mut Call<'_>, this: This) -> SocketResult<Address> {
    let udp = call.table.get(&this)?;
    udp.local.ok_or(ErrorCode::InvalidState)?;
    udp.socket.local_address().map(Address::from)
}

pub(super) fn remote_address(call: &mut Call<'_>, this: This) -> SocketResult<Address> {
    Ok(call.table.get(&this)?.remote.ok_or(ErrorCode::InvalidState)?.into())
}

/// Those from a sender that the host refuses are dropped.
pub(super) async fn receive(
    call: &mut Call<'_>,
    this: Resource<Incoming>,
    most: u64,
) -> SocketResult<Vec<IncomingDatagram>> {
    let incoming = call.table.get(&this)?;
    let (socket, remote) = (incoming.socket.clone(), incoming.remote);
    let mut datagrams = Vec::new();
    let mut buffer = Vec::with_capacity(LONGEST_DATAGRAM);
    for _ in 0..most.min(MOST_DATAGRAMS) {
        buffer.clear();
        let sender = match rustix::net::recvfrom(&socket, spare_capacity(&mut buffer), RecvFlags::empty()) {
            Ok((_, _, sender)) => SocketAddr::try_from(sender.ok_or(ErrorCode::Unknown)?)?,
            Err(errno) if datagrams.is_empty() && ErrorCode::from(errno) != ErrorCode::WouldBlock => {
                return Err(errno.into());
            }
            Err(_) => break,
        };
        // The system keeps those that came before the socket was connected.
        let is_expected = remote.is_none_or(|remote| is_same_peer(remote, sender));
        if is_expected && is_allowed(call, sender, SocketAddrUse::UdpReceive).await? {
            datagrams.push(IncomingDatagram { data: buffer.clone(), sender: sender.into() });
        }
    }
    Ok(datagrams)
}

pub(super) fn check_send(call: &mut Call<'_>, this: Resource<Outgoing>) -> SocketResult<u64> {
    let outgoing = call.table.get_mut(&this)?;
    outgoing.permit = if outgoing.socket.is_writable(&call.waiter)? { MOST_DATAGRAMS } else { 0 };
    Ok(outgoing.permit)
}

/// An error after the first datagram gives a short count.
pub(super) async fn send(
    call: &mut Call<'_>,
    this: Resource<Outgoing>,
    datagrams: Vec<OutgoingDatagram>,
) -> SocketResult<u64> {
    let outgoing = call.table.get(&this)?;
    let (socket, remote, permit) = (outgoing.socket.clone(), outgoing.remote, outgoing.permit);
    if datagrams.len() as u64 > permit {
        let count = datagrams.len();
        return Err(SocketError::Fatal(format_err!("{count} datagrams were sent, and `check-send` allows {permit}")));
    }
    let mut sent = 0;
    for datagram in datagrams {
        match send_one(call, &socket, remote, datagram).await {
            Ok(()) => sent += 1,
            Err(SocketError::Code(code)) if sent > 0 || code == ErrorCode::WouldBlock => break,
            Err(error) => return Err(error),
        }
    }
    call.table.get_mut(&this)?.permit -= sent;
    Ok(sent)
}

async fn send_one(
    call: &mut Call<'_>,
    socket: &Socket,
    remote: Option<SocketAddr>,
    datagram: OutgoingDatagram,
) -> SocketResult {
    let receiver = socket.receiver(remote, datagram.receiver)?;
    require(call, receiver, SocketAddrUse::UdpSend).await?;
    socket.send_to(&datagram.data, receiver)?;
    Ok(())
}
