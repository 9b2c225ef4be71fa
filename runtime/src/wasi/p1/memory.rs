//! The guest's memory, behind checks. A pointer that is out of bounds or misaligned ends the guest.
//!
//! A shared memory can change at any moment, so whatever is taken from it is copied once, and then checked and used.

use super::buffers::{Buffers, List, Pieces};
use crate::wasi::failure::{Failure, Outcome};
use crate::wasi::sys::{Errno, directories};
use crate::wasi::transfer::{Reader, Writer};
use crate::wasi::waiter::Waiter;
use crate::{Error, SharedMemory, Trap};
use anyhow::anyhow;
use std::io::IoSlice;
use std::ops::Range;
use std::path::PathBuf;

/// The most buffers that Linux and macOS take in one system call.
const MOST_BUFFERS: usize = 1024;
/// The most bytes that one transfer moves: Linux's limit, which a guest can read as a signed 32-bit number.
const LONGEST_TRANSFER: usize = 0x7fff_f000;
/// Bytes. More than any host accepts, and little enough to copy.
const LONGEST_PATH: u32 = 1 << 16;

pub(super) enum GuestMemory<'a> {
    Private(&'a mut [u8]),
    Shared(SharedMemory),
    /// The guest exports none, which is fine until it passes a pointer.
    Missing,
}

