//! Has a task woken when one of some descriptors becomes ready.
//!
//! A runtime can watch a descriptor only once, yet many guests may wait for the same standard input. So each wait puts
//! its descriptors in an epoll set of its own, and the runtime watches that.

use super::runtime;
use rustix::event::{PollFlags, epoll};
use rustix::fd::BorrowedFd;
use rustix::io::Errno;
use std::io;
use std::task::{Context, Poll};
use tokio::net::unix::pipe::Receiver;

/// Good for one wait, after which the caller must look for itself what is ready.
pub(in crate::wasi) struct Watch(Receiver);

impl Watch {
    pub fn new(fds: &[(BorrowedFd<'_>, PollFlags)]) -> io::Result<Self> {
        let set = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        for &(fd, events) in fds {
            let mut flags = epoll::EventFlags::empty();
            flags.set(epoll::EventFlags::IN, events.contains(PollFlags::IN));
            flags.set(epoll::EventFlags::OUT, events.contains(PollFlags::OUT));
            match epoll::add(&set, fd, epoll::EventData::new_u64(0), flags) {
                // Such a descriptor never changes in whether it is ready.
                Err(Errno::PERM) => {}
                added => added?,
            }
        }
        let handle = runtime::handle()?;
        let _entered = handle.enter();
        // This is tokio's safe way to watch a descriptor that it owns. Nothing is read from it.
        Receiver::from_owned_fd_unchecked(set).map(Self)
    }

    pub fn poll(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.poll_read_ready(context)
    }
}
