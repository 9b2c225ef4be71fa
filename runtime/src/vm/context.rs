//! The raw state that Wasm code shares with Rust, and by which running code finds its instance and its store.
//!
//! ```text
//!                                              context pointer v
//! | an instance's fields | transfer area | header |   guard    | memory 0 ...
//!                                           |- instance
//!                                           |- store
//!                                           '- cells: fuel, interruption flags, GC cursor, exception
//! ```
//!
//! A context lies in the mapping of its instance's first memory, or else in a [`ContextAllocation`]. That of a store's
//! host functions lies before its cells. Outside `vm`, only
//! [`Context::from_address`] gives one, so that function's conditions cover the methods that read the header.

use super::interrupt::Signal;
use super::{Instance, Interruption, Paused, Store, Unwind, builtins};
use anyhow::{Context as _, Result};
use std::alloc::{self, Layout};
use std::cell::UnsafeCell;
use std::fmt;
use std::mem::offset_of;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};
use wager_compiler::abi::{
    Builtin, CONTEXT_GUARD_BYTES, ContextHeader, FIXED_CONTEXT_BYTES, HEADER_OFFSET, StoreCells, TRANSFER_OFFSET,
    TRANSFER_SLOTS,
};

/// The context of an instance, or of a store's host functions. It is laid out by [`wager_compiler::abi`].
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Context(NonNull<u8>);

impl Context {
    /// # Safety
    /// - `address` is a context pointer, and its header is written before anything reads it.
    /// - The result, and any instance that it gives, is used only while its store is alive.
    #[inline(always)]
    pub unsafe fn from_address(address: usize) -> Self {
        // SAFETY: no context is at address zero.
        Self(unsafe { NonNull::new_unchecked(address as *mut u8) })
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0.as_ptr() as usize
    }

    #[inline(always)]
    pub fn at<T>(self, offset: i32) -> *mut T {
        self.0.as_ptr().wrapping_offset(offset as isize).cast()
    }

    #[inline(always)]
    pub fn header(self) -> *mut ContextHeader {
        self.at(HEADER_OFFSET)
    }

    #[inline(always)]
    pub fn cells(self) -> *mut StoreCells {
        // SAFETY: every context has a header, and the store is alive.
        unsafe { (*self.header()).cells as *mut StoreCells }
    }

    /// The same as [`Self::cells`] for the context of host functions, and no valid pointer for another.
    #[inline(always)]
    pub fn host_cells(self) -> *mut StoreCells {
        self.at(HOST_CELLS_OFFSET)
    }

    #[inline]
    pub fn instance<'a>(self) -> Option<&'a Instance> {
        // SAFETY: the header holds null or an instance, which lives as long as the store and is only ever shared.
        unsafe { ((*self.header()).instance as *const Instance).as_ref() }
    }

    /// # Safety
    /// - The store has been lent to running code.
    /// - No other reference to it is used during `'a`.
    #[inline]
    pub unsafe fn store<'a>(self) -> &'a mut Store {
        // SAFETY: the header holds the address of the store, which does not move. The borrow is exclusive, as required.
        unsafe { &mut *((*self.header()).store as *mut Store) }
    }
}

/// Zeroed room for a context that has no memory at its pointer. That pointer lies beyond the allocation by the size of
/// the guard, so that all contexts have the same offsets.
#[derive(Debug)]
pub(super) struct ContextAllocation {
    start: NonNull<u8>,
    layout: Layout,
}

impl ContextAllocation {
    pub fn new(bytes: usize) -> Result<Self> {
        let layout = Layout::from_size_align(bytes.max(FIXED_CONTEXT_BYTES), 16)?.pad_to_align();
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(layout) }).context("out of memory for an instance")?;
        Ok(Self { start, layout })
    }

    pub fn context(&self) -> Context {
        Context(self.start.map_addr(|start| start.saturating_add(self.layout.size() + CONTEXT_GUARD_BYTES)))
    }
}

impl Drop for ContextAllocation {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) }
    }
}

/// The context of a store's host functions, and after it the store's cells, which a host call thus finds without a load.
#[repr(C, align(16))]
struct HostContextAndCells {
    transfer_area: [u64; TRANSFER_SLOTS],
    header: ContextHeader,
    cells: StoreCells,
}

/// From a host context's pointer.
const HOST_CELLS_OFFSET: i32 =
    HEADER_OFFSET + (offset_of!(HostContextAndCells, cells) - offset_of!(HostContextAndCells, header)) as i32;
const _: () = assert!(offset_of!(HostContextAndCells, cells) == FIXED_CONTEXT_BYTES);

/// A store's cells as any thread may see them, which is only their atomic flags.
pub(super) struct SharedCells(UnsafeCell<HostContextAndCells>);

impl fmt::Debug for SharedCells {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedCells").field("interrupted", self.interrupted()).finish_non_exhaustive()
    }
}

// SAFETY: the fields that are not atomic are reached only through the one `Cells`, and by code that it is lent to.
unsafe impl Sync for SharedCells {}

impl SharedCells {
    #[inline]
    pub fn interrupted(&self) -> &AtomicU64 {
        // SAFETY: this borrows the atomic field alone.
        unsafe { &(*self.0.get()).cells.interrupted }
    }

    pub fn deadline_passed(&self) -> &AtomicU64 {
        // SAFETY: this borrows the atomic field alone.
        unsafe { &(*self.0.get()).cells.deadline_passed }
    }
}

