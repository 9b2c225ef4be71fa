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

    /// # Safety
    /// As for [`std::ptr::write_bytes`].
    #[inline(always)]
    pub unsafe fn fill(self, to: *mut u8, byte: u8, count: usize) -> Result<(), TrapCode> {
        // SAFETY: both ways write just the caller's bytes.
        unsafe {
            if self.0.is_some() && count > PIECE_BYTES {
                return self.fill_in_pieces(to, byte, count);
            }
            self.poll()?;
            to.write_bytes(byte, count);
        }
        Ok(())
    }

    /// # Safety
    /// As for [`std::ptr::copy`]: the two may overlap.
    #[inline(always)]
    pub unsafe fn copy(self, to: *mut u8, from: *const u8, count: usize) -> Result<(), TrapCode> {
        // SAFETY: both ways read and write just the caller's bytes.
        unsafe {
            if self.0.is_some() && count > PIECE_BYTES {
                return self.copy_in_pieces(to, from, count);
            }
            self.poll()?;
            to.copy_from(from, count);
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Self::fill`].
    #[inline(never)]
    unsafe fn fill_in_pieces(self, to: *mut u8, byte: u8, count: usize) -> Result<(), TrapCode> {
        self.in_pieces(count, 1, |start, len| {
            // SAFETY: the piece lies within the `count` bytes.
            unsafe { to.add(start).write_bytes(byte, len) };
            Ok(())
        })
    }

    /// # Safety
    /// As for [`Self::copy`].
    #[inline(never)]
    unsafe fn copy_in_pieces(self, to: *mut u8, from: *const u8, count: usize) -> Result<(), TrapCode> {
        // Upwards, a piece would overwrite what later ones have yet to read.
        let goes_down = to.addr().wrapping_sub(from.addr()) < count;
        self.in_pieces(count, 1, |done, len| {
            let start = if goes_down { count - done - len } else { done };
            // SAFETY: the piece lies within the `count` bytes of each.
            unsafe { to.add(start).copy_from(from.add(start), len) };
            Ok(())
        })
    }
}
