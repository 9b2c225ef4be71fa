//! Making, growing and changing the memories, tables, globals and tags of a store.
//!
//! Growth asks the limiter and may collect garbage to find room, so it needs the whole store. What the API calls takes
//! values as [`TypedBits`], and so checks them. Raw bits come only from validated code, within `vm`.

use super::footprint::Room;
use super::{Bounds, Table, TableType, TypedBits, Unwind, ValType};
use super::{
    ExternType, Global, GlobalType, Handle, Interruption, Limits, Memory, MemoryType, RefType, Store, StoreId,
};
use anyhow::{Context as _, Result, anyhow, ensure};
use wager_compiler::abi::{FuncRecord, TrapCode, TypeId};
use wager_compiler::module::Kind;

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

impl Store {
    /// The type that import matching sees, in which the minimum size is the current one.
    #[inline]
    pub(crate) fn extern_type(&self, item: Extern) -> ExternType {
        match item {
            Extern::Func(func) => ExternType::Func(self.get(func).type_id),
            Extern::Table(table) => {
                let table = self.get(table);
                let ty = table.ty();
                ExternType::Table(TableType { limits: Limits { minimum: table.len(), ..ty.limits }, ..ty })
            }
            Extern::Memory(memory) => {
                let memory = self.get(memory);
                let ty = memory.ty();
                ExternType::Memory(MemoryType { limits: Limits { minimum: memory.pages(), ..ty.limits }, ..ty })
            }
            Extern::Global(global) => {
                self.assert_owns(global.value().store());
                ExternType::Global(global.ty())
            }
            Extern::Tag(store, tag) => {
                self.assert_owns(store);
                ExternType::Tag(self.tag_type(tag))
            }
        }
    }

    /// Finds room for `bytes` more of memories or tables. That may take a collection, since the GC heap holds more than
    /// it needs while it may. The outer error is the limiter's own.
    pub(super) fn make_room(&mut self, bytes: usize) -> Result<Room> {
        let Some(total) = self.footprint.total_limit() else { return Ok(Ok(())) };
        if let Some(left) = total.checked_sub(self.footprint.bytes_beside_heap(&self.entities).saturating_add(bytes)) {
            let fits = |store: &mut Self| store.footprint.gc_heap_limit().is_some() || store.heap_capacity() <= left;
            if !fits(self) {
                self.collect_within(0, left)?;
            }
            if fits(self) && self.claim(bytes) {
                return Ok(Ok(()));
            }
        }
        Ok(Err(anyhow!("`StoreLimitsBuilder::total_size` allows {total} bytes for all memory and tables together")))
    }

    /// The same for elements that are to hold `value`, which is updated if its object moves.
    fn make_room_for_elements(&mut self, count: u64, ty: RefType, value: &mut u64) -> Result<Room> {
        let scope = self.roots.scope();
        let root = (ValType::Ref(ty).kind() == Kind::Gc).then(|| self.roots.push(*value as u32));
        let room = self.make_room(Table::bytes_of(count));
        if let Some(root) = root {
            *value = self.roots.at(root).into();
        }
        self.roots.close(scope);
        room
    }

    /// Asks the limits for a memory that is about to be made for this store.
    pub(super) fn admit_memory(&mut self, ty: MemoryType) -> Result<()> {
        let pages = ty.limits.minimum;
        Memory::admit(ty, self.footprint.limiter())?;
        self.make_room(ty.bytes_of(pages))?.with_context(|| format!("no room for a memory of {pages} pages"))
    }

    /// A memory of the host's own.
    pub(crate) fn new_memory(&mut self, ty: MemoryType) -> Result<Handle<Memory>> {
        ensure!(!ty.shared, "a shared memory is made by `SharedMemory::new`");
        self.admit_memory(ty)?;
        let bounds = Bounds { store_total: self.footprint.total_limit(), pool: None };
        let memory = Memory::new(&self.engine, ty, 0, bounds)?;
        self.footprint.taken.unshared_bytes += memory.len();
        Ok(self.entities.add_memory(memory))
    }

    /// May collect.
    pub(crate) fn grow_memory(&mut self, memory: Handle<Memory>, delta: u64) -> Result<Option<u64>> {
        let bytes = self.get(memory).ty().bytes_of(delta);
        let room = self.make_room(bytes)?;
        let memory = self.entities.get(memory);
        let old = memory.grow(delta, self.footprint.limiter(), room)?;
        if old.is_some() && !memory.ty().shared {
            self.footprint.taken.unshared_bytes += bytes;
        }
        self.settle_claims();
        Ok(old)
    }

