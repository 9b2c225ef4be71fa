//! Builds a scope of a region from its recorded segments, in place of the visit of a whole body.
//!
//! Only what was recorded is built. Every other way out of a segment is an exit, from which the runtime records more.

use crate::bytecode::{Gain, Instr, Pc, PollSite, Slot, SlotSet};
use crate::deopt::ExitReason;
use crate::graph::BlockId;
use crate::graph::build::joins::Edge;
use crate::graph::build::metering::Fuel;
use crate::graph::build::{Builder, Built};
use crate::limits::{MAX_BLOCKS, MAX_LAPS};
use crate::module::Kind;
use crate::region::{Layout, Region, ScopeId, Segment, SegmentId};
use crate::request::CompileError;
use rustc_hash::FxHashMap;

/// A loop's header, and the slots of its parameters.
#[derive(Clone)]
pub struct Header {
    pub block: BlockId,
    pub carried: Vec<Slot>,
}

/// The visit of one scope.
pub struct ScopeVisit<'r> {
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
    pub fn visit(&self) -> &ScopeVisit<'r> {
        self.body.scope.as_ref().unwrap_or_else(|| unreachable!("a region's bodies are scopes"))
    }

    pub fn visit_mut(&mut self) -> &mut ScopeVisit<'r> {
        self.body.scope.as_mut().unwrap_or_else(|| unreachable!("a region's bodies are scopes"))
    }

    pub fn segment(&self) -> Option<&'r Segment> {
        let visit = self.body.scope.as_ref()?;
        Some(&visit.region.recording.segments[visit.current?])
    }

    pub fn visit_scope(&mut self, region: &'r Region, scope: ScopeId) -> Built {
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

    pub fn live_before(&self, pc: Pc) -> Built<SlotSet> {
        Ok(self.body.function.liveness()?.before(self.module, self.code(), pc))
    }

    /// Ends the current block in a jump to a segment of the layout.
    pub fn send_to(&mut self, id: SegmentId) -> Built {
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

    pub fn open_header(&mut self, carried: Vec<Slot>, frequency: f32) -> Header {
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
            let written = self.body.function.liveness()?.written_in(inner);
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
}
