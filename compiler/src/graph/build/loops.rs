//! Loops: built once with back edges, or peeled an iteration at a time.
//!
//! Peeling serves two ends. It unrolls a loop whose trip count is known. And a unit that is entered at an inner loop
//! peels the rest of each enclosing loop's current iteration, so that every loop keeps a single entry.

use super::*;
use crate::deopt::ExitReason;

pub(super) struct OpenLoop {
    id: LoopId,
    mode: Mode,
    /// Peeled iterations that ran off the loop's end.
    exits: Vec<Edge>,
}

enum Mode {
    /// `carried` are the slots of the header's parameters.
    Built { header: BlockId, carried: Vec<Slot> },
    /// Back edges wait at the label for the next copy, of which this many more are to be peeled.
    Peeled { more: u32 },
    /// The unit was entered within this loop. Back edges wait as for a peeled one.
    Enclosing,
}

impl Builder<'_, '_> {
    /// Takes the live slots from the interpreter's frame, whose address is the unit's parameter.
    pub(super) fn read_frame(&mut self, id: LoopId) -> Built {
        let function = self.body.function.clone();
        let code = self.code();
        let live = function.liveness()?.at_label(code.loops[id].label);
        let frame = self.graph.new_param(Graph::ENTRY, Kind::I64);
        for (slot, kind) in code.occupied_slots(code.loops[id].stack).filter(|&(slot, _)| live.contains(slot)) {
            let place = Place {
                area: Area::Volatile,
                access: Access::whole(kind),
                offset: 8 * slot.as_u32() as i32,
                trap: None,
            };
            self.define(slot, Op::Read(place), &[frame], kind);
        }
        self.body.pc = code.header(id);
        Ok(())
    }

    pub(super) fn enter_at_loop(&mut self, id: LoopId) -> Built {
        self.read_frame(id)?;
        self.bet_on_imports(self.after_header(id))?;
        let code = self.code();
        let nest: Vec<LoopId> = std::iter::successors(Some(id), |&inner| code.loops[inner].parent).collect();
        for &outer in nest.iter().rev() {
            // What the profile knows of a loop's entry still holds, since those locals are not written in the loop.
            let sites = (0..code.header(outer).as_u32()).rev().map(Pc::from_u32);
            for site in
                sites.take_while(|&pc| matches!(code.instrs[pc], Instr::Observe { origin: Origin::LoopEntry, .. }))
            {
                self.bet_on_value(site, self.after_header(id))?;
            }
            if outer != id && code.loops[outer].repeats {
                self.body.loops.push(OpenLoop { id: outer, mode: Mode::Enclosing, exits: Vec::new() });
            }
        }
        Ok(())
    }

    /// An exit at a loop's entry resumes past its counter. Otherwise it could come straight back.
    pub(super) fn after_header(&self, id: LoopId) -> Pc {
        self.code().header(id).next().next()
    }

    pub(super) fn enter_loop(&mut self, id: LoopId) -> Built {
        if self.outer_bodies.iter().chain([&self.body]).map(|body| body.loops.len()).sum::<usize>() > MAX_LOOP_DEPTH {
            return Err(CompileError::OverBudget("loops are nested too deeply"));
        }
        let (trips, exits) = match self.body.loops.pop_if(|open| open.id == id) {
            Some(OpenLoop { mode: Mode::Peeled { more }, exits, .. }) if more > 0 => (more, exits),
            Some(OpenLoop { exits, .. }) => (0, exits),
            None if self.is_gated(id) => (0, Vec::new()),
            None => (self.trips_to_unroll(id).unwrap_or(0), Vec::new()),
        };
        let mode = if trips > 0 { Mode::Peeled { more: trips - 1 } } else { self.build_header(id)? };
        self.body.loops.push(OpenLoop { id, mode, exits });
        Ok(())
    }

