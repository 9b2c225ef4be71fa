//! The tables through which instances name resources, and the rules of owning and lending them.

use super::{Context, Kind, Lift, Lower, Place, ResourceIndex, Slab};
use crate::component::ResourceType;
use crate::component::concurrent::{ErrorContext, WaitableId};
use crate::component::state::State;
use crate::error::Context as _;
use crate::{Error, Result, ensure, format_err};

#[derive(Clone, Copy, Debug)]
pub struct Handle {
    pub resource: ResourceIndex,
    pub rep: u32,
    /// How many calls have borrowed it and not yet returned.
    pub lends: u32,
    /// If it is itself borrowed, the call that must see it dropped.
    pub scope: Option<u32>,
}

/// What an index in an instance's table names.
#[derive(Debug)]
pub enum Entry {
    Resource(Handle),
    Waitable(WaitableId),
    Set(u32),
    ErrorContext(ErrorContext),
}

pub type HandleTable = Slab<Entry>;

#[cold]
fn wrong_type(index: u32) -> Error {
    format_err!("handle index {index} used with the wrong type")
}

impl HandleTable {
    /// What `pick` finds in an entry, if it is of the right kind.
    #[inline]
    pub fn find<'a, T>(&'a mut self, index: u32, pick: impl FnOnce(&'a mut Entry) -> Option<T>) -> Result<T> {
        pick(self.get(index).with_context(|| format!("unknown handle index {index}"))?).ok_or_else(|| wrong_type(index))
    }

    pub fn handle(&mut self, index: u32, resource: ResourceIndex) -> Result<&mut Handle> {
        self.find(index, |entry| match entry {
            Entry::Resource(handle) if handle.resource == resource => Some(handle),
            _ => None,
        })
    }

    /// Removes a handle that nobody has borrowed.
    pub fn take(&mut self, index: u32, resource: ResourceIndex) -> Result<Handle> {
        let handle = *self.handle(index, resource)?;
        ensure!(handle.lends == 0, "cannot remove owned resource while borrowed");
        self.remove(index);
        Ok(handle)
    }
}

impl Place<'_> {
    /// The resource of an `own` or a `borrow`, and whether it is the first.
    pub(in crate::component) fn resource(self) -> (ResourceIndex, bool) {
        match self.ty.kind {
            Kind::Own(resource) => (resource, true),
            Kind::Borrow(resource) => (resource, false),
            _ => unreachable!("the place was checked to hold a handle"),
        }
    }
}

impl Context<'_> {
    /// Takes or borrows the resource that the handle names, and gives its representation.
    pub(in crate::component) fn lift_handle(&mut self, place: Place<'_>) -> Result<u32> {
        let index = u32::lift(self, place)?;
        let state = State::of(self.store);
        let (resource, is_own) = place.resource();
        if !is_own {
            return state.lend(self.from.member, index, resource);
        }
        let table = state.table(self.from.member);
        ensure!(
            table.handle(index, resource)?.scope.is_none(),
            "cannot give away handle index {index}, which is borrowed"
        );
        Ok(table.take(index, resource)?.rep)
    }

    pub(in crate::component) fn lower_handle(&mut self, place: Place<'_>, rep: u32) -> Result<()> {
        let state = State::of(self.store);
        let index = match place.resource() {
            (resource, true) => {
                state.add_handle(self.to.member, Entry::Resource(Handle { resource, rep, lends: 0, scope: None }))?
            }
            (resource, false) if state.defines(self.to.member, resource) => rep,
            (resource, false) => state.add_borrow(self.to.member, resource, rep)?,
        };
        index.lower(self, place)
    }

    pub(in crate::component) fn resource_type(&mut self, place: Place<'_>) -> ResourceType {
        State::of(self.store).instance(self.from.member.root).resource_types[place.resource().0.0 as usize]
    }
}
