//! Standard streams that the host implements. A guest's threads take turns at one, and wait for theirs like any future.

use super::runtime::with_runtime;
use crate::format_err;
use crate::wasi::cli::{StdinStream, StdoutStream};
use crate::wasi::failure::{Failure, Outcome};
use crate::wasi::lock;
use crate::wasi::p2::{DynInputStream, DynOutputStream, StreamError};
use crate::wasi::sys::Errno;
use bytes::Bytes;
use std::{fmt, io};
use tokio::sync::Mutex;

/// The most bytes that a stream is asked for, since it may allocate that many.
const LONGEST_READ: usize = 64 << 10;
/// What `blocking_write_and_flush` is specified to take.
const LONGEST_WRITE: usize = 4096;

pub(in crate::wasi) type HostInput = HostStream<dyn StdinStream, DynInputStream>;
pub(in crate::wasi) type HostOutput = HostStream<dyn StdoutStream, DynOutputStream>;

pub(in crate::wasi) struct HostStream<Maker: ?Sized, Stream> {
    pub is_terminal: bool,
    maker: std::sync::Mutex<Box<Maker>>,
    /// It is made at its first use, when there is a runtime for it to spawn tasks on.
    stream: Mutex<Option<Stream>>,
}

#[cfg(feature = "component-model")]
impl<Maker: ?Sized, Stream> HostStream<Maker, Stream> {
    /// A stream of its own for a resource of WASI 0.2.
    pub fn open(&self, make: fn(&Maker) -> Stream) -> Stream {
        super::in_runtime(|| make(&lock(&self.maker)))
    }
}

impl HostInput {
    pub fn new(maker: Box<dyn StdinStream>) -> Self {
        Self { is_terminal: maker.is_terminal(), maker: maker.into(), stream: Mutex::new(None) }
    }

    pub async fn ready(&self) {
        let stream = &mut *self.stream.lock().await;
        with_runtime(async move { stream.get_or_insert_with(|| lock(&self.maker).p2_stream()).as_mut().ready().await })
            .await
    }

    /// Waits for the first byte. No bytes mean the end.
    pub async fn read(&self, length: usize) -> Outcome<Vec<u8>> {
        let length = length.min(LONGEST_READ);
        if length == 0 {
            return Ok(Vec::new());
        }
        let stream = &mut *self.stream.lock().await;
        let read =
            async move { stream.get_or_insert_with(|| lock(&self.maker).p2_stream()).blocking_read(length).await };
        match with_runtime(read).await {
            Ok(bytes) if bytes.is_empty() => Err(Errno::INTR.into()),
            Ok(bytes) if bytes.len() > length => Err(Failure::Fatal(format_err!(
                "the host's input stream gave {} bytes when asked for {length}",
                bytes.len()
            ))),
            Ok(bytes) => Ok(bytes.into()),
            Err(StreamError::Closed) => Ok(Vec::new()),
            Err(error) => Err(error.into()),
        }
    }
}

impl HostOutput {
    pub fn new(maker: Box<dyn StdoutStream>) -> Self {
        Self { is_terminal: maker.is_terminal(), maker: maker.into(), stream: Mutex::new(None) }
    }

    pub async fn ready(&self) {
        let stream = &mut *self.stream.lock().await;
        with_runtime(async move { stream.get_or_insert_with(|| lock(&self.maker).p2_stream()).as_mut().ready().await })
            .await
    }

    /// Writes and flushes all that the stream takes. An error after the first piece gives a short count.
    pub async fn write(&self, bytes: Vec<u8>) -> Outcome<usize> {
        let stream = &mut *self.stream.lock().await;
        let bytes = Bytes::from(bytes);
        let write = async move {
            let stream = stream.get_or_insert_with(|| lock(&self.maker).p2_stream());
            for start in (0..bytes.len()).step_by(LONGEST_WRITE) {
                let piece = bytes.slice(start..bytes.len().min(start + LONGEST_WRITE));
                match stream.blocking_write_and_flush(piece).await.map_err(Failure::from) {
                    Err(Failure::Errno(_)) if start > 0 => return Ok(start),
                    written => written?,
                }
            }
            Ok(bytes.len())
        };
        with_runtime(write).await
    }
}

impl From<StreamError> for Failure {
    fn from(error: StreamError) -> Self {
        match error {
            StreamError::Closed => Errno::IO.into(),
            StreamError::LastOperationFailed(error) => {
                error.downcast::<io::Error>().map_or(Errno::IO.into(), Self::from)
            }
            StreamError::Trap(error) => Self::Fatal(error),
        }
    }
}

impl<Maker: ?Sized, Stream> fmt::Debug for HostStream<Maker, Stream> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostStream").field("is_terminal", &self.is_terminal).finish_non_exhaustive()
    }
}
