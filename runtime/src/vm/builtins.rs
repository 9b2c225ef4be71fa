//! The operations that both tiers leave to the runtime, because they are rare, slow, or may allocate.
//!
//! Operands and results are raw 64-bit slots. Every range is checked here, but the types are taken on trust from
//! validation, for which a [`BuiltinCall`] stands.

use super::context::BuiltinCall;
use super::{Instance, Interruption, ObjectMut, Store, Unwind};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;
use wager_compiler::abi::{Builtin, TrapCode, TypeId};
use wager_compiler::module::{ElemIndex, Kind, MemoryIndex, Storage};

#[inline]
pub(super) fn run(call: BuiltinCall<'_>, interruption: Interruption<'_>) -> Result<(), Unwind> {
    let (store, instance, builtin, slots) = call.into_parts();
    let [a, b, c, ..] = *slots;
    match builtin {
        // Hot, and free of the embedder's code.
        Builtin::MemoryCopy { dst, src } => {
            Ok(store.entities.copy_memory((instance.memory(dst), a), (instance.memory(src), b), c, interruption)?)
        }
        Builtin::MemoryFill(memory) => {
            Ok(store.entities.fill_memory(instance.memory(memory), a, b as u8, c, interruption)?)
        }
        _ => run_catching(store, instance, builtin, slots, interruption),
    }
}

/// A limiter or the destructor of a host value can panic.
#[inline(never)]
fn run_catching(
    store: &mut Store,
    instance: &Instance,
    builtin: Builtin,
    slots: &mut [u64; 6],
    interruption: Interruption<'_>,
) -> Result<(), Unwind> {
    // Code does not poll between builtins, though each may make a system call, collect or unwind.
    interruption.poll()?;
    let operands = *slots;
    slots[0] = catch_unwind(AssertUnwindSafe(|| run_rare(store, instance, builtin, operands, interruption)))
        .map_err(Unwind::Panic)??;
    Ok(())
}

fn run_rare(
    store: &mut Store,
    instance: &Instance,
    builtin: Builtin,
    operands: [u64; 6],
    interruption: Interruption<'_>,
) -> Result<u64, Unwind> {
    let [a, b, c, d, e, _] = operands;
    let failure = |is_64| if is_64 { u64::MAX } else { u32::MAX.into() };
    match builtin {
        Builtin::MemoryCopy { .. } | Builtin::MemoryFill(_) => unreachable!("`run` does these itself"),
        Builtin::Refuel | Builtin::Deadline => unreachable!("the layer above does these, since they can suspend"),
        Builtin::SampleDispatch => unreachable!("the layer above does this, since it knows the unit"),
        Builtin::MemoryGrow(memory) => {
            let memory = instance.memory(memory);
            return Ok(store.grow_memory(memory, a)?.unwrap_or(failure(store.get(memory).ty().limits.is_64)));
        }
        Builtin::MemoryInit(memory, data) => {
            store.entities.write_memory(instance.memory(memory), a, instance.data(data, b, c)?, interruption)?
        }
        Builtin::DataDrop(data) => instance.drop_data(data),
        Builtin::AtomicNotify(memory) => {
            let address = a.checked_add(c).ok_or(TrapCode::MemoryOutOfBounds)?;
            return Ok(store.get(instance.memory(memory)).notify(address, b as u32)?.into());
        }
        Builtin::AtomicWait32(memory) => return wait(store, instance, memory, 4, operands),
        Builtin::AtomicWait64(memory) => return wait(store, instance, memory, 8, operands),

        Builtin::TableGrow(table) => {
            let table = instance.table(table);
            return Ok(store
                .grow_table_with_bits(table, b, a, interruption)?
                .unwrap_or(failure(store.get(table).ty().limits.is_64)));
        }
        Builtin::TableFill(table) => store.entities.table_mut(instance.table(table)).fill(a, b, c, interruption)?,
        Builtin::TableCopy { dst, src } => {
            store.entities.copy_table((instance.table(dst), a), (instance.table(src), b), c, interruption)?
        }
        Builtin::TableInit(table, elem) => {
            let source = instance.element_range(elem, b, c)?;
            instance.copy_elements(
                elem,
                source.start,
                store.entities.table_mut(instance.table(table)).range(a, c)?,
                interruption,
            )?;
        }
        Builtin::ElemDrop(elem) => instance.drop_elements(elem),

        Builtin::Allocate => return Ok(store.allocate(a)?.into()),
        Builtin::ArrayNew(ty) => return new_filled_array(store, instance.type_id(ty), &operands, interruption),
        Builtin::ArrayNewData(ty, data) => {
            let ty = instance.type_id(ty);
            let bytes = instance.data(data, a, b * u64::from(element(store, ty).bytes()))?;
            let mut array = store.new_uninitialized_array(ty, b as u32)?;
            array.write_in_pieces(0, bytes, interruption)?;
            return Ok(array.reference().into());
        }
        Builtin::ArrayNewElem(ty, elem) => {
            instance.element_range(elem, a, b)?;
            let mut array = store.new_uninitialized_array(instance.type_id(ty), b as u32)?;
            init_from_elements(instance, &mut array, 0, elem, a, b, interruption)?;
            return Ok(array.reference().into());
        }
        Builtin::ArrayFill(_) => {
            let mut array = store.object_mut(a as u32)?;
            let (value, count) = value_and_count(array.element(), &operands[2..]);
            array.fill_in_pieces(b, count, value, interruption)?;
        }
        Builtin::ArrayCopy(_) => store.copy_array((a as u32, b), (c as u32, d), e, interruption)?,
        Builtin::ArrayInitData(_, data) => {
            let mut array = store.object_mut(a as u32)?;
            array.check_range(b, d)?;
            array.write_in_pieces(b, instance.data(data, c, d * u64::from(array.element().bytes()))?, interruption)?;
        }
        Builtin::ArrayInitElem(_, elem) => {
            init_from_elements(instance, &mut store.object_mut(a as u32)?, b, elem, c, d, interruption)?
        }
        Builtin::Throw => {
            *store.cells.exception_mut() = store.object(a as u32).ok_or(TrapCode::NullReference)?.reference();
            return Err(Unwind::Exception);
        }
    }
    Ok(0)
}

