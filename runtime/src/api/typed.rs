//! Rust types that stand for Wasm types, and calls whose types were checked beforehand.

use super::func::call_raw;
use super::gc::GcKind;
use super::store::{vm_of, vm_of_mut};
use crate::vm::{self, Handle, HeapType, RefType, ValType};
use crate::{AsContext, AsContextMut, Func, FuncType, GcRef, I31, Result, Rooted, V128, bail, ensure, exec};
use std::fmt;
use std::marker::PhantomData;
use wager_compiler::module::Signature;

/// A Rust type that can be a parameter or a result of a Wasm function.
///
/// | Rust | Wasm |
/// | --- | --- |
/// | `i32`, `u32`, `i64`, `u64`, `f32`, `f64`, [`V128`] | `i32`, `i64`, `f32`, `f64`, `v128` |
/// | [`Func`], [`I31`] | `(ref func)`, `(ref i31)` |
/// | [`Rooted`]`<`[`ExternRef`](crate::ExternRef)`>` and the like | `(ref extern)` and the like |
/// | `Option` of a reference | its nullable type |
///
/// The bound gives no way to a value's raw bits, or to the runtime's own types:
///
/// ```compile_fail,E0624
/// fn inspect<T: wager::WasmTy>() {
///     let _ = T::TYPE;
/// }
/// ```
#[expect(private_bounds, reason = "it seals the trait")]
pub trait WasmTy: Value {}

impl<T: Value> WasmTy for T {}

/// The parameters of a [`TypedFunc`]: one [`WasmTy`], or a tuple of up to 17.
#[expect(private_bounds, reason = "it seals the trait")]
pub trait WasmParams: Values {}

impl<T: Values> WasmParams for T {}

/// The results of a [`TypedFunc`]: one [`WasmTy`], or a tuple of up to 17.
pub trait WasmResults: WasmParams {}

impl<T: Values> WasmResults for T {}

/// The sealed part of [`WasmTy`].
pub(crate) trait Value: Send + Sized {
    const TYPE: ValType;

    /// Fails for a reference that is not a live one of this store.
    fn to_bits(self, store: &vm::Store) -> Result<u128>;

    /// # Safety
    /// `bits` must be a value of this store, of [`Self::TYPE`].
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
        // SAFETY: the caller's promise, and it is not null.
        (bits != 0).then(|| unsafe { T::from_bits(store, bits) })
    }
}

impl Reference for Func {}

impl Value for Func {
    const TYPE: ValType = non_null(HeapType::Func);

    #[inline]
    fn to_bits(self, store: &vm::Store) -> Result<u128> {
        ensure!(self.0.store == store.id, "a function was passed to the wrong store");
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

/// Writes a value to the first slots, and moves past them.
#[inline(always)]
pub(super) fn write_slots(slots: &mut &mut [u64], ty: ValType, bits: u128) {
    let (taken, rest) = std::mem::take(slots).split_at_mut(ty.kind().slots() as usize);
    taken[0] = bits as u64;
    if let [_, high] = taken {
        *high = (bits >> 64) as u64;
    }
    *slots = rest;
}

/// Reads a value from the first slots, and moves past them.
#[inline(always)]
pub(super) fn read_slots(slots: &mut &[u64], ty: ValType) -> u128 {
    let (taken, rest) = slots.split_at(ty.kind().slots() as usize);
    *slots = rest;
    match ty.kind().bytes() {
        4 => (taken[0] as u32).into(),
        8 => taken[0].into(),
        _ => u128::from(taken[0]) | u128::from(taken[1]) << 64,
    }
}

/// The sealed part of [`WasmParams`] and [`WasmResults`].
pub(crate) trait Values: Send + Sized {
    const TYPES: &'static [ValType];

    fn write(self, store: &vm::Store, slots: &mut [u64]) -> Result<()>;

    /// # Safety
    /// The slots must hold values of this store, of [`Self::TYPES`].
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
        // SAFETY: the caller's promise.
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
                // SAFETY: the caller's promise.
                unsafe { ($($T::from_bits(store, read_slots(&mut slots, $T::TYPE)),)*) }
            }
        }
    };
}

