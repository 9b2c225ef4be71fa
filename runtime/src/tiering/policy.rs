//! Decides what to compile, from the reports of the interpreter's counters and from deopts.
//!
//! Code that has deoptimized stays in service. Each exit, and the interpreting that follows it, is charged to its
//! function; once that has cost as much as made the function hot, it is compiled again on the wider profile. So a rare
//! exit never causes a compile, and a frequent one soon does.

use super::events::Event;
use super::thresholds::{
    BASELINE_EXIT_TICKS, CALL_FROM_COMPILED_TICKS, CALL_TO_COMPILED_TICKS, COMPILE_TICKS, DEOPT_TICKS,
    EXITS_PER_CHANGE, HOT_CALLS, HOT_REPORT_TICKS, HOT_TICKS, HOT_TICKS_PER_INSTRUCTION, INSTRUCTIONS_PER_EXTRA_TICK,
    MAX_CHANGE_TICKS, OUTER_LOOP_DISCOUNT, OUTER_LOOP_ROUNDS, OUTER_LOOP_TICKS, REENTRY_RUNS, REPORT_TICKS,
    SINGLE_CORE_FACTOR, STRESS_DISPATCH_RUNS, STRESS_RUNS,
};
use super::{ModuleCode, ahead, baseline, compile, cut_off, queue, quick, regions, watch, weights};
use crate::exec::{History, Progress, Unit};
use crate::interpreter::{Counter, Crossing, Function, FunctionCell};
use crate::settings::{Settings, Stress};
use crate::vm::{Instance, lock};
use std::sync::MutexGuard;
use std::sync::atomic::Ordering::Relaxed;
use wager_compiler::artifact::UnitKey;
use wager_compiler::bytecode::LoopId;
use wager_compiler::deopt::{Exit, ExitReason};
use wager_compiler::limits::{MAX_SEPARATE_LOOPS, MIN_DISPATCH_HANDLERS};
use wager_compiler::module::FuncIndex;

fn is_stressed(settings: &Settings) -> bool {
    settings.stress.contains(&Stress::TierUp)
}

/// The ticks that make a function hot. They double with each recompile.
pub(super) fn hot_ticks(settings: &Settings, function: &Function, generation: u32) -> u64 {
    if is_stressed(settings) {
        return 0;
    } else if settings.stress.contains(&Stress::Quick) {
        return u64::MAX;
    }
    let size = u64::from(function.code.instructions);
    let takes_the_core = !settings.compiles_in_place() && queue::shares_the_only_core();
    let factor = if takes_the_core { SINGLE_CORE_FACTOR } else { 1 };
    let rate = (factor * (HOT_TICKS_PER_INSTRUCTION + size / INSTRUCTIONS_PER_EXTRA_TICK)).min(COMPILE_TICKS);
    (factor * HOT_TICKS + rate * size) << generation.min(8)
}

/// Without a queue there is nothing to reorder, and the sampling would make runs tier differently.
pub(super) fn on_crossings(settings: &Settings, cell: &FunctionCell, crossing: Crossing, count: u32) {
    let ticks = match crossing {
        Crossing::ToCompiled => CALL_TO_COMPILED_TICKS,
        Crossing::FromCompiled => CALL_FROM_COMPILED_TICKS,
    };
    if let Some(function) = cell.function().filter(|_| !settings.compiles_in_place()) {
        function.ticks.fetch_add(ticks * u64::from(count), Relaxed);
    }
}

pub(super) fn on_deopt(module: &ModuleCode, unit: &Unit, exit: &Exit, instance: &Instance) {
    let bet = exit.bet;
    if !matches!(bet.reason, ExitReason::Hot(_)) {
        module.report_deopt(unit, exit);
    }
    let policy = || FunctionPolicy::new(module, unit.key.func);
    match bet.reason {
        ExitReason::LowFuel | ExitReason::Stress => {}
        ExitReason::Hot(None) if unit.is_baseline => policy().on_baseline_call(),
        ExitReason::Hot(at) => {
            if let Some(counter) = at.and_then(|id| module.function(bet.func).code.loop_counter(module, id)) {
                counter.make_due_within(1);
            }
            if !unit.is_baseline && unit.watch.lift_limit() {
                let is_any_constant = watch::record_watched(module, unit, instance);
                policy().on_hot_watch(unit, is_any_constant || unit.artifact.defers_inlining);
            }
        }
        ExitReason::OuterLoop(id) => policy().on_outer_loop(unit, id),
        reason => {
            if let Some(bettor) = module.in_unit(unit, bet.module) {
                lock(&bettor.function(bet.func).history).failed_bets.insert(bet.site);
            }
            policy().on_lost_bet(unit, reason);
        }
    }
}

