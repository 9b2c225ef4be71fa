//! Gives the few registers that calls preserve to the variables that gain most from them.
//!
//! A variable that is live across a call otherwise costs a store before it and a load after it. Variables are taken in
//! the order of what that would cost, and each joins the first register whose variables it never overlaps. A register
//! is used only if it saves more than the prologue and the epilogue spend on it.

use super::ranges::Ranges;
use super::schedule::{Schedule, frequency};
use super::variables::Variables;
use crate::graph::{Graph, Value};
use crate::limits::CALLEE_SAVED_REGISTER_COST;

#[derive(Default)]
struct Register {
    taken: Ranges,
    variables: Vec<Value>,
    /// Loads and stores saved.
    gain: f64,
}

pub(super) fn choose(graph: &Graph<'_>, schedule: &Schedule, variables: &mut Variables, register_count: usize) {
    let calls = schedule.calls();
    if calls.total() == 0.0 {
        return;
    }
    let gain = |variable: Value| {
        let crossed: f64 = variables.ranges[variable].0.iter().map(|&(start, end)| calls.within(start..end)).sum();
        let gain = crossed.min(variables.reads(variable).total()) + crossed.min(variables.writes[variable]);
        (gain > 0.0 && !graph.kind(variable).is_float_or_vector()).then_some((gain, variable))
    };
    let mut candidates: Vec<_> = variables.all().filter_map(gain).collect();
    candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut registers: Vec<_> = (0..register_count).map(|_| Register::default()).collect();
    for (gain, variable) in candidates {
        let ranges = &variables.ranges[variable];
        if let Some(register) = registers.iter_mut().find(|register| !register.taken.overlaps(ranges)) {
            register.taken.add(ranges);
            register.variables.push(variable);
            register.gain += gain;
        }
    }
    // A function with a handler saves them all anyway.
    let price =
        if schedule.has_invokes { 0.0 } else { CALLEE_SAVED_REGISTER_COST * frequency(&graph.blocks[Graph::ENTRY]) };
    for register in registers.into_iter().filter(|register| register.gain > price) {
        register.variables.into_iter().for_each(|variable| _ = variables.callee_saved.insert(variable));
    }
}
