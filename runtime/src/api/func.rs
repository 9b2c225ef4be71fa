//! Functions, of Wasm or of the host, and calls whose types are checked as they are made.

use super::crossing::{call_untyped, untyped_host_func};
use super::store::{vm_of, vm_of_mut};
use crate::vm::{self, Handle, HostFunc, HostFuncs};
use crate::{AsContext, AsContextMut, Caller, FuncType, IntoFunc, Result, TypedFunc, Val, WasmParams, WasmResults};
use std::sync::Arc;
use wager_compiler::abi::FuncRecord;

/// A function in a store.
#[derive(Clone, Copy, Debug)]
pub struct Func(pub(crate) Handle<FuncRecord>);

impl Func {
    /// Makes a host function of a type that is known only at run time. A call fails unless `func` sets each result to a value
    /// of its type.
    ///
    /// # Panics
    /// If the type is of another engine.
    pub fn new<T: 'static>(
        store: impl AsContextMut<Data = T>,
        ty: FuncType,
        func: impl Fn(Caller<'_, T>, &[Val], &mut [Val]) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::try_new(store, ty, func).expect("cannot make a host function")
    }

    /// Like [`new`](Self::new), with an error in place of the panic.
    pub fn try_new<T: 'static>(
        mut store: impl AsContextMut<Data = T>,
        ty: FuncType,
        func: impl Fn(Caller<'_, T>, &[Val], &mut [Val]) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Self> {
        let store = vm_of_mut(&mut store);
        Self::add(store, Arc::new(untyped_host_func(&store.engine, ty, func)?))
    }

    /// Makes a host function whose type is that of a closure.
    ///
    /// ```
    /// # use wager::*;
    /// let mut store = Store::new(&Engine::default(), 40);
    /// let add = Func::wrap(&mut store, |caller: Caller<'_, i32>, n: i32| caller.data() + n);
    /// assert_eq!(add.typed::<i32, i32>(&store)?.call(&mut store, 2)?, 42);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn wrap<T: 'static, Params, Results>(
        store: impl AsContextMut<Data = T>,
        func: impl IntoFunc<T, Params, Results>,
    ) -> Self {
        Self::try_wrap(store, func).expect("cannot make a host function")
    }

    /// Like [`wrap`](Self::wrap), with an error if the engine can hold no more types.
    pub fn try_wrap<T: 'static, Params, Results>(
        mut store: impl AsContextMut<Data = T>,
        func: impl IntoFunc<T, Params, Results>,
    ) -> Result<Self> {
        let store = vm_of_mut(&mut store);
        Self::add(store, Arc::new(func.into_func(&store.engine)?))
    }

    pub(crate) fn add(store: &mut vm::Store, func: Arc<HostFunc>) -> Result<Self> {
        let mut records = HostFuncs::add(store, [func].into())?;
        Ok(Self(records.next().expect("each function gets a record")))
    }

    /// The function's type.
    pub fn ty(&self, store: impl AsContext) -> FuncType {
        let store = vm_of(&store);
        FuncType::from_id(&store.engine, store.get(self.0).type_id)
    }

    /// Whether the function's type is `func_ty` or a subtype of it.
    pub fn matches_ty(&self, store: impl AsContext, func_ty: &FuncType) -> bool {
        self.ty(store).matches(func_ty)
    }

    /// Calls the function, and overwrites `results`. A panic in a host function that it calls carries on from here.
    ///
    /// # Errors
    /// If the arguments or the number of results do not fit its type. Otherwise the error downcasts to a
    /// [`Trap`](crate::Trap), to a [`ThrownException`](crate::ThrownException), or to the error of a host function.
    /// The store stays usable.
    pub fn call(&self, mut store: impl AsContextMut, params: &[Val], results: &mut [Val]) -> Result<()> {
        call_untyped(vm_of_mut(&mut store), *self, None, params, results)
    }

    /// Checks the function's type once, for calls that are faster and take Rust's own types.
    ///
    /// # Errors
    /// If the types do not agree. A parameter may be a wider reference than the function takes; each call then checks it.
    pub fn typed<Params: WasmParams, Results: WasmResults>(
        &self,
        store: impl AsContext,
    ) -> Result<TypedFunc<Params, Results>> {
        TypedFunc::new(store, *self)
    }
}
