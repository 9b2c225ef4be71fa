//! The life of an async call: waiting to enter, passing its arguments and its results, cancellation, and its end.

use super::event_loop;
use super::threads::{self, Body, EXIT, Wait};
use super::waitables::{self, Waitable, WaitableId};
use super::{Job, scheduler, scheduler_in_use};
use crate::api::{NumericFunc, NumericSlots};
use crate::component::abi::{Context, Endpoint, FuncTy, MAX_FLAT_PARAMS, MAX_FLAT_RESULTS, Place, Ty};
use crate::component::func::Lifted;
use crate::component::limits::MAX_TASKS;
use crate::component::link::Lowering;
use crate::component::state::{self, Member, State};
use crate::{Result, Trap, ensure, vm};
use smallvec::SmallVec;
use std::sync::Arc;

/// With the numbers that a guest is told.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Starting = 0,
    Started = 1,
    Returned = 2,
    CancelledBeforeStart = 3,
    CancelledBeforeReturn = 4,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cancellation {
    None,
    Pending,
    Delivered,
}

/// Lifts or lowers values of the host's.
pub(super) type Passer = Box<dyn FnOnce(&mut Context<'_>, Place<'_>) -> Result<()> + Send + Sync>;

pub(super) enum Caller {
    /// With its core arguments, which flat results replace.
    Guest(Arc<Lowering>, NumericSlots),
    Host {
        arguments: Option<Passer>,
        results: Passer,
    },
    /// It has no more interest in the call.
    Gone,
}

pub(super) enum Callee {
    Guest(Arc<Lifted>),
    /// With its future's task.
    Host(u32),
}

pub(super) struct Call {
    pub root: u32,
    /// Tells it from a later call that has its number.
    serial: u64,
    caller: Caller,
    pub callee: Callee,
    stage: Stage,
    /// Whether the caller has been told of its end.
    is_reported: bool,
    pub cancellation: Cancellation,
    pub scope: Option<u32>,
    pub threads: SmallVec<[u32; 2]>,
    pub waitable: Waitable,
}

impl Call {
    fn is_resolved(&self) -> bool {
        self.stage >= Stage::Returned
    }

    fn func(&self) -> Option<&Arc<Lifted>> {
        if let Callee::Guest(func) = &self.callee { Some(func) } else { None }
    }

    pub fn callback(&self) -> Option<NumericFunc> {
        self.func()?.callback
    }

    pub fn may_block(&self) -> bool {
        self.is_resolved() || self.func().is_some_and(|func| func.ty.is_async)
    }

    pub fn deliver_cancellation(&mut self) -> bool {
        let is_pending = self.cancellation == Cancellation::Pending;
        if is_pending {
            self.cancellation = Cancellation::Delivered;
        }
        is_pending
    }
}

impl Lifted {
    /// Whether its code takes itself to be the only user of its memory's stack.
    fn is_exclusive(&self) -> bool {
        self.ty.is_async && (!self.is_async || self.callback.is_some())
    }
}

impl State {
    /// Whether back-pressure and the member's other tasks let a call start.
    fn is_open_to(&mut self, func: &Lifted) -> bool {
        let tasks = &self.member(func.side.member).tasks;
        !func.ty.is_async || tasks.backpressure == 0 && !(func.is_exclusive() && tasks.exclusive.is_some())
    }

    /// The same for a new call, which comes after those that wait.
    pub(super) fn admits(&mut self, func: &Lifted) -> bool {
        self.is_open_to(func) && (!func.ty.is_async || self.member(func.side.member).tasks.entering.is_empty())
    }

    pub(super) fn reconsider_admission(&mut self, member: Member) {
        let tasks = &mut self.member(member).tasks;
        if !tasks.entering.is_empty() && !std::mem::replace(&mut tasks.is_admission_queued, true) {
            self.scheduler.queue.push_back(Job::Admit(member));
        }
        self.scheduler.wake_watchers();
    }

    /// Leaves it to the event loop to start the call.
    pub(super) fn defer(&mut self, id: u32, member: Member) {
        self.member(member).tasks.entering.push_back(id);
        self.reconsider_admission(member);
    }

    pub(super) fn change_backpressure(&mut self, member: Member, change: i16) -> Result<()> {
        let backpressure = &mut self.member(member).tasks.backpressure;
        *backpressure = backpressure.checked_add_signed(change).ok_or(Trap::BackpressureOverflow)?;
        if *backpressure == 0 {
            self.reconsider_admission(member);
        }
        Ok(())
    }

    fn resolve(&mut self, id: u32, stage: Stage) {
        let call = &mut self.scheduler.calls[id];
        call.stage = stage;
        if call.cancellation == Cancellation::Pending {
            call.cancellation = Cancellation::Delivered;
        }
        match call.caller {
            Caller::Guest(..) => self.scheduler.notify(WaitableId::Call(id)),
            _ => self.release_call(id),
        }
    }

