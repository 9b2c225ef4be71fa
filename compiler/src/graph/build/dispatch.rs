//! Indirect calls: tests for the profiled targets, and the checked call for all others.

use super::calls::Site;
use super::*;
use crate::abi::FuncRecord;
use crate::deopt::ExitReason;
use crate::inline::Dispatch;
use crate::module::{FuncIndex, TypeIndex};
use std::mem::offset_of;
use std::ops::Range;

const RECORD_SHIFT: u8 = size_of::<FuncRecord>().ilog2() as u8;
const _: () = assert!(size_of::<FuncRecord>().is_power_of_two());

/// A value that tells which function is called.
#[derive(Clone)]
enum Selector {
    /// The address of a record stands for both the function and its instance.
    Record(Value),
    /// An index into a table that cannot change, which has these slots.
    Slot(Value, Range<u32>),
}

impl Builder<'_, '_> {
    pub(super) fn indirect_call(&mut self, site: &mut Site, callee: Callee) -> Built {
        let (pc, module) = (self.body.pc, self.module);
        let slots = if let Callee::Table { table, .. } = callee { module.static_slots(table) } else { None };
        let dispatch =
            self.recorded_dispatch().unwrap_or_else(|| self.body.function.dispatch(self.request, pc, callee));
        let Dispatch { mut targets, foreign, is_closed } = self.without_real_foreign_calls(dispatch);
        targets.retain(|&mut (func, _)| slots.as_ref().is_none_or(|slots| slot_of(module, slots, func).is_some()));
        let inlined: SmallVec<[FuncIndex; 4]> = (targets.iter().map(|&(func, _)| func))
            .filter(|&func| {
                self.planned_body(FuncId { func, ..self.body.function.id }).is_some()
                    || self.inlined_scope(func).is_some()
            })
            .collect();
        let is_inlined = |func| inlined.contains(&func);
        let is_worth_a_test = |&(func, share): &(FuncIndex, f32)| share > DIRECT_TARGET_SHARE || is_inlined(func);
        let has_test = !foreign.is_empty() || targets.iter().any(is_worth_a_test);
        let exit = if is_closed && has_test { self.frame_state(pc)? } else { None };
        if exit.is_none() {
            targets.retain(|target| is_inlined(target.0) || slots.is_some() && is_worth_a_test(target));
        }
        // The last test is the guard, and those for foreign targets come last.
        let (exit, foreign_exit) = if foreign.is_empty() { (exit, None) } else { (None, exit) };
        let (ty, selector) = match (callee, slots) {
            (Callee::Table { ty, index, .. }, Some(slots)) => (ty, Selector::Slot(self.get(index, Kind::I32), slots)),
            (Callee::Table { table, ty, index }, None) => {
                (ty, Selector::Record(self.table_element(table, index, !targets.is_empty())))
            }
            (Callee::Reference { ty, reference }, _) => (ty, Selector::Record(self.get(reference, Kind::Func))),
            (Callee::Direct(_), _) => unreachable!("the callee is indirect"),
        };
        if let Some(func) = self.selected(&selector).filter(|&func| module.is_subtype(module.funcs[func].ty, ty)) {
            return self.known_call(site, func);
        }
        // A profile does not tell through which of its slots a function was called.
        let is_ambiguous = targets.iter().any(|&(func, _)| module.repeated_funcs.contains(func));
        if let (Selector::Record(_), Some(state), false) = (&selector, exit, is_ambiguous)
            && self.call_by_initial_slots(site, callee, &targets, state)?
        {
            return Ok(());
        }
        let tested = match (&selector, callee) {
            (Selector::Slot(..), Callee::Table { table, index, .. }) if is_ambiguous => {
                Selector::Record(self.table_element(table, index, true))
            }
            _ => selector.clone(),
        };
        let mut remaining = 1.0;
        for (index, &(func, share)) in targets.iter().enumerate() {
            let is_target = self.selects(&tested, func);
            if let Some(state) = exit.filter(|_| index + 1 == targets.len()) {
                self.guard(is_target, self.bet(ExitReason::CallTargetChanged, pc), state);
                return self.known_call(site, func);
            }
            let block = self.fork(is_target, (share / remaining).min(0.999));
            self.aside(block, |this| this.known_call(site, func))?;
            remaining -= share;
        }
        if let Callee::Table { table, index, .. } = callee
            && (!targets.is_empty() || matches!(selector, Selector::Slot(..)))
        {
            self.require_in_table(table, index);
        }
        if let Selector::Record(record) = selector {
            let trap =
                if let Callee::Table { .. } = callee { TrapCode::IndirectCallToNull } else { TrapCode::NullReference };
            if self.call_foreign_targets(site, (record, Some(trap)), &foreign, remaining, foreign_exit)? {
                return Ok(());
            }
            self.call_if_slot_is_unchanged(site, callee, record)?;
        }
        let (target, record) = match selector {
            Selector::Record(record) => (CallTarget::Record(ty), record),
            Selector::Slot(index, slots) => (CallTarget::OwnRecord(ty), self.record_in(index, slots)),
        };
        if let Callee::Table { .. } = callee {
            self.require_signature(record, ty);
        } else {
            let is_set = self.is_not_zero(record);
            self.require(is_set, TrapCode::NullReference);
        }
        self.real_call(site, target, Some(record))
    }

