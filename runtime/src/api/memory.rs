//! Linear memories, as the host sees them: slices for those of one store, and cells for shared ones.

use super::crossing::StoreInner;
use super::store::{vm_of, vm_of_mut};
use crate::error::Context as _;
use crate::vm::{self, Bounds, Handle};
use crate::{
    AsContext, AsContextMut, Engine, MemoryType, Result, StoreContext, StoreContextMut, Trap, WaitResult, ensure,
};
use std::cell::UnsafeCell;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// The error of a [read](Memory::read) or [write](Memory::write) that is out of bounds.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("out of bounds memory access")]
#[non_exhaustive]
pub struct MemoryAccessError;

/// A linear memory in a store.
///
/// ```
/// # use wager::*;
/// # let mut store = Store::<()>::default();
/// let memory = Memory::new(&mut store, MemoryType::new(1, Some(2)))?;
/// memory.write(&mut store, 8, b"hello")?;
/// assert_eq!(&memory.data(&store)[8..13], b"hello");
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Memory(pub(crate) Handle<vm::Memory>);

impl Memory {
    /// Makes a memory of zeros.
    ///
    /// # Errors
    /// If the type is shared or invalid, a limit forbids it, or there is no address space for it.
    pub fn new(mut store: impl AsContextMut, ty: MemoryType) -> Result<Self> {
        vm_of_mut(&mut store).new_memory(ty.0).map(Self)
    }

    /// The type that the memory was made with.
    pub fn ty(&self, store: impl AsContext) -> MemoryType {
        MemoryType(vm_of(&store).get(self.0).ty())
    }

    /// Fills `buffer` with the bytes from `offset` on.
    pub fn read(&self, store: impl AsContext, offset: usize, buffer: &mut [u8]) -> Result<(), MemoryAccessError> {
        let bytes = self.data(&store).get(offset..).and_then(|rest| rest.get(..buffer.len()));
        buffer.copy_from_slice(bytes.ok_or(MemoryAccessError)?);
        Ok(())
    }

    /// Copies `buffer` to the bytes from `offset` on. If it does not fit, nothing is written.
    pub fn write(&self, mut store: impl AsContextMut, offset: usize, buffer: &[u8]) -> Result<(), MemoryAccessError> {
        let bytes = self.data_mut(&mut store).get_mut(offset..).and_then(|rest| rest.get_mut(..buffer.len()));
        bytes.ok_or(MemoryAccessError)?.copy_from_slice(buffer);
        Ok(())
    }

