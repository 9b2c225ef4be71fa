//! Counts a module's compiles and deopts over a run of any length, for each function, in bounded memory.
//!
//! Time is cut into equal steps. When there are too many, each pair of them becomes one.

use rustc_hash::FxHashMap;
use std::ops::AddAssign;
use std::time::Duration;
use wager_compiler::module::FuncIndex;

pub(crate) const MAX_STEPS: u64 = 256;
const FIRST_STEP_MICROSECONDS: u64 = 25;

#[derive(Clone, Copy, Default)]
pub(crate) struct EventCounts {
    /// With the recompiles.
    pub compiles: u64,
    pub recompiles: u64,
    pub failed_compiles: u64,
    pub deopts: u64,
    pub compile_time: Duration,
}

impl AddAssign for EventCounts {
    fn add_assign(&mut self, other: Self) {
        self.compiles += other.compiles;
        self.recompiles += other.recompiles;
        self.failed_compiles += other.failed_compiles;
        self.deopts += other.deopts;
        self.compile_time += other.compile_time;
    }
}

#[derive(Clone, Default)]
pub(crate) struct Timeline {
    doublings: u32,
    /// By step and function.
    pub counts: FxHashMap<(u64, FuncIndex), EventCounts>,
}

impl Timeline {
    pub fn step_microseconds(&self) -> u64 {
        FIRST_STEP_MICROSECONDS << self.doublings
    }

    /// Makes the steps long enough to reach this time, and gives the one that it is in.
    pub(super) fn reach(&mut self, time: Duration) -> u64 {
        let microseconds = time.as_micros() as u64;
        while microseconds / self.step_microseconds() >= MAX_STEPS {
            self.doublings += 1;
            for ((step, func), counts) in std::mem::take(&mut self.counts) {
                *self.counts.entry((step / 2, func)).or_default() += counts;
            }
        }
        microseconds / self.step_microseconds()
    }

    pub(super) fn add(&mut self, time: Duration, func: FuncIndex, counts: EventCounts) {
        let step = self.reach(time);
        *self.counts.entry((step, func)).or_default() += counts;
    }
}