/// The decisions about one function.
pub(super) struct FunctionPolicy<'a> {
    module: &'a ModuleCode,
    func: FuncIndex,
    function: &'a Function,
    is_stressed: bool,
}

impl<'a> FunctionPolicy<'a> {
    #[inline]
    pub fn new(module: &'a ModuleCode, func: FuncIndex) -> Self {
        Self { module, func, function: module.function(func), is_stressed: is_stressed(module.settings()) }
    }

    pub fn on_calls(&self, cell: &FunctionCell, counter: &Counter) {
        let (_, total) = self.take_report(counter);
        let (least_runs, least_ticks) = if self.is_stressed { (STRESS_RUNS, 0) } else { (HOT_CALLS, HOT_TICKS) };
        if total < least_ticks {
            return;
        }
        if counter.runs.get() < least_runs {
            counter.make_due_within(1);
        } else if total >= self.hot_ticks(0)
            && (cell.machine_code().is_none() || baseline::end_profiling(cell, self.function))
        {
            self.request(None, self.history());
        }
    }

    /// A call has left baseline code at its entry, and is interpreted from just past the function's counter.
    fn on_baseline_call(&self) {
        let counter = self.function.code.entry_counter();
        counter.add_run();
        self.charge(BASELINE_EXIT_TICKS);
        self.on_calls(self.module.cell(self.func), counter);
    }

    pub fn on_iterations(
        &self,
        cell: &FunctionCell,
        id: LoopId,
        counter: &Counter,
        frame_ticks: &mut u64,
    ) -> Option<usize> {
        let (ticks, total) = self.take_report(counter);
        // Runs in earlier calls count towards a report too, so the first one in a frame proves nothing.
        *frame_ticks += if *frame_ticks == 0 { 1 } else { ticks };
        if !self.is_stressed && total < HOT_TICKS {
            return None;
        }
        if let Some(code) = self.loop_code(id, total) {
            // A frame that comes here, after a deopt perhaps, is not to wait for the next report.
            counter.make_due_within(REENTRY_RUNS);
            return Some(code);
        }
        if self.is_stressed && counter.runs.get() < STRESS_DISPATCH_RUNS && self.may_dispatch() {
            return None;
        }
        if *frame_ticks > self.hot_ticks(0).max(1) && self.is_in_sequence_of_loops() {
            self.compile_rest_of_frame(id, counter, total);
        } else if *frame_ticks > self.hot_ticks(0).max(1) {
            let outer = self.outermost_hot_loop(id, std::mem::replace(frame_ticks, 1));
            let outer = regions::dispatch_loop_within(self.module, self.func, outer).unwrap_or(outer);
            let history = self.history();
            // If the outer loop has code and the frame has not reached it in all this time, it needs this loop's.
            let is_settled = history
                .get(Some(outer))
                .is_some_and(|state| state.unit.is_some() || state.progress == Progress::Abandoned);
            if history.loops().all(|state| state.progress != Progress::Requested) {
                self.request(Some(if is_settled { id } else { outer }), history);
            }
        }
        if cell.machine_code().is_none() && !self.is_stressed && total >= self.hot_ticks(0) {
            // Whether calls keep coming is for the next one to tell.
            self.function.code.entry_counter().make_due_within(1);
        }
        self.loop_code(id, total)
    }

    fn may_dispatch(&self) -> bool {
        self.module.bytecode(self.func).switch_targets.len() >= MIN_DISPATCH_HANDLERS
    }

    /// Whether one of the function's first calls keeps moving on to loops that have no code.
    fn is_in_sequence_of_loops(&self) -> bool {
        let code = &self.function.code;
        if self.is_stressed || code.entry_counter().runs.get() >= HOT_CALLS {
            return false;
        }
        self.history().units().filter(|unit| unit.key.osr.is_some()).count() >= MAX_SEPARATE_LOOPS
    }

    /// The next unit covers the loops that are yet to run. The frame would be past its entry by the time that it came,
    /// so it waits, once interpreting has cost about as much as that will.
    fn compile_rest_of_frame(&self, id: LoopId, counter: &Counter, total: u64) {
        let since = self.history().units().map(|unit| unit.ticks_at_install.load(Relaxed)).max().unwrap_or(0);
        if total.saturating_sub(since) >= COMPILE_TICKS * u64::from(self.function.code.instructions) {
            ahead::compile_for_waiting_frame(self.module, UnitKey { func: self.func, osr: Some(id) }, counter);
        }
    }

