//! Fuel and interruption.
//!
//! Fuel must run out at the same operator in every tier, but hot code need not be the one that finds it. A guard checks
//! that there is enough for the longest way to the next guard, and leaves the last of it to the interpreter. The
//! charges in between are then mere arithmetic, which folds.

use super::*;
use crate::abi::StoreCells;
use crate::bytecode::fuel::Cost;
use crate::bytecode::ops::UnaryOp;
use crate::deopt::ExitReason;
use std::mem::offset_of;

#[derive(Clone, Copy)]
pub(super) struct Fuel {
    pub left: Value,
    /// The most that has been charged since the last guard, if one covers every way here.
    pub since_guard: Option<u32>,
}

impl Fuel {
    pub fn unguarded(left: Value) -> Self {
        Self { left, since_guard: None }
    }
}

/// What every guard on fuel demands.
pub(super) struct Reserve {
    /// Stands for the amount until all paths are known.
    placeholder: Value,
    amount: u32,
}

impl Reserve {
    pub fn new(graph: &mut Graph<'_>) -> Self {
        Self { placeholder: graph.nodes.push(Node::new(Op::Param, &[], Some(Kind::I64))), amount: 0 }
    }

    pub fn settle(self, graph: &mut Graph<'_>) {
        let amount = graph.constant(self.amount.into(), Kind::I64);
        graph.replace(self.placeholder, amount);
    }
}

impl Builder<'_, '_> {
    pub(super) fn reload_fuel(&mut self) {
        if self.request.settings.fuel {
            let (cells, place) = self.cell_place(Kind::I64, offset_of!(StoreCells, fuel));
            self.fuel = Some(Fuel::unguarded(self.value(Op::Read(place), &[cells], Kind::I64)));
        }
    }

    /// Comes before anything else may look at the store's fuel.
    pub(super) fn store_fuel(&mut self) {
        if let Some(Fuel { left, .. }) = self.fuel {
            let (cells, place) = self.cell_place(Kind::I64, offset_of!(StoreCells, fuel));
            self.effect(Op::Write(place), &[cells, left]);
        }
    }

    pub(super) fn charge(&mut self, cost: u32) -> Built {
        let Some(Fuel { left, since_guard }) = self.fuel else { return Ok(()) };
        let since_guard = if since_guard.is_some() { since_guard } else { self.guard_fuel(left)? };
        let (left, since_guard) =
            (self.binary_with(BinaryOp::I64Sub, left, cost.into()), since_guard.map(|spent| spent + cost));
        self.fuel = Some(Fuel { left, since_guard });
        if let Some(spent) = since_guard {
            self.reserve.amount = self.reserve.amount.max(spent);
        } else {
            self.require_fuel(left);
        }
        Ok(())
    }

    /// No guard can cover a charge of any size, so it is checked on the spot.
    pub(super) fn charge_per_unit(&mut self, count: Operand, kind: Kind, per_unit: u32) -> Built {
        let Some(Fuel { left, .. }) = self.fuel else { return Ok(()) };
        let count = self.get(count, kind);
        if let Some(count @ ..=MAX_INLINE_COPY_BYTES) = self.graph.bits(count) {
            return self.charge(count as u32 * per_unit);
        }
        let cost = if kind == Kind::I32 {
            let wide = self.value(Op::Unary(UnaryOp::I64ExtendI32U), &[count], Kind::I64);
            self.binary_with(BinaryOp::I64Mul, wide, per_unit.into())
        } else {
            let fits = self.binary_with(BinaryOp::I64LeU, count, Cost::MAX_CHARGE / u64::from(per_unit));
            let product = self.binary_with(BinaryOp::I64Mul, count, per_unit.into());
            let most = self.graph.constant(Cost::MAX_CHARGE, Kind::I64);
            self.value(Op::Select, &[fits, product, most], Kind::I64)
        };
        let left = self.binary(BinaryOp::I64Sub, left, cost);
        self.fuel = Some(Fuel::unguarded(left));
        self.require_fuel(left);
        Ok(())
    }

    fn require_fuel(&mut self, left: Value) {
        self.store_fuel();
        let suffices = self.binary_with(BinaryOp::I64GeS, left, 0);
        self.require(suffices, TrapCode::OutOfFuel);
    }

    /// Only where code is hot enough to pay for an exit.
    fn guard_fuel(&mut self, left: Value) -> Built<Option<u32>> {
        let function = &self.body.function;
        let is_hot = self.request.has_profiles
            && function.count(self.body.pc) >= function.calls().min(MIN_BRANCH_SAMPLES as f32);
        let Some(state) = (if is_hot && self.request.bets.branches { self.frame_state(self.body.pc)? } else { None })
        else {
            return Ok(None);
        };
        // A trap leaves the store's fuel as it was last written, which is to be no longer ago than this.
        self.store_fuel();
        let suffices = self.binary(BinaryOp::I64GeS, left, self.reserve.placeholder);
        let bet = self.bet(ExitReason::LowFuel, self.body.pc);
        self.effect(Op::Guard { bet, state, may_hoist: false }, &[suffices]);
        Ok(Some(0))
    }

    /// A unit's size bounds the work of its inlined entries, inlined returns and unrolled iterations. So they need no
    /// poll, unless the host or another frame may have run since the last one.
    pub(super) fn poll(&mut self, site: PollSite) {
        let has_called = self.may_have_called && self.polled_block != self.block;
        let is_needed = match site {
            PollSite::Header => {
                let is_inlined_entry = !self.outer_bodies.is_empty() && self.body.loops.is_empty();
                let is_bounded = is_inlined_entry || self.is_in_unrolled_iteration() && self.is_at_loop_header();
                self.may_have_called &= is_bounded || !self.is_at_loop_header();
                !is_bounded || has_called
            }
            PollSite::LongWay => true,
            PollSite::Call => has_called,
            PollSite::Return => has_called && self.body.caller.state.is_none(),
        };
        if is_needed {
            self.poll_now();
        }
    }

    pub(super) fn poll_now(&mut self) {
        if self.request.settings.interruption {
            let (cells, place) = self.cell_place(Kind::I64, offset_of!(StoreCells, interrupted));
            let interrupted = self.value(Op::Read(place), &[cells], Kind::I64);
            // Any address tells zero from all ones, and Cranelift folds the load only into a comparison with a register.
            let may_go_on = self.binary(BinaryOp::I64GeU, cells, interrupted);
            self.require(may_go_on, TrapCode::Interrupt);
            self.polled_block = self.block;
        }
    }
}
