//! The passage of values between Rust's types and the raw bits that Wasm code works on.
//!
//! Bits carry neither a type nor a store. Turning a value into bits checks both. Turning bits into a value cannot, so it
//! is unsafe, unless they come as [`TypedBits`]. In a call, values lie in consecutive 64-bit *slots*, of which a vector
//! takes two.

use super::gc::GcKind;
use super::store::vm_of_mut;
use crate::vm::{self, Handle, HeapType, RefType, TypedBits, ValType};
use crate::{
    AsContextMut, Func, GcRef, I31, NoExtern, NoFunc, NoneRef, OwnedRooted, Result, Rooted, V128, Val, ValRaw,
};
use crate::{bail, ensure};

/// The sealed part of [`WasmTy`](crate::WasmTy).
pub(crate) trait Value: Send + Sized {
    const TYPE: ValType;

    /// Fails for a reference that is not a live one of this store.
    fn to_bits(self, store: &vm::Store) -> Result<u128>;

    /// # Safety
    /// `bits` are a value of this store, of [`Self::TYPE`].
    unsafe fn from_bits(store: &mut vm::Store, bits: u128) -> Self;
}

macro_rules! numbers {
    ($($ty:ty: $wasm:ident, $to_bits:expr, $from_bits:expr;)*) => {$(
        impl Value for $ty {
            const TYPE: ValType = ValType::$wasm;

            #[inline]
            fn to_bits(self, _: &vm::Store) -> Result<u128> {
                Ok($to_bits(self).into())
            }

            #[inline]
            unsafe fn from_bits(_: &mut vm::Store, bits: u128) -> Self {
                $from_bits(bits as _)
            }
        }
    )*};
}

numbers! {
    i32: I32, i32::cast_unsigned, u32::cast_signed;
    u32: I32, u32::to_le, u32::from_le;
    i64: I64, i64::cast_unsigned, u64::cast_signed;
    u64: I64, u64::to_le, u64::from_le;
    f32: F32, f32::to_bits, f32::from_bits;
    f64: F64, f64::to_bits, f64::from_bits;
    V128: V128, u128::from, <V128 as From<u128>>::from;
}

const fn non_null(heap: HeapType) -> ValType {
    ValType::Ref(RefType { nullable: false, heap })
}

/// A [`Value`] that is a reference without null.
pub(crate) trait Reference: Value {}

impl<T: Reference> Value for Option<T> {
    const TYPE: ValType = match T::TYPE {
        ValType::Ref(RefType { heap, .. }) => ValType::Ref(RefType { nullable: true, heap }),
        number => number,
    };

    #[inline]
    fn to_bits(self, store: &vm::Store) -> Result<u128> {
        self.map_or(Ok(0), |reference| reference.to_bits(store))
    }

    #[inline]
    unsafe fn from_bits(store: &mut vm::Store, bits: u128) -> Self {
        // SAFETY: the bits are of the nullable form of `T`'s type, and are not null.
        (bits != 0).then(|| unsafe { T::from_bits(store, bits) })
    }
}

impl Reference for Func {}

impl Value for Func {
    const TYPE: ValType = non_null(HeapType::Func);

    #[inline]
    fn to_bits(self, store: &vm::Store) -> Result<u128> {
        ensure!(self.0.store() == store.id, "a function was passed to the wrong store");
        Ok(self.0.pointer() as u128)
    }

    #[inline]
    unsafe fn from_bits(store: &mut vm::Store, bits: u128) -> Self {
        // SAFETY: a function reference is the address of a record that its store keeps.
        Self(unsafe { Handle::new(store.id, bits as usize as *const _) })
    }
}

impl Reference for I31 {}

impl Value for I31 {
    const TYPE: ValType = non_null(HeapType::I31);

    #[inline]
    fn to_bits(self, _: &vm::Store) -> Result<u128> {
        Ok(vm::i31(self.get_u32()).into())
    }

    #[inline]
    unsafe fn from_bits(_: &mut vm::Store, bits: u128) -> Self {
        Self::wrapping_u32(bits as u32 >> 1)
    }
}

impl<T: GcRef> Reference for Rooted<T> {}

impl<T: GcRef> Value for Rooted<T> {
    const TYPE: ValType = non_null(<T as GcKind>::HEAP);

    #[inline]
    fn to_bits(self, store: &vm::Store) -> Result<u128> {
        Ok(self.resolve(store)?.into())
    }

    #[inline]
    unsafe fn from_bits(store: &mut vm::Store, bits: u128) -> Self {
        Self::new(store, bits as u32)
    }
}

