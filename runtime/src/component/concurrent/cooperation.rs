//! Cooperative threads: those that a guest makes itself, and switches between.

use super::scheduler_in_use;
use super::threads::{self, Body, Wait};
use crate::api::{NumericFunc, vm_of_mut};
use crate::component::state::{Member, State};
use crate::error::Context as _;
use crate::{Ref, Result, StoreContextMut, Table, Trap, ensure, vm};

impl State {
    /// A start function or a destructor is no task, but may ask for its thread all the same.
    fn running_or_resident(&mut self, member: Member) -> Result<u32> {
        if let Some(id) = self.running_thread(member).or(self.member(member).tasks.resident) {
            return Ok(id);
        }
        let id = self.add_thread(None, member, Body::Running)?;
        Ok(*self.member(member).tasks.resident.insert(id))
    }

    pub(super) fn thread_index(&mut self, member: Member) -> Result<u32> {
        let id = self.running_or_resident(member)?;
        Ok(self.scheduler.threads[id].index)
    }

    fn find_thread(&mut self, member: Member, index: u32) -> Result<u32> {
        self.member(member).tasks.threads.get(index).copied().with_context(|| format!("unknown handle index {index}"))
    }

    fn find_suspended(&mut self, member: Member, index: u32) -> Result<u32> {
        let id = self.find_thread(member, index)?;
        let thread = &self.scheduler.threads[id];
        ensure!(thread.wait == Wait::Suspended && !matches!(thread.body, Body::Running), Trap::CannotResumeThread);
        Ok(id)
    }

    pub(super) fn resume_later(&mut self, member: Member, index: u32) -> Result<()> {
        let id = self.find_suspended(member, index)?;
        self.scheduler.threads[id].wait = Wait::Turn;
        self.scheduler.wake(id);
        Ok(())
    }
}

/// `thread.new-indirect`.
pub fn new_thread<T>(mut store: StoreContextMut<'_, T>, member: Member, table: Table, slots: &mut [u64]) -> Result<()> {
    State::of(vm_of_mut(&mut store)).ensure_may_leave()?;
    let element = table.get(&mut store, (slots[0] as u32).into()).ok_or(Trap::TableOutOfBounds)?;
    let Ref::Func(Some(func)) = element else { return Err(Trap::ThreadNewIndirectUninitialized.into()) };
    ensure!(func.typed::<u32, ()>(&store).is_ok(), Trap::ThreadNewIndirectInvalidType);

    let store = vm_of_mut(&mut store);
    let body = Body::New(NumericFunc::new(store, func)?, slots[1] as u32);
    scheduler_in_use(store);
    let state = State::of(store);
    let id = state.add_thread(state.running_call(member), member, body)?;
    slots[0] = state.scheduler.threads[id].index.into();
    Ok(())
}

/// Blocks until another thread resumes this one, or if it `stays_ready`, until its next turn. `successor` runs first.
/// Returns whether the task has been cancelled.
pub(super) fn pause(
    store: &mut vm::Store,
    member: Member,
    stays_ready: bool,
    is_cancellable: bool,
    successor: Option<u32>,
) -> Result<bool> {
    let state = State::of(store);
    if is_cancellable && state.take_cancellation(member) {
        return Ok(true);
    }
    match successor {
        // A function that may not block has nothing to yield to, unless it has threads.
        None if stays_ready && state.ensure_may_block(member).is_err() => return Ok(false),
        None => state.ensure_may_block(member)?,
        Some(_) => ensure!(state.running_thread(member).is_some(), Trap::CannotBlockSyncTask),
    }
    state.scheduler.successor = successor;
    threads::block(store, member, if stays_ready { Wait::Turn } else { Wait::Suspended }, is_cancellable)
}

/// The thread with this index, unless it is to be promoted and is not ready.
pub(super) fn successor(store: &mut vm::Store, member: Member, index: u32, promotes: bool) -> Result<Option<u32>> {
    let state = State::of(store);
    if !promotes {
        return state.find_suspended(member, index).map(Some);
    }
    let id = state.find_thread(member, index)?;
    Ok(state.is_ready(id).then_some(id))
}
