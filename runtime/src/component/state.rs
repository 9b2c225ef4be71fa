//! What a store keeps for its components: their instances and handles, and the calls that have borrowed handles.
//!
//! The host makes a *root* instance, and its *members* are that and all the instances nested in it. A call from the host
//! enters the root as a whole. If it fails, the root stays entered for good, since its state may be inconsistent.

use super::abi::{Handle, HandleTable, ResourceIndex, Slab};
use super::instance::InstanceData;
use super::limits::{DEFAULT_HOSTCALL_FUEL, DEFAULT_MAX_HANDLES};
use super::resources::HostHandle;
use crate::api::{NumericFunc, NumericSlots, vm_of, vm_of_mut};
use crate::error::Context as _;
use crate::{Global, Result, Store, StoreContextMut, Trap, ensure, vm};

/// An instance of a component, at any depth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Member {
    pub root: u32,
    pub index: u32,
}

/// A call in progress whose parameters have borrows.
struct Scope {
    /// Where its part of [`State::loans`] starts.
    first_loan: usize,
    /// The borrowed handles that the callee has yet to drop.
    borrows: u32,
}

/// What a call gives back when it returns.
enum Loan {
    OfGuest(Member, u32),
    OfHost(u32),
    /// A handle that the host was given for a guest's resource, by its index and serial number.
    ToHost(u32, u64),
}

pub(super) struct State {
    instances: Vec<InstanceData>,
    pub host_handles: Slab<HostHandle>,
    pub last_serial: u64,
    scopes: Vec<Scope>,
    loans: Vec<Loan>,
    /// Set during `realloc` and post-return, which may not call out. No other instance can run then, so one flag serves
    /// the whole store.
    is_confined: bool,
    /// A copy of that for adapters, once there is one.
    pub confinement: Option<Global>,
    pub hostcall_fuel: usize,
    max_handles: usize,
    /// The entries that all tables have room for.
    handle_capacity: usize,
}

impl Default for State {
    fn default() -> Self {
        Self {
            instances: Vec::new(),
            host_handles: Slab::default(),
            last_serial: 0,
            scopes: Vec::new(),
            loans: Vec::new(),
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
        &mut self.instance(member.root).tables[member.index as usize]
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

    pub fn add_handle(&mut self, member: Member, handle: Handle) -> Result<u32> {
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
        self.loans.extend(is_borrowed.then_some(Loan::ToHost(index, handle.serial)));
        Ok(index)
    }

    /// A handle that the innermost call's callee must drop before it returns.
    pub fn add_borrow(&mut self, member: Member, resource: ResourceIndex, rep: u32) -> Result<u32> {
        let scope = self.scopes.len().checked_sub(1).context("a resource can be borrowed only by a call")?;
        let index = self.add_handle(member, Handle { resource, rep, lends: 0, scope: Some(scope as u32) })?;
        self.scopes[scope].borrows += 1;
        Ok(index)
    }

    /// Removes a handle, and gives its representation if the resource is to be destroyed.
    pub fn drop_handle(&mut self, member: Member, index: u32, resource: ResourceIndex) -> Result<Option<u32>> {
        let handle = self.table(member).take(index, resource)?;
        let Some(scope) = handle.scope else { return Ok(Some(handle.rep)) };
        self.scopes.get_mut(scope as usize).context("the handle has outlived its call")?.borrows -= 1;
        Ok(None)
    }

    /// Lends a guest's handle to the innermost call, and gives its representation.
    pub fn lend(&mut self, member: Member, index: u32, resource: ResourceIndex) -> Result<u32> {
        self.ensure_room_for_loan()?;
        let handle = self.table(member).handle(index, resource)?;
        handle.lends += 1;
        let rep = handle.rep;
        self.loans.push(Loan::OfGuest(member, index));
        Ok(rep)
    }

    /// The same for one of the host's, which must exist.
    pub fn lend_hosts(&mut self, index: u32) -> Result<()> {
        self.ensure_room_for_loan()?;
        self.host_handles.get(index).into_iter().for_each(|handle| handle.lends += 1);
        self.loans.push(Loan::OfHost(index));
        Ok(())
    }

    /// A list can name one handle any number of times.
    fn ensure_room_for_loan(&self) -> Result<()> {
        ensure!(!self.scopes.is_empty(), "a resource can be borrowed only by a call");
        ensure!(self.loans.len() < self.max_handles, "a store has at most {} borrows", self.max_handles);
        Ok(())
    }

    #[inline]
    pub fn open_scope(&mut self) {
        self.scopes.push(Scope { first_loan: self.loans.len(), borrows: 0 });
    }

    pub fn close_scope(&mut self) -> Result<()> {
        let Some(scope) = self.scopes.pop() else { return Ok(()) };
        while self.loans.len() > scope.first_loan {
            match self.loans.pop() {
                Some(Loan::OfGuest(member, index)) => {
                    self.table(member).get(index).into_iter().for_each(|it| it.lends -= 1)
                }
                Some(Loan::OfHost(index)) => self.host_handles.get(index).into_iter().for_each(|it| it.lends -= 1),
                Some(Loan::ToHost(index, serial))
                    if self.host_handles.get(index).is_some_and(|it| it.serial == serial) =>
                {
                    self.host_handles.remove(index);
                }
                _ => {}
            }
        }
        ensure!(scope.borrows == 0, "borrow handles still remain at the end of the call");
        Ok(())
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
            global.set_flag(store, is_confined);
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

    /// Runs a call from the host into a root instance.
    #[inline]
    pub fn enter<R>(store: &mut vm::Store, root: u32, call: impl FnOnce(&mut vm::Store) -> Result<R>) -> Result<R> {
        crate::api::ensure_can_finish(store)?;
        let state = Self::of(store);
        ensure!(!std::mem::replace(&mut state.instance(root).is_entered, true), Trap::CannotEnterComponent);
        let entry = Entry { scopes: state.scopes.len(), is_confined: state.is_confined, store };
        let result = call(entry.store)?;
        Self::of(entry.store).instance(root).is_entered = false;
        std::mem::forget(entry);
        Ok(result)
    }
}

/// Clears up after a call from the host that fails or panics, so that the store's other instances go on working.
struct Entry<'a> {
    store: &'a mut vm::Store,
    scopes: usize,
    is_confined: bool,
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        State::confine(self.store, self.is_confined);
        let state = State::of(self.store);
        while state.scopes.len() > self.scopes {
            _ = state.close_scope();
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
