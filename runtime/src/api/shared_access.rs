//! Copying to and from a shared memory without `unsafe`, while other threads may be using it.

use crate::{MemoryAccessError, SharedMemory};
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

impl SharedMemory {
    /// Fills `buffer` with the bytes from `offset` on. Each byte is read atomically, but not all of them at once.
    pub fn read(&self, offset: usize, buffer: &mut [u8]) -> Result<(), MemoryAccessError> {
        for (cell, byte) in self.atomics(offset, buffer.len())?.zip(buffer) {
            *byte = cell.load(Relaxed);
        }
        Ok(())
    }

    /// Copies `buffer` to the bytes from `offset` on, likewise. If it does not fit, nothing is written.
    pub fn write(&self, offset: usize, buffer: &[u8]) -> Result<(), MemoryAccessError> {
        for (cell, &byte) in self.atomics(offset, buffer.len())?.zip(buffer) {
            cell.store(byte, Relaxed);
        }
        Ok(())
    }

    fn atomics(&self, offset: usize, length: usize) -> Result<impl Iterator<Item = &AtomicU8>, MemoryAccessError> {
        let cells = self.data().get(offset..).and_then(|rest| rest.get(..length)).ok_or(MemoryAccessError)?;
        // SAFETY: the cells live as long as `self`, and safe code has no other way to their contents.
        Ok(cells.iter().map(|cell| unsafe { AtomicU8::from_ptr(cell.get()) }))
    }
}
