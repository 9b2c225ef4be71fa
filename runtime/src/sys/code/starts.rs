//! Finds the block that holds an address, with no lock, so that a signal handler or a stack walk can do it.
//!
//! There is one bit for each aligned position of the arena, which is set where a block's code starts. A search goes
//! backwards from the address to the nearest such bit. Only the pages of bits that are written take memory.

use crate::sys::memory::{Usage, ZeroedArray};
use std::io;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

const WORD_BITS: usize = u64::BITS as usize;

pub(super) struct Starts {
    pub addresses: Range<usize>,
    alignment_log2: u32,
    bits: ZeroedArray<AtomicU64>,
}

impl Starts {
    /// `alignment` is a power of two.
    pub fn new(addresses: Range<usize>, alignment: usize) -> io::Result<Self> {
        let bits = ZeroedArray::new(addresses.len().div_ceil(alignment * WORD_BITS))?;
        bits.expect(0..bits.len(), Usage::Sparse);
        Ok(Self { addresses, alignment_log2: alignment.ilog2(), bits })
    }

    /// The index of the word, and of the bit within it.
    fn position(&self, address: usize) -> (usize, usize) {
        let position = (address - self.addresses.start) >> self.alignment_log2;
        (position / WORD_BITS, position % WORD_BITS)
    }

    pub fn insert(&self, start: usize) {
        let (word, bit) = self.position(start);
        self.bits[word].fetch_or(1 << bit, Release);
    }

    pub fn remove(&self, start: usize) {
        let (word, bit) = self.position(start);
        self.bits[word].fetch_and(!(1 << bit), Release);
    }

    /// The last start at or before the address.
    pub fn before(&self, address: usize) -> Option<usize> {
        if !self.addresses.contains(&address) {
            return None;
        }
        let (mut word, bit) = self.position(address);
        let mut bits = self.bits[word].load(Acquire) & u64::MAX >> (WORD_BITS - 1 - bit);
        while bits == 0 {
            word = word.checked_sub(1)?;
            bits = self.bits[word].load(Acquire);
        }
        Some(self.addresses.start + ((word * WORD_BITS + bits.ilog2() as usize) << self.alignment_log2))
    }
}

#[cfg(test)]
mod tests {
    use super::Starts;

    #[test]
    fn the_nearest_start_is_found_across_words() {
        let starts = Starts::new(4096..20_480, 32).unwrap();
        [4128, 6112, 6144].into_iter().for_each(|start| starts.insert(start));
        let found = [4095, 4127, 4128, 6111, 6143, 6144, 20_479, 20_480].map(|address| starts.before(address));
        assert_eq!(found, [None, None, Some(4128), Some(4128), Some(6112), Some(6144), Some(6144), None]);
        starts.remove(6144);
        assert_eq!(starts.before(20_479), Some(6112));
    }
}
