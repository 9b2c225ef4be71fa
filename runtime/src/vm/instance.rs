//! An instance: the owner of a context, and the typed view of what is in it.
//!
//! This file alone writes and reads the fields that [`ContextLayout`] places. [`Instance::create`] binds every function,
//! memory, table, global and tag before anything else sees the instance, and each accessor checks its index.

use super::context::ContextAllocation;
use super::instantiate::Initializer;
use super::retirement::CodeHold;
use super::segments::Segments;
use super::{Context, Extern, Global, GlobalType, Handle, Imports, Interruption, LoadedModule, Memory, Module};
use super::{Lease, ModuleSource, RetiredCode, Store, StoreId, Table, Unwind};
use anyhow::{Context as _, Result};
use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;
use wager_compiler::abi::{Binding, ContextLayout, FuncRecord, SegmentView, TypeId};
use wager_compiler::module::{
    DataIndex, ElemIndex, Entity, FuncIndex, GlobalIndex, Kind, MemoryIndex, TableIndex, TagIndex, TypeIndex,
};
use wager_compiler::profile::ForeignTarget;

pub(crate) struct Instance {
    context: Context,
    pub module: Module,
    store: StoreId,
    /// These two are copies, to spare builtins a chain of loads.
    layout: ContextLayout,
    memory_count: usize,
    room: ContextRoom,
    /// The defined memories that are not at the context.
    memories: Vec<Arc<Memory>>,
    /// As their exporters declared them, which can be more precise than the imports.
    imported_global_types: Vec<GlobalType>,
    pub(super) segments: RefCell<Segments>,
    code_hold: CodeHold,
    _leases: Option<[Lease; 3]>,
}

/// What keeps a context allocated.
enum ContextRoom {
    BeforeMemory(Option<Arc<Memory>>),
    Alone { _allocation: ContextAllocation },
}

impl Instance {
    #[inline]
    pub fn module(&self) -> &LoadedModule {
        self.module.vm()
    }

    pub(super) fn store(&self) -> StoreId {
        self.store
    }

    pub fn context(&self) -> Context {
        self.context
    }

    /// Those of its store.
    #[inline]
    pub fn handle(&self) -> Handle<Self> {
        // SAFETY: `create` is the only way to make an instance, and gives it to its store.
        unsafe { Handle::new(self.store, self) }
    }

    /// # Safety
    /// The layout gave `offset` for a `T`, with an index that the module has.
    #[inline]
    unsafe fn read<T>(&self, offset: i32) -> T {
        // SAFETY: the field lies in the context, and `create` has written it.
        unsafe { self.context.at::<T>(offset).read() }
    }

    /// # Panics
    /// Unless the function is imported or escaping. Like the accessors below, also if the module has no such index.
    pub fn func(&self, func: FuncIndex) -> Handle<FuncRecord> {
        let info = self.module().info();
        let record = match info.funcs[func].record {
            Some(position) => self.context.at::<FuncRecord>(self.layout.func_record(position)),
            None => {
                assert!(info.is_imported(func), "only a function that escapes has a record");
                // SAFETY: the function is imported, so it has this field.
                unsafe { self.read(self.layout.imported_func(func)) }
            }
        };
        // SAFETY: the record is in this context, or is an import from the same store.
        unsafe { Handle::new(self.store, record) }
    }

    #[inline]
    pub fn memory(&self, memory: MemoryIndex) -> Handle<Memory> {
        assert!((memory.as_u32() as usize) < self.memory_count);
        // SAFETY: the index exists, and its binding names a memory that this instance or its store keeps.
        unsafe { Handle::new(self.store, self.read::<Binding>(self.layout.memory(memory)).record as *const Memory) }
    }

    pub(super) fn table(&self, table: TableIndex) -> Handle<Table> {
        assert!(self.module().info().tables.is_valid(table));
        // SAFETY: the index exists, and its binding names a table that the store keeps.
        unsafe { Handle::new(self.store, self.read::<Binding>(self.layout.table(table)).record as *const Table) }
    }

    /// Where a global's bits are.
    pub(super) fn global_value(&self, global: GlobalIndex) -> Handle<u128> {
        assert!(self.module().info().globals.is_valid(global));
        let offset = self.layout.global(global);
        let is_imported = self.module().info().is_imported_global(global);
        // SAFETY: the index exists. The field holds a defined global's bits, or the address of those of an import from
        // the same store.
        unsafe {
            Handle::new(self.store, if is_imported { self.read(offset) } else { self.context.at::<u128>(offset) })
        }
    }

    pub fn global(&self, global: GlobalIndex) -> Global {
        // An accessed word comes after the defined globals, and has exactly the type that the module gives it.
        let is_declared_import = global.as_u32() < self.module().info().imported.globals;
        let imported = is_declared_import.then(|| self.imported_global_types[global.as_u32() as usize]);
        let ty = imported.unwrap_or_else(|| self.module().global_type(global));
        // SAFETY: the type is that of the global's exporter, or of this module if it defines the global.
        unsafe { Global::new(self.global_value(global), ty) }
    }

