//! Host functions that are futures in the event loop, so that the guest's other tasks go on while they wait.

use super::accessor::Accessor;
use crate::api::{vm_of, vm_of_mut};
use crate::component::abi::{Context, FuncTy, Place};
use crate::component::concurrent::calls::{self, Callee, Passer};
use crate::component::concurrent::event_loop::{self, HostFuture, HostWork};
use crate::component::concurrent::scheduler;
use crate::component::link::{HostFunction, Lowering};
use crate::component::state::State;
use crate::component::types::ComponentFunc;
use crate::component::{ComponentNamedList, Lift, LinkerInstance, Lower, ResourceType, Val, func};
use crate::error::Context as _;
use crate::{Result, StoreContextMut, ensure, exec, vm};
use std::pin::Pin;
use std::sync::Arc;

type Pending<'a, R> = Pin<Box<dyn Future<Output = Result<R>> + Send + 'a>>;

/// Lifts a call's arguments, and makes its future.
type Starter<'a> = &'a (dyn Fn(&mut Context<'_>, Place<'_>) -> Result<HostFuture<Passer>> + Sync);

fn call_host(store: &mut vm::Store, lowering: &Arc<Lowering>, slots: &mut [u64], start: Starter<'_>) -> Result<()> {
    exec::as_runtime(store, |store| {
        let caller = calls::guest_caller(store, lowering, slots)?;
        let root = lowering.side.member.root;
        let future = lowering.lift_params(store, slots, start)?;
        let task = scheduler(store).host_tasks.next_index();
        let id = calls::add(store, root, caller, Callee::Host(task))?;
        if lowering.ty.params.has_borrows {
            let state = State::of(store);
            state.scheduler.calls[id].scope = state.scopes.detach();
        }
        event_loop::add_task(store, Some(root), HostWork::Call(id, future))?;
        event_loop::poll_task(store, task)?;
        calls::return_to_guest(store, id, lowering, slots)
    })
}

fn ensure_async(ty: &FuncTy) -> Result<()> {
    ensure!(ty.is_async, "type mismatch: `{ty}` is not async, so it cannot be a concurrent function");
    Ok(())
}

impl<T: 'static> LinkerInstance<'_, T> {
    /// Defines an `async` function whose future runs in the store's event loop. If the guest cancels the call, the
    /// future is dropped.
    pub fn func_wrap_concurrent<Params, Return, F>(&mut self, name: &str, f: F) -> Result<()>
    where
        F: Fn(&Accessor<T>, Params) -> Pending<'_, Return> + Send + Sync + 'static,
        Params: ComponentNamedList + Lift + 'static,
        Return: ComponentNamedList + Lower + 'static,
    {
        let f = Arc::new(f);
        let body = move |mut store: StoreContextMut<'_, T>, lowering: &Arc<Lowering>, slots: &mut [u64]| {
            call_host(vm_of_mut(&mut store), lowering, slots, &|cx, place| {
                let params = Params::lift(cx, place)?;
                let (f, accessor) = (f.clone(), Accessor::new(cx.store.id));
                Ok(Box::pin(async move {
                    let results = f(&accessor, params).await?;
                    Ok(Box::new(move |cx: &mut Context<'_>, place: Place<'_>| results.lower(cx, place)) as Passer)
                }))
            })
        };
        let typecheck =
            |ty: &_, resources: &_| ensure_async(ty).and_then(|()| func::typecheck::<Params, Return>(ty, resources));
        self.define(name, HostFunction { typecheck, body: Box::new(body), is_async: false })
    }

    /// The same for one of whatever type it is imported with, as for [`func_new`](Self::func_new).
    pub fn func_new_concurrent<F>(&mut self, name: &str, f: F) -> Result<()>
    where
        F: for<'a> Fn(&'a Accessor<T>, ComponentFunc, &'a [Val], &'a mut [Val]) -> Pending<'a, ()>,
        F: Send + Sync + 'static,
    {
        let f = Arc::new(f);
        let body = move |mut store: StoreContextMut<'_, T>, lowering: &Arc<Lowering>, slots: &mut [u64]| {
            call_host(vm_of_mut(&mut store), lowering, slots, &|cx, place| {
                let params = Val::lift_fields(cx, place)?;
                let resources = State::of(cx.store).instance(lowering.side.member.root).resource_types.clone();
                let (f, accessor, ty) = (f.clone(), Accessor::new(cx.store.id), lowering.ty.clone());
                Ok(Box::pin(async move {
                    let mut results = vec![Val::Tuple(Vec::new()); ty.results.members.len()];
                    f(&accessor, ComponentFunc::new(&ty, &resources), &params, &mut results).await?;
                    Ok(Box::new(move |cx: &mut Context<'_>, place: Place<'_>| {
                        Val::check_fields(results.iter(), cx.store, &ty.results, &resources)
                            .with_context(|| format!("bad result for `{ty}`"))?;
                        Val::lower_fields(&results, cx, place)
                    }) as Passer)
                }))
            })
        };
        self.define(name, HostFunction { typecheck: |ty, _| ensure_async(ty), body: Box::new(body), is_async: false })
    }

    /// Like [`resource`](Self::resource), for a destructor that gives a future. The guest does not wait for it.
    pub fn resource_concurrent<F>(&mut self, name: &str, ty: ResourceType, dtor: F) -> Result<()>
    where
        F: Fn(&Accessor<T>, u32) -> Pending<'_, ()> + Send + Sync + 'static,
    {
        let dtor = Arc::new(dtor);
        self.resource(name, ty, move |mut store, rep| {
            let (dtor, accessor) = (dtor.clone(), Accessor::new(vm_of(&store).id));
            let store = vm_of_mut(&mut store);
            let task = event_loop::add_task(
                store,
                None,
                HostWork::Spawned(Box::pin(async move { dtor(&accessor, rep).await })),
            )?;
            event_loop::poll_task(store, task)
        })
    }
}
