//! The async API. Each function runs its blocking counterpart on a fiber, which is suspended while the guest waits.
//!
//! The futures are `Send` and need no particular executor. Dropping one unwinds its call, and the store still works.

use super::crossing::{typed_host_func, untyped_host_func};
use super::host::Closure;
use super::linker::is_command;
use super::store::{vm_of, vm_of_mut};
use super::trap;
use crate::exec::{self, StoreKey};
use crate::vm::{HostFunc, Resource};
use crate::{
    ArrayRef, ArrayRefPre, AsContextMut, Caller, Engine, ExnRef, ExnRefPre, Extern, ExternRef, Func, FuncType,
    Instance, InstancePre, Linker, Memory, MemoryType, Module, Ref, Result, Rooted, StoreContextMut, StructRef,
    StructRefPre, Table, TableType, Tag, TypedFunc, Val, WasmParams, WasmResults, WasmRet,
};
use std::any::Any;
use std::sync::Arc;

/// What an async host function returns.
pub(crate) type Pending<'a, R> = Box<dyn Future<Output = R> + Send + 'a>;

/// The parameters of an async host function: a tuple of up to 17 [`WasmTy`](crate::WasmTy)s, or one alone.
pub trait WasmTyList: WasmParams {}

impl<T: WasmParams> WasmTyList for T {}

/// Runs `work` on a fiber. It may wait for the store's limiter, and a guest that it calls for anything.
pub(crate) async fn on_fiber<T: 'static, R>(
    mut store: StoreContextMut<'_, T>,
    work: impl FnOnce(StoreContextMut<'_, T>) -> Result<R>,
) -> Result<R> {
    let key = StoreKey::of(vm_of(&store));
    let sizes = vm_of(&store).stack_sizes;
    let outcome = exec::on_fiber(key, sizes, || work(store.as_context_mut())).await;
    outcome.unwrap_or_else(|unwind| Err(trap::into_error(vm_of_mut(&mut store), unwind)))
}

/// The same for work that may call a guest. If it does, the fiber counts against the engine's pool.
async fn on_guest_fiber<T: 'static, R>(
    store: StoreContextMut<'_, T>,
    calls_guest: bool,
    work: impl FnOnce(StoreContextMut<'_, T>) -> Result<R>,
) -> Result<R> {
    let _lease = store.engine().lease(Resource::Stacks, calls_guest.into())?;
    on_fiber(store, work).await
}

fn has_start(module: &Module) -> bool {
    module.vm().info().start.is_some()
}

/// Defines the async twins of functions that take a store first.
macro_rules! twins {
    ($($ty:ty { $(fn $twin:ident = $name:ident($(&$this:ident;)? $($arg:ident: $arg_ty:ty),*) -> $result:ty;)* })*) => {$(
        impl $ty {$(
            #[doc = concat!("Like [`", stringify!($name), "`](Self::", stringify!($name), "), where the guest or the limiter may wait for a future.")]
            pub async fn $twin($(&$this,)? mut store: impl AsContextMut, $($arg: $arg_ty),*) -> Result<$result> {
                on_fiber(store.as_context_mut(), |store| Self::$name($($this,)? store, $($arg),*)).await
            }
        )*}
    )*};
}

twins! {
    Memory {
        fn new_async = new(ty: MemoryType) -> Self;
        fn grow_async = grow(&self; delta: u64) -> u64;
    }
    Table {
        fn new_async = new(ty: TableType, init: Ref) -> Self;
        fn grow_async = grow(&self; delta: u64, init: Ref) -> u64;
    }
    StructRef {
        fn new_async = new(allocator: &StructRefPre, fields: &[Val]) -> Rooted<Self>;
    }
    ArrayRef {
        fn new_async = new(allocator: &ArrayRefPre, elem: &Val, len: u32) -> Rooted<Self>;
        fn new_fixed_async = new_fixed(allocator: &ArrayRefPre, elems: &[Val]) -> Rooted<Self>;
        fn new_from_i8_slice_async = new_from_i8_slice(allocator: &ArrayRefPre, elems: &[u8]) -> Rooted<Self>;
    }
    ExnRef {
        fn new_async = new(allocator: &ExnRefPre, tag: &Tag, fields: &[Val]) -> Rooted<Self>;
    }
}

