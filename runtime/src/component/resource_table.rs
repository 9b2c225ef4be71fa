//! A table of the host's values, whose indices serve as the representations of its resources.

use super::Resource;
use super::limits::DEFAULT_TABLE_CAPACITY;
use std::any::Any;
use std::collections::BTreeSet;
use std::fmt;

/// Why a [`ResourceTable`] refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ResourceTableError {
    /// The table has as many entries as it may.
    #[error("the table of resources is full")]
    Full,
    /// There is no such entry.
    #[error("the resource is not present")]
    NotPresent,
    /// The entry holds another type.
    #[error("the resource has another type")]
    WrongType,
    /// The entry's children must be deleted first.
    #[error("the resource has children")]
    HasChildren,
}

type Result<T> = std::result::Result<T, ResourceTableError>;

struct Entry {
    value: Box<dyn Any + Send>,
    parent: Option<u32>,
    children: BTreeSet<u32>,
}

/// Values of any type, each named by a [`Resource`]. An entry can be the child of another, which must outlive it.
///
/// ```
/// let mut table = wager::component::ResourceTable::new();
/// let name = table.push(String::from("first"))?;
/// table.get_mut(&name)?.push('!');
/// assert_eq!(table.delete(name)?, "first!");
/// # Ok::<(), wager::Error>(())
/// ```
pub struct ResourceTable {
    entries: Vec<Option<Entry>>,
    free: Vec<u32>,
    max_capacity: usize,
}

impl ResourceTable {
    /// An empty table.
    pub fn new() -> Self {
        Self::with_capacity(0)
    }

    /// An empty table with room for so many entries.
    pub fn with_capacity(capacity: usize) -> Self {
        Self { entries: Vec::with_capacity(capacity), free: Vec::new(), max_capacity: DEFAULT_TABLE_CAPACITY }
    }

    /// Whether it has no entries.
    pub fn is_empty(&self) -> bool {
        self.entries.len() == self.free.len()
    }

    /// The most entries; a million at first.
    pub fn max_capacity(&self) -> usize {
        self.max_capacity
    }

    /// Changes [that limit](Self::max_capacity).
    pub fn set_max_capacity(&mut self, max: usize) {
        self.max_capacity = max;
    }

    /// Adds a value.
    pub fn push<T: Send + 'static>(&mut self, entry: T) -> Result<Resource<T>> {
        self.insert(Box::new(entry)).map(Resource::new_own)
    }

    fn insert(&mut self, value: Box<dyn Any + Send>) -> Result<u32> {
        if self.entries.len() - self.free.len() >= self.max_capacity.min(u32::MAX as usize) {
            return Err(ResourceTableError::Full);
        }
        let key = self.free.pop().unwrap_or_else(|| {
            self.entries.push(None);
            self.entries.len() as u32 - 1
        });
        self.entries[key as usize] = Some(Entry { value, parent: None, children: BTreeSet::new() });
        Ok(key)
    }

    /// Adds a value, which keeps `parent` from being deleted.
    pub fn push_child<T: Send + 'static, U: 'static>(&mut self, entry: T, parent: &Resource<U>) -> Result<Resource<T>> {
        self.entry(parent.rep())?;
        let child = self.push(entry)?;
        self.adopt(child.rep(), parent.rep())?;
        Ok(child)
    }

    /// Makes an entry the child of another, in place of any parent that it had.
    pub fn add_child<T: 'static, U: 'static>(&mut self, child: Resource<T>, parent: Resource<U>) -> Result<()> {
        self.entry(parent.rep())?;
        self.orphan(child.rep())?;
        self.adopt(child.rep(), parent.rep())
    }

    /// Undoes [`add_child`](Self::add_child).
    pub fn remove_child<T: 'static, U: 'static>(&mut self, child: Resource<T>, parent: Resource<U>) -> Result<()> {
        if self.entry(child.rep())?.parent != Some(parent.rep()) {
            return Err(ResourceTableError::NotPresent);
        }
        self.orphan(child.rep())
    }

    fn adopt(&mut self, child: u32, parent: u32) -> Result<()> {
        self.entry_mut(child)?.parent = Some(parent);
        self.entry_mut(parent)?.children.insert(child);
        Ok(())
    }

    fn orphan(&mut self, child: u32) -> Result<()> {
        if let Some(parent) = self.entry_mut(child)?.parent.take() {
            self.entry_mut(parent)?.children.remove(&child);
        }
        Ok(())
    }

    fn entry(&self, key: u32) -> Result<&Entry> {
        self.entries.get(key as usize).and_then(Option::as_ref).ok_or(ResourceTableError::NotPresent)
    }

    fn entry_mut(&mut self, key: u32) -> Result<&mut Entry> {
        self.entries.get_mut(key as usize).and_then(Option::as_mut).ok_or(ResourceTableError::NotPresent)
    }

    /// A value.
    pub fn get<T: Any>(&self, key: &Resource<T>) -> Result<&T> {
        self.entry(key.rep())?.value.downcast_ref().ok_or(ResourceTableError::WrongType)
    }

    /// A value.
    pub fn get_mut<T: Any>(&mut self, key: &Resource<T>) -> Result<&mut T> {
        self.get_any_mut(key.rep())?.downcast_mut().ok_or(ResourceTableError::WrongType)
    }

    /// A value of any type.
    pub fn get_any_mut(&mut self, key: u32) -> Result<&mut dyn Any> {
        Ok(&mut *self.entry_mut(key)?.value)
    }

    /// Takes a value out.
    pub fn delete<T: Any>(&mut self, resource: Resource<T>) -> Result<T> {
        let key = resource.rep();
        self.get(&resource)?;
        if !self.entry(key)?.children.is_empty() {
            return Err(ResourceTableError::HasChildren);
        }
        self.orphan(key)?;
        let entry = self.entries[key as usize].take().ok_or(ResourceTableError::NotPresent)?;
        self.free.push(key);
        entry.value.downcast().map(|value| *value).map_err(|_| ResourceTableError::WrongType)
    }

    /// The values under several keys at once, each with what the map holds for it.
    pub fn iter_entries<T>(
        &mut self,
        map: std::collections::BTreeMap<u32, T>,
    ) -> impl Iterator<Item = (Result<&mut dyn Any>, T)> {
        let mut rest = self.entries.iter_mut();
        let mut next = 0;
        map.into_iter().map(move |(key, extra)| {
            let entry = rest.nth(key as usize - next).and_then(Option::as_mut);
            next = key as usize + 1;
            (entry.map(|entry| &mut *entry.value as &mut dyn Any).ok_or(ResourceTableError::NotPresent), extra)
        })
    }

    /// The values of an entry's children.
    pub fn iter_children<T: 'static>(
        &self,
        parent: &Resource<T>,
    ) -> Result<impl Iterator<Item = &(dyn Any + Send)> + use<'_, T>> {
        Ok(self.entry(parent.rep())?.children.iter().filter_map(|&child| Some(&*self.entry(child).ok()?.value)))
    }

    /// All values.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut (dyn Any + Send)> {
        self.entries.iter_mut().flatten().map(|entry| &mut *entry.value)
    }
}

impl Default for ResourceTable {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for ResourceTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResourceTable").field("entries", &(self.entries.len() - self.free.len())).finish()
    }
}
