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

/// Leads to a store's limiter, which is somewhere in the embedder's data.
pub(crate) trait FindLimiter: Send + Sync {
    fn find(&mut self) -> &mut dyn ResourceLimiter;
}
