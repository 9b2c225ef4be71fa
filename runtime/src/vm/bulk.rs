//! Bulk work that a deadline can cut short: it is done in pieces, with a poll before each.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use wager_compiler::abi::{BULK_PIECE_BYTES, TrapCode};

/// A multiple of the size of every element, so that an interruption tears none.
const PIECE_BYTES: usize = BULK_PIECE_BYTES as usize;

/// The flag that interrupts some work, if anything does.
#[derive(Clone, Copy)]
pub(crate) struct Interruption<'a>(Option<&'a AtomicU64>);

impl<'a> Interruption<'a> {
    /// For an engine without interruption, and for what the host itself asks for. The work is done in one piece.
    pub const NEVER: Self = Self(None);

    #[inline(always)]
    pub fn by(flag: &'a AtomicU64) -> Self {
        Self(Some(flag))
    }

    #[inline(always)]
    pub fn poll(self) -> Result<(), TrapCode> {
        if self.0.is_some_and(|flag| flag.load(Relaxed) != 0) { Err(TrapCode::Interrupt) } else { Ok(()) }
    }

    /// Gives `work` the start and the length of each piece of `count` items, in ascending order.
    #[inline]
    pub fn in_pieces(
        self,
        count: usize,
        item_bytes: usize,
        mut work: impl FnMut(usize, usize) -> Result<(), TrapCode>,
    ) -> Result<(), TrapCode> {
        if self.0.is_none() {
            return work(0, count);
        }
        let piece = PIECE_BYTES / item_bytes;
        (0..count).step_by(piece).try_for_each(|start| {
            self.poll()?;
            work(start, piece.min(count - start))
        })
    }

    /// Whether so many bytes take more than one piece.
    #[inline(always)]
    pub(super) fn splits(self, bytes: usize) -> bool {
        self.0.is_some() && bytes > PIECE_BYTES
    }

    /// Like [`in_pieces`](Self::in_pieces), for a copy between ranges that may overlap. Gives `work` each piece's
    /// distance from the start of both, in an order in which no piece overwrites what a later one has yet to read.
    #[inline]
    pub(super) fn in_overlapping_pieces(
        self,
        to: usize,
        from: usize,
        count: usize,
        item_bytes: usize,
        mut work: impl FnMut(usize, usize),
    ) -> Result<(), TrapCode> {
        let goes_down = to.wrapping_sub(from) < count;
        self.in_pieces(count, item_bytes, |done, len| {
            work(if goes_down { count - done - len } else { done }, len);
            Ok(())
        })
    }
}