    fn build_header(&mut self, id: LoopId) -> Built<Mode> {
        let function = self.body.function.clone();
        let liveness = function.liveness()?;
        let live = liveness.at_label(function.code.loops[id].label);
        let is_anchor = self.is_gated(id) && self.request.key.osr == Some(id);
        let nest = std::iter::successors(Some(id), |&inner| function.code.loops[inner].parent.filter(|_| is_anchor));
        let written = liveness.written_in(nest.last().unwrap_or(id));
        let carried: Vec<Slot> = live.iter().filter(|&slot| written.contains(slot)).collect();
        let runs = function.count(self.body.pc.next());
        let per_entry =
            if self.request.has_profiles { runs / function.count(self.body.pc).max(1.0) } else { ASSUMED_TRIPS };
        let is_entered_here = self.request.key.osr.is_some() && self.outer_bodies.is_empty();
        let header =
            self.graph.new_block(if is_entered_here { runs * self.body.scale } else { self.frequency() * per_entry });
        self.graph.blocks[header].entry_state = self.frame_state(self.after_header(id))?;
        self.jump_to_header(header, &carried);
        self.block = Some(header);
        for &slot in &carried {
            let param = self.graph.new_param(header, self.graph.kind(self.slot(slot)));
            self.set(slot, param);
        }
        self.fuel = self.fuel.map(|_| Fuel::unguarded(self.graph.new_param(header, Kind::I64)));
        if is_anchor {
            self.body.anchor =
                Some((function.code.loops[id].label, Header { block: header, carried: carried.clone() }));
        }
        Ok(Mode::Built { header, carried })
    }

    /// Regions hand frames to the unit for their dispatch loop, so that unit must not leave for the loops round it. It
    /// builds them only as far as the dispatch loop, whose one header they lead back to. Returns whether this is that.
    pub(super) fn return_to_anchor(&mut self, label: Label) -> bool {
        let anchor = self.body.anchor.as_ref().filter(|(anchor, _)| *anchor == label);
        let Some((_, Header { block, carried })) = anchor.cloned() else { return false };
        self.jump_to_header(block, &carried);
        true
    }

    pub(super) fn jump_to_header(&mut self, header: BlockId, carried: &[Slot]) {
        self.steps += carried.len();
        self.end(Terminator::Jump(
            header,
            carried.iter().map(|&slot| self.slot(slot)).chain(self.fuel.map(|fuel| fuel.left)).collect(),
        ));
    }

    /// Makes the back edge, if the label is the header of a loop that has been built.
    pub(super) fn repeat_loop(&mut self, label: Label) -> bool {
        let code = self.code();
        let Some(depth) = self.body.loops.iter().rposition(|open| code.loops[open.id].label == label) else {
            return false;
        };
        let Mode::Built { header, carried } = &self.body.loops[depth].mode else { return false };
        self.jump_to_header(*header, &carried.clone());
        true
    }

    /// Returns whether the visit has gone back to the header, for another copy of the body.
    pub(super) fn leave_loop(&mut self, id: LoopId) -> Built<bool> {
        let Some(mut open) = self.body.loops.pop_if(|open| open.id == id) else { return Ok(false) };
        // A loop that has been built clears this at its header, which says nothing of what came before it.
        self.may_have_called |= !matches!(open.mode, Mode::Peeled { .. });
        let function = self.body.function.clone();
        let is_awaited = self.body.waiting.get(&function.code.loops[id].label).is_some_and(|edges| !edges.is_empty());
        if !is_awaited && open.exits.is_empty() {
            return Ok(false);
        }
        let live = function.liveness()?.before(self.module, function.code, self.body.pc);
        open.exits.extend(self.take_edge(self.body.values_of(&live)));
        if !is_awaited || matches!(open.mode, Mode::Enclosing) && self.exit_at_header(id)? {
            self.join_slots(open.exits, &live);
            return Ok(false);
        }
        self.body.loops.push(open);
        self.body.pc = function.code.header(id);
        Ok(true)
    }

    /// Ends the waiting back edges of a large loop in an exit, which saves a second copy of it. Returns whether it did.
    fn exit_at_header(&mut self, id: LoopId) -> Built<bool> {
        let function = self.body.function.clone();
        let (Loop { label, end, .. }, header) = (function.code.loops[id], function.code.header(id));
        if !self.request.bets.branches || self.body.anchor.is_some() || function.size_of(header..end) <= MAX_PEELED_SIZE
        {
            return Ok(false);
        }
        let edges = self.body.waiting.remove(&label).unwrap_or_default();
        self.join_slots(edges, function.liveness()?.at_label(label));
        let Some(state) = self.frame_state(header.next())? else { return Ok(false) };
        self.end(Terminator::Exit(self.bet(ExitReason::OuterLoop(id), header), state));
        Ok(true)
    }

    /// Whether the instruction before the current one is the header of a loop that repeats.
    pub(super) fn is_at_loop_header(&self) -> bool {
        self.innermost_loop().is_some_and(|id| self.after_header(id) == self.body.pc)
    }

    pub(super) fn is_in_unrolled_iteration(&self) -> bool {
        self.body.loops.last().is_some_and(|open| matches!(open.mode, Mode::Peeled { .. }))
    }

    pub(super) fn innermost_loop(&self) -> Option<LoopId> {
        self.body.loops.last().map(|open| open.id)
    }
}
