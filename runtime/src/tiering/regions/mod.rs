//! Gives the hot parts of a guest's script code of their own. [`wager_compiler::region`] says how.
//!
//! Generic code for a dispatch loop reports now and then, which is a *sample*. `policy` decides from the samples, and
//! from the exits of regions, when to record and when to compile. Nothing here goes to the cache: a region holds words
//! of the script.

mod guest;
mod policy;

use super::ModuleCode;
use super::thresholds::{
    FIRST_SAMPLE_DISPATCHES, SAMPLE_DISPATCHES, SAMPLE_JITTER, STRESS_ROUNDS, STRESS_SAMPLE_DISPATCHES,
};
use crate::exec::Unit;
use crate::settings::{Settings, Speculation, Stress};
use crate::vm::{Paused, lock};
use policy::State;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};
use wager_compiler::abi::{DispatchCells, FILTER_SLOTS, Gate};
use wager_compiler::artifact::UnitKey;
use wager_compiler::bytecode::LoopId;
use wager_compiler::deopt::{Exit, ExitId, ExitReason};
use wager_compiler::limits::MIN_DISPATCH_HANDLERS;
use wager_compiler::module::FuncIndex;
use wager_compiler::region::DispatchLoop;

/// A module's dispatch loops that have been sampled.
#[derive(Default)]
pub(crate) struct Regions {
    loops: Mutex<Vec<Arc<GatedLoop>>>,
    /// Set with the first of them, so that instantiating most modules takes no lock.
    has_loops: AtomicBool,
    samples: AtomicU32,
}

pub(super) struct GatedLoop {
    func: FuncIndex,
    pub dispatch: DispatchLoop,
    gate: Box<Gate>,
    /// Its part of each instance's filter.
    filter: [AtomicI32; FILTER_SLOTS],
    /// Whether its function is compiled without a gate from now on.
    is_abandoned: AtomicBool,
    /// Whether a region has been asked for. While it is made, nothing is recorded.
    is_compiling: AtomicBool,
    /// The rounds that `--stress tier-up` is still to hurry. A large script would otherwise be compiled without end.
    stressed_rounds: AtomicU32,
    /// Stands in for its function's ticks in the queue.
    heat: Arc<AtomicU64>,
    /// A guest never waits for this. It skips the sample.
    state: Mutex<State>,
}

fn is_stressed(settings: &Settings) -> bool {
    settings.stress.contains(&Stress::TierUp)
}

impl GatedLoop {
    pub fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Relaxed)
    }

    fn is_stressed(&self) -> bool {
        self.stressed_rounds.load(Relaxed) > 0
    }

    fn count_round(&self) {
        _ = self.stressed_rounds.fetch_update(Relaxed, Relaxed, |rounds| rounds.checked_sub(1));
    }

    /// That of the generic unit to which its regions hand frames.
    fn key(&self) -> UnitKey {
        UnitKey { func: self.func, osr: Some(self.dispatch.id) }
    }

    /// Must come before the unit that it replaces is retired.
    pub fn on_generic_unit(&self, unit: &Unit) {
        if unit.key == self.key() {
            self.gate.generic.store(unit.start, Release);
        }
    }

    /// Lets a region be asked for again.
    pub fn withdraw_request(&self) {
        self.is_compiling.store(false, Relaxed);
    }
}

impl Regions {
    pub(super) fn of(&self, func: FuncIndex) -> Option<Arc<GatedLoop>> {
        self.has_loops.load(Relaxed).then(|| lock(&self.loops).iter().find(|it| it.func == func).cloned())?
    }

    fn add(&self, settings: &Settings, func: FuncIndex, dispatch: &DispatchLoop) -> Arc<GatedLoop> {
        let mut loops = lock(&self.loops);
        self.has_loops.store(true, Relaxed);
        let index = loops.iter().position(|it| it.func == func).unwrap_or_else(|| {
            loops.push(Arc::new(GatedLoop {
                func,
                dispatch: dispatch.clone(),
                gate: Box::new(Gate::closed()),
                filter: [const { AtomicI32::new(0) }; FILTER_SLOTS],
                is_abandoned: false.into(),
                is_compiling: false.into(),
                stressed_rounds: if is_stressed(settings) { STRESS_ROUNDS } else { 0 }.into(),
                heat: Arc::default(),
                state: Mutex::default(),
            }));
            loops.len() - 1
        });
        loops[index].clone()
    }

