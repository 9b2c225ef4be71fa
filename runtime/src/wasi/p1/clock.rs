//! The four clocks.

use super::Call;
use crate::wasi::clocks::Clock;
use crate::wasi::failure::Outcome;
use crate::wasi::sys::Errno;

pub(super) fn decode(clock: u32) -> Outcome<Clock> {
    match clock {
        0 => Ok(Clock::Wall),
        1 => Ok(Clock::Monotonic),
        2 => Ok(Clock::ProcessTime),
        3 => Ok(Clock::ThreadTime),
        _ => Err(Errno::INVAL.into()),
    }
}

impl Call<'_> {
    pub(super) fn clock_res_get(&mut self, clock: u32, result: u32) -> Outcome {
        self.memory.write_words(result, [self.wasi.granted.clocks.resolution(decode(clock)?)])
    }

    pub(super) fn clock_time_get(&mut self, clock: u32, _precision: u64, result: u32) -> Outcome {
        let clock = match decode(clock)? {
            // An async call moves between threads, so the time of one thread could go back.
            Clock::ThreadTime if self.waiter.is_async() => Clock::ProcessTime,
            clock => clock,
        };
        self.memory.write_words(result, [self.wasi.granted.clocks.now(clock)])
    }
}
