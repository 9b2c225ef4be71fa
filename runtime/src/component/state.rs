//! What a store keeps for its components: their instances and handles, and the calls in progress.
//!
//! The host makes a *root* instance, and its *members* are that and all the instances nested in it. A call from the host
//! enters the root as a whole. If it fails, the root cannot be entered again, since its state may be inconsistent.

use super::abi::{Endpoint, Entry, HandleTable, ResourceIndex, Slab};
use super::concurrent::{self, Scheduler};
use super::instance::{InstanceData, MemberData, Status};
use super::limits::{DEFAULT_HOSTCALL_FUEL, DEFAULT_MAX_HANDLES};
use super::resources::HostHandle;
use super::scopes::Scopes;
use crate::api::{NumericFunc, NumericSlots, vm_of, vm_of_mut};
use crate::{Global, Result, Store, StoreContextMut, Trap, ensure, vm};

/// An instance of a component, at any depth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Member {
    pub root: u32,
    pub index: u32,
}

pub(super) struct State {
    instances: Vec<InstanceData>,
    pub host_handles: Slab<HostHandle>,
    last_serial: u64,
    pub scopes: Scopes,
    pub scheduler: Scheduler,
    /// Set during `realloc` and post-return, which may not call out. No other instance can run then, so one flag serves
    /// the whole store.
    is_confined: bool,
    /// A copy of that for adapters, once there is one.
    pub confinement: Option<Global>,
    pub hostcall_fuel: usize,
    pub max_handles: usize,
    /// The entries that all tables have room for.
    handle_capacity: usize,
}

impl Default for State {
    fn default() -> Self {
        Self {
            instances: Vec::new(),
            host_handles: Slab::default(),
            last_serial: 0,
            scopes: Scopes::default(),
            scheduler: Scheduler::default(),
            is_confined: false,
            confinement: None,
            hostcall_fuel: DEFAULT_HOSTCALL_FUEL,
            max_handles: DEFAULT_MAX_HANDLES,
            handle_capacity: 0,
        }
    }
}

impl State {
    #[inline]
    pub fn of(store: &mut vm::Store) -> &mut Self {
        let state = store.components.get_or_insert_with(|| Box::new(Self::default()));
        state.downcast_mut().unwrap_or_else(|| unreachable!("only this sets the field"))
    }

    /// Nothing if the store has had nothing to do with components.
    pub fn peek(store: &vm::Store) -> Option<&Self> {
        store.components.as_ref()?.downcast_ref()
    }

    pub fn instances(&self) -> &[InstanceData] {
        &self.instances
    }

    pub fn add_instance(&mut self, instance: InstanceData) {
        self.instances.push(instance);
    }

    #[inline]
    pub fn instance(&mut self, root: u32) -> &mut InstanceData {
        &mut self.instances[root as usize]
    }

    #[inline]
    pub fn table(&mut self, member: Member) -> &mut HandleTable {
        &mut self.member(member).handles
    }

    #[inline]
    pub fn member(&mut self, member: Member) -> &mut MemberData {
        &mut self.instance(member.root).members[member.index as usize]
    }

