//! The part of loading that a compiler's thread does while the guest starts.
//!
//! For a new module it validates the bodies, and hashes them for the cache. For one that has run before, it gets the
//! functions ready that the guest is about to call, and their quick code.

use super::cache::Need;
use super::thresholds::MIN_LATE_VALIDATION_BYTES;
use super::{ModuleCode, cut_off, queue, quick};
use crate::settings::Settings;
use crate::sys::threads;
use crate::vm::Engine;
use std::sync::Weak;
use wager_compiler::module::{ModuleInfo, Validation};

fn has_spare_core(settings: &Settings) -> bool {
    settings.parallel_compilation && !settings.compiles_in_place() && threads::cores() > 1
}

/// Whether that gains time, and no setting would show that an invalid module has run.
pub(super) fn can_validate(engine: &Engine, info: &ModuleInfo) -> bool {
    let settings = engine.settings();
    // A pool's refusal is not to come before the verdict, and Wasmtime's cache is written at once.
    let needs_verdict = engine.pool().is_some() || engine.config().cache.is_some();
    let is_watched = settings.trace || !settings.dump.is_empty() || settings.perf_map || settings.record_events;
    info.code_section.len() >= MIN_LATE_VALIDATION_BYTES && !is_watched && !needs_verdict && has_spare_core(settings)
}

pub(super) fn finish_loading(module: &ModuleCode) {
    let cache = module.cache.as_ref().filter(|_| module.settings().parallel_compilation);
    let prefetches = cache.is_some_and(|cache| cache.has_expected_needs()) && has_spare_core(module.settings());
    if module.source().is_validated() && !prefetches && !cache.is_some_and(|cache| cache.lacks_outline()) {
        return;
    }
    let (source, this) = (module.source().clone(), module.this.clone());
    let chore = move || {
        if !source.is_validated() {
            // One core is the guest's.
            let helpers = Validation::useful_threads(&source.info).min(threads::cores() - 1);
            threads::run_in_parallel("wager-validator", helpers, &|| _ = source.finish_validation());
        }
        if prefetches {
            prefetch(&this);
        }
        if let Some(module) = this.upgrade().filter(|_| source.is_validated()) {
            module.cache.iter().filter(|cache| cache.lacks_outline()).for_each(|cache| _ = cache.outline(&source));
        }
    };
    if !queue::push_chore(Box::new(chore)) {
        // The verdict is kept, and the rest is done when it is needed.
        _ = module.source().finish_validation();
    }
}

/// Ends early if the module is dropped, or its file has changed.
fn prefetch(module: &Weak<ModuleCode>) -> Option<()> {
    let expected = module.upgrade()?.cache.as_ref()?.expected_needs();
    for need in expected {
        let module = module.upgrade()?;
        let is_new = module.cell(need.func()).function().is_none();
        let function = module.called_function(need.func()).ok()?;
        if is_new {
            module.engine().lock_stats().prefetched_functions += 1;
        }
        match need {
            Need::Interpreting(_) => {}
            Need::QuickCode(func) => quick::make_ahead(&module, func, function),
            Need::Compile(key) => cut_off::compile_first(&module, key, function),
        }
    }
    Some(())
}
