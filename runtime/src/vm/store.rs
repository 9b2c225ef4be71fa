//! A store: the owner of instances and of all that they can reach, without the embedder's data.

use super::context::ContextAllocation;
use super::fuel::Fuel;
use super::gc::{Heap, Roots};
use super::host::HostBatch;
use super::interrupt::Deadlines;
use super::limits::Limiter;
use super::*;
use crate::settings::StackSizes;
use rustc_hash::FxHashMap;
use std::marker::PhantomPinned;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use wager_compiler::abi::{ContextHeader, StoreCells, TypeId};

/// Never used twice in a process, so that a handle cannot be mistaken for one of a later store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct StoreId(u64);

/// The address of something that a store owns. Only that store can follow it.
pub(crate) struct Handle<T> {
    pub store: StoreId,
    pointer: NonNull<T>,
}

// SAFETY: a handle is followed only with its store in hand, and the store decides which thread that is on.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T> PartialEq for Handle<T> {
    fn eq(&self, other: &Self) -> bool {
        (self.store, self.pointer) == (other.store, other.pointer)
    }
}

impl<T> Eq for Handle<T> {}

impl<T> std::fmt::Debug for Handle<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:p} in store {}", self.pointer, self.store.0)
    }
}

impl<T> Handle<T> {
    /// # Safety
    /// The store must keep a `T` at `pointer` for as long as it lives.
    #[inline]
    pub unsafe fn new(store: StoreId, pointer: *const T) -> Self {
        // SAFETY: there is a `T` at the pointer, so it is not null.
        Self { store, pointer: unsafe { NonNull::new_unchecked(pointer.cast_mut()) } }
    }

    #[inline]
    pub fn pointer(self) -> *mut T {
        self.pointer.as_ptr()
    }
}

/// A box whose contents are also reached through their address, which `Box` forbids.
#[derive(Debug)]
pub(super) struct Stable<T: ?Sized>(NonNull<T>);

impl<T: ?Sized> Stable<T> {
    pub fn new(value: Box<T>) -> Self {
        Self(NonNull::from(Box::leak(value)))
    }

    pub fn pointer(&self) -> *mut T {
        self.0.as_ptr()
    }
}

impl<T: ?Sized> Drop for Stable<T> {
    fn drop(&mut self) {
        // SAFETY: the pointer came from a box, and this is its one owner.
        drop(unsafe { Box::from_raw(self.pointer()) });
    }
}

