//! Reading, writing and making objects from Rust.
//!
//! An [`Object`] borrows its store, so it cannot be kept across a collection, and it reaches the heap only through a
//! slice. Code that allocates in between keeps a root, and looks the object up again.

use super::heap::HostValue;
use super::large::LARGE_BYTES;
use crate::vm::{HeapType, Interruption, Store, TypeDef, TypeRegistry, Unwind, ValType, checked_range};
use std::any::Any;
use std::ops::{Deref, Range};
use wager_compiler::abi::{
    ARRAY_ELEMENTS_OFFSET, ARRAY_LENGTH_OFFSET, OBJECT_HEADER_BYTES, TrapCode, TypeClass, TypeId, array_bytes,
    is_object,
};
use wager_compiler::module::Storage;

/// The reference that holds the low 31 bits of `value`.
pub(crate) const fn i31(value: u32) -> u32 {
    value << 1 | 1
}

/// An object where it is now.
///
/// Values are raw bits, zero-extended. Those that are written must have the field's type.
#[derive(Clone, Copy)]
pub(crate) struct Object<'a, Bytes = &'a [u8]> {
    /// The heap, from the object's header on.
    bytes: Bytes,
    reference: u32,
    def: &'a TypeDef,
}

pub(crate) type ObjectMut<'a> = Object<'a, &'a mut [u8]>;

impl<'a, Bytes: Deref<Target = [u8]>> Object<'a, Bytes> {
    pub fn reference(&self) -> u32 {
        self.reference
    }

    pub fn def(&self) -> &'a TypeDef {
        self.def
    }

    /// A field of a struct or of an exception.
    pub fn field(&self, index: usize) -> u128 {
        load(&self.bytes[self.field_range(index)])
    }

    fn field_range(&self, index: usize) -> Range<usize> {
        let field = self.def.layout.fields[index];
        field.offset as usize..(field.offset + field.storage.bytes()) as usize
    }

    /// # Panics
    /// Like all methods on elements, if this is not an array.
    #[inline(always)]
    pub fn element(&self) -> Storage {
        assert!(self.def.class == TypeClass::Array);
        self.def.fields()[0].storage()
    }

    #[inline]
    pub fn len(&self) -> u32 {
        assert!(self.def.class == TypeClass::Array);
        word(&self.bytes[ARRAY_LENGTH_OFFSET as usize..])
    }

    /// The offsets, from the header, of `count` elements that are in bounds.
    #[inline(always)]
    pub fn check_range(&self, start: u64, count: u64) -> Result<Range<usize>, TrapCode> {
        let indices = checked_range(start, count, self.len() as usize).ok_or(TrapCode::ArrayOutOfBounds)?;
        let width = self.element().bytes() as usize;
        let offset = |index| ARRAY_ELEMENTS_OFFSET as usize + index * width;
        Ok(offset(indices.start)..offset(indices.end))
    }

    /// The same for as many elements as these bytes take up.
    fn check_bytes(&self, start: u64, bytes: usize) -> Result<Range<usize>, TrapCode> {
        self.check_range(start, bytes.div_ceil(self.element().bytes() as usize) as u64)
    }

    /// A struct's field, an array's element or a value of an exception's payload, with its unpacked type.
    pub(in crate::vm) fn member(&self, index: usize) -> Option<(ValType, u128)> {
        match self.def.class {
            TypeClass::Struct => Some((self.def.fields().get(index)?.unpacked(), self.field(index))),
            TypeClass::Array => {
                let element = self.check_range(index as u64, 1).ok()?;
                Some((self.def.fields()[0].unpacked(), load(&self.bytes[element])))
            }
            // The payload follows the tag.
            _ => Some((*self.def.params().get(index)?, self.field(index + 1))),
        }
    }

    /// Copies the first elements out.
    pub fn read_bytes(&self, bytes: &mut [u8]) -> Result<(), TrapCode> {
        let elements = self.check_bytes(0, bytes.len())?;
        bytes.copy_from_slice(&self.bytes[elements][..bytes.len()]);
        Ok(())
    }
}

