//! The part of loading that other threads do while the guest starts: validating its bodies, and hashing them for the cache.

use super::cache::ModuleCache;
use super::thresholds::MIN_LATE_VALIDATION_BYTES;
use crate::settings::Settings;
use crate::sys::fork::without_fork;
use crate::sys::{leave_signals_to_the_host, threads};
use crate::vm::ModuleSource;
use std::sync::Arc;
use wager_compiler::module::{ModuleInfo, Validation};

/// Whether that gains time, and no setting would show that an invalid module has run.
pub(super) fn can_validate(settings: &Settings, info: &ModuleInfo) -> bool {
    let is_watched = settings.trace || !settings.dump.is_empty() || settings.perf_map || settings.record_events;
    info.code_section.len() >= MIN_LATE_VALIDATION_BYTES
        && settings.parallel_compilation
        && !settings.compiles_in_place()
        && !is_watched
        && threads::cores() > 1
}

pub(super) fn finish_loading(source: &Arc<ModuleSource>, cache: Option<&ModuleCache>) {
    let outlining = cache.and_then(ModuleCache::outlining);
    if source.is_validated() && outlining.is_none() {
        return;
    }
    let shared = source.clone();
    let work = move || {
        if !shared.is_validated() {
            // One core is the guest's.
            let helpers = Validation::useful_threads(&shared.info).min(threads::cores() - 1);
            threads::run_in_parallel("wager-validator", helpers, &|| _ = shared.finish_validation());
        }
        outlining.filter(|_| shared.is_validated()).into_iter().for_each(|outline| outline(&shared));
    };
    let thread = threads::spawn("wager-loader", || {
        leave_signals_to_the_host();
        without_fork(work)
    });
    if thread.is_err() {
        // The verdict is kept.
        _ = source.finish_validation();
    }
}
