//! Wakes a thread from a blocking system call once a flag is raised.
//!
//! A write to a terminal or the opening of a named pipe has no timeout, and no non-blocking form that acts the same.
//! So the call is made as it is, and one thread watches the flags of all such calls. Where a flag is raised it sends a
//! signal whose handler does nothing, and the call fails with `EINTR`. It sends the signal again until the call is
//! over, since the first may arrive before the call has begun. Until the flag is raised, nothing disturbs the call.

use super::{Action, Handler, SignalSet};
use crate::sys::fork::{self, Resume, Side};
use crate::sys::system::{ThreadId, spare_signals};
use crate::sys::{Flag, leave_signals_to_the_host};
use libc::c_int;
use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, mem, thread};

/// How late a blocked thread may be woken.
const PERIOD: Duration = Duration::from_millis(5);

struct Watcher {
    /// The threads that are in a call. Each takes itself out before it goes on, so all of them are alive.
    calls: BTreeMap<ThreadId, Arc<dyn Flag>>,
    /// Chosen when the watcher's thread starts.
    signal: Option<c_int>,
    is_idle: bool,
}

impl Watcher {
    const UNSTARTED: Self = Self { calls: BTreeMap::new(), signal: None, is_idle: false };
}

static WATCHER: Mutex<Watcher> = Mutex::new(Watcher::UNSTARTED);
static FIRST_CALL: Condvar = Condvar::new();

fn watcher() -> MutexGuard<'static, Watcher> {
    WATCHER.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `call`. Once `flag` is raised, the system calls in which it blocks fail with `EINTR` or give a short count.
pub(crate) fn with_wakeup<T>(flag: Arc<dyn Flag>, call: impl FnOnce() -> T) -> io::Result<T> {
    let _watched = WatchedCall::begin(flag)?;
    Ok(call())
}

struct WatchedCall {
    thread: ThreadId,
    signal: c_int,
    was_blocked: bool,
    /// The flag of a call that encloses this one.
    outer: Option<Arc<dyn Flag>>,
}

impl WatchedCall {
    fn begin(flag: Arc<dyn Flag>) -> io::Result<Self> {
        fork::pause_with(fork::Stage::Wakeups, pause_for_fork);
        let thread = ThreadId::current();
        let mut watcher = watcher();
        let signal = match watcher.signal {
            Some(signal) => signal,
            None => *watcher.signal.insert(start()?),
        };
        let outer = watcher.calls.insert(thread, flag);
        if mem::take(&mut watcher.is_idle) {
            FIRST_CALL.notify_one();
        }
        drop(watcher);
        Ok(Self { thread, signal, was_blocked: SignalSet::of(&[signal]).unblock().contains(signal), outer })
    }
}

impl Drop for WatchedCall {
    fn drop(&mut self) {
        let flag = match self.outer.take() {
            Some(outer) => watcher().calls.insert(self.thread, outer),
            None => watcher().calls.remove(&self.thread),
        };
        if flag.is_some_and(|flag| flag.is_raised()) {
            // Any system call takes delivery of a signal that is still on its way, which would hit a later wait.
            thread::yield_now();
        }
        if self.was_blocked {
            SignalSet::of(&[self.signal]).block();
        }
    }
}

fn start() -> io::Result<c_int> {
    // `SIGURG` is harmless by default, and few programs have a use for it.
    let mut candidates = [libc::SIGURG].into_iter().chain(spare_signals());
    let signal = candidates.find(|&signal| claim(signal)).ok_or_else(|| io::Error::other("no signal is free"))?;
    thread::Builder::new().name("wager-wakeup".into()).spawn(move || watch(signal))?;
    Ok(signal)
}

/// Installs the handler, unless the process has another for `signal`.
fn claim(signal: c_int) -> bool {
    // Without `SA_RESTART`, so that the signal ends a system call.
    Action::present(signal).is_free_for(Handler::Wakeup) && Action::new(signal, Handler::Wakeup, 0).install()
}

fn watch(signal: c_int) {
    leave_signals_to_the_host();
    loop {
        thread::sleep(PERIOD);
        let mut watcher = watcher();
        for (&thread, _) in watcher.calls.iter().filter(|(_, flag)| flag.is_raised()) {
            thread.send(signal);
        }
        watcher.is_idle = watcher.calls.is_empty();
        drop(FIRST_CALL.wait_while(watcher, |watcher| watcher.is_idle));
    }
}

/// Holds the lock across a `fork`. The child has neither the watcher's thread nor those that it watched.
fn pause_for_fork() -> Resume {
    let mut watcher = watcher();
    Box::new(move |side| {
        if side == Side::Child {
            *watcher = Watcher::UNSTARTED;
        }
    })
}
