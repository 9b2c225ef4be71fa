//! Builds a scope of a region from its recorded segments, in place of the visit of a whole body.
//!
//! Only what was recorded is built. Every other way out of a segment is an exit, from which the runtime records more.

use super::joins::Edge;
use super::metering::Fuel;
use super::{Builder, Built};
use crate::bytecode::ops::BinaryOp;
use crate::bytecode::{Condition, Gain, Instr, Label, Operand, Pc, PollSite, Slot, SlotSet};
use crate::deopt::{Bet, ExitReason};
use crate::graph::{BlockId, StateId, Terminator, Value};
use crate::inline::Dispatch;
use crate::limits::{MAX_BLOCKS, MAX_EDGE_SHARE, MAX_LAPS, MAX_RECORDED_TARGETS};
use crate::module::{FuncIndex, Kind};
use crate::region::{Layout, Region, ScopeId, Seen, Segment, SegmentId};
use crate::request::CompileError;
use rustc_hash::FxHashMap;

/// A loop's header, and the slots of its parameters.
#[derive(Clone)]
pub(super) struct Header {
    pub block: BlockId,
    pub carried: Vec<Slot>,
}

/// The visit of one scope.
pub(super) struct ScopeVisit<'r> {
    pub region: &'r Region,
    pub layout: &'r Layout,
    /// Nothing in the dispatcher.
    pub current: Option<SegmentId>,
    waiting: FxHashMap<SegmentId, Vec<Edge>>,
    headers: FxHashMap<SegmentId, Header>,
    /// The segments that may be reached with a real call since the last poll.
    after_calls: Vec<SegmentId>,
    /// Whether any segment may end so.
    has_called: bool,
    pub dispatcher: Option<Header>,
    /// Edges at the dispatch loop's header that go on in generic code.
    pub leaving: Vec<Edge>,
}