    /// Tells the caller how far the call is. If it has ended, the caller gets back what it has lent.
    pub(super) fn report_stage(&mut self, id: u32) -> Stage {
        let call = &mut self.scheduler.calls[id];
        let stage = call.stage;
        call.is_reported = call.is_resolved();
        if let Some(scope) = call.scope.take_if(|_| stage >= Stage::Returned) {
            self.release_scope(scope);
        }
        stage
    }

    /// The caller is done with a call that has ended. Its threads may go on.
    fn release_call(&mut self, id: u32) {
        self.report_stage(id);
        self.scheduler.calls[id].caller = Caller::Gone;
        self.remove_if_unused(id);
    }

    fn remove_if_unused(&mut self, id: u32) {
        let call = &self.scheduler.calls[id];
        if call.threads.is_empty() && matches!(call.caller, Caller::Gone) {
            self.scheduler.calls.remove(id);
            self.scheduler.wake_watchers();
        }
    }

    pub(super) fn end_thread_of(&mut self, id: u32, thread: u32) -> Result<()> {
        let call = &mut self.scheduler.calls[id];
        call.threads.retain(|other| *other != thread);
        ensure!(call.is_resolved() || !call.threads.is_empty(), Trap::NoAsyncResult);
        self.remove_if_unused(id);
        Ok(())
    }

    fn ensure_may_resolve(&self, id: u32) -> Result<()> {
        let call = &self.scheduler.calls[id];
        ensure!(!call.is_resolved(), Trap::TaskCancelOrReturnTwice);
        call.scope.map_or(Ok(()), |scope| self.scopes.ensure_no_borrows(scope))
    }

    /// The running call, if its function is lifted as `async`.
    fn async_call(&self, member: Member) -> Option<(u32, &Lifted)> {
        let id = self.running_call(member)?;
        self.scheduler.calls[id].func().filter(|func| func.is_async).map(|func| (id, &**func))
    }

    /// `task.cancel`.
    pub(super) fn acknowledge_cancellation(&mut self, member: Member) -> Result<()> {
        let (id, _) = self.async_call(member).ok_or(Trap::TaskCancelNotCancelled)?;
        ensure!(self.scheduler.calls[id].cancellation == Cancellation::Delivered, Trap::TaskCancelNotCancelled);
        self.ensure_may_resolve(id)?;
        self.resolve(id, Stage::CancelledBeforeReturn);
        Ok(())
    }

    fn find_subtask(&mut self, member: Member, handle: u32) -> Result<u32> {
        self.find_waitable(member, handle, |id| if let WaitableId::Call(call) = id { Some(call) } else { None })
    }

    pub(super) fn drop_subtask(&mut self, member: Member, handle: u32) -> Result<()> {
        let id = self.find_subtask(member, handle)?;
        ensure!(self.scheduler.calls[id].is_reported, Trap::SubtaskDropNotResolved);
        self.remove_waitable(member, WaitableId::Call(id));
        self.release_call(id);
        Ok(())
    }
}

pub(super) fn add(store: &mut vm::Store, root: u32, caller: Caller, callee: Callee) -> Result<u32> {
    let serial = State::of(store).next_serial();
    let calls = &mut scheduler_in_use(store).calls;
    ensure!(calls.len() < MAX_TASKS, "a store has at most {MAX_TASKS} calls in progress");
    Ok(calls.insert(Call {
        root,
        serial,
        caller,
        stage: if matches!(callee, Callee::Host(_)) { Stage::Started } else { Stage::Starting },
        callee,
        is_reported: false,
        cancellation: Cancellation::None,
        scope: None,
        threads: SmallVec::new(),
        waitable: Waitable::default(),
    }))
}

/// The part of a guest that is about to make a call. The slots hold its arguments.
pub(super) fn guest_caller(store: &mut vm::Store, lowering: &Arc<Lowering>, slots: &[u64]) -> Result<Caller> {
    let state = State::of(store);
    state.ensure_may_leave()?;
    if lowering.ty.is_async && !lowering.is_async {
        state.ensure_may_block(lowering.side.member)?;
    }
    let mut arguments = NumericSlots::default();
    arguments.iter_mut().zip(slots).for_each(|(copy, slot)| *copy = *slot);
    Ok(Caller::Guest(lowering.clone(), arguments))
}

