//! Calls from components to the host's functions.

use crate::api::vm_of_mut;
use crate::component::abi::{Context, Endpoint, FuncTy, MAX_FLAT_ASYNC_PARAMS, MAX_FLAT_PARAMS, Place};
use crate::component::concurrent::Stage;
use crate::component::state::State;
use crate::component::types::ComponentFunc;
use crate::component::{Lift, Lower, ResourceType, Val, func};
use crate::error::Context as _;
use crate::{AsContextMut, Result, StoreContextMut, exec, vm};
use std::sync::Arc;

/// A `canon lower` in one instance.
pub struct Lowering {
    pub ty: Arc<FuncTy>,
    pub side: Endpoint,
    pub is_async: bool,
}

impl Lowering {
    #[inline]
    pub fn most_flat_params(&self) -> usize {
        if self.is_async { MAX_FLAT_ASYNC_PARAMS } else { MAX_FLAT_PARAMS }
    }

    /// Opens the call's scope, if it has borrows.
    #[inline]
    pub fn lift_params<P>(
        &self,
        store: &mut vm::Store,
        slots: &[u64],
        lift: impl FnOnce(&mut Context<'_>, Place<'_>) -> Result<P>,
    ) -> Result<P> {
        let state = State::of(store);
        state.ensure_may_leave()?;
        if self.ty.params.has_borrows {
            state.scopes.open();
        }
        let cx = &mut Context::lifting(store, &self.side, slots);
        let place = cx.incoming(&self.ty.params, self.most_flat_params())?;
        lift(cx, place)
    }

    /// Not generic, since each host function would otherwise have a copy.
    fn lower_results(
        &self,
        store: &mut vm::Store,
        slots: &mut [u64],
        lower: &(dyn Fn(&mut Context<'_>, Place<'_>) -> Result<()> + Sync),
    ) -> Result<()> {
        if self.ty.params.has_borrows {
            State::of(store).close_scope()?;
        }
        let pointer = self.ty.result_pointer(slots, self.is_async);
        exec::as_runtime(store, |store| {
            let cx = &mut Context::lowering(store, &self.side, slots);
            let place = cx.outgoing_results(&self.ty.results, pointer)?;
            lower(cx, place)
        })?;
        if self.is_async {
            slots[0] = Stage::Returned as u64;
        }
        Ok(())
    }
}

type Body<T> = dyn Fn(StoreContextMut<'_, T>, &Arc<Lowering>, &mut [u64]) -> Result<()> + Send + Sync;

/// A function that a linker has for components.
pub struct HostFunction<T: 'static> {
    pub typecheck: fn(&FuncTy, &[ResourceType]) -> Result<()>,
    pub body: Box<Body<T>>,
    pub is_async: bool,
}

impl<T> HostFunction<T> {
    pub fn typed<P: Lift, R: Lower>(
        is_async: bool,
        func: impl Fn(StoreContextMut<'_, T>, P) -> Result<R> + Send + Sync + 'static,
    ) -> Self {
        let body = move |mut store: StoreContextMut<'_, T>, lowering: &Arc<Lowering>, slots: &mut [u64]| {
            let params = lowering.lift_params(vm_of_mut(&mut store), slots, P::lift)?;
            let results = func(store.as_context_mut(), params)?;
            lowering.lower_results(vm_of_mut(&mut store), slots, &|cx, place| results.lower(cx, place))
        };
        Self { typecheck: func::typecheck::<P, R>, body: Box::new(body), is_async }
    }

    pub fn dynamic(
        is_async: bool,
        func: impl Fn(StoreContextMut<'_, T>, ComponentFunc, &[Val], &mut [Val]) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let body = move |mut store: StoreContextMut<'_, T>, lowering: &Arc<Lowering>, slots: &mut [u64]| {
            let ty = &lowering.ty;
            let params = lowering.lift_params(vm_of_mut(&mut store), slots, Val::lift_fields)?;
            let resources = State::of(vm_of_mut(&mut store)).instance(lowering.side.member.root).resource_types.clone();
            // No type has the empty tuple as a value, so a result that is not set fails the check.
            let mut results = vec![Val::Tuple(Vec::new()); ty.results.members.len()];
            func(store.as_context_mut(), ComponentFunc::new(ty, &resources), &params, &mut results)?;

            let store = vm_of_mut(&mut store);
            Val::check_fields(results.iter(), store, &ty.results, &resources)
                .with_context(|| format!("bad result for `{ty}`"))?;
            lowering.lower_results(store, slots, &|cx, place| Val::lower_fields(&results, cx, place))
        };
        Self { typecheck: |_, _| Ok(()), body: Box::new(body), is_async }
    }
}
