//! Large arrays, of which only the pages that are not zero take memory.
//!
//! The heap is advised as dense, since allocation fills it in order. A large array of zeros is the exception, both when
//! it is made and when a collection moves it.

use super::heap::Heap;
use crate::sys::memory::{HUGE_PAGE_BYTES, PAGE_BYTES, Usage, is_zero, whole_granules};
use std::ops::Range;
use wager_compiler::abi::ARRAY_ELEMENTS_OFFSET;

pub(super) const LARGE_BYTES: usize = HUGE_PAGE_BYTES / 2;

/// The pages of an array that are looked at to tell whether it is mostly zeros.
const SAMPLED_PAGES: usize = 32;

impl Heap {
    /// Zeroes a large array of the active half without touching it, if that saves memory. Returns whether it did.
    pub(super) fn try_clear(&mut self, offsets: Range<usize>) -> bool {
        // Pages that are there anyway are quicker to fill than to fault in again.
        let saves_memory = 2 * self.halves.mapping().resident_bytes(whole_granules(&offsets)) < offsets.len();
        if saves_memory {
            self.make_sparse(offsets);
        }
        saves_memory
    }

    /// Zeroes these offsets of the active half, and keeps them on small pages until they turn out to be used densely.
    fn make_sparse(&mut self, offsets: Range<usize>) {
        let inner = whole_granules(&offsets);
        self.halves.mapping().expect(inner.clone(), Usage::Sparse);
        self.has_sparse_parts[self.active] = true;
        self.halves.clear(offsets);
        self.density.add(self.halves.mapping(), inner);
    }

    /// Copies an array of at least [`LARGE_BYTES`] to the active half. Of the old one, only the header is sure to stay.
    #[cold]
    pub(super) fn move_large(&mut self, old: usize, new: usize, bytes: usize) {
        let parts = self.halves.tail(old)[..bytes].chunks_exact(bytes / SAMPLED_PAGES);
        let zero_pages = parts.filter(|part| is_zero(&part[..PAGE_BYTES])).count();
        if 2 * zero_pages < SAMPLED_PAGES {
            return self.halves.copy(new, old, bytes);
        }
        self.make_sparse(new..new + bytes);
        let mut start = 0;
        while start < bytes {
            let len = (PAGE_BYTES - (new + start) % PAGE_BYTES).min(bytes - start);
            if !is_zero(&self.halves.tail(old + start)[..len]) {
                self.halves.copy(new + start, old + start, len);
            }
            start += len;
        }
        // Its pages have all been read now, and so would look as if they took memory.
        self.halves.release(old + ARRAY_ELEMENTS_OFFSET as usize..old + bytes);
    }
}
