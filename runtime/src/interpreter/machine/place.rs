//! What steps can reach outside their frame: memories, globals, tables, objects and their types.
//!
//! Decoding an operand of this file checks whatever the guest controls, such as an address or an index, and traps if
//! it is out of bounds. The step gets a reference only to what it may use.

use super::operand::{InSlot, Operand, Source, Unaligned};
use super::{Machine, Running, Stop};
use crate::vm::{Context, Interruption};
use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering};
use wager_compiler::abi::{
    ARRAY_ELEMENTS_OFFSET, ARRAY_LENGTH_OFFSET, MemoryRecord, TableRecord, TrapCode, TypeClass, TypeDisplay, TypeId,
    is_object,
};

impl Machine {
    /// A field of the context, named by its offset.
    ///
    /// # Safety
    /// There is a next word.
    #[inline(always)]
    unsafe fn next_field<T>(&mut self) -> *mut T {
        // SAFETY: any word is an offset, and the result is not followed here.
        self.context.at(unsafe { self.next::<i32>() })
    }

    /// The address that a reference stands for, if it is no i31.
    ///
    /// # Safety
    /// The context is live.
    #[inline(always)]
    unsafe fn object(&self, reference: u32) -> Result<*mut u8, TrapCode> {
        // SAFETY: every context has a header.
        let heap = unsafe { (*self.context.header()).heap_base };
        if reference == 0 { Err(TrapCode::NullReference) } else { Ok((heap + reference as usize) as *mut u8) }
    }
}

/// Where a load or a store goes. This picks among their handlers.
pub(in crate::interpreter) trait Place: 'static {
    /// Gives an address at which `bytes` may be accessed.
    ///
    /// # Safety
    /// - The machine is valid, and its next words are this place's.
    /// - Unless the place is in a memory, `bytes` is the size of what it holds.
    unsafe fn locate(machine: &mut Machine, bytes: u64) -> Result<*mut u8, TrapCode>;
}

/// The `T` at the place `P`.
pub(in crate::interpreter) struct At<P, T>(PhantomData<(P, T)>);

impl<P: Place, T: 'static> Operand for At<P, T> {
    type Value<'a> = &'a Cell<Unaligned<T>>;

    #[inline(always)]
    unsafe fn decode<'a>(machine: &mut Machine) -> Result<Self::Value<'a>, Stop> {
        // SAFETY: the encoder picked `T` by the place's type. Nothing moves or shrinks during one instruction.
        Ok(unsafe { &*P::locate(machine, size_of::<T>() as u64)?.cast() })
    }
}

/// Memory 0, when it is 32-bit and only this thread can grow it.
pub(in crate::interpreter) struct FirstMemory<S>(PhantomData<S>);
pub(in crate::interpreter) struct AnyMemory;
pub(in crate::interpreter) struct InContext;
pub(in crate::interpreter) struct ImportedGlobal;
pub(in crate::interpreter) struct TableElement<S>(PhantomData<S>);
pub(in crate::interpreter) struct ObjectField<S>(PhantomData<S>);
pub(in crate::interpreter) struct ArrayElement<S>(PhantomData<S>);

impl<S: Source> Place for FirstMemory<S> {
    #[inline(always)]
    unsafe fn locate(m: &mut Machine, bytes: u64) -> Result<*mut u8, TrapCode> {
        // SAFETY: the words are an address and an offset.
        let end = unsafe { u64::from(S::read::<u32>(m)) + u64::from(m.next::<u32>()) } + bytes;
        if end > m.memory_bytes {
            return Err(TrapCode::MemoryOutOfBounds);
        }
        // SAFETY: the bytes end within the memory, as just checked.
        Ok(unsafe { m.memory.add((end - bytes) as usize) })
    }
}

