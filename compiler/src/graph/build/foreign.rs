//! Calls into other instances, and the bodies that are inlined from them.
//!
//! Code serves every instance of its module, so it cannot know where another instance is. It tests the `cell` of the
//! callee's record, which stands for a module and a function, and takes the context from the record. The inlined body
//! reaches its instance through that value, and its frame states hold it. For an import all of this is immutable, so a
//! loop does it once, however many instances the call goes through.

use super::calls::Site;
use super::{Builder, Built};
use crate::abi::{BINDING_BASE, FuncRecord, TrapCode, callee_by_index};
use crate::bytecode::ops::BinaryOp;
use crate::bytecode::{Access, Callee};
use crate::deopt::ExitReason;
use crate::graph::{Area, CallTarget, Op, Place, StateId, Value, Values};
use crate::header_offset;
use crate::inline::Dispatch;
use crate::limits::{MAX_EDGE_SHARE, MIN_WATCHED_WORK};
use crate::module::{FuncId, FuncIndex, Kind, MemoryIndex, TypeIndex};
use std::mem::offset_of;

fn place(area: Area, kind: Kind, offset: i32) -> Place {
    Place { area, access: Access::whole(kind), offset, trap: None }
}

impl Builder<'_, '_> {
    /// Whether the current body runs in another instance than the unit's.
    pub(super) fn is_foreign(&self) -> bool {
        self.body.context.is_some()
    }

    /// An address in the current body's context.
    pub(super) fn instance_address(&mut self, offset: i32) -> Value {
        match self.body.context {
            Some(context) => self.binary_with(BinaryOp::I64Add, context, offset as u64),
            None => self.graph.floating(Op::ContextAddress(offset), Kind::I64),
        }
    }

    /// A field of that context which never changes.
    pub(super) fn instance_field(&mut self, offset: i32, kind: Kind) -> Value {
        match self.body.context {
            Some(context) => self.value(Op::Read(place(Area::Immutable, kind, offset)), &[context], kind),
            None => self.graph.floating(Op::ContextField(offset), kind),
        }
    }

    pub(super) fn type_id(&mut self, ty: TypeIndex) -> Value {
        if self.is_foreign() {
            self.instance_field(self.body.function.layout.type_id(ty), Kind::I32)
        } else {
            self.graph.type_id(ty)
        }
    }

    /// The memory's base, if the current body is a foreign one.
    pub(super) fn foreign_memory(&mut self, memory: MemoryIndex) -> Option<Value> {
        let context = self.body.context?;
        let binding = self.body.function.layout.memory(memory);
        let is_at_context = self.module.memory_is_at_context(memory);
        Some(if is_at_context { context } else { self.instance_field(binding + BINDING_BASE, Kind::I64) })
    }

    /// Code for the cache leaves once this call has run often enough to pay for the unit that inlines it.
    pub(super) fn count_deferred_call(&mut self) -> Built {
        let pc = self.body.pc;
        if self.plan.defers(self.body.id, pc) { self.meter(MIN_WATCHED_WORK, 1.0, pc, None) } else { Ok(()) }
    }

    /// A foreign target that is not inlined gains nothing from a test.
    pub(super) fn without_real_foreign_calls(&self, mut dispatch: Dispatch) -> Dispatch {
        let count = dispatch.foreign.len();
        dispatch.foreign.retain(|&mut (callee, _)| self.planned_body(callee).is_some() && self.may_grow());
        Dispatch { is_closed: dispatch.is_closed && dispatch.foreign.len() == count, ..dispatch }
    }

    pub(super) fn imported_call(&mut self, site: &mut Site, func: FuncIndex) -> Built {
        let (pc, record) = (self.body.pc, self.func_ref(func));
        if self.has_foreign_bodies {
            let dispatch = self.body.function.dispatch(self.request, pc, Callee::Direct(func));
            let Dispatch { foreign, is_closed, .. } = self.without_real_foreign_calls(dispatch);
            let exit = if is_closed { self.frame_state(pc)? } else { None };
            if self.call_foreign_targets(site, (record, None), &foreign, 1.0, exit)? {
                return Ok(());
            }
        }
        self.real_call(site, CallTarget::Record(self.module.funcs[func].ty), Some(record))
    }

    /// Tests for each target and inlines it. A record that may be null comes with its trap, and `remaining` is the share
    /// of the site's calls that get here. Returns whether any other target takes the exit.
    pub(super) fn call_foreign_targets(
        &mut self,
        site: &mut Site,
        (record, trap): (Value, Option<TrapCode>),
        targets: &[(FuncId, f32)],
        mut remaining: f32,
        exit: Option<StateId>,
    ) -> Built<bool> {
        for (index, &(callee, share)) in targets.iter().enumerate() {
            let cell = self.request.functions.addresses(callee).cell;
            let field = Place { trap, ..place(Area::Immutable, Kind::I64, offset_of!(FuncRecord, cell) as i32) };
            let found = self.value(Op::Read(field), &[record], Kind::I64);
            let is_target = self.binary_with(BinaryOp::I64Eq, found, cell);
            let mut call = |this: &mut Self| {
                if this.block.is_none() {
                    return Ok(());
                }
                let context = this.value(Op::CalleeContext(cell), &[record], Kind::I64);
                this.inline(site, callee, this.planned_body(callee), Some(context), None)
            };
            if let Some(state) = exit.filter(|_| index + 1 == targets.len()) {
                self.guard(is_target, self.bet(ExitReason::CallTargetChanged, self.body.pc), state);
                return call(self).map(|()| true);
            }
            let block = self.fork(is_target, (share / remaining.max(share)).min(MAX_EDGE_SHARE));
            self.aside(block, call)?;
            remaining -= share;
        }
        Ok(false)
    }

    /// Does for a real call from a foreign body what its own code would, and gives the first arguments.
    pub(super) fn prepare_foreign_call(
        &mut self,
        caller: Value,
        target: CallTarget,
        record: Option<Value>,
    ) -> (CallTarget, Values) {
        let word = |offset: i32| place(Area::Volatile, Kind::I64, offset);
        let (ty, code, context) = match (target, record) {
            // It may have no record, and the unit is not linked to its module.
            (CallTarget::Direct(func), _) => {
                let addresses = self.request.functions.addresses(FuncId { func, ..self.body.function.id });
                let constants = [addresses.code, addresses.entry_stub, callee_by_index(func) as u64];
                let [address, stub, callee] = constants.map(|bits| self.graph.constant(bits, Kind::I64));
                self.effect(Op::Write(word(header_offset!(callee))), &[caller, callee]);
                let code = self.value(Op::Read(word(0)), &[address], Kind::I64);
                let has_code = self.is_not_zero(code);
                (self.module.funcs[func].ty, self.value(Op::Select, &[has_code, code, stub], Kind::I64), caller)
            }
            (CallTarget::Record(ty) | CallTarget::OwnRecord(ty), Some(record)) => {
                let fields = [offset_of!(FuncRecord, code), offset_of!(FuncRecord, context)];
                let [code, context] = fields.map(|at| self.value(Op::Read(word(at as i32)), &[record], Kind::I64));
                self.effect(Op::Write(word(header_offset!(callee))), &[context, record]);
                self.effect(Op::Write(word(header_offset!(caller))), &[context, caller]);
                (ty, code, context)
            }
            _ => unreachable!("a foreign body makes no call to {target:?}"),
        };
        self.graph.signatures.push(self.module.signature(ty));
        (CallTarget::Code(self.graph.signatures.len() as u32 - 1), Values::from_slice(&[code, context]))
    }
}