/// The owner of a store's cells. Wasm code uses them too, but never while Rust is using the store.
pub(super) struct Cells(Arc<Signal>);

impl Default for Cells {
    /// Built in place, since copies of the transfer area would overflow a small stack.
    fn default() -> Self {
        let signal = Arc::<Signal>::new_zeroed();
        // SAFETY: nothing else has the new value. Its cells are all integers, for which zeros are valid, and its one
        // other field is written here.
        unsafe {
            (&raw mut (*Arc::as_ptr(&signal).cast::<Signal>().cast_mut()).state).write(Mutex::default());
            Self(signal.assume_init())
        }
    }
}

impl Cells {
    pub fn signal(&self) -> &Arc<Signal> {
        &self.0
    }

    #[inline]
    pub fn pointer(&self) -> *mut StoreCells {
        self.0.cells.0.get().wrapping_byte_add(offset_of!(HostContextAndCells, cells)).cast()
    }

    /// The context that the records of host functions name. Its header is zeros until the first is added.
    pub fn host_context(&self) -> Context {
        let address = self.pointer().cast::<u8>().wrapping_offset(-HOST_CELLS_OFFSET as isize);
        Context(NonNull::new(address).unwrap_or_else(|| unreachable!("the heap is not at the end of the addresses")))
    }

    /// The fuel that code may spend before it asks the runtime for more. It is negative once it is overdrawn.
    pub fn fuel(&self) -> i64 {
        // SAFETY: the field is written only through `&mut self`, or by code that the store is lent to.
        unsafe { (*self.pointer()).fuel }
    }

    pub fn fuel_mut(&mut self) -> &mut i64 {
        // SAFETY: this borrows the one field, which no other thread touches, for as long as its owner is borrowed.
        unsafe { &mut (*self.pointer()).fuel }
    }

    /// Where the next object goes.
    pub fn heap_cursor(&self) -> usize {
        // SAFETY: as in `fuel`.
        unsafe { (*self.pointer()).heap_cursor as usize }
    }

    /// What code may allocate before it asks the runtime. Without a heap, that is nothing.
    pub fn set_heap_room(&mut self, room: Range<usize>) {
        // SAFETY: no other thread touches these fields, and their owner is borrowed.
        unsafe {
            (*self.pointer()).heap_cursor = room.start as u64;
            (*self.pointer()).heap_limit = room.end as u64;
        }
    }

    #[inline]
    pub fn take_heap_room(&mut self, bytes: u64) -> Option<u32> {
        // SAFETY: as in `set_heap_room`.
        let (cursor, limit) = unsafe { (&mut (*self.pointer()).heap_cursor, (*self.pointer()).heap_limit) };
        (bytes <= limit - *cursor).then(|| std::mem::replace(cursor, *cursor + bytes) as u32)
    }

    /// The exception in flight, or null.
    pub fn exception_mut(&mut self) -> &mut u32 {
        // SAFETY: as in `fuel_mut`.
        unsafe { &mut (*self.pointer()).exception }
    }
}

/// Tells the contexts that the store already has where its new heap is.
pub(super) fn publish_heap(store: &mut Store) {
    let base = store.heap.as_ref().map_or(0, |heap| heap.base() as usize);
    for context in store.contexts() {
        // SAFETY: the context is this store's, which is borrowed exclusively.
        unsafe { (*context.header()).heap_base = base };
    }
}

/// A builtin whose operands have the types that validation requires. Only [`run_builtin`] makes one.
pub(super) struct BuiltinCall<'a> {
    store: &'a mut Store,
    instance: &'a Instance,
    builtin: Builtin,
    slots: &'a mut [u64; 6],
}

impl<'a> BuiltinCall<'a> {
    #[inline(always)]
    pub fn into_parts(self) -> (&'a mut Store, &'a Instance, Builtin, &'a mut [u64; 6]) {
        (self.store, self.instance, self.builtin, self.slots)
    }
}

/// Runs a builtin on the operands in `slots`, and leaves its result in the first.
///
/// # Safety
/// - `context` is that of an instance, whose code has been lent the store and is calling.
/// - The builtin and its operands are as validation of that instance's module requires.
/// - If the builtin may collect, the store's frames are ready to have their roots visited.
#[inline]
pub(crate) unsafe fn run_builtin(context: Context, builtin: Builtin, slots: &mut [u64; 6]) -> Result<(), Unwind> {
    // SAFETY: the context is an instance's, so its header names one.
    let instance = unsafe { context.instance().unwrap_unchecked() };
    // SAFETY: the code that has been lent the store waits until this returns.
    let store = unsafe { context.store() };
    // SAFETY: the cells live as long as the store, and this borrows their atomic field alone.
    let flag = unsafe { &(*context.cells()).interrupted };
    let interruption = if store.deadlines.is_interruptible { Interruption::by(flag) } else { Interruption::NEVER };
    builtins::run(BuiltinCall { store, instance, builtin, slots }, interruption)
}

/// # Safety
/// `context` is that of an instance, whose code has been lent the store and waits while the result is in use.
pub(crate) unsafe fn pause<'a>(context: Context) -> Paused<'a> {
    // SAFETY: the context is an instance's, so its header names one, and has a transfer area beside it. Only the code
    // that waits uses those or the store.
    unsafe {
        Paused {
            store: context.store(),
            instance: context.instance().unwrap_unchecked(),
            transfer: std::slice::from_raw_parts(context.at(TRANSFER_OFFSET), TRANSFER_SLOTS),
            dispatch: &mut (*context.header()).dispatch,
        }
    }
}
