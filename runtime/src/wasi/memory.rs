//! The guest's memory, behind checks. A pointer that is out of bounds or misaligned ends the guest.

use super::failure::{Failure, Outcome};
use crate::{Error, Trap};
use anyhow::anyhow;
use rustix::io::Errno;
use smallvec::SmallVec;
use std::io::{IoSlice, IoSliceMut};
use std::ops::Range;

/// The most buffers that Linux and macOS take in one system call.
const MOST_BUFFERS: usize = 1024;
/// The most bytes that one transfer moves: the guest reads the count as a signed 32-bit number.
const LONGEST_TRANSFER: usize = i32::MAX as usize;
/// Bytes. More than any host accepts, and little enough to copy.
const LONGEST_PATH: u32 = 1 << 16;

pub(super) struct GuestMemory<'a> {
    bytes: &'a mut [u8],
    is_exported: bool,
}

/// The buffers of one transfer. Most guests pass one or two.
type Buffers<T> = SmallVec<[T; 4]>;

impl<'a> GuestMemory<'a> {
    pub fn new(bytes: &'a mut [u8]) -> Self {
        Self { bytes, is_exported: true }
    }

    /// For a guest that exports no memory, which is fine until it passes a pointer.
    pub fn missing() -> Self {
        Self { bytes: &mut [], is_exported: false }
    }

    fn range(&self, address: u32, length: u64, alignment: u32) -> Outcome<Range<usize>> {
        if !self.is_exported {
            return Err(Failure::Fatal(anyhow!("the module must export its memory as `memory`, and not share it")));
        }
        let size = self.bytes.len();
        let end = u64::from(address) + length;
        if end > size as u64 {
            let what = format!("{length} bytes at {address:#x} do not fit in a memory of {size} bytes");
            return Err(Failure::Fatal(Error::from(Trap::MemoryOutOfBounds).context(what)));
        }
        if !address.is_multiple_of(alignment) {
            return Err(Failure::Fatal(anyhow!("the pointer {address:#x} is not aligned to {alignment} bytes")));
        }
        Ok(address as usize..end as usize)
    }

    fn store(&mut self, address: u32, alignment: u32, source: &[u8]) -> Outcome {
        let range = self.range(address, source.len() as u64, alignment)?;
        self.bytes[range].copy_from_slice(source);
        Ok(())
    }

    /// Checks an array of `count` records of `size` bytes, so that [`offset`] cannot overflow within it.
    pub fn check_array(&self, address: u32, count: u32, size: u32, alignment: u32) -> Outcome {
        let end = self.range(address, u64::from(count) * u64::from(size), alignment)?.end;
        if end as u64 > 1 << u32::BITS { Err(Errno::OVERFLOW.into()) } else { Ok(()) }
    }

    pub fn read_words<const N: usize>(&self, address: u32) -> Outcome<[u64; N]> {
        let bytes = &self.bytes[self.range(address, 8 * N as u64, 8)?];
        Ok(std::array::from_fn(|index| u64::from_le_bytes(bytes.as_chunks().0[index])))
    }

    pub fn read_path(&self, address: u32, length: u32) -> Outcome<&str> {
        let range = self.range(address, length.into(), 1)?;
        if length > LONGEST_PATH {
            return Err(Errno::NAMETOOLONG.into());
        }
        Ok(str::from_utf8(&self.bytes[range]).map_err(|_| Errno::ILSEQ)?)
    }

    pub fn write_bytes(&mut self, address: u32, bytes: &[u8]) -> Outcome {
        self.store(address, 1, bytes)
    }

    pub fn write_u32s<const N: usize>(&mut self, address: u32, values: [u32; N]) -> Outcome {
        self.store(address, 4, values.map(u32::to_le_bytes).as_flattened())
    }

    pub fn write_size(&mut self, address: u32, size: usize) -> Outcome {
        self.write_u32s(address, [size.try_into().map_err(|_| Errno::OVERFLOW)?])
    }

    /// Writes a record of 64-bit words. Narrower fields are packed into them by the caller.
    pub fn write_words<const N: usize>(&mut self, address: u32, words: [u64; N]) -> Outcome {
        self.store(address, 8, words.map(u64::to_le_bytes).as_flattened())
    }

    /// Decodes an array of `iovec`s. What exceeds one transfer is left out, and the guest sees a short count.
    fn buffers(&self, vectors: u32, count: u32) -> Outcome<Buffers<Range<usize>>> {
        let mut buffers = SmallVec::new();
        if count == 0 {
            return Ok(buffers);
        }
        let mut room = LONGEST_TRANSFER;
        for vector in self.bytes[self.range(vectors, 8 * u64::from(count), 4)?].as_chunks::<8>().0 {
            let [address, length] = [0, 1].map(|field| u32::from_le_bytes(vector.as_chunks().0[field]));
            if length == 0 {
                continue;
            }
            let buffer = self.range(address, length.into(), 1)?;
            let length = buffer.len().min(room);
            buffers.push(buffer.start..buffer.start + length);
            room -= length;
            if room == 0 || buffers.len() == MOST_BUFFERS {
                break;
            }
        }
        Ok(buffers)
    }

    /// The non-empty buffers of an array of `iovec`s, to write from.
    pub fn sources(&self, vectors: u32, count: u32) -> Outcome<Buffers<IoSlice<'_>>> {
        Ok(self.buffers(vectors, count)?.into_iter().map(|range| IoSlice::new(&self.bytes[range])).collect())
    }

    /// The same, to read into.
    pub fn destinations(&mut self, vectors: u32, count: u32) -> Outcome<Buffers<IoSliceMut<'_>>> {
        let ranges = self.buffers(vectors, count)?;
        Ok(split(self.bytes, &ranges))
    }
}

/// The address of an element in an array that [`GuestMemory::check_array`] has accepted.
pub(super) fn offset(address: u32, index: usize, size: u32) -> u32 {
    address + index as u32 * size
}

/// Borrows all `ranges` of `bytes` at once. If some overlap, it borrows the first alone, for a short read.
fn split<'a>(mut bytes: &'a mut [u8], ranges: &[Range<usize>]) -> Buffers<IoSliceMut<'a>> {
    let mut by_address: Buffers<_> = ranges.iter().enumerate().collect();
    by_address.sort_unstable_by_key(|(_, range)| range.start);
    if by_address.windows(2).any(|pair| pair[0].1.end > pair[1].1.start) {
        return split(bytes, &ranges[..1]);
    }
    let mut slices: Buffers<_> = ranges.iter().map(|_| IoSliceMut::new(&mut [])).collect();
    for (index, range) in by_address.into_iter().rev() {
        let (below, rest) = bytes.split_at_mut(range.start);
        slices[index] = IoSliceMut::new(&mut rest[..range.len()]);
        bytes = below;
    }
    slices
}
