//! Where a guest's standard streams come from and go to.

use super::abi::FileType;
use super::blocking::Waiter;
use super::failure::Outcome;
use super::pipe::{MemoryInputPipe, MemoryOutputPipe};
use rustix::fd::BorrowedFd;
use rustix::io::Errno;
use std::io::{IoSlice, IoSliceMut, IsTerminal};

#[derive(Clone, Debug, Default)]
pub(super) enum Input {
    #[default]
    Empty,
    Memory(MemoryInputPipe),
    Host(BorrowedFd<'static>),
}

impl Input {
    pub fn read(&self, buffers: &mut [IoSliceMut<'_>], waiter: &mut Waiter) -> Outcome<usize> {
        match self {
            Self::Empty => Ok(0),
            Self::Memory(pipe) => Ok(pipe.read(buffers)?),
            Self::Host(fd) => waiter.read(*fd, buffers),
        }
    }

    pub fn file_type(&self) -> FileType {
        match self {
            Self::Host(fd) => host_type(*fd),
            _ => FileType::Unknown,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) enum Output {
    #[default]
    Discard,
    Memory(MemoryOutputPipe),
    Host(BorrowedFd<'static>),
}

impl Output {
    pub fn write(&self, buffers: &mut [IoSlice<'_>], waiter: &mut Waiter) -> Outcome<usize> {
        match self {
            Self::Discard => Ok(buffers.iter().map(|buffer| buffer.len()).sum()),
            Self::Memory(pipe) => match pipe.write(buffers) {
                0 if !buffers.is_empty() => Err(Errno::IO.into()),
                count => Ok(count),
            },
            Self::Host(fd) => waiter.write(*fd, buffers),
        }
    }

    pub fn file_type(&self) -> FileType {
        match self {
            Self::Host(fd) => host_type(*fd),
            _ => FileType::Unknown,
        }
    }
}

/// A guest learns only whether a stream is a terminal, which `isatty` reads from this type.
fn host_type(fd: BorrowedFd<'_>) -> FileType {
    if fd.is_terminal() { FileType::CharacterDevice } else { FileType::Unknown }
}