impl GuestMemory<'_> {
    fn range(&self, address: u32, length: u64, alignment: u32) -> Outcome<Range<usize>> {
        let size = match self {
            Self::Private(bytes) => bytes.len(),
            Self::Shared(memory) => memory.data_size(),
            Self::Missing => return Err(Failure::Fatal(anyhow!("the module must export its memory as `memory`"))),
        };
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

    /// Copies from a range that has been checked.
    fn load(&self, start: usize, target: &mut [u8]) -> Outcome {
        match self {
            Self::Private(bytes) => target.copy_from_slice(&bytes[start..][..target.len()]),
            Self::Shared(memory) => memory.read(start, target).map_err(|error| Failure::Fatal(error.into()))?,
            Self::Missing => {}
        }
        Ok(())
    }

    /// Copies to a range that has been checked.
    fn store(&mut self, start: usize, source: &[u8]) -> Outcome {
        match self {
            Self::Private(bytes) => bytes[start..][..source.len()].copy_from_slice(source),
            Self::Shared(memory) => memory.write(start, source).map_err(|error| Failure::Fatal(error.into()))?,
            Self::Missing => {}
        }
        Ok(())
    }

    /// Checks an array of `count` records of `size` bytes, so that [`offset`] cannot overflow within it.
    pub fn check_array(&self, address: u32, count: u32, size: u32, alignment: u32) -> Outcome {
        let end = self.range(address, u64::from(count) * u64::from(size), alignment)?.end;
        if end as u64 > 1 << u32::BITS { Err(Errno::OVERFLOW.into()) } else { Ok(()) }
    }

    pub fn read_words<const N: usize>(&self, address: u32) -> Outcome<[u64; N]> {
        let mut words = [[0; 8]; N];
        self.load(self.range(address, 8 * N as u64, 8)?.start, words.as_flattened_mut())?;
        Ok(words.map(u64::from_le_bytes))
    }

    pub fn read_path(&self, address: u32, length: u32) -> Outcome<PathBuf> {
        let range = self.range(address, length.into(), 1)?;
        if length > LONGEST_PATH {
            return Err(Errno::NAMETOOLONG.into());
        }
        let mut path = vec![0; range.len()];
        self.load(range.start, &mut path)?;
        directories::path_from_bytes(path)
    }

    pub fn write_aligned(&mut self, address: u32, alignment: u32, bytes: &[u8]) -> Outcome {
        self.store(self.range(address, bytes.len() as u64, alignment)?.start, bytes)
    }

    pub fn write_bytes(&mut self, address: u32, bytes: &[u8]) -> Outcome {
        self.write_aligned(address, 1, bytes)
    }

    pub fn write_u32s<const N: usize>(&mut self, address: u32, values: [u32; N]) -> Outcome {
        self.write_aligned(address, 4, values.map(u32::to_le_bytes).as_flattened())
    }

    pub fn write_size(&mut self, address: u32, size: usize) -> Outcome {
        self.write_u32s(address, [size.try_into().map_err(|_| Errno::OVERFLOW)?])
    }

    /// Writes a record of 64-bit words. Narrower fields are packed into them by the caller.
    pub fn write_words<const N: usize>(&mut self, address: u32, words: [u64; N]) -> Outcome {
        self.write_aligned(address, 8, words.map(u64::to_le_bytes).as_flattened())
    }

    /// Decodes an array of `iovec`s. What exceeds one transfer is left out, and the guest sees a short count.
    pub fn buffers(&self, vectors: u32, count: u32, waiter: &Waiter) -> Outcome<Buffers> {
        let mut buffers = List::new();
        if count == 0 {
            return Ok(Buffers(buffers));
        }
        let mut room = LONGEST_TRANSFER;
        for vector in self.range(vectors, 8 * u64::from(count), 4)?.step_by(8) {
            let mut fields = [[0; 4]; 2];
            self.load(vector, fields.as_flattened_mut())?;
            let [address, length] = fields.map(u32::from_le_bytes);
            if length == 0 {
                // There may be gigabytes of these.
                waiter.check()?;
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
        Ok(Buffers(buffers))
    }

    /// Hands the contents of `buffers` to `writer`.
    pub async fn drain(&self, buffers: Buffers, writer: &Writer, waiter: &Waiter) -> Outcome<usize> {
        let direct = match self {
            Self::Private(bytes) => writer.direct(waiter).map(|writer| {
                move |buffers: &Buffers, done| {
                    let mut slices: List<_> = buffers.0.iter().map(|at| IoSlice::new(&bytes[at.clone()])).collect();
                    writer.write(&mut slices, done, waiter)
                }
            }),
            _ => None,
        };
        if let Some(write) = direct.filter(|_| !waiter.is_interruptible()) {
            return write(&buffers, 0);
        }
        let mut pieces = Pieces::new(buffers);
        while let Some(piece) = pieces.next(waiter)? {
            let done = pieces.done as u64;
            pieces.record(match direct {
                Some(write) => write(&piece, done),
                None => writer.write_copy(self.gather(&piece)?, done, waiter).await,
            })?;
        }
        Ok(pieces.done)
    }

    /// Has `reader` fill `buffers`.
    pub async fn fill(&mut self, buffers: Buffers, reader: &Reader, waiter: &Waiter) -> Outcome<usize> {
        let buffers = buffers.disjoint();
        let direct = reader.direct(waiter);
        if let (Self::Private(bytes), Some(reader), false) = (&mut *self, direct, waiter.is_interruptible()) {
            return reader.read(&mut buffers.borrow_from(bytes), 0, waiter);
        }
        let mut pieces = Pieces::new(buffers);
        while let Some(piece) = pieces.next(waiter)? {
            let done = pieces.done as u64;
            pieces.record(match (&mut *self, direct) {
                (Self::Private(bytes), Some(reader)) => reader.read(&mut piece.borrow_from(bytes), done, waiter),
                _ => reader.read_copy(piece.bytes(), done, waiter).await.and_then(|copy| self.scatter(&copy, &piece)),
            })?;
        }
        Ok(pieces.done)
    }

    fn gather(&self, buffers: &Buffers) -> Outcome<Vec<u8>> {
        let mut copy = vec![0; buffers.bytes()];
        let mut filled = 0;
        for range in &buffers.0 {
            self.load(range.start, &mut copy[filled..][..range.len()])?;
            filled += range.len();
        }
        Ok(copy)
    }

    fn scatter(&mut self, copy: &[u8], buffers: &Buffers) -> Outcome<usize> {
        let mut stored = 0;
        for range in buffers.window(0, copy.len()).0 {
            self.store(range.start, &copy[stored..][..range.len()])?;
            stored += range.len();
        }
        Ok(stored)
    }
}

/// The address of an element in an array that [`GuestMemory::check_array`] has accepted.
pub(super) fn offset(address: u32, index: usize, size: u32) -> u32 {
    address + index as u32 * size
}
