//! The system's clocks.

use crate::wasi::clocks::Clock;
use rustix::time::{ClockId, Timespec};
use std::time::Duration;

pub fn now(clock: Clock) -> Duration {
    duration(rustix::time::clock_gettime(id(clock)))
}

pub fn resolution(clock: Clock) -> Duration {
    duration(rustix::time::clock_getres(id(clock)))
}

fn id(clock: Clock) -> ClockId {
    match clock {
        Clock::Wall => ClockId::Realtime,
        Clock::Monotonic => ClockId::Monotonic,
        Clock::ProcessTime => ClockId::ProcessCPUTime,
        Clock::ThreadTime => ClockId::ThreadCPUTime,
    }
}

/// A time before 1970 counts as zero.
fn duration(time: Timespec) -> Duration {
    time.try_into().unwrap_or_default()
}
