//! Removes the nodes and block parameters that nothing needs.

use crate::graph::{BlockId, Cfg, Graph, Op, StateId, Terminator, Value};
use cranelift_entity::{EntitySet, SecondaryMap};

struct Marker<'a, 'g> {
    graph: &'a Graph<'g>,
    live: EntitySet<Value>,
    live_states: EntitySet<StateId>,
    work: Vec<Value>,
}

impl Marker<'_, '_> {
    fn mark(&mut self, value: Value) {
        if self.live.insert(value) {
            self.work.push(value);
        }
    }

    fn mark_state(&mut self, state: StateId) {
        let mut next = Some(state);
        while let Some(state) = next.filter(|&state| self.live_states.insert(state)) {
            let frame = &self.graph.states[state];
            frame.values.iter().for_each(|&(_, value)| self.mark(value));
            next = frame.caller;
        }
    }
}

pub fn run(graph: &mut Graph<'_>, cfg: &Cfg) {
    let mut marker = Marker {
        graph,
        live: EntitySet::with_capacity(graph.nodes.len()),
        live_states: EntitySet::new(),
        work: Vec::new(),
    };
    let mut owners = SecondaryMap::<Value, Option<(BlockId, u32)>>::with_capacity(graph.nodes.len());
    for &id in &cfg.order {
        let block = &graph.blocks[id];
        block.params.iter().zip(0..).for_each(|(&param, index)| owners[param] = Some((id, index)));
        block.nodes.iter().filter(|&&value| graph.nodes[value].op.has_effect()).for_each(|&value| marker.mark(value));
        match &block.end {
            Terminator::Jump(..) => {}
            &Terminator::Exit(_, state) => marker.mark_state(state),
            other => other.args().iter().for_each(|&value| marker.mark(value)),
        }
    }
    while let Some(value) = marker.work.pop() {
        graph.nodes[value].args.iter().for_each(|&arg| marker.mark(arg));
        if let Op::Guard { state, .. } = graph.nodes[value].op {
            marker.mark_state(state);
        } else if let Some((block, index)) = owners[value] {
            cfg.predecessors(block).iter().for_each(|&from| marker.mark(graph.blocks[from].end.args()[index as usize]));
        }
    }
    let live = marker.live;
    cfg.order.iter().for_each(|&block| graph.blocks[block].nodes.retain(|&value| live.contains(value)));
    graph.retain_params(cfg, |_, param| live.contains(param));
}
