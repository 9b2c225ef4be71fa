//! The system's clocks.

use crate::wasi::clocks::Clock;
use cpu_time::{ProcessTime, ThreadTime};
use std::sync::LazyLock;
use std::time::{Duration, Instant, UNIX_EPOCH};

/// The unit in which Windows counts time.
const INTERVAL: Duration = Duration::from_nanos(100);

/// Processor time is charged at each tick of the scheduler, of which there are 64 in a second.
const TICK: Duration = Duration::from_micros(15_625);

pub fn now(clock: Clock) -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    match clock {
        Clock::Wall => UNIX_EPOCH.elapsed().unwrap_or_default(),
        Clock::Monotonic => START.elapsed(),
        Clock::ProcessTime => ProcessTime::try_now().map(|time| time.as_duration()).unwrap_or_default(),
        Clock::ThreadTime => ThreadTime::try_now().map(|time| time.as_duration()).unwrap_or_default(),
    }
}

pub fn resolution(clock: Clock) -> Duration {
    match clock {
        Clock::Wall | Clock::Monotonic => INTERVAL,
        Clock::ProcessTime | Clock::ThreadTime => TICK,
    }
}
