//! The chunks of the arena that one code space has, and the room that is left in them.

use super::arena::Arena;
use super::free_ranges::FreeRanges;
use crate::sys::BLOCK_PREFIX_BYTES;
use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

/// The most room that a pool takes ahead of its need.
const LARGEST_SHARED_CHUNK: usize = 1 << 20;

/// Every range here starts and ends a prefix short of an aligned address. So a little is left at both ends of a chunk,
/// which also keeps the ranges of two chunks from merging: they may be in different segments.
#[derive(Default)]
pub(super) struct Pool {
    /// By the start of the part that blocks can use.
    chunks: BTreeMap<usize, Range<usize>>,
    free: FreeRanges,
}

fn usable(chunk: &Range<usize>, alignment: usize) -> Range<usize> {
    chunk.start + alignment - BLOCK_PREFIX_BYTES..chunk.end - BLOCK_PREFIX_BYTES
}

impl Pool {
    /// Room for a prefix and for `code_bytes` after it.
    pub fn take(&mut self, arena: &mut Arena, code_bytes: usize) -> io::Result<Range<usize>> {
        let bytes = (BLOCK_PREFIX_BYTES + code_bytes).next_multiple_of(arena.alignment);
        if let Some(range) = self.free.take(bytes) {
            return Ok(range);
        }
        let needed = bytes + arena.alignment;
        let wanted = self.chunks.values().map(Range::len).sum::<usize>().min(LARGEST_SHARED_CHUNK).max(needed);
        let chunk = arena.take(wanted).or_else(|_| arena.take(needed))?;
        let Range { start, end } = usable(&chunk, arena.alignment);
        self.chunks.insert(start, chunk);
        self.free.give_back(start + bytes..end);
        Ok(start..start + bytes)
    }

    /// A chunk goes back to the arena with its last block.
    pub fn give_back(&mut self, arena: &mut Arena, range: Range<usize>) {
        let free = self.free.give_back(range);
        if let Some(chunk) = self.chunks.get(&free.start).filter(|chunk| usable(chunk, arena.alignment) == free) {
            arena.give_back(chunk.clone());
            self.chunks.remove(&free.start);
            self.free.remove(free);
        }
    }
}
