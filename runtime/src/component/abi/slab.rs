//! The numbering of handles, and of what the runtime keeps for them.

use std::ops::{Index, IndexMut};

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

    /// The index of the next entry.
    pub fn next_index(&self) -> u32 {
        self.free.last().map_or(self.entries.len() as u32 + 1, |&index| index)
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

    pub fn len(&self) -> usize {
        self.entries.len() - self.free.len()
    }

    /// The indices of the entries for which `is_wanted` holds.
    pub fn select(&self, is_wanted: impl Fn(&T) -> bool) -> Vec<u32> {
        (1..)
            .zip(&self.entries)
            .filter(|(_, entry)| entry.as_ref().is_some_and(&is_wanted))
            .map(|(index, _)| index)
            .collect()
    }
}

/// For an index of the runtime's own, and not a guest's.
impl<T> Index<u32> for Slab<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: u32) -> &T {
        self.entries[index as usize - 1].as_ref().unwrap_or_else(|| unreachable!("the entry is in use"))
    }
}

impl<T> IndexMut<u32> for Slab<T> {
    #[inline]
    fn index_mut(&mut self, index: u32) -> &mut T {
        self.get(index).unwrap_or_else(|| unreachable!("the entry is in use"))
    }
}
