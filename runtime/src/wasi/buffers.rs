//! The buffers of one read or write, as ranges of the guest's memory.

use super::blocking::{PIECE_BYTES, Waiter};
use super::failure::{Failure, Outcome};
use smallvec::SmallVec;
use std::io::IoSliceMut;
use std::ops::Range;

/// Most guests pass one buffer or two.
pub(super) type List<T> = SmallVec<[T; 4]>;

/// None of them is empty, and all are in bounds.
#[derive(Default)]
pub(super) struct Buffers(pub List<Range<usize>>);

impl Buffers {
    pub fn bytes(&self) -> usize {
        self.0.iter().map(Range::len).sum()
    }

    /// Buffers to read into. If some overlap, that is the first alone, for a short read.
    pub fn disjoint(mut self) -> Self {
        let mut by_address = self.0.clone();
        by_address.sort_unstable_by_key(|range| range.start);
        if by_address.windows(2).any(|pair| pair[0].end > pair[1].start) {
            self.0.truncate(1);
        }
        self
    }

    /// Borrows [disjoint](Self::disjoint) buffers all at once.
    pub fn borrow_from<'a>(&self, mut bytes: &'a mut [u8]) -> List<IoSliceMut<'a>> {
        let mut by_address: List<_> = self.0.iter().enumerate().collect();
        by_address.sort_unstable_by_key(|(_, range)| range.start);
        let mut slices: List<_> = self.0.iter().map(|_| IoSliceMut::new(&mut [])).collect();
        for (index, range) in by_address.into_iter().rev() {
            let (below, rest) = bytes.split_at_mut(range.start);
            slices[index] = IoSliceMut::new(&mut rest[..range.len()]);
            bytes = below;
        }
        slices
    }

    /// Up to `length` of the bytes that come after the first `skipped`.
    pub fn window(&self, mut skipped: usize, mut length: usize) -> Self {
        let mut window = List::new();
        for range in &self.0 {
            let start = range.start + skipped.min(range.len());
            let end = range.end.min(start + length);
            skipped -= start - range.start;
            length -= end - start;
            window.extend((start < end).then_some(start..end));
        }
        Self(window)
    }

    /// Moves the bytes piece by piece, with the result of one call. `step` is also told how many have been moved.
    pub fn in_pieces(&self, waiter: &Waiter, mut step: impl FnMut(&Self, u64) -> Outcome<usize>) -> Outcome<usize> {
        let mut done = 0;
        loop {
            let count = match step(&self.window(done, PIECE_BYTES), done as u64) {
                Err(Failure::Errno(_)) if done > 0 => 0,
                outcome => outcome?,
            };
            done += count;
            if count < PIECE_BYTES || done == self.bytes() {
                return Ok(done);
            }
            waiter.check()?;
        }
    }
}
