//! The kinds of GC reference, the casts between them, and references to host values.

use super::GcKind;
use crate::api::store::{vm_of, vm_of_mut};
use crate::api::trap;
use crate::vm::{self, Root, Unwind};
use crate::{
    AsContext, AsContextMut, Error, HeapType, OwnedRooted, Result, Rooted, StoreContext, StoreContextMut, Trap,
};
use std::any::Any;
use std::fmt;
use wager_compiler::abi::TrapCode;

macro_rules! kinds {
    ($($(#[$doc:meta])* $name:ident = $heap:ident,)*) => {$(
        $(#[$doc])*
        ///
        /// It is held as a [`Rooted`]. Its methods fail if it is of another store, or is no longer rooted.
        #[derive(Clone, Copy, Debug)]
        pub struct $name(pub(super) Root);

        impl GcKind for $name {
            const HEAP: vm::HeapType = vm::HeapType::$heap;

            fn from_root(root: Root) -> Self {
                Self(root)
            }

            fn root(self) -> Root {
                self.0
            }
        }
    )*};
}

kinds! {
    /// A reference to a value of the host's, which Wasm code can hold but not look into.
    ExternRef = Extern,
    /// A reference to a struct, an array, an `i31`, or an [`ExternRef`] that was converted.
    AnyRef = Any,
    /// A reference to a struct, an array or an `i31`.
    EqRef = Eq,
    /// A reference to a struct.
    StructRef = Struct,
    /// A reference to an array.
    ArrayRef = Array,
    /// A reference to an exception.
    ExnRef = Exn,
}

/// The error of an allocation by the host or by a module's initializers that does not fit in the GC heap, even after a
/// collection.
///
/// Each such error downcasts to a `GcHeapOutOfMemory<()>`, and to [`Trap::AllocationTooLarge`]. That of
/// [`ExternRef::new`] also downcasts to one that holds the value.
#[derive(thiserror::Error)]
#[error("{message}")]
pub struct GcHeapOutOfMemory<T> {
    value: T,
    message: &'static str,
}

const HEAP_IS_FULL: GcHeapOutOfMemory<()> = GcHeapOutOfMemory { value: (), message: "the GC heap is out of memory" };

impl<T> GcHeapOutOfMemory<T> {
    /// The value for which there was no room.
    pub fn into_inner(self) -> T {
        self.value
    }

    /// The value, and an error without it for [`Store::gc`](crate::Store::gc).
    pub fn take_inner(self) -> (T, GcHeapOutOfMemory<()>) {
        (self.value, HEAP_IS_FULL)
    }
}

impl<T> fmt::Debug for GcHeapOutOfMemory<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GcHeapOutOfMemory").finish_non_exhaustive()
    }
}

pub(in crate::api) fn allocation_error(store: &mut vm::Store, unwind: Unwind) -> Error {
    match unwind {
        Unwind::Trap(TrapCode::AllocationTooLarge) => Error::from(Trap::AllocationTooLarge).context(HEAP_IS_FULL),
        _ => trap::into_error(store, unwind),
    }
}

impl ExternRef {
    /// Moves a value into the store. It is dropped by the first collection that finds no reference to it, or with the
    /// store.
    ///
    /// ```
    /// # use wager::*;
    /// # let mut store = Store::<()>::default();
    /// let text = ExternRef::new(&mut store, String::from("hello"))?;
    /// assert_eq!(text.data(&store)?.and_then(|data| data.downcast_ref::<String>()).unwrap(), "hello");
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the heap is full, a [`GcHeapOutOfMemory<T>`] gives the value back.
    pub fn new<T: Any + Send + Sync>(mut store: impl AsContextMut, value: T) -> Result<Rooted<Self>> {
        let store = vm_of_mut(&mut store);
        let mut value = Some(value);
        let unwind = match store.new_host_value(|| Box::new(value.take().expect("it is asked for once"))) {
            Ok(reference) => return Ok(Rooted::new(store, reference)),
            Err(unwind) => unwind,
        };
        let error = allocation_error(store, unwind);
        Err(match value.filter(|_| error.is::<GcHeapOutOfMemory<()>>()) {
            Some(value) => {
                error.context(GcHeapOutOfMemory { value, message: "the GC heap has no room for an `externref`" })
            }
            None => error,
        })
    }

    /// As `extern.convert_any`.
    pub fn convert_any(context: impl AsContextMut, anyref: Rooted<AnyRef>) -> Result<Rooted<Self>> {
        anyref.resolve(vm_of(&context)).map(|_| Rooted::from_root(anyref.root()))
    }

    /// The host's value; `None` if this was converted from a Wasm object.
    pub fn data<'a, T: 'static>(
        &self,
        store: impl Into<StoreContext<'a, T>>,
    ) -> Result<Option<&'a (dyn Any + Send + Sync)>> {
        let store = &store.into().0.vm;
        Ok(store.host_value(store.resolve(self.0)?))
    }

    /// The host's value; `None` if this was converted from a Wasm object.
    pub fn data_mut<'a, T: 'static>(
        &self,
        store: impl Into<StoreContextMut<'a, T>>,
    ) -> Result<Option<&'a mut (dyn Any + Send + Sync)>> {
        let store = &mut store.into().0.vm;
        Ok(store.host_value_mut(store.resolve(self.0)?))
    }
}