impl Func {
    /// Like [`call`](Self::call), where the guest may wait for a future or yield.
    pub async fn call_async(&self, mut store: impl AsContextMut, params: &[Val], results: &mut [Val]) -> Result<()> {
        on_guest_fiber(store.as_context_mut(), true, |store| self.call(store, params, results)).await
    }
}

impl Instance {
    /// Like [`new`](Self::new), where the start function or the limiter may wait for a future.
    pub async fn new_async(mut store: impl AsContextMut, module: &Module, imports: &[Extern]) -> Result<Self> {
        on_guest_fiber(store.as_context_mut(), has_start(module), |store| Self::new(store, module, imports)).await
    }
}

impl ExternRef {
    /// Like [`new`](Self::new), where the limiter may wait for a future.
    pub async fn new_async<T: Any + Send + Sync>(mut store: impl AsContextMut, value: T) -> Result<Rooted<Self>> {
        on_fiber(store.as_context_mut(), |store| Self::new(store, value)).await
    }
}

impl<Params: WasmParams, Results: WasmResults> TypedFunc<Params, Results> {
    /// Like [`call`](Self::call), where the guest may wait for a future or yield.
    ///
    /// ```
    /// # use wager::*;
    /// async fn ask(engine: &Engine) -> Result<i32> {
    ///     let module = Module::new(
    ///         engine,
    ///         r#"(module (import "host" "fetch" (func $fetch (param i32) (result i32)))
    ///              (func (export "ask") (result i32) (call $fetch (i32.const 20))))"#,
    ///     )?;
    ///     let mut linker = Linker::new(engine);
    ///     linker.func_wrap_async("host", "fetch", |_: Caller<'_, ()>, (key,): (i32,)| Box::new(async move { key + 22 }))?;
    ///     let mut store = Store::new(engine, ());
    ///     let instance = linker.instantiate_async(&mut store, &module).await?;
    ///     instance.get_typed_func::<(), i32>(&mut store, "ask")?.call_async(&mut store, ()).await
    /// }
    /// # let engine = Engine::default();
    /// # let mut context = std::task::Context::from_waker(std::task::Waker::noop());
    /// # assert!(matches!(std::pin::pin!(ask(&engine)).poll(&mut context), std::task::Poll::Ready(Ok(42))));
    /// ```
    pub async fn call_async(&self, mut store: impl AsContextMut, params: Params) -> Result<Results> {
        on_guest_fiber(store.as_context_mut(), true, |store| self.call(store, params)).await
    }
}

impl<T: 'static> InstancePre<T> {
    /// Like [`instantiate`](Self::instantiate), where the start function or the limiter may wait for a future.
    pub async fn instantiate_async(&self, mut store: impl AsContextMut<Data = T>) -> Result<Instance> {
        on_guest_fiber(store.as_context_mut(), has_start(self.module()), |store| self.instantiate(store)).await
    }
}

pub(crate) fn wait_for<R>(store: StoreKey, future: Pending<'_, R>) -> Result<R> {
    exec::block_for_guest(store, "an async host function", Box::into_pin(future))
}

fn mark_async(mut func: HostFunc) -> HostFunc {
    func.is_async = true;
    func
}

/// An async closure with Rust's types, as a host function that waits for its future.
struct Typed<F>(F);

impl<T: 'static, F, P: WasmTyList, R: WasmRet> Closure<T, P, R> for Typed<F>
where
    F: for<'a> Fn(Caller<'a, T>, P) -> Pending<'a, R> + Send + Sync + 'static,
{
    fn into_func(self, engine: &Engine) -> Result<HostFunc> {
        let wait =
            move |caller: Caller<'_, T>, params| wait_for(StoreKey::of(vm_of(&caller)), (self.0)(caller, params));
        typed_host_func(engine, wait).map(mark_async)
    }
}

/// The same for one that takes [`Val`]s.
struct Untyped<F>(FuncType, F);

