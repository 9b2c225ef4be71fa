//! Watches, which stand in for bets in code that goes to the cache.
//!
//! No value of a guest's may reach the disk, so the profile of such a compile says only that a site was constant. Where
//! it would have bet, the code notes the values that pass. It also counts its work, and leaves once it has done enough to
//! pay for a compile. The runtime then makes a second unit, with the bets, which it keeps in memory alone.

use super::{Builder, Built};
use crate::abi::{WatchCell, WatchHeader};
use crate::artifact::WatchedSite;
use crate::bytecode::ops::{BinaryOp, UnaryOp, VectorOp};
use crate::bytecode::{Access, LoopId, Pc};
use crate::deopt::ExitReason;
use crate::graph::{Area, Op, Place, Value};
use crate::limits::{MAX_UNMETERED_TICKS, MAX_UNROLLED_TRIPS};
use crate::module::Kind;
use std::mem::offset_of;

fn place(area: Area, kind: Kind, offset: usize) -> Place {
    Place { area, access: Access::whole(kind), offset: offset as i32, trap: None }
}

impl Builder<'_, '_> {
    pub(super) fn watch(&mut self, site: Pc, value: Value) {
        let kind = self.graph.kind(value);
        // Copies of a site share a cell, as they share a profile.
        let count = self.watched.len();
        let index = *self.watched.entry(WatchedSite { func: self.body.subject.func, site, kind }).or_insert(count);
        let set_bits = index * size_of::<WatchCell>() + offset_of!(WatchCell, set_bits);
        let clear_bits = index * size_of::<WatchCell>() + offset_of!(WatchCell, clear_bits);

        let header = self.value(Op::WatchHeader, &[], Kind::I64);
        let field = place(Area::Immutable, Kind::I64, offset_of!(WatchHeader, cells));
        let cells = self.value(Op::Read(field), &[header], Kind::I64);
        let bits = match kind {
            Kind::Gc => return self.effect(Op::Write(place(Area::Volatile, kind, set_bits)), &[cells, value]),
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
        let subject = &self.body.subject;
        self.code().loops.keys().map(|id| self.code().header(id)).any(|header| {
            let entries = subject.count(header);
            let runs = subject.count(header.next());
            entries < runs && runs <= entries * MAX_UNROLLED_TRIPS as f32
        })
    }

    /// Counts a call of the unit.
    pub(super) fn meter_entry(&mut self) -> Built {
        if !self.is_metered || !self.outer_bodies.is_empty() {
            return Ok(());
        }
        let subject = &self.body.subject;
        let ticks = subject.work(self.body.pc..Pc::from_u32(self.code().instrs.len() as u32)) / subject.calls();
        self.meter(ticks, None, self.body.pc.next())
    }

    /// Counts an iteration, if a frame may stay in this loop for long. Shorter loops count with what surrounds them.
    pub(super) fn meter_loop(&mut self, id: LoopId) -> Built {
        if !self.is_metered || !self.code().loops[id].repeats {
            return Ok(());
        }
        let subject = &self.body.subject;
        let header = self.code().header(id);
        let ticks = subject.work(header..self.code().loops[id].end);
        let is_entry = self.request.key.osr == Some(id) && self.outer_bodies.is_empty();
        let is_long = ticks > MAX_UNMETERED_TICKS * subject.count(header).max(1.0);
        if !is_entry && !is_long && !subject.profile.compiled_loops.contains(&id) {
            return Ok(());
        }
        // The interpreter resumes at the loop's counter, which sends it straight on to the loop's best code.
        self.meter(ticks / subject.count(self.body.pc).max(1.0), Some(id), self.body.pc)
    }

    fn meter(&mut self, ticks: f32, at: Option<LoopId>, resume: Pc) -> Built {
        let Some(state) = self.frame_state(resume)? else { return Ok(()) };
        let header = self.value(Op::WatchHeader, &[], Kind::I64);
        let work_field = place(Area::Volatile, Kind::I64, offset_of!(WatchHeader, work));
        let limit_field = place(Area::Volatile, Kind::I64, offset_of!(WatchHeader, limit));
        let work = self.value(Op::Read(work_field), &[header], Kind::I64);
        let limit = self.value(Op::Read(limit_field), &[header], Kind::I64);
        let stays = self.binary(BinaryOp::I64LtU, work, limit);
        let bet = self.bet(ExitReason::Hot(at), self.body.pc);
        self.effect(Op::Guard { bet, state, may_hoist: false }, &[stays]);
        // A longer stretch has loops that count for themselves.
        let work = self.binary_with(BinaryOp::I64Add, work, ticks.clamp(1.0, MAX_UNMETERED_TICKS) as u64);
        self.effect(Op::Write(work_field), &[header, work]);
        Ok(())
    }
}
