//! The bytes that a store's memories, tables and GC heap hold together, and the limit on that.
//!
//! The store keeps the count, not its limiter, which never hears of what is given back or of a shared memory that
//! another store grows.

use super::{RefType, Store, ValType};
use anyhow::{Result, anyhow};
use wager_compiler::module::Kind;

/// Whether the limit has room for something, and if not, the error that says so.
pub(super) type Room = Result<()>;

impl Store {
    pub(super) fn total_limit(&mut self) -> Option<usize> {
        self.limiter()?.total_size()
    }

    fn gc_heap_limit(&mut self) -> Option<usize> {
        self.limiter()?.gc_heap_size()
    }

    fn bytes_beside_heap(&self) -> usize {
        self.shared_memories.iter().fold(self.unshared_bytes, |sum, memory| sum.saturating_add(memory.len()))
    }

    /// The most that the GC heap can ever be allowed.
    pub(super) fn heap_ceiling(&mut self) -> usize {
        self.gc_heap_limit().or_else(|| self.total_limit()).unwrap_or(usize::MAX)
    }

    /// The most that the GC heap may hold now.
    pub(super) fn heap_allowance(&mut self) -> usize {
        let left = |store: &mut Self| Some(store.total_limit()?.saturating_sub(store.bytes_beside_heap()));
        self.gc_heap_limit().or_else(|| left(self)).unwrap_or(usize::MAX)
    }

    /// Finds room for `bytes` more of memories or tables. That may take a collection, since the GC heap holds more than
    /// it needs while it may. The outer error is the limiter's own.
    pub(super) fn make_room(&mut self, bytes: usize) -> Result<Room> {
        let Some(total) = self.total_limit() else { return Ok(Ok(())) };
        if let Some(left) = total.checked_sub(self.bytes_beside_heap().saturating_add(bytes)) {
            if self.gc_heap_limit().is_some() || self.heap_capacity() <= left {
                return Ok(Ok(()));
            }
            self.collect_within(0, left)?;
            if self.heap_capacity() <= left {
                return Ok(Ok(()));
            }
        }
        Ok(Err(anyhow!("`StoreLimitsBuilder::total_size` allows {total} bytes for all memory and tables together")))
    }

    /// The same for elements that are to hold `value`, which is updated if its object moves.
    pub(super) fn make_room_for_elements(&mut self, count: u64, ty: RefType, value: &mut u64) -> Result<Room> {
        let scope = self.roots.scope();
        let root = (ValType::Ref(ty).kind() == Kind::Gc).then(|| self.roots.push(*value as u32));
        let room = self.make_room(super::Table::bytes_of(count));
        if let Some(root) = root {
            *value = self.roots.at(root).into();
        }
        self.roots.close(scope);
        room
    }
}