fn wait(
    store: &Store,
    instance: &Instance,
    memory: MemoryIndex,
    bytes: u64,
    operands: [u64; 6],
) -> Result<u64, Unwind> {
    let [address, expected, nanoseconds, offset, ..] = operands;
    let address = address.checked_add(offset).ok_or(TrapCode::MemoryOutOfBounds)?;
    let timeout = (nanoseconds as i64 >= 0).then(|| Duration::from_nanos(nanoseconds));
    let signal = Some(&*store.deadlines.signal);
    Ok(store.get(instance.memory(memory)).wait(address, bytes, expected, timeout, signal)? as u64)
}

fn element(store: &Store, array: TypeId) -> Storage {
    store.type_def(array).fields()[0].storage()
}

/// Reads a value, which takes two slots if it is a vector, and the count that follows it.
fn value_and_count(element: Storage, slots: &[u64]) -> (u128, u64) {
    match element.kind() {
        Kind::V128 => (u128::from(slots[0]) | u128::from(slots[1]) << 64, slots[2]),
        _ => (slots[0].into(), slots[1]),
    }
}

fn new_filled_array(
    store: &mut Store,
    ty: TypeId,
    operands: &[u64],
    interruption: Interruption<'_>,
) -> Result<u64, Unwind> {
    let element = element(store, ty);
    let (mut value, length) = value_and_count(element, operands);
    let scope = store.roots.scope();
    let root = (element.kind() == Kind::Gc).then(|| store.roots.push(value as u32));
    let array = store.new_uninitialized_array(ty, length as u32).map(|array| array.reference());
    if let Some(root) = root {
        value = store.roots.at(root).into();
    }
    store.roots.close(scope);
    let array = array?;
    store.initialize_array(array, value, interruption)?;
    Ok(array.into())
}

fn init_from_elements(
    instance: &Instance,
    array: &mut ObjectMut<'_>,
    to: u64,
    elem: ElemIndex,
    from: u64,
    count: u64,
    interruption: Interruption<'_>,
) -> Result<(), TrapCode> {
    array.check_range(to, count)?;
    let source = instance.element_range(elem, from, count)?;
    source.zip(to..).try_for_each(|(position, index)| {
        let mut value = [0];
        instance.copy_elements(elem, position, &mut value, interruption)?;
        array.fill(index, 1, value[0].into())
    })
}
