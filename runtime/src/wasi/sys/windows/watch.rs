//! Has a task woken when one of some sockets and streams becomes ready.

use super::inbox::{Inbox, Listener};
use super::wait::Fd;
use crate::wasi::lock;
use rustix::event::PollFlags;
use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::net::TcpStream;

#[derive(Default)]
pub struct Watch {
    /// Duplicates, since a runtime must own what it watches. It does that in the same way for every kind of socket.
    sockets: Vec<(TcpStream, PollFlags)>,
    inboxes: Vec<Arc<Inbox>>,
    listener: Arc<Listener>,
    is_ready: bool,
}

impl Watch {
    /// Needs a runtime.
    pub fn new(fds: &[(Fd<'_>, PollFlags)]) -> io::Result<Self> {
        let mut watch = Self::default();
        for &(fd, events) in fds {
            match fd {
                Fd::Socket(socket) => {
                    watch.sockets.push((TcpStream::from_std(socket.try_clone_to_owned()?.into())?, events));
                }
                Fd::Stream(inbox) if events == PollFlags::IN => watch.inboxes.push(inbox.clone()),
                _ => watch.is_ready = true,
            }
        }
        Ok(watch)
    }

    pub fn poll(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        *lock(&self.listener) = Some(context.waker().clone());
        let has_input = |inbox: &Arc<Inbox>| {
            inbox.listen(&self.listener);
            inbox.wait(Duration::ZERO).is_some()
        };
        // An error counts too, and the operation that follows reports it.
        let is_ready = |(socket, events): &(TcpStream, PollFlags)| {
            events.contains(PollFlags::IN) && socket.poll_read_ready(context).is_ready()
                || events.contains(PollFlags::OUT) && socket.poll_write_ready(context).is_ready()
        };
        if self.is_ready || self.inboxes.iter().any(has_input) || self.sockets.iter().any(is_ready) {
            return Poll::Ready(Ok(()));
        }
        Poll::Pending
    }
}
