//! The two ends of a transfer of bytes, whatever kind of file or stream is behind them.
//!
//! Each has two ways to move bytes. The direct one works on borrowed buffers and may block. The other works on a copy,
//! and waits as the call's [`Waiter`] does: it is for shared memories, for async calls, and for the host's streams.

use super::abi::{FdFlags, FileType, Rights};
#[cfg(feature = "wasi-async")]
use super::background::{HostInput, HostOutput};
use super::failure::{Failure, Outcome};
use super::file::File;
use super::memory_streams::{InputBytes, OutputBytes};
use super::resource::Resource;
use super::stdio::{Input, Output};
use super::sys::Errno;
use super::waiter::Waiter;
use rustix::event::PollFlags;
use rustix::net::RecvFlags;
use std::io::{IoSlice, IoSliceMut};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone)]
pub(super) enum Reader {
    Direct(DirectReader),
    #[cfg(feature = "wasi-async")]
    Host(Arc<HostInput>),
}

#[derive(Clone)]
pub(super) enum DirectReader {
    Empty,
    Memory(InputBytes),
    File(Arc<File>),
    FileAt(Arc<File>, u64),
    /// The last is set if a datagram did not fit.
    Socket(Arc<File>, RecvFlags, Arc<AtomicBool>),
}

impl Reader {
    pub fn of(resource: Resource) -> Outcome<Self> {
        Ok(Self::Direct(match resource {
            Resource::Input(Input::Empty) => DirectReader::Empty,
            Resource::Input(Input::Memory(bytes)) => DirectReader::Memory(bytes),
            Resource::Input(Input::File(file)) | Resource::File(file) => {
                file.require(Rights::FD_READ)?;
                DirectReader::File(file)
            }
            #[cfg(feature = "wasi-async")]
            Resource::Input(Input::Host(stream)) => return Ok(Self::Host(stream)),
            _ => return Err(Errno::BADF.into()),
        }))
    }

    /// The direct way, if this call may take it.
    pub fn direct(&self, waiter: &Waiter) -> Option<&DirectReader> {
        match self {
            Self::Direct(reader) => reader.file().is_none_or(|file| waiter.may_block_on(file)).then_some(reader),
            #[cfg(feature = "wasi-async")]
            Self::Host(_) => None,
        }
    }

    /// Up to `length` bytes, after `done` that the same call has read.
    pub async fn read_copy(&self, length: usize, done: u64, waiter: &Waiter) -> Outcome<Vec<u8>> {
        match self {
            Self::Direct(reader) => loop {
                let same = reader.clone();
                let read = move |waiter: &Waiter| {
                    let mut bytes = vec![0; length];
                    let count = same.read(&mut [IoSliceMut::new(&mut bytes)], done, waiter)?;
                    bytes.truncate(count);
                    Ok(bytes)
                };
                if let Some(bytes) = attempt(reader.file(), PollFlags::IN, waiter, read).await? {
                    return Ok(bytes);
                }
            },
            #[cfg(feature = "wasi-async")]
            Self::Host(stream) => waiter.wait(stream.read(length)).await,
        }
    }
}

impl DirectReader {
    pub fn file(&self) -> Option<&Arc<File>> {
        match self {
            Self::Empty | Self::Memory(_) => None,
            Self::File(file) | Self::FileAt(file, _) | Self::Socket(file, ..) => Some(file),
        }
    }

    pub fn read(&self, buffers: &mut [IoSliceMut<'_>], done: u64, waiter: &Waiter) -> Outcome<usize> {
        match self {
            Self::Empty => Ok(0),
            Self::Memory(bytes) => Ok(bytes.read(buffers)),
            // A read that has some bytes does not wait for more.
            Self::File(file) if done > 0 && !file.can_seek() => Ok(0),
            Self::File(file) => file.read(buffers, waiter),
            Self::FileAt(file, offset) => file.read_at(buffers, offset.saturating_add(done), waiter),
            Self::Socket(socket, RecvFlags::WAITALL, _)
                if waiter.must_not_block() && !waiter.is_worker() && socket.file_type == FileType::StreamSocket =>
            {
                socket.read_all(buffers, waiter)
            }
            Self::Socket(socket, flags, is_truncated) => {
                let receive = || socket.handle.receive(buffers, *flags);
                let (count, is_cut) = socket.transfer(PollFlags::IN, waiter, receive)?;
                is_truncated.store(is_cut, Relaxed);
                Ok(count)
            }
        }
    }
}

#[derive(Clone)]
pub(super) enum Writer {
    Direct(DirectWriter),
    #[cfg(feature = "wasi-async")]
    Host(Arc<HostOutput>),
}

#[derive(Clone)]
pub(super) enum DirectWriter {
    Discard,
    Memory(OutputBytes),
    File(Arc<File>),
    FileAt(Arc<File>, u64),
    #[cfg(all(feature = "component-model", feature = "wasi-async"))]
    FileEnd(Arc<File>),
}

impl Writer {
    pub fn of(resource: Resource) -> Outcome<Self> {
        Ok(Self::Direct(match resource {
            Resource::Output(Output::Discard) => DirectWriter::Discard,
            Resource::Output(Output::Memory(bytes)) => DirectWriter::Memory(bytes),
            Resource::Output(Output::File(file)) | Resource::File(file) => {
                file.require(Rights::FD_WRITE)?;
                DirectWriter::File(file)
            }
            #[cfg(feature = "wasi-async")]
            Resource::Output(Output::Host(stream)) => return Ok(Self::Host(stream)),
            _ => return Err(Errno::BADF.into()),
        }))
    }

