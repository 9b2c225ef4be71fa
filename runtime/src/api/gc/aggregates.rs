//! Making, reading and changing structs, arrays and exceptions.
//!
//! Allocation can move what the new object's values refer to. So values are checked before it, and read again after.

use super::references::allocation_error;
use crate::api::store::{vm_of, vm_of_mut};
use crate::error::Context as _;
use crate::vm::{self, Object, ObjectMut, Root, StoreId, TypeDef, TypedBits};
use crate::*;
use wager_compiler::abi::{TrapCode, TypeId};
use wager_compiler::module::Storage;

/// A type that a store keeps registered.
#[derive(Clone, Copy, Debug)]
struct Prepared {
    store: StoreId,
    ty: TypeId,
}

impl Prepared {
    #[track_caller]
    fn new(store: &mut vm::Store, engine: &Engine, ty: TypeId) -> Self {
        assert!(Engine::same(&store.engine, engine), "the type belongs to another engine");
        store.keep_type(ty);
        Self { store: store.id, ty }
    }

    fn def<'a>(self, store: &vm::Store) -> Result<&'a TypeDef> {
        ensure!(self.store == store.id, "an allocator was used with the wrong store");
        Ok(store.type_def(self.ty))
    }
}

/// Allocates structs of one type in one store.
#[derive(Clone, Debug)]
pub struct StructRefPre(Prepared);

impl StructRefPre {
    /// # Panics
    /// If the type is of another engine.
    pub fn new(mut store: impl AsContextMut, ty: StructType) -> Self {
        Self(Prepared::new(vm_of_mut(&mut store), ty.engine(), ty.registered().id))
    }
}

/// Allocates arrays of one type in one store.
#[derive(Clone, Debug)]
pub struct ArrayRefPre(Prepared);

impl ArrayRefPre {
    /// # Panics
    /// If the type is of another engine.
    pub fn new(mut store: impl AsContextMut, ty: ArrayType) -> Self {
        Self(Prepared::new(vm_of_mut(&mut store), ty.engine(), ty.registered().id))
    }
}

/// Allocates exceptions of one type in one store.
#[derive(Clone, Debug)]
pub struct ExnRefPre(Prepared);

impl ExnRefPre {
    /// # Panics
    /// If the type is of another engine.
    pub fn new(mut store: impl AsContextMut, ty: ExnType) -> Self {
        Self(Prepared::new(vm_of_mut(&mut store), ty.0.engine(), ty.0.registered().id))
    }
}

fn object(store: &vm::Store, root: Root) -> Result<Object<'_>> {
    Ok(store.object(store.resolve(root)?).ok_or(Trap::NullReference)?)
}

fn object_mut(store: &mut vm::Store, reference: u32) -> Result<ObjectMut<'_>> {
    Ok(store.object_mut(reference).map_err(Trap::from_code)?)
}

/// A field, an element or a value of a payload, if there is one at that index.
fn member(store: &mut vm::Store, root: Root, index: usize) -> Result<Option<Val>> {
    let value = TypedBits::of_member(store, store.resolve(root)?, index);
    Ok(value.map(|value| Val::from_typed_bits(store, value)))
}

/// Makes a struct or an exception whose fields from `first` on are `values`, which must have these types.
fn new_with_fields(
    store: &mut vm::Store,
    def: &TypeDef,
    first: usize,
    types: impl ExactSizeIterator<Item = vm::ValType> + Clone,
    values: &[Val],
) -> Result<u32> {
    ensure!(values.len() == types.len(), "expected {} fields, got {}", types.len(), values.len());
    values.iter().zip(types.clone()).try_for_each(|(value, ty)| value.to_bits(store, ty).map(drop))?;
    let object = store.new_struct(def.id).map(|object| object.reference());
    let object = object.map_err(|unwind| allocation_error(store, unwind))?;
    for ((value, ty), index) in values.iter().zip(types).zip(first..) {
        let bits = value.to_bits(store, ty)?;
        object_mut(store, object)?.set_field(index, bits);
    }
    Ok(object)
}

fn out_of_range(index: usize, count: usize) -> String {
    format!("there is no field {index}: the object has {count}")
}

impl StructRef {
    /// Makes a struct.
    ///
    /// # Errors
    /// If the values do not fit the type, or the heap is full.
    pub fn new(mut store: impl AsContextMut, allocator: &StructRefPre, fields: &[Val]) -> Result<Rooted<Self>> {
        let store = vm_of_mut(&mut store);
        let def = allocator.0.def(store)?;
        let object = new_with_fields(store, def, 0, def.fields().iter().map(|field| field.unpacked()), fields)?;
        Ok(Rooted::new(store, object))
    }

    /// The struct's type.
    pub fn ty(&self, store: impl AsContext) -> Result<StructType> {
        let store = vm_of(&store);
        Ok(StructType::from_id(&store.engine, object(store, self.0)?.def().id))
    }

