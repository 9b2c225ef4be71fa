//! An array that starts as zeros and takes memory only where it is written.

use super::claim::Share;
use super::{Usage, ZeroedArray};
use std::io;
use std::ops::{Deref, DerefMut, Range};

#[derive(Debug)]
pub(crate) struct SparseWords {
    words: ZeroedArray<u64>,
    share: Share,
}

impl SparseWords {
    /// At least `len` words.
    pub fn new(len: usize) -> io::Result<Self> {
        let mut share = Share::default();
        share.grow(ZeroedArray::<u64>::bytes_for(len)?)?;
        let words = ZeroedArray::new(len)?;
        words.expect(0..words.len(), Usage::Sparse);
        Ok(Self { words, share })
    }

    /// Appends zeros until there are at least `len` words. They may move.
    pub fn grow(&mut self, len: usize) -> io::Result<()> {
        if len > self.words.len() {
            self.share.grow(ZeroedArray::<u64>::bytes_for(len)? - size_of_val(&*self.words))?;
            self.words.grow(len)?;
        }
        Ok(())
    }

    /// Zeroes the words, and gives their memory back.
    pub fn clear(&mut self, words: Range<usize>) {
        self.words.clear(words);
    }
}

impl Deref for SparseWords {
    type Target = [u64];

    fn deref(&self) -> &[u64] {
        &self.words
    }
}

impl DerefMut for SparseWords {
    fn deref_mut(&mut self) -> &mut [u64] {
        &mut self.words
    }
}
