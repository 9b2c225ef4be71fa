//! The blocks of a vector loop, and their place in front of the scalar one.

use super::counted::CountedLoop;
use crate::graph::{BlockId, Graph, Terminator, Value, Values};
use crate::limits::MIN_VECTOR_ROUNDS;

pub struct VectorLoop {
    /// Runs once before the body.
    pub entry: BlockId,
    pub body: BlockId,
    /// Runs once after the body.
    pub exit: BlockId,
    /// Where the scalar loop is entered, with the values of its parameters.
    merge: BlockId,
}

impl VectorLoop {
    /// It runs if `condition`, which is computed in the preheader, holds.
    pub fn new(graph: &mut Graph<'_>, counted: &CountedLoop, condition: Value, iterations_per_round: u32) -> Self {
        let header = counted.blocks[0];
        let entries = graph.blocks[counted.preheader].frequency;
        let runs = graph.blocks[header].frequency;
        let [entry, exit, merge] = [(); 3].map(|()| graph.new_block(entries));
        let body = graph.new_block(runs / iterations_per_round as f32);
        let skip = graph.new_block(entries / MIN_VECTOR_ROUNDS);
        graph.blocks[counted.preheader].end = Terminator::Branch(condition, [entry, skip]);
        graph.blocks[skip].end = Terminator::Jump(merge, counted.params.iter().map(|param| param.first).collect());
        let merged = counted.params.iter().map(|param| graph.new_param(merge, graph.kind(param.value))).collect();
        graph.blocks[merge].end = Terminator::Jump(header, merged);

        let share_left = (entries * iterations_per_round as f32 / runs).min(1.0);
        counted.blocks.iter().for_each(|&block| graph.blocks[block].frequency *= share_left);
        graph.blocks[header].entry_state = None;
        Self { entry, body, exit, merge }
    }

    /// `first` and `next` are the arguments for the body's parameters, and `last` those for the scalar loop's.
    pub fn finish(self, graph: &mut Graph<'_>, repeats: Value, first: Values, next: Values, last: Values) {
        let latch = graph.new_block(graph.blocks[self.body].frequency);
        graph.blocks[self.entry].end = Terminator::Jump(self.body, first);
        graph.blocks[self.body].end = Terminator::Branch(repeats, [latch, self.exit]);
        graph.blocks[latch].end = Terminator::Jump(self.body, next);
        graph.blocks[self.exit].end = Terminator::Jump(self.merge, last);
    }
}
