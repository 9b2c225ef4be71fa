//! An instance: the owner of a context, and the typed view of what is in it.

use super::context::ContextAllocation;
use super::retirement::CodeHold;
use super::table::ELEMENT_BYTES;
use super::*;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::RefCell;
use std::sync::Arc;
use wager_compiler::abi::{Binding, ContextLayout, FuncRecord, TypeId};
use wager_compiler::module::*;

pub(crate) struct Instance {
    pub context: Context,
    pub module: Module,
    pub store: StoreId,
    /// A copy, to spare builtins a chain of loads.
    pub(super) layout: ContextLayout,
    pub(super) room: ContextRoom,
    /// The defined memories that are not at the context.
    pub(super) memories: Vec<Arc<Memory>>,
    /// As their exporters declared them, which can be more precise than the imports.
    pub(super) imported_global_types: Vec<GlobalType>,
    pub(super) segments: RefCell<Segments>,
    pub(super) code_hold: CodeHold,
}

/// What keeps a context allocated.
pub(super) enum ContextRoom {
    BeforeMemory(Option<Arc<Memory>>),
    Alone(ContextAllocation),
}

/// The state of passive segments. The others count as dropped from the start.
#[derive(Default)]
pub(super) struct Segments {
    pub dropped_data: FxHashSet<DataIndex>,
    pub dropped_elements: FxHashSet<ElemIndex>,
    /// The values of element segments whose items are expressions. GC references among them are roots.
    pub values: FxHashMap<ElemIndex, Vec<u64>>,
}

impl Instance {
    #[inline]
    pub fn module(&self) -> &LoadedModule {
        self.module.vm()
    }

    /// Reads the field at an offset that the layout gave for an index of this module.
    #[inline]
    fn read<T>(&self, offset: i32) -> T {
        // SAFETY: each caller passes the offset of a `T`, which instantiation wrote before anything could ask for it.
        unsafe { self.context.at::<T>(offset).read() }
    }

    #[inline]
    fn handle<T>(&self, address: usize) -> Handle<T> {
        // SAFETY: each caller passes the address of a `T` that is in the context or bound to it, and so is the store's.
        unsafe { Handle::new(self.store, address as *const T) }
    }

    /// The function must be imported or escaping.
    pub fn func(&self, func: FuncIndex) -> Handle<FuncRecord> {
        self.handle(match self.module().info().funcs[func].record {
            Some(position) => self.context.at::<FuncRecord>(self.layout.func_record(position)) as usize,
            None => self.read(self.layout.imported_func(func)),
        })
    }

    #[inline]
    pub fn memory(&self, memory: MemoryIndex) -> Handle<Memory> {
        self.handle(self.read::<Binding>(self.layout.memory(memory)).record)
    }

    pub(super) fn table(&self, table: TableIndex) -> Handle<Table> {
        self.handle(self.read::<Binding>(self.layout.table(table)).record)
    }

    pub fn global(&self, global: GlobalIndex) -> Global {
        let offset = self.layout.global(global);
        match self.imported_global_types.get(global.as_u32() as usize) {
            Some(&ty) => Global { value: self.handle(self.read(offset)), ty },
            None => {
                let value = self.handle(self.context.at::<u128>(offset) as usize);
                Global { value, ty: self.module().global_type(global) }
            }
        }
    }

    /// The immutable global that was initialized with this object.
    pub fn global_holding(&self, object: u32) -> Option<GlobalIndex> {
        let info = self.module().info();
        let mut globals = info.object_globals.clone().map(GlobalIndex::from_u32);
        globals.find(|&global| {
            info.constant_object(global).is_some() && self.read::<u32>(self.layout.global(global)) == object
        })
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

    pub(super) fn type_id(&self, ty: TypeIndex) -> TypeId {
        self.read(self.layout.type_id(ty))
    }

    /// The entity must be exported, or be the start function.
    pub fn entity(&self, entity: Entity) -> Extern {
        match entity {
            Entity::Func(func) => Extern::Func(self.func(func)),
            Entity::Table(table) => Extern::Table(self.table(table)),
            Entity::Memory(memory) => Extern::Memory(self.memory(memory)),
            Entity::Global(global) => Extern::Global(self.global(global)),
            Entity::Tag(tag) => Extern::Tag(self.store, self.read(self.layout.tag(tag))),
        }
    }

    /// `count` bytes of a data segment, as Wasm code sees it.
    pub(super) fn data(&self, data: DataIndex, start: u64, count: u64) -> Result<&[u8], TrapCode> {
        let source = self.module().source();
        let dropped =
            source.info.data[data].destination.is_some() || self.segments.borrow().dropped_data.contains(&data);
        let contents = if dropped { &[] } else { source.data(data) };
        Ok(&contents[checked_range(start, count, contents.len()).ok_or(TrapCode::MemoryOutOfBounds)?])
    }

    /// Checks that an element segment, as Wasm code sees it, has `count` items from `start`.
    pub(super) fn element_range(&self, elem: ElemIndex, start: u64, count: u64) -> Result<Range<usize>, TrapCode> {
        let segment = &self.module().info().elements[elem];
        let segments = self.segments.borrow();
        let len = match (&segment.mode, &segment.items) {
            (ElementMode::Passive, ElementItems::Functions(funcs)) if !segments.dropped_elements.contains(&elem) => {
                funcs.len()
            }
            _ => segments.values.get(&elem).map_or(0, Vec::len),
        };
        checked_range(start, count, len).ok_or(TrapCode::TableOutOfBounds)
    }

    /// Fills `out` with the items of an element segment from `start` on, which must exist.
    pub(super) fn copy_elements(
        &self,
        elem: ElemIndex,
        start: usize,
        out: &mut [u64],
        interruption: Interruption<'_>,
    ) -> Result<(), TrapCode> {
        interruption.in_pieces(out.len(), ELEMENT_BYTES, |done, len| {
            self.copy_piece(elem, start + done, &mut out[done..done + len]);
            Ok(())
        })
    }

    fn copy_piece(&self, elem: ElemIndex, start: usize, out: &mut [u64]) {
        let range = start..start + out.len();
        if let Some(values) = self.segments.borrow().values.get(&elem) {
            return out.copy_from_slice(&values[range]);
        }
        let list = &self.module().func_lists[elem];
        let context = self.context.address() as u64;
        for (out, &offset) in out.iter_mut().zip(&list.offsets[range.clone()]) {
            *out = context.wrapping_add_signed(offset.into());
        }
        let first = list.imported.partition_point(|&position| position < start);
        for &position in list.imported[first..].iter().take_while(|&&position| position < range.end) {
            out[position - start] = self.read::<usize>(list.offsets[position]) as u64;
        }
    }

    pub(super) fn drop_elements(&self, elem: ElemIndex) {
        let mut segments = self.segments.borrow_mut();
        segments.values.remove(&elem);
        segments.dropped_elements.insert(elem);
    }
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
