//! The heap's address space, and how much of it to use between collections.
//!
//! ```text
//! | null guard | half 0: objects | room | slack | reserved | half 1: the same, for the next copies |
//!                       ^ first  ^ cursor
//! ```
//!
//! The room is in proportion to the work of the last collection, so collecting takes a bounded share of the time.

use crate::sys::memory::{DensityWatch, GRANULE, TwinRanges, Usage};
use crate::vm::limits::Limiter;
use anyhow::{Context as _, Result};
use std::any::Any;
use std::ops::Range;
use wager_compiler::abi::HEAP_NULL_GUARD_BYTES;

/// Room for allocation when little is live: both halves then stay in a second-level cache.
const MIN_ROOM: usize = 512 << 10;
/// While the heap is small, room is this many times the work of a collection, which makes that work negligible ...
const SMALL_FACTOR: usize = 8;
/// ... up to this much room. From there it is [`LARGE_FACTOR`] times the work, to bound the memory taken.
const SMALL_ROOM: usize = 32 << 20;
const LARGE_FACTOR: usize = 2;
/// Huge pages start this far into each half, so that a store which allocates little stays small.
const HUGE_PAGES_FROM: usize = 2 << 20;
/// Host values that may be made between collections. Their size is unknown, so their number stands in for it.
const MIN_HOST_VALUES: usize = 1024;

/// Accessible bytes after the limit, for the copier's wide moves and for the offset of a stressed heap.
pub(super) const SLACK: usize = 4096;

pub(super) type HostValue = Box<dyn Any + Send + Sync>;

pub(in crate::vm) struct Heap {
    /// Over the large arrays that were left sparse. Before the halves, so that it ends first.
    pub(super) density: DensityWatch,
    pub(super) halves: TwinRanges,
    /// For each half, whether some of it was advised as sparse.
    pub(super) has_sparse_parts: [bool; 2],
    /// The half that holds the objects.
    pub(super) active: usize,
    /// The offset of the first object.
    pub(super) first: usize,
    /// The most bytes of each half that have been accessible, which the limiter has agreed to.
    granted: usize,
    /// The offset at which the next collection is due.
    pub(super) limit: usize,
    /// Each with the object that stands for it, which holds its position here.
    pub(super) host_values: Vec<(u32, HostValue)>,
    pub(super) host_value_limit: usize,
    pub(super) collections: usize,
    /// Under stress, how many allocations may still pass without a collection.
    pub(super) spared_allocations: usize,
}

impl Heap {
    pub(super) fn new(reservation: u64) -> Result<Self> {
        let guard = HEAP_NULL_GUARD_BYTES as usize;
        let usable = (reservation as usize).min((1 << 32) - guard);
        let half_bytes = (usable / 2 / GRANULE).max(1) * GRANULE;
        let halves = TwinRanges::reserve(guard, half_bytes).with_context(|| {
            format!("cannot reserve {usable} bytes of address space for a GC heap; lower `Config::gc_heap_reservation`")
        })?;
        Ok(Self {
            density: DensityWatch::default(),
            halves,
            has_sparse_parts: Default::default(),
            active: 0,
            first: guard,
            granted: 0,
            limit: guard,
            host_values: Vec::new(),
            host_value_limit: MIN_HOST_VALUES,
            collections: 0,
            spared_allocations: 0,
        })
    }

    #[inline]
    pub fn base(&self) -> *mut u8 {
        self.halves.mapping().base()
    }

    pub(super) fn start_of(&self, half: usize) -> usize {
        self.halves.starts()[half]
    }

    pub(super) fn committed_bytes(&self) -> usize {
        2 * self.halves.committed()
    }

    /// Makes the other half the active one, in which nothing is left of the arrays that were sparse.
    pub(super) fn flip(&mut self) {
        self.active ^= 1;
        self.density.end();
        if std::mem::take(&mut self.has_sparse_parts[self.active]) {
            self.expect_dense(self.start_of(self.active), 0..self.halves.committed());
        }
    }

    fn expect_dense(&self, start: usize, offsets: Range<usize>) {
        if offsets.end > HUGE_PAGES_FROM {
            self.halves.mapping().expect(start + offsets.start.max(HUGE_PAGES_FROM)..start + offsets.end, Usage::Dense);
        }
    }

    /// Sets the limits for the time until the next collection. `work` is what the last one cost, in bytes, and
    /// `allowance` the most that both halves may hold. `claim` must agree before they grow.
    ///
    /// Returns whether `request` more bytes now fit after the `cursor`.
    pub(super) fn plan(
        &mut self,
        cursor: usize,
        request: usize,
        work: usize,
        allowance: usize,
        mut limiter: Limiter<'_>,
        claim: &mut dyn FnMut(usize) -> bool,
    ) -> Result<bool> {
        self.host_value_limit = MIN_HOST_VALUES.max(2 * self.host_values.len()) + work / 256;
        let start = self.start_of(self.active);
        self.limit = cursor;
        let needed = (cursor - self.first).saturating_add(request).saturating_add(2 * SLACK);
        let most = self.halves.capacity().min(allowance / 2 / GRANULE * GRANULE);
        if needed > most {
            return Ok(false);
        }
        let mut room = (work * SMALL_FACTOR).clamp(MIN_ROOM, SMALL_ROOM).max(work * LARGE_FACTOR);
        // A refusal of what is merely wanted is no failure: ask for less, down to what is needed.
        let size = loop {
            let size = (needed + room).next_multiple_of(GRANULE).min(most);
            let is_claimed = size <= self.halves.committed() || claim(2 * size);
            match if is_claimed { self.resize(size, most, &mut limiter) } else { Ok(false) } {
                Ok(true) => break size,
                refused if room == 0 => return refused,
                _ => room = if room > GRANULE { room / 2 } else { 0 },
            }
        };
        // Whatever offset the objects start at in either half, they end a slack short of what is accessible.
        debug_assert!(self.first - start < SLACK);
        self.limit = self.first + size - 2 * SLACK;
        Ok(true)
    }

    /// Makes at least `size` bytes of each half accessible, and gives back what is far beyond that or beyond `most`.
    fn resize(&mut self, size: usize, most: usize, limiter: &mut Limiter<'_>) -> Result<bool> {
        if size > self.granted {
            if let Some(limiter) = limiter
                && !limiter.memory_growing(2 * self.granted, 2 * size, Some(2 * self.halves.capacity()))?
            {
                return Ok(false);
            }
            self.granted = size;
        }
        let committed = self.halves.committed();
        if size > committed {
            if self.halves.resize(size).is_err() {
                return Ok(false);
            }
            for start in self.halves.starts() {
                self.expect_dense(start, committed..size);
            }
        } else if size < committed / 4 || committed > most {
            self.halves.resize(size)?;
        }
        Ok(true)
    }
}
