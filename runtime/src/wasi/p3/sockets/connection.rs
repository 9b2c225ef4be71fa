//! The two streams of a TCP connection.
//!
//! Bytes go straight between the system and the guest's memory. A write counts only what the system has taken, so the
//! host holds none that could be lost with the store.

use super::error::ErrorCode;
use super::wait::{Retry, probe};
use crate::component::{Destination, FutureReader, Source, StreamConsumer, StreamProducer, StreamResult};
use crate::wasi::host::sockets::socket::Socket;
use crate::{AsContextMut, Result, StoreContextMut};
use futures_channel::oneshot;
use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::{RecvFlags, Shutdown};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

/// The bytes that are read at once where the reader is not a guest.
const HOST_READ: usize = 64 << 10;

/// How a stream has ended.
pub(super) type Ending = FutureReader<Result<(), ErrorCode>>;

/// Open for as long as the socket's handle or one of its streams is.
pub(super) struct Connection(pub Arc<Socket>);

impl Drop for Connection {
    /// Closing a socket with unread input resets it, and the system then discards the output that it still has.
    fn drop(&mut self) {
        let mut unread = rustix::io::ioctl_fionread(&self.0).unwrap_or(0);
        while unread > 0
            && let Ok((count @ 1.., _)) = rustix::net::recv(&self.0, &mut [0; 4096], RecvFlags::empty())
        {
            unread = unread.saturating_sub(count as u64);
        }
    }
}

/// One direction of a connection. It has ended well if it is dropped without having failed.
struct Half {
    connection: Arc<Connection>,
    retry: Retry,
    failure: Option<oneshot::Sender<Errno>>,
}

impl Half {
    fn new<T>(store: &mut StoreContextMut<'_, T>, connection: Arc<Connection>) -> Result<(Self, Ending)> {
        let (failure, failed) = oneshot::channel::<Errno>();
        let ending = async { Result::<_>::Ok(failed.await.map_or(Ok(()), |errno| Err(errno.into()))) };
        Ok((Self { connection, retry: Retry::default(), failure: Some(failure) }, FutureReader::new(store, ending)?))
    }

    fn poll(
        &mut self,
        cx: &mut Context<'_>,
        events: PollFlags,
        finish: bool,
        mut attempt: impl FnMut(&Socket) -> Result<StreamResult, Errno>,
    ) -> Poll<Result<StreamResult>> {
        let socket = &self.connection.0;
        Poll::Ready(Ok(match self.retry.poll(cx, socket, events, || attempt(socket)) {
            Poll::Pending if finish => StreamResult::Cancelled,
            Poll::Pending => return Poll::Pending,
            Poll::Ready(Ok(result)) => result,
            Poll::Ready(Err(errno)) => {
                self.failure.take().into_iter().for_each(|failure| _ = failure.send(errno));
                StreamResult::Dropped
            }
        }))
    }
}

/// Dropping it shuts nothing down. Linux would only answer later input with a reset, at the cost of unsent output.
pub(super) struct Input(Half);

impl Input {
    pub fn new<T>(store: &mut StoreContextMut<'_, T>, connection: Arc<Connection>) -> Result<(Self, Ending)> {
        Half::new(store, connection).map(|(half, ending)| (Self(half), ending))
    }
}

impl<T> StreamProducer<T> for Input {
    type Item = u8;
    type Buffer = Option<u8>;

    fn poll_produce<'a>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        store: StoreContextMut<'a, T>,
        destination: Destination<'a, u8, Self::Buffer>,
        finish: bool,
    ) -> Poll<Result<StreamResult>> {
        let mut destination = destination.as_direct(store, HOST_READ);
        self.0.poll(cx, PollFlags::IN, finish, |socket| match destination.remaining() {
            [] => probe(socket, PollFlags::IN).map(|()| StreamResult::Completed),
            room => {
                let (count, _) = rustix::net::recv(socket, room, RecvFlags::empty())?;
                destination.mark_written(count);
                Ok(if count == 0 { StreamResult::Dropped } else { StreamResult::Completed })
            }
        })
    }
}

pub(super) struct Output(Half);

impl Output {
    pub fn new<T>(store: &mut StoreContextMut<'_, T>, connection: Arc<Connection>) -> Result<(Self, Ending)> {
        Half::new(store, connection).map(|(half, ending)| (Self(half), ending))
    }
}

impl<T> StreamConsumer<T> for Output {
    type Item = u8;

    fn poll_consume(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        mut store: StoreContextMut<'_, T>,
        mut source: Source<'_, u8>,
        finish: bool,
    ) -> Poll<Result<StreamResult>> {
        let mut source = source.reborrow().as_direct(store.as_context_mut());
        self.0.poll(cx, PollFlags::OUT, finish, |socket| {
            let count = match source.remaining() {
                [] => probe(socket, PollFlags::OUT).map(|()| 0),
                bytes => socket.send(bytes),
            };
            source.mark_read(count?);
            Ok(StreamResult::Completed)
        })
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        // It fails only if the connection has ended already.
        _ = rustix::net::shutdown(&self.0.connection.0, Shutdown::Write);
    }
}
