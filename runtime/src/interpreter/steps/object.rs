//! Allocation, casts and function references.

use super::operand::{InSlot, Sink, Source};
use super::*;
use wager_compiler::abi::{FuncRecord, TrapCode, TypeClass, TypeDisplay, TypeId, is_object};
use wager_compiler::profile::ValueCell;

impl Machine {
    /// The address of the object, which must not be an i31.
    #[inline(always)]
    pub(in crate::interpreter) fn object(&self, reference: u32) -> Result<*mut u8, TrapCode> {
        // SAFETY: the context outlives the code that runs for it.
        let heap = unsafe { (*self.context.header()).heap_base };
        if reference == 0 { Err(TrapCode::NullReference) } else { Ok((heap + reference as usize) as *mut u8) }
    }

    /// # Safety
    /// `ty` is a type of this engine.
    #[inline(always)]
    unsafe fn display(&self, ty: TypeId) -> &TypeDisplay {
        // SAFETY: a type's id is the offset of its display.
        unsafe { &*(((*self.context.header()).type_displays + ty.0 as usize) as *const TypeDisplay) }
    }

    /// # Safety
    /// `ty` is a type of this engine, and `depth` that of some validated type.
    #[inline(always)]
    pub(super) unsafe fn ancestor(&self, ty: TypeId, depth: u32) -> TypeId {
        // SAFETY: a display has room for every depth that validation allows.
        unsafe { *self.display(ty).ancestors.get_unchecked(depth as usize) }
    }
}

/// The operands of [`Allocate`], which the driver reads again when the heap is exhausted.
#[repr(C)]
#[derive(Clone, Copy)]
pub(in crate::interpreter) struct Allocation {
    pub bytes: u32,
    /// The offset of the type's id in the context.
    pub type_id: i32,
}

impl Allocation {
    /// Puts the new object in the accumulator. Its fields are stored by the instructions that follow.
    ///
    /// # Safety
    /// `object` was just allocated with this size.
    #[inline(always)]
    pub unsafe fn finish(self, m: &mut Machine, object: u64) -> Result<(), TrapCode> {
        m.int = object;
        // SAFETY: the object starts with its header.
        unsafe { m.object(object as u32)?.cast::<TypeId>().write(m.context.at::<TypeId>(self.type_id).read()) };
        Ok(())
    }
}

step! {
    Allocate |m| {
        let (allocation, cells) = (m.next::<Allocation>(), m.context.cells());
        let (object, end) = ((*cells).heap_cursor, (*cells).heap_cursor + u64::from(allocation.bytes));
        if end > (*cells).heap_limit {
            return Err(Stop::HeapExhausted);
        }
        (*cells).heap_cursor = end;
        Ok(allocation.finish(m, object)?)
    }
}

step! {
    /// Gives the address of a field of the context, such as a function's record.
    FieldAddress<D: Sink> |m| {
        let address = m.next_field::<u8>() as u64;
        D::write(m, address);
        Ok(())
    }
}

/// What a GC reference must be to pass a cast.
#[repr(C)]
#[derive(Clone, Copy)]
pub(in crate::interpreter) struct Demand {
    pub null_passes: bool,
    pub i31_passes: bool,
    /// A mask of [`TypeClass`] bits that pass.
    pub classes: u8,
    /// The depth of the defined type whose subtypes pass, and the offset of its id in the context, or zero for none.
    pub depth: u8,
    pub type_id: i32,
}

const _: () = assert!(TypeClass::Host as u32 <= u8::MAX as u32);

step! {
    TestObject<D: Sink>[PROFILED: bool] |m| {
        let (reference, demand): (u32, Demand) = (InSlot::read(m), m.next());
        let profile = PROFILED.then(|| m.next_cell::<ValueCell<1>>());
        let passes = if is_object(reference) {
            let ty = m.object(reference)?.cast::<TypeId>().read();
            profile.inspect(|profile| profile.record(ty.0.into()));
            if demand.type_id == 0 {
                m.display(ty).class as u8 & demand.classes != 0
            } else {
                m.ancestor(ty, demand.depth.into()) == m.context.at::<TypeId>(demand.type_id).read()
            }
        } else {
            profile.map(ValueCell::make_generic);
            if reference == 0 { demand.null_passes } else { demand.i31_passes }
        };
        D::write(m, passes);
        Ok(())
    }
}

step! {
    TestFunc<D: Sink> |m| {
        let (record, demand): (u64, Demand) = (InSlot::read(m), m.next());
        let passes = (record as *const FuncRecord).as_ref().map_or(demand.null_passes, |record| {
            m.ancestor(record.type_id, demand.depth.into()) == m.context.at::<TypeId>(demand.type_id).read()
        });
        D::write(m, passes);
        Ok(())
    }
}
