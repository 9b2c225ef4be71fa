//! The instance context: all the state that Wasm code reaches without calling the runtime.
//!
//! Every field lies at a negative offset from the context pointer, beyond a guard region:
//!
//! ```text
//! | function records | type ids, segments, tags, imports, bindings | globals | transfer area | header | guard | memory 0
//!                                                                                             context pointer ^
//! ```
//!
//! An instance's own first memory starts exactly at the pointer, so one register serves as context and heap base. A
//! context without such a memory has the same offsets, and nothing of its own lies at its pointer or in its guard.

use super::CodeSettings;
use crate::module::{
    DataIndex, ElemIndex, ElementMode, FuncIndex, GlobalIndex, Kind, MemoryIndex, ModuleInfo, TableIndex, TagIndex,
    TypeIndex,
};
use std::mem::offset_of;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

/// The usual size of a page. A memory may declare pages of one byte instead.
pub const WASM_PAGE_BYTES: u64 = 1 << 16;

/// Inaccessible bytes after the 4 GiB of a 32-bit memory. Accesses at smaller static offsets need no check.
pub const MEMORY_GUARD_BYTES: u64 = 32 << 20;

/// Inaccessible bytes before every memory. If a miscompiled access has a small negative offset, it faults here and does
/// not reach the context. The distance is fixed, so it is part of each field's offset and costs no instruction.
pub const CONTEXT_GUARD_BYTES: usize = 32 << 20;

/// The last part of every context, that of a store's host functions included. Its size keeps the globals aligned.
#[repr(C, align(16))]
#[derive(Debug, Default)]
pub struct ContextHeader {
    /// The store that owns this context.
    pub store: usize,
    /// The runtime's record of the instance, or zero in the context of host functions.
    pub instance: usize,
    /// The store's [`StoreCells`].
    pub cells: usize,
    /// The store's GC heap. It is set before an instance for which [`ModuleInfo::needs_heap`] holds first runs; in other
    /// instances it is zero until the store makes a heap. It never changes after that.
    pub heap_base: usize,
    /// The engine's supertype displays; see [`super::TypeId`]. Never changes.
    pub type_displays: usize,
    /// Written by compiled code before it calls through a [`FuncRecord`]: that record.
    pub callee: usize,
    /// Written along with `callee`: the calling context.
    pub caller: usize,
    /// Written by code before it asks something of the runtime: which builtin, or why the interpreter stopped.
    pub request: usize,
    /// The interpreter's stack limits on the fiber that runs it.
    pub slot_stack_limit: usize,
    pub native_stack_floor: usize,
    /// The generator that decides when a guard of `--stress deopt` fails.
    pub stress_state: u64,
    /// Always zero. Code reads it in place of a table element or an object header that is not there.
    pub zero: u64,
    /// The [`crate::profile::ForeignTarget`] of the module's function 0. Zero if it has none, as in the host's context.
    pub first_target: u32,
    pub dispatch: super::DispatchCells,
}

/// The offset from the context pointer of the [`ContextHeader`].
pub const HEADER_OFFSET: i32 = -((CONTEXT_GUARD_BYTES + size_of::<ContextHeader>()) as i32);

/// The offset from the context pointer of a [`ContextHeader`] field.
#[macro_export]
macro_rules! header_offset {
    ($field:ident) => {
        ::std::mem::offset_of!($crate::abi::ContextHeader, $field) as i32 + $crate::abi::HEADER_OFFSET
    };
}

/// 64-bit slots in the transfer area, which carries values that do not travel in registers: extra arguments and
/// results, operands of builtins, and the live values of a deopt. It holds Wasm's 1,000 parameters even as vectors.
pub const TRANSFER_SLOTS: usize = 2048;

/// The offset from the context pointer of the transfer area's slot 0. Slots ascend from there.
pub const TRANSFER_OFFSET: i32 = -((CONTEXT_GUARD_BYTES + FIXED_CONTEXT_BYTES) as i32);

/// The bytes before the guard that every context has.
pub const FIXED_CONTEXT_BYTES: usize = size_of::<ContextHeader>() + 8 * TRANSFER_SLOTS;

