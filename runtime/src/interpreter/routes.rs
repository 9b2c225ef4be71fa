//! The two words through which threads find a function's code, and the order in which they change.
//!
//! `tests/publishing.rs` runs this very file under a model checker, with atomics of its own.

use super::{AtomicPtr, AtomicUsize};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Each word is stored with release order and loaded with acquire order, so whoever finds code there finds it whole.
#[derive(Debug)]
pub(super) struct Routes {
    /// For the interpreter.
    pub threaded: AtomicPtr<u32>,
    /// For all others, or zero. Machine code loads it with no order, which `sys::code` makes safe.
    pub machine_code: AtomicUsize,
}

impl Routes {
    pub fn new(untranslated: *mut u32) -> Self {
        Self { threaded: AtomicPtr::new(untranslated), machine_code: AtomicUsize::new(0) }
    }

    #[inline(always)]
    pub fn threaded(&self) -> *const u32 {
        self.threaded.load(Acquire)
    }

    #[inline(always)]
    pub fn machine_code(&self) -> Option<usize> {
        Some(self.machine_code.load(Acquire)).filter(|&code| code != 0)
    }

    /// Does nothing if the function has been compiled in the meantime.
    pub fn set_interpreted(&self, untranslated: *mut u32, code: *mut u32) {
        _ = self.threaded.compare_exchange(untranslated, code, Release, Relaxed);
    }

    pub fn offer_machine_code(&self, code: usize) {
        self.machine_code.store(code, Release);
    }

    /// The code comes first, since the instruction `stop` sends the interpreter to look for it.
    pub fn set_machine_code(&self, code: usize, stop: *mut u32) {
        self.offer_machine_code(code);
        self.announce(stop);
    }

    /// Only once this thread has offered machine code, or has seen it.
    pub fn announce(&self, stop: *mut u32) {
        // A store would do, but the checker cannot order one against the exchange above.
        self.threaded.swap(stop, Release);
    }
}
