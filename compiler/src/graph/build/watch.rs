//! Watches, which stand in for bets in code that goes to the cache.
//!
//! No value of a guest's may reach the disk, so the profile of such a compile says only that a site was constant. Where
//! it would have bet, the code notes the values that pass. It also counts the work that a bet would have served, and
//! leaves once that pays for a compile. The runtime then makes a second unit, with the bets, which stays in memory.
//!
//! Only code that a watched site leads to does any counting, so a site that a run never reaches costs it nothing.

use super::{Builder, Built};
use crate::abi::{WatchCell, WatchHeader};
use crate::artifact::WatchedSite;
use crate::bytecode::ops::{BinaryOp, UnaryOp, VectorOp};
use crate::bytecode::{Access, Gain, Instr, LoopId, Origin, Pc};
use crate::deopt::ExitReason;
use crate::graph::{Area, Op, Place, Value};
use crate::limits::{LARGE_GAIN_WEIGHT, MAX_UNROLLED_TRIPS, MAX_WATCHED_WORK, MIN_WATCHED_WORK};
use crate::module::Kind;
use std::mem::offset_of;

/// The rest of a function or a loop, whose parameters or inputs are watched.
#[derive(Clone, Copy)]
pub(super) struct WatchedScope {
    end: Pc,
    weight: f32,
}

fn place(area: Area, kind: Kind, offset: usize) -> Place {
    Place { area, access: Access::whole(kind), offset: offset as i32, trap: None }
}

impl Builder<'_, '_> {
    pub(super) fn watch(&mut self, site: Pc, value: Value, origin: Origin, gain: Gain) -> Built {
        self.note_value(site, value);
        let weight = if gain == Gain::Large { LARGE_GAIN_WEIGHT } else { 1.0 };
        let mut work = MIN_WATCHED_WORK;
        if let Some(end) = self.end_of_scope(site, origin) {
            let around =
                self.body.watched_scope.filter(|scope| site < scope.end).unwrap_or(WatchedScope { end, weight });
            self.body.watched_scope =
                Some(WatchedScope { end: around.end.max(end), weight: around.weight.max(weight) });
            work = self.body.function.work(site..end) / self.body.function.count(site).max(1.0);
        }
        // A unit that starts in a loop passes the loop's sites only once, and before any place that it could leave for.
        if site != self.body.pc { Ok(()) } else { self.meter(work, weight, site, None) }
    }

    fn end_of_scope(&self, site: Pc, origin: Origin) -> Option<Pc> {
        let code = self.code();
        match origin {
            Origin::Parameter => Some(Pc::from_u32(code.instrs.len() as u32)),
            Origin::LoopEntry => code.instrs[site.as_u32() as usize..].iter().find_map(|instr| match *instr {
                Instr::Loop(id) => Some(code.loops[id].end),
                _ => None,
            }),
            Origin::Load | Origin::Global | Origin::CallResult => None,
        }
    }

    fn note_value(&mut self, site: Pc, value: Value) {
        let kind = self.graph.kind(value);
        // Copies of a site share a cell, as they share a profile.
        let count = self.watched.len();
        let index = *self.watched.entry(WatchedSite { func: self.body.function.id.func, site, kind }).or_insert(count);
        let set_bits = index * size_of::<WatchCell>() + offset_of!(WatchCell, set_bits);
        let clear_bits = index * size_of::<WatchCell>() + offset_of!(WatchCell, clear_bits);

        let header = self.value(Op::WatchHeader, &[], Kind::I64);
        let field = place(Area::Immutable, Kind::I64, offset_of!(WatchHeader, cells));
        let cells = self.value(Op::Read(field), &[header], Kind::I64);
        let bits = match kind {
            Kind::Gc => {
                let beyond_the_reference = self.graph.constant(1 << u32::BITS, Kind::I64);
                self.effect(Op::Write(place(Area::Volatile, Kind::I64, clear_bits)), &[cells, beyond_the_reference]);
                return self.effect(Op::Write(place(Area::Volatile, kind, set_bits)), &[cells, value]);
            }
            Kind::F32 => self.value(Op::Unary(UnaryOp::I32ReinterpretF32), &[value], Kind::I32),
            Kind::F64 => self.value(Op::Unary(UnaryOp::I64ReinterpretF64), &[value], Kind::I64),
            _ => value,
        };
        let inverse = match self.graph.kind(bits) {
            Kind::V128 => self.value(Op::Vector(VectorOp::V128Not, 0), &[bits], Kind::V128),
            Kind::I32 => self.binary_with(BinaryOp::I32Xor, bits, u64::MAX),
            _ => self.binary_with(BinaryOp::I64Xor, bits, u64::MAX),
        };
        self.accumulate(cells, set_bits, bits);
        self.accumulate(cells, clear_bits, inverse);
    }

