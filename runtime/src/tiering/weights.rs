//! Corrects what a counter takes one call or iteration to cost.
//!
//! The encoder assumes that a run takes a short way through a large body, as nearly all do. One that goes through
//! thousands of instructions would then stay interpreted for minutes. Branch counts tell the two apart.

use super::thresholds::{MIN_WEIGHED_SIZE, REWEIGHING_FACTOR, WARM_WEIGHING_TICKS, WEIGHED_RUNS};
use super::{ModuleCode, queue};
use crate::interpreter::{Counter, Encoding, Function};
use crate::vm::lock;
use std::sync::atomic::Ordering::Relaxed;
use wager_compiler::bytecode::Instr;
use wager_compiler::inline::counts;

/// Comes before each report of one of the function's counters. Gives the ticks that earlier reports have missed.
#[inline]
pub(super) fn correct(module: &ModuleCode, function: &Function, counter: &Counter) -> u64 {
    let code = &function.code;
    if code.instructions < MIN_WEIGHED_SIZE || !counter.has_large_body() {
        return 0;
    }
    if !is_due(module, function, counter) || !claim_weighing(function) {
        return 0;
    }
    match code.kept_encoding() {
        Some(encoding) => reweigh(module, function, encoding),
        None => reweigh(module, function, &code.encode_again(module)),
    }
}

/// While the compiler has enough to do, the runs of earlier jobs do not count, and this job's work does.
fn is_due(module: &ModuleCode, function: &Function, counter: &Counter) -> bool {
    let has_the_runs = WEIGHED_RUNS.iter().any(|&runs| counter.has_just_reached(runs));
    let own_ticks = function.ticks.load(Relaxed) - function.stored_ticks;
    if function.stored_ticks == 0 || own_ticks >= WARM_WEIGHING_TICKS {
        return has_the_runs;
    }
    let has_the_work = own_ticks + counter.unreported_ticks() >= WARM_WEIGHING_TICKS;
    has_the_work || has_the_runs && !queue::is_behind(module.settings())
}

/// Weighing costs about as much as translating, so a function of many loops must double its work between two.
fn claim_weighing(function: &Function) -> bool {
    let (ticks, mut history) = (function.ticks.load(Relaxed), lock(&function.history));
    let is_due = ticks / 2 >= history.ticks_at_weighing;
    if is_due {
        history.ticks_at_weighing = ticks;
    }
    is_due
}

/// An instruction's work belongs to the innermost loop that has a counter, or else to the function's entry.
fn reweigh(module: &ModuleCode, function: &Function, encoding: &Encoding) -> u64 {
    let (code, bytecode) = (&function.code, &encoding.bytecode);
    let profile = code.read_profile(module, encoding, true);
    let mut open = vec![(Some(code.entry_counter()), 0.0)];
    let mut closed = Vec::new();
    for (instr, count) in bytecode.instrs.iter().zip(counts(bytecode, &profile)) {
        match *instr {
            Instr::Loop(id) if bytecode.loops[id].repeats => open.push((code.loop_counter_by(encoding, id), 0.0)),
            Instr::LoopEnd(id) if bytecode.loops[id].repeats => closed.extend(open.pop()),
            Instr::Label(_) => {}
            _ => open.last_mut().into_iter().for_each(|(_, work)| *work += f64::from(count)),
        }
    }
    let missed = |(counter, work): (Option<&Counter>, f64)| Some(counter?.reweigh(work as u64, REWEIGHING_FACTOR));
    open.into_iter().chain(closed).filter_map(missed).sum()
}
