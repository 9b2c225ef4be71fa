//! Decides what to compile, from the reports of the interpreter's counters and from deopts.
//!
//! Code that has deoptimized stays in service. Each exit, and the interpreting that follows it, is charged to its
//! function; once that has cost as much as made the function hot, it is compiled again on the wider profile. So a rare
//! exit never causes a compile, and a frequent one soon does.

use super::events::Event;
use super::thresholds::*;
use super::{ModuleCode, queue};
use crate::exec::{History, Progress, Unit};
use crate::interpreter::{Counter, Function, FunctionCell, Policy, Program};
use crate::settings::{Stress, Tier};
use crate::vm::{Instance, lock};
use std::sync::MutexGuard;
use std::sync::atomic::Ordering::Relaxed;
use wager_compiler::artifact::UnitKey;
use wager_compiler::bytecode::LoopId;
use wager_compiler::deopt::{Exit, ExitReason};
use wager_compiler::module::FuncIndex;

impl Policy for ModuleCode {
    #[inline]
    fn program(&self) -> &Program {
        &self.program
    }

    fn function(&self, func: FuncIndex) -> &Function {
        Self::function(self, func)
    }

    fn called_function(&self, func: FuncIndex) -> anyhow::Result<&Function> {
        Self::called_function(self, func)
    }

    fn prepare(&self, cell: &FunctionCell) -> anyhow::Result<()> {
        if self.restore_unit(UnitKey { func: cell.func, osr: None }).is_some() {
            return Ok(());
        }
        let function = self.called_function(cell.func)?;
        if self.settings().dumps_bytecode_of(cell.func) {
            self.dump_bytecode(cell.func);
        }
        if self.settings().tier == Tier::Compiler {
            self.request(UnitKey { func: cell.func, osr: None }, function, lock(&function.history));
        }
        cell.entry_point.set_interpreted(&function.code);
        Ok(())
    }

    fn on_calls(&self, cell: &FunctionCell, counter: &Counter) {
        let function = self.function(cell.func);
        let (_, total) = self.take_report(function, counter);
        let (least_runs, least_ticks) = if self.is_stressed() { (STRESS_RUNS, 0) } else { (HOT_CALLS, HOT_TICKS) };
        if total < least_ticks {
            return;
        }
        if counter.runs.get() >= least_runs {
            self.consider_entry(cell, function, total);
        } else {
            counter.make_due_within(1);
        }
    }

    fn on_iterations(
        &self,
        cell: &FunctionCell,
        id: LoopId,
        counter: &Counter,
        frame_ticks: &mut u64,
    ) -> Option<usize> {
        let function = self.function(cell.func);
        let (ticks, total) = self.take_report(function, counter);
        // Runs in earlier calls count towards a report too, so the first one in a frame proves nothing.
        *frame_ticks += if *frame_ticks == 0 { 1 } else { ticks };
        if !self.is_stressed() && total < HOT_TICKS {
            return None;
        }
        if let Some(code) = self.loop_code(function, id, total) {
            // A frame that comes here, after a deopt perhaps, is not to wait for the next report.
            counter.make_due_within(REENTRY_RUNS);
            return Some(code);
        }
        if *frame_ticks > self.threshold(function, 0).max(1) {
            let outer = self.outermost_hot_loop(function, id, std::mem::replace(frame_ticks, 1));
            let history = lock(&function.history);
            // If the outer loop has code and the frame has not reached it in all this time, it needs this loop's.
            let is_settled = history
                .get(Some(outer))
                .is_some_and(|state| state.unit.is_some() || state.progress == Progress::Abandoned);
            if history.loops().all(|state| state.progress != Progress::Requested) {
                self.request(
                    UnitKey { func: cell.func, osr: Some(if is_settled { id } else { outer }) },
                    function,
                    history,
                );
            }
        }
        if cell.machine_code().is_none() && !self.is_stressed() && total >= self.threshold(function, 0) {
            // Whether calls keep coming is for the next one to tell.
            function.code.entry_counter().make_due_within(1);
        }
        self.loop_code(function, id, total)
    }

    fn on_deopt(&self, unit: &Unit, exit: &Exit, instance: &Instance) {
        if !matches!(exit.bet.reason, ExitReason::Hot(_)) {
            self.report(Event::Deopt(unit.key, exit));
        }
        match exit.bet.reason {
            ExitReason::LowFuel | ExitReason::Stress => {}
            ExitReason::Hot(at) => self.on_hot_watch(unit, exit, at, instance),
            ExitReason::OuterLoop(id) => self.on_outer_loop(unit, id),
            _ => self.on_lost_bet(unit, exit),
        }
    }

    fn on_deep_recursion(&self, func: FuncIndex, is_interrupted: &dyn Fn() -> bool) {
        self.compile_to_save_stack(func, is_interrupted);
    }
}

impl ModuleCode {
    pub(super) fn is_stressed(&self) -> bool {
        self.settings().stress.contains(&Stress::TierUp)
    }

    /// The ticks that make a function hot. They double with each recompile.
    fn threshold(&self, function: &Function, generation: u32) -> u64 {
        if self.is_stressed() {
            return 0;
        }
        let size = u64::from(function.code.instructions);
        let takes_the_core = !self.settings().compiles_in_place() && queue::shares_the_only_core();
        let factor = if takes_the_core { SINGLE_CORE_FACTOR } else { 1 };
        let rate = (factor * (HOT_TICKS_PER_INSTRUCTION + size / INSTRUCTIONS_PER_EXTRA_TICK)).min(COMPILE_TICKS);
        (factor * HOT_TICKS + rate * size) << generation.min(8)
    }

