//! Waiting for descriptors.

use crate::wasi::sys::{Errno, Result};
use rustix::event::Timespec;
use rustix::fd::AsRawFd;
use std::time::Duration;

pub use rustix::event::PollFd;
pub use rustix::fd::{BorrowedFd as Fd, RawFd as FdKey};

/// Some hosts refuse a `poll` of more than 24 days.
pub const LONGEST_POLL: Duration = Duration::from_secs(24 * 60 * 60);

/// Tells descriptors apart.
pub fn key(fd: Fd<'_>) -> FdKey {
    fd.as_raw_fd()
}

/// Gives how many are ready.
pub fn poll(fds: &mut [PollFd<'_>], limit: Duration) -> Result<usize> {
    rustix::event::poll(fds, Some(&Timespec::try_from(limit).map_err(|_| Errno::OVERFLOW)?))
}

/// A runtime can watch a descriptor only once, yet many guests may wait for the same standard input. So each wait puts
/// its descriptors in a set of its own, and the runtime watches that.
#[cfg(feature = "wasi-async")]
pub struct Watch(tokio::net::unix::pipe::Receiver);

#[cfg(feature = "wasi-async")]
impl Watch {
    /// Needs a runtime.
    pub fn new(fds: &[(Fd<'_>, rustix::event::PollFlags)]) -> std::io::Result<Self> {
        // This is tokio's safe way to watch a descriptor that it owns. Nothing is read from it.
        tokio::net::unix::pipe::Receiver::from_owned_fd_unchecked(super::kernel::event_set(fds)?).map(Self)
    }

    pub fn poll(&self, context: &mut std::task::Context<'_>) -> std::task::Poll<std::io::Result<()>> {
        self.0.poll_read_ready(context)
    }
}