for_each_arity!(tuple);

/// A function whose type has been checked against Rust's, so that calls need no [`Val`](crate::Val)s.
pub struct TypedFunc<Params, Results> {
    func: Func,
    /// Whether the function takes narrower references than `Params` can promise.
    checks_references: bool,
    /// Looking it up would take as long as the call.
    signature: Handle<Signature>,
    types: PhantomData<fn(Params) -> Results>,
}

impl<Params: WasmParams, Results: WasmResults> TypedFunc<Params, Results> {
    pub(super) fn new(store: impl AsContext, func: Func) -> Result<Self> {
        let store = vm_of(&store);
        let (def, types) = (store.type_def(store.get(func.0).type_id), store.engine.types());
        let all = |a: &[ValType], b: &[ValType], agree: &dyn Fn(ValType, ValType) -> bool| {
            a.len() == b.len() && a.iter().zip(b).all(|(&a, &b)| agree(a, b))
        };
        let is_subtype = |sub: ValType, sup| sub.matches(sup, types);
        let could_match = |given, taken| match (given, taken) {
            (ValType::Ref(given), ValType::Ref(taken)) => given.heap.top() == taken.heap.top(),
            _ => given == taken,
        };
        if !all(Params::TYPES, def.params(), &could_match) || !all(def.results(), Results::TYPES, &is_subtype) {
            let expected = FuncType::from_values(&store.engine, Params::TYPES, Results::TYPES)?;
            bail!("type mismatch: expected {expected}, found {}", FuncType::from_id(&store.engine, def.id));
        }
        // SAFETY: the function is the store's, which keeps its module or its host function, and so its signature.
        let signature = unsafe { Handle::new(func.0.store, exec::signature(func.0.pointer())) };
        Ok(Self {
            func,
            checks_references: !all(Params::TYPES, def.params(), &is_subtype),
            signature,
            types: PhantomData,
        })
    }

    /// The function.
    pub fn func(&self) -> &Func {
        &self.func
    }

    /// Calls the function.
    ///
    /// # Errors
    /// As for [`Func::call`].
    #[inline]
    pub fn call(&self, mut store: impl AsContextMut, params: Params) -> Result<Results> {
        let store = vm_of_mut(&mut store);
        // Each value takes at most two slots.
        if const { Params::TYPES.len() <= 4 && Results::TYPES.len() <= 4 } {
            self.call_with(store, params, &mut [0; 2 * 4])
        } else {
            self.call_with(store, params, &mut [0; 2 * 17])
        }
    }

    #[inline(always)]
    fn call_with(&self, store: &mut vm::Store, params: Params, slots: &mut [u64]) -> Result<Results> {
        store.assert_owns(self.func.0.store);
        params.write(store, slots)?;
        if self.checks_references {
            check_references(store, self.func, slots)?;
        }
        // SAFETY: the function is the store's, and `new` and the check above have compared the types.
        unsafe {
            call_raw(store, self.func, &*self.signature.pointer(), slots)?;
            Ok(Results::read(store, slots))
        }
    }
}

fn check_references(store: &vm::Store, func: Func, mut slots: &[u64]) -> Result<()> {
    for (position, &ty) in store.type_def(store.get(func.0).type_id).params().iter().enumerate() {
        let bits = read_slots(&mut slots, ty);
        if matches!(ty, ValType::Ref(ty) if !store.has_type(bits as u64, ty)) {
            bail!("type mismatch: argument {position} is not a {}", crate::ValType::from_vm(&store.engine, ty));
        }
    }
    Ok(())
}

impl<Params, Results> Clone for TypedFunc<Params, Results> {
    fn clone(&self) -> Self {
        Self { ..*self }
    }
}

impl<Params, Results> fmt::Debug for TypedFunc<Params, Results> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TypedFunc").field(&self.func).finish()
    }
}
