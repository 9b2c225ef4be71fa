//! `wasi:clocks`: the time of day, the monotonic clock, and timers.

use super::link::{Call, functions};
use super::poll::{DynPollable, subscribe};
use crate::Result;
use crate::component::{ComponentType, Lift, Linker, Lower, Resource};
use crate::wasi::WasiView;
use crate::wasi::clocks::Clock;
use crate::wasi::p2::condition::{Condition, pollable};
use std::time::{Duration, Instant};

#[derive(Clone, Copy, ComponentType, Lift, Lower)]
#[component(record)]
pub(super) struct Datetime {
    pub seconds: u64,
    pub nanoseconds: u32,
}

impl Datetime {
    pub fn from_nanoseconds(count: u64) -> Self {
        let time = Duration::from_nanos(count);
        Self { seconds: time.as_secs(), nanoseconds: time.subsec_nanos() }
    }
}

/// Without a time if it is too far off for the system's clock.
struct Timer(Option<Instant>);

pollable!(Timer, |this| Condition::After(this.0));

pub(super) fn define<T: WasiView, const ASYNC: bool>(linker: &mut Linker<T>) -> Result<()> {
    functions! { linker.instance("wasi:clocks/wall-clock@0.2.12")?;
        "now" => wall_now();
        "resolution" => wall_resolution();
    }
    functions! { linker.instance("wasi:clocks/monotonic-clock@0.2.12")?;
        "now" => now();
        "resolution" => resolution();
        "subscribe-instant" => subscribe_instant(when);
        "subscribe-duration" => subscribe_duration(duration);
    }
    Ok(())
}

fn wall_now(call: &mut Call<'_>) -> Result<Datetime> {
    Ok(Datetime::from_nanoseconds(call.ctx.clocks.now(Clock::Wall)))
}

fn wall_resolution(call: &mut Call<'_>) -> Result<Datetime> {
    Ok(Datetime::from_nanoseconds(call.ctx.clocks.resolution(Clock::Wall)))
}

fn now(call: &mut Call<'_>) -> Result<u64> {
    Ok(call.ctx.clocks.now(Clock::Monotonic))
}

fn resolution(call: &mut Call<'_>) -> Result<u64> {
    Ok(call.ctx.clocks.resolution(Clock::Monotonic))
}

/// The guest's clock is read once, and the difference is waited in real time.
fn subscribe_instant(call: &mut Call<'_>, when: u64) -> Result<Resource<DynPollable>> {
    let duration = when.saturating_sub(now(call)?);
    subscribe_duration(call, duration)
}

fn subscribe_duration(call: &mut Call<'_>, duration: u64) -> Result<Resource<DynPollable>> {
    let timer = call.table.push(Timer(Instant::now().checked_add(Duration::from_nanos(duration))))?;
    subscribe(call.table, timer)
}
