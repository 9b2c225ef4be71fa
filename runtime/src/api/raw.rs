//! Values as bare bits, for unchecked calls and for bindings to other languages.
//!
//! Objects move, so the raw form of a GC reference is good only until the next collection. The store notes each one
//! that it has given out since the last, which lets `from_raw` be safe for any number.

use super::store::{vm_of, vm_of_mut};
use crate::vm;
use crate::{AnyRef, AsContextMut, ExnRef, ExternRef, Func, GcRef, Result, Rooted, Val};
use std::ffi::c_void;
use std::fmt;
use wager_compiler::module::Kind;

/// The bits of any value, in little-endian order, without its type or its store.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub struct ValRaw([u8; 16]);

macro_rules! conversions {
    ($($new:ident $get:ident: $ty:ty as $unsigned:ty, $what:literal;)*) => {$(
        #[doc = concat!("From ", $what, ".")]
        #[inline]
        pub fn $new(value: $ty) -> Self {
            Self((value as $unsigned as u128).to_le_bytes())
        }

        #[doc = concat!("As ", $what, ".")]
        #[inline]
        pub fn $get(&self) -> $ty {
            u128::from_le_bytes(self.0) as $unsigned as $ty
        }
    )*};
}

impl ValRaw {
    /// Zero, or a null reference.
    pub fn null() -> Self {
        Self([0; 16])
    }

    conversions! {
        i32 get_i32: i32 as u32, "an `i32`";
        u32 get_u32: u32 as u32, "an unsigned `i32`";
        i64 get_i64: i64 as u64, "an `i64`";
        u64 get_u64: u64 as u64, "an unsigned `i64`";
        f32 get_f32: u32 as u32, "the bits of an `f32`";
        f64 get_f64: u64 as u64, "the bits of an `f64`";
        v128 get_v128: u128 as u128, "a `v128`";
        funcref get_funcref: *mut c_void as usize, "a [raw function](Func::to_raw), or null";
        externref get_externref: u32 as u32, "a [raw `externref`](ExternRef::to_raw), or zero";
        anyref get_anyref: u32 as u32, "a [raw `anyref`](AnyRef::to_raw), or zero";
        exnref get_exnref: u32 as u32, "a [raw `exnref`](ExnRef::to_raw), or zero";
    }

    /// `bits` must be a current value of the store, of this kind.
    #[inline]
    pub(crate) fn expose(store: &mut vm::Store, kind: Kind, bits: u128) -> Self {
        if kind == Kind::Gc {
            store.roots.expose(bits as u32);
        }
        Self::v128(bits)
    }

    /// Only the bits that a value of this kind has.
    #[inline]
    pub(crate) fn bits(self, kind: Kind) -> u128 {
        self.get_v128() & (u128::MAX >> (128 - 8 * kind.bytes()))
    }
}

impl fmt::Debug for ValRaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ValRaw({:#x})", self.get_v128())
    }
}

impl Val {
    /// The value's bits. Those of a GC reference are good until the next collection.
    ///
    /// # Errors
    /// If it is a reference of another store, or one that is no longer rooted.
    pub fn to_raw(&self, mut store: impl AsContextMut) -> Result<ValRaw> {
        let store = vm_of_mut(&mut store);
        let value = self.general_bits(store)?;
        let bits = value.bits(store, value.ty());
        Ok(ValRaw::expose(store, value.ty().kind(), bits))
    }
}

impl Func {
    /// The function as a `funcref`, which is good for as long as its store.
    pub fn to_raw(&self, store: impl AsContextMut) -> *mut c_void {
        vm_of(&store).assert_owns(self.0.store());
        self.0.pointer().cast()
    }
}

fn from_raw<T: GcRef>(store: &mut vm::Store, raw: u32) -> Option<Rooted<T>> {
    let is_i31 = raw & 1 == 1;
    if !is_i31 && !store.roots.is_exposed(raw) {
        return None;
    }
    // An exception has the type of its tag, which is a function's.
    let is_exception = store.any_type(raw).top() == vm::HeapType::Func;
    (is_exception == (T::HEAP == vm::HeapType::Exn)).then(|| Rooted::new(store, raw))
}

macro_rules! raw_references {
    ($($kind:ident)*) => {$(
        impl $kind {
            /// The reference as a number, which is good until the next collection.
            pub fn to_raw(&self, mut store: impl AsContextMut) -> Result<u32> {
                let store = vm_of_mut(&mut store);
                let reference = store.resolve(super::gc::GcKind::root(*self))?;
                store.roots.expose(reference);
                Ok(reference)
            }

            /// The reference behind such a number. `None` for zero, and for a number that the store has not given out
            /// for this kind of reference since its last collection.
            pub fn from_raw(mut store: impl AsContextMut, raw: u32) -> Option<Rooted<Self>> {
                from_raw(vm_of_mut(&mut store), raw)
            }
        }
    )*};
}

raw_references!(AnyRef ExnRef ExternRef);