impl ObjectMut<'_> {
    pub fn set_field(&mut self, index: usize, bits: u128) {
        let field = self.field_range(index);
        let width = field.len();
        fill(&mut self.bytes[field], width, bits);
    }

    pub fn fill(&mut self, start: u64, count: u64, bits: u128) -> Result<(), TrapCode> {
        self.fill_in_pieces(start, count, bits, Interruption::NEVER)
    }

    #[inline]
    pub(in crate::vm) fn fill_in_pieces(
        &mut self,
        start: u64,
        count: u64,
        bits: u128,
        interruption: Interruption<'_>,
    ) -> Result<(), TrapCode> {
        self.fill_range(self.check_range(start, count)?, bits, interruption)
    }

    /// The range is one that [`Self::check_range`] gave.
    #[inline(always)]
    fn fill_range(&mut self, range: Range<usize>, bits: u128, interruption: Interruption<'_>) -> Result<(), TrapCode> {
        let width = self.element().bytes() as usize;
        let elements = &mut self.bytes[range];
        interruption.in_pieces(elements.len(), 1, |done, len| {
            fill(&mut elements[done..][..len], width, bits);
            Ok(())
        })
    }

    /// Overwrites whole elements of an array of numbers.
    pub fn write_bytes(&mut self, start: u64, bytes: &[u8]) -> Result<(), TrapCode> {
        self.write_in_pieces(start, bytes, Interruption::NEVER)
    }

    pub(in crate::vm) fn write_in_pieces(
        &mut self,
        start: u64,
        bytes: &[u8],
        interruption: Interruption<'_>,
    ) -> Result<(), TrapCode> {
        let range = self.check_bytes(start, bytes.len())?;
        let elements = &mut self.bytes[range];
        interruption.in_pieces(bytes.len(), 1, |done, len| {
            elements[done..][..len].copy_from_slice(&bytes[done..][..len]);
            Ok(())
        })
    }
}

#[inline]
fn word(bytes: &[u8]) -> u32 {
    u32::from_le_bytes(*bytes.first_chunk().expect("an object lies within the heap"))
}

/// The value that takes up all these bytes.
fn load(bytes: &[u8]) -> u128 {
    let mut wide = [0; 16];
    wide[..bytes.len()].copy_from_slice(bytes);
    u128::from_le_bytes(wide)
}

/// Repeats a value of `width` bytes.
fn fill(bytes: &mut [u8], width: usize, bits: u128) {
    match width {
        1 => bytes.fill(bits as u8),
        2 => bytes.as_chunks_mut().0.fill((bits as u16).to_le_bytes()),
        4 => bytes.as_chunks_mut().0.fill((bits as u32).to_le_bytes()),
        8 => bytes.as_chunks_mut().0.fill((bits as u64).to_le_bytes()),
        _ => bytes.as_chunks_mut().0.fill(bits.to_le_bytes()),
    }
}

