//! A comparison that is only tested stands next to its test, where the two fuse, and takes no register.

use crate::graph::{Cfg, Graph, Terminator, Value};
use cranelift_entity::EntitySet;

/// The values that are used as numbers, and not only tested.
pub(super) fn numbers(graph: &Graph<'_>, cfg: &Cfg) -> EntitySet<Value> {
    let mut numbers = EntitySet::with_capacity(graph.nodes.len());
    let mut add = |values: &[Value]| values.iter().for_each(|&value| _ = numbers.insert(value));
    for block in cfg.order.iter().map(|&block| &graph.blocks[block]) {
        block
            .nodes
            .iter()
            .map(|&value| &graph.nodes[value])
            .for_each(|node| add(&node.args[usize::from(node.op.takes_condition())..]));
        if !matches!(block.end, Terminator::Branch(..)) {
            add(block.end.args());
        }
    }
    graph.states.values().flat_map(|state| &state.values).for_each(|&(_, value)| add(&[value]));
    numbers
}

/// Gives each test of a comparison a copy of its own, right before it, where the two fuse. Returns those copies, whose
/// results take no register.
pub(super) fn sink(graph: &mut Graph<'_>, cfg: &Cfg) -> EntitySet<Value> {
    let (numbers, mut copies) = (numbers(graph, cfg), EntitySet::new());
    let mut nodes = Vec::new();
    for &block in &cfg.order {
        let mut sink = |graph: &mut Graph<'_>, nodes: &mut Vec<Value>, condition: Value| {
            if graph.comparison(condition).is_none() {
                return condition;
            }
            let mut copy = |graph: &mut Graph<'_>, original: Value| {
                let copy = graph.nodes.push(graph.nodes[original].clone());
                copies.insert(copy);
                nodes.push(copy);
                copy
            };
            let inner = graph.negated_comparison(condition).map(|inner| copy(graph, inner));
            let outer = copy(graph, condition);
            inner.inspect(|&inner| graph.nodes[outer].args[0] = inner);
            outer
        };
        let mut old = std::mem::take(&mut graph.blocks[block].nodes);
        for value in old.drain(..) {
            if graph.nodes[value].op.takes_condition() {
                graph.nodes[value].args[0] = sink(graph, &mut nodes, graph.nodes[value].args[0]);
            }
            if graph.comparison(value).is_none() || numbers.contains(value) {
                nodes.push(value);
            }
        }
        if let Terminator::Branch(condition, targets) = graph.blocks[block].end {
            graph.blocks[block].end = Terminator::Branch(sink(graph, &mut nodes, condition), targets);
        }
        graph.blocks[block].nodes = std::mem::replace(&mut nodes, old);
    }
    copies
}