    /// Gives the ticks since the counter's last report, and the function's total.
    fn take_report(&self, function: &Function, counter: &Counter) -> (u64, u64) {
        let ticks = counter.report(if self.is_stressed() { 0 } else { REPORT_TICKS });
        (ticks, function.ticks.fetch_add(ticks, Relaxed) + ticks)
    }

    fn consider_entry(&self, cell: &FunctionCell, function: &Function, total: u64) {
        if cell.machine_code().is_none() && total >= self.threshold(function, 0) {
            self.request(UnitKey { func: cell.func, osr: None }, function, lock(&function.history));
        }
    }

    fn loop_code(&self, function: &Function, id: LoopId, total: u64) -> Option<usize> {
        let unit = lock(&function.history).get(Some(id))?.unit.clone()?;
        self.reconsider(&unit, function, total);
        let (key, start) = lock(&function.history).get(Some(id))?.unit.as_ref().map(|unit| (unit.key, unit.start))?;
        self.report(Event::OsrEntry(key));
        Some(start)
    }

    fn outermost_hot_loop(&self, function: &Function, mut id: LoopId, ticks: u64) -> LoopId {
        let code = &function.code.encoding(self).bytecode;
        let mut ancestor = code.loops[id].parent.filter(|_| !self.is_stressed());
        while let Some(outer) = ancestor {
            if let Some(counter) = function.code.loop_counter(self, outer) {
                let calls = function.code.entry_counter().runs.get().max(1);
                if u64::from(counter.runs.get() / calls) * OUTER_LOOP_TICKS < ticks.max(4 * OUTER_LOOP_TICKS) {
                    break;
                }
                id = outer;
            }
            ancestor = code.loops[outer].parent;
        }
        id
    }

    /// A unit that watches values has reached its limit, or has been replaced. `at` is the loop that it left in.
    fn on_hot_watch(&self, unit: &Unit, exit: &Exit, at: Option<LoopId>, instance: &Instance) {
        if let Some(counter) = at.and_then(|id| self.function(exit.bet.func).code.loop_counter(self, id)) {
            counter.make_due_within(1);
        }
        if !unit.watch.lift_limit() {
            return;
        }
        let is_any_constant = self.record_watched(unit, instance);
        let function = self.function(unit.key.func);
        let mut history = lock(&function.history);
        let state = history.state(unit.key.osr);
        if state.progress == Progress::Idle && state.unit.as_ref().is_some_and(|current| current.start == unit.start) {
            // If there is nothing to bet on, the unit that does without watches is worth storing.
            state.specializes = is_any_constant || state.is_specialized;
            self.request(unit.key, function, history);
        }
    }

    fn on_outer_loop(&self, unit: &Unit, id: LoopId) {
        let function = self.function(unit.key.func);
        let total = function.ticks.fetch_add(DEOPT_TICKS, Relaxed) + DEOPT_TICKS;
        let history = lock(&function.history);
        if history.get(Some(id)).is_some_and(|state| state.unit.is_some()) {
            function.code.loop_counter(self, id).inspect(|counter| counter.make_due_within(1));
        } else if total.saturating_sub(unit.ticks_at_install.load(Relaxed))
            >= self.threshold(function, 0) / OUTER_LOOP_DISCOUNT
        {
            self.request(UnitKey { func: unit.key.func, osr: Some(id) }, function, history);
        }
    }

    fn on_lost_bet(&self, unit: &Unit, exit: &Exit) {
        lock(&self.function(exit.bet.func).history).failed_bets.insert(exit.bet.site);
        let function = self.function(unit.key.func);
        let ticks = match exit.bet.reason {
            ExitReason::UnseenBranch => DEOPT_TICKS,
            _ => (self.threshold(function, 0) / EXITS_PER_CHANGE).clamp(DEOPT_TICKS, MAX_CHANGE_TICKS),
        };
        let total = function.ticks.fetch_add(ticks, Relaxed) + ticks;
        // The interpreter has yet to run the instruction that failed, so the first exit has not widened the profile.
        if unit.has_deoptimized.swap(true, Relaxed) {
            self.reconsider(unit, function, total);
        }
    }

    fn reconsider(&self, unit: &Unit, function: &Function, total: u64) {
        let cost = total.saturating_sub(unit.ticks_at_install.load(Relaxed));
        if unit.has_deoptimized.load(Relaxed) && cost >= self.threshold(function, unit.generation) {
            let history = lock(&function.history);
            let current = history.get(unit.key.osr).and_then(|state| state.unit.as_ref());
            if current.is_some_and(|current| current.start == unit.start) {
                self.request(unit.key, function, history);
            }
        }
    }

    pub(super) fn request(&self, key: UnitKey, function: &Function, mut history: MutexGuard<'_, History>) {
        let state = history.state(key.osr);
        if !state.progress.allows_request(function.ticks.load(Relaxed)) || !self.settings().may_compile(key.func) {
            return;
        }
        state.progress = Progress::Requested;
        drop(history);
        if self.settings().compiles_in_place() || !queue::push(self, key, function, self.threshold(function, 0)) {
            self.compile(key);
        }
    }
}