    fn history(&self) -> MutexGuard<'a, History> {
        lock(&self.function.history)
    }

    fn hot_ticks(&self, generation: u32) -> u64 {
        hot_ticks(self.module.settings(), self.function, generation)
    }

    fn request(&self, osr: Option<LoopId>, history: MutexGuard<'_, History>) {
        if !cut_off::is_put_off(self.module, self.function, &history) {
            compile::request(self.module, UnitKey { func: self.func, osr }, self.function, history);
        }
    }

    /// Gives the function's total.
    fn charge(&self, ticks: u64) -> u64 {
        self.function.ticks.fetch_add(ticks, Relaxed) + ticks
    }

    /// Gives the ticks since the counter's last report, and the function's total.
    fn take_report(&self, counter: &Counter) -> (u64, u64) {
        let missed = weights::correct(self.module, self.function, counter);
        let ticks = missed + counter.report(self.report_interval());
        let total = self.charge(ticks);
        quick::consider(self.module, self.func, self.function, total);
        (ticks, total)
    }

    fn report_interval(&self) -> u32 {
        if self.is_stressed {
            0
        } else if !self.module.settings().compiles_in_place() && self.function.ticks.load(Relaxed) >= self.hot_ticks(0)
        {
            HOT_REPORT_TICKS
        } else {
            REPORT_TICKS
        }
    }

    fn loop_code(&self, id: LoopId, total: u64) -> Option<usize> {
        let unit = self.history().get(Some(id))?.unit.clone()?;
        self.reconsider(&unit, total);
        let start = self.history().get(Some(id))?.unit.as_ref()?.start;
        self.module.reporter.report(Event::OsrEntry(unit.key));
        Some(start)
    }

    fn outermost_hot_loop(&self, mut id: LoopId, ticks: u64) -> LoopId {
        let code = &self.function.code;
        let loops = &code.encoding(self.module).bytecode.loops;
        let mut ancestor = loops[id].parent.filter(|_| !self.is_stressed);
        while let Some(outer) = ancestor {
            if let Some(counter) = code.loop_counter(self.module, outer) {
                if !self.comes_round_soon(counter, ticks) {
                    break;
                }
                id = outer;
            }
            ancestor = loops[outer].parent;
        }
        id
    }

    /// Whether a frame that has run for `ticks` will soon reach the header of the enclosing loop that has this counter.
    fn comes_round_soon(&self, counter: &Counter, ticks: u64) -> bool {
        let (runs, calls) = (counter.runs.get(), self.function.code.entry_counter().runs.get().max(1));
        if u64::from(runs / calls) * OUTER_LOOP_TICKS >= ticks.max(4 * OUTER_LOOP_TICKS) {
            return true;
        }
        // For a large function, soon is anything well within the time that its compile takes.
        let repeats = u64::from(runs.saturating_sub(calls));
        repeats >= OUTER_LOOP_ROUNDS
            && self.function.ticks.load(Relaxed) / repeats <= self.hot_ticks(0) / OUTER_LOOP_ROUNDS
    }

    /// A unit that watches values has reached its limit.
    fn on_hot_watch(&self, unit: &Unit, has_more_to_bet: bool) {
        let mut history = self.history();
        let state = history.state(unit.key.osr);
        if state.progress == Progress::Idle && state.unit.as_ref().is_some_and(|current| current.start == unit.start) {
            // If there is nothing to bet on, the unit that does without watches is worth storing.
            state.specializes = has_more_to_bet || state.is_specialized;
            // Nothing would ask again, so this is never put off.
            compile::request(self.module, unit.key, self.function, history);
        }
    }

    fn on_outer_loop(&self, unit: &Unit, id: LoopId) {
        let cost = self.charge(DEOPT_TICKS).saturating_sub(unit.ticks_at_install.load(Relaxed));
        let history = self.history();
        if history.get(Some(id)).is_some_and(|state| state.unit.is_some()) {
            if let Some(counter) = self.function.code.loop_counter(self.module, id) {
                counter.make_due_within(1);
            }
        } else if cost >= self.hot_ticks(0) / OUTER_LOOP_DISCOUNT {
            self.request(Some(id), history);
        }
    }

    fn on_lost_bet(&self, unit: &Unit, reason: ExitReason) {
        let total = self.charge(match reason {
            ExitReason::UnseenBranch => DEOPT_TICKS,
            _ => (self.hot_ticks(0) / EXITS_PER_CHANGE).clamp(DEOPT_TICKS, MAX_CHANGE_TICKS),
        });
        // The interpreter has yet to run the instruction that failed, so the first exit has not widened the profile.
        if unit.has_deoptimized.swap(true, Relaxed) {
            self.reconsider(unit, total);
        }
    }

    fn reconsider(&self, unit: &Unit, total: u64) {
        let cost = total.saturating_sub(unit.ticks_at_install.load(Relaxed));
        if unit.has_deoptimized.load(Relaxed) && cost >= self.hot_ticks(unit.generation) {
            let history = self.history();
            let current = history.get(unit.key.osr).and_then(|state| state.unit.as_ref());
            if current.is_some_and(|current| current.start == unit.start) {
                self.request(unit.key.osr, history);
            }
        }
    }
}
