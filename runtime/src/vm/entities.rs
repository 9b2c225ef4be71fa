//! What a store owns, and the references to it that the rest of the runtime holds.
//!
//! Wasm code refers to instances, memories, tables and globals by address, so each is allocated on its own and never
//! moves. Rust refers to them by a [`Handle`], which is that address together with the store's id. Following a handle
//! takes the store's [`Entities`], checks the id, and borrows the target along with them.

use super::{GlobalType, HeapType, Instance, Interruption, Memory, RefType, Store, Table, ValType};
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use wager_compiler::abi::{FuncRecord, TrapCode, TypeClass, TypeId};
use wager_compiler::module::Kind;

/// Never used twice in a process, so that a handle cannot be mistaken for one of a later store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct StoreId(u64);

/// The address of something that a store owns. Only that store can follow it.
pub(crate) struct Handle<T> {
    store: StoreId,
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
    /// The store keeps a `T` at `pointer` for as long as the handle is used, and changes it only while it is borrowed
    /// exclusively.
    #[inline]
    pub unsafe fn new(store: StoreId, pointer: *const T) -> Self {
        // SAFETY: there is a `T` at the pointer, so it is not null.
        Self { store, pointer: unsafe { NonNull::new_unchecked(pointer.cast_mut()) } }
    }

    #[inline]
    pub fn store(self) -> StoreId {
        self.store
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

/// A global is only sixteen bytes in a context, so its handle carries its type.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Global {
    value: Handle<u128>,
    ty: GlobalType,
}

impl Global {
    /// # Safety
    /// `ty` is the type that the global was defined with.
    pub(super) unsafe fn new(value: Handle<u128>, ty: GlobalType) -> Self {
        Self { value, ty }
    }

    pub fn value(self) -> Handle<u128> {
        self.value
    }

    pub fn ty(self) -> GlobalType {
        self.ty
    }
}

/// The bits of a value, with its store and a type that it has. A GC reference is good until the next collection.
#[derive(Clone, Copy)]
pub(crate) struct TypedBits {
    store: StoreId,
    ty: ValType,
    bits: u128,
}

impl TypedBits {
    /// # Safety
    /// `bits` are a value of this store, of type `ty`.
    #[inline]
    pub unsafe fn new(store: &Store, ty: ValType, bits: u128) -> Self {
        Self { store: store.id, ty, bits }
    }

    /// A field, an element or a value of the payload of the store's object, if it has one at that index.
    pub fn of_member(store: &Store, object: u32, index: usize) -> Option<Self> {
        let (ty, bits) = store.object(object)?.member(index)?;
        Some(Self { store: store.id, ty, bits })
    }

    #[inline]
    pub fn ty(self) -> ValType {
        self.ty
    }

    /// # Panics
    /// Unless the value is of this store, and was read as or [cast](Self::cast) to this type.
    #[inline]
    pub fn bits(self, store: &Store, ty: ValType) -> u128 {
        store.assert_owns(self.store);
        assert!(self.ty == ty, "a value is cast to the type of the place that takes it");
        self.bits
    }

    /// The most precise type that the value has.
    pub fn exact_type(self, store: &Store) -> ValType {
        store.assert_owns(self.store);
        let ValType::Ref(RefType { heap, .. }) = self.ty else { return self.ty };
        let heap = match heap.top() {
            _ if self.bits == 0 => heap.bottom(),
            HeapType::Func => {
                // SAFETY: a function reference that is not null is the address of a record that its store keeps.
                let type_id = unsafe { (*(self.bits as usize as *const FuncRecord)).type_id };
                HeapType::Concrete(type_id, TypeClass::Func)
            }
            HeapType::Any => store.any_type(self.bits as u32),
            top => top,
        };
        ValType::Ref(RefType { nullable: self.bits == 0, heap })
    }

