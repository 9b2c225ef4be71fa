//! The stream of a listening socket's clients. One is accepted only when the guest reads, so the rest wait in the
//! system's backlog.

use super::tcp::TcpSocket;
use super::wait::{give_way, retry};
use crate::component::{Destination, Resource, StreamProducer, StreamResult};
use crate::wasi::WasiView;
use crate::wasi::background::sleep;
use crate::wasi::host::sockets::socket::{Socket, ask};
use crate::wasi::sockets::{SocketAddrUse, WasiSocketsCtx};
use crate::wasi::sys;
use crate::{Result, StoreContextMut};
use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::sockopt;
use std::future::ready;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::task::coop::unconstrained;

/// How long a host that has run out of descriptors or memory waits before it tries to accept again.
const PAUSE: Duration = Duration::from_millis(50);

pub(super) struct Listener {
    socket: Arc<Socket>,
    /// It outlasts a read that is cancelled, since it may have a client already.
    next: Option<Pin<Box<dyn Future<Output = Option<Socket>> + Send>>>,
}

impl Listener {
    pub fn new(socket: Arc<Socket>) -> Self {
        Self { socket, next: None }
    }
}

impl<T: WasiView> StreamProducer<T> for Listener {
    type Item = Resource<TcpSocket>;
    type Buffer = Option<Self::Item>;

    fn poll_produce<'a>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        mut store: StoreContextMut<'a, T>,
        mut destination: Destination<'a, Self::Item, Self::Buffer>,
        finish: bool,
    ) -> Poll<Result<StreamResult>> {
        let Self { socket, next } = self.get_mut();
        let has_room = destination.remaining(&mut store) != Some(0);
        let view = store.data_mut().ctx();
        let accepting = next.get_or_insert_with(|| Box::pin(accept(socket.clone(), view.ctx.sockets.clone())));
        let Poll::Ready(client) = accepting.as_mut().poll(cx) else {
            return if finish { Poll::Ready(Ok(StreamResult::Cancelled)) } else { Poll::Pending };
        };
        *next = None;
        match client {
            None => return Poll::Ready(Ok(StreamResult::Dropped)),
            Some(client) if has_room => destination.set_buffer(Some(view.table.push(TcpSocket::accepted(client))?)),
            // In the table it would stay open if the guest dropped the stream.
            client => *next = Some(Box::pin(ready(client))),
        }
        Poll::Ready(Ok(StreamResult::Completed))
    }
}

/// The next client that the host allows, or none if there can be no more. The others are reset.
async fn accept(listener: Arc<Socket>, grants: WasiSocketsCtx) -> Option<Socket> {
    loop {
        match retry(&listener, PollFlags::IN, || sys::sockets::accept(&listener)).await {
            Ok((fd, client)) => {
                if let Some(client) = client
                    && ask(&grants, client, SocketAddrUse::TcpAccept).await
                {
                    return Some(Socket { fd, family: listener.family });
                }
                _ = sockopt::set_socket_linger(&fd, Some(Duration::ZERO));
            }
            Err(Errno::INVAL) => return None,
            Err(Errno::CONNABORTED) => {}
            // It is a shortage of the host's, or what has already gone wrong with one client.
            Err(_) => unconstrained(sleep(PAUSE).ok()?).await,
        }
        give_way().await;
    }
}