    /// The instance and the index of a function of this store, unless it is the host's.
    pub fn defining(store: &Store, func: Handle<FuncRecord>) -> Option<(&Self, FuncIndex)> {
        let record = store.get(func);
        // SAFETY: a record's context is one of its store, which is borrowed for as long as the result.
        let instance = unsafe { Context::from_address(record.context) }.instance()?;
        Some((instance, FuncIndex::from_u32(record.index)))
    }

    /// How a profile names one of its functions.
    pub fn target(&self, func: FuncIndex) -> Option<ForeignTarget> {
        let first = self.module().first_target;
        (first != 0).then(|| ForeignTarget(first + func.as_u32()))
    }

    /// Nothing for null, past the table's end, or in a table of anything else.
    pub(super) fn table_func(&self, store: &Store, table: TableIndex, index: u32) -> Option<Handle<FuncRecord>> {
        let holds_funcs = self.module().info().table_kind(table) == Kind::Func;
        let bits = store.get(self.table(table)).get(index.into()).filter(|&bits| holds_funcs && bits != 0)?;
        // SAFETY: an element of a table of functions is null, or the address of a record that the store keeps.
        Some(unsafe { Handle::new(self.store, bits as *const FuncRecord) })
    }

    /// The immutable global that was initialized with this object.
    pub fn global_holding(&self, object: u32) -> Option<GlobalIndex> {
        let info = self.module().info();
        let globals = info.object_globals.clone().map(GlobalIndex::from_u32);
        let mut constants = globals.filter(|&global| info.constant_object(global).is_some());
        // SAFETY: these are globals of the module, and a reference is the first four bytes of one.
        constants.find(|&global| unsafe { self.read::<u32>(self.layout.global(global)) } == object)
    }

    /// Whether the module has replaced code since the last [`Self::release_replaced_code`].
    #[inline]
    pub fn has_missed_replacements(&self) -> bool {
        self.code_hold.is_behind()
    }

    #[inline]
    pub fn keeps_replaced_code(&self) -> bool {
        self.code_hold.keeps_any()
    }

    /// Points the records that lead to replaced code at the entry stub again, which finds the new code.
    ///
    /// # Safety
    /// None of the store's code runs during this call, and `has_frame` holds for the start of all code that is going
    /// to be returned to, jumped to or read, other than through a record.
    pub unsafe fn release_replaced_code(&self, has_frame: impl Fn(usize) -> bool) {
        let module = self.module();
        let forget = |retired: &RetiredCode| {
            for offset in module.source().records_of(retired.func) {
                // SAFETY: the offset is that of one of this instance's records, which no code is reading.
                let record = unsafe { &mut *self.context.at::<FuncRecord>(offset) };
                if record.code == retired.start {
                    record.code = module.code.entry_stub();
                }
            }
        };
        self.code_hold.catch_up(forget, has_frame);
    }

    /// Lets compiled code copy from a passive data segment, or stops that.
    pub(super) fn set_data_view(&self, data: DataIndex, is_open: bool) {
        let contents = if is_open { self.module().source().data(data) } else { &[] };
        if let Some(offset) = self.layout.data_view(data) {
            // SAFETY: the field is a view, which no code reads while the runtime has the store. The bytes are the
            // module's, which outlives the instance.
            unsafe { self.context.at::<SegmentView>(offset).write(view_of(contents)) }
        }
    }

    /// Lets compiled code copy from the values of a passive element segment, if `segments` has them.
    pub(super) fn update_element_view(&self, elem: ElemIndex, segments: &Segments) {
        let values = segments.values.get(&elem).map_or(&[][..], Vec::as_slice);
        if let Some(offset) = self.layout.element_view(elem) {
            // SAFETY: the field is a view, which no code reads while the runtime has the store. Once code runs, only
            // dropping the segment moves its values, and that comes here again.
            unsafe { self.context.at::<SegmentView>(offset).write(view_of(values)) }
        }
    }

    pub(super) fn type_id(&self, ty: TypeIndex) -> TypeId {
        self.module().source().type_ids[ty]
    }

    fn tag(&self, tag: TagIndex) -> u32 {
        assert!(self.module().info().tags.is_valid(tag));
        // SAFETY: the index exists.
        unsafe { self.read(self.layout.tag(tag)) }
    }

    /// # Panics
    /// For a function that is neither exported nor the start function.
    pub fn entity(&self, entity: Entity) -> Extern {
        match entity {
            Entity::Func(func) => Extern::Func(self.func(func)),
            Entity::Table(table) => Extern::Table(self.table(table)),
            Entity::Memory(memory) => Extern::Memory(self.memory(memory)),
            Entity::Global(global) => Extern::Global(self.global(global)),
            Entity::Tag(tag) => Extern::Tag(self.store, self.tag(tag)),
        }
    }
}