impl<'r> Builder<'_, 'r> {
    pub(super) fn visit(&self) -> &ScopeVisit<'r> {
        self.body.scope.as_ref().unwrap_or_else(|| unreachable!("a region's bodies are scopes"))
    }

    pub(super) fn visit_mut(&mut self) -> &mut ScopeVisit<'r> {
        self.body.scope.as_mut().unwrap_or_else(|| unreachable!("a region's bodies are scopes"))
    }

    pub(super) fn segment(&self) -> Option<&'r Segment> {
        let visit = self.body.scope.as_ref()?;
        Some(&visit.region.recording.segments[visit.current?])
    }

    pub(super) fn visit_scope(&mut self, region: &'r Region, scope: ScopeId) -> Built {
        let layout = &region.layouts[&scope];
        let (waiting, headers, after_calls, leaving) = Default::default();
        self.body.scope = Some(ScopeVisit {
            region,
            layout,
            current: None,
            waiting,
            headers,
            after_calls,
            has_called: false,
            dispatcher: None,
            leaving,
        });
        if self.outer_bodies.is_empty() {
            self.enter_region()?;
        } else {
            self.send_to(layout.entries[0])?;
        }
        for &id in &layout.order {
            if let Some(edges) = self.visit_mut().waiting.remove(&id) {
                self.visit_segment(id, edges)?;
            }
        }
        self.visit_mut().current = None;
        self.exit_at_handlers()?;
        self.leave_region()?;
        self.may_have_called = self.visit().has_called;
        Ok(())
    }

    pub(super) fn live_before(&self, pc: Pc) -> Built<SlotSet> {
        Ok(self.body.function.liveness(self.module)?.before(self.module, self.code(), pc))
    }

    /// Ends the current block in a jump to a segment of the layout.
    pub(super) fn send_to(&mut self, id: SegmentId) -> Built {
        if let Some(Header { block, carried }) = self.visit().headers.get(&id).cloned() {
            self.jump_to_header(block, &carried);
            return Ok(());
        }
        if self.request.settings.interruption && self.may_have_called && self.polled_block != self.block {
            self.visit_mut().after_calls.push(id);
        }
        let live = self.live_before(self.visit().region.recording.segments[id].start)?;
        if let Some(edge) = self.take_edge(self.body.values_of(&live)) {
            self.visit_mut().waiting.entry(id).or_default().push(edge);
        }
        Ok(())
    }

    pub(super) fn open_header(&mut self, carried: Vec<Slot>, frequency: f32) -> Header {
        let block = self.graph.new_block(frequency);
        self.inherit_contents(self.block, block);
        self.contents[block].doubt_all(&self.graph);
        self.jump_to_header(block, &carried);
        self.block = Some(block);
        for &slot in &carried {
            let param = self.graph.new_param(block, self.graph.kind(self.slot(slot)));
            self.set(slot, param);
        }
        self.fuel = self.fuel.map(|_| Fuel::unguarded(self.graph.new_param(block, Kind::I64)));
        Header { block, carried }
    }

    fn visit_segment(&mut self, id: SegmentId, edges: Vec<Edge>) -> Built {
        if self.graph.blocks.len() > MAX_BLOCKS {
            return Err(CompileError::OverBudget("the region is too large"));
        }
        let &ScopeVisit { region, layout, .. } = self.visit();
        let (segment, code) = (&region.recording.segments[id], self.code());
        let live = self.live_before(segment.start)?;
        (self.block, self.body.pc) = (None, segment.start);
        self.join_slots(edges, &live);
        self.visit_mut().current = Some(id);
        let is_header = layout.back_runs(id).is_some();
        if is_header {
            let carried = self.carried_slots(id, &live)?;
            let header = self.open_header(carried, segment.runs as f32);
            self.visit_mut().headers.insert(id, header);
        }
        // Every cycle passes a header or an entry, so a poll elsewhere is needed only after a call.
        let closes_cycles = is_header || self.outer_bodies.is_empty() && layout.entries.contains(&id);
        if closes_cycles && self.outer_bodies.is_empty() && segment.position == Some(id) {
            self.count_spared_dispatches(region.dispatches_per_cycle);
        }
        (self.may_have_called, self.polled_block) = (self.visit().after_calls.contains(&id), None);
        while self.block.is_some() {
            let pc = self.body.pc;
            match code.instrs[pc] {
                Instr::Label(_) if pc != segment.start => self.follow(pc)?,
                Instr::Jump(target) => self.follow(code.labels[target])?,
                Instr::Branch { condition, target, .. } => self.recorded_branch(condition, code.labels[target])?,
                Instr::Switch { index, targets } => self.recorded_switch(index, targets.of(&code.switch_targets))?,
                Instr::Observe { slot, kind: Kind::I32 | Kind::I64, gain: Gain::Large, .. } => {
                    self.bet_on_bits(self.slot(slot), self.steady_value().filter(|_| !region.is_wary()))?;
                }
                Instr::Observe { .. } => {}
                Instr::Poll { site: PollSite::Header, .. } if closes_cycles || self.may_have_called => {
                    self.poll_and_resume()?;
                    self.may_have_called = false;
                }
                Instr::Poll { site: PollSite::Header, .. } => {}
                ref instr if self.access_contents(instr)? => {}
                ref instr => self.instr(instr)?,
            }
            self.body.pc = pc.next();
        }
        self.visit_mut().has_called |= self.may_have_called;
        Ok(())
    }

    fn carried_slots(&self, id: SegmentId, live: &SlotSet) -> Built<Vec<Slot>> {
        let region = self.visit().region;
        let segment = &region.recording.segments[id];
        let mut carried = live.clone();
        if segment.position == Some(id) {
            region.fixed_slots(id).for_each(|(slot, _)| carried.remove(slot));
        } else if let Instr::Loop(inner) = self.code().instrs[segment.start.next()]
            // The last lap stands for all later ones, so there a cycle may pass through the loops round this one.
            && segment.lap < MAX_LAPS
        {
            let written = self.body.function.liveness(self.module)?.written_in(inner);
            return Ok(live.iter().filter(|&slot| written.contains(slot)).collect());
        }
        Ok(carried.iter().collect())
    }

    /// Nothing was recorded where an exception is caught.
    fn exit_at_handlers(&mut self) -> Built {
        let mut handlers: Vec<_> = self.body.waiting.drain().collect();
        handlers.sort_by_key(|&(label, _)| label);
        for (label, edges) in handlers {
            self.body.pc = self.code().labels[label];
            self.join_slots(edges, &self.live_before(self.body.pc)?);
            self.body.pc = self.body.pc.next();
            self.exit_here(ExitReason::UnseenBranch)?;
        }
        Ok(())
    }

    /// An exit that runs the current instruction again.
    pub(super) fn exit_point(&mut self, reason: ExitReason) -> Built<(Bet, StateId)> {
        let state = self.frame_state(self.body.pc)?.ok_or(CompileError::OverBudget("too many values are live"))?;
        Ok((self.bet(reason, self.body.pc), state))
    }

    pub(super) fn exit_here(&mut self, reason: ExitReason) -> Built {
        if self.block.is_some() {
            let (bet, state) = self.exit_point(reason)?;
            self.end(Terminator::Exit(bet, state));
        }
        Ok(())
    }

    /// Gives the constant, behind a guard, or the value if no bits are expected or it is a constant already.
    pub(super) fn bet_on_bits(&mut self, value: Value, expected: Option<u64>) -> Built<Value> {
        let Some(bits) = expected.filter(|_| self.graph.bits(value).is_none()) else { return Ok(value) };
        self.guard_bits(value, bits, ExitReason::ValueChanged)
    }

    pub(super) fn guard_bits(&mut self, value: Value, bits: u64, reason: ExitReason) -> Built<Value> {
        let kind = self.graph.kind(value);
        let constant = self.graph.constant(bits, kind);
        let is_same = self.binary(if kind == Kind::I32 { BinaryOp::I32Eq } else { BinaryOp::I64Eq }, value, constant);
        self.guard_here(is_same, reason)?;
        Ok(constant)
    }

    /// Goes on with all that follows from the condition.
    fn guard_here(&mut self, mut condition: Value, reason: ExitReason) -> Built {
        if self.graph.bits(condition).is_some_and(|bits| bits != 0) {
            return Ok(());
        }
        let mut known = Vec::new();
        if let Some((op @ (BinaryOp::I32Eq | BinaryOp::I64Eq), value, constant)) = self.graph.comparison(condition)
            && let Some(bits) = self.graph.bits(constant)
            && self.graph.kind(value) == op.input()
        {
            let (base, addend) = self.graph.split_offset(value);
            let original = self.graph.constant(bits.wrapping_sub(addend), op.input());
            known.extend([(value, constant), (base, original)]);
            condition = self.binary(op, base, original);
        }
        let (bet, state) = self.exit_point(reason)?;
        // A slot that holds the outcome need not be computed for the exit's sake.
        let tested = self.graph.comparison(condition);
        for index in 0..self.graph.states[state].values.len() {
            let value = self.graph.states[state].values[index].1;
            let (Some((op, a, b)), Some(own)) = (tested, self.graph.comparison(value)) else { continue };
            if own == (op, a, b) || op.negated().is_some_and(|negated| own == (negated, a, b)) {
                self.graph.states[state].values[index].1 = self.graph.constant((own.0 != op).into(), Kind::I32);
                known.push((value, self.graph.constant((own.0 == op).into(), Kind::I32)));
            }
        }
        self.guard(condition, bet, state);
        known.into_iter().for_each(|(value, constant)| self.substitute(value, constant));
        Ok(())
    }

    fn seen(&self) -> Seen {
        self.segment().map(|segment| segment.seen(self.body.pc)).unwrap_or_default()
    }

    /// What the current instruction always gave.
    pub(super) fn steady_value(&self) -> Option<u64> {
        self.seen().constant(self.visit().region.least_samples)
    }

    /// That of the current store, as a signed number.
    pub(super) fn lowest_address(&self) -> Option<i32> {
        self.seen().constant(1).map(|bits| bits as i32)
    }

    /// What to bet that the current load gives: a word of the script, one of the interpreter's registers, or a
    /// constant that was there before. Other values are the script's data, which seldom stays.
    pub(super) fn expected_load(&self, fixed_address: Option<u32>, hint: Option<u64>) -> Option<u64> {
        let (region, seen) = (self.visit().region, self.seen());
        if fixed_address.is_some_and(|address| region.is_in_script(address)) {
            return seen.settled(region.least_samples);
        }
        let is_register =
            self.body.function.func == region.recording.func && region.loads_register(self.code(), self.body.pc);
        seen.constant(region.least_samples).filter(|&bits| is_register || hint == Some(bits))
    }

    fn runs_to(&self, destination: Pc) -> u32 {
        let successors = self.segment().into_iter().flat_map(|segment| &segment.successors);
        successors.filter(|next| next.destination == destination).fold(0, |sum, next| sum.saturating_add(next.runs))
    }

    /// Ends the current block in a step to `destination`. It changes no slot.
    fn follow(&mut self, destination: Pc) -> Built {
        let recording = &self.visit().region.recording;
        if destination == recording.header && self.body.function.func == recording.func {
            return self.arrive_at_position();
        }
        let successors = self.segment().into_iter().flat_map(|segment| &segment.successors);
        match successors.into_iter().find(|next| next.destination == destination) {
            Some(next) => self.send_to(next.segment),
            None => self.exit_here(ExitReason::UnseenBranch),
        }
    }

    fn recorded_branch(&mut self, Condition { op, a, b, negated }: Condition, target: Pc) -> Built {
        let next = self.body.pc.next();
        self.stress_guard(self.body.pc)?;
        let (a, b) = (self.get(a, op.input()), self.get(b, op.input()));
        let result = self.binary(op, a, b);
        let is_taken = self.binary_with(if negated { BinaryOp::I32Eq } else { BinaryOp::I32Ne }, result, 0);
        if let Some(bits) = self.graph.bits(is_taken) {
            return self.follow(if bits != 0 { target } else { next });
        }
        let (taken, not_taken) = (self.runs_to(target), self.runs_to(next));
        if taken > 0 && not_taken > 0 {
            let share = taken as f32 / (taken as f32 + not_taken as f32);
            let block = self.fork(is_taken, share.clamp(1.0 - MAX_EDGE_SHARE, MAX_EDGE_SHARE));
            self.aside(block, |this| this.follow(target))?;
            return self.follow(next);
        }
        let as_seen = self.binary_with(if taken == 0 { BinaryOp::I32Eq } else { BinaryOp::I32Ne }, is_taken, 0);
        self.guard_here(as_seen, ExitReason::UnseenBranch)?;
        self.follow(if taken == 0 { next } else { target })
    }

    fn recorded_switch(&mut self, index: Operand, labels: &[Label]) -> Built {
        self.stress_guard(self.body.pc)?;
        let code = self.code();
        let mut index = self.get(index, Kind::I32);
        if let Some(bits) = self.seen().settled(1).filter(|_| self.graph.bits(index).is_none()) {
            index = self.guard_bits(index, bits, ExitReason::UnseenBranch)?;
        }
        if let Some(bits) = self.graph.bits(index) {
            return self.follow(code.labels[labels[(labels.len() - 1).min(bits as usize)]]);
        }
        let (from, frequency) = (self.block, self.frequency());
        let total = self.segment().map_or(1, |segment| segment.runs.max(1));
        let (mut targets, mut cases) = (Vec::<(BlockId, Option<Pc>)>::new(), Vec::new());
        for &label in labels {
            let runs = self.runs_to(code.labels[label]);
            let destination = (runs > 0).then_some(code.labels[label]);
            let case = targets.iter().position(|&(_, known)| known == destination).unwrap_or_else(|| {
                targets.push((self.graph.new_block(frequency * runs as f32 / total as f32), destination));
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
    pub(super) fn inlined_scope(&self, callee: FuncIndex) -> Option<ScopeId> {
        let call = self.segment()?.calls.iter().find(|call| call.pc == self.body.pc && call.callee == callee)?;
        call.scope.filter(|scope| self.visit().region.layouts.contains_key(scope))
    }

    /// The targets of the current indirect call in this context.
    pub(super) fn recorded_dispatch(&self) -> Option<Dispatch> {
        let segment = self.segment()?;
        let mut calls: Vec<_> = segment.calls.iter().filter(|call| call.pc == self.body.pc).collect();
        calls.sort_by_key(|call| std::cmp::Reverse(call.runs));
        let total: f32 = calls.iter().map(|call| call.runs as f32).sum();
        // Runs that are missing went to the host, or to another instance.
        let is_closed = calls.len() <= MAX_RECORDED_TARGETS && total >= segment.runs as f32;
        let targets = calls.iter().map(|call| (call.callee, call.runs as f32 / total.max(segment.runs as f32)));
        Some(Dispatch { targets: targets.collect(), is_closed })
    }
}