/// The state of a store that Wasm code reads and writes directly. Its address never changes.
#[repr(C)]
#[derive(Debug, Default)]
pub struct StoreCells {
    /// Offset of the next free byte of the GC heap.
    pub heap_cursor: u64,
    /// An allocation that would move the cursor past this calls [`super::Builtin::Allocate`] instead.
    pub heap_limit: u64,
    /// The fuel that code may spend before it calls [`super::Builtin::Refuel`]. It is negative once it is overdrawn.
    pub fuel: i64,
    /// Zero, until any thread sets all its bits to make code trap at its next poll.
    pub interrupted: AtomicU64,
    /// The same, for the polls that can call [`super::Builtin::Deadline`] and then go on. It is set if the other is.
    pub deadline_passed: AtomicU64,
    /// The exception in flight, or null. A GC root.
    pub exception: u32,
    /// The fiber that runs the store's code, or zero.
    pub fiber: usize,
    /// The runtime's record of the innermost call into the store's code, or zero.
    pub entry: usize,
    /// The link to the frame from which the store's code last came back to Rust. This and the next are the runtime's
    /// alone. They are here because each host call writes them, and loads wait for a write whose address is late.
    pub exit: usize,
    /// Whether that code waits for the host's.
    pub is_in_host: AtomicBool,
}

/// What a function reference points to. Null is address zero.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct FuncRecord {
    /// Machine code to call. It starts as the runtime's entry stub, which updates it once the function is compiled.
    pub code: usize,
    /// The context to pass.
    pub context: usize,
    /// The function's tiering state in its module, or zero for a host function.
    pub cell: usize,
    pub type_id: super::TypeId,
    /// The function's index in its module, or among its store's host functions.
    pub index: u32,
}

/// A linear memory. Its base never moves, and its length only grows.
#[repr(C)]
#[derive(Debug)]
pub struct MemoryRecord {
    pub base: usize,
    pub length: AtomicUsize,
}

/// A table of 64-bit elements: function references, or zero-extended GC references.
///
/// `base` is never null, and one element is readable there even if the table is empty.
#[repr(C)]
#[derive(Debug)]
pub struct TableRecord {
    pub base: usize,
    pub length: u64,
}

/// The part of a passive segment that compiled code may copy from: bytes, or elements as a table has them.
///
/// It is empty until the runtime has served an operator that reads the segment, and again once that is dropped. For all
/// that lies outside it, code asks the runtime.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct SegmentView {
    pub base: usize,
    pub length: usize,
}

/// How a context refers to a memory or a table, defined or imported.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Binding {
    /// The [`MemoryRecord`] or [`TableRecord`].
    pub record: usize,
    /// The record's base at instantiation. It stays right for every memory, and for tables of a fixed size.
    pub base: usize,
}

pub const BINDING_RECORD: i32 = offset_of!(Binding, record) as i32;
pub const BINDING_BASE: i32 = offset_of!(Binding, base) as i32;

/// Where a module's instances keep each thing, as offsets from the context pointer.
#[derive(Clone, Debug, Default)]
pub struct ContextLayout {
    globals: i32,
    memories: i32,
    tables: i32,
    imported_funcs: i32,
    func_records: i32,
    tags: i32,
    type_ids: i32,
    data_views: Views,
    element_views: Views,
}

/// The [`SegmentView`]s of the segments from the first that is passive to the last.
#[derive(Clone, Copy, Debug, Default)]
struct Views {
    offset: i32,
    first: u32,
    count: u32,
}

impl Views {
    /// `take` gives the offset of room for so many items of a size.
    fn new<T>(segments: &[T], is_passive: impl Fn(&T) -> bool, take: impl FnOnce(usize, usize) -> i32) -> Self {
        let first = segments.iter().position(&is_passive);
        let count = first.and_then(|first| segments[first..].iter().rposition(is_passive)).map_or(0, |last| last + 1);
        Self { offset: take(count, size_of::<SegmentView>()), first: first.unwrap_or(0) as u32, count: count as u32 }
    }

    fn get(self, index: u32) -> Option<i32> {
        let position = index.checked_sub(self.first).filter(|&position| position < self.count)?;
        Some(self.offset + size_of::<SegmentView>() as i32 * position as i32)
    }

    fn all(self) -> impl Iterator<Item = i32> {
        (self.first..self.first + self.count).filter_map(move |index| self.get(index))
    }
}