    /// Tells an instance of the entries that there are now, and when to take its next sample.
    pub(super) fn prime(&self, settings: &Settings, cells: &mut DispatchCells) {
        if !self.has_loops.load(Relaxed) {
            cells.countdown = if is_stressed(settings) { STRESS_SAMPLE_DISPATCHES } else { FIRST_SAMPLE_DISPATCHES };
            return;
        }
        let loops = lock(&self.loops);
        let is_hurried = loops.iter().all(|gated| gated.is_stressed());
        // Samples at a fixed interval could all meet one position of a loop, and a lookahead stops at the next host call.
        let jitter = (self.samples.load(Relaxed) % SAMPLE_JITTER) as i32;
        cells.countdown = if is_hurried { STRESS_SAMPLE_DISPATCHES } else { SAMPLE_DISPATCHES + jitter };
        cells.filter.fill(0);
        for gated in loops.iter() {
            cells.filter.iter_mut().zip(&gated.filter).for_each(|(word, own)| *word |= own.load(Relaxed));
        }
    }
}

/// What is recorded is only a hint, so a fault in that must not reach the guest. It poisons the state, which ends all
/// recording for the loop.
fn with_state(module: &ModuleCode, gated: &GatedLoop, decide: impl FnOnce(&mut State) -> bool) {
    let decide = AssertUnwindSafe(|| gated.state.try_lock().is_ok_and(|mut state| decide(&mut state)));
    match catch_unwind(decide) {
        Ok(true) if !gated.is_compiling.swap(true, Relaxed) => policy::request_region(module, gated),
        Ok(_) => {}
        Err(_) => module.report_failure(gated.key(), &anyhow::anyhow!("the lookahead panicked")),
    }
}

/// The unit for a dispatch loop serves the loops round it too, and regions need it anyway.
pub(super) fn dispatch_loop_within(module: &ModuleCode, func: FuncIndex, outer: LoopId) -> Option<LoopId> {
    let (settings, code) = (module.settings(), module.bytecode(func));
    if !settings.speculates(Speculation::Interpreters) || code.loops.values().all(|inner| inner.parent != Some(outer)) {
        return None;
    }
    let id = match module.regions.of(func) {
        Some(gated) => Some(gated.dispatch.id).filter(|_| !gated.is_abandoned()),
        None if code.switch_targets.len() < MIN_DISPATCH_HANDLERS => None,
        None => DispatchLoop::find(&module.source().info, code, &module.profile(func), is_stressed(settings))
            .map(|it| it.id),
    };
    id.filter(|&id| std::iter::successors(Some(id), |&inner| code.loops[inner].parent).any(|it| it == outer))
}

/// Returns whether the frame is to stay in its unit.
pub(super) fn on_sample(module: &ModuleCode, unit: &Unit, paused: &mut Paused<'_>) -> bool {
    let Some(dispatch) = &unit.artifact.dispatch else { return true };
    let gated = module.regions.add(module.settings(), unit.key.func, dispatch);
    let mut stays = true;
    // Units that were compiled at different times may disagree on where the pc is. Only the first to report is served.
    if gated.dispatch == *dispatch && module.source().fetch_body(gated.func).is_ok() {
        unit.watch.set_gate(&gated.gate);
        gated.heat.fetch_add(SAMPLE_DISPATCHES as u64, Relaxed);
        if gated.is_abandoned() {
            stays = !policy::remove_gate(module, &gated, unit);
        } else if !gated.is_compiling.load(Relaxed) {
            with_state(module, &gated, |state| {
                state.on_spared(std::mem::take(&mut paused.dispatch.spared));
                state.on_sample(module, &gated, paused)
            });
        }
    }
    module.regions.samples.fetch_add(1, Relaxed);
    module.regions.prime(module.settings(), paused.dispatch);
    stays
}

pub(super) fn on_exit(module: &ModuleCode, unit: &Unit, (id, exit): (ExitId, &Exit), paused: &mut Paused<'_>) {
    let Some(gated) = module.regions.of(unit.key.func) else { return };
    if !matches!(exit.bet.reason, ExitReason::LowFuel | ExitReason::Stress) {
        with_state(module, &gated, |state| state.on_exit(module, &gated, unit, (id, exit), paused));
    }
    // The interpreter is to hand the frame back at the next dispatch.
    if let Some(counter) = module.function(gated.func).code.loop_counter(module, gated.dispatch.id) {
        counter.make_due_within(1);
    }
}

pub(super) fn compile(module: &ModuleCode, func: FuncIndex) {
    if let Some(gated) = module.regions.of(func) {
        if catch_unwind(AssertUnwindSafe(|| policy::compile_region(module, &gated))).is_err() {
            module.report_failure(gated.key(), &anyhow::anyhow!("the choice of a region panicked"));
        }
        gated.withdraw_request();
    }
}
