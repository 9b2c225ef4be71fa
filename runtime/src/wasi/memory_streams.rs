//! Standard streams that live in the host's memory, and so never wait.
//!
//! Each is generic in the type that its bytes are handed over in: `Vec<u8>` at the root of [`wasi`](super), and
//! `Bytes` in [`p2::pipe`](super::p2::pipe).

use super::lock;
use bytes::{Buf, Bytes, BytesMut};
use std::io::{IoSlice, IoSliceMut};
use std::marker::PhantomData;
use std::sync::{Arc, Mutex};

/// Bytes for a guest to read as its standard input. Clones share their position.
#[derive(Clone, Debug)]
pub struct MemoryInput<B>(pub(super) InputBytes, PhantomData<fn(B)>);

impl<B: Into<Bytes>> MemoryInput<B> {
    /// A stream that gives `bytes` and then ends.
    pub fn new(bytes: impl Into<B>) -> Self {
        Self(InputBytes(Arc::new(Mutex::new(bytes.into().into()))), PhantomData)
    }

    /// Whether all has been read.
    pub fn is_empty(&self) -> bool {
        self.0.remaining() == 0
    }
}

/// Collects what a guest writes to its standard output or error. Clones share their contents.
#[derive(Clone, Debug)]
pub struct MemoryOutput<B>(pub(super) OutputBytes, PhantomData<fn() -> B>);

impl<B: From<Vec<u8>>> MemoryOutput<B> {
    /// A stream that holds up to `capacity` bytes. While it is full, the guest's writes fail with `EIO`.
    pub fn new(capacity: usize) -> Self {
        Self(OutputBytes::new(capacity), PhantomData)
    }

    /// A copy of all that it holds.
    pub fn contents(&self) -> B {
        lock(&self.0.bytes).clone().into()
    }

    /// Takes all that it holds, which makes room for as much again. The guest may be running.
    pub fn drain(&self) -> B {
        std::mem::take(&mut *lock(&self.0.bytes)).into()
    }

    /// All that it holds, without a copy. Gives nothing while a clone or a guest's context still has the stream.
    pub fn try_into_inner(self) -> Option<BytesMut> {
        let bytes = Arc::into_inner(self.0.bytes)?;
        Some(Bytes::from(std::mem::take(&mut *lock(&bytes))).into())
    }
}

#[derive(Clone, Debug)]
pub(super) struct InputBytes(Arc<Mutex<Bytes>>);

impl InputBytes {
    pub fn remaining(&self) -> usize {
        lock(&self.0).len()
    }

    pub fn read(&self, buffers: &mut [IoSliceMut<'_>]) -> usize {
        let mut bytes = lock(&self.0);
        let before = bytes.len();
        for buffer in buffers {
            let count = buffer.len().min(bytes.len());
            bytes.copy_to_slice(&mut buffer[..count]);
        }
        before - bytes.len()
    }

    #[cfg(feature = "wasi-async")]
    pub fn take(&self, most: usize) -> Bytes {
        let mut bytes = lock(&self.0);
        let count = most.min(bytes.len());
        bytes.split_to(count)
    }
}

#[derive(Clone, Debug)]
pub(super) struct OutputBytes {
    capacity: usize,
    bytes: Arc<Mutex<Vec<u8>>>,
}

impl OutputBytes {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, bytes: Arc::default() }
    }

    pub fn room(&self) -> usize {
        self.capacity - lock(&self.bytes).len()
    }

    /// Appends as much as fits.
    pub fn write(&self, buffers: &[IoSlice<'_>]) -> usize {
        let mut bytes = lock(&self.bytes);
        let before = bytes.len();
        for buffer in buffers {
            let fits = buffer.len().min(self.capacity - bytes.len());
            bytes.extend_from_slice(&buffer[..fits]);
        }
        bytes.len() - before
    }
}
