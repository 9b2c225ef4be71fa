//! The guards and exits of a region, and which of the recorded values it bets on.

use crate::bytecode::ops::BinaryOp;
use crate::bytecode::{Instr, Operand};
use crate::deopt::{Bet, ExitReason};
use crate::graph::build::{Builder, Built};
use crate::graph::{StateId, Terminator, Value};
use crate::module::{GlobalIndex, Kind};
use crate::region::Seen;
use crate::request::CompileError;

impl Builder<'_, '_> {
    /// An exit that runs the current instruction again.
    pub fn exit_point(&mut self, reason: ExitReason) -> Built<(Bet, StateId)> {
        let state = self.frame_state(self.body.pc)?.ok_or(CompileError::OverBudget("too many values are live"))?;
        Ok((self.bet(reason, self.body.pc), state))
    }

    pub fn exit_here(&mut self, reason: ExitReason) -> Built {
        if self.block.is_some() {
            let (bet, state) = self.exit_point(reason)?;
            self.end(Terminator::Exit(bet, state));
        }
        Ok(())
    }

    /// Gives the constant, behind a guard, or the value if no bits are expected or it is a constant already.
    pub fn bet_on_bits(&mut self, value: Value, expected: Option<u64>) -> Built<Value> {
        let Some(bits) = expected.filter(|_| self.graph.bits(value).is_none()) else { return Ok(value) };
        self.guard_bits(value, bits, ExitReason::ValueChanged)
    }

    pub fn guard_bits(&mut self, value: Value, bits: u64, reason: ExitReason) -> Built<Value> {
        let kind = self.graph.kind(value);
        let constant = self.graph.constant(bits, kind);
        let is_same = self.binary(if kind == Kind::I32 { BinaryOp::I32Eq } else { BinaryOp::I64Eq }, value, constant);
        self.guard_here(is_same, reason)?;
        Ok(constant)
    }

    /// Goes on with all that follows from the condition.
    pub fn guard_here(&mut self, mut condition: Value, reason: ExitReason) -> Built {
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

    pub fn seen(&self) -> Seen {
        self.segment().map(|segment| segment.seen(self.body.pc)).unwrap_or_default()
    }

    /// What the current instruction always gave.
    pub fn steady_value(&self) -> Option<u64> {
        self.seen().constant(self.visit().region.least_samples)
    }

    /// What to bet that the current global holds. It is most likely the stack pointer, or else an address that a dynamic
    /// linker has set.
    pub fn expected_global(&self, global: GlobalIndex) -> Option<u64> {
        let visit = self.visit();
        if self.module.is_imported_global(global) && visit.region.recording.stack_pointer != Some(global) {
            return self.steady_value().filter(|_| !visit.region.is_wary());
        }
        self.steady_value().filter(|_| visit.current.is_some_and(|segment| visit.region.may_fix_frames(segment)))
    }

    /// That of the current store, as a signed number.
    pub fn lowest_address(&self) -> Option<i32> {
        self.seen().constant(1).map(|bits| bits as i32)
    }

    /// What to bet that the current load gives: a word of the script, one of the interpreter's registers, or a
    /// constant that was there before. Other values are the script's data, which seldom stays.
    pub fn expected_load(&self, fixed_address: Option<u32>, hint: Option<u64>) -> Option<u64> {
        let (region, seen) = (self.visit().region, self.seen());
        if fixed_address.is_some_and(|address| region.script.is_near(address)) {
            return seen.settled(region.least_samples);
        }
        if fixed_address.is_some() && self.is_entry_of_jump_table() {
            return seen.constant(1);
        }
        let may_fix = |bits| self.visit().current.is_some_and(|segment| region.may_fix_register(segment, bits));
        let is_register =
            self.body.function.id.func == region.recording.func && region.loads_register(self.code(), self.body.pc);
        seen.constant(region.least_samples).filter(|&bits| is_register && may_fix(bits) || hint == Some(bits))
    }

    /// Whether a `br_table` follows the current load at once. Its guard would be on much the same value.
    fn is_entry_of_jump_table(&self) -> bool {
        let mut rest = self.code().instrs[self.body.pc.next().as_u32() as usize..].iter().take(3);
        let Instr::Load { dst, .. } = self.code().instrs[self.body.pc] else { return false };
        let keeps = |instr: &&Instr| match **instr {
            Instr::Binary { dst: sum, op: BinaryOp::I32Add | BinaryOp::I32Sub, a, b: Operand::Const(_) } => {
                sum == dst && a.slot() == Some(dst)
            }
            _ => matches!(instr, Instr::Observe { .. }),
        };
        matches!(rest.find(|instr| !keeps(instr)), Some(Instr::Switch { index, .. }) if index.slot() == Some(dst))
    }
}
