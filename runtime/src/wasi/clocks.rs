//! The clocks that a guest reads, which are the system's unless the host brings its own.

use super::{lock, sys};
use std::fmt;
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// The time of day, for [`WasiCtxBuilder::wall_clock`](super::WasiCtxBuilder::wall_clock).
pub trait HostWallClock: Send {
    /// The least step between two readings.
    fn resolution(&self) -> Duration;

    /// The time since 1970 began.
    fn now(&self) -> Duration;
}

/// A clock that never goes back, for [`WasiCtxBuilder::monotonic_clock`](super::WasiCtxBuilder::monotonic_clock).
pub trait HostMonotonicClock: Send {
    /// The least step between two readings, in nanoseconds.
    fn resolution(&self) -> u64;

    /// The nanoseconds since some fixed moment.
    fn now(&self) -> u64;
}

/// The system's time of day.
#[derive(Clone, Copy, Debug, Default)]
pub struct WallClock;

impl WallClock {
    /// The system's time of day.
    pub fn new() -> Self {
        Self
    }
}

impl HostWallClock for WallClock {
    fn resolution(&self) -> Duration {
        sys::clocks::resolution(Clock::Wall)
    }

    fn now(&self) -> Duration {
        sys::clocks::now(Clock::Wall)
    }
}

/// The system's monotonic clock. It counts from when it was made, and so does not tell the host's uptime.
#[derive(Clone, Copy, Debug)]
pub struct MonotonicClock(Instant);

impl MonotonicClock {
    /// A clock that starts now.
    pub fn new() -> Self {
        Self(Instant::now())
    }
}

impl Default for MonotonicClock {
    fn default() -> Self {
        Self::new()
    }
}

impl HostMonotonicClock for MonotonicClock {
    fn resolution(&self) -> u64 {
        nanoseconds(sys::clocks::resolution(Clock::Monotonic))
    }

    fn now(&self) -> u64 {
        // Never zero: Go's runtime takes that for a broken clock.
        nanoseconds(self.0.elapsed()).max(1)
    }
}

/// A boxed [`WallClock`].
pub fn wall_clock() -> Box<dyn HostWallClock + Send> {
    Box::new(WallClock)
}

/// A boxed [`MonotonicClock`] that starts now.
pub fn monotonic_clock() -> Box<dyn HostMonotonicClock + Send> {
    Box::new(MonotonicClock::new())
}

/// One guest's clocks.
#[derive(Default)]
pub struct WasiClocksCtx {
    pub(super) wall: Option<Mutex<Box<dyn HostWallClock>>>,
    pub(super) monotonic: Option<Mutex<Box<dyn HostMonotonicClock>>>,
    system: MonotonicClock,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Clock {
    Wall,
    Monotonic,
    ProcessTime,
    ThreadTime,
}

impl WasiClocksCtx {
    /// What the guest reads on `clock`, in nanoseconds.
    pub(super) fn now(&self, clock: Clock) -> u64 {
        match clock {
            _ if self.is_processor_time(clock) => nanoseconds(sys::clocks::now(clock)),
            Clock::Wall => nanoseconds(self.with_wall(|clock| clock.now())),
            _ => self.with_monotonic(|clock| clock.now()),
        }
    }

    pub(super) fn resolution(&self, clock: Clock) -> u64 {
        match clock {
            _ if self.is_processor_time(clock) => nanoseconds(sys::clocks::resolution(clock)),
            Clock::Wall => nanoseconds(self.with_wall(|clock| clock.resolution())),
            _ => self.with_monotonic(|clock| clock.resolution()),
        }
    }

    /// A host that replaces the monotonic clock means to hide how time passes, which these would give away.
    fn is_processor_time(&self, clock: Clock) -> bool {
        matches!(clock, Clock::ProcessTime | Clock::ThreadTime) && self.monotonic.is_none()
    }

    fn with_wall<T>(&self, read: impl FnOnce(&dyn HostWallClock) -> T) -> T {
        match &self.wall {
            Some(own) => read(&**lock(own)),
            None => read(&WallClock),
        }
    }

    fn with_monotonic<T>(&self, read: impl FnOnce(&dyn HostMonotonicClock) -> T) -> T {
        match &self.monotonic {
            Some(own) => read(&**lock(own)),
            None => read(&self.system),
        }
    }
}

impl fmt::Debug for WasiClocksCtx {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WasiClocksCtx").finish_non_exhaustive()
    }
}

fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}