impl Place for AnyMemory {
    #[inline(always)]
    unsafe fn locate(m: &mut Machine, bytes: u64) -> Result<*mut u8, TrapCode> {
        // SAFETY: the words are an address, an offset, and the field that points to a memory of the instance.
        unsafe {
            let address = InSlot::read(m);
            let offset = m.next();
            BoundMemory::new(m.next_field()).locate(address, offset, bytes)
        }
    }
}

impl Place for InContext {
    #[inline(always)]
    unsafe fn locate(m: &mut Machine, _: u64) -> Result<*mut u8, TrapCode> {
        // SAFETY: the word is the field's offset.
        Ok(unsafe { m.next_field() })
    }
}

impl Place for ImportedGlobal {
    #[inline(always)]
    unsafe fn locate(m: &mut Machine, _: u64) -> Result<*mut u8, TrapCode> {
        // SAFETY: the word names the field that holds the global's address.
        Ok(unsafe { *m.next_field() })
    }
}

impl<S: Source> Place for TableElement<S> {
    #[inline(always)]
    unsafe fn locate(m: &mut Machine, _: u64) -> Result<*mut u8, TrapCode> {
        // SAFETY: the words are an index, and the field that points to a table of the instance.
        let (index, table) = unsafe { (S::read::<u64>(m), &**m.next_field::<*const TableRecord>()) };
        if index >= table.length {
            return Err(TrapCode::TableOutOfBounds);
        }
        Ok((table.base + 8 * index as usize) as *mut u8)
    }
}

impl<S: Source> Place for ObjectField<S> {
    #[inline(always)]
    unsafe fn locate(m: &mut Machine, _: u64) -> Result<*mut u8, TrapCode> {
        // SAFETY: the words are a reference and an offset. By its type, an object there has a field at that offset.
        unsafe {
            let object = S::read(m);
            Ok(m.object(object)?.add(m.next::<u32>() as usize))
        }
    }
}

impl<S: Source> Place for ArrayElement<S> {
    #[inline(always)]
    unsafe fn locate(m: &mut Machine, bytes: u64) -> Result<*mut u8, TrapCode> {
        // SAFETY: the words are a reference and an index. By its type, an object there is an array with elements of
        // this size, and the index is checked against its length.
        unsafe {
            let array = InSlot::read(m);
            let index: u32 = S::read(m);
            let array = m.object(array)?;
            if index >= *array.add(ARRAY_LENGTH_OFFSET as usize).cast::<u32>() {
                return Err(TrapCode::ArrayOutOfBounds);
            }
            Ok(array.add(ARRAY_ELEMENTS_OFFSET as usize + index as usize * bytes as usize))
        }
    }
}

/// One of an instance's memories.
#[derive(Clone, Copy)]
pub(in crate::interpreter) struct BoundMemory<'a>(&'a MemoryRecord);

impl<'a> BoundMemory<'a> {
    /// # Safety
    /// `binding` is the field of a context that points to a memory's record, and that store outlives `'a`.
    #[inline(always)]
    pub unsafe fn new(binding: *const *const MemoryRecord) -> Self {
        // SAFETY: the record lives as long as the store, and only its atomic length changes.
        Self(unsafe { &**binding })
    }

    #[inline(always)]
    pub fn base(self) -> *mut u8 {
        self.0.base as *mut u8
    }

    #[inline(always)]
    pub fn bytes(self, ordering: Ordering) -> u64 {
        self.0.length.load(ordering) as u64
    }

    #[inline(always)]
    fn locate(self, address: u64, offset: u64, bytes: u64) -> Result<*mut u8, TrapCode> {
        match address.checked_add(offset).and_then(|start| start.checked_add(bytes)) {
            Some(end) if end <= self.bytes(Ordering::Acquire) => Ok(self.base().wrapping_add((end - bytes) as usize)),
            _ => Err(TrapCode::MemoryOutOfBounds),
        }
    }

