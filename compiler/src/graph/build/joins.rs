//! Edges that wait for their target, and the joins in which they meet.

use super::*;

/// An unfinished block, and what it carries to where it is going.
pub(super) struct Edge {
    pub block: BlockId,
    pub values: Values,
    pub fuel: Option<Fuel>,
}

impl Body<'_> {
    pub(super) fn values_of(&self, live: &SlotSet) -> Values {
        live.iter().map(|slot| self.slots[slot.as_u32() as usize]).collect()
    }
}

impl Builder<'_, '_> {
    /// Leaves the current block unfinished.
    pub(super) fn take_edge(&mut self, values: Values) -> Option<Edge> {
        self.steps += values.len();
        self.block.take().map(|block| Edge { block, values, fuel: self.fuel })
    }

    pub(super) fn jump(&mut self, label: Label) -> Built {
        if !self.return_to_anchor(label) && !self.repeat_loop(label) {
            let values = self.body.values_of(self.body.function.liveness()?.at_label(label));
            let edge = self.take_edge(values);
            self.body.waiting.entry(label).or_default().extend(edge);
        }
        Ok(())
    }

    /// Goes on in a block that the edges lead to, and gives the values that they carry. A value on which they differ
    /// becomes a parameter.
    pub(super) fn join(&mut self, mut edges: Vec<Edge>) -> Option<Values> {
        if edges.len() <= 1 {
            let Edge { block, values, fuel } = edges.pop()?;
            (self.block, self.fuel) = (Some(block), fuel);
            return Some(values);
        }
        let block = self.graph.new_block(edges.iter().map(|edge| self.graph.blocks[edge.block].frequency).sum());
        edges.iter_mut().for_each(|edge| edge.values.extend(edge.fuel.map(|fuel| fuel.left)));
        let mut values = edges[0].values.clone();
        let mut differing: Vec<usize> =
            (0..values.len()).filter(|&at| edges.iter().any(|edge| edge.values[at] != values[at])).collect();
        if self.request.region.is_some() {
            let mut contents = self.contents[edges[0].block].clone();
            edges.iter().for_each(|edge| contents.intersect(&self.contents[edge.block]));
            self.contents[block] = contents;
            // A guest's stack pointer has the same distance from its base on every way to a position.
            differing.retain(|&at| {
                let sum @ (base, offset) = self.graph.split_offset(values[at]);
                let is_same = edges.iter().all(|edge| self.graph.split_offset(edge.values[at]) == sum);
                if is_same {
                    let add = if self.graph.kind(base) == Kind::I32 { BinaryOp::I32Add } else { BinaryOp::I64Add };
                    values[at] = self.graph.binary_with(block, add, base, offset);
                }
                !is_same
            });
        }
        for &at in &differing {
            values[at] = self.graph.new_param(block, self.graph.kind(values[at]));
        }
        for edge in &edges {
            self.graph.blocks[edge.block].end =
                Terminator::Jump(block, differing.iter().map(|&at| edge.values[at]).collect());
        }
        let since_guard = edges.iter().try_fold(0, |most, edge| Some(edge.fuel?.since_guard?.max(most)));
        (self.block, self.fuel) =
            (Some(block), edges[0].fuel.and_then(|_| Some(Fuel { left: values.pop()?, since_guard })));
        Some(values)
    }

    /// Joins the edges, which carry the live slots, with the current block.
    pub(super) fn join_slots(&mut self, mut edges: Vec<Edge>, live: &SlotSet) {
        if !edges.is_empty() {
            edges.extend(self.take_edge(self.body.values_of(live)));
            let values = self.join(edges).unwrap_or_default();
            live.iter().zip(values).for_each(|(slot, value)| self.set(slot, value));
        }
    }

    pub(super) fn arrive_at(&mut self, label: Label) -> Built {
        let function = self.body.function.clone();
        let edges = self.body.waiting.remove(&label).unwrap_or_default();
        self.join_slots(edges, function.liveness()?.at_label(label));
        match function.code.instrs[self.body.pc.next()] {
            _ if self.return_to_anchor(label) => Ok(()),
            Instr::Loop(id) if function.code.loops[id].repeats && self.block.is_some() => self.enter_loop(id),
            _ => Ok(()),
        }
    }

    /// Ends the current block in a test, and goes on where it is zero. Gives the block where it is not, which has
    /// this share of the runs.
    pub(super) fn fork(&mut self, condition: Value, share: f32) -> BlockId {
        let frequency = self.frequency();
        let targets = [share, 1.0 - share].map(|share| self.graph.new_block(frequency * share));
        targets.into_iter().for_each(|target| self.inherit_contents(self.block, target));
        self.end(Terminator::Branch(condition, targets));
        self.block = Some(targets[1]);
        targets[0]
    }

    /// Builds a side path that changes no slot, and comes back to the current block.
    pub(super) fn aside<T>(&mut self, block: BlockId, build: impl FnOnce(&mut Self) -> T) -> T {
        let (resumed, fuel) = (self.block.replace(block), self.fuel);
        let result = build(self);
        (self.block, self.fuel) = (resumed, fuel);
        result
    }
}
