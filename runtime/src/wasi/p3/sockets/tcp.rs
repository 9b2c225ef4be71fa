//! The resource `tcp-socket`, and the states that it goes through.

use super::connection::{Connection, Ending, Input, Output};
use super::error;
use super::listener::Listener;
use super::wait::{probe, retry};
use crate::component::{FutureReader, Resource, StreamReader};
use crate::wasi::WasiView;
use crate::wasi::host::link::{Call, Reach};
use crate::wasi::host::sockets::socket::{DEFAULT_BACKLOG, Socket, require, unicast};
use crate::wasi::host::sockets::types::{Address, ErrorCode, Family, SocketError, SocketResult};
use crate::wasi::p3::link::Task;
use crate::wasi::sockets::SocketAddrUse;
use crate::wasi::sys;
use crate::{Result, StoreContextMut};
use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::{Shutdown, SocketType, sockopt};
use std::net::SocketAddr;
use std::sync::{Arc, Weak};

pub(super) struct TcpSocket {
    socket: Arc<Socket>,
    state: State,
    backlog: i32,
}

enum State {
    Unbound,
    Bound,
    Listening,
    /// It is closed if `connect` has ended, as a failure or a cancellation leaves it in this state.
    Connecting(Weak<Attempt>),
    /// With what each stream is made of, until it has been.
    Connected {
        _open: Arc<Connection>,
        input: Option<Arc<Connection>>,
        output: Option<Arc<Connection>>,
    },
}

/// Stops the system from connecting once nobody waits for that.
struct Attempt(Option<Arc<Socket>>);

impl Drop for Attempt {
    fn drop(&mut self) {
        self.0.iter().for_each(|socket| _ = rustix::net::shutdown(socket, Shutdown::Both));
    }
}

type This = Resource<TcpSocket>;

impl State {
    fn connected(socket: Arc<Socket>) -> Self {
        let open = Arc::new(Connection(socket));
        Self::Connected { input: Some(open.clone()), output: Some(open.clone()), _open: open }
    }
}

impl TcpSocket {
    pub fn accepted(socket: Socket) -> Self {
        let socket = Arc::new(socket);
        Self { state: State::connected(socket.clone()), socket, backlog: DEFAULT_BACKLOG }
    }

    /// The socket, if it neither listens nor has tried to connect.
    fn unused(&self) -> SocketResult<Arc<Socket>> {
        let is_unused = matches!(self.state, State::Unbound | State::Bound);
        if is_unused { Ok(self.socket.clone()) } else { Err(ErrorCode::InvalidState.into()) }
    }
}

impl AsRef<Socket> for TcpSocket {
    fn as_ref(&self) -> &Socket {
        &self.socket
    }
}

pub(super) fn create(call: &mut Call<'_>, family: Family) -> SocketResult<This> {
    let socket = Socket::new(&call.ctx.sockets, family, SocketType::STREAM)?;
    Ok(call.table.push(TcpSocket { socket, state: State::Unbound, backlog: DEFAULT_BACKLOG })?)
}

pub(super) async fn bind(call: &mut Call<'_>, this: This, address: Address) -> SocketResult {
    let TcpSocket { socket, state: State::Unbound, .. } = call.table.get(&this)? else {
        return Err(ErrorCode::InvalidState.into());
    };
    socket.clone().bind_tcp(call, address).await?;
    call.table.get_mut(&this)?.state = State::Bound;
    Ok(())
}