    /// A table of the host's own. May collect.
    pub(crate) fn new_table(&mut self, ty: TableType, initial: TypedBits) -> Result<Handle<Table>> {
        self.new_table_with_bits(ty, initial.bits(self, ValType::Ref(ty.element)) as u64, 0, None)
    }

    /// `filled` is how many elements are about to be written, and `pooled` how many a pool allows. May collect.
    pub(super) fn new_table_with_bits(
        &mut self,
        ty: TableType,
        mut initial: u64,
        filled: usize,
        pooled: Option<usize>,
    ) -> Result<Handle<Table>> {
        let length = ty.limits.minimum;
        Table::admit(ty, self.footprint.limiter())?;
        self.make_room_for_elements(length, ty.element, &mut initial)?
            .with_context(|| format!("no room for a table of {length} elements"))?;
        let short = if self.entities.table_count() < FEW_TABLES { SHORT_TABLE } else { TINY_TABLE };
        let table = Table::new(ty, initial, short.max(2 * filled), pooled)?;
        self.footprint.taken.unshared_bytes += Table::bytes_of(length);
        self.keep_types_of(ValType::Ref(ty.element));
        Ok(self.entities.add_table(table))
    }

    pub(crate) fn element_type(&self, table: Handle<Table>) -> ValType {
        ValType::Ref(self.get(table).ty().element)
    }

    /// May collect.
    pub(crate) fn grow_table(
        &mut self,
        table: Handle<Table>,
        delta: u64,
        value: TypedBits,
    ) -> Result<Option<u64>, Unwind> {
        let bits = value.bits(self, self.element_type(table));
        self.grow_table_with_bits(table, delta, bits as u64, Interruption::NEVER)
    }

    /// May collect.
    pub(super) fn grow_table_with_bits(
        &mut self,
        table: Handle<Table>,
        delta: u64,
        mut value: u64,
        interruption: Interruption<'_>,
    ) -> Result<Option<u64>, Unwind> {
        let room = self.make_room_for_elements(delta, self.get(table).ty().element, &mut value)?;
        let old = self.entities.table_mut(table).grow(delta, value, self.footprint.limiter(), room, interruption)?;
        if old.is_some() {
            self.footprint.taken.unshared_bytes += Table::bytes_of(delta);
        }
        self.settle_claims();
        Ok(old)
    }

    pub(crate) fn fill_table(
        &mut self,
        table: Handle<Table>,
        start: u64,
        value: TypedBits,
        count: u64,
    ) -> Result<(), TrapCode> {
        let bits = value.bits(self, self.element_type(table));
        self.entities.table_mut(table).fill(start, bits as u64, count, Interruption::NEVER)
    }

    /// Each table comes with its first index. The outer error is that of types which do not fit.
    pub(crate) fn copy_table(
        &mut self,
        target: (Handle<Table>, u64),
        source: (Handle<Table>, u64),
        count: u64,
    ) -> Result<Result<(), TrapCode>> {
        let fits = self.element_type(source.0).matches(self.element_type(target.0), self.engine.types());
        ensure!(fits, "type mismatch: the source table's elements do not fit the destination");
        Ok(self.entities.copy_table(target, source, count, Interruption::NEVER))
    }

    /// A global of the host's own.
    pub(crate) fn new_global(&mut self, ty: GlobalType, value: TypedBits) -> Global {
        let bits = value.bits(self, ty.content);
        self.keep_types_of(ty.content);
        self.entities.add_global(ty, bits)
    }

    /// # Panics
    /// If the global is immutable, since code relies on the value of such a one.
    pub(crate) fn set_global(&mut self, global: Global, value: TypedBits) {
        assert!(global.ty().mutable);
        *self.entities.global_mut(global.value()) = value.bits(self, global.ty().content);
    }

    /// A tag of the host's own. Returns its id.
    pub(crate) fn new_tag(&mut self, ty: TypeId) -> u32 {
        self.keep_type(ty);
        self.entities.add_tag(ty)
    }

    pub(crate) fn tag_type(&self, tag: u32) -> TypeId {
        self.entities.tag_type(tag)
    }
}