    fn accumulate(&mut self, base: Value, offset: usize, bits: Value) {
        let kind = self.graph.kind(bits);
        let place = place(Area::Volatile, kind, offset);
        let old = self.value(Op::Read(place), &[base], kind);
        let or = match kind {
            Kind::V128 => Op::Vector(VectorOp::V128Or, 0),
            Kind::I32 => Op::Binary(BinaryOp::I32Or),
            _ => Op::Binary(BinaryOp::I64Or),
        };
        let new = self.value(or, &[old, bits], kind);
        self.effect(Op::Write(place), &[base, new]);
    }

    /// Whether a loop of the current function might be unrolled if its bounds were known.
    pub(super) fn has_short_loop(&self) -> bool {
        let function = &self.body.function;
        self.code().loops.keys().map(|id| self.code().header(id)).any(|header| {
            let entries = function.count(header);
            let runs = function.count(header.next());
            entries < runs && runs <= entries * MAX_UNROLLED_TRIPS as f32
        })
    }

    /// Counts an iteration, if a frame may stay in this loop for long with a watched value in hand.
    pub(super) fn meter_loop(&mut self, id: LoopId) -> Built {
        let scope = self.body.watched_scope.filter(|scope| self.body.pc < scope.end && self.code().loops[id].repeats);
        let Some(WatchedScope { weight, .. }) = scope else { return Ok(()) };
        let function = &self.body.function;
        let header = self.code().header(id);
        let work = function.work(header..self.code().loops[id].end);
        let is_entry = self.request.key.osr == Some(id) && self.outer_bodies.is_empty();
        let is_long = work > MAX_WATCHED_WORK * function.count(header).max(1.0);
        if !is_entry && !is_long && !function.profile.compiled_loops.contains(&id) {
            return Ok(());
        }
        self.meter(work / function.count(self.body.pc).max(1.0), weight, self.body.pc, Some(id))
    }

    /// At a loop, the interpreter resumes at the counter, which sends it straight on to the loop's best code.
    pub(super) fn meter(&mut self, work: f32, weight: f32, resume: Pc, at: Option<LoopId>) -> Built {
        let Some(state) = self.frame_state(resume)? else { return Ok(()) };
        let cost = work.clamp(MIN_WATCHED_WORK, MAX_WATCHED_WORK) * weight;
        let header = self.value(Op::WatchHeader, &[], Kind::I64);
        let work_field = place(Area::Volatile, Kind::I64, offset_of!(WatchHeader, work));
        let limit_field = place(Area::Volatile, Kind::I64, offset_of!(WatchHeader, limit));
        let work = self.value(Op::Read(work_field), &[header], Kind::I64);
        let limit = self.value(Op::Read(limit_field), &[header], Kind::I64);
        let stays = self.binary(BinaryOp::I64LtU, work, limit);
        let bet = self.bet(ExitReason::Hot(at), self.body.pc);
        self.effect(Op::Guard { bet, state, may_hoist: false }, &[stays]);
        let work = self.binary_with(BinaryOp::I64Add, work, cost as u64);
        self.effect(Op::Write(work_field), &[header, work]);
        Ok(())
    }
}
