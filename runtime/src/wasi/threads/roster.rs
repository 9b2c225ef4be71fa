//! Which of a program's threads are alive, and what has ended the program. The first to end it decides.

use crate::Error;
use crate::wasi::lock;
use std::collections::BTreeSet;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

/// A guest keeps flags in the bits above a thread's number.
const LAST_ID: u32 = 0x1fff_ffff;

/// A thread's exit or trap, or the panic of a host function.
pub(super) type Failure = std::thread::Result<Error>;

pub(super) struct Roster {
    most: usize,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    alive: BTreeSet<u32>,
    latest_id: u32,
    is_closed: bool,
    /// Whether a thread has ended the program, and has yet to say how.
    awaits_failure: bool,
    failure: Option<Failure>,
}

/// A thread's place, which is given up when this is dropped.
pub(super) struct Place {
    roster: Arc<Roster>,
    pub id: u32,
}

impl Roster {
    pub fn new(most: usize) -> Self {
        Self { most: most.min(LAST_ID as usize), state: Mutex::default(), changed: Condvar::new() }
    }

    /// Nothing if the program has ended, or has as many threads as it may.
    pub fn admit(self: &Arc<Self>) -> Option<Place> {
        let state = &mut *lock(&self.state);
        if state.is_closed || state.alive.len() >= self.most {
            return None;
        }
        loop {
            state.latest_id = state.latest_id % LAST_ID + 1;
            if state.alive.insert(state.latest_id) {
                return Some(Place { roster: self.clone(), id: state.latest_id });
            }
        }
    }

    /// Ends the program for the main thread, and tells whether it was still running.
    pub fn close(&self) -> bool {
        !std::mem::replace(&mut lock(&self.state).is_closed, true)
    }

    /// Ends the program for another thread, unless it has ended. Only then is `failure` called.
    pub fn fail(&self, failure: impl FnOnce() -> Failure) {
        let mut state = lock(&self.state);
        if std::mem::replace(&mut state.is_closed, true) {
            return;
        }
        state.awaits_failure = true;
        drop(state);
        let failure = failure();
        let mut state = lock(&self.state);
        state.awaits_failure = false;
        state.failure = Some(failure);
        self.changed.notify_all();
    }

    /// Waits for the failure if there is to be one, and perhaps for the end of every thread.
    pub fn wait(&self, for_all: bool) -> Option<Failure> {
        let is_busy = |state: &mut State| state.awaits_failure || (for_all && !state.alive.is_empty());
        self.changed.wait_while(lock(&self.state), is_busy).unwrap_or_else(PoisonError::into_inner).failure.take()
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        lock(&self.roster.state).alive.remove(&self.id);
        self.roster.changed.notify_all();
    }
}