    pub fn atomic<A: AtomicInteger>(self, address: u64, offset: u64) -> Result<&'a A, TrapCode> {
        let bytes = size_of::<A>() as u64;
        if !address.wrapping_add(offset).is_multiple_of(bytes) {
            return Err(TrapCode::HeapMisaligned);
        }
        // SAFETY: the bytes are aligned and within the memory, which never moves or shrinks. Any bits are an `A`.
        Ok(unsafe { &*self.locate(address, offset, bytes)?.cast() })
    }
}

/// # Safety
/// The type is an atomic integer, which is aligned to its size.
pub(in crate::interpreter) unsafe trait AtomicInteger {}

// SAFETY: it is one.
unsafe impl AtomicInteger for AtomicU8 {}
// SAFETY: it is one.
unsafe impl AtomicInteger for AtomicU16 {}
// SAFETY: it is one.
unsafe impl AtomicInteger for AtomicU32 {}
// SAFETY: it is one.
unsafe impl AtomicInteger for AtomicU64 {}

/// The exact type of a live object or function.
#[derive(Clone, Copy)]
pub(in crate::interpreter) struct ExactType<'a> {
    id: &'a TypeId,
    context: Context,
}

impl<'a> ExactType<'a> {
    /// # Safety
    /// The id is that of an object or a function of the machine's store, which outlives `'a`.
    #[inline(always)]
    pub(super) unsafe fn new(id: &'a TypeId, machine: &Running<'_>) -> Self {
        Self { id, context: machine.0.context }
    }

    #[inline(always)]
    pub fn id(self) -> TypeId {
        *self.id
    }

    #[inline(always)]
    fn display(self) -> &'a TypeDisplay {
        // SAFETY: the store keeps the types of its objects and functions registered, and an id is its display's offset.
        unsafe { &*(((*self.context.header()).type_displays + self.id.0 as usize) as *const TypeDisplay) }
    }

    #[inline(always)]
    pub fn class(self) -> TypeClass {
        self.display().class
    }

    #[inline(always)]
    pub fn is_subtype_of(self, other: DefinedType<'_>) -> bool {
        // SAFETY: the depth is that of a validated type, and a display has room for every such depth.
        unsafe { *self.display().ancestors.get_unchecked(other.depth as usize) == other.id() }
    }
}

/// A type of the running module.
#[derive(Clone, Copy)]
pub(in crate::interpreter) struct DefinedType<'a> {
    id: &'a TypeId,
    depth: u32,
}

impl DefinedType<'_> {
    #[inline(always)]
    pub fn id(self) -> TypeId {
        *self.id
    }
}

impl Operand for DefinedType<'static> {
    type Value<'a> = DefinedType<'a>;

    #[inline(always)]
    unsafe fn decode<'a>(m: &mut Machine) -> Result<Self::Value<'a>, Stop> {
        // SAFETY: the words are the field that holds the type's id, and its depth.
        Ok(unsafe { DefinedType { id: &*m.next_field(), depth: m.next() } })
    }
}

/// What a reference must be to pass a cast.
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

impl Operand for Demand {
    type Value<'a> = (Self, Option<DefinedType<'a>>);

    #[inline(always)]
    unsafe fn decode<'a>(m: &mut Machine) -> Result<Self::Value<'a>, Stop> {
        // SAFETY: the words are a demand, whose offset is zero or that of a type's id.
        unsafe {
            let demand: Self = m.next();
            let defined = || DefinedType { id: &*m.context.at(demand.type_id), depth: demand.depth.into() };
            Ok((demand, (demand.type_id != 0).then(defined)))
        }
    }
}

/// A GC reference from a slot.
#[derive(Clone, Copy)]
pub(in crate::interpreter) struct GcRef<'a>(u32, PhantomData<&'a u32>);

impl Operand for GcRef<'static> {
    type Value<'a> = GcRef<'a>;

    #[inline(always)]
    unsafe fn decode<'a>(m: &mut Machine) -> Result<Self::Value<'a>, Stop> {
        // SAFETY: the word names a slot.
        Ok(GcRef(unsafe { InSlot::read(m) }, PhantomData))
    }
}

