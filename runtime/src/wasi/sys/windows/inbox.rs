//! The input of a pipe or a console, for which Windows has no `poll`.
//!
//! When a guest asks for input and none is at hand, a thread makes one read, and the guest waits for that thread.

use super::stream::Stream;
use crate::wasi::lock;
use crate::wasi::sys::{Errno, Result};
use std::collections::VecDeque;
use std::io::{IoSliceMut, Read};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::task::Waker;
use std::thread;
use std::time::Duration;

/// The most that is read ahead of the guest.
const READ_BYTES: usize = 64 << 10;

/// The waker of a task, for as long as that waits.
pub type Listener = Mutex<Option<Waker>>;

#[derive(Debug)]
pub struct Inbox {
    pub(super) stream: Stream,
    state: Mutex<State>,
    filled: Condvar,
}

#[derive(Debug, Default)]
struct State {
    /// What the last read gave, until the guest has all of it. No bytes mean the end.
    outcome: Option<Result<VecDeque<u8>>>,
    is_reading: bool,
    listeners: Vec<Weak<Listener>>,
}

impl Inbox {
    pub(super) fn new(stream: Stream) -> Arc<Self> {
        Arc::new(Self { stream, state: Mutex::default(), filled: Condvar::new() })
    }

    /// Waits for up to `limit`. Then it gives how many bytes are at hand, unless a read would have to wait.
    pub(super) fn wait(self: &Arc<Self>, limit: Duration) -> Option<usize> {
        self.filled_within(limit).outcome.as_ref().map(|outcome| outcome.as_ref().map_or(0, VecDeque::len))
    }

    /// Gives nothing if no input comes within `limit`.
    pub(super) fn read(self: &Arc<Self>, buffers: &mut [IoSliceMut<'_>], limit: Duration) -> Option<Result<usize>> {
        let mut state = self.filled_within(limit);
        Some(state.outcome.take()?.and_then(|mut bytes| {
            let count = buffers.iter_mut().map(|buffer| bytes.read(buffer)).sum::<std::io::Result<usize>>()?;
            state.outcome = (!bytes.is_empty()).then_some(Ok(bytes));
            Ok(count)
        }))
    }

    /// Has `listener` woken when the next read ends.
    #[cfg(feature = "wasi-async")]
    pub(super) fn listen(&self, listener: &Arc<Listener>) {
        let (listeners, new) = (&mut lock(&self.state).listeners, Arc::downgrade(listener));
        listeners.retain(|old| old.strong_count() > 0 && !old.ptr_eq(&new));
        listeners.push(new);
    }

    fn filled_within(self: &Arc<Self>, limit: Duration) -> MutexGuard<'_, State> {
        let mut state = lock(&self.state);
        if state.outcome.is_none() && !state.is_reading {
            let inbox = self.clone();
            match thread::Builder::new().name("wager-input".into()).spawn(move || inbox.fill()) {
                Ok(_) => state.is_reading = true,
                Err(error) => state.outcome = Some(Err(error.into())),
            }
        }
        let waited = self.filled.wait_timeout_while(state, limit, |state| state.is_reading);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    fn fill(&self) {
        let mut bytes = vec![0; READ_BYTES];
        let outcome = self.stream.read(&mut bytes).map_err(Errno::from).map(|count| {
            bytes.truncate(count);
            bytes.into()
        });
        let done = State { outcome: Some(outcome), ..State::default() };
        let listeners = std::mem::replace(&mut *lock(&self.state), done).listeners;
        self.filled.notify_all();
        listeners.iter().filter_map(|listener| lock(&*listener.upgrade()?).take()).for_each(Waker::wake);
    }
}
