//! Chooses the profiles that a save writes, and takes them.

use super::records::ProfileRecord;
use crate::exec::Progress;
use crate::interpreter::{Function, FunctionCell};
use crate::settings::{Stress, Tier};
use crate::tiering::policy::hot_ticks;
use crate::tiering::thresholds::{MIN_SAVED_TICKS, RESAVING_FACTOR};
use crate::tiering::{ModuleCode, queue};
use crate::vm::lock;
use std::sync::atomic::Ordering::Relaxed;
use wager_compiler::module::FuncIndex;

/// Adding up counts makes colder functions hot, which is of no use while hotter ones wait for the compiler. Taking
/// thousands of profiles is a tenth of a short job, so a module that has an entry then adds only those with news.
pub(super) fn worth_saving(module: &ModuleCode, has_entry: bool) -> impl Iterator<Item = (FuncIndex, ProfileRecord)> {
    let takes_all = !has_entry || !queue::is_behind(module.settings());
    let take = move |cell: &FunctionCell| {
        let function = cell.function().filter(|function| takes_all || has_news(module, function))?;
        Some((cell.func, profile_record(module, function).filter(|record| *record != ProfileRecord::default())?))
    };
    let cells = if module.settings().tier == Tier::Tiered { module.cells() } else { &[] };
    cells.iter().filter_map(take)
}

fn has_news(module: &ModuleCode, function: &Function) -> bool {
    let history = lock(&function.history);
    let is_queued = history.states().any(|(_, state)| state.progress == Progress::Requested);
    function.ticks.load(Relaxed) >= RESAVING_FACTOR * function.stored_ticks.max(MIN_SAVED_TICKS)
        || is_queued && function.stored_ticks < hot_ticks(module.settings(), function, 0)
        || history.cut_off.is_some()
        || !history.failed_bets.is_empty()
        || history.units().next().is_some()
}

pub(super) fn profile_record(module: &ModuleCode, function: &Function) -> Option<ProfileRecord> {
    let ticks = function.ticks.load(Relaxed) + function.code.unreported_ticks(module);
    let history = lock(&function.history);
    if ticks < MIN_SAVED_TICKS && !module.settings().stress.contains(&Stress::TierUp) && history.failed_bets.is_empty()
    {
        return None;
    }
    let deoptimized = history.units().filter(|unit| unit.has_deoptimized.load(Relaxed));
    Some(ProfileRecord {
        ticks,
        cells: function.code.snapshot(module),
        failed_bets: history.failed_bets.clone(),
        deoptimized: deoptimized.map(|unit| unit.key.osr).collect(),
        cut_off: history.cut_off,
    })
}
