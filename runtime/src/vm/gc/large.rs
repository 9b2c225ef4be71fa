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
    /// Zeroes these offsets without touching them, if that saves memory. Returns whether it did.
    ///
    /// # Safety
    /// They must be elements of an array that has just been allocated.
    pub(super) unsafe fn try_clear(&self, offsets: Range<usize>) -> bool {
        // Pages that are there anyway are quicker to fill than to fault in again.
        let saves_memory =
            offsets.len() >= LARGE_BYTES && 2 * self.mapping.resident_bytes(whole_granules(&offsets)) < offsets.len();
        if saves_memory {
            // SAFETY: the offsets are allocated, and nothing refers to them yet.
            unsafe { self.make_sparse(offsets) };
        }
        saves_memory
    }

    /// # Safety
    /// The offsets must be accessible, in the active half, and hold nothing that is needed.
    unsafe fn make_sparse(&self, offsets: Range<usize>) {
        let inner = whole_granules(&offsets);
        self.mapping.expect(inner.clone(), Usage::Sparse);
        self.has_sparse_parts[self.active].set(true);
        // SAFETY: the heap is anonymous, and the caller does not need the contents.
        unsafe { self.mapping.clear(offsets) };
        self.density.add(&self.mapping, inner);
    }

    /// Copies an array of at least [`LARGE_BYTES`] to the active half. Of the old one, only the header is sure to stay.
    ///
    /// # Safety
    /// The array must be at `old` in the other half, and `bytes` from `new` must be accessible and unused.
    #[cold]
    pub(super) unsafe fn move_large(&self, old: usize, new: usize, bytes: usize) {
        // SAFETY: each range below lies within the old array or the new one, which are in different halves.
        unsafe {
            let part = |start: usize, len: usize| std::slice::from_raw_parts(self.base().add(old + start), len);
            let stride = bytes / SAMPLED_PAGES;
            let zero_pages = (0..SAMPLED_PAGES).filter(|sample| is_zero(part(sample * stride, PAGE_BYTES))).count();
            if 2 * zero_pages < SAMPLED_PAGES {
                return self.base().add(new).copy_from_nonoverlapping(self.base().add(old), bytes);
            }
            self.make_sparse(new..new + bytes);
            let mut start = 0;
            while start < bytes {
                let len = (PAGE_BYTES - (new + start) % PAGE_BYTES).min(bytes - start);
                if !is_zero(part(start, len)) {
                    self.base().add(new + start).copy_from_nonoverlapping(self.base().add(old + start), len);
                }
                start += len;
            }
            // Its pages have all been read now, and so would look as if they took memory.
            _ = self.mapping.discard(whole_granules(&(old + ARRAY_ELEMENTS_OFFSET as usize..old + bytes)));
        }
    }
}
