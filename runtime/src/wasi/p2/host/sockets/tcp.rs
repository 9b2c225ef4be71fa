//! The resource `tcp-socket`, and the states that it goes through.
//!
//! Binding and listening are done when they are started, so finishing them only moves the state on.

use super::Network;
use super::connection::Connection;
use super::socket::{DEFAULT_BACKLOG, Socket, is_allowed, require, unicast};
use super::types::{Address, ErrorCode, Family, ShutdownType, SocketResult};
use crate::Result;
use crate::component::Resource;
use crate::wasi::p2::condition::{Condition, pollable};
use crate::wasi::p2::host::link::Call;
use crate::wasi::p2::{DynInputStream, DynOutputStream};
use crate::wasi::sockets::SocketAddrUse;
use crate::wasi::sys;
use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::{SocketType, sockopt};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

pub(super) struct TcpSocket {
    socket: Arc<Socket>,
    state: State,
    backlog: i32,
}

enum State {
    Unbound,
    BindStarted,
    Bound,
    ListenStarted,
    Listening,
    Connecting,
    /// The guest is yet to be told.
    ConnectFailed(ErrorCode),
    Connected(Arc<Connection>),
    Closed,
}

type This = Resource<TcpSocket>;
type Streams = (Resource<DynInputStream>, Resource<DynOutputStream>);

impl State {
    /// Why an operation cannot be started.
    fn refusal(&self) -> ErrorCode {
        match self {
            Self::BindStarted | Self::ListenStarted | Self::Connecting | Self::ConnectFailed(_) => {
                ErrorCode::ConcurrencyConflict
            }
            _ => ErrorCode::InvalidState,
        }
    }
}

impl AsRef<Socket> for TcpSocket {
    fn as_ref(&self) -> &Socket {
        &self.socket
    }
}

pollable!(TcpSocket, |this| match this.state {
    State::Listening => Condition::Events(this.socket.clone(), PollFlags::IN),
    State::Connecting => Condition::Events(this.socket.clone(), PollFlags::OUT),
    _ => Condition::Always,
});

pub(super) fn create(call: &mut Call<'_>, family: Family) -> SocketResult<This> {
    let socket = Socket::new(&call.ctx.sockets, family, SocketType::STREAM)?;
    Ok(call.table.push(TcpSocket { socket, state: State::Unbound, backlog: DEFAULT_BACKLOG })?)
}

/// The socket, if its state is one that `suits`.
fn socket_in(call: &Call<'_>, this: &This, suits: fn(&State) -> bool) -> SocketResult<Arc<Socket>> {
    let TcpSocket { socket, state, .. } = call.table.get(this)?;
    if suits(state) { Ok(socket.clone()) } else { Err(state.refusal().into()) }
}

pub(super) async fn start_bind(
    call: &mut Call<'_>,
    this: This,
    _: Resource<Network>,
    address: Address,
) -> SocketResult {
    let socket = socket_in(call, &this, |state| matches!(state, State::Unbound))?;
    socket.bind_tcp(call, address).await?;
    call.table.get_mut(&this)?.state = State::BindStarted;
    Ok(())
}

pub(super) fn finish_bind(call: &mut Call<'_>, this: This) -> SocketResult {
    let state = &mut call.table.get_mut(&this)?.state;
    let State::BindStarted = state else { return Err(ErrorCode::NotInProgress.into()) };
    *state = State::Bound;
    Ok(())
}

pub(super) async fn start_connect(
    call: &mut Call<'_>,
    this: This,
    _: Resource<Network>,
    address: Address,
) -> SocketResult {
    let socket = socket_in(call, &this, |state| matches!(state, State::Unbound | State::Bound))?;
    let address = unicast(socket.remote(address)?)?;
    let outcome = match is_allowed(call, address, SocketAddrUse::TcpConnect).await? {
        true => sys::sockets::connect(&socket, &address),
        false => Err(Errno::ACCESS),
    };
    call.table.get_mut(&this)?.state = match outcome {
        Ok(()) | Err(Errno::INPROGRESS) => State::Connecting,
        // No port was left to connect from.
        Err(Errno::ADDRNOTAVAIL) => State::ConnectFailed(ErrorCode::AddressInUse),
        Err(errno) => State::ConnectFailed(errno.into()),
    };
    Ok(())
}

