//! Streams that are ready to use: in memory, closed, or over a reader or writer of tokio's.

#[cfg(feature = "wasi-async")]
pub use super::{read_stream::AsyncReadStream, write_stream::AsyncWriteStream};
use crate::wasi::{MemoryInput, MemoryOutput};
use bytes::Bytes;

/// Input that is made of `Bytes`.
pub type MemoryInputPipe = MemoryInput<Bytes>;

/// Output that is collected as `Bytes`.
pub type MemoryOutputPipe = MemoryOutput<Bytes>;

/// Output that takes everything and keeps nothing.
#[derive(Clone, Copy, Debug)]
pub struct SinkOutputStream;

/// Input that has ended.
#[derive(Clone, Copy, Debug)]
pub struct ClosedInputStream;

/// Output that takes nothing.
#[derive(Clone, Copy, Debug)]
pub struct ClosedOutputStream;
