//! `wasi:clocks`: the time of day, the monotonic clock, and waiting.

use super::link::{ASYNC, Task, concurrent};
use crate::Result;
use crate::component::{ComponentType, Lift, Linker, Lower};
use crate::wasi::WasiView;
use crate::wasi::background::sleep;
use crate::wasi::clocks::Clock;
use crate::wasi::host::filesystem::types::Time;
use crate::wasi::host::link::{Call, Nothing, Reach, functions};
use std::time::Duration;

#[derive(Clone, Copy, ComponentType, Lift, Lower)]
#[component(record)]
pub(super) struct Instant {
    seconds: i64,
    nanoseconds: u32,
}

impl Time for Instant {
    fn from_nanoseconds(count: u64) -> Self {
        let time = Duration::from_nanos(count);
        Self { seconds: time.as_secs() as i64, nanoseconds: time.subsec_nanos() }
    }

    fn parts(self) -> (i128, u32) {
        (self.seconds.into(), self.nanoseconds)
    }
}

pub(super) fn define<T: WasiView>(linker: &mut Linker<T>) -> Result<()> {
    linker.instance("wasi:clocks/types@0.3.0")?;
    functions! { linker.instance("wasi:clocks/system-clock@0.3.0")?;
        "now" => system_now();
        "get-resolution" => system_resolution();
    }
    let mut interface = linker.instance("wasi:clocks/monotonic-clock@0.3.0")?;
    functions! { interface;
        "now" => now();
        "get-resolution" => resolution();
    }
    concurrent! { interface;
        "wait-until" => wait_until(when).await;
        "wait-for" => wait_for(duration).await;
    }
    Ok(())
}

fn system_now(call: &mut Call<'_>) -> Result<Instant> {
    Ok(Instant::from_nanoseconds(call.ctx.clocks.now(Clock::Wall)))
}

fn system_resolution(call: &mut Call<'_>) -> Result<u64> {
    Ok(call.ctx.clocks.resolution(Clock::Wall))
}

fn now(call: &mut Call<'_>) -> Result<u64> {
    Ok(call.ctx.clocks.now(Clock::Monotonic))
}

fn resolution(call: &mut Call<'_>) -> Result<u64> {
    Ok(call.ctx.clocks.resolution(Clock::Monotonic))
}

/// The guest's clock is read once, and the difference is waited in real time.
async fn wait_until(task: &mut Task<'_>, when: u64) -> Result<Nothing> {
    let now = task.with(|view| view.ctx.clocks.now(Clock::Monotonic));
    wait_for(task, when.saturating_sub(now)).await
}

async fn wait_for(_: &mut Task<'_>, duration: u64) -> Result<Nothing> {
    if duration > 0 {
        sleep(Duration::from_nanos(duration))?.await;
    }
    Ok(Nothing)
}