impl Store {
    /// What a current reference of this store leads to, unless it is null or an i31.
    #[inline(always)]
    pub(crate) fn object(&self, reference: u32) -> Option<Object<'_>> {
        let bytes = self.heap.as_ref().filter(|_| is_object(reference))?.halves.tail(reference as usize);
        Some(Object { bytes, reference, def: self.type_def(TypeId(word(bytes))) })
    }

    /// The same, for changing it.
    #[inline(always)]
    pub(crate) fn object_mut(&mut self, reference: u32) -> Result<ObjectMut<'_>, TrapCode> {
        let ty = self.object(reference).ok_or(TrapCode::NullReference)?.def.id;
        self.object_as(reference, ty).ok_or(TrapCode::NullReference)
    }

    #[inline(always)]
    fn object_as(&mut self, reference: u32, ty: TypeId) -> Option<ObjectMut<'_>> {
        let def = self.type_def(ty);
        Some(Object { bytes: self.heap.as_mut()?.halves.tail_mut(reference as usize), reference, def })
    }

    /// The exact type of a reference of the `any` hierarchy that is not null.
    pub(crate) fn any_type(&self, reference: u32) -> HeapType {
        match self.object(reference).map(|object| object.def) {
            None => HeapType::I31,
            Some(def) if def.class == TypeClass::Host => HeapType::Any,
            Some(def) => HeapType::Concrete(def.id, def.class),
        }
    }

    #[inline(always)]
    fn new_object(&mut self, ty: TypeId, bytes: u64) -> Result<ObjectMut<'_>, Unwind> {
        let reference = self.allocate(bytes)?;
        let object = self.object_as(reference, ty).ok_or(TrapCode::AllocationTooLarge)?;
        object.bytes[..4].copy_from_slice(&ty.0.to_le_bytes());
        Ok(object)
    }

    /// A struct, or an exception if `ty` is a function type, with all fields zero. The store must keep the type.
    pub(crate) fn new_struct(&mut self, ty: TypeId) -> Result<ObjectMut<'_>, Unwind> {
        let bytes = self.type_def(ty).layout.bytes;
        let object = self.new_object(ty, bytes.into())?;
        object.bytes[OBJECT_HEADER_BYTES as usize..bytes as usize].fill(0);
        Ok(object)
    }

    /// An array of zeros. The store must keep the type.
    pub(crate) fn new_array(&mut self, ty: TypeId, length: u32) -> Result<u32, Unwind> {
        let array = self.new_uninitialized_array(ty, length)?.reference;
        self.initialize_array(array, 0, Interruption::NEVER)?;
        Ok(array)
    }

    /// Gives every element of an array that has just been allocated the same value.
    pub(in crate::vm) fn initialize_array(
        &mut self,
        reference: u32,
        bits: u128,
        interruption: Interruption<'_>,
    ) -> Result<(), TrapCode> {
        let mut array = self.object_mut(reference)?;
        let elements = array.check_range(0, array.len().into())?;
        if bits == 0 && elements.len() >= LARGE_BYTES {
            let offsets = reference as usize + elements.start..reference as usize + elements.end;
            if self.heap.as_mut().is_some_and(|heap| heap.try_clear(offsets)) {
                return Ok(());
            }
            array = self.object_mut(reference)?;
        }
        array.fill_range(elements, bits, interruption)
    }

    /// Before anything else can collect, the caller must write every element or abandon the array. The collector never
    /// looks at an object that nothing refers to.
    #[inline(always)]
    pub(in crate::vm) fn new_uninitialized_array(&mut self, ty: TypeId, length: u32) -> Result<ObjectMut<'_>, Unwind> {
        let bytes = array_bytes(self.type_def(ty).fields()[0].storage(), length);
        let array = self.new_object(ty, bytes)?;
        array.bytes[ARRAY_LENGTH_OFFSET as usize..][..4].copy_from_slice(&length.to_le_bytes());
        Ok(array)
    }

    /// Copies between arrays with the same kind of elements, which may be one array. Each comes with its first index.
    pub(in crate::vm) fn copy_array(
        &mut self,
        (target, to): (u32, u64),
        (source, from): (u32, u64),
        count: u64,
        interruption: Interruption<'_>,
    ) -> Result<(), TrapCode> {
        let target = self.object(target).ok_or(TrapCode::NullReference)?;
        let source = self.object(source).ok_or(TrapCode::NullReference)?;
        assert!(target.element() == source.element());
        let elements = target.check_range(to, count)?;
        let bytes = elements.len();
        let to = target.reference as usize + elements.start;
        let from = source.reference as usize + source.check_range(from, count)?.start;
        let halves = &mut self.heap.as_mut().ok_or(TrapCode::NullReference)?.halves;
        interruption.in_overlapping_pieces(to, from, bytes, 1, |start, len| halves.copy(to + start, from + start, len))
    }

    /// An object that stands for `value`, which is dropped by the collection that finds the object dead.
    /// Takes the value only once there is room for it.
    pub(crate) fn new_host_value(&mut self, value: impl FnOnce() -> HostValue) -> Result<u32, Unwind> {
        if self.heap.as_ref().is_some_and(|heap| heap.host_values.len() >= heap.host_value_limit) {
            self.collect(0)?;
        }
        let reference = self.new_struct(TypeRegistry::HOST)?.reference;
        let values = &mut self.heap.as_mut().ok_or(TrapCode::AllocationTooLarge)?.host_values;
        let position = values.len();
        values.push((reference, value()));
        self.object_mut(reference)?.set_field(0, position as u128);
        Ok(reference)
    }

    fn host_value_position(&self, reference: u32) -> Option<usize> {
        self.object(reference).filter(|object| object.def.class == TypeClass::Host).map(|it| it.field(0) as usize)
    }

    pub(crate) fn host_value(&self, reference: u32) -> Option<&(dyn Any + Send + Sync)> {
        Some(&*self.heap.as_ref()?.host_values[self.host_value_position(reference)?].1)
    }

    pub(crate) fn host_value_mut(&mut self, reference: u32) -> Option<&mut (dyn Any + Send + Sync)> {
        let position = self.host_value_position(reference)?;
        Some(&mut *self.heap.as_mut()?.host_values[position].1)
    }
}
