//! Any reader or writer of tokio's as a standard stream. All the streams that one gives are handles to it.

use super::{IsTerminal, StdinStream, StdoutStream};
use crate::wasi::p2::pipe::{AsyncReadStream, AsyncWriteStream};
use crate::wasi::p2::{InputStream, OutputStream, Pollable, StreamResult};
use async_trait::async_trait;
use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite};

/// Standard input from an `AsyncRead`, which is read only while the guest reads or polls.
#[derive(Debug)]
pub struct AsyncStdinStream(AsyncReadStream);

impl AsyncStdinStream {
    /// The guest's input ends where `reader` does.
    pub fn new(reader: impl AsyncRead + Send + 'static) -> Self {
        Self(AsyncReadStream::new(reader))
    }
}

impl IsTerminal for AsyncStdinStream {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdinStream for AsyncStdinStream {
    fn async_stream(&self) -> Box<dyn AsyncRead + Send + Sync> {
        Box::new(self.0.handle())
    }

    fn p2_stream(&self) -> Box<dyn InputStream> {
        Box::new(self.0.handle())
    }
}

#[async_trait]
impl Pollable for AsyncStdinStream {
    async fn ready(&mut self) {
        self.0.ready().await
    }
}

#[async_trait]
impl InputStream for AsyncStdinStream {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        self.0.read(size)
    }

    async fn blocking_read(&mut self, size: usize) -> StreamResult<Bytes> {
        self.0.blocking_read(size).await
    }
}

/// Standard output or error to an `AsyncWrite`.
#[derive(Debug)]
pub struct AsyncStdoutStream(AsyncWriteStream);

impl AsyncStdoutStream {
    /// Up to `budget` bytes may be on their way to `writer`.
    pub fn new(budget: usize, writer: impl AsyncWrite + Send + 'static) -> Self {
        Self(AsyncWriteStream::new(budget, writer))
    }
}

impl IsTerminal for AsyncStdoutStream {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for AsyncStdoutStream {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.0.handle())
    }

    /// Not the bare handle: cancelling that, as a guest does when it drops it, would close all the others.
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(Self(self.0.handle()))
    }
}

#[async_trait]
impl Pollable for AsyncStdoutStream {
    async fn ready(&mut self) {
        self.0.ready().await
    }
}

#[async_trait]
impl OutputStream for AsyncStdoutStream {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> StreamResult<()> {
        self.0.flush()
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        self.0.check_write()
    }

    async fn write_ready(&mut self) -> StreamResult<usize> {
        self.0.write_ready().await
    }
}