/// A call from one guest to another. The results replace the arguments in the slots.
pub fn call_guest(
    store: &mut vm::Store,
    lowering: &Arc<Lowering>,
    func: &Arc<Lifted>,
    slots: &mut [u64],
) -> Result<()> {
    let caller = guest_caller(store, lowering, slots)?;
    let id = add(store, lowering.side.member.root, caller, Callee::Guest(func.clone()))?;
    // The task that is in the way may only be waiting for its turn, and be about to end.
    let state = State::of(store);
    if let Some(holder) = state.member(func.side.member).tasks.exclusive.filter(|_| func.is_exclusive())
        && state.is_ready(holder)
    {
        threads::resume(store, holder)?;
    }
    let state = State::of(store);
    if state.admits(func) {
        start(store, id, None)?;
    } else {
        state.defer(id, func.side.member);
    }
    return_to_guest(store, id, lowering, slots)
}

/// Gives the guest that has just made a call its results, or its subtask.
pub(super) fn return_to_guest(store: &mut vm::Store, id: u32, lowering: &Lowering, slots: &mut [u64]) -> Result<()> {
    let (member, waitable) = (lowering.side.member, WaitableId::Call(id));
    loop {
        let call = &mut scheduler(store).calls[id];
        call.waitable.has_event = false;
        if call.is_resolved() || lowering.is_async {
            break;
        }
        threads::block(store, member, Wait::Event(waitable), false)?;
    }
    let state = State::of(store);
    let call = &state.scheduler.calls[id];
    let stage = call.stage;
    if !call.is_resolved() {
        slots[0] = stage as u64 | u64::from(state.add_waitable(member, waitable)?) << 4;
        return Ok(());
    }
    if let (Some(slot), Caller::Guest(_, results)) = (slots.first_mut(), &call.caller) {
        *slot = if lowering.is_async { stage as u64 } else { results[0] };
    }
    state.release_call(id);
    Ok(())
}

/// The job of a member that calls wait to enter.
pub(super) fn admit(store: &mut vm::Store, member: Member) -> Result<()> {
    let state = State::of(store);
    let tasks = &mut state.member(member).tasks;
    tasks.is_admission_queued = false;
    let mut entering = std::mem::take(&mut tasks.entering);
    let is_open = |&id: &u32| state.scheduler.calls[id].func().cloned().is_some_and(|func| state.is_open_to(&func));
    let admitted = entering.iter().position(is_open).and_then(|position| entering.remove(position));
    state.member(member).tasks.entering = entering;
    let Some(id) = admitted else { return Ok(()) };
    state.reconsider_admission(member);
    start(store, id, None)
}

pub(super) type Lowerer<'a> = &'a dyn Fn(&mut Context<'_>, Place<'_>) -> Result<()>;

/// Runs a guest callee until it first waits. `arguments` are for a caller of the host's that has kept them.
pub(super) fn start(store: &mut vm::Store, id: u32, arguments: Option<Lowerer<'_>>) -> Result<()> {
    let state = State::of(store);
    let Some(func) = state.scheduler.calls[id].func().cloned() else { unreachable!("a future needs no start") };
    let member = func.side.member;
    let thread = state.add_thread(Some(id), member, Body::Running)?;
    if func.is_exclusive() {
        state.member(member).tasks.exclusive = Some(thread);
    }
    state.scheduler.calls[id].stage = Stage::Started;
    state.scheduler.notify(WaitableId::Call(id));
    let mut slots = pass_arguments(store, id, &func, arguments)?;

    let may_block = func.ty.is_async;
    let serial = scheduler(store).calls[id].serial;
    threads::begin(store, thread, move |store| {
        state::call_guest(store, func.core, &mut slots)?;
        if func.is_async {
            return Ok(if func.callback.is_some() { slots[0] as u32 } else { EXIT });
        }
        return_from_guest(store, id, &func.ty, (&func.side, &slots), MAX_FLAT_RESULTS)?;
        func.post_return.map_or(Ok(()), |post_return| State::call_confined(store, post_return, &mut slots))?;
        Ok(EXIT)
    })?;
    while !may_block && scheduler(store).calls.get(id).is_some_and(|call| call.serial == serial && !call.is_resolved())
    {
        let sibling = State::of(store).find_ready_sibling(member).ok_or(Trap::AsyncDeadlock)?;
        threads::resume(store, sibling)?;
    }
    Ok(())
}

fn pass_arguments(store: &mut vm::Store, id: u32, func: &Lifted, kept: Option<Lowerer<'_>>) -> Result<NumericSlots> {
    let params = &func.ty.params;
    let state = State::of(store);
    if params.has_borrows {
        state.scopes.open();
    }
    let mut slots = NumericSlots::default();
    match &mut state.scheduler.calls[id].caller {
        Caller::Guest(lowering, input) => {
            let (lowering, input) = (lowering.clone(), *input);
            let mut cx = Context::between(store, (&lowering.side, &input), (&func.side, &mut slots));
            let from = cx.incoming(params, lowering.most_flat_params())?;
            let to = cx.outgoing_params(params)?;
            cx.transfer(from, to)?;
        }
        Caller::Host { arguments, .. } => {
            let given = arguments.take();
            let cx = &mut Context::lowering(store, &func.side, &mut slots);
            let place = cx.outgoing_params(params)?;
            given.map_or(Ok(()), |lower| lower(cx, place))?;
            kept.map_or(Ok(()), |lower| lower(cx, place))?;
        }
        Caller::Gone => unreachable!("a caller leaves only a call that has ended"),
    }
    if params.has_borrows {
        let state = State::of(store);
        state.scheduler.calls[id].scope = state.scopes.detach();
    }
    Ok(slots)
}

