//! The ways between a dispatch loop's generic code and its regions.
//!
//! At the loop's header, generic code counts down to the next sample and tests a filter for the position's key. If the
//! [`Gate`] has a region for it, the live slots go to the transfer area, laid out as a frame, and the region is
//! tail-called. A region leaves the same way, so neither direction passes through the interpreter.

use super::{Builder, Built};
use crate::abi::{BINDING_RECORD, Builtin, DispatchCells, FILTER_SLOTS, GATE_SLOTS, Gate, MemoryRecord};
use crate::abi::{TRANSFER_OFFSET, WatchHeader};
use crate::bytecode::ops::{BinaryOp, UnaryOp};
use crate::bytecode::{Access, LoopId, MemoryAccess};
use crate::deopt::ExitReason;
use crate::graph::{Area, CallTarget, Op, Place, Terminator, Value, Values};
use crate::header_offset;
use crate::limits::{GATE_SHARE, LEAVE_DISPATCHES};
use crate::module::{Kind, MemoryIndex};
use crate::region::{DispatchLoop, Term};
use std::mem::offset_of;

const COUNTDOWN: i32 = header_offset!(dispatch) + offset_of!(DispatchCells, countdown) as i32;
const SPARED: i32 = header_offset!(dispatch) + offset_of!(DispatchCells, spared) as i32;
const FILTER: i32 = header_offset!(dispatch) + offset_of!(DispatchCells, filter) as i32;

impl Builder<'_, '_> {
    pub(super) fn is_gated(&self, id: LoopId) -> bool {
        self.outer_bodies.is_empty() && self.dispatch_loop.is_some_and(|dispatch| dispatch.id == id)
    }

    fn read_volatile(&mut self, base: Value, kind: Kind, offset: i32) -> Value {
        let place = Place { area: Area::Volatile, access: Access::whole(kind), offset, trap: None };
        self.value(Op::Read(place), &[base], kind)
    }

    /// The address of the key's element in a table at `base`.
    fn element_for(&mut self, base: Value, key: Value, length: usize, bytes: usize) -> Value {
        let index = self.binary_with(BinaryOp::I32And, key, length as u64 - 1);
        let index = self.value(Op::Unary(UnaryOp::I64ExtendI32U), &[index], Kind::I64);
        let offset = self.binary_with(BinaryOp::I64Mul, index, bytes as u64);
        self.binary(BinaryOp::I64Add, base, offset)
    }

    fn gate(&mut self) -> Value {
        let header = self.value(Op::WatchHeader, &[], Kind::I64);
        self.read_volatile(header, Kind::I64, offset_of!(WatchHeader, gate) as i32)
    }

    /// Gives what is left.
    fn count_dispatches(&mut self, count: u32) -> Value {
        let (context, place) = self.context_place(Area::Volatile, Kind::I32, COUNTDOWN);
        let before = self.value(Op::Read(place), &[context], Kind::I32);
        let left = self.binary_with(BinaryOp::I32Sub, before, count.into());
        self.effect(Op::Write(place), &[context, left]);
        left
    }

    /// Lets the runtime see that a region is of use.
    pub(super) fn count_spared_dispatches(&mut self, count: u64) {
        let (context, place) = self.context_place(Area::Volatile, Kind::I64, SPARED);
        let before = self.value(Op::Read(place), &[context], Kind::I64);
        let after = self.binary_with(BinaryOp::I64Add, before, count);
        self.effect(Op::Write(place), &[context, after]);
    }

    /// The key of the position, at the loop's header.
    pub(super) fn position_key(&mut self, dispatch: &DispatchLoop) -> Value {
        let mut key = self.graph.constant(0, Kind::I32);
        for &(term, factor) in &dispatch.terms {
            let value = match term {
                Term::Slot(slot) => self.slot(slot),
                Term::Global(global) => self.read_global(global, Kind::I32),
                Term::Cell { base, offset } => {
                    let base = base.map(|slot| self.slot(slot)).unwrap_or_else(|| self.graph.constant(0, Kind::I32));
                    let address = self.binary_with(BinaryOp::I32Add, base, offset.into());
                    self.likely_word(address).unwrap_or_else(|| self.peek(address))
                }
            };
            let scaled = self.binary_with(BinaryOp::I32Mul, value, factor.into());
            key = self.binary(BinaryOp::I32Add, scaled, key);
        }
        key
    }