impl Instance {
    /// Does all of instantiation that changes nothing outside the instance. A failure leaves the store as it was, but
    /// for garbage in its GC heap.
    pub(super) fn create(
        store: &mut Store,
        imports: &Imports<'_>,
        interruption: Interruption<'_>,
    ) -> Result<Rc<Self>, Unwind> {
        let checkpoint = store.entities.checkpoint();
        let taken = store.footprint.taken;
        let scope = store.roots.scope();
        // A limiter or the destructor of a host value can panic.
        let outcome = catch_unwind(AssertUnwindSafe(|| Self::build(store, imports, interruption)));
        let outcome = outcome.unwrap_or_else(|panic| Err(Unwind::Panic(panic)));
        if outcome.is_err() {
            // SAFETY: no code of the instance has run, and nothing that was there before has been written to. So only
            // what goes here refers to it, apart from GC objects that nothing leads to any more.
            unsafe { store.entities.roll_back(checkpoint) };
            store.footprint.taken = taken;
            store.roots.close(scope);
        }
        store.settle_claims();
        outcome
    }

    fn build(store: &mut Store, imports: &Imports<'_>, interruption: Interruption<'_>) -> Result<Rc<Self>, Unwind> {
        let module = imports.module();
        let items = imports.items(store);
        store.footprint.count_instance(module.vm().info())?;
        if items.iter().any(|&item| matches!(item, Extern::Memory(memory) if store.get(memory).ty().shared)) {
            store.make_room(0)?.context("no room for a shared memory")?;
        }
        if module.vm().info().needs_heap {
            store.ensure_heap()?;
        }
        let mut instance = Self::allocate(store, module)?;
        instance.bind_imports(store, module.vm(), items);
        instance.define_entities(store, module.vm(), interruption)?;

        let instance = Rc::new(instance);
        let mut header = store.context_header(Rc::as_ptr(&instance) as usize);
        header.first_target = module.vm().first_target;
        module.vm().code.on_instance(store, items);
        instance.module().code.prime_dispatch(&mut header.dispatch);
        // SAFETY: every context has room for a header, and no code runs with this one yet.
        unsafe { instance.context.header().write(header) };
        store.entities.add_instance(instance.clone());
        Initializer { store, instance: &instance, interruption }.initialize_own_state()?;
        Ok(instance)
    }

    /// An instance whose context has what is the same for every use of its address: function records and type ids.
    fn allocate(store: &mut Store, handle: &Module) -> Result<Self> {
        let module = handle.vm();
        let ModuleSource { info, layout, .. } = &**module.source();
        let first = MemoryIndex::from_u32(0);
        let leases = module.engine.pool().map(|pool| pool.lease_instance(info)).transpose()?;
        let code_hold = module.code.retirements().hold();
        // Of the context's last instance, if it has had one.
        let mut retirements_read = None;
        let context;
        let room = if info.memories.is_valid(first) && info.memory_is_at_context(first) {
            store.admit_memory(info.memories[first].into())?;
            let limit = store.footprint.total_limit();
            let idle = module.take_idle_memory(limit).map(|(memory, position)| {
                retirements_read = Some(position);
                memory
            });
            let memory = idle.map_or_else(|| module.new_memory(first, layout.bytes(), limit), Ok)?;
            store.footprint.taken.unshared_bytes += memory.len();
            // SAFETY: the memory was made with room for this module's context, and the instance keeps it.
            context = unsafe { Context::from_address(memory.base() as usize) };
            ContextRoom::BeforeMemory(Some(memory))
        } else {
            let allocation = ContextAllocation::new(layout.bytes())?;
            context = allocation.context();
            ContextRoom::Alone { _allocation: allocation }
        };
        let mut instance = Self {
            context,
            module: handle.clone(),
            store: store.id,
            layout: layout.clone(),
            memory_count: info.memories.len(),
            room,
            memories: Vec::new(),
            imported_global_types: Vec::new(),
            segments: RefCell::default(),
            code_hold,
            _leases: leases,
        };
        if retirements_read != Some(instance.code_hold.position()) {
            instance.write_records(module);
        }
        if retirements_read.is_some() {
            // They hold another store's values, and those of reference type are roots before they are initialized.
            for global in info.globals.keys() {
                // SAFETY: the global is the module's, and has sixteen bytes.
                unsafe { instance.write(layout.global(global), 0u128) };
            }
            for offset in layout.segment_views() {
                // SAFETY: the field is a view.
                unsafe { instance.write(offset, SegmentView::default()) };
            }
        }
        Ok(instance)
    }