pub(super) async fn connect(task: &mut Task<'_>, this: This, address: Address) -> SocketResult {
    let (socket, address, attempt) = task.with(|view| -> SocketResult<_> {
        let tcp = view.table.get_mut(&this)?;
        let socket = tcp.unused()?;
        let address = unicast(socket.remote(address)?)?;
        let attempt = Arc::new(Attempt(Some(socket.clone())));
        tcp.state = State::Connecting(Arc::downgrade(&attempt));
        Ok((socket, address, attempt))
    })?;
    require(task, address, SocketAddrUse::TcpConnect).await?;
    match sys::sockets::connect(&socket, &address) {
        Ok(()) | Err(Errno::INPROGRESS) => {}
        // No port was left to connect from.
        Err(Errno::ADDRNOTAVAIL) => return Err(ErrorCode::AddressInUse.into()),
        Err(errno) => return Err(errno.into()),
    }
    retry(&socket, PollFlags::OUT, || probe(&socket, PollFlags::OUT)).await?;
    sockopt::socket_error(&socket)??;
    if let Some(mut attempt) = Arc::into_inner(attempt) {
        attempt.0 = None;
    }
    task.with(|view| {
        view.table.get_mut(&this)?.state = State::connected(socket);
        Ok(())
    })
}

pub(super) async fn listen<T: WasiView>(
    mut store: StoreContextMut<'_, T>,
    this: This,
) -> SocketResult<StreamReader<This>> {
    let call = &mut Call::begin(&mut store, true).map_err(SocketError::Fatal)?;
    let tcp = call.table.get(&this)?;
    let socket = tcp.unused()?;
    if matches!(tcp.state, State::Unbound) {
        // The system gives the unspecified address and port 0 for such a socket.
        socket.bind_tcp(call, socket.local_address()?.into()).await?;
        call.table.get_mut(&this)?.state = State::Bound;
    }
    require(call, socket.local_address()?, SocketAddrUse::TcpListen).await?;
    let tcp = call.table.get_mut(&this)?;
    rustix::net::listen(&socket, tcp.backlog)?;
    tcp.state = State::Listening;
    StreamReader::new(store, Listener::new(socket)).map_err(SocketError::Fatal)
}

pub(super) fn send<T: WasiView>(
    mut store: StoreContextMut<'_, T>,
    this: This,
    mut data: StreamReader<u8>,
) -> Result<Ending> {
    if let State::Connected { output, .. } = &mut store.data_mut().ctx().table.get_mut(&this)?.state
        && let Some(connection) = output.take()
    {
        let (output, ending) = Output::new(&mut store, connection)?;
        return data.pipe(store, output).map(|()| ending);
    }
    data.close(&mut store)?;
    invalid_state(store)
}

pub(super) fn receive<T: WasiView>(
    mut store: StoreContextMut<'_, T>,
    this: This,
) -> Result<(StreamReader<u8>, Ending)> {
    if let State::Connected { input, .. } = &mut store.data_mut().ctx().table.get_mut(&this)?.state
        && let Some(connection) = input.take()
    {
        let (input, ending) = Input::new(&mut store, connection)?;
        return Ok((StreamReader::new(store, input)?, ending));
    }
    Ok((StreamReader::new(&mut store, std::iter::empty())?, invalid_state(store)?))
}

fn invalid_state<T>(store: StoreContextMut<'_, T>) -> Result<Ending> {
    FutureReader::new(store, async { Result::<_>::Ok(Err(error::ErrorCode::InvalidState)) })
}

pub(super) fn local_address(call: &mut Call<'_>, this: This) -> SocketResult<Address> {
    let TcpSocket { socket, state, .. } = call.table.get(&this)?;
    let is_closed = matches!(state, State::Connecting(attempt) if attempt.strong_count() == 0);
    let address = socket.local_address()?;
    if is_closed || address.port() == 0 { Err(ErrorCode::InvalidState.into()) } else { Ok(address.into()) }
}

pub(super) fn remote_address(call: &mut Call<'_>, this: This) -> SocketResult<Address> {
    let TcpSocket { socket, state: State::Connected { .. }, .. } = call.table.get(&this)? else {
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
        State::Unbound | State::Bound => *backlog = size,
        State::Listening => rustix::net::listen(socket, size)?,
        _ => return Err(ErrorCode::InvalidState.into()),
    }
    Ok(())
}
