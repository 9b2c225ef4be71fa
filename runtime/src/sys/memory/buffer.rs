//! Bytes that are read from a file piece by piece, and take memory only for the pieces that are there.

use super::{Usage, ZeroedArray};
use std::io;
use std::ops::{Deref, Range};

#[derive(Debug)]
pub(crate) struct SparseBuffer {
    bytes: ZeroedArray<u8>,
    len: usize,
}

impl SparseBuffer {
    /// It holds zeros at first.
    pub fn new(len: usize) -> io::Result<Self> {
        Ok(Self { bytes: ZeroedArray::new(len)?, len })
    }

    /// The range, prepared for being overwritten as a whole.
    pub fn range_to_fill(&mut self, range: Range<usize>) -> &mut [u8] {
        self.bytes.expect(range.clone(), Usage::Dense);
        self.bytes.expect(range.clone(), Usage::WrittenNow);
        &mut self.bytes[..self.len][range]
    }

    /// The same for several threads to write, each of which takes the faults of its own part.
    pub fn range_to_share(&mut self, range: Range<usize>) -> &mut [u8] {
        self.bytes.expect(range.clone(), Usage::Dense);
        &mut self.bytes[..self.len][range]
    }

    /// Gives back the memory of a range, which then holds a mix of its old bytes and zeros.
    pub fn release(&mut self, range: Range<usize>) {
        self.bytes.release(range);
    }
}

impl Deref for SparseBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}
