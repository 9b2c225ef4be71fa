//! Puts the graph in one line, in which every loop is contiguous.

use super::ranges::{Events, Point};
use crate::graph::{Block, BlockId, Cfg, Graph, LoopIndex, Op, Terminator};
use cranelift_entity::SecondaryMap;
use std::ops::Range;

pub(super) struct Schedule {
    /// Each block after all that lead to it, back edges aside.
    pub order: Vec<BlockId>,
    spans: SecondaryMap<BlockId, (Point, Point)>,
    loop_spans: SecondaryMap<LoopIndex, (Point, Point)>,
    calls: Vec<(Point, f64)>,
    /// Whether some call has a handler. Such a call preserves no register.
    pub has_invokes: bool,
    pub end: Point,
}

/// Whether the node loses the registers that a callee need not preserve.
pub(super) fn is_call(op: Op) -> bool {
    matches!(op, Op::Call(_) | Op::MemoryCopy { .. } | Op::MemoryFill(_))
}

/// Never zero, so that blocks which have not run still weigh against each other, and never infinite.
pub(super) fn frequency(block: &Block) -> f64 {
    if block.frequency.is_nan() { 1e12 } else { block.frequency.clamp(1e-4, 1e12).into() }
}

impl Schedule {
    pub fn new(graph: &Graph<'_>, cfg: &Cfg) -> Self {
        // A header is listed in its parent, where it stands for its whole loop.
        let (mut members, mut outside) = (SecondaryMap::<LoopIndex, Vec<BlockId>>::new(), Vec::new());
        for &block in &cfg.order {
            match cfg.loop_headed_by(block).map_or(cfg.innermost_loop(block), |index| cfg.loops[index].parent) {
                Some(owner) => members[owner].push(block),
                None => outside.push(block),
            }
        }
        let (order, spans) = (Vec::with_capacity(cfg.order.len()), SecondaryMap::with_capacity(graph.blocks.len()));
        let mut this =
            Self { order, spans, loop_spans: SecondaryMap::new(), calls: Vec::new(), has_invokes: false, end: 0 };
        let mut open = vec![(None, outside.iter())];
        while let Some((owner, rest)) = open.last_mut() {
            if let Some(&block) = rest.next() {
                this.place(block, graph);
                open.extend(cfg.loop_headed_by(block).map(|index| (Some(index), members[index].iter())));
            } else {
                if let Some(index) = *owner {
                    this.loop_spans[index] = (this.spans[cfg.loops[index].header].0, this.end);
                }
                open.pop();
            }
        }
        this
    }

    fn place(&mut self, id: BlockId, graph: &Graph<'_>) {
        let (block, start) = (&graph.blocks[id], self.end);
        for (_, point) in block.nodes.iter().zip(start + 1..).filter(|&(&value, _)| is_call(graph.nodes[value].op)) {
            self.calls.push((point, self.calls().total() + frequency(block)));
        }
        self.has_invokes |= matches!(block.end, Terminator::Invoke(_));
        self.end += block.nodes.len() as Point + 2;
        self.spans[id] = (start, self.end);
        self.order.push(id);
    }

    pub fn span(&self, block: BlockId) -> Range<Point> {
        self.spans[block].0..self.spans[block].1
    }

    pub fn loop_span(&self, index: LoopIndex) -> Range<Point> {
        self.loop_spans[index].0..self.loop_spans[index].1
    }

    pub fn calls(&self) -> Events<'_> {
        Events(&self.calls)
    }
}
