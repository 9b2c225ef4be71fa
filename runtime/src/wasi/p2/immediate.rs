//! The traits of streams, for those that never wait.

use super::condition::Condition;
use super::pipe::{ClosedInputStream, ClosedOutputStream, SinkOutputStream};
use super::{InputStream, OutputStream, Pollable, StreamError, StreamResult};
use crate::wasi::memory_streams::{InputBytes, OutputBytes};
use crate::wasi::{MemoryInput, MemoryOutput};
use async_trait::async_trait;
use bytes::Bytes;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// A sink has no limit, but a writer may allocate as much as it is offered.
const SINK_ROOM: usize = 64 << 10;

macro_rules! always_ready {
    ($($(<$B:ident>)? for $type:ty;)*) => {$(
        #[async_trait]
        impl $(<$B: 'static>)? Pollable for $type {
            async fn ready(&mut self) {}

            fn condition(&self) -> Option<Condition> {
                Some(Condition::Always)
            }
        }
    )*};
}

always_ready! {
    <B> for MemoryInput<B>;
    <B> for MemoryOutput<B>;
    for InputBytes;
    for OutputBytes;
    for SinkOutputStream;
    for ClosedInputStream;
    for ClosedOutputStream;
}

impl InputStream for InputBytes {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        if self.remaining() == 0 { Err(StreamError::Closed) } else { Ok(self.take(size)) }
    }
}

impl<B: 'static> InputStream for MemoryInput<B> {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        InputStream::read(&mut self.0, size)
    }
}

impl<B> AsyncRead for MemoryInput<B> {
    fn poll_read(self: Pin<&mut Self>, _: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        buffer.put_slice(&self.0.take(buffer.remaining()));
        Poll::Ready(Ok(()))
    }
}

impl OutputStream for OutputBytes {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        if Self::write(self, &[IoSlice::new(&bytes)]) < bytes.len() {
            return Err(StreamError::trap("more was written than the `MemoryOutputPipe` had room for"));
        }
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        match self.room() {
            0 => Err(StreamError::Closed),
            room => Ok(room),
        }
    }
}

impl<B: 'static> OutputStream for MemoryOutput<B> {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        OutputStream::write(&mut self.0, bytes)
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        self.0.check_write()
    }
}

impl<B> AsyncWrite for MemoryOutput<B> {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Poll::Ready(Ok(self.0.write(&[IoSlice::new(bytes)])))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl OutputStream for SinkOutputStream {
    fn write(&mut self, _: Bytes) -> StreamResult<()> {
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(SINK_ROOM)
    }
}

impl InputStream for ClosedInputStream {
    fn read(&mut self, _: usize) -> StreamResult<Bytes> {
        Err(StreamError::Closed)
    }
}

impl OutputStream for ClosedOutputStream {
    fn write(&mut self, _: Bytes) -> StreamResult<()> {
        Err(StreamError::Closed)
    }

    fn flush(&mut self) -> StreamResult<()> {
        Err(StreamError::Closed)
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Err(StreamError::Closed)
    }
}