pub(super) fn finish_connect(call: &mut Call<'_>, this: This) -> SocketResult<Streams> {
    let TcpSocket { socket, state, .. } = call.table.get_mut(&this)?;
    let outcome = match *state {
        State::Connecting if !socket.is_writable(&call.waiter)? => return Err(ErrorCode::WouldBlock.into()),
        State::Connecting => sockopt::socket_error(&socket)?.map_err(ErrorCode::from),
        State::ConnectFailed(code) => Err(code),
        _ => return Err(ErrorCode::NotInProgress.into()),
    };
    *state = State::Closed;
    outcome?;
    let connection = Connection::new(socket.clone());
    *state = State::Connected(connection.clone());
    Ok((call.table.push(connection.input())?, call.table.push(connection.output())?))
}

pub(super) async fn start_listen(call: &mut Call<'_>, this: This) -> SocketResult {
    let socket = socket_in(call, &this, |state| matches!(state, State::Bound))?;
    require(call, socket.local_address()?, SocketAddrUse::TcpListen).await?;
    let TcpSocket { state, backlog, .. } = call.table.get_mut(&this)?;
    rustix::net::listen(&socket, *backlog)?;
    *state = State::ListenStarted;
    Ok(())
}

pub(super) fn finish_listen(call: &mut Call<'_>, this: This) -> SocketResult {
    let state = &mut call.table.get_mut(&this)?.state;
    let State::ListenStarted = state else { return Err(ErrorCode::NotInProgress.into()) };
    *state = State::Listening;
    Ok(())
}

/// A client that the host refuses is reset, and the guest is told that none is waiting.
pub(super) async fn accept(
    call: &mut Call<'_>,
    this: This,
) -> SocketResult<(This, Resource<DynInputStream>, Resource<DynOutputStream>)> {
    let TcpSocket { socket, state: State::Listening, .. } = call.table.get(&this)? else {
        return Err(ErrorCode::InvalidState.into());
    };
    let family = socket.family;
    let (fd, client) = sys::sockets::accept(socket).map_err(|errno| match errno.into() {
        // Linux passes on what has already gone wrong with the new connection.
        ErrorCode::RemoteUnreachable | ErrorCode::ConnectionReset => ErrorCode::ConnectionAborted,
        code => code,
    })?;
    let client = client.ok_or(ErrorCode::ConnectionAborted)?;
    if !is_allowed(call, client, SocketAddrUse::TcpAccept).await? {
        sockopt::set_socket_linger(&fd, Some(Duration::ZERO))?;
        return Err(ErrorCode::WouldBlock.into());
    }
    let socket = Arc::new(Socket { fd, family });
    let connection = Connection::new(socket.clone());
    let accepted = TcpSocket { socket, state: State::Connected(connection.clone()), backlog: DEFAULT_BACKLOG };
    Ok((call.table.push(accepted)?, call.table.push(connection.input())?, call.table.push(connection.output())?))
}

pub(super) fn local_address(call: &mut Call<'_>, this: This) -> SocketResult<Address> {
    let TcpSocket { socket, state, .. } = call.table.get(&this)?;
    match state {
        State::Unbound | State::BindStarted | State::ConnectFailed(_) | State::Closed => {
            Err(ErrorCode::InvalidState.into())
        }
        _ => socket.local_address().map(Address::from),
    }
}

pub(super) fn remote_address(call: &mut Call<'_>, this: This) -> SocketResult<Address> {
    let TcpSocket { socket, state: State::Connected(_), .. } = call.table.get(&this)? else {
        return Err(ErrorCode::InvalidState.into());
    };
    Ok(SocketAddr::try_from(rustix::net::getpeername(socket)?.ok_or(ErrorCode::InvalidState)?)?.into())
}

pub(super) fn is_listening(call: &mut Call<'_>, this: This) -> Result<bool> {
    Ok(matches!(call.table.get(&this)?.state, State::Listening))
}

pub(super) fn set_backlog(call: &mut Call<'_>, this: This, size: u64) -> SocketResult {
    let TcpSocket { socket, state, backlog } = call.table.get_mut(&this)?;
    let size = size.try_into().unwrap_or(i32::MAX);
    match state {
        _ if size == 0 => return Err(ErrorCode::InvalidArgument.into()),
        State::Unbound | State::BindStarted | State::Bound => *backlog = size,
        State::ListenStarted | State::Listening => rustix::net::listen(socket, size)?,
        _ => return Err(ErrorCode::InvalidState.into()),
    }
    Ok(())
}

pub(super) fn shutdown(call: &mut Call<'_>, this: This, how: ShutdownType) -> SocketResult {
    let State::Connected(connection) = &call.table.get(&this)?.state else {
        return Err(ErrorCode::InvalidState.into());
    };
    if how != ShutdownType::Send {
        connection.stop_receiving();
    }
    if how != ShutdownType::Receive {
        connection.stop_sending();
    }
    Ok(())
}
