//! Makes again, in each run, the bets that the cache may not hold.
//!
//! With a cache, a hot function is first compiled without knowing any value of the guest's. Where its profile was
//! constant, that code *watches* the site instead of betting on it. This is the code that is stored. Once it has run for
//! long enough, in this run or a later one, what it saw goes into the profile, and a *specialized* unit takes its place.
//! That in turn watches the sites that this run has yet to reach. Calls into other instances are counted in the same way,
//! and only the specialized unit inlines them.

use super::ModuleCode;
use super::thresholds::{BASELINE_FACTOR, HOT_TICKS, WATCH_TICKS, WATCH_TICKS_PER_BYTE};
use crate::exec::Unit;
use crate::settings::{Settings, Stress};
use crate::vm::Instance;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use wager_compiler::abi::{self, WatchCell};
use wager_compiler::artifact::WatchedSite;
use wager_compiler::module::Kind;
use wager_compiler::profile::{Observed, object_in_global};

/// What has passed a site, as its profile would have recorded it.
fn observed(cell: &WatchCell, kind: Kind, instance: &Instance) -> Observed<u128> {
    let read = |[low, high]: &[AtomicU64; 2]| u128::from(low.load(Relaxed)) | u128::from(high.load(Relaxed)) << 64;
    let set_bits = read(&cell.set_bits);
    let clear_bits = read(&cell.clear_bits);
    let one = |value| Observed::One { value, samples: 1 };
    if set_bits | clear_bits == 0 {
        Observed::Uninitialized
    } else if set_bits & clear_bits != 0 {
        Observed::Generic
    } else if kind == Kind::Gc && abi::is_object(set_bits as u32) {
        instance.global_holding(set_bits as u32).map_or(Observed::Generic, |global| one(object_in_global(global)))
    } else {
        one(set_bits)
    }
}

/// The work after which a unit of this size is specialized, or a baseline one is profiled.
pub(super) fn watch_limit(settings: &Settings, bytes: usize, is_baseline: bool) -> u64 {
    let factor = if is_baseline { BASELINE_FACTOR } else { 1 };
    if settings.stress.contains(&Stress::TierUp) {
        1
    } else if settings.compiles_in_place() {
        factor * HOT_TICKS
    } else {
        factor * (WATCH_TICKS + WATCH_TICKS_PER_BYTE * bytes as u64)
    }
}

/// Moves what the unit has seen into the profiles, and says whether there may still be something to bet on.
pub(super) fn record_watched(module: &ModuleCode, unit: &Unit, instance: &Instance) -> bool {
    let mut is_any_constant = false;
    for (&WatchedSite { func, site, kind }, cell) in unit.artifact.watched.iter().zip(&unit.watch.cells) {
        if module.source().fetch_body(func).is_ok() {
            let seen = observed(cell, kind, instance);
            is_any_constant |= module.function(func).code.widen_value(module, site, seen) != Observed::Generic;
        }
    }
    is_any_constant
}
