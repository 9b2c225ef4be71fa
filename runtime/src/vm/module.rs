//! A loaded module: its source and code, and whatever can be prepared once for all its instances.

use super::memory_image::MemoryImage;
use super::pool::{Lease, Resource};
use super::types::Canonicalizer;
use super::{Bounds, FirstContents, Readiness, Retirements, StoredImage, lock};
use super::{DebugInfo, Engine, ExternType, GlobalType, Limits, Memory, ModuleBytes, ModuleSource, TableType};
use super::{Extern, Paused, Store};
use anyhow::Result;
use cranelift_entity::{PrimaryMap, SecondaryMap};
use std::any::Any;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use wager_compiler::abi::DispatchCells;
use wager_compiler::abi::TypeId;
use wager_compiler::bytecode::instantiation_fuel;
use wager_compiler::module::{DataIndex, DataSegment, ElemIndex, ElementItems, ElementMode, ElementSegment, Entity};
use wager_compiler::module::{FuncIndex, GlobalIndex, Kind, MemoryIndex, ModuleInfo, TableIndex, TypeIndex};

/// Memories of dropped instances that a module keeps for its next ones, and that all modules keep together. Each holds
/// address space, a context, and at most a few pages that its last guest wrote.
const MAX_IDLE_PER_MODULE: usize = 32;
const MAX_IDLE: usize = 256;

static LOADED: AtomicU64 = AtomicU64::new(0);
static IDLE: AtomicUsize = AtomicUsize::new(0);

/// A loaded module. Clones and all instances, on any thread, share its profiles and its compiled code.
#[derive(Clone)]
pub struct Module(pub(crate) Arc<LoadedModule>);

impl Module {
    #[inline]
    pub(crate) fn vm(&self) -> &LoadedModule {
        &self.0
    }
}

