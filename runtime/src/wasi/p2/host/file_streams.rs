//! Streams over the host's open files: those beneath a granted directory, and the standard streams.
//!
//! Nothing goes on in the background. A regular file is always ready, as in POSIX, and every write is complete when its
//! call returns, so no output is lost when a guest exits without a flush.

use super::io::{LONGEST_READ, LONGEST_TRANSFER, at_most};
use super::link::finish;
use crate::wasi::abi::Rights;
use crate::wasi::failure::{Failure, Outcome};
use crate::wasi::file::File;
use crate::wasi::p2::condition::{Condition, pollable};
use crate::wasi::p2::{InputStream, OutputStream, StreamError, StreamResult};
use crate::wasi::sys::{Errno, HasFd};
use crate::wasi::transfer::{DirectReader, Reader};
use crate::wasi::waiter::{Mode, Waiter};
use bytes::{Buf, Bytes};
use rustix::event::PollFlags;
use std::io::IoSlice;
use std::sync::Arc;
use std::time::Duration;

/// Where in its file a stream is.
#[derive(Clone, Copy)]
pub(super) enum Position {
    /// Where the descriptor stands, which is all that a pipe has.
    Current,
    At(u64),
    End,
}

impl Position {
    fn advance(&mut self, count: usize) {
        if let Self::At(offset) = self {
            *offset = offset.saturating_add(count as u64);
        }
    }
}

/// For a host that has taken one of these streams from the table.
const IN_PLACE: Waiter = Waiter { interruption: None, mode: Mode::Blocking };

pub(super) struct FileInput {
    /// Nothing once it has failed.
    file: Option<Arc<File>>,
    position: Position,
}

impl FileInput {
    pub fn new(file: Arc<File>, position: Position) -> Self {
        Self { file: Some(file), position }
    }

    /// The end of a file does not last: it may grow, and a terminal goes on after one.
    pub async fn take(&mut self, length: u64, waits: bool, waiter: &Waiter) -> StreamResult<Bytes> {
        let file = self.file.as_ref().ok_or(StreamError::Closed)?;
        match read(file, self.position, length, waits, waiter).await {
            Ok(None) => Ok(Bytes::new()),
            Ok(Some(bytes)) if bytes.is_empty() => Err(StreamError::Closed),
            Ok(Some(bytes)) => {
                self.position.advance(bytes.len());
                Ok(bytes.into())
            }
            Err(failure) => {
                self.file = None;
                Err(failure.into())
            }
        }
    }
}

/// No bytes at the end, and nothing if none are at hand or asked for.
pub(super) async fn read(
    file: &Arc<File>,
    position: Position,
    length: u64,
    waits: bool,
    waiter: &Waiter,
) -> Outcome<Option<Vec<u8>>> {
    file.require(Rights::FD_READ)?;
    let is_storage = file.file_type.is_storage();
    let length = at_most(length, if is_storage { LONGEST_TRANSFER } else { LONGEST_READ });
    let is_at_hand = || waiter.wait_for(file.fd(), PollFlags::IN, Duration::ZERO);
    if length == 0 || !(waits || is_storage || is_at_hand()?) {
        return Ok(None);
    }
    let reader = Reader::Direct(match position {
        Position::At(offset) => DirectReader::FileAt(file.clone(), offset),
        _ => DirectReader::File(file.clone()),
    });
    loop {
        match reader.read_copy(length, 0, waiter).await {
            Err(Failure::Errno(Errno::AGAIN)) if waits => waiter.until_ready(file, PollFlags::IN).await?,
            Err(Failure::Errno(Errno::AGAIN)) => return Ok(None),
            outcome => return outcome.map(Some),
        }
    }
}

pollable!(FileInput, |this| match &this.file {
    Some(file) if !file.file_type.is_storage() => Condition::Events(file.clone(), PollFlags::IN),
    _ => Condition::Always,
});

impl InputStream for FileInput {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        finish(self.take(size as u64, false, &IN_PLACE))
    }
}

pub(super) struct FileOutput {
    /// Nothing once it has failed.
    file: Option<Arc<File>>,
    position: Position,
}

impl FileOutput {
    pub fn new(file: Arc<File>, position: Position) -> Self {
        Self { file: Some(file), position }
    }

    pub async fn put(&mut self, mut bytes: Bytes, waiter: &Waiter) -> StreamResult<()> {
        let file = self.file.take().ok_or(StreamError::Closed)?;
        while !bytes.is_empty() {
            let count = match write(&file, self.position, bytes.clone(), waiter).await {
                Ok(0) => Err(Errno::IO.into()),
                Err(Failure::Errno(Errno::PIPE)) => return Err(StreamError::Closed),
                outcome => outcome,
            }?;
            bytes.advance(count);
            self.position.advance(count);
        }
        self.file = Some(file);
        Ok(())
    }
}

/// Waits until the file takes some of the bytes.
pub(super) async fn write(file: &Arc<File>, position: Position, bytes: Bytes, waiter: &Waiter) -> Outcome<usize> {
    file.require(Rights::FD_WRITE)?;
    loop {
        let (same, bytes) = (file.clone(), bytes.clone());
        let job = move |waiter: &Waiter| {
            let buffers = &mut [IoSlice::new(&bytes)];
            match position {
                Position::Current => same.write(buffers, waiter),
                Position::At(offset) => same.write_at(buffers, offset, waiter),
                Position::End => same.append(buffers),
            }
        };
        match if waiter.may_block_on(file) { job(waiter) } else { waiter.run_elsewhere(job).await } {
            Err(Failure::Errno(Errno::AGAIN)) => waiter.until_ready(file, PollFlags::OUT).await?,
            outcome => return outcome,
        }
    }
}

pollable!(FileOutput, |_| Condition::Always);

impl OutputStream for FileOutput {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        finish(self.put(bytes, &IN_PLACE))
    }

    fn flush(&mut self) -> StreamResult<()> {
        self.check_write().map(drop)
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        self.file.as_ref().map(|_| LONGEST_TRANSFER).ok_or(StreamError::Closed)
    }
}
