//! How much a store may take: what the engine reserves, and what the embedder allows.

use anyhow::{Error, Result};

/// How many instances, tables or memories a limiter allows unless it says otherwise.
pub(crate) const DEFAULT_COUNT_LIMIT: usize = 10_000;

/// Decides whether a store's memories, tables and GC heap may grow. [`StoreLimits`](crate::StoreLimits) is one with
/// fixed limits.
pub trait ResourceLimiter: Send {
    /// Asked before a memory or the GC heap is made or grows from `current` to `desired` bytes.
    ///
    /// `Ok(false)` makes `memory.grow` return -1, and an error ends the guest with that error.
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool>;

    /// Told that growth which was allowed has failed. An error ends the guest with that error.
    fn memory_grow_failed(&mut self, _error: Error) -> Result<()> {
        Ok(())
    }

    /// Asked before a table is made or grows from `current` to `desired` elements.
    ///
    /// `Ok(false)` makes `table.grow` return -1, and an error ends the guest with that error.
    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool>;

    /// Told that growth which was allowed has failed. An error ends the guest with that error.
    fn table_grow_failed(&mut self, _error: Error) -> Result<()> {
        Ok(())
    }

    /// The most instances that the store may have.
    fn instances(&self) -> usize {
        DEFAULT_COUNT_LIMIT
    }

    /// The most tables that the store's instances may define.
    fn tables(&self) -> usize {
        DEFAULT_COUNT_LIMIT
    }

    /// The most memories that the store's instances may define.
    fn memories(&self) -> usize {
        DEFAULT_COUNT_LIMIT
    }
}

/// The store's limiter, if it has one.
pub(crate) type Limiter<'a> = Option<&'a mut dyn ResourceLimiter>;

/// Bytes of address space, which bound growth because nothing ever moves.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reservations {
    /// For a memory without guard pages. No 32-bit memory takes more than 4 GiB of it.
    pub memory: u64,
    /// For both halves of a store's GC heap.
    pub gc_heap: u64,
}

impl Default for Reservations {
    fn default() -> Self {
        Self { memory: 64 << 30, gc_heap: 4 << 30 }
    }
}
