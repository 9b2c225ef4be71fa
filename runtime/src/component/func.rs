//! Calls from the host to the functions of components.

use super::abi::{Context, Endpoint, Expected, FuncTy, Place};
use super::concurrent;
use super::load::MemberPlan;
use super::state::{State, call_guest};
use super::types::ComponentFunc;
use super::{ComponentNamedList, ComponentType, Instance, Lift, Lower, ResourceType, Val};
use crate::api::{NumericFunc, NumericSlots, vm_of, vm_of_mut};
use crate::error::Context as _;
use crate::{AsContext, AsContextMut, Result, ensure, vm};
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

/// A function that an instance has lifted.
pub(super) struct Lifted {
    pub ty: Arc<FuncTy>,
    pub core: NumericFunc,
    pub side: Endpoint,
    pub post_return: Option<NumericFunc>,
    /// Whether it is lifted as `async`, and so gives its results to `task.return`.
    pub is_async: bool,
    pub callback: Option<NumericFunc>,
    pub member: MemberPlan,
}

impl Lifted {
    #[inline]
    fn call<R: Send + 'static>(
        self: Arc<Self>,
        store: &mut vm::Store,
        lower: impl Fn(&mut Context<'_>, Place<'_>) -> Result<()>,
        lift: impl FnOnce(&mut Context<'_>, Place<'_>) -> Result<R> + Send + Sync + 'static,
    ) -> Result<R> {
        if self.ty.is_async || self.member.has_threads {
            return concurrent::call_and_wait(store, self, &lower, lift);
        }
        State::enter(store, self.side.member.root, |store| {
            if self.ty.params.has_borrows {
                State::of(store).scopes.open();
            }
            let mut slots = NumericSlots::default();
            let cx = &mut Context::lowering(store, &self.side, &mut slots);
            let place = cx.outgoing_params(&self.ty.params)?;
            lower(cx, place)?;
            if self.side.has_context {
                State::replace_context(store, self.side.member, [0; 2]);
            }
            call_guest(store, self.core, &mut slots)?;

            let cx = &mut Context::lifting(store, &self.side, &slots);
            let place = cx.incoming_results(&self.ty.results)?;
            let results = lift(cx, place)?;
            finish_call(store, &self.ty, self.post_return, slots[0])?;
            Ok(results)
        })
    }
}

/// Ends a call whose results have been lifted. `result` is what the core function returned.
#[inline]
pub(super) fn finish_call(
    store: &mut vm::Store,
    ty: &FuncTy,
    post_return: Option<NumericFunc>,
    result: u64,
) -> Result<()> {
    if ty.params.has_borrows {
        State::of(store).close_scope()?;
    }
    let Some(post_return) = post_return else { return Ok(()) };
    let mut slots = NumericSlots::default();
    slots[0] = result;
    State::call_confined(store, post_return, &mut slots)
}

pub(super) fn typecheck<Params: ComponentType, Results: ComponentType>(
    ty: &FuncTy,
    resources: &[ResourceType],
) -> Result<()> {
    Params::typecheck(Expected { ty: &ty.params, resources })
        .with_context(|| format!("type mismatch with the parameters of `{ty}`"))?;
    Results::typecheck(Expected { ty: &ty.results, resources })
        .with_context(|| format!("type mismatch with the results of `{ty}`"))
}

/// A function that an [`Instance`] exports.
#[derive(Clone, Copy, Debug)]
pub struct Func {
    pub(super) instance: Instance,
    pub(super) index: u32,
}

impl Func {
    #[inline]
    pub(super) fn lifted(self, store: &vm::Store) -> &Arc<Lifted> {
        &self.instance.data(store).funcs[self.index as usize]
    }

    /// The function's type.
    pub fn ty(&self, store: impl AsContext) -> ComponentFunc {
        let store = vm_of(&store);
        ComponentFunc::new(&self.lifted(store).ty, &self.instance.data(store).resource_types)
    }

    /// Checks the function's type once, for calls that are faster and take Rust's own types.
    pub fn typed<Params: ComponentNamedList + Lower, Return: ComponentNamedList + Lift>(
        &self,
        store: impl AsContext,
    ) -> Result<TypedFunc<Params, Return>> {
        let store = vm_of(&store);
        typecheck::<Params, Return>(&self.lifted(store).ty, &self.instance.data(store).resource_types)?;
        Ok(TypedFunc(*self, PhantomData))
    }

    /// Calls the function and then its post-return function, and overwrites `results`. If it is `async`, this runs the
    /// store's tasks until it has given its results.
    ///
    /// # Errors
    /// If the arguments or the number of results do not fit its type, which leaves the instance as it was. Otherwise as
    /// for a [core function](crate::Func::call), and the instance cannot be entered again. Nor can it be while one of
    /// its calls is in progress.
    pub fn call(&self, mut store: impl AsContextMut, params: &[Val], results: &mut [Val]) -> Result<()> {
        let store = vm_of_mut(&mut store);
        let func = self.checked(store, params, results)?;
        let values = func.call(store, |cx, place| Val::lower_fields(params, cx, place), Val::lift_fields)?;
        results.iter_mut().zip(values).for_each(|(result, value)| *result = value);
        Ok(())
    }

    pub(super) fn checked(self, store: &mut vm::Store, params: &[Val], results: &[Val]) -> Result<Arc<Lifted>> {
        let func = self.lifted(store).clone();
        let count = func.ty.results.members.len();
        ensure!(results.len() == count, "expected {count} results, got {}", results.len());
        let resources = self.instance.data(store).resource_types.clone();
        Val::check_fields(params.iter(), store, &func.ty.params, &resources)
            .with_context(|| format!("bad arguments for `{}`", func.ty))?;
        Ok(func)
    }

    /// Does nothing, as in Wasmtime: a call runs the post-return function itself.
    pub fn post_return(&self, _store: impl AsContextMut) -> Result<()> {
        Ok(())
    }
}

/// A [`Func`] whose type has been checked against Rust's. Its parameters and its results are each a tuple.
// Covariant in its parameters, since a call only copies them: one that takes `&'static str` takes any `&str`.
pub struct TypedFunc<Params, Return>(Func, PhantomData<(Params, Return)>);

impl<Params: ComponentNamedList + Lower, Return: ComponentNamedList + Lift> TypedFunc<Params, Return> {
    /// The function.
    pub fn func(&self) -> &Func {
        &self.0
    }

    /// Calls the function, and then its post-return function.
    ///
    /// # Errors
    /// As for [`Func::call`].
    pub fn call(&self, mut store: impl AsContextMut, params: Params) -> Result<Return> {
        let store = vm_of_mut(&mut store);
        self.0.lifted(store).clone().call(store, |cx, place| params.lower(cx, place), Return::lift)
    }

    /// As [`Func::post_return`].
    pub fn post_return(&self, store: impl AsContextMut) -> Result<()> {
        self.0.post_return(store)
    }
}

impl<Params, Return> Clone for TypedFunc<Params, Return> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<Params, Return> Copy for TypedFunc<Params, Return> {}

impl<Params, Return> fmt::Debug for TypedFunc<Params, Return> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TypedFunc").field(&self.0).finish()
    }
}