/// Finds the limiter in the embedder's data, given the store that the data belongs to.
type FindLimiter = Box<dyn FnMut(*mut Store) -> *mut (dyn ResourceLimiter + 'static) + Send + Sync>;

/// Visits the GC references in a store's Wasm frames, which a layer above knows.
pub(crate) type VisitFrames = fn(&mut Store, &mut dyn FnMut(&mut u32));

/// Must not move once it has a context.
pub(crate) struct Store {
    pub(crate) id: StoreId,
    pub(crate) engine: Engine,
    pub(crate) deadlines: Deadlines,
    pub(crate) roots: Roots,
    /// An exception that has reached the host, or that the host is throwing. A GC root.
    pub(crate) pending_exception: u32,
    /// A copy from the engine, which spares each call a chain of loads.
    pub(crate) stack_sizes: StackSizes,
    pub(super) visit_frames: VisitFrames,
    /// Whether something in the store may wait for a future, so that a blocking call could not finish.
    pub(crate) requires_async: bool,
    pub(super) fuel: Fuel,
    pub(super) limiter: Option<FindLimiter>,
    pub(super) heap: Option<Heap>,
    pub(super) instances: Vec<Stable<Instance>>,
    /// The unshared ones that the host made; instances own the ones that they define.
    pub(super) memories: Vec<Arc<Memory>>,
    /// Each once, whoever made it.
    pub(super) shared_memories: Vec<Arc<Memory>>,
    /// The size of all other memories and of all tables.
    pub(super) unshared_bytes: usize,
    pub(super) tables: Vec<Stable<Table>>,
    /// Those that the host made.
    pub(super) globals: Vec<(Stable<u128>, GlobalType)>,
    /// The type of each tag, by its id.
    pub(super) tags: Vec<TypeId>,
    pub(super) host_funcs: Vec<HostBatch>,
    pub(super) host_context: Option<ContextAllocation>,
    /// Types that the host brought in and no module of the store may have.
    types: FxHashMap<TypeId, RegisteredType>,
    /// Memories and tables that instances have defined.
    pub(super) defined: (usize, usize),
    /// Running code changes the store through its address while callers up the stack hold `&mut` to it.
    _aliased: PhantomPinned,
}

// SAFETY: the raw pointers lead only to what the store owns, and host functions and values are `Send`.
unsafe impl Send for Store {}
// SAFETY: nothing that the store owns alone is changed through a shared reference to it.
unsafe impl Sync for Store {}

impl Store {
    pub(crate) fn new(engine: &Engine, visit_frames: VisitFrames) -> Self {
        static STORES: AtomicU64 = AtomicU64::new(1);
        let id = StoreId(STORES.fetch_add(1, Relaxed));
        Self {
            id,
            engine: engine.clone(),
            deadlines: Deadlines::new(id, engine.settings().code.interruption),
            roots: Roots::default(),
            pending_exception: 0,
            stack_sizes: engine.config().stack_sizes,
            visit_frames,
            requires_async: false,
            fuel: Fuel::default(),
            limiter: None,
            heap: None,
            instances: Vec::new(),
            memories: Vec::new(),
            shared_memories: Vec::new(),
            unshared_bytes: 0,
            tables: Vec::new(),
            globals: Vec::new(),
            tags: Vec::new(),
            host_funcs: Vec::new(),
            host_context: None,
            types: FxHashMap::default(),
            defined: (0, 0),
            _aliased: PhantomPinned,
        }
    }

    /// The value of `ContextHeader::store`.
    #[inline]
    pub(crate) fn address(&self) -> usize {
        std::ptr::from_ref(self) as usize
    }

    #[inline]
    pub(crate) fn cells(&self) -> *mut StoreCells {
        self.deadlines.signal.cells()
    }

    pub(super) fn context_header(&self, instance: usize) -> ContextHeader {
        ContextHeader {
            store: self.address(),
            instance,
            cells: self.cells() as usize,
            heap_base: self.heap.as_ref().map_or(0, |heap| heap.base() as usize),
            type_displays: self.engine.types().displays_address(),
            ..ContextHeader::default()
        }
    }

    /// # Panics
    /// If `owner` is another store.
    #[inline]
    #[track_caller]
    pub(crate) fn assert_owns(&self, owner: StoreId) {
        assert!(owner == self.id, "object used with the wrong store");
    }

    #[inline]
    #[track_caller]
    pub(crate) fn get<T>(&self, handle: Handle<T>) -> &T {
        self.assert_owns(handle.store);
        // SAFETY: this store keeps the target alive, and changes it only through `&mut self`.
        unsafe { handle.pointer.as_ref() }
    }

    pub(crate) fn instances(&self) -> impl Iterator<Item = Handle<Instance>> {
        // SAFETY: the store keeps its instances.
        self.instances.iter().map(|instance| unsafe { Handle::new(self.id, instance.pointer()) })
    }

    /// The definition of a type that something in this store has.
    #[inline]
    pub(crate) fn type_def<'a>(&self, id: TypeId) -> &'a TypeDef {
        // SAFETY: the store's modules, host functions and `types` keep all such types registered. Callers hold the
        // store for as long as the result, which is not tied to it only so that they can go on to change it.
        unsafe { self.engine.types().def(id) }
    }

    /// Keeps a type registered for as long as the store lives.
    pub(crate) fn keep_type(&mut self, id: TypeId) {
        self.types.entry(id).or_insert_with(|| self.engine.types().retain(id));
    }

    pub(super) fn keep_types_of(&mut self, ty: ValType) {
        if let ValType::Ref(RefType { heap: HeapType::Concrete(id, _), .. }) = ty {
            self.keep_type(id);
        }
    }

    /// # Safety
    /// `find` must return a limiter that is valid for as long as the store that it is given is borrowed.
    pub(crate) unsafe fn set_limiter(&mut self, find: FindLimiter) {
        self.limiter = Some(find);
    }

    pub(crate) fn limiter(&mut self) -> Limiter<'_> {
        let store = &raw mut *self;
        // SAFETY: `set_limiter` requires this of the function.
        self.limiter.as_mut().map(|find| unsafe { &mut *find(store) })
    }

    /// The fuel that code may spend before it asks the runtime for more. It is negative once it is overdrawn.
    pub(super) fn active_fuel(&self) -> i64 {
        // SAFETY: the cells are the store's, and no code runs while it is borrowed.
        unsafe { (*self.cells()).fuel }
    }

    pub(super) fn set_active_fuel(&mut self, fuel: i64) {
        // SAFETY: as in `active_fuel`.
        unsafe { (*self.cells()).fuel = fuel };
    }

    /// Moves the exception in flight to where the host can take it.
    pub(crate) fn catch_exception(&mut self) {
        // SAFETY: as in `active_fuel`.
        self.pending_exception = unsafe { std::mem::take(&mut (*self.cells()).exception) };
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.deadlines.cancel(self.engine.epochs());
    }
}