    /// The direct way, if this call may take it.
    pub fn direct(&self, waiter: &Waiter) -> Option<&DirectWriter> {
        match self {
            Self::Direct(writer) => writer.file().is_none_or(|file| waiter.may_block_on(file)).then_some(writer),
            #[cfg(feature = "wasi-async")]
            Self::Host(_) => None,
        }
    }

    /// Writes `bytes`, after `done` that the same call has written.
    pub async fn write_copy(&self, bytes: Vec<u8>, done: u64, waiter: &Waiter) -> Outcome<usize> {
        match self {
            Self::Direct(writer) => writer.write_copy(Arc::new(bytes), done, waiter).await,
            #[cfg(feature = "wasi-async")]
            Self::Host(stream) => waiter.wait(stream.write(bytes)).await,
        }
    }
}

impl DirectWriter {
    pub fn file(&self) -> Option<&Arc<File>> {
        match self {
            Self::Discard | Self::Memory(_) => None,
            Self::File(file) | Self::FileAt(file, _) => Some(file),
            #[cfg(all(feature = "component-model", feature = "wasi-async"))]
            Self::FileEnd(file) => Some(file),
        }
    }

    pub fn write(&self, buffers: &mut [IoSlice<'_>], done: u64, waiter: &Waiter) -> Outcome<usize> {
        match self {
            Self::Discard => Ok(buffers.iter().map(|buffer| buffer.len()).sum()),
            Self::Memory(bytes) => match bytes.write(buffers) {
                0 if !buffers.is_empty() => Err(Errno::IO.into()),
                count => Ok(count),
            },
            Self::File(file) => file.write(buffers, waiter),
            Self::FileAt(file, offset) => file.write_at(buffers, offset.saturating_add(done), waiter),
            #[cfg(all(feature = "component-model", feature = "wasi-async"))]
            Self::FileEnd(file) => file.append(buffers),
        }
    }

    async fn write_copy(&self, bytes: Arc<Vec<u8>>, done: u64, waiter: &Waiter) -> Outcome<usize> {
        let mut written = 0;
        loop {
            let (same, all) = (self.clone(), bytes.clone());
            let write = move |waiter: &Waiter| {
                let rest = &all[written..];
                same.write(&mut [IoSlice::new(rest)][..rest.len().min(1)], done + written as u64, waiter)
            };
            let count = match attempt(self.file(), PollFlags::OUT, waiter, write).await {
                Ok(Some(count)) => count,
                Ok(None) => continue,
                Err(Failure::Errno(_)) if written > 0 => 0,
                Err(failure) => return Err(failure),
            };
            written += count;
            // A blocking write has waited for room by itself. In an async call it stops where it would have to.
            if count == 0 || written == bytes.len() || !waiter.is_async() {
                return Ok(written);
            }
        }
    }
}

/// Makes one attempt at a transfer. If that would have had to wait, this waits instead, and gives nothing.
async fn attempt<T: Send + 'static>(
    file: Option<&Arc<File>>,
    events: PollFlags,
    waiter: &Waiter,
    transfer: impl FnOnce(&Waiter) -> Outcome<T> + Send + 'static,
) -> Outcome<Option<T>> {
    let Some(file) = file.filter(|file| !waiter.may_block_on(file)) else { return transfer(waiter).map(Some) };
    match waiter.run_elsewhere(transfer).await {
        Err(Failure::Errno(Errno::AGAIN)) if !file.flags()?.contains(FdFlags::NONBLOCK) => {
            waiter.until_ready(file, events).await.map(|()| None)
        }
        outcome => outcome.map(Some),
    }
}
