//! The shape of a graph's control flow: order, dominators and loops.
//!
//! The builder and the passes make only reducible graphs, so an edge to an earlier block is a back edge.

use super::{BlockId, Graph, Value};
use cranelift_entity::{PrimaryMap, SecondaryMap};
use smallvec::SmallVec;

crate::index_type! {
    LoopIndex = "loop";
}

pub struct NaturalLoop {
    pub header: BlockId,
    pub parent: Option<LoopIndex>,
}

#[derive(Clone, Default)]
struct BlockInfo {
    /// One more than its index in the order; zero if it is unreachable.
    rank: u32,
    predecessors: SmallVec<[BlockId; 4]>,
    /// The blocks that it dominates are those whose `tree_start` is in its range.
    tree_start: u32,
    tree_size: u32,
    innermost_loop: Option<LoopIndex>,
}

pub struct Cfg {
    /// The reachable blocks, each after its dominators.
    pub order: Vec<BlockId>,
    /// Inner loops first.
    pub loops: PrimaryMap<LoopIndex, NaturalLoop>,
    blocks: SecondaryMap<BlockId, BlockInfo>,
}

impl Cfg {
    pub fn new(graph: &Graph<'_>) -> Self {
        let mut cfg = Self { order: reverse_postorder(graph), loops: PrimaryMap::new(), blocks: SecondaryMap::new() };
        cfg.blocks.resize(graph.blocks.len());
        for (index, &block) in cfg.order.iter().enumerate() {
            cfg.blocks[block].rank = index as u32 + 1;
            graph.blocks[block].end.successors().iter().for_each(|&next| cfg.blocks[next].predecessors.push(block));
        }
        cfg.find_dominators();
        cfg.find_loops();
        cfg
    }

    /// In order, so those by back edges come last.
    pub fn predecessors(&self, block: BlockId) -> &[BlockId] {
        &self.blocks[block].predecessors
    }

    pub fn is_back_edge(&self, from: BlockId, to: BlockId) -> bool {
        self.blocks[from].rank >= self.blocks[to].rank
    }

    pub fn dominates(&self, a: BlockId, b: BlockId) -> bool {
        self.blocks[b].tree_start.wrapping_sub(self.blocks[a].tree_start) < self.blocks[a].tree_size
    }

    pub fn innermost_loop(&self, block: BlockId) -> Option<LoopIndex> {
        self.blocks[block].innermost_loop
    }

    pub fn loop_headed_by(&self, block: BlockId) -> Option<LoopIndex> {
        self.innermost_loop(block).filter(|&index| self.loops[index].header == block)
    }

    pub fn is_in_loop(&self, block: BlockId, index: LoopIndex) -> bool {
        std::iter::successors(self.innermost_loop(block), |&inner| self.loops[inner].parent).any(|outer| outer == index)
    }

    /// The block that defines each value.
    pub fn homes(&self, graph: &Graph<'_>) -> SecondaryMap<Value, Option<BlockId>> {
        let mut homes = SecondaryMap::with_capacity(graph.nodes.len());
        for &id in &self.order {
            let block = &graph.blocks[id];
            block.params.iter().chain(&block.nodes).for_each(|&value| homes[value] = Some(id));
        }
        homes
    }

    fn find_dominators(&mut self) {
        let index = |block: BlockId| self.blocks[block].rank as usize - 1;
        let mut parent = vec![0; self.order.len()];
        for (at, &block) in self.order.iter().enumerate().skip(1) {
            let common = |mut a: usize, mut b: usize| {
                while a != b {
                    if a > b { a = parent[a] } else { b = parent[b] }
                }
                a
            };
            // Taking the latest first keeps the walks short when many blocks of one chain jump here.
            let earlier = self.predecessors(block).iter().rev().map(|&from| index(from)).filter(|&from| from < at);
            parent[at] = earlier.reduce(common).unwrap_or(0);
        }
        let mut sizes = vec![1; self.order.len()];
        (1..sizes.len()).rev().for_each(|at| sizes[parent[at]] += sizes[at]);
        let mut next_free = vec![0; self.order.len()];
        for (at, &block) in self.order.iter().enumerate() {
            let start = next_free[parent[at]];
            next_free[parent[at]] += sizes[at];
            next_free[at] = start + 1;
            (self.blocks[block].tree_start, self.blocks[block].tree_size) = (start, sizes[at]);
        }
    }

    fn find_loops(&mut self) {
        let mut work: Vec<BlockId> = Vec::new();
        for at in (0..self.order.len()).rev() {
            let header = self.order[at];
            work.extend(self.predecessors(header).iter().filter(|&&from| self.is_back_edge(from, header)));
            if work.is_empty() {
                continue;
            }
            let index = self.loops.push(NaturalLoop { header, parent: None });
            self.blocks[header].innermost_loop = Some(index);
            while let Some(block) = work.pop() {
                let outermost =
                    std::iter::successors(self.innermost_loop(block), |&inner| self.loops[inner].parent).last();
                let entered = match outermost {
                    Some(known) if known == index => continue,
                    Some(inner) => {
                        self.loops[inner].parent = Some(index);
                        self.loops[inner].header
                    }
                    None => {
                        self.blocks[block].innermost_loop = Some(index);
                        block
                    }
                };
                work.extend(self.predecessors(entered));
            }
        }
    }
}

fn reverse_postorder(graph: &Graph<'_>) -> Vec<BlockId> {
    let mut is_seen = SecondaryMap::<BlockId, bool>::with_capacity(graph.blocks.len());
    let mut order = Vec::with_capacity(graph.blocks.len());
    let mut stack = vec![(Graph::ENTRY, graph.blocks[Graph::ENTRY].end.successors().iter())];
    while let Some((block, successors)) = stack.last_mut() {
        match successors.next() {
            Some(&next) if std::mem::replace(&mut is_seen[next], true) => {}
            Some(&next) => stack.push((next, graph.blocks[next].end.successors().iter())),
            None => {
                order.push(*block);
                stack.pop();
            }
        }
    }
    order.reverse();
    order
}
