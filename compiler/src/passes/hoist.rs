//! Moves what does not change in a loop to its entry.
//!
//! A guard may move although the loop might not have reached it: leaving at the loop's entry is always right. If it
//! then fails, its bet is marked and the next compile leaves it where it is.

use super::memory::WriteSet;
use crate::abi::FuncRecord;
use crate::bytecode::ops::BinaryOp;
use crate::graph::{Area, BlockId, Cfg, Graph, LoopIndex, Node, Op, Value};
use crate::limits::MIN_HOISTED_SHARE;
use cranelift_entity::SecondaryMap;
use std::mem::offset_of;

/// Whether a node saves more than the register that its result then takes. Others move only as operands of these.
fn is_worth_hoisting(op: Op) -> bool {
    use BinaryOp::*;
    match op {
        Op::Guard { .. } | Op::Vector(..) | Op::Shuffle(_) | Op::TypeOf | Op::CalleeContext(_) => true,
        Op::Binary(op) => matches!(op, I32Mul | I64Mul | I64MulHighS | I64MulHighU) || op.output().is_float_or_vector(),
        Op::Unary(op) => op.output().is_float_or_vector(),
        _ => false,
    }
}

fn can_move(op: Op, written: &WriteSet, has_entry_state: bool) -> bool {
    match op {
        Op::Guard { may_hoist, .. } => may_hoist && has_entry_state,
        Op::Read(place) => place.trap.is_none() && (place.area == Area::Immutable || !written.contains(place.area)),
        _ => op.is_function_of_args() && !op.can_trap(),
    }
}

/// The record and the cell that the node compares, if it is the guard of a call into another instance.
fn guarded_callee(graph: &Graph<'_>, node: &Node) -> Option<(Value, u64)> {
    let Op::Guard { .. } = node.op else { return None };
    let (BinaryOp::I64Eq, found, expected) = graph.comparison(node.args[0])? else { return None };
    let Node { op: Op::Read(place), ref args, .. } = graph.nodes[found] else { return None };
    (place.offset == offset_of!(FuncRecord, cell) as i32).then_some((args[0], graph.bits(expected)?))
}

/// Returns whether a guard has moved.
pub fn run(graph: &mut Graph<'_>, cfg: &Cfg) -> bool {
    if cfg.loops.is_empty() {
        return false;
    }
    let writes = WriteSet::of_loops(graph, cfg);
    let mut homes = cfg.homes(graph);
    let mut own_blocks = SecondaryMap::<LoopIndex, Vec<BlockId>>::new();
    for &block in &cfg.order {
        cfg.innermost_loop(block).inspect(|&index| own_blocks[index].push(block));
    }
    let mut has_moved_guards = false;
    let (mut invariant, mut moving) = (SecondaryMap::<Value, bool>::new(), SecondaryMap::<Value, bool>::new());
    // What leaves an inner loop lands in a block of its parent, and is considered again there.
    for (index, natural) in cfg.loops.iter() {
        let (header, preheader) = (&graph.blocks[natural.header], cfg.predecessors(natural.header)[0]);
        let (entry_state, least_frequency) = (header.entry_state, header.frequency * MIN_HOISTED_SHARE);
        let mut candidates = Vec::new();
        let mut guarded_callees = Vec::new();
        for &block in own_blocks[index].iter().filter(|&&block| graph.blocks[block].frequency >= least_frequency) {
            for &value in &graph.blocks[block].nodes {
                let node @ Node { op, args, .. } = &graph.nodes[value];
                let is_outside =
                    |&arg: &Value| invariant[arg] || homes[arg].is_none_or(|home| !cfg.is_in_loop(home, index));
                let stays_behind_test =
                    matches!(*op, Op::CalleeContext(cell) if !guarded_callees.contains(&(args[0], cell)));
                if can_move(*op, &writes[index], entry_state.is_some())
                    && args.iter().all(is_outside)
                    && !stays_behind_test
                {
                    guarded_callees.extend(guarded_callee(graph, node));
                    invariant[value] = true;
                    candidates.push(value);
                }
            }
        }
        for &value in candidates.iter().rev() {
            if moving[value] || is_worth_hoisting(graph.nodes[value].op) {
                moving[value] = true;
                graph.nodes[value].args.iter().filter(|&&arg| invariant[arg]).for_each(|&arg| moving[arg] = true);
            }
        }
        own_blocks[index].iter().for_each(|&block| graph.blocks[block].nodes.retain(|&value| !moving[value]));
        for value in candidates {
            invariant[value] = false;
            if std::mem::take(&mut moving[value]) {
                if let (Op::Guard { state, .. }, Some(entry_state)) = (&mut graph.nodes[value].op, entry_state) {
                    (*state, has_moved_guards) = (entry_state, true);
                }
                graph.blocks[preheader].nodes.push(value);
                homes[value] = Some(preheader);
            }
        }
    }
    has_moved_guards
}
