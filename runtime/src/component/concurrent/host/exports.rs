//! Calls from the host that run as tasks.

use super::accessor::AsAccessor;
use crate::api::{ensure_can_finish, vm_of_mut};
use crate::component::abi::{Context, Place};
use crate::component::concurrent::calls::{self, Callee, Caller, Lowerer, Passer};
use crate::component::concurrent::event_loop::run_until;
use crate::component::func::Lifted;
use crate::component::instance::Status;
use crate::component::state::State;
use crate::component::{ComponentNamedList, Func, Lift, Lower, TypedFunc, Val};
use crate::error::Context as _;
use crate::{AsContextMut, Result, Trap, ensure, vm};
use futures_channel::oneshot::{self, Receiver};
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;

/// The sender of a call's results is dropped only with its instance's tasks.
const ENDED: &str = "the instance has failed in another call";

trait Lifter<R>: FnOnce(&mut Context<'_>, Place<'_>) -> Result<R> + Send + Sync + 'static {}

impl<R, F: FnOnce(&mut Context<'_>, Place<'_>) -> Result<R> + Send + Sync + 'static> Lifter<R> for F {}

fn add_call<R: Send + 'static>(
    store: &mut vm::Store,
    func: Arc<Lifted>,
    arguments: Option<Passer>,
    lift: impl Lifter<R>,
) -> Result<(u32, Receiver<R>)> {
    let (sender, receiver) = oneshot::channel();
    let results: Passer = Box::new(move |cx, place| lift(cx, place).map(|results| _ = sender.send(results)));
    let id = calls::add(store, func.side.member.root, Caller::Host { arguments, results }, Callee::Guest(func))?;
    Ok((id, receiver))
}

/// Makes a call, and runs the event loop for as long as that has no results.
pub fn call_and_wait<R: Send + 'static>(
    store: &mut vm::Store,
    func: Arc<Lifted>,
    lower: Lowerer<'_>,
    lift: impl FnOnce(&mut Context<'_>, Place<'_>) -> Result<R> + Send + Sync + 'static,
) -> Result<R> {
    wait_for_admission(store, &func)?;
    let root = func.side.member.root;
    let mut receiver = State::enter(store, root, |store| {
        let (id, receiver) = add_call(store, func, None, lift)?;
        calls::start(store, id, Some(lower)).map(|()| receiver)
    })?;
    match receiver.try_recv() {
        Ok(Some(results)) => Ok(results),
        _ => run_until(store, Some(root), |_, cx| Pin::new(&mut receiver).poll(cx))?.ok().context(ENDED),
    }
}

fn wait_for_admission(store: &mut vm::Store, func: &Lifted) -> Result<()> {
    ensure_can_finish(store)?;
    let root = func.side.member.root;
    let may_try = |state: &mut State| state.instance(root).status != Status::Idle || state.admits(func);
    if may_try(State::of(store)) {
        return Ok(());
    }
    run_until(store, Some(root), |store, cx| {
        let state = State::of(store);
        if may_try(state) {
            return Poll::Ready(());
        }
        state.scheduler.watch(cx.waker());
        Poll::Pending
    })
}

fn queue_call<R: Send + 'static>(
    store: &mut vm::Store,
    func: Arc<Lifted>,
    arguments: Passer,
    lift: impl Lifter<R>,
) -> Result<Receiver<R>> {
    let member = func.side.member;
    ensure!(State::of(store).instance(member.root).status != Status::Failed, Trap::CannotEnterComponent);
    let (id, receiver) = add_call(store, func, Some(arguments), lift)?;
    State::of(store).defer(id, member);
    Ok(receiver)
}

/// A call that [`Func::start_call_concurrent`] has queued.
pub struct FuncCallConcurrent<'a, T> {
    receiver: Receiver<Vec<Val>>,
    results: &'a mut [Val],
    data: PhantomData<fn(T)>,
}

impl Func {
    /// Calls the function from within the store's event loop, beside any other calls. Dropping the future does not
    /// cancel the call.
    ///
    /// # Errors
    /// If the arguments do not fit its type, or the instance has failed. A trap ends the event loop itself.
    pub async fn call_concurrent(self, accessor: impl AsAccessor, params: &[Val], results: &mut [Val]) -> Result<()> {
        let call = accessor.as_accessor().with(|store| self.start_call_concurrent(store, params, results))?;
        self.finish_call_concurrent(accessor, call).await
    }

    /// The first half of that, which needs no event loop yet.
    pub fn start_call_concurrent<'a, T: 'static>(
        self,
        mut store: impl AsContextMut<Data = T>,
        params: &'a [Val],
        results: &'a mut [Val],
    ) -> Result<FuncCallConcurrent<'a, T>> {
        let store = vm_of_mut(&mut store);
        let func = self.checked(store, params, results)?;
        let params = params.to_vec();
        let arguments: Passer = Box::new(move |cx, place| Val::lower_fields(&params, cx, place));
        Ok(FuncCallConcurrent {
            receiver: queue_call(store, func, arguments, Val::lift_fields)?,
            results,
            data: PhantomData,
        })
    }

    /// The second half.
    pub async fn finish_call_concurrent<T>(
        self,
        _: impl AsAccessor<Data = T>,
        call: FuncCallConcurrent<'_, T>,
    ) -> Result<()> {
        let values = call.receiver.await.ok().context(ENDED)?;
        call.results.iter_mut().zip(values).for_each(|(result, value)| *result = value);
        Ok(())
    }
}

/// A call that [`TypedFunc::start_call_concurrent`] has queued.
pub struct TypedFuncCallConcurrent<T, P, R>(Receiver<R>, PhantomData<fn(T, P)>);

impl<Params: ComponentNamedList + Lower + 'static, Return: ComponentNamedList + Lift> TypedFunc<Params, Return> {
    /// As [`Func::call_concurrent`].
    pub async fn call_concurrent(self, accessor: impl AsAccessor, params: Params) -> Result<Return> {
        let call = accessor.as_accessor().with(|store| self.start_call_concurrent(store, params))?;
        self.finish_call_concurrent(accessor, call).await
    }

    /// As [`Func::start_call_concurrent`].
    pub fn start_call_concurrent<T: 'static>(
        self,
        mut store: impl AsContextMut<Data = T>,
        params: Params,
    ) -> Result<TypedFuncCallConcurrent<T, Params, Return>> {
        let store = vm_of_mut(&mut store);
        let func = self.func().lifted(store).clone();
        let arguments: Passer = Box::new(move |cx, place| params.lower(cx, place));
        Ok(TypedFuncCallConcurrent(queue_call(store, func, arguments, Return::lift)?, PhantomData))
    }

    /// As [`Func::finish_call_concurrent`].
    pub async fn finish_call_concurrent<T>(
        self,
        _: impl AsAccessor<Data = T>,
        call: TypedFuncCallConcurrent<T, Params, Return>,
    ) -> Result<Return> {
        call.0.await.ok().context(ENDED)
    }
}
