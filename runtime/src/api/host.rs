//! Turning Rust closures into host functions.

use super::crossing::typed_host_func;
use super::marshal::{Value, Values, for_each_arity};
use crate::vm::HostFunc;
use crate::{Caller, Engine, Result};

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
    /// Only stores whose data is a `T` accept the result.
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
                typed_host_func(engine, move |_: Caller<'_, T>, ($($A,)*)| self($($A),*))
            }
        }

        #[allow(non_snake_case)]
        impl<T: 'static, F, $($A: Value,)* R: WasmRet> Closure<T, (Caller<'_, T>, $($A,)*), R> for F
        where
            F: Fn(Caller<'_, T>, $($A),*) -> R + Send + Sync + 'static,
        {
            fn into_func(self, engine: &Engine) -> Result<HostFunc> {
                typed_host_func(engine, move |caller: Caller<'_, T>, ($($A,)*)| self(caller, $($A),*))
            }
        }
    };
}

for_each_arity!(closure);
