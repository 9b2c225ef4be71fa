//! Decides when a function gets quick code. The guest's own thread makes it, which takes less time than asking another,
//! unless the last run has shown that it will be needed.

use super::ModuleCode;
use super::cache::Need;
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
        function.quick_due.store(on_due(module, func, function, (due, ticks)), Release);
    }
}

/// Makes the first version from the stored profile. The function still has to earn it, for this run to note the need.
pub(super) fn make_ahead(module: &ModuleCode, func: FuncIndex, function: &Function) {
    let due = function.stored_ticks + first_due(module.settings(), &function.code);
    if function.stored_ticks > 0 && function.quick_due.compare_exchange(due, NEVER, Acquire, Relaxed).is_ok() {
        add_version(module, func, &function.code);
        function.quick_due.store(due, Release);
    }
}

/// Gives the ticks at which to see whether the function has come to run more of its code.
#[cold]
fn on_due(module: &ModuleCode, func: FuncIndex, function: &Function, (due, ticks): (u64, u64)) -> u64 {
    let (settings, code) = (module.settings(), &function.code);
    let (first, versions) = (first_due(settings, code), code.quick_versions());
    if versions == MAX_QUICK_VERSIONS || !settings.may_compile(func) {
        return NEVER;
    }
    let is_first = due == function.stored_ticks + first;
    if is_first {
        module.cache.iter().for_each(|cache| cache.note(Need::QuickCode(func)));
    }
    if is_first && versions > 0 {
        // The version that was made ahead knows only the ways of earlier jobs.
        return ticks + QUICK_BACKOFF * first;
    }
    add_version(module, func, code);
    if settings.stress.contains(&Stress::Quick) { NEVER } else { ticks + ticks.max(QUICK_BACKOFF * first) }
}

fn add_version(module: &ModuleCode, func: FuncIndex, code: &ThreadedCode) {
    let coverage = if module.settings().stress.contains(&Stress::Quick) { Coverage::All } else { Coverage::Seen };
    let demands = (coverage, QUICK_GROWTH_PERCENT);
    if let Some(addresses) = Work::Compile.of(|| code.add_quick_code(module, demands, || module.linker.quick_space())) {
        module.reporter.report(Event::QuickCode { func, start: addresses.start, bytes: addresses.len() });
    }
}
