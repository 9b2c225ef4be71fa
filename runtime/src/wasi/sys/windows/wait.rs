//! Waiting for sockets and streams together. `WSAPoll` takes only sockets, and at least one.

use super::inbox::Inbox;
use crate::wasi::sys::{Errno, Result};
use rustix::event::{PollFlags, Timespec};
use std::os::windows::io::{AsRawSocket, BorrowedSocket, RawSocket};
use std::sync::Arc;
use std::time::Duration;

/// How late a guest may notice input while it also waits for something else.
pub const LONGEST_POLL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub enum Fd<'a> {
    #[allow(dead_code, reason = "only components have sockets")]
    Socket(BorrowedSocket<'a>),
    /// A pipe or a console. Nothing tells whether a write to it would block, so it counts as writable.
    Stream(&'a Arc<Inbox>),
    /// Always ready.
    Disk,
}

#[derive(PartialEq, Eq, Hash)]
pub enum FdKey {
    Socket(RawSocket),
    Stream(usize),
    Disk,
}

/// Tells apart those that can differ in whether they are ready.
pub fn key(fd: Fd<'_>) -> FdKey {
    match fd {
        Fd::Socket(socket) => FdKey::Socket(socket.as_raw_socket()),
        Fd::Stream(inbox) => FdKey::Stream(Arc::as_ptr(inbox).addr()),
        Fd::Disk => FdKey::Disk,
    }
}

pub struct PollFd<'a> {
    fd: Fd<'a>,
    events: PollFlags,
    occurred: PollFlags,
}

impl<'a> PollFd<'a> {
    pub fn from_borrowed_fd(fd: Fd<'a>, events: PollFlags) -> Self {
        Self { fd, events, occurred: PollFlags::empty() }
    }

    pub fn revents(&self) -> PollFlags {
        self.occurred
    }

    /// Tells whether it has waited for `limit`, or for input.
    fn poll_file(&mut self, limit: Duration) -> bool {
        self.occurred = if matches!(self.fd, Fd::Socket(_)) { PollFlags::empty() } else { self.events };
        let Fd::Stream(inbox) = self.fd else { return false };
        if !self.events.contains(PollFlags::IN) {
            return false;
        }
        match inbox.wait(limit) {
            None => self.occurred.remove(PollFlags::IN),
            Some(0) => self.occurred.insert(PollFlags::HUP),
            Some(_) => {}
        }
        true
    }
}

/// Gives how many are ready. It waits for the sockets, or else for the first stream.
pub fn poll(fds: &mut [PollFd<'_>], limit: Duration) -> Result<usize> {
    let ready = |fds: &[PollFd<'_>]| fds.iter().filter(|fd| !fd.occurred.is_empty()).count();
    fds.iter_mut().for_each(|fd| _ = fd.poll_file(Duration::ZERO));
    let limit = if ready(fds) > 0 { Duration::ZERO } else { limit };

    let is_socket = |fd: &PollFd<'_>| matches!(fd.fd, Fd::Socket(_));
    let mut sockets = Vec::new();
    for fd in fds.iter() {
        if let Fd::Socket(socket) = fd.fd {
            sockets.push(rustix::event::PollFd::from_borrowed_fd(socket, fd.events));
        }
    }
    if !sockets.is_empty() {
        let limit = Timespec::try_from(limit).map_err(|_| Errno::OVERFLOW)?;
        rustix::event::poll(&mut sockets, Some(&limit)).map_err(std::io::Error::from)?;
        for (fd, socket) in fds.iter_mut().filter(|fd| is_socket(fd)).zip(sockets) {
            fd.occurred = socket.revents();
        }
    } else if !limit.is_zero() && !fds.iter_mut().any(|fd| fd.poll_file(limit)) {
        std::thread::sleep(limit);
    }
    Ok(ready(fds))
}