    /// Whether the struct has this type.
    pub fn matches_ty(&self, store: impl AsContext, ty: &StructType) -> Result<bool> {
        Ok(self.ty(store)?.matches(ty))
    }

    /// The values of all fields.
    pub fn fields<'a, T: 'static>(
        &'a self,
        store: impl Into<StoreContextMut<'a, T>>,
    ) -> Result<impl ExactSizeIterator<Item = Val> + 'a> {
        let mut store = store.into();
        let count = object(vm_of(&store), self.0)?.def().fields().len();
        Ok((0..count).map(|index| self.field(&mut store, index)).collect::<Result<Vec<_>>>()?.into_iter())
    }

    /// The value of a field. A packed one is zero-extended to an `i32`.
    pub fn field(&self, mut store: impl AsContextMut, index: usize) -> Result<Val> {
        let store = vm_of_mut(&mut store);
        let count = object(store, self.0)?.def().fields().len();
        member(store, self.0, index)?.with_context(|| out_of_range(index, count))
    }

    /// Changes a mutable field. A shared borrow of the store will not do, since another thread could have one too:
    ///
    /// ```compile_fail,E0277
    /// fn clear(store: &wager::Store<()>, object: &wager::StructRef) {
    ///     object.set_field(store, 0, wager::Val::I32(0));
    /// }
    /// ```
    pub fn set_field(&self, mut store: impl AsContextMut, index: usize, value: Val) -> Result<()> {
        let store = vm_of_mut(&mut store);
        let object = object(store, self.0)?;
        let fields = object.def().fields();
        let field = *fields.get(index).with_context(|| out_of_range(index, fields.len()))?;
        ensure!(field.mutable, "field {index} is immutable");
        let reference = object.reference();
        let bits = value.to_bits(store, field.unpacked())?;
        object_mut(store, reference)?.set_field(index, bits);
        Ok(())
    }
}

impl ArrayRef {
    /// Makes an array of `len` copies of `elem`.
    ///
    /// # Errors
    /// If the value does not fit the type, or the heap is full.
    pub fn new(mut store: impl AsContextMut, allocator: &ArrayRefPre, elem: &Val, len: u32) -> Result<Rooted<Self>> {
        let store = vm_of_mut(&mut store);
        let (array, ty) = Self::allocate(store, allocator, std::slice::from_ref(elem), len as usize)?;
        fill(store, array, 0, len, elem, ty)?;
        Ok(Rooted::new(store, array))
    }

    /// Makes an array of these elements.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    pub fn new_fixed(mut store: impl AsContextMut, allocator: &ArrayRefPre, elems: &[Val]) -> Result<Rooted<Self>> {
        let store = vm_of_mut(&mut store);
        let (array, ty) = Self::allocate(store, allocator, elems, elems.len())?;
        for (elem, index) in elems.iter().zip(0..) {
            fill(store, array, index, 1, elem, ty)?;
        }
        Ok(Rooted::new(store, array))
    }

    /// Makes an array of `i8` from bytes.
    pub fn new_from_i8_slice(
        mut store: impl AsContextMut,
        allocator: &ArrayRefPre,
        elems: &[u8],
    ) -> Result<Rooted<Self>> {
        let store = vm_of_mut(&mut store);
        ensure_bytes(allocator.0.def(store)?)?;
        let (array, _) = Self::allocate(store, allocator, &[], elems.len())?;
        object_mut(store, array)?.write_bytes(0, elems).map_err(Trap::from_code)?;
        Ok(Rooted::new(store, array))
    }

    /// An array of zeros and the type of its elements, which all `values` must have.
    fn allocate(
        store: &mut vm::Store,
        allocator: &ArrayRefPre,
        values: &[Val],
        len: usize,
    ) -> Result<(u32, vm::ValType)> {
        let def = allocator.0.def(store)?;
        let ty = def.fields()[0].unpacked();
        values.iter().try_for_each(|value| value.to_bits(store, ty).map(drop))?;
        let len = u32::try_from(len).map_err(|_| Trap::AllocationTooLarge)?;
        Ok((store.new_array(def.id, len).map_err(|unwind| allocation_error(store, unwind))?, ty))
    }

    /// Copies an array of `i8` to a slice of the same length.
    pub fn copy_to_i8_slice(&self, store: impl AsContextMut, dst: &mut [u8]) -> Result<()> {
        let array = object(vm_of(&store), self.0)?;
        ensure_bytes(array.def())?;
        ensure!(
            dst.len() == array.len() as usize,
            "the array has {} elements, and the slice {}",
            array.len(),
            dst.len()
        );
        Ok(array.read_bytes(dst).map_err(Trap::from_code)?)
    }

    /// The array's type.
    pub fn ty(&self, store: impl AsContext) -> Result<ArrayType> {
        let store = vm_of(&store);
        Ok(ArrayType::from_id(&store.engine, object(store, self.0)?.def().id))
    }

    /// Whether the array has this type.
    pub fn matches_ty(&self, store: impl AsContext, ty: &ArrayType) -> Result<bool> {
        Ok(self.ty(store)?.matches(ty))
    }

    /// The number of elements.
    pub fn len(&self, store: impl AsContext) -> Result<u32> {
        Ok(object(vm_of(&store), self.0)?.len())
    }

    /// All elements.
    pub fn elems<'a, T: 'static>(
        &'a self,
        store: impl Into<StoreContextMut<'a, T>>,
    ) -> Result<impl ExactSizeIterator<Item = Val> + 'a> {
        let mut store = store.into();
        let indices = 0..self.len(&store)?;
        Ok(indices
            .map(move |index| self.get(&mut store, index).expect("the array stays rooted while the store is borrowed")))
    }

    /// An element. A packed one is zero-extended to an `i32`.
    pub fn get(&self, mut store: impl AsContextMut, index: u32) -> Result<Val> {
        let store = vm_of_mut(&mut store);
        Ok(member(store, self.0, index as usize)?.ok_or(Trap::from_code(TrapCode::ArrayOutOfBounds))?)
    }

    /// Changes an element of a mutable array. A shared borrow of the store will not do:
    ///
    /// ```compile_fail,E0277
    /// fn clear(store: &wager::Store<()>, array: &wager::ArrayRef) {
    ///     array.set(store, 0, wager::Val::I32(0));
    /// }
    /// ```
    pub fn set(&self, mut store: impl AsContextMut, index: u32, value: Val) -> Result<()> {
        let store = vm_of_mut(&mut store);
        let array = object(store, self.0)?;
        let element = array.def().fields()[0];
        ensure!(element.mutable, "the array is immutable");
        fill(store, array.reference(), index, 1, &value, element.unpacked())
    }
}

