//! What a dispatch loop's generic code and its regions share with the runtime. `graph/build/gate.rs` says how they use it.

use std::sync::atomic::{AtomicU32, AtomicUsize};

/// Powers of two. A position's place in each table is its key modulo the size.
pub const GATE_SLOTS: usize = 2048;
pub const FILTER_SLOTS: usize = 256;

/// The units that take over a frame at a dispatch loop's header. Each starts as a loop's unit does.
///
/// Threads race on these words. A region checks the key that it is entered with, so any mix of old and new is safe.
#[repr(C)]
#[derive(Debug)]
pub struct Gate {
    /// Set before any region is compiled, and never cleared. Only a region's code reads it, and no processor can run
    /// that load before the instruction has been written. So a plain load finds it set, on Arm too.
    pub generic: AtomicUsize,
    pub keys: [AtomicU32; GATE_SLOTS],
    /// The region that has an entry for each key, or zero. Its code is ready for all threads before it is stored here.
    pub regions: [AtomicUsize; GATE_SLOTS],
}

impl Gate {
    pub const fn closed() -> Self {
        Self {
            generic: AtomicUsize::new(0),
            keys: [const { AtomicU32::new(0) }; GATE_SLOTS],
            regions: [const { AtomicUsize::new(0) }; GATE_SLOTS],
        }
    }
}

/// An instance's own part, which generic code reads at each dispatch. It leaves its fast path if the countdown or the
/// key's word of the filter is negative.
#[repr(C)]
#[derive(Debug)]
pub struct DispatchCells {
    /// The dispatches until the next sample.
    pub countdown: i32,
    /// An estimate of the dispatches that regions have done without, since the runtime last looked.
    pub spared: u64,
    /// Negative where some gate may have an entry.
    pub filter: [i32; FILTER_SLOTS],
}

impl Default for DispatchCells {
    fn default() -> Self {
        Self { countdown: 0, spared: 0, filter: [0; FILTER_SLOTS] }
    }
}
