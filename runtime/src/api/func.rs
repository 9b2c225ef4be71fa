//! Functions, of Wasm or of the host, and calls whose types are checked as they are made.

use super::store::{vm_of, vm_of_mut};
use super::{host, trap};
use crate::vm::{self, Handle, HostFunc};
use crate::{AsContext, AsContextMut, Caller, FuncType, IntoFunc, Result, TypedFunc, Val, WasmParams, WasmResults};
use crate::{ensure, exec};
use smallvec::{SmallVec, smallvec};
use std::sync::Arc;
use wager_compiler::abi::FuncRecord;
use wager_compiler::module::Signature;

/// A function in a store.
#[derive(Clone, Copy, Debug)]
pub struct Func(pub(crate) Handle<FuncRecord>);

impl Func {
    /// Makes a host function of a type that is known only at run time. `func` must set each result to a value of its type.
    ///
    /// # Panics
    /// If the type is of another engine.
    pub fn new<T: 'static>(
        mut store: impl AsContextMut<Data = T>,
        ty: FuncType,
        func: impl Fn(Caller<'_, T>, &[Val], &mut [Val]) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let store = vm_of_mut(&mut store);
        // SAFETY: the function is made for the store's engine and data.
        let added = host::untyped(&store.engine, ty, func).and_then(|func| unsafe { Self::add(store, Arc::new(func)) });
        added.expect("cannot make a host function")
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
        mut store: impl AsContextMut<Data = T>,
        func: impl IntoFunc<T, Params, Results>,
    ) -> Self {
        let store = vm_of_mut(&mut store);
        // SAFETY: the function is made for the store's engine and data.
        let added = func.into_func(&store.engine).and_then(|func| unsafe { Self::add(store, Arc::new(func)) });
        added.expect("cannot make a host function")
    }

    /// # Safety
    /// The function must have been made for the store's engine and type of data.
    pub(super) unsafe fn add(store: &mut vm::Store, func: Arc<HostFunc>) -> Result<Self> {
        // SAFETY: the caller's promise.
        let mut records = unsafe { store.add_host_funcs([func].into())? };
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
        self.call_in(vm_of_mut(&mut store), params, results)
    }

    pub(super) fn call_in(self, store: &mut vm::Store, params: &[Val], results: &mut [Val]) -> Result<()> {
        let def = store.type_def(store.get(self.0).type_id);
        ensure!(
            results.len() == def.results().len(),
            "expected {} results, got {}",
            def.results().len(),
            results.len()
        );
        let mut slots: SmallVec<[u64; 16]> = smallvec![0; 2 * def.params().len().max(results.len()).max(4)];
        Val::write_all(store, "argument", params, def.params(), &mut slots)?;
        // SAFETY: the function is the store's, the arguments were checked, and the call leaves results of its type.
        unsafe {
            call_raw(store, self, exec::signature(self.0.pointer()), &mut slots)?;
            results.iter_mut().zip(Val::read_all(store, def.results(), &slots)).for_each(|(out, value)| *out = value);
        }
        Ok(())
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

/// # Safety
/// The function must be the store's, and `signature` its own. `slots` must hold its arguments, have room for its
/// results, and number at least eight.
#[inline(always)]
pub(super) unsafe fn call_raw(
    store: &mut vm::Store,
    func: Func,
    signature: &Signature,
    slots: &mut [u64],
) -> Result<()> {
    ensure_can_finish(store)?;
    // SAFETY: the caller's promise; the store is lent to the code for the time of the call.
    unsafe { exec::call(store, func.0.pointer(), signature, slots) }.map_err(|failure| trap::call_error(store, failure))
}

/// Refuses a blocking call in a store that may have to wait for a future.
#[inline(always)]
pub(super) fn ensure_can_finish(store: &vm::Store) -> Result<()> {
    ensure!(
        !store.requires_async || exec::is_called_from_future(store),
        "this store has an async host function, limiter or yield, so it requires that `*_async` functions are used"
    );
    Ok(())
}
