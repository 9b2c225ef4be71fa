//! Waitables and their sets: how a guest hears that a subtask, a read or a write has made progress.

use super::threads::{self, Wait};
use super::{Scheduler, scheduler};
use crate::component::abi::Entry;
use crate::component::load::Side;
use crate::component::state::{Member, State};
use crate::{Result, Trap, ensure, vm};
use smallvec::SmallVec;
use std::collections::VecDeque;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitableId {
    Call(u32),
    End(u32, Side),
}

#[derive(Default)]
pub(super) struct Waitable {
    /// Its index in its owner's table.
    pub handle: u32,
    pub set: Option<u32>,
    pub has_event: bool,
    /// The thread that waits for it alone.
    pub waiter: Option<u32>,
}

pub(super) struct Set {
    pub root: u32,
    members: u32,
    /// The members that have an event, oldest first.
    pub pending: VecDeque<WaitableId>,
    pub waiters: SmallVec<[u32; 2]>,
}

/// Its kind, the waitable's handle, and what has happened to that.
#[derive(Clone, Copy)]
pub(super) struct Event(pub u32, pub u32, pub u32);

impl Event {
    pub const NONE: Self = Self(0, 0, 0);
    pub const SUBTASK: u32 = 1;
    /// Those of a stream's write, a future's read and its write follow.
    pub const STREAM_READ: u32 = 2;
    pub const TASK_CANCELLED: Self = Self(6, 0, 0);
}

/// What an operation that is `async` gives in place of its result.
pub(super) const BLOCKED: u32 = u32::MAX;

impl Scheduler {
    #[inline]
    pub(super) fn waitable(&mut self, id: WaitableId) -> &mut Waitable {
        match id {
            WaitableId::Call(call) => &mut self.calls[call].waitable,
            WaitableId::End(channel, side) => &mut self.channels[channel][side].waitable,
        }
    }

    /// What has happened is read from the waitable when the event is taken.
    pub(super) fn notify(&mut self, id: WaitableId) {
        let waitable = self.waitable(id);
        if std::mem::replace(&mut waitable.has_event, true) {
            return;
        }
        match (waitable.waiter, waitable.set) {
            (Some(thread), _) => self.wake(thread),
            (None, Some(set)) => self.offer(set, id),
            (None, None) => {}
        }
    }

    fn offer(&mut self, set: u32, id: WaitableId) {
        self.sets[set].pending.push_back(id);
        for index in 0..self.sets[set].waiters.len() {
            self.wake(self.sets[set].waiters[index]);
        }
    }

    fn withdraw(&mut self, set: u32, id: WaitableId) {
        let pending = &mut self.sets[set].pending;
        if let Some(position) = pending.iter().position(|&other| other == id) {
            pending.remove(position);
        }
    }

    pub(super) fn join(&mut self, id: WaitableId, set: Option<u32>) {
        let waitable = self.waitable(id);
        let has_event = waitable.has_event;
        if let Some(old) = std::mem::replace(&mut waitable.set, set) {
            self.sets[old].members -= 1;
            if has_event {
                self.withdraw(old, id);
            }
        }
        if let Some(set) = set {
            self.sets[set].members += 1;
            if has_event {
                self.offer(set, id);
            }
        }
    }
}

impl State {
    /// The waitable must have one.
    pub(super) fn take_event(&mut self, id: WaitableId) -> Event {
        let waitable = self.scheduler.waitable(id);
        waitable.has_event = false;
        let handle = waitable.handle;
        if let Some(set) = waitable.set {
            self.scheduler.withdraw(set, id);
        }
        match id {
            WaitableId::Call(call) => Event(Event::SUBTASK, handle, self.report_stage(call) as u32),
            WaitableId::End(channel, side) => {
                let channel = &mut self.scheduler.channels[channel];
                let kind = Event::STREAM_READ + 2 * u32::from(channel.is_future) + u32::from(side == Side::Writer);
                Event(kind, handle, channel.report_copy(side))
            }
        }
    }

