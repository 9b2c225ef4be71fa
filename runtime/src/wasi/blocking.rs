//! Every place where a guest waits for the outside world, so that the store's timeout or epoch can end each.
//!
//! A running call borrows the store and cannot ask it whether to stop. So it pauses now and then, and is started
//! again with a note of how far it got.
//!
//! An inherited descriptor shares its flags with other processes and must not be made non-blocking. So an
//! interruptible transfer first waits with `poll`, and then moves no more than is sure not to block.

use super::failure::{Failure, Outcome};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fd::BorrowedFd;
use rustix::fs::FileType;
use rustix::io::Errno;
use rustix::pipe::PIPE_BUF;
use std::io::{IoSlice, IoSliceMut};
use std::time::{Duration, Instant};

/// Some hosts refuse a `poll` of more than 24 days.
const LONGEST_POLL: Duration = Duration::from_secs(24 * 60 * 60);

/// How late a waiting guest may notice an interrupt.
const BETWEEN_PAUSES: Duration = Duration::from_millis(10);

/// The waiting of one call, which outlives its pauses.
pub(super) struct Waiter {
    interruptible: bool,
    began: Option<Instant>,
    next_pause: Option<Instant>,
    /// The bytes that the call has dealt with so far.
    pub done: usize,
}

impl Waiter {
    pub fn new(interruptible: bool) -> Self {
        Self { interruptible, began: None, next_pause: None, done: 0 }
    }

    pub fn is_interruptible(&self) -> bool {
        self.interruptible
    }

    /// The time since the call first asked this.
    pub fn waited(&mut self) -> Duration {
        self.began.get_or_insert_with(Instant::now).elapsed()
    }

    /// Pauses if that is due, which it never is right after a pause. Else it gives the time until then.
    pub fn pause_if_due(&mut self) -> Outcome<Duration> {
        if !self.interruptible {
            return Ok(Duration::MAX);
        }
        let now = Instant::now();
        let left = self.next_pause.get_or_insert(now + BETWEEN_PAUSES).saturating_duration_since(now);
        if left.is_zero() {
            self.next_pause = None;
            return Err(Failure::Paused);
        }
        Ok(left)
    }

    /// Waits for one of `fds`, for at most `limit`. It may return early with none of them ready.
    pub fn poll(&mut self, fds: &mut [PollFd<'_>], limit: Duration) -> Outcome<usize> {
        let left = self.pause_if_due()?;
        let timeout = Timespec::try_from(limit.min(left).min(LONGEST_POLL)).map_err(|_| Errno::OVERFLOW)?;
        match rustix::event::poll(fds, Some(&timeout)) {
            Err(Errno::INTR) => Ok(0),
            ready => Ok(ready?),
        }
    }

    fn wait(&mut self, fd: BorrowedFd<'_>, events: PollFlags) -> Outcome {
        while self.poll(&mut [PollFd::from_borrowed_fd(fd, events)], Duration::MAX)? == 0 {}
        Ok(())
    }

    /// Waits for some bytes, or for the end of the stream.
    pub fn read(&mut self, fd: BorrowedFd<'_>, buffers: &mut [IoSliceMut<'_>]) -> Outcome<usize> {
        if self.interruptible && !buffers.is_empty() {
            self.wait(fd, PollFlags::IN)?;
        }
        loop {
            match rustix::io::readv(fd, buffers) {
                // Another process may have made the descriptor non-blocking.
                Err(Errno::AGAIN | Errno::INTR) => self.wait(fd, PollFlags::IN)?,
                count => return Ok(count?),
            }
        }
    }

    /// Writes everything. An error after the first byte gives a short count, and comes again on the next write.
    pub fn write(&mut self, fd: BorrowedFd<'_>, mut buffers: &mut [IoSlice<'_>]) -> Outcome<usize> {
        let in_pieces =
            self.interruptible && FileType::from_raw_mode(rustix::fs::fstat(fd)?.st_mode) != FileType::RegularFile;
        IoSlice::advance_slices(&mut buffers, self.done);
        while let Some(first) = buffers.first() {
            let result = if in_pieces {
                self.wait(fd, PollFlags::OUT)?;
                rustix::io::write(fd, &first[..first.len().min(PIPE_BUF)])
            } else {
                rustix::io::writev(fd, buffers)
            };
            match result {
                Ok(0) => break,
                Ok(count) => {
                    self.done += count;
                    IoSlice::advance_slices(&mut buffers, count);
                }
                Err(Errno::AGAIN | Errno::INTR) => self.wait(fd, PollFlags::OUT)?,
                Err(errno) if self.done == 0 => return Err(errno.into()),
                Err(_) => break,
            }
        }
        Ok(self.done)
    }
}
