//! Which inlined body each node came from, so that a profiler can tell whose code is running.
//!
//! The builder numbers its nodes in order, so only the places where it goes from one body to another are kept.

use super::Value;
use crate::artifact::PositionId;

#[derive(Default)]
pub struct Bodies {
    /// The first node of each stretch, with the start of its inlined body. Nothing stands for the unit's own function.
    stretches: Vec<(Value, Option<PositionId>)>,
    /// The first node that the builder did not make.
    end: Option<Value>,
}

impl Bodies {
    /// The nodes from `next` on belong to `body`. Gives the body of those before.
    pub fn switch(&mut self, next: Value, body: Option<PositionId>) -> Option<PositionId> {
        let before = self.stretches.last().and_then(|&(_, body)| body);
        self.stretches.push((next, body));
        before
    }

    pub fn close(&mut self, next: Value) {
        self.end = Some(next);
    }

    /// The node's body. One that a pass has made counts for its neighbour's.
    pub fn of(&self, node: Value, neighbours: Option<PositionId>) -> Option<PositionId> {
        if self.end.is_some_and(|end| node >= end) {
            return neighbours;
        }
        self.stretches[..self.stretches.partition_point(|&(first, _)| first <= node)].last()?.1
    }
}
