//! The counters by which the tiering policy learns that a function or a loop is hot.

use wager_compiler::profile::Count;

/// Counts the runs of a function's entry or a loop's header, and stops for the tiering policy now and then.
#[repr(C)]
pub(crate) struct Counter {
    pub runs: Count,
    /// The count at which to stop next.
    due: Count,
    /// The count at the last stop.
    reported: Count,
    /// The estimated instructions for one run.
    pub(super) weight: Count,
}

impl Counter {
    /// The most ticks that a run is assumed to take. A large body is mostly paths that one run does not take.
    pub(super) const MAX_ESTIMATE: u32 = 64;

    pub(super) const DUE_OFFSET: u32 = std::mem::offset_of!(Self, due) as u32;

    /// Gives the ticks since the last report, and makes the next one due in about `interval` ticks.
    pub fn report(&self, interval: u32) -> u64 {
        let runs = self.runs.get();
        let ticks = self.unreported_ticks();
        self.reported.set(runs);
        self.due.set(runs.wrapping_add((interval / self.weight.get()).max(1)));
        ticks
    }

    pub fn unreported_ticks(&self) -> u64 {
        // Threads that race can move the count backwards.
        (self.runs.get().wrapping_sub(self.reported.get()) as i32).max(0) as u64 * u64::from(self.weight.get())
    }

    /// Corrects the estimate for a run, if `ticks` for all the runs so far show it to be far too low. Gives the ticks
    /// that have been missed.
    pub fn reweigh(&self, ticks: u64, least_factor: u32) -> u64 {
        let (runs, weight) = (u64::from(self.runs.get().max(1)), u64::from(self.weight.get()));
        let measured = (ticks / runs).min(u32::MAX.into());
        if measured < weight * u64::from(least_factor) {
            return 0;
        }
        self.weight.set(measured as u32);
        (measured - weight) * runs
    }

    /// Whether the body is so large that the estimate for a run may be far too low.
    pub fn has_large_body(&self) -> bool {
        self.weight.get() >= Self::MAX_ESTIMATE
    }

    /// Whether the next report is the first since the runs reached this count.
    pub fn has_just_reached(&self, runs: u32) -> bool {
        (self.reported.get().saturating_add(1)..=self.runs.get()).contains(&runs)
    }

    pub fn make_due_within(&self, runs: u32) {
        if self.due.get().wrapping_sub(self.runs.get()) > runs {
            self.due.set(self.runs.get().wrapping_add(runs));
        }
    }

    pub fn restart_at(&self, runs: u32) {
        [&self.runs, &self.due, &self.reported].into_iter().for_each(|count| count.set(runs));
    }

    /// Counts a run that began in machine code.
    pub fn add_run(&self) {
        self.runs.increment();
    }

    /// Counts a run, and tells whether a report is due.
    #[inline(always)]
    pub(super) fn tick(&self) -> bool {
        self.runs.increment().wrapping_sub(self.due.get()) as i32 >= 0
    }
}
