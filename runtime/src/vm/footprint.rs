//! The bytes that a store's memories, tables and GC heap hold together, and the limit on that.
//!
//! The store keeps the count, not its limiter, which never hears of what is given back or of a shared memory that
//! another store grows.

use super::entities::Entities;
use super::limits::{FindLimiter, Limiter};
use super::pool::Lease;
use anyhow::{Result, ensure};
use wager_compiler::module::ModuleInfo;

/// Whether the limit has room for something, and if not, the error that says so.
pub(super) type Room = Result<()>;

/// What a store has taken, and the limiter that decides how much more it may.
#[derive(Default)]
pub(super) struct Footprint {
    pub find_limiter: Option<Box<dyn FindLimiter>>,
    pub taken: Taken,
    pub heap_lease: Option<Lease>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Taken {
    /// The size of all tables, and of the memories that are not shared.
    pub unshared_bytes: usize,
    instances: usize,
    /// Only those that instances have defined.
    memories: usize,
    tables: usize,
}

impl Footprint {
    pub fn limiter(&mut self) -> Limiter<'_> {
        Some(self.find_limiter.as_mut()?.find())
    }

    pub fn total_limit(&mut self) -> Option<usize> {
        self.limiter()?.total_size()
    }

    pub fn gc_heap_limit(&mut self) -> Option<usize> {
        self.limiter()?.gc_heap_size()
    }

    pub fn bytes_beside_heap(&self, entities: &Entities) -> usize {
        let shared = entities.shared_memories().iter();
        shared.fold(self.taken.unshared_bytes, |sum, memory| sum.saturating_add(memory.len()))
    }

    /// The most that the GC heap can ever be allowed.
    pub fn heap_ceiling(&mut self) -> usize {
        self.gc_heap_limit().or_else(|| self.total_limit()).unwrap_or(usize::MAX)
    }

    /// The most that the GC heap may hold now.
    pub fn heap_allowance(&mut self, entities: &Entities) -> usize {
        if let Some(limit) = self.gc_heap_limit() {
            return limit;
        }
        self.total_limit().map_or(usize::MAX, |total| total.saturating_sub(self.bytes_beside_heap(entities)))
    }

    /// Counts an instance of this module with its memories and tables, unless the limiter allows no more.
    pub fn count_instance(&mut self, info: &ModuleInfo) -> Result<()> {
        let instances = self.taken.instances + 1;
        let memories = self.taken.memories + info.memories.len() - info.imported.memories as usize;
        let tables = self.taken.tables + info.tables.len() - info.imported.tables as usize;
        if let Some(limiter) = self.limiter() {
            for (what, count, limit) in [
                ("instances", instances, limiter.instances()),
                ("memories", memories, limiter.memories()),
                ("tables", tables, limiter.tables()),
            ] {
                ensure!(
                    count <= limit,
                    "resource limit exceeded: the store may have {limit} {what}, and needs {count}"
                );
            }
        }
        self.taken = Taken { instances, memories, tables, ..self.taken };
        Ok(())
    }
}