/// Another root for the same reference, if it is of kind `T`.
fn downcast<T: GcKind>(store: &vm::Store, root: Root) -> Result<Option<Rooted<T>>> {
    let is_kind = store.any_type(store.resolve(root)?).matches(T::HEAP, |sub, sup| sub == sup);
    Ok(is_kind.then(|| Rooted::from_root(root)))
}

macro_rules! downcasts {
    ($($is:ident $cast:ident $unwrap:ident: $kind:ident,)*) => {$(
        #[doc = concat!("Whether this can be a [`", stringify!($kind), "`].")]
        pub fn $is(&self, store: impl AsContext) -> Result<bool> {
            Ok(self.$cast(store)?.is_some())
        }

        #[doc = concat!("This as a [`", stringify!($kind), "`], if it can be one.")]
        pub fn $cast(&self, store: impl AsContext) -> Result<Option<Rooted<$kind>>> {
            downcast(vm_of(&store), self.0)
        }

        #[doc = concat!("Like [`", stringify!($cast), "`](Self::", stringify!($cast), "), but panics if it cannot.")]
        #[track_caller]
        pub fn $unwrap(&self, store: impl AsContext) -> Result<Rooted<$kind>> {
            Ok(self.$cast(store)?.expect(concat!("expected ", stringify!($kind))))
        }
    )*};
}

/// What [`AnyRef`] and [`EqRef`] have in common.
macro_rules! inspection {
    () => {
        downcasts! {
            is_struct as_struct unwrap_struct: StructRef,
            is_array as_array unwrap_array: ArrayRef,
        }

        /// A reference that holds the integer itself.
        pub fn from_i31(mut store: impl AsContextMut, value: I31) -> Rooted<Self> {
            Rooted::new(vm_of_mut(&mut store), vm::i31(value.0))
        }

        /// The most precise type of what this refers to.
        pub fn ty(&self, store: impl AsContext) -> Result<HeapType> {
            let store = vm_of(&store);
            Ok(HeapType::from_vm(&store.engine, store.any_type(store.resolve(self.0)?)))
        }

        /// Whether what this refers to has that type.
        pub fn matches_ty(&self, store: impl AsContext, ty: &HeapType) -> Result<bool> {
            Ok(self.ty(store)?.matches(ty))
        }

        /// Whether this is an `i31`.
        pub fn is_i31(&self, store: impl AsContext) -> Result<bool> {
            Ok(self.as_i31(store)?.is_some())
        }

        /// The integer, if this is an `i31`.
        pub fn as_i31(&self, store: impl AsContext) -> Result<Option<I31>> {
            let reference = vm_of(&store).resolve(self.0)?;
            Ok((reference & 1 == 1).then_some(I31(reference >> 1)))
        }

        /// Like [`as_i31`](Self::as_i31), but panics if this is something else.
        #[track_caller]
        pub fn unwrap_i31(&self, store: impl AsContext) -> Result<I31> {
            Ok(self.as_i31(store)?.expect("expected an i31"))
        }
    };
}

impl AnyRef {
    inspection!();

    downcasts! {
        is_eqref as_eqref unwrap_eqref: EqRef,
    }

    /// As `any.convert_extern`.
    pub fn convert_extern(store: impl AsContextMut, externref: Rooted<ExternRef>) -> Result<Rooted<Self>> {
        externref.resolve(vm_of(&store)).map(|_| Rooted::from_root(externref.root()))
    }
}

impl EqRef {
    inspection!();
}

macro_rules! upcasts {
    ($($from:ident $method:ident $to:ident,)*) => {$(
        impl Rooted<$from> {
            #[doc = concat!("The same root as an [`", stringify!($to), "`].")]
            pub fn $method(self) -> Rooted<$to> {
                Rooted::from_root(self.root())
            }
        }

        impl OwnedRooted<$from> {
            #[doc = concat!("The same root as an [`", stringify!($to), "`].")]
            pub fn $method(self) -> OwnedRooted<$to> {
                self.upcast()
            }
        }

        impl From<OwnedRooted<$from>> for OwnedRooted<$to> {
            fn from(reference: OwnedRooted<$from>) -> Self {
                reference.$method()
            }
        }

        impl From<Rooted<$from>> for Rooted<$to> {
            fn from(reference: Rooted<$from>) -> Self {
                reference.$method()
            }
        }
    )*};
}

upcasts! {
    EqRef to_anyref AnyRef,
    StructRef to_anyref AnyRef,
    StructRef to_eqref EqRef,
    ArrayRef to_anyref AnyRef,
    ArrayRef to_eqref EqRef,
}

/// A 31-bit integer, which a reference can hold without an object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct I31(u32);

impl I31 {
    /// `None` if the value needs more than 31 bits.
    pub fn new_u32(value: u32) -> Option<Self> {
        Some(Self::wrapping_u32(value)).filter(|narrow| narrow.get_u32() == value)
    }

    /// `None` if the value needs more than 31 bits.
    pub fn new_i32(value: i32) -> Option<Self> {
        Some(Self::wrapping_i32(value)).filter(|narrow| narrow.get_i32() == value)
    }

    /// The low 31 bits.
    pub fn wrapping_u32(value: u32) -> Self {
        Self(value & (u32::MAX >> 1))
    }

    /// The low 31 bits.
    pub fn wrapping_i32(value: i32) -> Self {
        Self::wrapping_u32(value as u32)
    }

    /// The value, zero-extended.
    pub fn get_u32(&self) -> u32 {
        self.0
    }

    /// The value, sign-extended.
    pub fn get_i32(&self) -> i32 {
        (self.0 << 1) as i32 >> 1
    }
}
