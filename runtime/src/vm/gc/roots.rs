//! The references that Rust code holds. It names them by position, so that the collector can move their objects.

use crate::vm::{Store, StoreId};
use anyhow::{Result, bail};
use rustc_hash::FxHashSet;
use std::sync::{Arc, Weak};

/// Names an entry of a store's [`Roots`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Root {
    store: StoreId,
    position: u32,
    is_owned: bool,
    /// Tells the entry from later ones at the same position.
    serial: u64,
}

#[derive(Clone, Copy, Default)]
struct RootSlot {
    reference: u32,
    serial: u64,
}

#[derive(Default)]
pub(crate) struct Roots {
    /// A stack, cut back at the end of each scope.
    scoped: Vec<RootSlot>,
    /// How many of those were there when the running task was resumed. Its scopes may be older, yet must leave them.
    pub floor: usize,
    /// Each lasts while its token has an owner; a free entry has serial zero.
    owned: Vec<(RootSlot, Weak<()>)>,
    free: Vec<u32>,
    /// How many owned entries there may be before the abandoned ones are looked for.
    owned_limit: usize,
    serial: u64,
    /// The references that the host has been given as numbers since the last collection. They are no roots.
    exposed: FxHashSet<u32>,
}

impl Roots {
    #[inline]
    pub fn scope(&self) -> usize {
        self.scoped.len()
    }

    /// Ends the roots that were pushed since the scope was taken.
    #[inline]
    pub fn close(&mut self, scope: usize) {
        if self.scoped.len() > scope {
            self.scoped.truncate(scope.max(self.floor));
        }
    }

    fn entry(&mut self, reference: u32) -> RootSlot {
        self.serial += 1;
        RootSlot { reference, serial: self.serial }
    }

    /// Returns the new root's position.
    pub fn push(&mut self, reference: u32) -> usize {
        let entry = self.entry(reference);
        self.scoped.push(entry);
        self.scoped.len() - 1
    }

    pub fn at(&self, position: usize) -> u32 {
        self.scoped[position].reference
    }

    pub fn expose(&mut self, reference: u32) {
        if reference != 0 && reference & 1 == 0 {
            self.exposed.insert(reference);
        }
    }

    pub fn is_exposed(&self, reference: u32) -> bool {
        self.exposed.contains(&reference)
    }

    pub fn reserve(&mut self, additional: usize) {
        self.scoped.reserve(additional);
    }

    fn free_abandoned(&mut self) {
        for ((entry, token), position) in self.owned.iter_mut().zip(0..) {
            if entry.serial != 0 && token.strong_count() == 0 {
                *entry = RootSlot::default();
                *token = Weak::new();
                self.free.push(position);
            }
        }
        self.owned_limit = 2 * (self.owned.len() - self.free.len());
    }

    pub(super) fn visit(&mut self, visit: &mut dyn FnMut(&mut u32)) {
        self.free_abandoned();
        self.exposed.clear();
        let owned = self.owned.iter_mut().map(|(entry, _)| entry);
        self.scoped.iter_mut().chain(owned).for_each(|entry| visit(&mut entry.reference));
    }
}

impl Store {
    /// Roots a reference of this store until the current scope ends.
    pub(crate) fn root(&mut self, reference: u32) -> Root {
        let position = self.roots.push(reference) as u32;
        Root { store: self.id, position, is_owned: false, serial: self.roots.serial }
    }

    /// Roots a reference of this store until the token and its clones are dropped.
    pub(crate) fn root_owned(&mut self, reference: u32) -> (Root, Arc<()>) {
        let roots = &mut self.roots;
        if roots.free.is_empty() && roots.owned.len() >= roots.owned_limit {
            roots.free_abandoned();
        }
        let position = roots.free.pop().unwrap_or_else(|| {
            roots.owned.push(Default::default());
            roots.owned.len() as u32 - 1
        });
        let token = Arc::new(());
        roots.owned[position as usize] = (roots.entry(reference), Arc::downgrade(&token));
        (Root { store: self.id, position, is_owned: true, serial: roots.serial }, token)
    }

    /// The reference, which is good until the next collection.
    pub(crate) fn resolve(&self, root: Root) -> Result<u32> {
        let position = root.position as usize;
        let entry = if root.is_owned {
            self.roots.owned.get(position).map(|it| &it.0)
        } else {
            self.roots.scoped.get(position)
        };
        match entry {
            _ if root.store != self.id => bail!("a GC reference was used with the wrong store"),
            Some(entry) if entry.serial == root.serial => Ok(entry.reference),
            _ => bail!("a GC reference was used after it was unrooted"),
        }
    }
}
