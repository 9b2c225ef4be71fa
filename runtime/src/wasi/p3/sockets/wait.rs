//! Waiting for a socket, as a future in the store's event loop.
//!
//! A blocking call may be made within a task of tokio's. That task's budget is not renewed until the call returns, so
//! no wait here heeds it.

use crate::wasi::background::Watch;
use crate::wasi::host::sockets::socket::Socket;
use crate::wasi::sys::{self, HasFd};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::{self, Errno};
use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll, ready};
use tokio::task::coop::unconstrained;

/// An operation that is tried again each time that its socket becomes ready.
#[derive(Default)]
pub(super) struct Retry(Option<Watch>);

impl Retry {
    pub fn poll<R>(
        &mut self,
        cx: &mut Context<'_>,
        socket: &Socket,
        events: PollFlags,
        mut attempt: impl FnMut() -> io::Result<R>,
    ) -> Poll<io::Result<R>> {
        let errno = |error| Errno::from_io_error(&error).unwrap_or(sys::sockets::UNKNOWN_ERROR);
        loop {
            let watch = self.0.take();
            match attempt() {
                Err(Errno::AGAIN | Errno::INTR) => {}
                outcome => return Poll::Ready(outcome),
            }
            let watch = watch.map_or_else(|| Watch::new(&[(socket.fd(), events)]), Ok).map_err(errno)?;
            let watch = self.0.insert(watch);
            ready!(pin!(unconstrained(poll_fn(|cx| watch.poll(cx)))).poll(cx)).map_err(errno)?;
            self.0 = None;
        }
    }
}

pub(super) async fn retry<R>(
    socket: &Socket,
    events: PollFlags,
    mut attempt: impl FnMut() -> io::Result<R>,
) -> io::Result<R> {
    let mut retry = Retry::default();
    poll_fn(|cx| retry.poll(cx, socket, events, &mut attempt)).await
}

/// An attempt that does nothing, and succeeds if the socket is ready.
pub(super) fn probe(socket: &Socket, events: PollFlags) -> io::Result<()> {
    let count = rustix::event::poll(&mut [PollFd::new(socket, events)], Some(&Timespec::default()))?;
    if count == 0 { Err(Errno::AGAIN) } else { Ok(()) }
}

/// Lets the guest's other tasks run, which a flood of refused peers must not prevent.
pub(super) async fn give_way() {
    let mut has_waited = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}
