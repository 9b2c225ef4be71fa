//! The async API of components. As for core modules, each function runs its blocking counterpart on a fiber.

use super::concurrent::block_thread;
use super::types::ComponentFunc;
use super::{Component, ComponentNamedList, Func, Instance, InstancePre, Lift, Linker, LinkerInstance, Lower};
use super::{ResourceAny, ResourceType, TypedFunc, Val};
use crate::api::{Pending, on_fiber, vm_of, wait_for};
use crate::exec::{StoreKey, try_block_for_guest};
use crate::{AsContextMut, Result, StoreContextMut};

impl Func {
    /// Like [`call`](Self::call), where the guest may wait for a future or yield.
    pub async fn call_async(&self, mut store: impl AsContextMut, params: &[Val], results: &mut [Val]) -> Result<()> {
        on_fiber(store.as_context_mut(), |store| self.call(store, params, results)).await
    }

    /// As [`post_return`](Self::post_return).
    pub async fn post_return_async(&self, store: impl AsContextMut) -> Result<()> {
        self.post_return(store)
    }
}

impl<Params: ComponentNamedList + Lower, Return: ComponentNamedList + Lift> TypedFunc<Params, Return> {
    /// Like [`call`](Self::call), where the guest may wait for a future or yield.
    pub async fn call_async(&self, mut store: impl AsContextMut, params: Params) -> Result<Return> {
        on_fiber(store.as_context_mut(), |store| self.call(store, params)).await
    }

    /// As [`post_return`](Self::post_return).
    pub async fn post_return_async(&self, store: impl AsContextMut) -> Result<()> {
        self.post_return(store)
    }
}

impl ResourceAny {
    /// Like [`resource_drop`](Self::resource_drop), where the destructor may wait for a future or yield.
    pub async fn resource_drop_async(self, mut store: impl AsContextMut) -> Result<()> {
        on_fiber(store.as_context_mut(), |store| self.resource_drop(store)).await
    }
}

impl<T: 'static> InstancePre<T> {
    /// Like [`instantiate`](Self::instantiate), where a start function or the limiter may wait for a future.
    pub async fn instantiate_async(&self, mut store: impl AsContextMut<Data = T>) -> Result<Instance> {
        on_fiber(store.as_context_mut(), |store| self.instantiate(store)).await
    }
}

impl<T: 'static> Linker<T> {
    /// Like [`instantiate`](Self::instantiate), where a start function or the limiter may wait for a future.
    pub async fn instantiate_async(
        &self,
        store: impl AsContextMut<Data = T>,
        component: &Component,
    ) -> Result<Instance> {
        self.instantiate_pre(component)?.instantiate_async(store).await
    }
}

impl<T: 'static> LinkerInstance<'_, T> {
    /// Like [`func_wrap`](Self::func_wrap), for a closure that gives a future. A store whose component imports it takes
    /// only async calls.
    pub fn func_wrap_async<Params, Return, F>(&mut self, name: &str, f: F) -> Result<()>
    where
        F: Fn(StoreContextMut<'_, T>, Params) -> Pending<'_, Result<Return>> + Send + Sync + 'static,
        Params: ComponentNamedList + Lift + 'static,
        Return: ComponentNamedList + Lower + 'static,
    {
        self.define_typed(name, true, move |store, params| wait_for(StoreKey::of(vm_of(&store)), f(store, params))?)
    }

    /// Like [`func_wrap_async`](Self::func_wrap_async), but the store can still make blocking calls. An async call is
    /// suspended while the future is pending, and a blocking one parks its thread.
    pub fn func_wrap_waiting<Params, Return, F>(&mut self, name: &str, f: F) -> Result<()>
    where
        F: Fn(StoreContextMut<'_, T>, Params) -> Pending<'_, Result<Return>> + Send + Sync + 'static,
        Params: ComponentNamedList + Lift + 'static,
        Return: ComponentNamedList + Lower + 'static,
    {
        self.define_typed(name, false, move |store, params| {
            let key = StoreKey::of(vm_of(&store));
            let mut future = Box::into_pin(f(store, params));
            try_block_for_guest(key, &mut future).unwrap_or_else(|| Ok(block_thread(future)))?
        })
    }

    /// Like [`func_new`](Self::func_new), for a closure that gives a future.
    pub fn func_new_async<F>(&mut self, name: &str, func: F) -> Result<()>
    where
        F: for<'a> Fn(StoreContextMut<'a, T>, ComponentFunc, &'a [Val], &'a mut [Val]) -> Pending<'a, Result<()>>,
        F: Send + Sync + 'static,
    {
        self.define_dynamic(name, true, move |mut store, ty, params, results| {
            wait_for(StoreKey::of(vm_of(&store)), func(store.as_context_mut(), ty, params, results))?
        })
    }

    /// Like [`resource`](Self::resource), for a destructor that gives a future.
    pub fn resource_async<F>(&mut self, name: &str, ty: ResourceType, dtor: F) -> Result<()>
    where
        F: Fn(StoreContextMut<'_, T>, u32) -> Pending<'_, Result<()>> + Send + Sync + 'static,
    {
        self.define_resource(name, ty, true, move |store, rep| wait_for(StoreKey::of(vm_of(&store)), dtor(store, rep))?)
    }
}
