//! Functions, tables, memories, globals and tags, as a store hands them out and takes them in.

use super::memory::bytes_of;
use super::store::Stable;
use super::*;
use anyhow::{Context as _, Result};
use std::sync::Arc;
use wager_compiler::abi::{FuncRecord, TypeClass, TypeId};

/// A store's first few tables are allocated up to a length at which that is quicker than mapping them ...
const FEW_TABLES: usize = 16;
const SHORT_TABLE: usize = 8192;
/// ... and the others only while they are much smaller than a page.
const TINY_TABLE: usize = 32;

/// Something of one store that can be imported or exported.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Extern {
    Func(Handle<FuncRecord>),
    Table(Handle<Table>),
    Memory(Handle<Memory>),
    Global(Global),
    /// The tag's id in its store.
    Tag(StoreId, u32),
}

/// A global is only sixteen bytes in a context, so its handle carries its type.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Global {
    pub value: Handle<u128>,
    pub ty: GlobalType,
}

impl Store {
    /// The type that import matching sees, in which the minimum size is the current one.
    pub(crate) fn extern_type(&self, item: Extern) -> ExternType {
        match item {
            Extern::Func(func) => ExternType::Func(self.get(func).type_id),
            Extern::Table(table) => {
                let (ty, minimum) = (self.get(table).ty(), self.get(table).len());
                ExternType::Table(TableType { limits: Limits { minimum, ..ty.limits }, ..ty })
            }
            Extern::Memory(memory) => {
                let (ty, minimum) = (self.get(memory).ty(), self.get(memory).pages());
                ExternType::Memory(MemoryType { limits: Limits { minimum, ..ty.limits }, ..ty })
            }
            Extern::Global(global) => {
                self.assert_owns(global.value.store);
                ExternType::Global(global.ty)
            }
            Extern::Tag(store, tag) => {
                self.assert_owns(store);
                ExternType::Tag(self.tag_type(tag))
            }
        }
    }

    /// Asks the limits for a memory that is about to be made for this store.
    pub(super) fn admit_memory(&mut self, ty: MemoryType) -> Result<()> {
        let pages = ty.limits.minimum;
        Memory::admit(ty, self.limiter())?;
        self.make_room(bytes_of(pages))?.with_context(|| format!("no room for a memory of {pages} pages"))
    }

    /// A memory of the host's own, which is not shared.
    pub(crate) fn new_memory(&mut self, ty: MemoryType) -> Result<Handle<Memory>> {
        self.admit_memory(ty)?;
        let limit = self.total_limit();
        Ok(self.add_memory(Memory::new(&self.engine, ty, 0, limit)?))
    }

    /// Counts a memory towards the store's total.
    pub(super) fn count_memory(&mut self, memory: &Arc<Memory>) {
        if !memory.ty().shared {
            self.unshared_bytes += memory.len();
        } else if !self.shared_memories.iter().any(|known| Arc::ptr_eq(known, memory)) {
            self.shared_memories.push(memory.clone());
        }
    }

    pub(crate) fn add_memory(&mut self, memory: Arc<Memory>) -> Handle<Memory> {
        let pointer = Arc::as_ptr(&memory);
        self.count_memory(&memory);
        if !memory.ty().shared {
            self.memories.push(memory);
        }
        // SAFETY: `self.memories` or `self.shared_memories` now keeps it.
        unsafe { Handle::new(self.id, pointer) }
    }

    /// The bytes of a memory that is not shared.
    #[inline]
    pub(crate) fn memory_data(&self, memory: Handle<Memory>) -> &[u8] {
        let memory = self.get(memory);
        // SAFETY: the bytes are accessible, and only this store can change them, through `&mut self`.
        unsafe { std::slice::from_raw_parts(memory.base(), memory.len()) }
    }

    /// The bytes of a memory that is not shared.
    #[inline]
    pub(crate) fn memory_data_mut(&mut self, memory: Handle<Memory>) -> &mut [u8] {
        let memory = self.get(memory);
        // SAFETY: the bytes are accessible, and only this store can reach them.
        unsafe { std::slice::from_raw_parts_mut(memory.base(), memory.len()) }
    }

    /// May collect.
    pub(crate) fn grow_memory(&mut self, memory: Handle<Memory>, delta: u64) -> Result<Option<u64>> {
        self.assert_owns(memory.store);
        let room = self.make_room(bytes_of(delta))?;
        // SAFETY: the store keeps the memory, which is not part of what the limiter borrows.
        let memory = unsafe { &*memory.pointer() };
        let old = memory.grow(delta, self.limiter(), room)?;
        if old.is_some() && !memory.ty().shared {
            self.unshared_bytes += bytes_of(delta);
        }
        Ok(old)
    }

