//! Fuel and interruption.
//!
//! Fuel must run out at the same operator in every tier, but hot code need not be the one that finds it. A guard checks
//! that there is enough for the longest way to the next guard, and leaves the last of it to the interpreter. The
//! charges in between are then mere arithmetic, which folds. Before the guard gives up it asks the runtime for more,
//! since a store that is to yield now and then hands its fuel out in parts.

use super::*;
use crate::abi::StoreCells;
use crate::bytecode::fuel::MAX_CHARGE;
use crate::bytecode::ops::UnaryOp;
use crate::deopt::ExitReason;
use std::mem::offset_of;

#[derive(Clone, Copy)]
pub(super) struct Fuel {
    pub left: Value,
    /// The most that has been charged since the last guard, if one covers every way here.
    pub since_guard: Option<u64>,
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
    amount: u64,
}

impl Reserve {
    pub fn new(graph: &mut Graph<'_>) -> Self {
        Self { placeholder: graph.nodes.push(Node::new(Op::Param, &[], Some(Kind::I64))), amount: 0 }
    }

    pub fn settle(self, graph: &mut Graph<'_>) {
        let amount = graph.constant(self.amount, Kind::I64);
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
        let left = self.fuel.map_or(left, |refilled| refilled.left);
        let (left, since_guard) =
            (self.binary_with(BinaryOp::I64Sub, left, cost.into()), since_guard.map(|spent| spent + u64::from(cost)));
        self.fuel = Some(Fuel { left, since_guard });
        if let Some(spent) = since_guard {
            self.reserve.amount = self.reserve.amount.max(spent);
        } else {
            self.require_fuel(left)?;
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
            let fits = self.binary_with(BinaryOp::I64LeU, count, MAX_CHARGE / u64::from(per_unit));
            let product = self.binary_with(BinaryOp::I64Mul, count, per_unit.into());
            let most = self.graph.constant(MAX_CHARGE, Kind::I64);
            self.value(Op::Select, &[fits, product, most], Kind::I64)
        };
        let left = self.binary(BinaryOp::I64Sub, left, cost);
        self.fuel = Some(Fuel::unguarded(left));
        self.require_fuel(left)
    }

    fn require_fuel(&mut self, left: Value) -> Built {
        self.store_fuel();
        let is_overdrawn = self.binary_with(BinaryOp::I64LtS, left, 0);
        let needed = self.graph.constant(0, Kind::I64);
        self.call_runtime_if(is_overdrawn, Builtin::Refuel, &[needed], |_| Ok(()))
    }

    /// Calls a builtin that may change the fuel, out of the way. `then` builds what follows it there.
    fn call_runtime_if(
        &mut self,
        condition: Value,
        builtin: Builtin,
        args: &[Value],
        then: impl FnOnce(&mut Self) -> Built,
    ) -> Built {
        if self.block.is_none() {
            return Ok(());
        }
        let join = self.graph.new_block(self.frequency());
        let is_polled = self.polled_block == self.block;
        let jump = |this: &mut Self| this.end(Terminator::Jump(join, this.fuel.iter().map(|fuel| fuel.left).collect()));
        let rare = self.fork(condition, 0.0);
        self.aside(rare, |this| {
            this.store_fuel();
            this.effect(Op::Builtin(builtin), args);
            this.inherit_contents(this.block, join);
            this.reload_fuel();
            then(this).map(|()| jump(this))
        })?;
        jump(self);
        self.block = Some(join);
        self.fuel = self.fuel.map(|_| Fuel::unguarded(self.graph.new_param(join, Kind::I64)));
        self.polled_block = self.block.filter(|_| is_polled);
        Ok(())
    }

    /// Only where code is hot enough to pay for an exit.
    fn guard_fuel(&mut self, left: Value) -> Built<Option<u64>> {
        let function = &self.body.function;
        let is_hot = self.request.has_profiles
            && function.count(self.body.pc) >= function.calls().min(MIN_BRANCH_SAMPLES as f32);
        if !is_hot || !self.request.bets.branches || self.frame_state(self.body.pc)?.is_none() {
            return Ok(None);
        }
        // A trap leaves the store's fuel as it was last written, which is to be no longer ago than this.
        self.store_fuel();
        let needed = self.reserve.placeholder;
        let is_low = self.binary(BinaryOp::I64LtS, left, needed);
        self.call_runtime_if(is_low, Builtin::Refuel, &[needed], |this| {
            let (Some(fuel), Some(state)) = (this.fuel, this.frame_state(this.body.pc)?) else {
                unreachable!("the same frame had a state a moment ago")
            };
            let suffices = this.binary(BinaryOp::I64GeS, fuel.left, needed);
            let bet = this.bet(ExitReason::LowFuel, this.body.pc);
            this.effect(Op::Guard { bet, state, may_hoist: false }, &[suffices]);
            Ok(())
        })?;
        Ok(Some(0))
    }

    /// A unit's size bounds the work of its inlined entries, inlined returns and unrolled iterations. So they need no
    /// poll, unless the host or another frame may have run since the last one.
    pub(super) fn poll(&mut self, site: PollSite) -> Built {
        let has_called = self.may_have_called && self.polled_block != self.block;
        let is_needed = match site {
            PollSite::Header => {
                let is_inlined_entry = !self.outer_bodies.is_empty() && self.body.loops.is_empty();
                let is_bounded = is_inlined_entry || self.is_in_unrolled_iteration() && self.is_at_loop_header();
                self.may_have_called &= is_bounded || !self.is_at_loop_header();
                !is_bounded || has_called
            }
            PollSite::LongWay => true,
            // A copy or a fill polls for itself, unless it turns out to be short.
            PollSite::Bulk => false,
            PollSite::Call => has_called,
            PollSite::Return => has_called && self.body.caller.state.is_none(),
        };
        if is_needed && site.can_resume() {
            self.poll_and_resume()?;
        } else if is_needed {
            let is_interrupted = self.is_raised(offset_of!(StoreCells, interrupted));
            let may_go_on = self.binary_with(BinaryOp::I32Eq, is_interrupted, 0);
            self.require(may_go_on, TrapCode::Interrupt);
            self.polled_block = self.block;
        }
        Ok(())
    }

    pub(super) fn poll_and_resume(&mut self) -> Built {
        if self.request.settings.interruption {
            let has_passed = self.is_raised(offset_of!(StoreCells, deadline_passed));
            self.call_runtime_if(has_passed, Builtin::Deadline, &[], |_| Ok(()))?;
            self.polled_block = self.block;
        }
        Ok(())
    }

    fn is_raised(&mut self, flag: usize) -> Value {
        let (cells, place) = self.cell_place(Kind::I64, flag);
        let word = self.value(Op::Read(place), &[cells], Kind::I64);
        // Any address tells zero from all ones, and Cranelift folds the load only into a comparison with a register.
        self.binary(BinaryOp::I64LtU, cells, word)
    }
}
