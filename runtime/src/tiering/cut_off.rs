//! Keeps a compile that outlasts a short job from blocking the queue in every run.
//!
//! Exit waits for no compile, so such a one would be begun and lost each time, and nothing behind it would get a turn.
//! Instead a spare core begins it at the very start of the next run, which gives it the most time. If that fails too,
//! such tries get rarer, and the runs in between ask for it only once they look long enough.

use super::thresholds::{COMPILE_TICKS, CUT_OFF_DOMINANCE, MIN_CUT_OFF_SIZE};
use super::{ModuleCode, compile};
use crate::exec::{CutOff, History, Progress};
use crate::interpreter::Function;
use crate::vm::lock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use wager_compiler::artifact::UnitKey;

/// Whether the run that comes so many after the cut-off starts with the compile.
pub(super) fn is_turn(runs: u8) -> bool {
    matches!(runs, 1 | 4 | 16 | 64)
}

/// Leaves a mark for a save to find, while a compile runs that is most of what this run has asked of the compiler.
pub(super) fn compile_marked(module: &ModuleCode, key: UnitKey) {
    let Some(cache) = module.cache.as_ref().filter(|cache| cache.is_saved()) else {
        return compile::compile(module, key);
    };
    let function = module.function(key.func);
    let size = u64::from(function.code.instructions);
    let before = cache.compiled_instructions.fetch_add(size, Relaxed);
    let mut history = lock(&function.history);
    let is_marked = size >= MIN_CUT_OFF_SIZE.max(CUT_OFF_DOMINANCE * before) && !history.state(key.osr).specializes;
    if is_marked {
        history.cut_off = Some(CutOff { osr: key.osr, runs: history.cut_off.map_or(0, |it| it.runs) });
    }
    drop(history);
    if is_marked {
        module.reporter.trace(key, format_args!("is being compiled"));
    }
    compile::compile(module, key);
}

/// Does nothing if the guest has asked first, or it is not this run's turn.
pub(super) fn compile_first(module: &ModuleCode, key: UnitKey, function: &Function) {
    let mut history = lock(&function.history);
    let has_turn = history.cut_off.is_some_and(|it| is_turn(it.runs));
    let state = history.state(key.osr);
    // Bets on imported globals need an instance.
    if has_turn && state.progress == Progress::Idle && module.source().info.imported.globals == 0 {
        state.progress = Progress::Requested;
        drop(history);
        compile_marked(module, key);
    }
}

/// Whether this run has yet to last as long as the compile takes.
pub(super) fn is_put_off(module: &ModuleCode, function: &Function, history: &History) -> bool {
    let needed = Duration::from_nanos(COMPILE_TICKS * u64::from(function.code.instructions));
    history.cut_off.is_some_and(|it| it.runs > 0 && !is_turn(it.runs))
        && module.cache.as_ref().is_some_and(|cache| cache.loaded.elapsed() < needed)
}
