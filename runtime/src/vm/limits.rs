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

    /// The most bytes in all of the store's memories and tables together, and in its GC heap unless that has
    /// [its own limit](Self::gc_heap_size). A table element counts as 8 bytes. Growth beyond this fails.
    ///
    /// A memory or a heap reserves address space by the limit that holds when it is made.
    fn total_size(&self) -> Option<usize> {
        None
    }

    /// The most bytes in the GC heap, of which live objects can fill half.
    fn gc_heap_size(&self) -> Option<usize> {
        None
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

/// For a memory without guard pages, if neither the engine nor a limit says how much.
const DEFAULT_MEMORY_RESERVATION: u64 = 64 << 30;
/// The most that a limit makes a memory reserve, so that the hundred memories of one module fit in a process.
const MAX_DERIVED_RESERVATION: u64 = 1 << 40;
/// With less address space than this, a few hundred memories with guard pages would use it up.
const MIN_SPACE_FOR_GUARD_PAGES: usize = 1 << 40;

/// Bytes of address space, which bound growth because nothing ever moves.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reservations {
    /// For a memory without guard pages. No 32-bit memory takes more than 4 GiB of it.
    pub memory: Option<u64>,
    /// For both halves of a store's GC heap.
    pub gc_heap: u64,
    /// What the whole process may map, as it was when the engine was made.
    pub process_limit: Option<usize>,
}

impl Default for Reservations {
    fn default() -> Self {
        Self { memory: None, gc_heap: 4 << 30, process_limit: None }
    }
}

impl Reservations {
    pub fn allow_guard_pages(self) -> bool {
        self.process_limit.is_none_or(|limit| limit >= MIN_SPACE_FOR_GUARD_PAGES)
    }

    /// For a memory without guard pages, in a store whose memories may hold `limit` bytes.
    pub(super) fn for_memory(self, limit: Option<usize>) -> u64 {
        let unasked = if limit.is_some() { MAX_DERIVED_RESERVATION } else { DEFAULT_MEMORY_RESERVATION };
        let limits = [limit, self.process_limit].into_iter().flatten();
        limits.fold(self.memory.unwrap_or(unasked), |bytes, limit| bytes.min(limit as u64))
    }
}
