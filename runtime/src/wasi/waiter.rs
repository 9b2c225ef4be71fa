//! How a call waits, and how the store's timeout or epoch deadline ends a call that waits or works for long.
//!
//! Each WASI call is written once, as a future. In a blocking call it makes its system calls in place, so the future is
//! ready at its first poll. In an async call it hands them to a worker thread, as jobs that own their data.
//!
//! A guest makes the same system calls whether or not it can be interrupted. One that blocks is woken by a signal
//! after the deadline. The system does not leave work on a regular file for a signal, so such work is done in pieces.
//!
//! The portable back end sends no signal. There an interruptible guest waits only in short polls, and then makes a call
//! that need not wait.

use super::failure::{Failure, Outcome};
use super::file::File;
use super::sys::{self, Errno, Fd, HasFd, LONGEST_POLL, PollFd, retry_on_intr};
use crate::Interruption;
use rustix::event::PollFlags;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fs, io};

/// The bytes that are moved between two looks at the deadline. They take a few milliseconds.
pub(super) const PIECE_BYTES: usize = 4 << 20;

/// How late a guest that no signal wakes may notice an interrupt.
pub(super) const BETWEEN_CHECKS: Duration = Duration::from_millis(5);

/// `File::sync_all` or `File::sync_data`.
pub(super) type Flush = fn(&fs::File) -> io::Result<()>;

#[derive(Clone)]
pub(super) struct Waiter {
    pub interruption: Option<Interruption>,
    pub mode: Mode,
}

#[derive(Clone)]
pub(super) enum Mode {
    /// The thread is the guest's to block.
    Blocking,
    /// The thread is an executor's.
    #[cfg(feature = "wasi-async")]
    Async { turn: super::background::Turn, may_block_on_files: bool },
    /// The thread does a job for an async call. It gives `EAGAIN` rather than wait for another process.
    #[cfg(feature = "wasi-async")]
    Worker,
}

impl Waiter {
    pub fn is_interruptible(&self) -> bool {
        self.interruption.is_some()
    }

    /// Whether it can be interrupted, though nothing would wake a system call for that.
    pub fn must_not_block(&self) -> bool {
        !cfg!(native) && self.is_interruptible()
    }

    pub fn is_async(&self) -> bool {
        !matches!(self.mode, Mode::Blocking) && !self.is_worker()
    }

    pub fn is_worker(&self) -> bool {
        match self.mode {
            #[cfg(feature = "wasi-async")]
            Mode::Worker => true,
            _ => false,
        }
    }

    fn may_block_on_storage(&self) -> bool {
        match self.mode {
            #[cfg(feature = "wasi-async")]
            Mode::Async { may_block_on_files, .. } => may_block_on_files,
            _ => true,
        }
    }

    pub fn may_block_on(&self, file: &File) -> bool {
        if file.file_type.is_storage() { self.may_block_on_storage() } else { !self.is_async() }
    }

    /// Does work on files, on a thread that may block.
    pub async fn run<T: Send + 'static>(&self, job: impl FnOnce(&Self) -> Outcome<T> + Send + 'static) -> Outcome<T> {
        if self.may_block_on_storage() { job(self) } else { self.run_elsewhere(job).await }
    }

    /// The same for work that must never be done on an executor's thread.
    pub async fn run_elsewhere<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Self) -> Outcome<T> + Send + 'static,
    ) -> Outcome<T> {
        match &self.mode {
            #[cfg(feature = "wasi-async")]
            Mode::Async { turn, .. } => self.hand_off(turn, job).await,
            _ => job(self),
        }
    }

    /// Waits until one of `events` may have occurred.
    pub async fn until_ready(&self, file: &File, events: PollFlags) -> Outcome {
        #[cfg(feature = "wasi-async")]
        if self.is_async() {
            return self.watch(file.fd(), events).await;
        }
        self.wait_for(file.fd(), events, Duration::MAX).map(drop)
    }

    /// Lets other threads run, or other tasks.
    pub async fn give_way(&self) {
        #[cfg(feature = "wasi-async")]
        if self.is_async() {
            return tokio::task::yield_now().await;
        }
        std::thread::yield_now();
    }

    /// Ends the guest if its time is up.
    pub fn check(&self) -> Outcome {
        if self.interruption.as_ref().is_some_and(Interruption::has_occurred) {
            return Err(Failure::Interrupted);
        }
        Ok(())
    }

    /// Makes a system call that may block, and again if a signal that is not the deadline's cuts it short.
    pub fn block<T>(&self, mut call: impl FnMut() -> Outcome<T>) -> Outcome<T> {
        loop {
            let outcome = match &self.interruption {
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
        if limit.is_zero() {
            return Ok(retry_on_intr(|| sys::poll(fds, limit))? > 0);
        }
        let longest = if self.must_not_block() { BETWEEN_CHECKS } else { LONGEST_POLL };
        let began = Instant::now();
        loop {
            let ready = self.block(|| {
                let left = limit.saturating_sub(began.elapsed()).min(longest);
                Ok(sys::poll(fds, left)?)
            })?;
            if ready > 0 || began.elapsed() >= limit {
                return Ok(ready > 0);
            }
        }
    }

    pub fn wait_for(&self, fd: Fd<'_>, events: PollFlags, limit: Duration) -> Outcome<bool> {
        self.poll(&mut [PollFd::from_borrowed_fd(fd, events)], limit)
    }

    /// Flushes a file with `sync`, which can be neither woken nor divided. An interrupted guest leaves it to finish.
    pub fn sync(&self, file: &fs::File, sync: Flush) -> Outcome {
        if !sys::files::can_sync(file) {
            return Ok(());
        }
        let (sender, receiver) = mpsc::channel();
        let start = || {
            let copy = file.try_clone()?;
            std::thread::Builder::new().spawn(move || sender.send(sync(&copy)))
        };
        // A process that has no descriptor or thread to spare can still sync.
        if !self.is_interruptible() || self.is_worker() || start().is_err() {
            return Ok(sync(file)?);
        }
        loop {
            match receiver.recv_timeout(BETWEEN_CHECKS) {
                Err(RecvTimeoutError::Timeout) => self.check()?,
                result => return Ok(result.unwrap_or(Err(Errno::IO.into()))?),
            }
        }
    }
}