impl<T: GcRef> Reference for OwnedRooted<T> {}

impl<T: GcRef> Value for OwnedRooted<T> {
    const TYPE: ValType = Rooted::<T>::TYPE;

    #[inline]
    fn to_bits(self, store: &vm::Store) -> Result<u128> {
        Ok(store.resolve(self.root())?.into())
    }

    #[inline]
    unsafe fn from_bits(store: &mut vm::Store, bits: u128) -> Self {
        Self::new(store, bits as u32)
    }
}

macro_rules! bottoms {
    ($($ty:ident: $heap:ident,)*) => {$(
        impl Reference for $ty {}

        impl Value for $ty {
            const TYPE: ValType = non_null(HeapType::$heap);

            fn to_bits(self, _: &vm::Store) -> Result<u128> {
                match self {}
            }

            unsafe fn from_bits(_: &mut vm::Store, _: u128) -> Self {
                unreachable!("no value has a bottom type")
            }
        }
    )*};
}

bottoms! {
    NoFunc: NoFunc,
    NoExtern: NoExtern,
    NoneRef: None,
}

/// Writes a value to the first slots, and moves past them.
#[inline(always)]
pub(crate) fn write_slots(slots: &mut &mut [u64], ty: ValType, bits: u128) {
    let (taken, rest) = std::mem::take(slots).split_at_mut(ty.kind().slots() as usize);
    taken[0] = bits as u64;
    if let [_, high] = taken {
        *high = (bits >> 64) as u64;
    }
    *slots = rest;
}

/// Reads a value from the first slots, and moves past them.
#[inline(always)]
pub(crate) fn read_slots(slots: &mut &[u64], ty: ValType) -> u128 {
    let (taken, rest) = slots.split_at(ty.kind().slots() as usize);
    *slots = rest;
    match ty.kind().bytes() {
        4 => (taken[0] as u32).into(),
        8 => taken[0].into(),
        _ => u128::from(taken[0]) | u128::from(taken[1]) << 64,
    }
}

/// The sealed part of [`WasmParams`](crate::WasmParams) and [`WasmResults`](crate::WasmResults).
pub(crate) trait Values: Send + Sized {
    const TYPES: &'static [ValType];

    fn write(self, store: &vm::Store, slots: &mut [u64]) -> Result<()>;

    /// # Safety
    /// The slots hold values of this store, of [`Self::TYPES`].
    unsafe fn read(store: &mut vm::Store, slots: &[u64]) -> Self;
}

impl<T: Value> Values for T {
    const TYPES: &'static [ValType] = &[T::TYPE];

    #[inline]
    fn write(self, store: &vm::Store, slots: &mut [u64]) -> Result<()> {
        (self,).write(store, slots)
    }

    #[inline]
    unsafe fn read(store: &mut vm::Store, slots: &[u64]) -> Self {
        // SAFETY: a tuple of one has the same types.
        unsafe { <(T,)>::read(store, slots).0 }
    }
}

/// Invokes a macro with each list of up to 17 type parameters.
macro_rules! for_each_arity {
    ($action:ident) => {
        for_each_arity!($action: A1 A2 A3 A4 A5 A6 A7 A8 A9 A10 A11 A12 A13 A14 A15 A16 A17);
    };
    ($action:ident:) => {
        $action!();
    };
    ($action:ident: $first:ident $($rest:ident)*) => {
        $action!($first $($rest)*);
        for_each_arity!($action: $($rest)*);
    };
}
pub(super) use for_each_arity;

macro_rules! tuple {
    ($($T:ident)*) => {
        #[allow(non_snake_case, unused, clippy::unused_unit, reason = "the same code serves the empty tuple")]
        impl<$($T: Value),*> Values for ($($T,)*) {
            const TYPES: &'static [ValType] = &[$($T::TYPE),*];

            #[inline]
            fn write(self, store: &vm::Store, mut slots: &mut [u64]) -> Result<()> {
                let ($($T,)*) = self;
                $(write_slots(&mut slots, $T::TYPE, $T.to_bits(store)?);)*
                Ok(())
            }

            #[inline]
            unsafe fn read(store: &mut vm::Store, mut slots: &[u64]) -> Self {
                // SAFETY: the slots hold these types in this order, and each read moves past its own.
                unsafe { ($($T::from_bits(store, read_slots(&mut slots, $T::TYPE)),)*) }
            }
        }
    };
}

for_each_arity!(tuple);