    /// `initial` must be a value of this store, of the table's element type. `filled` is how many elements are about to
    /// be written. May collect.
    pub(crate) fn add_table(&mut self, ty: TableType, mut initial: u64, filled: usize) -> Result<Handle<Table>> {
        let length = ty.limits.minimum;
        Table::admit(ty, self.limiter())?;
        self.make_room_for_elements(length, ty.element, &mut initial)?
            .with_context(|| format!("no room for a table of {length} elements"))?;
        let max_allocated = (2 * filled).max(if self.tables.len() < FEW_TABLES { SHORT_TABLE } else { TINY_TABLE });
        let table = Stable::new(Box::new(Table::new(ty, initial, max_allocated)?));
        self.unshared_bytes += Table::bytes_of(length);
        let pointer = table.pointer();
        self.keep_types_of(ValType::Ref(ty.element));
        self.tables.push(table);
        // SAFETY: `self.tables` now keeps it.
        Ok(unsafe { Handle::new(self.id, pointer) })
    }

    pub(crate) fn table_mut(&mut self, table: Handle<Table>) -> &mut Table {
        self.assert_owns(table.store);
        // SAFETY: the store keeps the table, and is borrowed exclusively.
        unsafe { &mut *table.pointer() }
    }

    /// May collect.
    pub(crate) fn grow_table(
        &mut self,
        table: Handle<Table>,
        delta: u64,
        mut value: u64,
        interruption: Interruption<'_>,
    ) -> Result<Option<u64>, Unwind> {
        let room = self.make_room_for_elements(delta, self.get(table).ty().element, &mut value)?;
        // SAFETY: as in `table_mut`, since `get` checked the owner; the table is not part of what the limiter borrows.
        let old = unsafe { &mut *table.pointer() }.grow(delta, value, self.limiter(), room, interruption)?;
        if old.is_some() {
            self.unshared_bytes += Table::bytes_of(delta);
        }
        Ok(old)
    }

    pub(crate) fn copy_table(
        &mut self,
        (target, to): (Handle<Table>, u64),
        (source, from): (Handle<Table>, u64),
        count: u64,
        interruption: Interruption<'_>,
    ) -> Result<(), TrapCode> {
        self.assert_owns(target.store);
        self.assert_owns(source.store);
        // SAFETY: the store keeps both tables, and is borrowed exclusively.
        unsafe { Table::copy((target.pointer(), to), (source.pointer(), from), count, interruption) }
    }

    /// `bits` must be a value of this store, of the global's type.
    pub(crate) fn add_global(&mut self, ty: GlobalType, bits: u128) -> Global {
        let value = Stable::new(Box::new(bits));
        let pointer = value.pointer();
        self.keep_types_of(ty.content);
        self.globals.push((value, ty));
        // SAFETY: `self.globals` now keeps it.
        Global { value: unsafe { Handle::new(self.id, pointer) }, ty }
    }

    /// `bits` must be a value of this store, of the global's type.
    pub(crate) fn set_global(&mut self, global: Global, bits: u128) {
        self.assert_owns(global.value.store);
        // SAFETY: the store keeps the value, and is borrowed exclusively.
        unsafe { global.value.pointer().write(bits) };
    }

    /// The store must keep the type registered.
    pub(crate) fn add_tag(&mut self, ty: TypeId) -> u32 {
        self.tags.push(ty);
        self.tags.len() as u32 - 1
    }

    pub(crate) fn tag_type(&self, tag: u32) -> TypeId {
        self.tags[tag as usize]
    }

    /// The most precise type of `bits`, a reference of this store in the hierarchy of `heap`.
    pub(crate) fn exact_type(&self, bits: u64, heap: HeapType) -> RefType {
        let heap = match heap.top() {
            _ if bits == 0 => heap.bottom(),
            // SAFETY: a function reference that is not null is the address of a record that the store keeps.
            HeapType::Func => HeapType::Concrete(unsafe { (*(bits as *const FuncRecord)).type_id }, TypeClass::Func),
            HeapType::Any => self.any_type(bits as u32),
            top => top,
        };
        RefType { nullable: bits == 0, heap }
    }

    /// Whether `bits`, a reference of this store in the hierarchy of `ty`, has that type.
    pub(crate) fn has_type(&self, bits: u64, ty: RefType) -> bool {
        let actual = self.exact_type(bits, ty.heap);
        (ty.nullable || !actual.nullable) && actual.heap.matches(ty.heap, |sub, sup| self.is_subtype(sub, sup))
    }

    /// Takes no lock, since `sub` is the type of something in this store.
    pub(super) fn is_subtype(&self, sub: TypeId, sup: TypeId) -> bool {
        std::iter::successors(Some(sub), |&id| self.type_def(id).declaration.supertype).any(|id| id == sup)
    }
}