impl ContextLayout {
    /// Validation bounds every count, so the offsets fit.
    pub fn new(module: &ModuleInfo) -> Self {
        let mut offset = TRANSFER_OFFSET;
        let mut take = |count: usize, bytes: usize| {
            offset -= (count * bytes).next_multiple_of(16) as i32;
            offset
        };
        Self {
            globals: take(module.globals.len(), 16),
            memories: take(module.memories.len(), size_of::<Binding>()),
            tables: take(module.tables.len(), size_of::<Binding>()),
            imported_funcs: take(module.imported.funcs as usize, 8),
            tags: take(module.tags.len(), 4),
            data_views: Views::new(module.data.as_values_slice(), |data| data.destination.is_none(), &mut take),
            element_views: Views::new(
                module.elements.as_values_slice(),
                |segment| matches!(segment.mode, ElementMode::Passive),
                &mut take,
            ),
            type_ids: take(module.types.len(), 4),
            func_records: take(module.escaping_funcs.len(), size_of::<FuncRecord>()),
        }
    }

    /// The size of the context, without the guard.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.func_records.unsigned_abs() as usize - CONTEXT_GUARD_BYTES
    }

    /// Sixteen bytes: the value of a defined global, zero-extended, or the address of an imported global's value.
    #[inline]
    pub fn global(&self, global: GlobalIndex) -> i32 {
        self.globals + 16 * global.as_u32() as i32
    }

    /// Where the value of an imported global is kept beside its address, if it is an immutable number.
    #[inline]
    pub fn global_copy(&self, module: &ModuleInfo, global: GlobalIndex) -> Option<i32> {
        let ty = &module.globals[global];
        let is_scalar = matches!(module.kind(ty.content_type), Kind::I32 | Kind::I64 | Kind::F32 | Kind::F64);
        (global.as_u32() < module.imported.globals && !ty.mutable && is_scalar).then(|| self.global(global) + 8)
    }

    /// A [`Binding`].
    #[inline]
    pub fn memory(&self, memory: MemoryIndex) -> i32 {
        self.memories + size_of::<Binding>() as i32 * memory.as_u32() as i32
    }

    /// A [`Binding`].
    #[inline]
    pub fn table(&self, table: TableIndex) -> i32 {
        self.tables + size_of::<Binding>() as i32 * table.as_u32() as i32
    }

    /// The address of an imported function's [`FuncRecord`].
    #[inline]
    pub fn imported_func(&self, func: FuncIndex) -> i32 {
        self.imported_funcs + 8 * func.as_u32() as i32
    }

    /// The [`FuncRecord`] of the function at `position` in [`ModuleInfo::escaping_funcs`].
    #[inline]
    pub fn func_record(&self, position: u32) -> i32 {
        self.func_records + size_of::<FuncRecord>() as i32 * position as i32
    }

    /// A `u32` that identifies the tag in its store.
    #[inline]
    pub fn tag(&self, tag: TagIndex) -> i32 {
        self.tags + 4 * tag.as_u32() as i32
    }

    /// A [`SegmentView`]. Every passive segment has one.
    pub fn data_view(&self, data: DataIndex) -> Option<i32> {
        self.data_views.get(data.as_u32())
    }

    /// A [`SegmentView`]. Every passive segment has one.
    pub fn element_view(&self, elem: ElemIndex) -> Option<i32> {
        self.element_views.get(elem.as_u32())
    }

    pub fn segment_views(&self) -> impl Iterator<Item = i32> {
        self.data_views.all().chain(self.element_views.all())
    }

    /// The type's [`super::TypeId`].
    #[inline]
    pub fn type_id(&self, ty: TypeIndex) -> i32 {
        self.type_ids + 4 * ty.as_u32() as i32
    }
}

impl ModuleInfo {
    /// Whether the memory starts at the context pointer.
    #[inline]
    pub fn memory_is_at_context(&self, memory: MemoryIndex) -> bool {
        memory.as_u32() == 0 && self.imported.memories == 0 && !self.memories[memory].shared
    }

    /// Whether the memory is followed by guard pages up to 4 GiB and [`MEMORY_GUARD_BYTES`]. One with small pages can
    /// end anywhere, and a guard cannot begin there.
    #[inline]
    pub fn memory_is_guarded(&self, memory: MemoryIndex, settings: CodeSettings) -> bool {
        !settings.bounds_checks && !self.memories[memory].memory64 && self.page_bytes(memory) == WASM_PAGE_BYTES
    }

    #[inline]
    pub fn page_bytes(&self, memory: MemoryIndex) -> u64 {
        self.memories[memory].page_size_log2.map_or(WASM_PAGE_BYTES, |log2| 1 << log2)
    }
}
