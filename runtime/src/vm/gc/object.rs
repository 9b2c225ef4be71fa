//! Reading, writing and making objects from Rust.

use super::heap::HostValue;
use crate::vm::{HeapType, Interruption, Store, TypeDef, TypeRegistry, Unwind, checked_range};
use std::any::Any;
use wager_compiler::abi::*;
use wager_compiler::module::Storage;

/// The reference that holds the low 31 bits of `value`.
pub(crate) const fn i31(value: u32) -> u32 {
    value << 1 | 1
}

/// An object where it is now: good only while its store is borrowed, and until the next collection.
///
/// Values are raw bits, zero-extended. Those that are written must have the field's type.
#[derive(Clone, Copy)]
pub(crate) struct Object {
    address: *mut u8,
    reference: u32,
    def: *const TypeDef,
}

impl Object {
    pub fn reference(self) -> u32 {
        self.reference
    }

    pub fn def<'a>(self) -> &'a TypeDef {
        // SAFETY: the store keeps the types of its objects registered.
        unsafe { &*self.def }
    }

    /// A field of a struct or of an exception.
    pub fn field(self, index: usize) -> u128 {
        let field = self.def().layout.fields[index];
        // SAFETY: the field is in the object's own layout.
        unsafe { load(self.address.add(field.offset as usize), field.storage) }
    }

    pub fn set_field(self, index: usize, bits: u128) {
        let field = self.def().layout.fields[index];
        // SAFETY: as in `field`.
        unsafe { fill(self.address.add(field.offset as usize), field.storage, 1, bits) }
    }

    /// # Panics
    /// Like all methods on elements, if this is not an array.
    pub fn element(self) -> Storage {
        assert!(self.def().class == TypeClass::Array);
        self.def().fields()[0].storage()
    }

    pub fn len(self) -> u32 {
        assert!(self.def().class == TypeClass::Array);
        // SAFETY: an array has a length.
        unsafe { *self.address.add(ARRAY_LENGTH_OFFSET as usize).cast() }
    }

    /// The address of `count` elements that are in bounds.
    pub fn check_range(self, start: u64, count: u64) -> Result<*mut u8, TrapCode> {
        let range = checked_range(start, count, self.len() as usize).ok_or(TrapCode::ArrayOutOfBounds)?;
        Ok(self.address.wrapping_add(ARRAY_ELEMENTS_OFFSET as usize + range.start * self.element().bytes() as usize))
    }

    pub fn get(self, index: u64) -> Result<u128, TrapCode> {
        // SAFETY: the element is in bounds.
        Ok(unsafe { load(self.check_range(index, 1)?, self.element()) })
    }

    pub fn fill(self, start: u64, count: u64, bits: u128) -> Result<(), TrapCode> {
        // SAFETY: the elements are in bounds.
        unsafe { fill(self.check_range(start, count)?, self.element(), count as usize, bits) };
        Ok(())
    }

    pub(in crate::vm) fn fill_in_pieces(
        self,
        start: u64,
        count: u64,
        bits: u128,
        interruption: Interruption<'_>,
    ) -> Result<(), TrapCode> {
        let first = self.check_range(start, count)?;
        let element = self.element();
        let bytes = element.bytes() as usize;
        interruption.in_pieces(count as usize, bytes, |done, len| {
            // SAFETY: the piece lies within the elements, which are in bounds.
            unsafe { fill(first.add(done * bytes), element, len, bits) };
            Ok(())
        })
    }

    /// Copies from an array with the same kind of elements, which may be this one.
    pub(in crate::vm) fn copy(
        self,
        to: u64,
        source: Self,
        from: u64,
        count: u64,
        interruption: Interruption<'_>,
    ) -> Result<(), TrapCode> {
        assert!(self.element() == source.element());
        let (to, from) = (self.check_range(to, count)?, source.check_range(from, count)?);
        // SAFETY: both ranges are in bounds, and have this size.
        unsafe { interruption.copy(to, from, count as usize * self.element().bytes() as usize) }
    }

    /// Overwrites whole elements of an array of numbers.
    pub fn write_bytes(self, start: u64, bytes: &[u8]) -> Result<(), TrapCode> {
        self.write_in_pieces(start, bytes, Interruption::NEVER)
    }

    pub(in crate::vm) fn write_in_pieces(
        self,
        start: u64,
        bytes: &[u8],
        interruption: Interruption<'_>,
    ) -> Result<(), TrapCode> {
        let to = self.check_range(start, bytes.len().div_ceil(self.element().bytes() as usize) as u64)?;
        // SAFETY: the elements are in bounds, and no slice of the heap is ever lent out.
        unsafe { interruption.copy(to, bytes.as_ptr(), bytes.len()) }
    }

    /// Copies the first elements out.
    pub fn read_bytes(self, bytes: &mut [u8]) -> Result<(), TrapCode> {
        let from = self.check_range(0, bytes.len().div_ceil(self.element().bytes() as usize) as u64)?;
        // SAFETY: as in `write_in_pieces`.
        unsafe { from.copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) };
        Ok(())
    }
}

/// # Safety
/// A value of that storage must be readable at the address.
unsafe fn load(address: *const u8, storage: Storage) -> u128 {
    let mut bytes = [0; 16];
    // SAFETY: the caller's promise; no storage is wider than the buffer.
    unsafe { address.copy_to_nonoverlapping(bytes.as_mut_ptr(), storage.bytes() as usize) };
    u128::from_le_bytes(bytes)
}

