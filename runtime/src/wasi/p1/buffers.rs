//! The buffers of one read or write, as ranges of the guest's memory.

use crate::wasi::failure::{Failure, Outcome};
use crate::wasi::waiter::{PIECE_BYTES, Waiter};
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
}

/// A transfer that goes piece by piece, to heed a deadline or to bound a copy, with the result of one call.
pub(super) struct Pieces {
    buffers: Buffers,
    /// The bytes that have been moved.
    pub done: usize,
    is_over: bool,
}

impl Pieces {
    pub fn new(buffers: Buffers) -> Self {
        Self { buffers, done: 0, is_over: false }
    }

    pub fn next(&self, waiter: &Waiter) -> Outcome<Option<Buffers>> {
        if self.is_over {
            return Ok(None);
        }
        waiter.check()?;
        Ok(Some(self.buffers.window(self.done, PIECE_BYTES)))
    }

    /// Takes note of how a piece went. An error after the first gives a short count.
    pub fn record(&mut self, outcome: Outcome<usize>) -> Outcome {
        let count = match outcome {
            Err(Failure::Errno(_)) if self.done > 0 => 0,
            outcome => outcome?,
        };
        self.done += count;
        self.is_over = count < PIECE_BYTES || self.done == self.buffers.bytes();
        Ok(())
    }
}
