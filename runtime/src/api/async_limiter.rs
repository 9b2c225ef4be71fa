//! A limiter that may wait for a future, and the blocking one that stands in for it.

use crate::exec::{self, StoreKey};
use crate::vm::DEFAULT_COUNT_LIMIT;
use crate::{Error, ResourceLimiter, Result};

/// A [`ResourceLimiter`] whose decisions are futures, for [`Store::limiter_async`](crate::Store::limiter_async).
/// Implement it with the `async_trait` crate.
#[async_trait::async_trait]
pub trait ResourceLimiterAsync: Send {
    /// As [`ResourceLimiter::memory_growing`].
    async fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool>;

    /// As [`ResourceLimiter::memory_grow_failed`].
    fn memory_grow_failed(&mut self, _error: Error) -> Result<()> {
        Ok(())
    }

    /// As [`ResourceLimiter::table_growing`].
    async fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool>;

    /// As [`ResourceLimiter::table_grow_failed`].
    fn table_grow_failed(&mut self, _error: Error) -> Result<()> {
        Ok(())
    }

    /// As [`ResourceLimiter::total_size`].
    fn total_size(&self) -> Option<usize> {
        None
    }

    /// As [`ResourceLimiter::gc_heap_size`].
    fn gc_heap_size(&self) -> Option<usize> {
        None
    }

    /// As [`ResourceLimiter::instances`].
    fn instances(&self) -> usize {
        DEFAULT_COUNT_LIMIT
    }

    /// As [`ResourceLimiter::tables`].
    fn tables(&self) -> usize {
        DEFAULT_COUNT_LIMIT
    }

    /// As [`ResourceLimiter::memories`].
    fn memories(&self) -> usize {
        DEFAULT_COUNT_LIMIT
    }
}

/// Suspends the store's fiber while the limiter decides.
pub(super) struct Waiting<'a>(pub StoreKey, pub &'a mut dyn ResourceLimiterAsync);

impl ResourceLimiter for Waiting<'_> {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        exec::block_for_runtime(self.0, self.1.memory_growing(current, desired, maximum))?
    }

    fn memory_grow_failed(&mut self, error: Error) -> Result<()> {
        self.1.memory_grow_failed(error)
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        exec::block_for_runtime(self.0, self.1.table_growing(current, desired, maximum))?
    }

    fn table_grow_failed(&mut self, error: Error) -> Result<()> {
        self.1.table_grow_failed(error)
    }

    fn total_size(&self) -> Option<usize> {
        self.1.total_size()
    }

    fn gc_heap_size(&self) -> Option<usize> {
        self.1.gc_heap_size()
    }

    fn instances(&self) -> usize {
        self.1.instances()
    }

    fn tables(&self) -> usize {
        self.1.tables()
    }

    fn memories(&self) -> usize {
        self.1.memories()
    }
}