/// `task.return`, whose type is `results`.
pub(super) fn task_return(store: &mut vm::Store, side: &Endpoint, results: &Ty, slots: &[u64]) -> Result<()> {
    let (id, func) = State::of(store).async_call(side.member).ok_or(Trap::TaskReturnInvalid)?;
    // Toolchains leave the options out wherever the types do not need them.
    let options_agree = side
        .memory
        .zip(func.side.memory)
        .is_none_or(|(ours, theirs)| ours.0 == theirs.0 && side.encoding == func.side.encoding);
    ensure!(options_agree && results.equals(&func.ty.results), Trap::TaskReturnInvalid);
    let ty = func.ty.clone();
    return_from_guest(store, id, &ty, (side, slots), MAX_FLAT_PARAMS)
}

fn return_from_guest(
    store: &mut vm::Store,
    id: u32,
    ty: &FuncTy,
    from: (&Endpoint, &[u64]),
    most_flat: usize,
) -> Result<()> {
    let state = State::of(store);
    state.ensure_may_resolve(id)?;
    let caller = &mut state.scheduler.calls[id].caller;
    if matches!(caller, Caller::Guest(..)) {
        return deliver(store, id, Some(from), |cx, to| cx.transfer(cx.incoming(&ty.results, most_flat)?, to));
    }
    if let Caller::Host { results, .. } = std::mem::replace(caller, Caller::Gone) {
        let cx = &mut Context::lifting(store, from.0, from.1);
        let place = cx.incoming(&ty.results, most_flat)?;
        results(cx, place)?;
    }
    State::of(store).resolve(id, Stage::Returned);
    Ok(())
}

/// Ends a guest's call with the results that `write` puts in its place. They come from the host, or `from` a guest.
pub(super) fn deliver(
    store: &mut vm::Store,
    id: u32,
    from: Option<(&Endpoint, &[u64])>,
    write: impl FnOnce(&mut Context<'_>, Place<'_>) -> Result<()>,
) -> Result<()> {
    let Caller::Guest(lowering, arguments) = &scheduler(store).calls[id].caller else {
        unreachable!("a guest has called")
    };
    let pointer = lowering.ty.result_pointer(arguments, lowering.is_async);
    let lowering = lowering.clone();
    let mut flat = [0];
    let cx = &mut Context::between(store, from.unwrap_or((&lowering.side, &[])), (&lowering.side, &mut flat));
    let place = cx.outgoing_results(&lowering.ty.results, pointer)?;
    write(cx, place)?;

    let state = State::of(store);
    if let Caller::Guest(_, results) = &mut state.scheduler.calls[id].caller {
        results[0] = flat[0];
    }
    state.resolve(id, Stage::Returned);
    Ok(())
}

/// `subtask.cancel`.
pub(super) fn cancel(store: &mut vm::Store, member: Member, handle: u32, is_async: bool) -> Result<u32> {
    let state = State::of(store);
    if !is_async {
        state.ensure_may_block(member)?;
    }
    let id = state.find_subtask(member, handle)?;
    let call = &mut state.scheduler.calls[id];
    ensure!(!call.is_reported && call.cancellation == Cancellation::None, Trap::SubtaskCancelAfterTerminal);
    ensure!(is_async || call.waitable.set.is_none(), Trap::WaitableSyncAndAsync);
    if !call.is_resolved() {
        call.cancellation = Cancellation::Pending;
        match (&call.callee, call.stage) {
            (Callee::Guest(func), Stage::Starting) => {
                let callee = func.side.member;
                state.member(callee).tasks.entering.retain(|&other| other != id);
                state.resolve(id, Stage::CancelledBeforeStart);
            }
            (Callee::Guest(_), _) => threads::interrupt(store, id)?,
            (&Callee::Host(task), _) => {
                event_loop::remove_task(store, task);
                State::of(store).resolve(id, Stage::CancelledBeforeReturn);
            }
        }
    }
    // News of its start is of no use any more.
    let state = State::of(store);
    let call = &state.scheduler.calls[id];
    if !call.is_resolved() && is_async {
        return Ok(waitables::BLOCKED);
    } else if !call.is_resolved() && call.waitable.has_event {
        state.take_event(WaitableId::Call(id));
    }
    waitables::conclude(store, member, WaitableId::Call(id), is_async)
}