    /// Bets that each target of a table that can change is called through the slot that instantiation gave it. The test
    /// is then on the index, and the check of that slot depends on nothing, so a loop that calls nothing makes it once.
    /// Returns whether it made the call.
    fn call_by_initial_slots(
        &mut self,
        site: &mut Site,
        callee: Callee,
        targets: &[(FuncIndex, f32)],
        state: StateId,
    ) -> Built<bool> {
        let (pc, module) = (self.body.pc, self.module);
        let Callee::Table { table, index, .. } = callee else { return Ok(false) };
        let slots = module.initial_slots(table).filter(|_| !self.body.function.has_failed(pc));
        let slot = |&(func, _): &(FuncIndex, f32)| slot_of(module, slots.as_ref()?, func);
        let Some(target_slots) = targets.iter().map(slot).collect::<Option<Vec<_>>>() else { return Ok(false) };
        let (index, bet) = (self.get(index, Kind::I32), self.bet(ExitReason::CallTargetChanged, pc));
        let mut remaining = 1.0;
        for (position, (&(func, share), slot)) in targets.iter().zip(target_slots).enumerate() {
            let mut call = |this: &mut Self| {
                let (element, expected) = (this.element_in_slot(table, slot), this.func_ref(func));
                let is_unchanged = this.binary(BinaryOp::I64Eq, element, expected);
                this.guard(is_unchanged, bet, state);
                this.known_call(site, func)
            };
            let is_slot = self.binary_with(BinaryOp::I32Eq, index, slot.into());
            if position + 1 == targets.len() {
                self.guard(is_slot, bet, state);
                call(self)?;
            } else {
                let block = self.fork(is_slot, (share / remaining).min(MAX_EDGE_SHARE));
                self.aside(block, call)?;
                remaining -= share;
            }
        }
        Ok(true)
    }

    /// Where a hot call finds in its slot what instantiation put there, it takes the record's address from the index,
    /// and so need not wait for the table. Goes on where it finds anything else. The index is within the table.
    fn call_if_slot_is_unchanged(&mut self, site: &mut Site, callee: Callee, record: Value) -> Built {
        let Callee::Table { table, ty, index } = callee else { return Ok(()) };
        let is_hot = self.body.function.count(self.body.pc) >= MIN_BRANCH_SAMPLES as f32;
        let Some(slots) = self.module.initial_slots(table).filter(|_| is_hot) else { return Ok(()) };
        let index = self.get(index, Kind::I32);
        let initial = self.record_in(index, slots);
        let is_unchanged = self.binary(BinaryOp::I64Eq, record, initial);
        let block = self.fork(is_unchanged, MAX_EDGE_SHARE);
        self.aside(block, |this| {
            this.require_signature(initial, ty);
            this.real_call(site, CallTarget::OwnRecord(ty), Some(initial))
        })
    }

    /// The function, if the selector is a constant.
    fn selected(&self, selector: &Selector) -> Option<FuncIndex> {
        match selector {
            &Selector::Record(record) => match self.graph.nodes[record].op {
                Op::FuncRef(func) if !self.is_foreign() => Some(func),
                _ => None,
            },
            Selector::Slot(index, slots) => {
                let slot = Some(self.graph.bits(*index)? as u32).filter(|slot| slots.contains(slot))?;
                Some(self.module.escaping_funcs[(slot - slots.start) as usize])
            }
        }
    }

    fn selects(&mut self, selector: &Selector, func: FuncIndex) -> Value {
        match selector {
            &Selector::Record(record) => {
                let expected = self.func_ref(func);
                self.binary(BinaryOp::I64Eq, record, expected)
            }
            Selector::Slot(index, slots) => {
                let Some(slot) = slot_of(self.module, slots, func) else { unreachable!("other targets were dropped") };
                self.binary_with(BinaryOp::I32Eq, *index, slot.into())
            }
        }
    }

    /// The records lie in the order of their slots, so the table need not be read. An empty slot gives null.
    fn record_in(&mut self, index: Value, slots: Range<u32>) -> Value {
        let first = self.instance_address(self.body.function.layout.func_record(0));
        let count = self.graph.constant(slots.len() as u64, Kind::I64);
        let position = self.binary_with(BinaryOp::I32Sub, index, slots.start.into());
        self.value(
            Op::TableElement { reads_as_null: false, shift: RECORD_SHIFT },
            &[first, count, position],
            Kind::Func,
        )
    }

    fn require_signature(&mut self, record: Value, ty: TypeIndex) {
        let (access, offset) = (Access::whole(Kind::I32), offset_of!(FuncRecord, type_id) as i32);
        let place = Place { area: Area::Immutable, access, offset, trap: Some(TrapCode::IndirectCallToNull) };
        let type_id = self.value(Op::Read(place), &[record], Kind::I32);
        let is_right = self.is_subtype(type_id, ty);
        self.require(is_right, TrapCode::BadSignature);
    }
}

fn slot_of(module: &ModuleInfo, slots: &Range<u32>, func: FuncIndex) -> Option<u32> {
    module.funcs[func].record.and_then(|position| slots.start.checked_add(position)).filter(|slot| slots.contains(slot))
}