    pub(super) fn take_event_of_set(&mut self, set: u32) -> Option<Event> {
        let &id = self.scheduler.sets[set].pending.front()?;
        Some(self.take_event(id))
    }

    pub(super) fn find_set(&mut self, member: Member, handle: u32) -> Result<u32> {
        self.table(member).find(handle, |entry| if let Entry::Set(set) = *entry { Some(set) } else { None })
    }

    /// What `pick` makes of a waitable, if that is of the right kind.
    #[inline]
    pub(super) fn find_waitable<T>(
        &mut self,
        member: Member,
        handle: u32,
        pick: impl FnOnce(WaitableId) -> Option<T>,
    ) -> Result<T> {
        self.table(member).find(handle, |entry| if let Entry::Waitable(id) = *entry { pick(id) } else { None })
    }

    pub(super) fn add_waitable(&mut self, member: Member, id: WaitableId) -> Result<u32> {
        let handle = self.add_handle(member, Entry::Waitable(id))?;
        self.scheduler.waitable(id).handle = handle;
        Ok(handle)
    }

    pub(super) fn remove_waitable(&mut self, member: Member, id: WaitableId) {
        self.scheduler.join(id, None);
        let handle = self.scheduler.waitable(id).handle;
        self.table(member).remove(handle);
    }

    pub(super) fn new_set(&mut self, member: Member) -> Result<u32> {
        let set = Set { root: member.root, members: 0, pending: VecDeque::new(), waiters: SmallVec::new() };
        let set = self.scheduler.sets.insert(set);
        self.add_handle(member, Entry::Set(set))
    }

    pub(super) fn drop_set(&mut self, member: Member, handle: u32) -> Result<()> {
        let id = self.find_set(member, handle)?;
        let set = &self.scheduler.sets[id];
        ensure!(set.waiters.is_empty(), Trap::WaitableSetDropHasWaiters);
        ensure!(set.members == 0, "cannot drop waitable set that has members");
        self.scheduler.sets.remove(id);
        self.table(member).remove(handle);
        Ok(())
    }

    /// The set's handle is zero for none.
    pub(super) fn join_set(&mut self, member: Member, waitable: u32, set: u32) -> Result<()> {
        let id = self.find_waitable(member, waitable, Some)?;
        ensure!(self.scheduler.waitable(id).waiter.is_none(), Trap::WaitableSyncAndAsync);
        let set = (set != 0).then(|| self.find_set(member, set)).transpose()?;
        self.scheduler.join(id, set);
        Ok(())
    }
}

/// Takes the event of one waitable. If it has none, that is waited for unless the operation `is_async`.
pub(super) fn conclude(store: &mut vm::Store, member: Member, id: WaitableId, is_async: bool) -> Result<u32> {
    if !scheduler(store).waitable(id).has_event {
        if is_async {
            return Ok(BLOCKED);
        }
        threads::block(store, member, Wait::Event(id), false)?;
    }
    Ok(State::of(store).take_event(id).2)
}

/// `waitable-set.wait`, or with `is_poll`, `waitable-set.poll`.
pub(super) fn wait(
    store: &mut vm::Store,
    member: Member,
    handle: u32,
    is_poll: bool,
    is_cancellable: bool,
) -> Result<Event> {
    let state = State::of(store);
    if !is_poll {
        state.ensure_may_block(member)?;
    }
    let set = state.find_set(member, handle)?;
    if is_cancellable && state.take_cancellation(member) {
        return Ok(Event::TASK_CANCELLED);
    }
    let must_wait = !is_poll && state.scheduler.sets[set].pending.is_empty();
    if must_wait && threads::block(store, member, Wait::Set(set), is_cancellable)? {
        return Ok(Event::TASK_CANCELLED);
    }
    Ok(State::of(store).take_event_of_set(set).unwrap_or(Event::NONE))
}
