//! The tables through which instances name resources, and the rules of owning and lending them.

use super::{Context, Kind, Lift, Lower, Place, ResourceIndex};
use crate::component::ResourceType;
use crate::component::state::State;
use crate::error::Context as _;
use crate::{Result, ensure};

/// Entries by index. The index that was freed last is used first, and zero never, as the canonical ABI requires.
#[derive(Debug)]
pub struct Slab<T> {
    entries: Vec<Option<T>>,
    free: Vec<u32>,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), free: Vec::new() }
    }
}

impl<T> Slab<T> {
    /// Whether the next entry makes it larger.
    pub fn is_full(&self) -> bool {
        self.free.is_empty()
    }

    pub fn insert(&mut self, entry: T) -> u32 {
        let index = self.free.pop().unwrap_or_else(|| {
            self.entries.push(None);
            self.entries.len() as u32
        });
        self.entries[index as usize - 1] = Some(entry);
        index
    }

    pub fn get(&mut self, index: u32) -> Option<&mut T> {
        self.entries.get_mut(index.checked_sub(1)? as usize)?.as_mut()
    }

    pub fn remove(&mut self, index: u32) -> Option<T> {
        let entry = self.entries.get_mut(index.checked_sub(1)? as usize)?.take()?;
        self.free.push(index);
        Some(entry)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Handle {
    pub resource: ResourceIndex,
    pub rep: u32,
    /// How many calls have borrowed it and not yet returned.
    pub lends: u32,
    /// If it is itself borrowed, the call that must see it dropped.
    pub scope: Option<u32>,
}

pub type HandleTable = Slab<Handle>;

impl HandleTable {
    pub fn handle(&mut self, index: u32, resource: ResourceIndex) -> Result<&mut Handle> {
        let handle = self.get(index).with_context(|| format!("unknown handle index {index}"))?;
        ensure!(handle.resource == resource, "handle index {index} used with the wrong type");
        Ok(handle)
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
            (resource, true) => state.add_handle(self.to.member, Handle { resource, rep, lends: 0, scope: None })?,
            (resource, false) if state.defines(self.to.member, resource) => rep,
            (resource, false) => state.add_borrow(self.to.member, resource, rep)?,
        };
        index.lower(self, place)
    }

    pub(in crate::component) fn resource_type(&mut self, place: Place<'_>) -> ResourceType {
        State::of(self.store).instance(self.from.member.root).resource_types[place.resource().0.0 as usize]
    }
}
