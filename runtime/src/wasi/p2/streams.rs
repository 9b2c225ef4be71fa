//! The traits of streams. Their plain methods never wait, and [`Pollable::ready`] waits until one of them has work.

use super::condition::Condition;
use crate::{Error, format_err};
use async_trait::async_trait;
use bytes::Bytes;
use std::any::Any;
use std::io;

/// A stream that says this often in a row that it is ready, and is not, would otherwise spin for ever.
const MOST_FALSE_ALARMS: usize = 100;

/// What a stream's failure holds.
pub type IoError = Error;

/// What an operation on a stream gives.
pub type StreamResult<T> = Result<T, StreamError>;

/// Any input stream.
pub type DynInputStream = Box<dyn InputStream>;

/// Any output stream.
pub type DynOutputStream = Box<dyn OutputStream>;

/// Why an operation on a stream did not succeed.
#[derive(Debug, thiserror::Error)]
pub enum StreamError {
    /// The input has ended, or the output takes no more.
    #[error("the stream is closed")]
    Closed,
    /// The guest is told of an error: that of an [`io::Error`], or else `EIO`.
    #[error("the stream failed: {0}")]
    LastOperationFailed(Error),
    /// The guest ends with this error.
    #[error("the stream ended the guest: {0}")]
    Trap(Error),
}

impl StreamError {
    /// A [`Trap`](Self::Trap) with this message.
    pub fn trap(message: &str) -> Self {
        Self::Trap(format_err!("{message}"))
    }

    pub(super) fn into_io(self) -> io::Error {
        match self {
            Self::Closed => io::ErrorKind::BrokenPipe.into(),
            Self::LastOperationFailed(error) | Self::Trap(error) => error.downcast().unwrap_or_else(io::Error::other),
        }
    }
}

/// Something that a guest can wait for.
#[async_trait]
pub trait Pollable: Any + Send {
    /// Waits until it is ready, closed or has failed. The future may be dropped, and must then have lost nothing.
    async fn ready(&mut self);

    /// When it will be ready, if it is Wager's own and needs no runtime now.
    #[doc(hidden)]
    fn condition(&self) -> Option<Condition> {
        None
    }
}

/// A source of bytes.
#[async_trait]
pub trait InputStream: Pollable {
    /// Up to `size` of the bytes that are at hand, which may be none. The end is [`StreamError::Closed`].
    fn read(&mut self, size: usize) -> StreamResult<Bytes>;

    /// Like [`read`](Self::read), but waits for the first byte.
    async fn blocking_read(&mut self, size: usize) -> StreamResult<Bytes> {
        for _ in 0..MOST_FALSE_ALARMS {
            self.ready().await;
            let bytes = self.read(size)?;
            if size == 0 || !bytes.is_empty() {
                return Ok(bytes);
            }
        }
        Err(StreamError::trap("the host's input stream is ready again and again, but has no bytes and is not closed"))
    }

    /// Drops what [`read`](Self::read) would give, and counts it.
    fn skip(&mut self, count: usize) -> StreamResult<usize> {
        self.read(count).map(|bytes| bytes.len())
    }

    /// Drops what [`blocking_read`](Self::blocking_read) would give, and counts it.
    async fn blocking_skip(&mut self, count: usize) -> StreamResult<usize> {
        self.blocking_read(count).await.map(|bytes| bytes.len())
    }

    /// Stops any work in the background.
    async fn cancel(&mut self) {}
}

/// A sink for bytes.
#[async_trait]
pub trait OutputStream: Pollable {
    /// Takes `bytes`, which are no more than [`check_write`](Self::check_write) has allowed.
    fn write(&mut self, bytes: Bytes) -> StreamResult<()>;

    /// Starts to pass on all that was written. Until that is done, [`check_write`](Self::check_write) gives zero.
    fn flush(&mut self) -> StreamResult<()>;

    /// How many bytes it takes now.
    fn check_write(&mut self) -> StreamResult<usize>;

    /// Writes all of `bytes`, and waits until they are flushed. Preview 1 passes up to 4,096 at a time.
    async fn blocking_write_and_flush(&mut self, mut bytes: Bytes) -> StreamResult<()> {
        while !bytes.is_empty() {
            let room = self.write_ready().await?;
            self.write(bytes.split_to(room.min(bytes.len())))?;
        }
        let flushed = match self.flush() {
            Ok(()) => self.write_ready().await.map(drop),
            failed => failed,
        };
        // A stream may close on its last byte, which it has taken all the same.
        if matches!(flushed, Err(StreamError::Closed)) { Ok(()) } else { flushed }
    }

    /// Like [`write`](Self::write), for `count` zeros.
    fn write_zeroes(&mut self, count: usize) -> StreamResult<()> {
        if count > self.check_write()? {
            return Err(StreamError::trap("more zeros were written than the stream had room for"));
        }
        self.write(vec![0; count].into())
    }

    /// Like [`check_write`](Self::check_write), but waits for room.
    async fn write_ready(&mut self) -> StreamResult<usize> {
        for _ in 0..MOST_FALSE_ALARMS {
            self.ready().await;
            if let room @ 1.. = self.check_write()? {
                return Ok(room);
            }
        }
        Err(StreamError::trap("the host's output stream is ready again and again, but has no room and is not closed"))
    }

    /// Stops any work in the background.
    async fn cancel(&mut self) {}
}

#[async_trait]
impl Pollable for DynInputStream {
    async fn ready(&mut self) {
        self.as_mut().ready().await
    }

    fn condition(&self) -> Option<Condition> {
        self.as_ref().condition()
    }
}

#[async_trait]
impl Pollable for DynOutputStream {
    async fn ready(&mut self) {
        self.as_mut().ready().await
    }

    fn condition(&self) -> Option<Condition> {
        self.as_ref().condition()
    }
}