    /// The same value as one of type `ty`, if it has that type.
    #[inline]
    pub fn cast(self, store: &Store, ty: ValType) -> Option<Self> {
        let has_type = match ty {
            ValType::Ref(wanted) => matches!(self.exact_type(store), ValType::Ref(actual)
                if (wanted.nullable || !actual.nullable)
                    && actual.heap.matches(wanted.heap, |sub, sup| store.is_subtype(sub, sup))),
            _ => self.ty == ty,
        };
        has_type.then_some(Self { ty, ..self })
    }
}

/// The instances, memories, tables, globals and tags of one store.
pub(crate) struct Entities {
    store: StoreId,
    /// Counted only so that instantiation can use one while it changes the store.
    instances: Vec<Rc<Instance>>,
    /// The unshared ones that the host made; instances own the ones that they define.
    memories: Vec<Arc<Memory>>,
    /// Each once, whoever made it.
    shared_memories: Vec<Arc<Memory>>,
    tables: Vec<Stable<Table>>,
    /// Those that the host made.
    globals: Vec<(Stable<u128>, GlobalType)>,
    /// The type of each tag, by its id.
    tags: Vec<TypeId>,
}

// SAFETY: the raw pointers lead only to what the store owns. An instance has a second owner only within the call that
// makes it, which borrows the store exclusively.
unsafe impl Send for Entities {}
// SAFETY: what is neither atomic nor locked (an instance's count, segments and hold on code, and the heap's notes on
// its pages) is changed, or borrowed from its cell, only while the store is borrowed exclusively.
unsafe impl Sync for Store {}

/// How many a store had of each thing that an instantiation adds.
pub(super) struct Checkpoint {
    instances: usize,
    shared_memories: usize,
    tables: usize,
    tags: usize,
}

impl Entities {
    /// Those of a store with a new id.
    pub(super) fn new() -> Self {
        static STORES: AtomicU64 = AtomicU64::new(1);
        Self {
            store: StoreId(STORES.fetch_add(1, Relaxed)),
            instances: Vec::new(),
            memories: Vec::new(),
            shared_memories: Vec::new(),
            tables: Vec::new(),
            globals: Vec::new(),
            tags: Vec::new(),
        }
    }

    pub(super) fn store(&self) -> StoreId {
        self.store
    }

    #[inline]
    #[track_caller]
    fn checked<T>(&self, handle: Handle<T>) -> NonNull<T> {
        assert!(handle.store == self.store, "object used with the wrong store");
        handle.pointer
    }

    /// # Panics
    /// Like all methods that take a handle, if it is of another store.
    #[inline]
    #[track_caller]
    pub fn get<T>(&self, handle: Handle<T>) -> &T {
        // SAFETY: the handle is of this store, which keeps the target alive and changes it only through `&mut self`.
        unsafe { self.checked(handle).as_ref() }
    }

    pub(super) fn add_instance(&mut self, instance: Rc<Instance>) {
        assert!(instance.store() == self.store);
        self.instances.push(instance);
    }

    pub fn instances(&self) -> impl Iterator<Item = &Instance> {
        self.instances.iter().map(|instance| &**instance)
    }

    pub(super) fn add_memory(&mut self, memory: Memory) -> Handle<Memory> {
        let memory = Arc::new(memory);
        let pointer = Arc::as_ptr(&memory);
        self.memories.push(memory);
        // SAFETY: `self.memories` now keeps it, and nothing else has it.
        unsafe { Handle::new(self.store, pointer) }
    }

    /// # Panics
    /// If the memory is not shared.
    pub fn add_shared_memory(&mut self, memory: &Arc<Memory>) -> Handle<Memory> {
        assert!(memory.ty().shared);
        if !self.shared_memories.iter().any(|known| Arc::ptr_eq(known, memory)) {
            self.shared_memories.push(memory.clone());
        }
        // SAFETY: `self.shared_memories` keeps it. What other stores change of it is atomic or locked.
        unsafe { Handle::new(self.store, Arc::as_ptr(memory)) }
    }

    pub(super) fn shared_memories(&self) -> &[Arc<Memory>] {
        &self.shared_memories
    }

    /// The memory's owner, if it is shared.
    #[inline]
    pub fn shared_memory(&self, memory: Handle<Memory>) -> Option<&Arc<Memory>> {
        if !self.get(memory).ty().shared {
            return None;
        }
        self.shared_memories.iter().find(|known| Arc::as_ptr(known) == memory.pointer())
    }

