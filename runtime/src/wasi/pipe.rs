//! Standard streams that live in the host's memory.

use std::io::{Cursor, IoSlice, IoSliceMut, Read};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Bytes for a guest to read as its standard input. Clones share their position.
#[derive(Clone, Debug)]
pub struct MemoryInputPipe {
    bytes: Arc<Mutex<Cursor<Vec<u8>>>>,
}

impl MemoryInputPipe {
    /// A stream that gives `bytes` and then ends.
    pub fn new(bytes: impl Into<Vec<u8>>) -> Self {
        Self { bytes: Arc::new(Mutex::new(Cursor::new(bytes.into()))) }
    }

    pub(super) fn remaining(&self) -> u64 {
        let bytes = lock(&self.bytes);
        bytes.get_ref().len() as u64 - bytes.position()
    }

    pub(super) fn read(&self, buffers: &mut [IoSliceMut<'_>]) -> std::io::Result<usize> {
        lock(&self.bytes).read_vectored(buffers)
    }
}

/// Collects what a guest writes to its standard output or error. Clones share their contents.
#[derive(Clone, Debug)]
pub struct MemoryOutputPipe {
    capacity: usize,
    bytes: Arc<Mutex<Vec<u8>>>,
}

impl MemoryOutputPipe {
    /// A stream that takes up to `capacity` bytes. After that, the guest's writes fail with `EIO`.
    pub fn new(capacity: usize) -> Self {
        Self { capacity, bytes: Arc::default() }
    }

    /// A copy of all that has been written.
    pub fn contents(&self) -> Vec<u8> {
        lock(&self.bytes).clone()
    }

    pub(super) fn room(&self) -> usize {
        self.capacity - lock(&self.bytes).len()
    }

    /// Appends as much as fits.
    pub(super) fn write(&self, buffers: &[IoSlice<'_>]) -> usize {
        let mut bytes = lock(&self.bytes);
        let before = bytes.len();
        for buffer in buffers {
            let fits = buffer.len().min(self.capacity - bytes.len());
            bytes.extend_from_slice(&buffer[..fits]);
        }
        bytes.len() - before
    }
}

/// A buffer of bytes is valid in every state, so a poisoned lock is as good as any.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
