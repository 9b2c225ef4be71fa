//! The flat array of an engine's types, which casts and the collector read without a lock.
//!
//! A [`TypeId`] is the offset of its entry. The array never moves, and an entry is written only when its id is given to
//! a new type. So whoever keeps a type registered may read its entry.

use super::{NEAR_BYTES, TypeDef, TypeRegistry, reference_offsets};
use crate::sys::memory::{GRANULE, Mapping};
use crate::vm::{Composite, Store, lock};
use anyhow::{Context as _, Result};
use std::sync::{Arc, Mutex};
use wager_compiler::abi::{ARRAY_ELEMENTS_OFFSET, TypeDisplay, TypeId};
use wager_compiler::module::Kind;

/// Distinct types that can be alive in one engine: a few more than one module may declare.
pub(super) const MAX_TYPES: usize = 1 << 20;
pub(super) const ENTRY_BYTES: usize = size_of::<TypeEntry>();

/// What lies at a [`TypeId`]'s offset in the array.
#[repr(C)]
struct TypeEntry {
    display: TypeDisplay,
    tracing: Tracing,
}

/// What the collector needs to know of a type, in half a cache line.
#[repr(C, align(32))]
#[derive(Clone, Copy, Debug)]
pub(in crate::vm) struct Tracing {
    /// The object's size, without an array's elements.
    pub bytes: u32,
    /// Zero unless this is an array.
    pub element_bytes: u32,
    /// Bit `n` is set if 32-bit word `n` is a reference. For an array: not zero if its elements are.
    pub references: u64,
    pub has_far_references: bool,
    def: *const TypeDef,
}

impl Tracing {
    fn new(def: &Arc<TypeDef>) -> Self {
        let (bytes, element_bytes, references) = match def.declaration.composite {
            Composite::Array(element) => {
                let element = element.storage();
                (ARRAY_ELEMENTS_OFFSET, element.bytes(), u64::from(element.kind() == Kind::Gc))
            }
            _ => {
                let near = reference_offsets(&def.layout).filter(|&offset| offset < NEAR_BYTES);
                (def.layout.bytes, 0, near.fold(0, |mask, offset| mask | 1 << (offset / 4)))
            }
        };
        let has_far_references = !def.far_references.is_empty();
        Self { bytes, element_bytes, references, has_far_references, def: Arc::as_ptr(def) }
    }
}

#[derive(Debug)]
pub(super) struct TypeTable {
    mapping: Mapping,
    /// Its lock also keeps writers apart.
    committed_bytes: Mutex<usize>,
}

impl TypeTable {
    pub fn new() -> Result<Self> {
        let mapping = Mapping::reserve_for_growth(MAX_TYPES * ENTRY_BYTES, 0)
            .context("cannot reserve address space for types")?;
        Ok(Self { mapping, committed_bytes: Mutex::new(0) })
    }

    pub fn address(&self) -> usize {
        self.mapping.base() as usize
    }

    #[inline]
    fn entry(&self, id: TypeId) -> *mut TypeEntry {
        self.mapping.base().wrapping_add(id.0 as usize).cast()
    }

    /// Makes the first `count` entries writable.
    pub fn make_room(&self, count: usize) -> Result<()> {
        let mut committed = lock(&self.committed_bytes);
        let needed = (count * ENTRY_BYTES).next_multiple_of(GRANULE).max(*committed);
        self.mapping.commit(*committed..needed)?;
        *committed = needed;
        Ok(())
    }

    /// Fills in the entry of a type that is being registered.
    pub fn write(&self, display: TypeDisplay, def: &Arc<TypeDef>) {
        let committed = lock(&self.committed_bytes);
        let offset = def.id.0 as usize;
        assert!(offset.is_multiple_of(ENTRY_BYTES) && offset + ENTRY_BYTES <= *committed);
        // SAFETY: the entry is aligned and committed, and the lock keeps other writers out. Readers promise that their
        // type stays registered, so none is reading an entry that is given to a new one.
        unsafe { self.entry(def.id).write(TypeEntry { display, tracing: Tracing::new(def) }) };
    }
}

impl TypeRegistry {
    /// # Safety
    /// The type is registered here, and stays so for `'a`.
    #[inline]
    pub(in crate::vm) unsafe fn tracing<'a>(&self, id: TypeId) -> &'a Tracing {
        // SAFETY: registration wrote the entry, and it is written again only after the type is released.
        unsafe { &(*self.table.entry(id)).tracing }
    }

    /// # Safety
    /// The type is registered here, and stays so for `'a`.
    #[inline]
    pub unsafe fn def<'a>(&self, id: TypeId) -> &'a TypeDef {
        // SAFETY: the entry points into `State::defs`, which keeps the definition while the type is registered.
        unsafe { &*self.tracing(id).def }
    }
}

impl Store {
    /// The definition of a type that something in this store has.
    #[inline]
    pub(crate) fn type_def<'a>(&self, id: TypeId) -> &'a TypeDef {
        // SAFETY: the store's modules, host functions and kept types hold all such types registered. Callers hold the
        // store for as long as the result, which is not tied to it only so that they can go on to change it.
        unsafe { self.engine.types().def(id) }
    }
}