/// A module's functions in every tier, as far as this layer must know them.
pub(crate) trait Code: Any + Send + Sync {
    /// What the record of each function starts with, as its code.
    fn entry_stub(&self) -> usize;
    /// The `cell` of a defined function's record.
    fn cell_address(&self, func: FuncIndex) -> usize;
    fn retirements(&self) -> &Retirements;
    /// Notes what a new instance's imports are bound to.
    fn on_instance(&self, store: &Store, imports: &[Extern]);
    /// Sets up a new instance's part in the gates of dispatch loops.
    fn prime_dispatch(&self, cells: &mut DispatchCells);
    /// Serves [`wager_compiler::abi::Builtin::SampleDispatch`] for one of its units.
    fn on_sample(&self, unit: &dyn Any, paused: &mut Paused<'_>) -> bool;
    /// The module and all its instances are gone.
    fn unload(&self);
}

pub(crate) struct LoadedModule {
    /// Never used twice in a process.
    pub id: u64,
    /// The number of its function 0 among the engine's targets, or zero.
    pub(super) first_target: u32,
    pub engine: Engine,
    source: Arc<ModuleSource>,
    pub code: Arc<dyn Code>,
    pub debug_info: DebugInfo,
    /// Set if it stands for the active segments of memory 0.
    pub first_contents: Option<Arc<FirstContents>>,
    /// The active data segments that the image does not stand for.
    pub(super) copied_data: Box<[DataIndex]>,
    /// For each element segment; empty where its items are expressions.
    pub(super) func_lists: PrimaryMap<ElemIndex, FuncList>,
    /// The defined globals that hold GC references.
    pub(super) gc_globals: Box<[GlobalIndex]>,
    /// For each table, the number of items in its active segments.
    pub(super) segment_items: SecondaryMap<TableIndex, usize>,
    /// What each instantiation pays at its start, if the engine consumes fuel.
    pub(super) instantiation_fuel: u64,
    /// Positions in `ModuleInfo::exports`.
    exports_by_name: Box<[u32]>,
    idle: Mutex<Vec<IdleMemory>>,
}

/// One that has been reset. The context before it still has its function records and type ids.
struct IdleMemory {
    memory: Arc<Memory>,
    /// The position among the module's retirements up to which those records are right.
    retirements_read: u64,
    _lease: Option<Lease>,
}

/// A segment of functions, in a form that fills a table by adding the context pointer to each entry.
#[derive(Default)]
pub(super) struct FuncList {
    /// From the context pointer: a defined function's record, or where an imported function's address is.
    pub offsets: Box<[i32]>,
    /// The imported ones with their positions, ascending.
    pub imported: Box<[(usize, FuncIndex)]>,
}

impl LoadedModule {
    /// `image` stands for the data segments, if `info` lacks them.
    pub fn new(
        engine: &Engine,
        info: ModuleInfo,
        mut bytes: ModuleBytes,
        readiness: Readiness,
        image: Option<StoredImage>,
        code: impl FnOnce(&Arc<ModuleSource>) -> Arc<dyn Code>,
    ) -> Result<Self> {
        if let Some(pool) = engine.pool() {
            pool.admit(&info)?;
        }
        let has_images = engine.config().maps_data_segments;
        let new_image = || has_images.then(|| MemoryImage::new(&info, &bytes))?.map(FirstContents::Image);
        let first_contents = image.map(FirstContents::from).or_else(new_image).map(Arc::new);
        let is_copied = |memory: MemoryIndex| first_contents.is_none() || memory.as_u32() > 0;
        let copied_data: Box<[_]> = (info.data.iter())
            .filter_map(|(index, segment)| is_copied(segment.destination.as_ref()?.0).then_some(index))
            .collect();
        for &data in &copied_data {
            bytes.fill(&info.data[data].contents)?;
        }
        let is_in_image = |segment: &DataSegment| segment.destination.as_ref().is_some_and(|it| !is_copied(it.0));
        for run in info.data.as_values_slice().split(|segment| !is_in_image(segment)) {
            if let (Some(first), Some(last)) = (run.first(), run.last()) {
                bytes.release(&(first.contents.start..last.contents.end));
            }
        }

        let source = Arc::new(ModuleSource::new(engine.types(), info, bytes, readiness)?);
        let code = code(&source);
        let info = &source.info;
        let mut exports_by_name: Box<[u32]> = (0..info.exports.len() as u32).collect();
        exports_by_name.sort_unstable_by_key(|&position| &info.exports[position as usize].name);
        let defined_globals = info.globals.iter().skip(info.imported.globals as usize);
        let mut segment_items = SecondaryMap::new();
        for segment in info.elements.values() {
            if let ElementMode::Active { table, .. } = segment.mode {
                segment_items[table] += segment.len();
            }
        }
        let rates = &engine.settings().operator_cost().variable;
        let id = LOADED.fetch_add(1, Relaxed);
        Ok(Self {
            id,
            first_target: engine.targets().add(id, info, &code),
            engine: engine.clone(),
            first_contents,
            copied_data,
            func_lists: info.elements.values().map(|segment| FuncList::new(&source, segment)).collect(),
            gc_globals: defined_globals
                .filter(|(_, ty)| info.kind(ty.content_type) == Kind::Gc)
                .map(|it| it.0)
                .collect(),
            segment_items,
            instantiation_fuel: if engine.settings().code.fuel {
                instantiation_fuel(info, rates, has_images)
            } else {
                0
            },
            exports_by_name,
            idle: Mutex::default(),
            code,
            debug_info: DebugInfo::default(),
            source,
        })
    }

    #[inline]
    pub fn source(&self) -> &Arc<ModuleSource> {
        &self.source
    }

    #[inline]
    pub fn info(&self) -> &ModuleInfo {
        &self.source().info
    }

    pub fn export(&self, name: &str) -> Option<Entity> {
        let export = |position: u32| &self.info().exports[position as usize];
        let found = self.exports_by_name.binary_search_by(|&position| (*export(position).name).cmp(name)).ok()?;
        Some(export(self.exports_by_name[found]).entity)
    }

    fn types(&self) -> Canonicalizer<'_, impl Fn(TypeIndex) -> TypeId> {
        Canonicalizer { info: self.info(), id: |ty| self.source().type_ids[ty] }
    }

