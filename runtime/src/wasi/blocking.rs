//! How a call that waits or works for long is ended by the store's timeout or epoch deadline.
//!
//! A guest makes the same system calls whether or not it can be interrupted. One that blocks is woken by a signal
//! after the deadline. The system does not leave work on a regular file for a signal, so such work is done in pieces.

use super::failure::{Failure, Outcome};
use crate::Interruption;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fd::BorrowedFd;
use rustix::io::Errno;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

/// The bytes that are moved between two looks at the deadline. They take a few milliseconds.
pub(super) const PIECE_BYTES: usize = 4 << 20;

/// Some hosts refuse a `poll` of more than 24 days.
const LONGEST_POLL: Duration = Duration::from_secs(24 * 60 * 60);

/// How late a guest that waits for another thread may notice an interrupt.
const BETWEEN_CHECKS: Duration = Duration::from_millis(5);

pub(super) struct Waiter(Option<Interruption>);

impl Waiter {
    pub fn new(interruption: Option<Interruption>) -> Self {
        Self(interruption)
    }

    pub fn is_interruptible(&self) -> bool {
        self.0.is_some()
    }

    /// Ends the guest if its time is up.
    pub fn check(&self) -> Outcome {
        if self.0.as_ref().is_some_and(Interruption::has_occurred) { Err(Failure::Interrupted) } else { Ok(()) }
    }

    /// Makes a system call that may block, and again if a signal that is not the deadline's cuts it short.
    pub fn block<T>(&self, mut call: impl FnMut() -> Outcome<T>) -> Outcome<T> {
        loop {
            let outcome = match &self.0 {
                Some(interruption) => interruption.wake_from(&mut call).map_err(Failure::Fatal)?,
                None => call(),
            };
            self.check()?;
            if !matches!(outcome, Err(Failure::Errno(Errno::INTR))) {
                return outcome;
            }
        }
    }

    /// Waits until one of `fds` is ready or `limit` has passed, and tells whether one is ready.
    pub fn poll(&self, fds: &mut [PollFd<'_>], limit: Duration) -> Outcome<bool> {
        let began = Instant::now();
        loop {
            let ready = self.block(|| {
                let left = limit.saturating_sub(began.elapsed()).min(LONGEST_POLL);
                Ok(rustix::event::poll(fds, Some(&Timespec::try_from(left).map_err(|_| Errno::OVERFLOW)?))?)
            })?;
            if ready > 0 || began.elapsed() >= limit {
                return Ok(ready > 0);
            }
        }
    }

    pub fn wait_for(&self, fd: BorrowedFd<'_>, events: PollFlags, limit: Duration) -> Outcome<bool> {
        self.poll(&mut [PollFd::from_borrowed_fd(fd, events)], limit)
    }

    /// Flushes a file with `sync`, which can be neither woken nor divided. An interrupted guest leaves it to finish.
    pub fn sync(&self, fd: BorrowedFd<'_>, sync: fn(BorrowedFd<'_>) -> rustix::io::Result<()>) -> Outcome {
        let (sender, receiver) = mpsc::channel();
        let start = || {
            let copy = fd.try_clone_to_owned()?;
            std::thread::Builder::new().spawn(move || sender.send(sync(rustix::fd::AsFd::as_fd(&copy))))
        };
        // A process that has no descriptor or thread to spare can still sync.
        if !self.is_interruptible() || start().is_err() {
            return Ok(sync(fd)?);
        }
        loop {
            match receiver.recv_timeout(BETWEEN_CHECKS) {
                Err(RecvTimeoutError::Timeout) => self.check()?,
                result => return Ok(result.unwrap_or(Err(Errno::IO))?),
            }
        }
    }
}
