//! Corrects what a counter takes one call or iteration to cost.
//!
//! The encoder assumes that a run takes a short way through a large body, as nearly all do. One that goes through
//! thousands of instructions would then stay interpreted for minutes. Branch counts tell the two apart.

use super::thresholds::{MIN_URGENT_WEIGHING_TICKS, MIN_WEIGHED_SIZE, REWEIGHING_FACTOR, WEIGHED_RUNS};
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
    if code.instructions < MIN_WEIGHED_SIZE || !WEIGHED_RUNS.iter().any(|&runs| counter.has_just_reached(runs)) {
        return 0;
    }
    if !counter.has_large_body() || can_wait(function) || !claim_weighing(function) {
        return 0;
    }
    match code.kept_encoding() {
        Some(encoding) => reweigh(module, function, encoding),
        None => reweigh(module, function, &code.encode_again(module)),
    }
}

/// Whether the runs are mostly those of earlier jobs, and the compiler has enough to do.
fn can_wait(function: &Function) -> bool {
    let own_ticks = function.ticks.load(Relaxed) - function.stored_ticks;
    function.stored_ticks > 0 && own_ticks < MIN_URGENT_WEIGHING_TICKS && queue::has_backlog()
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
