//! A count of how often something ran.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Wraps around, and is not updated atomically: a locked instruction would cost more than the rest of a handler.
///
/// Threads see counts in no order, and on Arm a cell of several may mix old words with new. That can spoil a bet, but
/// never a result: a guard checks each value, and an index from a profile is checked before it is used.
#[repr(transparent)]
#[derive(Debug, Default)]
pub struct Count(AtomicU32);

impl Count {
    #[inline(always)]
    pub fn get(&self) -> u32 {
        self.0.load(Relaxed)
    }

    #[inline(always)]
    pub fn set(&self, count: u32) {
        self.0.store(count, Relaxed);
    }

    #[inline(always)]
    pub fn increment(&self) -> u32 {
        let count = self.get().wrapping_add(1);
        self.set(count);
        count
    }
}
