//! Where a segment of a region goes on: its branches, its switches and the targets of its calls, as they were recorded.

use crate::bytecode::ops::BinaryOp;
use crate::bytecode::{Condition, Label, Operand, Pc};
use crate::deopt::ExitReason;
use crate::graph::build::{Builder, Built};
use crate::graph::{BlockId, Terminator};
use crate::inline::Dispatch;
use crate::limits::{MAX_EDGE_SHARE, MAX_RECORDED_TARGETS, UNSEEN_EDGE_RUNS};
use crate::module::{FuncIndex, Kind};
use crate::region::ScopeId;

impl Builder<'_, '_> {
    /// Nothing, if the way there is not to be built.
    fn runs_to(&self, destination: Pc) -> Option<u32> {
        let (segment, recording) = (self.segment()?, &self.visit().region.recording);
        let known = segment.successors.iter().filter(|next| next.destination == destination);
        let is_open = segment.leads_anywhere && destination == recording.header;
        known.map(|next| next.runs).reduce(u32::saturating_add).or(is_open.then_some(0))
    }

    /// Ends the current block in a step to `destination`. It changes no slot.
    pub fn follow(&mut self, destination: Pc) -> Built {
        let recording = &self.visit().region.recording;
        if destination == recording.header && self.body.function.id.func == recording.func {
            return self.arrive_at_position();
        }
        let successors = self.segment().into_iter().flat_map(|segment| &segment.successors);
        match successors.into_iter().find(|next| next.destination == destination) {
            Some(next) => self.send_to(next.segment),
            None => self.exit_here(ExitReason::UnseenBranch),
        }
    }

    pub fn recorded_branch(&mut self, Condition { op, a, b, negated }: Condition, target: Pc) -> Built {
        let next = self.body.pc.next();
        self.stress_guard(self.body.pc)?;
        let (a, b) = (self.get(a, op.input()), self.get(b, op.input()));
        let result = self.binary(op, a, b);
        let is_taken = self.binary_with(if negated { BinaryOp::I32Eq } else { BinaryOp::I32Ne }, result, 0);
        if let Some(bits) = self.graph.bits(is_taken) {
            return self.follow(if bits != 0 { target } else { next });
        }
        let (taken, not_taken) = (self.runs_to(target), self.runs_to(next));
        if let (Some(taken), Some(not_taken)) = (taken, not_taken) {
            let share = (taken as f32 + UNSEEN_EDGE_RUNS) / (taken as f32 + not_taken as f32 + 2.0 * UNSEEN_EDGE_RUNS);
            let block = self.fork(is_taken, share.clamp(1.0 - MAX_EDGE_SHARE, MAX_EDGE_SHARE));
            self.aside(block, |this| this.follow(target))?;
            return self.follow(next);
        }
        let as_seen = self.binary_with(if taken.is_none() { BinaryOp::I32Eq } else { BinaryOp::I32Ne }, is_taken, 0);
        self.guard_here(as_seen, ExitReason::UnseenBranch)?;
        self.follow(if taken.is_none() { next } else { target })
    }

    pub fn recorded_switch(&mut self, index: Operand, labels: &[Label]) -> Built {
        self.stress_guard(self.body.pc)?;
        let code = self.code();
        let mut index = self.get(index, Kind::I32);
        if let Some(bits) = self.seen().constant(1).filter(|_| self.graph.bits(index).is_none()) {
            index = self.guard_bits(index, bits, ExitReason::UnseenBranch)?;
        }
        let destination_of = |bits: u64| code.labels[labels[(labels.len() - 1).min(bits as usize)]];
        if let Some(bits) = self.graph.bits(index) {
            return self.follow(destination_of(bits));
        }
        let total = self.segment().map_or(1, |segment| segment.runs.max(1));
        let frequency = self.frequency();
        // Few cases run in one context, so the latest is worth a test.
        let latest = self.seen().bits;
        let share = self.runs_to(destination_of(latest)).unwrap_or(0) as f32 / total as f32;
        if share > 0.0 {
            let is_latest = self.binary_with(BinaryOp::I32Eq, index, latest);
            let block = self.fork(is_latest, share.min(MAX_EDGE_SHARE));
            self.aside(block, |this| this.follow(destination_of(latest)))?;
        }
        let (from, frequency) = (self.block, frequency * (1.0 - share).max(0.0));
        let (mut targets, mut cases) = (Vec::<(BlockId, Option<Pc>)>::new(), Vec::new());
        for &label in labels {
            let runs = self.runs_to(code.labels[label]);
            let destination = runs.map(|_| code.labels[label]);
            let case = targets.iter().position(|&(_, known)| known == destination).unwrap_or_else(|| {
                targets.push((self.graph.new_block(frequency * runs.unwrap_or(0) as f32 / total as f32), destination));
                targets.len() - 1
            });
            cases.push(case as u32);
        }
        self.end(match targets[..] {
            [(only, _)] => Terminator::Jump(only, Default::default()),
            _ => Terminator::Switch { index, targets: targets.iter().map(|&(block, _)| block).collect(), cases },
        });
        for (block, destination) in targets {
            self.inherit_contents(from, block);
            self.block = Some(block);
            match destination {
                Some(destination) => self.follow(destination)?,
                None => self.exit_here(ExitReason::UnseenBranch)?,
            }
        }
        Ok(())
    }

    /// The scope that stands in for the current call to this function, if it is inlined.
    pub fn inlined_scope(&self, callee: FuncIndex) -> Option<ScopeId> {
        let call = self.segment()?.calls.iter().find(|call| call.pc == self.body.pc && call.callee == callee)?;
        call.scope.filter(|scope| self.visit().region.layouts.contains_key(scope))
    }

    /// The targets of the current indirect call in this context.
    pub fn recorded_dispatch(&self) -> Option<Dispatch> {
        let segment = self.segment()?;
        let mut calls: Vec<_> = segment.calls.iter().filter(|call| call.pc == self.body.pc).collect();
        calls.sort_by_key(|call| std::cmp::Reverse(call.runs));
        let total: f32 = calls.iter().map(|call| call.runs as f32).sum();
        // Runs that are missing went to the host, or to another instance.
        let is_closed = calls.len() <= MAX_RECORDED_TARGETS && total >= segment.runs as f32;
        let targets =
            calls.iter().map(|call| (call.callee, call.runs as f32 / total.max(segment.runs as f32).max(1.0)));
        Some(Dispatch { targets: targets.collect(), is_closed, ..Dispatch::default() })
    }
}
