//! Compiles that someone waits for: a whole module ahead of its use, and code that a frame cannot do without.

use super::{ModuleCode, compile};
use crate::exec::Progress;
use crate::interpreter::Counter;
use crate::settings::Tier;
use crate::sys::with_standard_floats;
use crate::vm::lock;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;
use wager_compiler::artifact::UnitKey;
use wager_compiler::module::FuncIndex;

/// How long a guest that waits for another thread's compile goes without a look at its deadline.
const NAP: Duration = Duration::from_millis(1);

/// Tells `progress` how many functions have been dealt with, and how many there are.
pub(crate) fn compile_all(module: &ModuleCode, progress: impl FnMut(usize, usize) + Send) -> anyhow::Result<()> {
    module.source().finish_validation()?;
    if module.settings().tier == Tier::Interpreter {
        return Ok(());
    }
    if let Some(cache) = &module.cache {
        cache.is_filled.store(true, Relaxed);
    }
    let progress = Mutex::new((0, progress));
    for_each_function(module, |func| {
        with_standard_floats(|| compile_if_missing(module, func));
        let (done, progress) = &mut *lock(&progress);
        *done += 1;
        progress(*done, module.cells().len());
    });
    let mut left_out = module.cells().iter().filter(|cell| cell.machine_code().is_none());
    left_out.try_for_each(|cell| module.source().fetch_body(cell.func))
}

/// Shares the module's functions out among all cores.
pub(super) fn for_each_function(module: &ModuleCode, work: impl Fn(FuncIndex) + Sync) {
    let mut funcs: Vec<_> = module.cells().iter().map(|cell| cell.func).collect();
    // The largest go first, so that no core is left with one of them at the end.
    funcs.sort_by_key(|&func| std::cmp::Reverse(module.source().info.funcs[func].body.len()));
    let next = AtomicUsize::new(0);
    module.settings().workers()("wager-compiler", funcs.len(), &|| {
        while let Some(&func) = funcs.get(next.fetch_add(1, Relaxed)) {
            work(func);
        }
    });
}

/// Waits for the code of a function whose interpreted frames are filling the stack.
pub(super) fn compile_to_save_stack(module: &ModuleCode, func: FuncIndex, is_interrupted: impl Fn() -> bool) {
    if module.settings().tier == Tier::Interpreter || module.cell(func).machine_code().is_some() {
        return;
    }
    if !module.settings().code.interruption {
        return compile_if_missing(module, func);
    }
    // Nothing interrupts a compile, so a guest that may have a deadline leaves it to another thread.
    let function = module.function(func);
    compile::request(module, UnitKey { func, osr: None }, function, lock(&function.history));
    while lock(&function.history).state(None).progress == Progress::Requested && !is_interrupted() {
        thread::sleep(NAP);
    }
}

/// Gets the code for the loop that `counter` belongs to, before the frame there has left it.
pub(super) fn compile_for_waiting_frame(module: &ModuleCode, key: UnitKey, counter: &Counter) {
    let function = module.function(key.func);
    let mut history = lock(&function.history);
    let state = history.state(key.osr);
    if !module.settings().code.interruption {
        if module.settings().may_compile(key.func) && state.progress.allows_request(function.ticks.load(Relaxed)) {
            state.progress = Progress::Requested;
            drop(history);
            compile::compile(module, key);
        }
        return;
    }
    // Nothing interrupts a compile, so a guest that may have a deadline takes one iteration, and its poll, for each nap.
    compile::request(module, key, function, history);
    if lock(&function.history).state(key.osr).progress == Progress::Requested {
        thread::sleep(NAP);
        counter.make_due_within(1);
    }
}

fn compile_if_missing(module: &ModuleCode, func: FuncIndex) {
    let key = UnitKey { func, osr: None };
    if !module.settings().may_compile(func) || module.restore_code(func) || module.source().fetch_body(func).is_err() {
        return;
    }
    let mut history = lock(&module.function(func).history);
    let state = history.state(None);
    // A function that is queued is compiled here too: the queue may not get to it before the process ends.
    if state.unit.is_none() && state.progress != Progress::Abandoned {
        state.progress = Progress::Requested;
        drop(history);
        compile::compile(module, key);
    }
}
