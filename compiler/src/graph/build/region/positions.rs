//! Joins the positions of a region: from the end of one handler to the next, in from generic code, and out again.

use super::segments::Header;
use crate::bytecode::ops::BinaryOp;
use crate::deopt::ExitReason;
use crate::graph::build::{Builder, Built};
use crate::graph::{BlockId, Value};
use crate::limits::{MAX_EDGE_SHARE, MAX_TESTED_KEYS};
use crate::region::SegmentId;

/// A position that a key may stand for.
#[derive(Clone, Copy)]
struct Case {
    key: u32,
    position: SegmentId,
    weight: f32,
}

impl Builder<'_, '_> {
    /// Builds the dispatcher, once the frame's slots have been read.
    pub fn enter_region(&mut self) -> Built {
        let (region, layout) = (self.visit().region, self.visit().layout);
        let recording = &region.recording;
        let cases = layout.entries.iter().map(|&position| {
            let runs = u64::from(recording.segments[position].runs);
            let weight = runs.saturating_sub(layout.back_runs(position).unwrap_or(0)).max(1) as f32;
            Case { key: recording.key_of(position), position, weight }
        });
        let cases: Vec<Case> = cases.collect();
        let carried = self.live_before(recording.header)?.iter().collect();
        let header = self.open_header(carried, cases.iter().map(|case| case.weight).sum());
        self.visit_mut().dispatcher = Some(header);
        // An exit from here resumes past the loop's counter. Otherwise it could come straight back.
        self.body.pc = self.after_header(recording.dispatch.id);
        let key = self.position_key(&recording.dispatch);
        for (block, position) in self.select_position(key, cases) {
            self.block = Some(block);
            match position {
                Some(position) => self.enter_position(position)?,
                None => self.exit_here(ExitReason::UnseenBranch)?,
            }
        }
        Ok(())
    }

    /// Ends the current block at the dispatch loop's header. It changes no slot.
    pub fn arrive_at_position(&mut self) -> Built {
        let (region, layout) = (self.visit().region, self.visit().layout);
        let recording = &region.recording;
        let (Some(segment), Some(from), Some(_)) = (self.segment(), self.visit().current, self.block) else {
            return Ok(());
        };
        let successors = segment.successors.iter().filter(|next| next.destination == recording.header);
        let mut cases: Vec<Case> = (successors.clone().filter(|next| layout.contains(next.segment)))
            .map(|next| Case { key: next.key, position: next.segment, weight: next.runs as f32 })
            .collect();
        cases.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        let is_closed = cases.len() == successors.count() && !segment.leads_anywhere;
        let key = self.position_key(&recording.dispatch);
        for (block, position) in self.select_position(key, cases) {
            self.block = Some(block);
            let is_by_dispatcher = |&to: &SegmentId| layout.entries.contains(&to) && !layout.dominates(to, from);
            match (position, self.visit().dispatcher.clone()) {
                (Some(to), Some(Header { block, carried })) if is_by_dispatcher(&to) => {
                    self.jump_to_header(block, &carried);
                }
                (Some(to), _) => self.enter_position(to)?,
                (None, _) if is_closed => self.exit_here(ExitReason::UnseenBranch)?,
                (None, _) => {
                    let edge = self.take_edge(self.body.values_of(&self.live_before(recording.header)?));
                    self.visit_mut().leaving.extend(edge);
                }
            }
        }
        Ok(())
    }

    /// Each way into a position guards the slots that are fixed there, so they are constants wherever those ways meet.
    fn enter_position(&mut self, position: SegmentId) -> Built {
        let slots = self.body.slots.clone();
        for (slot, bits) in self.visit().region.fixed_slots(position) {
            self.guard_bits(self.slot(slot), bits, ExitReason::ValueChanged)?;
        }
        self.send_to(position)?;
        self.body.slots = slots;
        Ok(())
    }

    /// Ends the current block in tests of the key. Gives the blocks that they lead to, each with its position or none.
    fn select_position(&mut self, key: Value, mut cases: Vec<Case>) -> Vec<(BlockId, Option<SegmentId>)> {
        if let Some(bits) = self.graph.bits(key) {
            let position = cases.iter().find(|case| u64::from(case.key) == bits).map(|case| case.position);
            return self.block.take().map(|block| (block, position)).into_iter().collect();
        }
        let mut remaining: f32 = cases.iter().map(|case| case.weight).sum();
        let mut leaves = Vec::new();
        cases.sort_by(|a, b| a.weight.total_cmp(&b.weight));
        while let Some(&Case { key: bits, position, weight }) = cases.last() {
            if cases.len() > MAX_TESTED_KEYS && weight < remaining / 2.0 {
                cases.sort_by_key(|case| case.key);
                let higher = cases.split_off(cases.len() / 2);
                let is_higher = self.binary_with(BinaryOp::I32GeU, key, higher[0].key.into());
                let share = higher.iter().map(|case| case.weight).sum::<f32>() / remaining;
                let block = self.fork(is_higher, share.min(MAX_EDGE_SHARE));
                leaves.extend(self.select_position(key, cases));
                self.block = Some(block);
                leaves.extend(self.select_position(key, higher));
                return leaves;
            }
            let is_case = self.binary_with(BinaryOp::I32Eq, key, bits.into());
            leaves.push((self.fork(is_case, (weight / remaining).min(MAX_EDGE_SHARE)), Some(position)));
            remaining = (remaining - weight).max(1.0);
            cases.pop();
        }
        leaves.extend(self.block.take().map(|block| (block, None)));
        leaves
    }

    /// Sends all that has reached a position outside the scope to generic code.
    pub fn leave_region(&mut self) -> Built {
        let recording = &self.visit().region.recording;
        let edges = std::mem::take(&mut self.visit_mut().leaving);
        if edges.is_empty() {
            return Ok(());
        }
        self.body.pc = recording.header;
        self.join_slots(edges, &self.live_before(recording.header)?);
        self.leave_for_generic_code(recording.dispatch.id)
    }
}
