//! Turns a small switch, and a test of two comparisons at once, into plain branches.
//!
//! A jump table costs a clamp, a load and an indirect jump, and a wrong guess of its target is found late. Two
//! comparisons that are combined each take a register and three instructions, where a branch fuses with its own.

use crate::bytecode::ops::BinaryOp;
use crate::graph::{BlockId, Graph, Node, Op, Terminator, Value, Values};
use crate::limits::{MAX_TESTED_RANGES, MIN_SPLIT_TEST_SHARE};

pub fn run(graph: &mut Graph<'_>) {
    for block in graph.blocks.keys() {
        split_guards(graph, block);
        match graph.blocks[block].end {
            Terminator::Switch { .. } => expand_switch(graph, block),
            Terminator::Branch(condition, targets) => split_test(graph, block, condition, targets),
            _ => {}
        }
    }
}

/// A block of its own for an edge, since the target of a branch has no other predecessor.
fn edge_to(graph: &mut Graph<'_>, target: BlockId, frequency: f32) -> BlockId {
    let edge = graph.new_block(frequency);
    graph.blocks[edge].end = Terminator::Jump(target, Values::new());
    edge
}

/// Neighbouring cases with one target.
struct CaseRange {
    first: u64,
    length: u64,
    target: BlockId,
}

fn expand_switch(graph: &mut Graph<'_>, mut block: BlockId) {
    let Terminator::Switch { index, ref targets, ref cases } = graph.blocks[block].end else { return };
    let Some((&default, cases)) = cases.split_last() else { return };
    let mut ranges = Vec::new();
    let mut first = 0;
    for run in cases.chunk_by(u32::eq) {
        if run[0] != default {
            if ranges.len() == MAX_TESTED_RANGES {
                return;
            }
            ranges.push(CaseRange { first, length: run.len() as u64, target: targets[run[0] as usize] });
        }
        first += run.len() as u64;
    }
    let default = targets[default as usize];
    let frequency = |range: &CaseRange| {
        graph.blocks[range.target].frequency / ranges.iter().filter(|it| it.target == range.target).count() as f32
    };
    let mut tests: Vec<_> = ranges.iter().map(|range| (frequency(range), range)).collect();
    tests.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (at, &(frequency, range)) in tests.iter().enumerate() {
        let is_in_range = if range.length == 1 {
            graph.binary_with(block, BinaryOp::I32Eq, index, range.first)
        } else {
            let distance = graph.binary_with(block, BinaryOp::I32Sub, index, range.first);
            graph.binary_with(block, BinaryOp::I32LtU, distance, range.length)
        };
        let later: f32 = tests[at + 1..].iter().map(|test| test.0).sum();
        let rest = graph.new_block(later + graph.blocks[default].frequency);
        let found = edge_to(graph, range.target, frequency);
        graph.blocks[block].end = Terminator::Branch(is_in_range, [found, rest]);
        block = rest;
    }
    graph.blocks[block].end = Terminator::Jump(default, Values::new());
}

/// Splits the test only if both halves usually have to be made, so that each new branch is as predictable as the old.
fn split_test(graph: &mut Graph<'_>, block: BlockId, condition: Value, [if_true, if_false]: [BlockId; 2]) {
    let Some(CompoundTest { halves, open_result, outcome }) = compound_test(graph, condition) else { return };
    let [usual, rare] = if outcome { [if_true, if_false] } else { [if_false, if_true] };
    let [usual_runs, rare_runs] = [usual, rare].map(|target| graph.blocks[target].frequency);
    if usual_runs <= MIN_SPLIT_TEST_SHARE * (usual_runs + rare_runs) {
        return;
    }
    let second = graph.new_block(usual_runs + rare_runs / 2.0);
    for (from, half, next) in [(block, halves[0], second), (second, halves[1], usual)] {
        let out = edge_to(graph, rare, rare_runs / 2.0);
        graph.blocks[from].end = Terminator::Branch(half, if open_result { [next, out] } else { [out, next] });
    }
}

/// A test of the `and` or the `or` of two comparisons.
struct CompoundTest {
    halves: [Value; 2],
    /// The result of the first half that leaves the test open.
    open_result: bool,
    /// The result of the test if the second half has that one too.
    outcome: bool,
}

fn compound_test(graph: &Graph<'_>, condition: Value) -> Option<CompoundTest> {
    let (test, combined, zero) = graph.comparison(condition)?;
    let open_result = match graph.nodes[combined].op {
        Op::Binary(BinaryOp::I32And) => true,
        Op::Binary(BinaryOp::I32Or) => false,
        _ => return None,
    };
    let halves: [Value; 2] = graph.nodes[combined].args[..].try_into().ok()?;
    let is_zero_test = matches!(test, BinaryOp::I32Eq | BinaryOp::I32Ne) && graph.bits(zero) == Some(0);
    let outcome = open_result == (test == BinaryOp::I32Ne);
    (is_zero_test && halves.iter().all(|&half| graph.comparison(half).is_some())).then_some(CompoundTest {
        halves,
        open_result,
        outcome,
    })
}

/// A guard is expected to hold, so it is always split if both halves have to be tested for that.
fn split_guards(graph: &mut Graph<'_>, block: BlockId) {
    let test_of = |graph: &Graph<'_>, value: Value| match graph.nodes[value].op {
        Op::Guard { .. } => compound_test(graph, graph.nodes[value].args[0]).filter(|test| test.outcome),
        _ => None,
    };
    if graph.blocks[block].nodes.iter().all(|&value| test_of(graph, value).is_none()) {
        return;
    }
    for value in std::mem::take(&mut graph.blocks[block].nodes) {
        let Some(CompoundTest { halves, open_result, .. }) = test_of(graph, value) else {
            graph.blocks[block].nodes.push(value);
            continue;
        };
        for half in halves {
            let holds = graph.binary_with(block, if open_result { BinaryOp::I32Ne } else { BinaryOp::I32Eq }, half, 0);
            graph.append(block, Node::new(graph.nodes[value].op, &[holds], None));
        }
    }
}
