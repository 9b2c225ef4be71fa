//! An array that starts as zeros, takes memory only where it is written, and grows without being copied.

use super::claim::Share;
use super::{GRANULE, Mapping, Usage};
use rustix::mm::{self, MremapFlags};
use std::io;
use std::ops::{Deref, DerefMut, Range};
use std::ptr::NonNull;

const WORD_BYTES: usize = size_of::<u64>();

#[derive(Debug)]
pub(crate) struct SparseWords {
    mapping: Mapping,
    share: Share,
}

fn bytes_for(words: usize) -> io::Result<usize> {
    let bytes = words.max(1).checked_mul(WORD_BYTES).and_then(|bytes| bytes.checked_next_multiple_of(GRANULE));
    bytes.ok_or(io::ErrorKind::OutOfMemory.into())
}

impl SparseWords {
    /// At least `len` words.
    pub fn new(len: usize) -> io::Result<Self> {
        let bytes = bytes_for(len)?;
        let mut share = Share::default();
        share.grow(bytes)?;
        let mapping = Mapping::reserve(bytes)?;
        mapping.expect(0..bytes, Usage::Sparse);
        mapping.commit(0..bytes)?;
        Ok(Self { mapping, share })
    }

    /// Appends zeros until there are at least `len` words. They may move.
    pub fn grow(&mut self, len: usize) -> io::Result<()> {
        let bytes = bytes_for(len)?;
        if bytes > self.mapping.len {
            self.share.grow(bytes - self.mapping.len)?;
            // SAFETY: the whole mapping is ours, and `&mut self` rules out any reference into it.
            let base =
                unsafe { mm::mremap(self.mapping.base().cast(), self.mapping.len, bytes, MremapFlags::MAYMOVE)? };
            self.mapping.base = NonNull::new(base.cast()).ok_or(io::ErrorKind::OutOfMemory)?;
            self.mapping.len = bytes;
        }
        Ok(())
    }

    /// Zeroes the words, and gives their memory back.
    pub fn clear(&mut self, words: Range<usize>) {
        let bytes = words.start * WORD_BYTES..words.end * WORD_BYTES;
        // SAFETY: the mapping is committed and anonymous, and `&mut self` rules out any reference into it.
        unsafe { self.mapping.clear(bytes) };
    }
}

impl Deref for SparseWords {
    type Target = [u64];

    fn deref(&self) -> &[u64] {
        // SAFETY: the whole mapping is committed, and changes only through `&mut self`.
        unsafe { std::slice::from_raw_parts(self.mapping.base().cast(), self.mapping.len / WORD_BYTES) }
    }
}

impl DerefMut for SparseWords {
    fn deref_mut(&mut self) -> &mut [u64] {
        // SAFETY: the whole mapping is committed, and `&mut self` borrows it exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.mapping.base().cast(), self.mapping.len / WORD_BYTES) }
    }
}