    /// A load that the guest itself may never make, and so must not trap. Out of bounds, it reads address zero.
    fn peek(&mut self, address: Value) -> Value {
        let memory = MemoryIndex::from_u32(0);
        let record =
            self.graph.floating(Op::ContextField(self.request.layout.memory(memory) + BINDING_RECORD), Kind::I64);
        let length = self.read_volatile(record, Kind::I64, offset_of!(MemoryRecord, length) as i32);
        let start = self.value(Op::Unary(UnaryOp::I64ExtendI32U), &[address], Kind::I64);
        let end = self.binary_with(BinaryOp::I64Add, start, 4);
        let is_inside = self.binary(BinaryOp::I64LeU, end, length);
        let zero = self.graph.constant(0, Kind::I32);
        let address = self.value(Op::Select, &[is_inside, address, zero], Kind::I32);
        self.value(
            Op::Load(MemoryAccess { access: Access::whole(Kind::I32), memory, offset: 0 }),
            &[address],
            Kind::I32,
        )
    }

    fn store_frame(&mut self, id: LoopId) -> Built {
        let function = self.body.function.clone();
        let dispatching = function.code.loops[id];
        let live = function.liveness()?.at_label(dispatching.label);
        for (slot, kind) in function.code.occupied_slots(dispatching.stack).filter(|&(slot, _)| live.contains(slot)) {
            let (context, place) = self.context_place(Area::Volatile, kind, TRANSFER_OFFSET + 8 * slot.as_u32() as i32);
            self.effect(Op::Write(place), &[context, self.slot(slot)]);
        }
        Ok(())
    }

    /// Has the unit at `code` do the rest of this frame's work.
    fn hand_over(&mut self, id: LoopId, code: Value) -> Built {
        self.store_frame(id)?;
        self.call_in_place(CallTarget::Resume(self.body.function.id.func), code)
    }

    /// Ends a region's code at the loop's header.
    pub(super) fn leave_for_generic_code(&mut self, id: LoopId) -> Built {
        self.count_dispatches(LEAVE_DISPATCHES);
        let gate = self.gate();
        let code = self.read_volatile(gate, Kind::I64, offset_of!(Gate, generic) as i32);
        self.hand_over(id, code)
    }

    /// What generic code does at the loop's header.
    pub(super) fn pass_gate(&mut self, dispatch: &DispatchLoop) -> Built {
        let key = self.position_key(dispatch);
        let left = self.count_dispatches(1);
        let context = self.graph.floating(Op::ContextAddress(0), Kind::I64);
        let word = self.element_for(context, key, FILTER_SLOTS, 4);
        let word = self.read_volatile(word, Kind::I32, FILTER);
        let either = self.binary(BinaryOp::I32Or, left, word);
        let is_slow = self.binary_with(BinaryOp::I32LtS, either, 0);
        let (join, fuel) = (self.graph.new_block(self.frequency()), self.fuel);
        let go_on = |this: &mut Self| this.end(Terminator::Jump(join, Values::new()));
        let slow = self.fork(is_slow, GATE_SHARE);
        go_on(self);

        self.block = Some(slow);
        let gate = self.gate();
        let known = self.element_for(gate, key, GATE_SLOTS, 4);
        let known = self.read_volatile(known, Kind::I32, offset_of!(Gate, keys) as i32);
        let code = self.element_for(gate, key, GATE_SLOTS, 8);
        let code = self.read_volatile(code, Kind::I64, offset_of!(Gate, regions) as i32);
        let is_known = self.binary(BinaryOp::I32Eq, known, key);
        let has_code = self.is_not_zero(code);
        let is_entry = self.binary(BinaryOp::I32And, is_known, has_code);
        let entry = self.fork(is_entry, 0.5);
        self.aside(entry, |this| this.hand_over(dispatch.id, code))?;

        let is_due = self.binary_with(BinaryOp::I32LtS, left, 0);
        let due = self.fork(is_due, 0.0);
        go_on(self);

        self.block = Some(due);
        self.store_frame(dispatch.id)?;
        let stays = self.value(Op::Builtin(Builtin::SampleDispatch), &[], Kind::I32);
        if let Some(state) = self.frame_state(self.body.pc)? {
            let bet = self.bet(ExitReason::Superseded, self.body.pc);
            self.effect(Op::Guard { bet, state, may_hoist: false }, &[stays]);
        }
        go_on(self);
        (self.block, self.fuel) = (Some(join), fuel);
        Ok(())
    }
}
