//! Rust types that stand for Wasm types, and calls whose types were checked beforehand.

use super::crossing::CheckedFunc;
use super::marshal::{Value, Values};
use super::store::{vm_of, vm_of_mut};
use crate::{AsContext, AsContextMut, Func, Result};
use std::fmt;

/// A Rust type that can be a parameter or a result of a Wasm function.
///
/// | Rust | Wasm |
/// | --- | --- |
/// | `i32`, `u32`, `i64`, `u64`, `f32`, `f64`, [`V128`](crate::V128) | `i32`, `i64`, `f32`, `f64`, `v128` |
/// | [`Func`], [`I31`](crate::I31) | `(ref func)`, `(ref i31)` |
/// | [`Rooted`](crate::Rooted)`<`[`ExternRef`](crate::ExternRef)`>` and the like | `(ref extern)` and the like |
/// | [`OwnedRooted`](crate::OwnedRooted) | As for `Rooted` |
/// | [`NoFunc`](crate::NoFunc), [`NoExtern`](crate::NoExtern), [`NoneRef`](crate::NoneRef) | `(ref nofunc)`, `(ref noextern)`, `(ref none)` |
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

/// A function whose type has been checked against Rust's, so that calls need no [`Val`](crate::Val)s.
pub struct TypedFunc<Params, Results>(CheckedFunc<Params, Results>);

impl<Params: WasmParams, Results: WasmResults> TypedFunc<Params, Results> {
    pub(super) fn new(store: impl AsContext, func: Func) -> Result<Self> {
        CheckedFunc::new(vm_of(&store), func).map(Self)
    }

    /// The function.
    pub fn func(&self) -> &Func {
        self.0.func()
    }

    /// Calls the function.
    ///
    /// # Errors
    /// As for [`Func::call`].
    #[inline]
    pub fn call(&self, mut store: impl AsContextMut, params: Params) -> Result<Results> {
        self.0.call(vm_of_mut(&mut store), params)
    }
}

impl<Params, Results> Clone for TypedFunc<Params, Results> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<Params, Results> fmt::Debug for TypedFunc<Params, Results> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TypedFunc").field(self.0.func()).finish()
    }
}