    /// All the bytes.
    pub fn data<'a, T: 'static>(&self, store: impl Into<StoreContext<'a, T>>) -> &'a [u8] {
        store.into().0.vm.entities.memory_data(self.0)
    }

    /// All the bytes.
    pub fn data_mut<'a, T: 'static>(&self, store: impl Into<StoreContextMut<'a, T>>) -> &'a mut [u8] {
        self.data_and_store_mut(store).0
    }

    /// All the bytes, and the embedder's data at the same time.
    pub fn data_and_store_mut<'a, T: 'static>(
        &self,
        store: impl Into<StoreContextMut<'a, T>>,
    ) -> (&'a mut [u8], &'a mut T) {
        let StoreInner { vm, data } = store.into().0;
        (vm.entities.memory_data_mut(self.0), data)
    }

    /// The address of the first byte, which never changes.
    pub fn data_ptr(&self, store: impl AsContext) -> *mut u8 {
        vm_of(&store).get(self.0).base()
    }

    /// The size in bytes.
    pub fn data_size(&self, store: impl AsContext) -> usize {
        vm_of(&store).get(self.0).len()
    }

    /// The size in pages.
    pub fn size(&self, store: impl AsContext) -> u64 {
        vm_of(&store).get(self.0).pages()
    }

    /// The bytes in a page: 65,536 or one.
    pub fn page_size(&self, store: impl AsContext) -> u64 {
        self.ty(store).page_size()
    }

    /// The logarithm of that: 16 or zero.
    pub fn page_size_log2(&self, store: impl AsContext) -> u8 {
        self.ty(store).page_size_log2()
    }

    /// Appends `delta` pages of zeros, and returns the old size in pages.
    ///
    /// # Errors
    /// If the memory would be larger than its maximum, its reservation or a limit allows.
    pub fn grow(&self, mut store: impl AsContextMut, delta: u64) -> Result<u64> {
        grown(vm_of_mut(&mut store).grow_memory(self.0, delta)?, delta)
    }
}

fn grown(old_size: Option<u64>, delta: u64) -> Result<u64> {
    old_size.with_context(|| format!("cannot grow the memory by {delta} pages"))
}

/// A linear memory that the stores of one engine can share, on any thread. Clones are the same memory.
#[derive(Clone, Debug)]
pub struct SharedMemory {
    pub(super) memory: Arc<vm::Memory>,
    pub(super) engine: Engine,
}

impl SharedMemory {
    /// Makes a memory of zeros.
    ///
    /// # Errors
    /// If the type is not shared or is invalid, or there is no address space for it.
    pub fn new(engine: &Engine, ty: MemoryType) -> Result<Self> {
        ensure!(ty.is_shared(), "a memory that is not shared is made by `Memory::new`");
        Ok(Self { memory: Arc::new(vm::Memory::new(engine, ty.0, 0, Bounds::default())?), engine: engine.clone() })
    }

    /// The type that the memory was made with.
    pub fn ty(&self) -> MemoryType {
        MemoryType(self.memory.ty())
    }

    /// The size in pages.
    pub fn size(&self) -> u64 {
        self.memory.pages()
    }

    /// The bytes in a page: 65,536 or one.
    pub fn page_size(&self) -> u64 {
        self.ty().page_size()
    }

    /// The size in bytes.
    pub fn data_size(&self) -> usize {
        self.memory.len()
    }

    /// All the bytes, which other threads may be changing.
    pub fn data(&self) -> &[UnsafeCell<u8>] {
        self.memory.cells()
    }

    /// Fills `buffer` with the bytes from `offset` on. Each byte is read atomically, but not all of them at once.
    pub fn read(&self, offset: usize, buffer: &mut [u8]) -> Result<(), MemoryAccessError> {
        for (cell, byte) in self.atomics(offset, buffer.len())?.iter().zip(buffer) {
            *byte = cell.load(Relaxed);
        }
        Ok(())
    }

    /// Copies `buffer` to the bytes from `offset` on, likewise. If it does not fit, nothing is written.
    pub fn write(&self, offset: usize, buffer: &[u8]) -> Result<(), MemoryAccessError> {
        for (cell, &byte) in self.atomics(offset, buffer.len())?.iter().zip(buffer) {
            cell.store(byte, Relaxed);
        }
        Ok(())
    }

    fn atomics(&self, offset: usize, length: usize) -> Result<&[AtomicU8], MemoryAccessError> {
        self.memory.atomic_bytes().get(offset..).and_then(|rest| rest.get(..length)).ok_or(MemoryAccessError)
    }

    /// As [`Memory::grow`], without a limiter.
    pub fn grow(&self, delta: u64) -> Result<u64> {
        grown(self.memory.grow(delta, None, Ok(()))?, delta)
    }

    /// Wakes up to `count` threads that wait on `addr`, as `memory.atomic.notify` does, and returns how many it woke.
    pub fn atomic_notify(&self, addr: u64, count: u32) -> Result<u32, Trap> {
        self.memory.notify(addr, count).map_err(Trap::from_code)
    }

    /// Waits as `memory.atomic.wait32` does.
    pub fn atomic_wait32(&self, addr: u64, expected: u32, timeout: Option<Duration>) -> Result<WaitResult, Trap> {
        self.memory.wait(addr, 4, expected.into(), timeout, None).map_err(Trap::from_code)
    }

    /// Waits as `memory.atomic.wait64` does.
    pub fn atomic_wait64(&self, addr: u64, expected: u64, timeout: Option<Duration>) -> Result<WaitResult, Trap> {
        self.memory.wait(addr, 8, expected, timeout, None).map_err(Trap::from_code)
    }
}
