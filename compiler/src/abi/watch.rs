//! What a unit that watches values shares with the runtime. `graph/build/watch.rs` says why it does.

use std::sync::atomic::{AtomicU64, AtomicUsize};

/// The bytes before a unit's code, which hold the address of its [`WatchHeader`].
pub const UNIT_PREFIX_BYTES: usize = size_of::<usize>();

/// Threads race on these words. That can spoil a hint, but the guard decides.
#[repr(C)]
#[derive(Debug)]
pub struct WatchHeader {
    /// An estimate of the work that bets would have served. Only the code writes it.
    pub work: AtomicU64,
    /// The code leaves once `work` has reached this. Only the runtime writes it, so no store of the code can undo that.
    pub limit: AtomicU64,
    /// The address of a [`WatchCell`] for each of [`crate::artifact::Artifact::watched`].
    pub cells: usize,
    /// The address of the [`super::Gate`] of the unit's dispatch loop, or of one that stays closed. It is stored with
    /// release order, and the code reads the gate through it, a dependency that even Arm keeps in order.
    pub gate: AtomicUsize,
}

/// The values that have passed a site, low word first. If no bit was both set and clear, there has been only one.
#[repr(C)]
#[derive(Debug, Default)]
pub struct WatchCell {
    pub set_bits: [AtomicU64; 2],
    /// A GC reference changes when its object moves. So `set_bits` holds just the latest, and this only that there was one.
    pub clear_bits: [AtomicU64; 2],
}
