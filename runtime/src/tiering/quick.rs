//! Decides when a function gets quick code. The guest's own thread makes it, which takes less time than asking another.

use super::ModuleCode;
use super::events::Event;
use super::thresholds::{
    MAX_QUICK_VERSIONS, QUICK_BACKOFF, QUICK_GROWTH_PERCENT, QUICK_TICKS, QUICK_TICKS_PER_INSTRUCTION,
};
use crate::exec::Work;
use crate::interpreter::{Coverage, Function, ThreadedCode};
use crate::settings::{Settings, Stress};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use wager_compiler::module::FuncIndex;

const NEVER: u64 = u64::MAX;

/// The work in one run that earns a function its first quick code.
pub(super) fn first_due(settings: &Settings, code: &ThreadedCode) -> u64 {
    if settings.stress.is_empty() {
        QUICK_TICKS + QUICK_TICKS_PER_INSTRUCTION * u64::from(code.instructions)
    } else {
        0
    }
}

/// Comes after each report of one of the function's counters. `ticks` are the function's in all.
#[inline]
pub(super) fn consider(module: &ModuleCode, func: FuncIndex, function: &Function, ticks: u64) {
    let due = function.quick_due.load(Relaxed);
    if ticks >= due && function.quick_due.compare_exchange(due, NEVER, Acquire, Relaxed).is_ok() {
        function.quick_due.store(add_version(module, func, &function.code, ticks), Release);
    }
}

/// Gives the ticks at which to see whether the function has come to run more of its code.
#[cold]
fn add_version(module: &ModuleCode, func: FuncIndex, code: &ThreadedCode, ticks: u64) -> u64 {
    let (settings, versions) = (module.settings(), code.quick_versions());
    if versions == MAX_QUICK_VERSIONS || !settings.may_compile(func) {
        return NEVER;
    }
    let is_whole = settings.stress.contains(&Stress::Quick);
    let demands = (if is_whole { Coverage::All } else { Coverage::Seen }, QUICK_GROWTH_PERCENT);
    if let Some(addresses) = Work::Compile.of(|| code.add_quick_code(module, demands, || module.linker.quick_space())) {
        module.reporter.report(Event::QuickCode { func, start: addresses.start, bytes: addresses.len() });
    }
    if is_whole { NEVER } else { ticks + ticks.max(QUICK_BACKOFF * first_due(settings, code)) }
}