/// Sets elements of an array to a value, which must have their type `ty`.
fn fill(store: &mut vm::Store, array: u32, start: u32, count: u32, value: &Val, ty: vm::ValType) -> Result<()> {
    let bits = value.to_bits(store, ty)?;
    Ok(object_mut(store, array)?.fill(start.into(), count.into(), bits).map_err(Trap::from_code)?)
}

fn ensure_bytes(array: &TypeDef) -> Result<()> {
    ensure!(array.fields()[0].storage() == Storage::I8, "type mismatch: expected an array of i8");
    Ok(())
}

impl ExnRef {
    /// Makes an exception, for a host function to [throw](Store::throw).
    ///
    /// # Errors
    /// If the tag or the values do not fit the type, or the heap is full.
    pub fn new(mut store: impl AsContextMut, allocator: &ExnRefPre, tag: &Tag, fields: &[Val]) -> Result<Rooted<Self>> {
        let store = vm_of_mut(&mut store);
        let def = allocator.0.def(store)?;
        ensure!(tag.store == store.id, "a tag was used with the wrong store");
        ensure!(store.tag_type(tag.id) == def.id, "type mismatch: the tag is not of the exception's type");
        let exception = new_with_fields(store, def, 1, def.params().iter().copied(), fields)?;
        object_mut(store, exception)?.set_field(0, tag.id.into());
        Ok(Rooted::new(store, exception))
    }

    /// The exception's type.
    pub fn ty(&self, store: impl AsContext) -> Result<ExnType> {
        let store = vm_of(&store);
        Ok(ExnType(FuncType::from_id(&store.engine, object(store, self.0)?.def().id)))
    }

    /// Whether the exception has this type.
    pub fn matches_ty(&self, store: impl AsContext, ty: &HeapType) -> Result<bool> {
        Ok(HeapType::from(self.ty(store)?).matches(ty))
    }

    /// The exception's tag.
    pub fn tag(&self, store: impl AsContextMut) -> Result<Tag> {
        let store = vm_of(&store);
        Ok(Tag { store: store.id, id: object(store, self.0)?.field(0) as u32 })
    }

    /// The whole payload.
    pub fn fields<'a, T: 'static>(
        &'a self,
        store: impl Into<StoreContextMut<'a, T>>,
    ) -> Result<impl ExactSizeIterator<Item = Val> + 'a> {
        let mut store = store.into();
        let count = object(vm_of(&store), self.0)?.def().params().len();
        Ok((0..count).map(|index| self.field(&mut store, index)).collect::<Result<Vec<_>>>()?.into_iter())
    }

    /// One value of the payload.
    pub fn field(&self, mut store: impl AsContextMut, index: usize) -> Result<Val> {
        let store = vm_of_mut(&mut store);
        let count = object(store, self.0)?.def().params().len();
        member(store, self.0, index)?.with_context(|| out_of_range(index, count))
    }
}
