//! Decides which parts of a segment get huge pages.
//!
//! A large program's hot code is spread over more small pages than the processor keeps the addresses of. But a huge page
//! is resident as a whole, so a block of that size gets one only for the code that has been written to it.

use crate::sys::memory::HUGE_PAGE_BYTES;
use std::ops::Range;

/// How much code earns a huge page.
#[derive(Clone, Copy)]
pub(super) enum Demand {
    /// So much that the page takes hardly more memory.
    Full,
    /// So much that the page saves more faults than it costs. For code that is known to be hot.
    Hot,
}

impl Demand {
    fn bytes(self) -> usize {
        match self {
            Self::Full => HUGE_PAGE_BYTES / 8 * 7,
            Self::Hot => HUGE_PAGE_BYTES / 8,
        }
    }
}

pub(super) struct Density {
    start: usize,
    /// The bytes written to each block, until it has been chosen.
    written: Vec<Option<usize>>,
}

impl Density {
    /// A file's huge pages lie at aligned offsets, so a segment that starts elsewhere gets none.
    pub fn new(segment: &Range<usize>) -> Self {
        let blocks = if segment.start.is_multiple_of(HUGE_PAGE_BYTES) { segment.len() / HUGE_PAGE_BYTES } else { 0 };
        Self { start: segment.start, written: vec![Some(0); blocks] }
    }

    /// All of the code counts for the block in which it starts.
    pub fn add(&mut self, code: &Range<usize>) {
        if let Some(Some(written)) = self.written.get_mut((code.start - self.start) / HUGE_PAGE_BYTES) {
            *written += code.len();
        }
    }

    /// The start of the block that holds this address, the first time that it meets a demand.
    pub fn choose(&mut self, address: usize, demand: Demand) -> Option<usize> {
        let index = (address - self.start) / HUGE_PAGE_BYTES;
        self.written.get_mut(index)?.take_if(|&mut written| written >= demand.bytes())?;
        Some(self.start + index * HUGE_PAGE_BYTES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BLOCK: usize = HUGE_PAGE_BYTES;

    #[test]
    fn a_block_is_chosen_once_for_its_own_code() {
        let mut density = Density::new(&(BLOCK..3 * BLOCK));
        density.add(&(BLOCK..BLOCK + BLOCK / 2));
        density.add(&(2 * BLOCK..3 * BLOCK - 100));
        assert_eq!(density.choose(BLOCK + 8, Demand::Full), None);
        assert_eq!(density.choose(2 * BLOCK + 8, Demand::Full), Some(2 * BLOCK));
        assert_eq!([(); 2].map(|()| density.choose(BLOCK + 8, Demand::Hot)), [Some(BLOCK), None]);
    }

    #[test]
    fn only_whole_aligned_blocks_are_chosen() {
        for segment in [BLOCK / 2..3 * BLOCK, BLOCK..2 * BLOCK - 1] {
            let mut density = Density::new(&segment);
            density.add(&segment);
            assert_eq!(density.choose(segment.start, Demand::Hot), None);
        }
    }
}