    pub fn table_type(&self, table: TableIndex) -> TableType {
        let ty = &self.info().tables[table];
        let limits = Limits { minimum: ty.initial, maximum: ty.maximum, is_64: ty.table64 };
        TableType { limits, element: self.types().reference(ty.element_type) }
    }

    pub fn global_type(&self, global: GlobalIndex) -> GlobalType {
        let ty = &self.info().globals[global];
        GlobalType { content: self.types().value(ty.content_type), mutable: ty.mutable }
    }

    pub fn entity_type(&self, entity: Entity) -> ExternType {
        let ModuleSource { info, type_ids, .. } = &**self.source();
        match entity {
            Entity::Func(func) => ExternType::Func(type_ids[info.funcs[func].ty]),
            Entity::Table(table) => ExternType::Table(self.table_type(table)),
            Entity::Memory(memory) => ExternType::Memory(info.memories[memory].into()),
            Entity::Global(global) => ExternType::Global(self.global_type(global)),
            Entity::Tag(tag) => ExternType::Tag(type_ids[info.tags[tag]]),
        }
    }

    /// One that the module defines, with the contents of its image. `limit` is the store's total.
    pub(super) fn new_memory(
        &self,
        index: MemoryIndex,
        context_bytes: usize,
        limit: Option<usize>,
    ) -> Result<Arc<Memory>> {
        let mut memory =
            Memory::new(&self.engine, self.info().memories[index].into(), context_bytes, self.memory_bounds(limit))?;
        memory.prepare_context();
        if let Some(contents) = self.first_contents.as_ref().filter(|_| index.as_u32() == 0) {
            contents.give_to(&mut memory, self.source(), self.engine.settings().workers())?;
        }
        Ok(Arc::new(memory))
    }

    fn memory_bounds(&self, store_total: Option<usize>) -> Bounds {
        Bounds { store_total, pool: self.engine.pool().map(|pool| pool.limits.max_memory_size) }
    }

    /// The memory of a dropped instance, if it suits a store with this total limit, and how far its records are right.
    pub(super) fn take_idle_memory(&self, limit: Option<usize>) -> Option<(Arc<Memory>, u64)> {
        let idle = lock(&self.idle).pop()?;
        IDLE.fetch_sub(1, Relaxed);
        Some((idle.memory.reuse(&self.engine, self.memory_bounds(limit))?, idle.retirements_read))
    }

    /// Takes back the memory at an instance's context, which saves the next instance all its system calls.
    pub(super) fn recycle(&self, mut memory: Arc<Memory>, retirements_read: u64) {
        // Where address space is limited, what an idle memory holds may be just what another needs.
        let has_room = self.engine.reservations().process_limit.is_none()
            && IDLE.load(Relaxed) < MAX_IDLE
            && lock(&self.idle).len() < MAX_IDLE_PER_MODULE;
        if has_room
            && let Ok(lease) = self.engine.lease(Resource::IdleMemories, 1)
            && Arc::get_mut(&mut memory)
                .is_some_and(|memory| memory.reset(self.first_contents.as_deref().and_then(FirstContents::image)))
        {
            IDLE.fetch_add(1, Relaxed);
            lock(&self.idle).push(IdleMemory { memory, retirements_read, _lease: lease });
        }
    }
}

impl Drop for LoadedModule {
    fn drop(&mut self) {
        IDLE.fetch_sub(lock(&self.idle).len(), Relaxed);
        self.engine.targets().remove(self.first_target);
        self.code.unload();
    }
}

impl FuncList {
    fn new(source: &ModuleSource, segment: &ElementSegment) -> Self {
        let ElementItems::Functions(funcs) = &segment.items else { return Self::default() };
        let offset = |&func: &FuncIndex| match source.info.funcs[func].record {
            Some(position) => source.layout.func_record(position),
            None => source.layout.imported_func(func),
        };
        Self {
            offsets: funcs.iter().map(offset).collect(),
            imported: funcs.iter().copied().enumerate().filter(|&(_, func)| source.info.is_imported(func)).collect(),
        }
    }
}
