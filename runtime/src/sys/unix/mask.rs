//! The signals that a thread has blocked, and the hooks around a `fork`.

use libc::c_int;
use std::mem;

/// All methods are safe to call in a signal handler.
#[derive(Clone, Copy)]
pub(in crate::sys) struct SignalSet(pub libc::sigset_t);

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

    /// Takes the signal, which is blocked, if it is waiting to be delivered.
    #[cfg(not(target_vendor = "apple"))]
    pub fn discard_pending(signal: c_int) {
        // SAFETY: the set and the timeout are initialized, and the details are not asked for.
        unsafe { libc::sigtimedwait(&Self::of(&[signal]).0, std::ptr::null_mut(), &mem::zeroed()) };
    }

    /// The same where a wait has no timeout. There a pending signal belongs to one thread, so no other can take it first.
    #[cfg(target_vendor = "apple")]
    pub fn discard_pending(signal: c_int) {
        let mut pending = Self::of(&[]);
        // SAFETY: the sets are initialized, and the calls write only `pending` and a number.
        unsafe {
            if libc::sigpending(&mut pending.0) == 0 && pending.contains(signal) {
                libc::sigwait(&Self::of(&[signal]).0, &mut 0);
            }
        }
    }
}

/// Has the C library call these around each `fork` from now on.
pub(in crate::sys) fn around_forks(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) {
    // SAFETY: the functions are safe to call, and the library forgets them if the object that holds them is unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}