    pub(super) fn add_table(&mut self, table: Table) -> Handle<Table> {
        let table = Stable::new(Box::new(table));
        let pointer = table.pointer();
        self.tables.push(table);
        // SAFETY: `self.tables` now keeps it.
        unsafe { Handle::new(self.store, pointer) }
    }

    pub(super) fn table_count(&self) -> usize {
        self.tables.len()
    }

    pub(super) fn table_mut(&mut self, table: Handle<Table>) -> &mut Table {
        // SAFETY: the handle is of this store, which keeps the table and is borrowed exclusively.
        unsafe { self.checked(table).as_mut() }
    }

    pub(super) fn tables_mut(&mut self) -> impl Iterator<Item = &mut Table> {
        // SAFETY: each table is in the list once, and the list is borrowed exclusively.
        self.tables.iter().map(|table| unsafe { &mut *table.pointer() })
    }

    /// The element at `index`, if that is in bounds.
    pub fn table_element(&mut self, table: Handle<Table>, index: u64) -> Option<TypedBits> {
        let store = self.store;
        let table = self.table_mut(table);
        let bits = table.range(index, 1).ok()?[0].into();
        Some(TypedBits { store, ty: ValType::Ref(table.ty().element), bits })
    }

    /// `table.copy`, where the two tables may be one.
    pub(super) fn copy_table(
        &mut self,
        (target, to): (Handle<Table>, u64),
        (source, from): (Handle<Table>, u64),
        count: u64,
        interruption: Interruption<'_>,
    ) -> Result<(), TrapCode> {
        if target == source {
            return self.table_mut(target).copy_within(to, from, count, interruption);
        }
        // SAFETY: as in `table_mut`, and the other table that is borrowed below is not this one.
        let source = unsafe { self.checked(source).as_mut() };
        self.table_mut(target).copy_from(to, source, from, count, interruption)
    }

    pub(super) fn add_global(&mut self, ty: GlobalType, bits: u128) -> Global {
        let value = Stable::new(Box::new(bits));
        let pointer = value.pointer();
        self.globals.push((value, ty));
        // SAFETY: `self.globals` now keeps it.
        Global { value: unsafe { Handle::new(self.store, pointer) }, ty }
    }

    pub fn global_value(&self, global: Global) -> TypedBits {
        TypedBits { store: self.store, ty: global.ty.content, bits: *self.get(global.value) }
    }

    pub(super) fn global_mut(&mut self, value: Handle<u128>) -> &mut u128 {
        // SAFETY: the handle is of this store, which keeps the value and is borrowed exclusively.
        unsafe { self.checked(value).as_mut() }
    }

    /// Visits the reference in each global that holds a GC reference.
    pub(super) fn visit_gc_globals(&mut self, visit: &mut dyn FnMut(&mut u32)) {
        let of_host = self.globals.iter().filter(|(_, ty)| ty.content.kind() == Kind::Gc);
        let of_instances = self.instances.iter().flat_map(|instance| {
            instance.module().gc_globals.iter().map(|&global| instance.global_value(global).pointer())
        });
        for value in of_host.map(|(value, _)| value.pointer()).chain(of_instances) {
            // SAFETY: the store keeps the global and is borrowed exclusively. A reference is its first four bytes.
            visit(unsafe { &mut *value.cast() });
        }
    }

    pub(super) fn add_tag(&mut self, ty: TypeId) -> u32 {
        self.tags.push(ty);
        self.tags.len() as u32 - 1
    }

    pub(super) fn tag_type(&self, tag: u32) -> TypeId {
        self.tags[tag as usize]
    }

    pub(super) fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            instances: self.instances.len(),
            shared_memories: self.shared_memories.len(),
            tables: self.tables.len(),
            tags: self.tags.len(),
        }
    }

    /// Frees what was added since the checkpoint.
    ///
    /// # Safety
    /// No handle or address of any of that is followed again.
    pub(super) unsafe fn roll_back(&mut self, checkpoint: Checkpoint) {
        self.instances.truncate(checkpoint.instances);
        self.shared_memories.truncate(checkpoint.shared_memories);
        self.tables.truncate(checkpoint.tables);
        self.tags.truncate(checkpoint.tags);
    }
}