impl Func {
    /// The function behind a [raw one](Self::to_raw); `None` for null.
    ///
    /// # Safety
    /// `raw` is null, or a function of this store.
    pub unsafe fn from_raw(mut store: impl AsContextMut, raw: *mut std::ffi::c_void) -> Option<Self> {
        // SAFETY: those are the values of `funcref`.
        unsafe { Value::from_bits(vm_of_mut(&mut store), raw as u128) }
    }
}

impl Val {
    /// The value behind [raw bits](Self::to_raw).
    ///
    /// # Safety
    /// `raw` is a value of this store, of type `ty`. The store has not collected since it gave out a GC reference.
    pub unsafe fn from_raw(mut store: impl AsContextMut, raw: ValRaw, ty: crate::ValType) -> Self {
        let ty = ty.to_vm();
        // SAFETY: `from_bits` has the same conditions.
        unsafe { Self::from_bits(vm_of_mut(&mut store), ty, raw.bits(ty.kind())) }
    }

    /// The bits, with the most general type of the value's hierarchy.
    #[inline]
    pub(super) fn general_bits(&self, store: &vm::Store) -> Result<TypedBits> {
        #[inline]
        fn typed<T: Value>(value: T, store: &vm::Store) -> Result<TypedBits> {
            let bits = value.to_bits(store)?;
            // SAFETY: `to_bits` gives a value of its own type, and has checked that a reference is of this store.
            Ok(unsafe { TypedBits::new(store, T::TYPE, bits) })
        }
        match *self {
            Self::I32(value) => typed(value, store),
            Self::I64(value) => typed(value, store),
            Self::F32(bits) => typed(f32::from_bits(bits), store),
            Self::F64(bits) => typed(f64::from_bits(bits), store),
            Self::V128(value) => typed(value, store),
            Self::FuncRef(func) => typed(func, store),
            Self::ExternRef(value) => typed(value, store),
            Self::AnyRef(value) => typed(value, store),
            Self::ExnRef(value) => typed(value, store),
            Self::ContRef(_) => bail!("Wager does not support continuations"),
        }
    }

    #[inline]
    pub(super) fn from_typed_bits(store: &mut vm::Store, value: TypedBits) -> Self {
        let bits = value.bits(store, value.ty());
        // SAFETY: the bits have the type that they came with, and `bits` has checked their store.
        unsafe { Self::from_bits(store, value.ty(), bits) }
    }

    /// # Safety
    /// `bits` are a value of this store, of type `ty`.
    #[inline]
    pub(super) unsafe fn from_bits(store: &mut vm::Store, ty: ValType, bits: u128) -> Self {
        // SAFETY: each arm reads the bits as the most general type of the hierarchy of `ty`, which they have too.
        unsafe {
            match Self::zero(ty) {
                Self::I32(_) => Self::I32(bits as i32),
                Self::I64(_) => Self::I64(bits as i64),
                Self::F32(_) => Self::F32(bits as u32),
                Self::F64(_) => Self::F64(bits as u64),
                Self::V128(_) => Self::V128(bits.into()),
                Self::FuncRef(_) => Self::FuncRef(Value::from_bits(store, bits)),
                Self::ExternRef(_) => Self::ExternRef(Value::from_bits(store, bits)),
                Self::AnyRef(_) => Self::AnyRef(Value::from_bits(store, bits)),
                Self::ExnRef(_) => Self::ExnRef(Value::from_bits(store, bits)),
                null @ Self::ContRef(_) => null,
            }
        }
    }

    /// Writes values to consecutive slots, and fails unless they are of this store and have these types.
    pub(super) fn write_all(
        store: &vm::Store,
        what: &str,
        values: &[Self],
        types: &[ValType],
        mut slots: &mut [u64],
    ) -> Result<()> {
        ensure!(values.len() == types.len(), "expected {} {what}s, got {}", types.len(), values.len());
        for (position, (value, &ty)) in values.iter().zip(types).enumerate() {
            let bits = value.to_bits(store, ty).map_err(|error| error.context(format!("bad {what} {position}")))?;
            write_slots(&mut slots, ty, bits);
        }
        Ok(())
    }

    /// # Safety
    /// The slots hold values of this store, of these types.
    pub(super) unsafe fn read_all(
        store: &mut vm::Store,
        types: &[ValType],
        mut slots: &[u64],
    ) -> impl Iterator<Item = Self> {
        // SAFETY: the slots hold these types in this order, and each read moves past its own.
        types.iter().map(move |&ty| unsafe { Self::from_bits(store, ty, read_slots(&mut slots, ty)) })
    }
}
