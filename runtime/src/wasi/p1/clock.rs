//! The four clocks.

use super::{Call, WasiP1Ctx};
use crate::wasi::abi::timestamp;
use crate::wasi::failure::Outcome;
use rustix::io::Errno;
use rustix::time::ClockId;

pub(super) fn decode(clock: u32) -> Outcome<ClockId> {
    match clock {
        0 => Ok(ClockId::Realtime),
        1 => Ok(ClockId::Monotonic),
        2 => Ok(ClockId::ProcessCPUTime),
        3 => Ok(ClockId::ThreadCPUTime),
        _ => Err(Errno::INVAL.into()),
    }
}

impl WasiP1Ctx {
    /// What the guest reads on `clock`, in nanoseconds.
    pub(super) fn now(&self, clock: ClockId) -> u64 {
        if clock == ClockId::Monotonic {
            // Never zero: Go's runtime takes that for a broken clock.
            return (self.started.elapsed().as_nanos() as u64).max(1);
        }
        let now = rustix::time::clock_gettime(clock);
        timestamp(now.tv_sec, now.tv_nsec)
    }
}

impl Call<'_> {
    pub(super) fn clock_res_get(&mut self, clock: u32, result: u32) -> Outcome {
        let resolution = rustix::time::clock_getres(decode(clock)?);
        self.memory.write_words(result, [timestamp(resolution.tv_sec, resolution.tv_nsec)])
    }

    pub(super) fn clock_time_get(&mut self, clock: u32, _precision: u64, result: u32) -> Outcome {
        self.memory.write_words(result, [self.wasi.now(decode(clock)?)])
    }
}
