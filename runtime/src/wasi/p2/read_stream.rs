//! An input stream over a reader of tokio's. It reads no further ahead than it must to tell that it is ready.

use super::shared_io::SharedIo;
use super::{InputStream, Pollable, StreamError, StreamResult};
use async_trait::async_trait;
use bytes::Bytes;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, io};
use tokio::io::{AsyncRead, ReadBuf};

/// The most bytes that the reader is asked for at once.
const LONGEST_READ: usize = 64 << 10;

/// Any `AsyncRead` as an [`InputStream`].
pub struct AsyncReadStream(SharedIo<Reader>);

struct Reader {
    /// Nothing once it has ended or failed.
    source: Option<Pin<Box<dyn AsyncRead + Send>>>,
    scratch: Vec<u8>,
    unread: Bytes,
    unreported: Option<io::Error>,
}

impl Reader {
    fn fill(&mut self, context: &mut Context<'_>, wanted: usize) -> Poll<()> {
        let Some(source) = self.source.as_mut().filter(|_| self.unread.is_empty()) else { return Poll::Ready(()) };
        self.scratch.resize(wanted.clamp(1, LONGEST_READ), 0);
        let mut buffer = ReadBuf::new(&mut self.scratch);
        match ready!(source.as_mut().poll_read(context, &mut buffer)) {
            Ok(()) => self.unread = Bytes::copy_from_slice(buffer.filled()),
            Err(error) => self.unreported = Some(error),
        }
        if self.unread.is_empty() {
            self.source = None;
        }
        Poll::Ready(())
    }

    fn read(&mut self, context: &mut Context<'_>, size: usize) -> Poll<StreamResult<Bytes>> {
        ready!(self.fill(context, size));
        Poll::Ready(match self.unreported.take() {
            Some(error) => Err(StreamError::LastOperationFailed(error.into())),
            None if self.unread.is_empty() => Err(StreamError::Closed),
            None => Ok(self.unread.split_to(size.min(self.unread.len()))),
        })
    }
}

impl AsyncReadStream {
    /// The stream closes where `reader` ends, or after its first error.
    pub fn new<T: AsyncRead + Send + 'static>(reader: T) -> Self {
        let source = Some(Box::pin(reader) as Pin<Box<dyn AsyncRead + Send>>);
        Self(SharedIo::new(Reader { source, scratch: Vec::new(), unread: Bytes::new(), unreported: None }))
    }

    /// The same stream again.
    pub(in crate::wasi) fn handle(&self) -> Self {
        Self(self.0.handle())
    }
}

#[async_trait]
impl Pollable for AsyncReadStream {
    async fn ready(&mut self) {
        poll_fn(|task| self.0.poll(task, |reader, context| reader.fill(context, LONGEST_READ))).await
    }
}

#[async_trait]
impl InputStream for AsyncReadStream {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        match self.0.step(|reader, context| reader.read(context, size)) {
            Poll::Ready(outcome) => outcome,
            Poll::Pending => Ok(Bytes::new()),
        }
    }

    async fn blocking_read(&mut self, size: usize) -> StreamResult<Bytes> {
        poll_fn(|task| self.0.poll(task, |reader, context| reader.read(context, size))).await
    }
}

impl AsyncRead for AsyncReadStream {
    fn poll_read(mut self: Pin<&mut Self>, task: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        match ready!(self.0.poll(task, |reader, context| reader.read(context, buffer.remaining()))) {
            Ok(bytes) => buffer.put_slice(&bytes),
            Err(StreamError::Closed) => {}
            Err(error) => return Poll::Ready(Err(error.into_io())),
        }
        Poll::Ready(Ok(()))
    }
}

impl fmt::Debug for AsyncReadStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsyncReadStream").finish_non_exhaustive()
    }
}
