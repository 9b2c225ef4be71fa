//! Where fuel is charged, and where the store is polled for an interruption.
//!
//! Polls at function entries and loop headers bound how often code repeats. The others bound what lies between those:
//! a long way through one function, one host call after another, and the returns from a deep recursion. The runtime
//! polls in bulk operators and before a collection.

use super::*;
use crate::bytecode::fuel::{FUNCTION_ENTRY, cost_of_units};

/// The most operators on any way from one poll to the next. Each may take a page fault.
const MAX_UNPOLLED_OPERATORS: u32 = 256;

/// A bulk operator with a constant count up to this needs no poll of its own.
const MAX_UNPOLLED_UNITS: u64 = 128;

/// A constant count that costs up to this is paid for with the rest of its run, whose cost then fits 32 bits.
const MAX_PREPAID_COST: u64 = 128;

/// The most that has happened since the last poll, on any way to a point.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Unpolled {
    operators: u32,
    has_called: bool,
}

impl Unpolled {
    fn include(&mut self, other: Self) {
        self.operators = self.operators.max(other.operators);
        self.has_called |= other.has_called;
    }
}

impl FunctionTranslator<'_> {
    pub(super) fn meter_entry(&mut self) {
        self.poll(PollSite::Header);
        if self.settings.fuel {
            self.charge(FUNCTION_ENTRY);
        }
    }

    /// Comes before the translation of an operator that can be reached.
    pub(super) fn meter(&mut self, operator: &Operator<'_>) {
        let per_unit = self.costs.variable.per_unit(operator);
        if self.settings.interruption {
            self.unpolled.operators += 1;
            if self.unpolled.operators > MAX_UNPOLLED_OPERATORS {
                self.poll(PollSite::LongWay);
            }
            // Growing a memory touches none of its pages.
            let is_bulk = per_unit.is_some() && !matches!(operator, Operator::MemoryGrow { .. });
            if is_bulk && !matches!(self.stack.peek(0).0, Operand::Const(..=MAX_UNPOLLED_UNITS)) {
                // The compiler may leave this one out, so it does not count as the last poll.
                let stack = self.stack_shape();
                self.emit(Instr::Poll { site: PollSite::Bulk, stack });
            }
        }
        if self.settings.fuel {
            self.charge(self.costs.fixed(operator).into());
            if let Some(per_unit @ 1..) = per_unit.map(u32::from) {
                match self.stack.peek(0) {
                    (Operand::Const(count), _) if cost_of_units(count, per_unit) <= MAX_PREPAID_COST => {
                        self.charge(count as u32 * per_unit);
                    }
                    (count, kind) => _ = self.emit(Instr::FuelPerUnit { count, kind, per_unit }),
                }
            }
        }
    }

    /// A straight run of operators is paid for at its start, so fuel runs out at the same place in every tier.
    fn charge(&mut self, cost: u32) {
        if cost == 0 {
            return;
        }
        let pc = self.fuel.unwrap_or_else(|| self.emit(Instr::Fuel(0)));
        self.fuel = Some(pc);
        if let Instr::Fuel(total) = &mut self.code.instrs[pc.as_u32() as usize] {
            *total += cost;
        }
    }

    pub(super) fn poll(&mut self, site: PollSite) {
        if self.settings.interruption {
            let stack = if site.can_resume() { self.stack_shape() } else { None };
            self.emit(Instr::Poll { site, stack });
            self.unpolled = Unpolled::default();
        }
    }

    pub(super) fn meter_call(&mut self, callee: Callee) {
        if self.unpolled.has_called && callee.direct().is_none_or(|func| self.module.is_imported(func)) {
            self.poll(PollSite::Call);
        }
        self.unpolled.has_called = true;
    }

    pub(super) fn meter_return(&mut self) {
        if self.unpolled.has_called {
            self.poll(PollSite::Return);
        }
    }

    pub(super) fn meter_jump(&mut self, label: Label) {
        if self.settings.interruption {
            self.unpolled_at[label].include(self.unpolled);
        }
    }

    /// Comes before the label makes the code reachable.
    pub(super) fn meter_label(&mut self, label: Label) {
        self.fuel = None;
        if !self.reachable {
            self.unpolled = Unpolled::default();
        }
        self.unpolled.include(self.unpolled_at[label]);
    }
}
