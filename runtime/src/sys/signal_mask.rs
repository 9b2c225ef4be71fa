//! The signals that a thread has blocked.

use libc::c_int;
use std::{mem, ptr};

/// The signals that an instruction raises. If it raises one that is blocked, the system ends the process.
pub(super) const FAULTS: [c_int; 4] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE];

/// All methods are safe to call in a signal handler.
#[derive(Clone, Copy)]
pub(super) struct SignalSet(pub libc::sigset_t);

impl SignalSet {
    pub fn of(signals: &[c_int]) -> Self {
        // SAFETY: zeros are the empty set.
        signals.iter().copied().fold(Self(unsafe { mem::zeroed() }), Self::with)
    }

    pub fn with(mut self, signal: c_int) -> Self {
        // SAFETY: the set is initialized. The library refuses a number that is not a signal for programs to use.
        unsafe { libc::sigaddset(&mut self.0, signal) };
        self
    }

    pub fn contains(&self, signal: c_int) -> bool {
        // SAFETY: the set is initialized.
        unsafe { libc::sigismember(&self.0, signal) == 1 }
    }

    /// Gives what this thread had blocked before.
    pub fn block(&self) -> Self {
        self.apply(libc::SIG_BLOCK)
    }

    /// Gives what this thread had blocked before.
    pub fn unblock(&self) -> Self {
        self.apply(libc::SIG_UNBLOCK)
    }

    fn apply(&self, how: c_int) -> Self {
        let mut before = Self::of(&[]);
        // SAFETY: both sets are initialized.
        unsafe { libc::pthread_sigmask(how, &self.0, &mut before.0) };
        before
    }

    /// Takes one of these signals, which are blocked, if it is waiting to be delivered.
    pub fn discard_pending(&self) {
        // SAFETY: the set and the timeout are initialized, and the details are not asked for.
        unsafe { libc::sigtimedwait(&self.0, ptr::null_mut(), &libc::timespec { tv_sec: 0, tv_nsec: 0 }) };
    }
}

/// For a helper thread. A signal for the process must go to the host's threads, one of which may be waiting for it.
pub(crate) fn leave_signals_to_the_host() {
    let is_the_hosts = |signal: &c_int| !FAULTS.contains(signal) && *signal != libc::SIGPROF;
    (1..=libc::SIGRTMAX()).filter(is_the_hosts).fold(SignalSet::of(&[]), SignalSet::with).block();
}
