//! Turning Rust closures into host functions.

use super::typed::{Value, Values, for_each_arity};
use crate::vm::{self, Context, HostFunc};
use crate::{Caller, Engine, FuncType, Result, Val, exec};
use smallvec::SmallVec;

/// What a host function can return: nothing, a [`WasmTy`](crate::WasmTy) or a tuple of them, or a [`Result`] of one of
/// these. An error ends the guest, and comes out of the call that started it.
#[expect(private_bounds, reason = "it seals the trait")]
pub trait WasmRet: Returned {}

impl<T: Returned> WasmRet for T {}

/// The sealed part of [`WasmRet`].
pub(crate) trait Returned {
    type Values: Values;

    fn into_result(self) -> Result<Self::Values>;
}

impl<T: Values> Returned for T {
    type Values = T;

    #[inline]
    fn into_result(self) -> Result<T> {
        Ok(self)
    }
}

impl<T: Returned> Returned for Result<T> {
    type Values = T::Values;

    #[inline]
    fn into_result(self) -> Result<T::Values> {
        self?.into_result()
    }
}

/// A closure that can be a host function: it takes an optional [`Caller`] and up to 17 [`WasmTy`](crate::WasmTy)s, and
/// returns a [`WasmRet`].
#[expect(private_bounds, reason = "it seals the trait")]
pub trait IntoFunc<T, Params, Results>: Closure<T, Params, Results> {}

impl<T, Params, Results, F: Closure<T, Params, Results>> IntoFunc<T, Params, Results> for F {}

/// The sealed part of [`IntoFunc`].
pub(crate) trait Closure<T, Params, Results>: Send + Sync + 'static {
    /// The result may be added only to stores whose data is a `T`.
    fn into_func(self, engine: &Engine) -> Result<HostFunc>;
}

macro_rules! closure {
    ($($A:ident)*) => {
        #[allow(non_snake_case)]
        impl<T: 'static, F, $($A: Value,)* R: WasmRet> Closure<T, ($($A,)*), R> for F
        where
            F: Fn($($A),*) -> R + Send + Sync + 'static,
        {
            fn into_func(self, engine: &Engine) -> Result<HostFunc> {
                typed(engine, move |_: Caller<'_, T>, ($($A,)*)| self($($A),*))
            }
        }

        #[allow(non_snake_case)]
        impl<T: 'static, F, $($A: Value,)* R: WasmRet> Closure<T, (Caller<'_, T>, $($A,)*), R> for F
        where
            F: Fn(Caller<'_, T>, $($A),*) -> R + Send + Sync + 'static,
        {
            fn into_func(self, engine: &Engine) -> Result<HostFunc> {
                typed(engine, move |caller: Caller<'_, T>, ($($A,)*)| self(caller, $($A),*))
            }
        }
    };
}

for_each_arity!(closure);

pub(super) fn typed<T: 'static, P: Values, R: WasmRet>(
    engine: &Engine,
    func: impl Fn(Caller<'_, T>, P) -> R + Send + Sync + 'static,
) -> Result<HostFunc> {
    let ty = FuncType::from_values(engine, P::TYPES, R::Values::TYPES)?;
    let body = move |store: &mut vm::Store, caller: Option<Context>, slots: &mut [u64]| {
        // SAFETY: a host function is called with arguments of its type, in a store with the data that it expects.
        let (params, caller) = unsafe { (P::read(store, slots), Caller::new(store, caller)) };
        func(caller, params).into_result()?.write(store, slots)
    };
    let code = exec::host_stub(&body, ty.registered().signature.plain.is_some());
    Ok(HostFunc::new(ty.registered().clone(), body, code))
}

/// The result may be added only to stores whose data is a `T`.
pub(super) fn untyped<T: 'static>(
    engine: &Engine,
    ty: FuncType,
    func: impl Fn(Caller<'_, T>, &[Val], &mut [Val]) -> Result<()> + Send + Sync + 'static,
) -> Result<HostFunc> {
    engine.ensure_same(ty.engine(), "function type")?;
    let (ty, def) = (ty.registered().clone(), ty.registered().clone());
    let body = move |store: &mut vm::Store, caller: Option<Context>, slots: &mut [u64]| {
        // SAFETY: a host function is called with arguments of its type.
        let mut values: SmallVec<[Val; 8]> = unsafe { Val::read_all(store, def.params(), slots) }.collect();
        values.extend(def.results().iter().map(|&ty| Val::zero(ty)));
        let (params, results) = values.split_at_mut(def.params().len());
        // SAFETY: it is called in a store with the data that it expects.
        func(unsafe { Caller::new(store, caller) }, params, results)?;
        Val::write_all(store, "result", results, def.results(), slots)
    };
    let code = exec::host_stub(&body, false);
    Ok(HostFunc::new(ty, body, code))
}