impl<'a> GcRef<'a> {
    #[inline(always)]
    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    /// Nothing for null or an i31.
    #[inline(always)]
    pub fn object_type(self, machine: &Running<'_>) -> Option<ExactType<'a>> {
        if !is_object(self.0) {
            return None;
        }
        // SAFETY: the reference came from a slot during this instruction, so its object is live, and starts with a type.
        Some(unsafe { ExactType::new(&*machine.0.object(self.0).ok()?.cast(), machine) })
    }
}

/// The indices of the globals that may hold an object, and the cells of all globals up to their end.
pub(in crate::interpreter) struct ObjectGlobals;

impl Operand for ObjectGlobals {
    type Value<'a> = (Range<u32>, &'a [Cell<[u64; 2]>]);

    #[inline(always)]
    unsafe fn decode<'a>(m: &mut Machine) -> Result<Self::Value<'a>, Stop> {
        // SAFETY: the words are the first global's field and a range of the module's globals, which lie in order.
        unsafe {
            let first = m.next_field();
            let indices: Range<u32> = m.next()..m.next();
            let cells = std::slice::from_raw_parts(first, indices.end as usize);
            Ok((indices, cells))
        }
    }
}

/// A new object. Decoding allocates it, or stops; the driver then reads these words again. Its fields are stored by
/// the instructions that follow.
#[repr(C)]
#[derive(Clone, Copy)]
pub(in crate::interpreter) struct Allocation {
    pub bytes: u32,
    /// The offset of the type's id in the context.
    type_id: i32,
}

impl Allocation {
    /// Writes the object's header.
    ///
    /// # Safety
    /// The machine is valid, these are its instruction's words, and `object` has just been allocated with this size.
    #[inline(always)]
    pub unsafe fn finish(self, m: &Machine, object: u32) -> Result<(), TrapCode> {
        // SAFETY: the object starts with room for its type, whose id is at that offset.
        unsafe { *m.object(object)?.cast::<TypeId>() = *m.context.at(self.type_id) };
        Ok(())
    }
}

impl Operand for Allocation {
    type Value<'a> = u64;

    #[inline(always)]
    unsafe fn decode<'a>(m: &mut Machine) -> Result<Self::Value<'a>, Stop> {
        // SAFETY: the words are an allocation, only this thread uses the cursor, and the heap is free up to its limit.
        unsafe {
            let allocation: Self = m.next();
            let cells = m.context.cells();
            let object = (*cells).heap_cursor;
            let end = object + u64::from(allocation.bytes);
            if end > (*cells).heap_limit {
                return Err(Stop::HeapExhausted);
            }
            (*cells).heap_cursor = end;
            allocation.finish(m, object as u32)?;
            Ok(object)
        }
    }
}

impl Running<'_> {
    /// The address of a range of memory 0, as [`FirstMemory`] serves it.
    #[inline(always)]
    fn memory_range(&self, start: u32, length: u32) -> Result<*mut u8, TrapCode> {
        let is_within = u64::from(start) + u64::from(length) <= self.0.memory_bytes;
        if is_within { Ok(self.0.memory.wrapping_add(start as usize)) } else { Err(TrapCode::MemoryOutOfBounds) }
    }

    #[inline(always)]
    pub fn fill_memory(&self, to: u32, byte: u8, length: u32, until: Interruption<'_>) -> Result<(), TrapCode> {
        // SAFETY: the range is checked to be in the memory.
        unsafe { until.fill(self.memory_range(to, length)?, byte, length as usize) }
    }

    #[inline(always)]
    pub fn copy_memory(&self, to: u32, from: u32, length: u32, until: Interruption<'_>) -> Result<(), TrapCode> {
        // SAFETY: both ranges are checked to be in the memory, and they may overlap.
        unsafe { until.copy(self.memory_range(to, length)?, self.memory_range(from, length)?, length as usize) }
    }
}
