//! A resource limiter with fixed limits.

use crate::vm::DEFAULT_COUNT_LIMIT;
use crate::{Error, ResourceLimiter, Result, ensure};

/// Fixed limits for [`Store::limiter`](crate::Store::limiter), made by a [`StoreLimitsBuilder`].
#[derive(Clone, Debug)]
pub struct StoreLimits {
    memory_size: usize,
    total_size: Option<usize>,
    gc_heap_size: Option<usize>,
    table_elements: usize,
    instances: usize,
    tables: usize,
    memories: usize,
    trap_on_grow_failure: bool,
}

impl Default for StoreLimits {
    fn default() -> Self {
        Self {
            memory_size: usize::MAX,
            total_size: None,
            gc_heap_size: None,
            table_elements: usize::MAX,
            instances: DEFAULT_COUNT_LIMIT,
            tables: DEFAULT_COUNT_LIMIT,
            memories: DEFAULT_COUNT_LIMIT,
            trap_on_grow_failure: false,
        }
    }
}

impl StoreLimits {
    fn allows(&self, what: &str, desired: usize, limit: usize, maximum: Option<usize>) -> Result<bool> {
        let limit = maximum.map_or(limit, |maximum| maximum.min(limit));
        ensure!(
            desired <= limit || !self.trap_on_grow_failure,
            "cannot grow to {desired} {what}: the limit is {limit}"
        );
        Ok(desired <= limit)
    }

    fn failed(&self, error: Error) -> Result<()> {
        if self.trap_on_grow_failure { Err(error) } else { Ok(()) }
    }
}

impl ResourceLimiter for StoreLimits {
    fn memory_growing(&mut self, _current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        self.allows("bytes of memory", desired, self.memory_size, maximum)
    }

    fn memory_grow_failed(&mut self, error: Error) -> Result<()> {
        self.failed(error)
    }

    fn table_growing(&mut self, _current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        self.allows("table elements", desired, self.table_elements, maximum)
    }

    fn table_grow_failed(&mut self, error: Error) -> Result<()> {
        self.failed(error)
    }

    fn total_size(&self) -> Option<usize> {
        self.total_size
    }

    fn gc_heap_size(&self) -> Option<usize> {
        self.gc_heap_size
    }

    fn instances(&self) -> usize {
        self.instances
    }

    fn tables(&self) -> usize {
        self.tables
    }

    fn memories(&self) -> usize {
        self.memories
    }
}

/// Makes [`StoreLimits`].
#[derive(Clone, Debug, Default)]
pub struct StoreLimitsBuilder(StoreLimits);

impl StoreLimitsBuilder {
    /// No limit on sizes, and 10,000 each of instances, tables and memories.
    pub fn new() -> Self {
        Self::default()
    }

    /// The most bytes in each memory, and in the GC heap.
    pub fn memory_size(self, limit: usize) -> Self {
        Self(StoreLimits { memory_size: limit, ..self.0 })
    }

    /// The most bytes in all memories and tables together, and in the GC heap unless that has
    /// [its own limit](Self::gc_heap_size). A table element counts as 8 bytes.
    ///
    /// ```
    /// use wager::{Engine, Memory, MemoryType, Store, StoreLimitsBuilder};
    ///
    /// let mut store = Store::new(&Engine::default(), StoreLimitsBuilder::new().total_size(1 << 20).build());
    /// store.limiter(|limits| limits);
    /// assert!(Memory::new(&mut store, MemoryType::new(10, None)).is_ok());
    /// assert!(Memory::new(&mut store, MemoryType::new(10, None)).is_err());
    /// ```
    pub fn total_size(self, limit: usize) -> Self {
        Self(StoreLimits { total_size: Some(limit), ..self.0 })
    }

    /// The most bytes in the GC heap, of which live objects can fill half. The heap then does not count towards the
    /// [total](Self::total_size).
    pub fn gc_heap_size(self, limit: usize) -> Self {
        Self(StoreLimits { gc_heap_size: Some(limit), ..self.0 })
    }

    /// The most elements in each table.
    pub fn table_elements(self, limit: usize) -> Self {
        Self(StoreLimits { table_elements: limit, ..self.0 })
    }

    /// The most instances.
    pub fn instances(self, limit: usize) -> Self {
        Self(StoreLimits { instances: limit, ..self.0 })
    }

    /// The most tables that instances define.
    pub fn tables(self, tables: usize) -> Self {
        Self(StoreLimits { tables, ..self.0 })
    }

    /// The most memories that instances define.
    pub fn memories(self, memories: usize) -> Self {
        Self(StoreLimits { memories, ..self.0 })
    }

    /// Ends the guest with an error where `memory.grow` or `table.grow` would return -1.
    pub fn trap_on_grow_failure(self, trap: bool) -> Self {
        Self(StoreLimits { trap_on_grow_failure: trap, ..self.0 })
    }

    /// The limits.
    pub fn build(self) -> StoreLimits {
        self.0
    }
}