    /// # Safety
    /// The layout gave `offset` for a `T`, with an index that the module has.
    unsafe fn write<T>(&mut self, offset: i32, value: T) {
        // SAFETY: the field lies in the context, and no code runs with an instance that is borrowed exclusively.
        unsafe { self.context.at::<T>(offset).write(value) }
    }

    fn write_records(&mut self, module: &LoadedModule) {
        let ModuleSource { info, layout, type_ids, .. } = &**module.source();
        for (ty, &id) in type_ids {
            // SAFETY: the type is the module's.
            unsafe { self.write(layout.type_id(ty), id) };
        }
        let code = module.code.entry_stub();
        let context = self.context.address();
        for (&func, position) in info.escaping_funcs.iter().zip(0..) {
            let cell = module.code.cell_address(func);
            let record =
                FuncRecord { code, context, cell, type_id: type_ids[info.funcs[func].ty], index: func.as_u32() };
            // SAFETY: the layout has a record for each escaping function.
            unsafe { self.write(layout.func_record(position), record) };
        }
    }

    fn bind_imports(&mut self, store: &Store, module: &LoadedModule, items: &[Extern]) {
        let layout = &module.source().layout;
        for (import, &item) in module.info().imports.iter().zip(items) {
            match (import.entity, item) {
                (Entity::Func(index), Extern::Func(func)) => {
                    // SAFETY: the module imports this function, so the field is the address of its record.
                    unsafe { self.write(layout.imported_func(index), func.pointer()) }
                }
                (Entity::Table(index), Extern::Table(table)) => self.bind_table(index, store.get(table)),
                (Entity::Memory(index), Extern::Memory(memory)) => self.bind_memory(index, store.get(memory).binding()),
                (Entity::Global(index), Extern::Global(global)) => {
                    // SAFETY: the module imports this global, so the field is the address of its value.
                    unsafe { self.write(layout.global(index), global.value().pointer()) };
                    if let Some(offset) = layout.global_copy(module.info(), index) {
                        // SAFETY: the global's field has room for a number beside the address.
                        unsafe { self.write(offset, *store.get(global.value()) as u64) };
                    }
                    self.imported_global_types.push(global.ty());
                }
                // SAFETY: the tag is the module's, and the field is its id.
                (Entity::Tag(index), Extern::Tag(_, tag)) => unsafe { self.write(layout.tag(index), tag) },
                _ => unreachable!("`Imports` takes only what matches"),
            }
        }
    }

    /// Makes the module's own memories, tables and tags, with nothing in them yet.
    fn define_entities(
        &mut self,
        store: &mut Store,
        module: &LoadedModule,
        interruption: Interruption<'_>,
    ) -> Result<(), Unwind> {
        let ModuleSource { info, layout, type_ids, .. } = &**module.source();
        for (index, &ty) in info.memories.iter().skip(info.imported.memories as usize) {
            if let (0, ContextRoom::BeforeMemory(Some(memory))) = (index.as_u32(), &self.room) {
                self.bind_memory(index, memory.binding());
                continue;
            }
            store.admit_memory(ty.into())?;
            let memory = module.new_memory(index, 0, store.footprint.total_limit())?;
            if ty.shared {
                store.entities.add_shared_memory(&memory);
            } else {
                store.footprint.taken.unshared_bytes += memory.len();
            }
            self.bind_memory(index, memory.binding());
            self.memories.push(memory);
        }
        for index in info.tables.keys().skip(info.imported.tables as usize) {
            interruption.poll()?;
            let pooled = module.engine.pool().map(|pool| pool.limits.table_elements);
            let table = store.new_table_with_bits(module.table_type(index), 0, module.segment_items[index], pooled)?;
            self.bind_table(index, store.get(table));
        }
        for (index, &ty) in info.tags.iter().skip(info.imported.tags as usize) {
            let tag = store.entities.add_tag(type_ids[ty]);
            // SAFETY: the tag is the module's, and the field is its id.
            unsafe { self.write(layout.tag(index), tag) };
        }
        Ok(())
    }

    fn bind_memory(&mut self, index: MemoryIndex, binding: Binding) {
        assert!((index.as_u32() as usize) < self.memory_count);
        // SAFETY: the index exists.
        unsafe { self.write(self.layout.memory(index), binding) };
    }

    fn bind_table(&mut self, index: TableIndex, table: &Table) {
        assert!(self.module().info().tables.is_valid(index));
        // SAFETY: the index exists.
        unsafe { self.write(self.layout.table(index), table.binding()) };
    }
}

fn view_of<T>(items: &[T]) -> SegmentView {
    SegmentView { base: items.as_ptr() as usize, length: items.len() }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if let ContextRoom::BeforeMemory(memory) = &mut self.room
            && let Some(memory) = memory.take()
        {
            self.module().recycle(memory, self.code_hold.position());
        }
    }
}