impl<T: 'static, F> Closure<T, (), ()> for Untyped<F>
where
    F: for<'a> Fn(Caller<'a, T>, &'a [Val], &'a mut [Val]) -> Pending<'a, Result<()>> + Send + Sync + 'static,
{
    fn into_func(self, engine: &Engine) -> Result<HostFunc> {
        let Self(ty, func) = self;
        let wait = move |mut caller: Caller<'_, T>, params: &[Val], results: &mut [Val]| {
            wait_for(StoreKey::of(vm_of(&caller)), func(caller.reborrow(), params, results))?
        };
        untyped_host_func(engine, ty, wait).map(mark_async)
    }
}

impl Func {
    /// Like [`new`](Self::new), for a closure that gives a future. The store then takes only async calls.
    pub fn new_async<T: 'static, F>(store: impl AsContextMut<Data = T>, ty: FuncType, func: F) -> Self
    where
        F: for<'a> Fn(Caller<'a, T>, &'a [Val], &'a mut [Val]) -> Pending<'a, Result<()>> + Send + Sync + 'static,
    {
        Self::wrap(store, Untyped(ty, func))
    }

    /// Like [`wrap`](Self::wrap), for a closure that takes a [`Caller`] and a tuple, and gives a future. The store then
    /// takes only async calls.
    pub fn wrap_async<T: 'static, F, P: WasmTyList, R: WasmRet>(store: impl AsContextMut<Data = T>, func: F) -> Self
    where
        F: for<'a> Fn(Caller<'a, T>, P) -> Pending<'a, R> + Send + Sync + 'static,
    {
        Self::wrap(store, Typed(func))
    }
}

impl<T: 'static> Linker<T> {
    /// Like [`func_new`](Self::func_new), for a closure as [`Func::new_async`] takes.
    pub fn func_new_async<F>(&mut self, module: &str, name: &str, ty: FuncType, func: F) -> Result<&mut Self>
    where
        F: for<'a> Fn(Caller<'a, T>, &'a [Val], &'a mut [Val]) -> Pending<'a, Result<()>> + Send + Sync + 'static,
    {
        self.func_wrap(module, name, Untyped(ty, func))
    }

    /// Like [`func_wrap`](Self::func_wrap), for a closure as [`Func::wrap_async`] takes.
    pub fn func_wrap_async<F, Params: WasmTyList, Args: WasmRet>(
        &mut self,
        module: &str,
        name: &str,
        func: F,
    ) -> Result<&mut Self>
    where
        F: for<'a> Fn(Caller<'a, T>, Params) -> Pending<'a, Args> + Send + Sync + 'static,
    {
        self.func_wrap(module, name, Typed(func))
    }

    /// Like [`instantiate`](Self::instantiate), where the start function or the limiter may wait for a future.
    pub async fn instantiate_async(&self, mut store: impl AsContextMut<Data = T>, module: &Module) -> Result<Instance> {
        on_guest_fiber(store.as_context_mut(), has_start(module), |store| self.instantiate(store, module)).await
    }

    /// Like [`module`](Self::module), where the guest or the limiter may wait for a future. A command's functions are
    /// then async host functions.
    pub async fn module_async(
        &mut self,
        mut store: impl AsContextMut<Data = T>,
        module_name: &str,
        module: &Module,
    ) -> Result<&mut Self>
    where
        T: Send,
    {
        if is_command(module) {
            for (func, ty) in self.command_funcs(&store, module)? {
                let func = Arc::new(func);
                self.func_new_async(module_name, &func.name.clone(), ty, move |mut caller, params, results| {
                    let func = func.clone();
                    Box::new(async move {
                        let instance = func.command.instantiate_async(&mut caller).await?;
                        func.of(&mut caller, instance).call_async(&mut caller, params, results).await
                    })
                })?;
            }
            return Ok(self);
        }
        on_guest_fiber(
            store.as_context_mut(),
            has_start(module) || module.get_export("_initialize").is_some(),
            |store| self.module(store, module_name, module).map(drop),
        )
        .await?;
        Ok(self)
    }
}
