//! Reads an operator from one load of eight bytes, for the two loops that see every operator of a module.

/// The next bytes of a body, the first in the low bits. Zeros stand for those past its end.
#[derive(Clone, Copy)]
pub(crate) struct Window(u64);

/// A 32-bit number takes at most this many bytes.
const MAX_BYTES: usize = 5;

impl Window {
    #[inline(always)]
    pub fn at(bytes: &[u8], offset: usize) -> Self {
        match bytes.get(offset..offset + 8).and_then(<[u8]>::first_chunk) {
            Some(&whole) => Self(u64::from_le_bytes(whole)),
            None => Self::near_end(bytes, offset),
        }
    }

    #[cold]
    fn near_end(bytes: &[u8], offset: usize) -> Self {
        Self(bytes.iter().skip(offset).rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
    }

    #[inline(always)]
    pub fn byte(self) -> u8 {
        self.0 as u8
    }

    /// Without its first byte.
    #[inline(always)]
    pub fn rest(self) -> Self {
        Self(self.0 >> 8)
    }

    /// The length of the LEB128 number that it starts with. If the window cuts that off, this is more than the window has.
    #[inline(always)]
    pub fn number_len(self) -> usize {
        (!self.0 & 0x8080_8080_8080_8080).trailing_zeros() as usize / 8 + 1
    }

    /// The bits of that number, and its length.
    #[inline(always)]
    fn number(self) -> Option<(u64, usize)> {
        let len = Some(self.number_len()).filter(|&len| len <= MAX_BYTES)?;
        let bits = (0..MAX_BYTES).fold(0, |bits, index| bits | self.0 >> index & 0x7f << (7 * index));
        Some((bits & ((1 << (7 * len)) - 1), len))
    }

    /// The `u32` that it starts with, and its length, unless that is malformed.
    #[inline(always)]
    pub fn unsigned(self) -> Option<(u32, usize)> {
        let (bits, len) = self.number()?;
        Some((bits.try_into().ok()?, len))
    }

    /// The same, for a number that mostly has one byte.
    #[inline(always)]
    pub fn small(self) -> Option<(u32, usize)> {
        if self.byte() < 0x80 { Some((self.byte().into(), 1)) } else { self.unsigned() }
    }

    /// The same for a signed number of up to 35 bits.
    #[inline(always)]
    pub fn signed(self) -> Option<(i64, usize)> {
        let (bits, len) = self.number()?;
        let unused = 64 - 7 * len;
        Some(((bits << unused) as i64 >> unused, len))
    }
}