    pub fn next_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }

    pub fn defines(&mut self, member: Member, resource: ResourceIndex) -> bool {
        self.instance(member.root).component.plan().definers[resource.0 as usize] == Some(member.index)
    }

    /// Comes before an entry is added to a table that is full.
    fn grow_table(&mut self) -> Result<()> {
        ensure!(self.handle_capacity < self.max_handles, "a store has at most {} handles", self.max_handles);
        self.handle_capacity += 1;
        Ok(())
    }

    pub fn add_handle(&mut self, member: Member, handle: Entry) -> Result<u32> {
        if self.table(member).is_full() {
            self.grow_table()?;
        }
        Ok(self.table(member).insert(handle))
    }

    pub fn add_host_handle(&mut self, handle: HostHandle, is_borrowed: bool) -> Result<u32> {
        if self.host_handles.is_full() {
            self.grow_table()?;
        }
        let index = self.host_handles.insert(handle);
        if is_borrowed {
            self.lend_to_host(index, handle.serial)?;
        }
        Ok(index)
    }

    #[inline]
    pub fn ensure_may_leave(&self) -> Result<()> {
        ensure!(!self.is_confined, Trap::CannotLeaveComponent);
        Ok(())
    }

    #[inline]
    fn confine(store: &mut vm::Store, is_confined: bool) {
        let state = Self::of(store);
        state.is_confined = is_confined;
        if let Some(global) = state.confinement {
            global.set_word(store, is_confined.into());
        }
    }

    /// Calls a `realloc` or a post-return function.
    #[inline]
    pub fn call_confined(store: &mut vm::Store, func: NumericFunc, slots: &mut NumericSlots) -> Result<()> {
        Self::confine(store, true);
        let outcome = call_guest(store, func, slots);
        Self::confine(store, false);
        outcome
    }

    /// Puts a context into a member's globals, and gives the one that was there.
    pub fn replace_context(store: &mut vm::Store, member: Member, context: [u32; 2]) -> [u32; 2] {
        let Some(globals) = Self::of(store).member(member).context else { return context };
        let before = globals.map(|global| global.word(store));
        globals.into_iter().zip(context).for_each(|(global, word)| global.set_word(store, word));
        before
    }

    /// Runs a call that counts as a task of its own, though a thread of the same member may be waiting for it.
    #[inline]
    pub fn with_new_context<R>(store: &mut vm::Store, side: &Endpoint, call: impl FnOnce(&mut vm::Store) -> R) -> R {
        let saved = side.has_context.then(|| Self::replace_context(store, side.member, [0; 2]));
        let result = call(store);
        if let Some(context) = saved {
            Self::replace_context(store, side.member, context);
        }
        result
    }

    /// Calls the destructor of a root's resource, which belongs to no task.
    pub fn destroy(store: &mut vm::Store, root: u32, resource: ResourceIndex, rep: u32) -> Result<()> {
        let state = Self::of(store);
        let instance = state.instance(root);
        let Some(destructor) = instance.destructors[resource.0 as usize] else { return Ok(()) };
        let definer = instance.component.plan().definers[resource.0 as usize].map(|index| Member { root, index });
        let mut slots = NumericSlots::default();
        slots[0] = rep.into();
        let Some(member) = definer else { return destructor.call(store, &mut slots) };
        let thread = state.scheduler.current.take();
        let context = Self::replace_context(store, member, [0; 2]);
        call_guest(store, destructor, &mut slots)?;
        Self::replace_context(store, member, context);
        Self::of(store).scheduler.current = thread;
        Ok(())
    }

    /// As [`Self::enter`], unless the root is running already.
    pub fn within<R>(store: &mut vm::Store, root: u32, call: impl FnOnce(&mut vm::Store) -> Result<R>) -> Result<R> {
        if Self::of(store).instance(root).status == Status::Running {
            call(store)
        } else {
            Self::enter(store, root, call)
        }
    }

    /// Runs a call from the host into a root instance.
    #[inline]
    pub fn enter<R>(store: &mut vm::Store, root: u32, call: impl FnOnce(&mut vm::Store) -> Result<R>) -> Result<R> {
        crate::api::ensure_can_finish(store)?;
        let state = Self::of(store);
        let status = &mut state.instance(root).status;
        ensure!(*status == Status::Idle, Trap::CannotEnterComponent);
        *status = Status::Running;
        let (scopes, is_confined, thread) = (state.scopes.depth(), state.is_confined, state.scheduler.current);
        let visit = Visit { root, scopes, is_confined, thread, store };
        let result = call(visit.store)?;
        Self::of(visit.store).instance(root).status = Status::Idle;
        std::mem::forget(visit);
        Ok(result)
    }
}

/// Clears up after a call from the host that fails or panics, so that the store's other instances go on working.
struct Visit<'a> {
    store: &'a mut vm::Store,
    root: u32,
    scopes: usize,
    is_confined: bool,
    thread: Option<u32>,
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        State::confine(self.store, self.is_confined);
        let state = State::of(self.store);
        while state.scopes.depth() > self.scopes {
            _ = state.close_scope();
        }
        state.scheduler.current = self.thread;
        state.instance(self.root).status = Status::Failed;
        // That runs destructors of the host's, and a second panic would abort. The event loop makes up for it.
        if std::thread::panicking() {
            state.scheduler.wrecked.push(self.root);
        } else {
            concurrent::end_tasks(self.store, Some(self.root));
        }
    }
}

/// Calls a core function of a component, out of which no exception may be thrown.
#[inline]
pub(super) fn call_guest(store: &mut vm::Store, func: NumericFunc, slots: &mut NumericSlots) -> Result<()> {
    func.call(store, slots).map_err(|error| {
        if error.is::<crate::ThrownException>() && std::mem::take(&mut store.pending_exception) != 0 {
            return error.context(Trap::UncaughtException);
        }
        error
    })
}

macro_rules! store_methods {
    () => {
        /// The most bytes that the host allocates for the values of one call from or to a component; 128 MiB at first.
        pub fn hostcall_fuel(&self) -> usize {
            State::peek(vm_of(self)).map_or(DEFAULT_HOSTCALL_FUEL, |state| state.hostcall_fuel)
        }

        /// Changes [that limit](Self::hostcall_fuel).
        pub fn set_hostcall_fuel(&mut self, fuel: usize) {
            State::of(vm_of_mut(self)).hostcall_fuel = fuel;
        }

        /// The most handles to resources that the store's components and the host hold together; a million at first.
        pub fn max_component_handles(&self) -> usize {
            State::peek(vm_of(self)).map_or(DEFAULT_MAX_HANDLES, |state| state.max_handles)
        }

        /// Changes [that limit](Self::max_component_handles), up to the canonical ABI's 2^28 less one.
        pub fn set_max_component_handles(&mut self, limit: usize) {
            State::of(vm_of_mut(self)).max_handles = limit.min((1 << 28) - 1);
        }
    };
}

impl<T> Store<T> {
    store_methods!();
}

impl<T> StoreContextMut<'_, T> {
    store_methods!();
}