/// # Safety
/// `count` values of that storage must be writable at the address.
unsafe fn fill(address: *mut u8, storage: Storage, count: usize, bits: u128) {
    /// # Safety
    /// As for `fill`, with values of `N` bytes.
    unsafe fn fill_with<const N: usize>(address: *mut u8, count: usize, value: [u8; N]) {
        // SAFETY: the caller's promise; byte arrays need no alignment.
        unsafe { std::slice::from_raw_parts_mut(address.cast::<[u8; N]>(), count) }.fill(value);
    }
    // SAFETY: the caller's promise.
    unsafe {
        match storage.bytes() {
            1 => address.write_bytes(bits as u8, count),
            2 => fill_with(address, count, (bits as u16).to_le_bytes()),
            4 => fill_with(address, count, (bits as u32).to_le_bytes()),
            8 => fill_with(address, count, (bits as u64).to_le_bytes()),
            _ => fill_with(address, count, bits.to_le_bytes()),
        }
    }
}

impl Store {
    /// What a current reference of this store leads to, unless it is null or an i31.
    pub(crate) fn object(&self, reference: u32) -> Option<Object> {
        let heap = self.heap.as_ref().filter(|_| reference != 0 && reference & 1 == 0)?;
        let address = heap.base().wrapping_add(reference as usize);
        // SAFETY: the reference is an object's offset, and an object starts with its type.
        Some(Object { address, reference, def: self.type_def(unsafe { *address.cast() }) })
    }

    /// The exact type of a reference of the `any` hierarchy that is not null.
    pub(crate) fn any_type(&self, reference: u32) -> HeapType {
        match self.object(reference).map(Object::def) {
            None => HeapType::I31,
            Some(def) if def.class == TypeClass::Host => HeapType::Any,
            Some(def) => HeapType::Concrete(def.id, def.class),
        }
    }

    fn new_object(&mut self, ty: TypeId, bytes: u64) -> Result<Object, Unwind> {
        let reference = self.allocate(bytes)?;
        let base = self.heap.as_ref().ok_or(TrapCode::AllocationTooLarge)?.base();
        let address = base.wrapping_add(reference as usize);
        // SAFETY: the bytes were just allocated, and start with room for a header.
        unsafe { address.cast::<TypeId>().write(ty) };
        Ok(Object { address, reference, def: self.type_def(ty) })
    }

    /// A struct, or an exception if `ty` is a function type, with all fields zero. The store must keep the type.
    pub(crate) fn new_struct(&mut self, ty: TypeId) -> Result<Object, Unwind> {
        let bytes = self.type_def(ty).layout.bytes;
        let object = self.new_object(ty, bytes.into())?;
        // SAFETY: these are the object's bytes after its header.
        unsafe {
            object.address.add(OBJECT_HEADER_BYTES as usize).write_bytes(0, (bytes - OBJECT_HEADER_BYTES) as usize)
        };
        Ok(object)
    }

    /// An array of zeros. The store must keep the type.
    pub(crate) fn new_array(&mut self, ty: TypeId, length: u32) -> Result<Object, Unwind> {
        let array = self.new_uninitialized_array(ty, length)?;
        self.initialize_array(array, 0, Interruption::NEVER)?;
        Ok(array)
    }

    /// Gives every element of an array that has just been allocated the same value.
    pub(in crate::vm) fn initialize_array(
        &mut self,
        array: Object,
        bits: u128,
        interruption: Interruption<'_>,
    ) -> Result<(), TrapCode> {
        let first = array.reference as usize + ARRAY_ELEMENTS_OFFSET as usize;
        let offsets = first..first + array.len() as usize * array.element().bytes() as usize;
        // SAFETY: these are the array's elements.
        if bits == 0 && self.heap.as_ref().is_some_and(|heap| unsafe { heap.try_clear(offsets) }) {
            return Ok(());
        }
        array.fill_in_pieces(0, array.len().into(), bits, interruption)
    }

    /// Before anything else can collect, the caller must write every element or abandon the array. The collector never
    /// looks at an object that nothing refers to.
    pub(in crate::vm) fn new_uninitialized_array(&mut self, ty: TypeId, length: u32) -> Result<Object, Unwind> {
        let array = self.new_object(ty, array_bytes(self.type_def(ty).fields()[0].storage(), length))?;
        // SAFETY: the array's size includes its length.
        unsafe { array.address.add(ARRAY_LENGTH_OFFSET as usize).cast::<u32>().write(length) };
        Ok(array)
    }

    /// An object that stands for `value`, which is dropped by the collection that finds the object dead.
    pub(crate) fn new_host_value(&mut self, value: HostValue) -> Result<u32, Unwind> {
        if self.heap.as_ref().is_some_and(|heap| heap.host_values.len() >= heap.host_value_limit) {
            self.collect(0)?;
        }
        let object = self.new_struct(TypeRegistry::HOST)?;
        let values = &mut self.heap.as_mut().ok_or(TrapCode::AllocationTooLarge)?.host_values;
        object.set_field(0, values.len() as u128);
        values.push((object.reference, value));
        Ok(object.reference)
    }

    fn host_value_position(&self, reference: u32) -> Option<usize> {
        self.object(reference).filter(|object| object.def().class == TypeClass::Host).map(|it| it.field(0) as usize)
    }

    pub(crate) fn host_value(&self, reference: u32) -> Option<&(dyn Any + Send + Sync)> {
        Some(&*self.heap.as_ref()?.host_values[self.host_value_position(reference)?].1)
    }

    pub(crate) fn host_value_mut(&mut self, reference: u32) -> Option<&mut (dyn Any + Send + Sync)> {
        let position = self.host_value_position(reference)?;
        Some(&mut *self.heap.as_mut()?.host_values[position].1)
    }
}
