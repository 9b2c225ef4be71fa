//! Gives each local its slot.
//!
//! Unoptimized code has a local for every temporary. With a slot for each, an interpreted frame would be hundreds of
//! times the size of a compiled one, and a recursion would end that much sooner. So where there are many, locals of one
//! kind that are never live together share a slot.

use super::FunctionTranslator;
use super::lifetimes::{Lifetime, lifetimes};
use crate::bytecode::{Bytecode, Slot};
use crate::limits::MAX_UNSHARED_LOCAL_SLOTS;
use crate::module::{FuncIndex, Kind, ModuleInfo};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use wasmparser::{BinaryReaderError, FunctionBody, Operator};

/// Locals share a slot only within one of these classes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Class {
    AlwaysZero,
    NeverRead,
    Ordinary,
}

impl Bytecode {
    fn add_local(&mut self, kind: Kind) -> Slot {
        let slot = Slot::from_u32(self.local_slots);
        self.locals.push((slot, kind));
        self.local_slots += kind.slots();
        slot
    }
}

/// A local whose slot has to be cleared before the operator at this offset, since another may have used it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Clearing {
    pub offset: u32,
    pub local: u32,
}

/// Fills `by_index` with the slot and kind of each local, parameters included. Gives the clearings, the last first.
pub(super) fn declare_locals(
    module: &ModuleInfo,
    func: FuncIndex,
    body: &FunctionBody<'_>,
    code: &mut Bytecode,
    by_index: &mut Vec<(Slot, Kind)>,
) -> Result<Vec<Clearing>, BinaryReaderError> {
    let params = &module.func_signature(func).params;
    params.iter().for_each(|&kind| _ = code.add_local(kind));
    code.param_slots = code.local_slots;
    for group in body.get_locals_reader()? {
        let (count, ty) = group?;
        (0..count).for_each(|_| _ = code.add_local(module.kind(ty)));
    }
    by_index.clone_from(&code.locals);
    code.shares_slots = code.local_slots - code.param_slots > MAX_UNSHARED_LOCAL_SLOTS;
    let mut clearings = Vec::new();
    if !code.shares_slots {
        return Ok(clearings);
    }
    code.locals.truncate(params.len());
    code.local_slots = code.param_slots;
    let lifetimes = lifetimes(body, by_index.len())?;
    for (local, lifetime) in lifetimes.iter().enumerate().skip(params.len()) {
        if lifetime.needs_zero && lifetime.is_written && lifetime.start > 0 {
            clearings.push(Clearing { offset: lifetime.start, local: local as u32 });
        }
    }
    clearings.sort_by_key(|clearing| Reverse(clearing.offset));
    share_slots(code, &mut by_index[params.len()..], &lifetimes[params.len()..]);
    Ok(clearings)
}

fn share_slots(code: &mut Bytecode, locals: &mut [(Slot, Kind)], lifetimes: &[Lifetime]) {
    let mut order: Vec<usize> = (0..locals.len()).collect();
    order.sort_by_key(|&index| lifetimes[index].start);
    // The slots so far, with the one that falls free first on top.
    let mut pools = FxHashMap::<(Class, Kind), BinaryHeap<Reverse<(u32, u32)>>>::default();
    for index in order {
        let Lifetime { start, end, is_read, is_written, .. } = lifetimes[index];
        let class = match (is_read, is_written) {
            (false, _) => Class::NeverRead,
            (true, false) => Class::AlwaysZero,
            (true, true) => Class::Ordinary,
        };
        let (slot, kind) = &mut locals[index];
        let pool = pools.entry((class, *kind)).or_default();
        *slot = match pool.peek() {
            Some(&Reverse((busy_until, free))) if class != Class::Ordinary || busy_until < start => {
                pool.pop();
                Slot::from_u32(free)
            }
            _ => code.add_local(*kind),
        };
        pool.push(Reverse((end, slot.as_u32())));
    }
}

impl FunctionTranslator<'_> {
    #[cold]
    pub(super) fn clear_local(&mut self, local: u32) {
        if self.reachable {
            match self.stack.locals[local as usize].1 {
                Kind::V128 => _ = self.vector(&Operator::V128Const { value: 0u128.into() }),
                kind => self.push_const(0, kind),
            }
            self.set_local(local);
        }
    }
}
