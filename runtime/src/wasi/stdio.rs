//! Where a guest's standard streams come from and go to.

use super::abi::Rights;
use super::descriptor::Resource;
use super::failure::{Failure, Outcome};
use super::file::File;
use super::pipe::{MemoryInputPipe, MemoryOutputPipe};
use rustix::fd::BorrowedFd;
use rustix::io::Errno;
use std::io::{IoSlice, IoSliceMut};

#[derive(Debug, Default)]
pub(super) enum Input {
    #[default]
    Empty,
    Memory(MemoryInputPipe),
}

impl Input {
    pub fn read(&self, buffers: &mut [IoSliceMut<'_>]) -> Outcome<usize> {
        match self {
            Self::Empty => Ok(0),
            Self::Memory(pipe) => Ok(pipe.read(buffers)?),
        }
    }
}

#[derive(Debug, Default)]
pub(super) enum Output {
    #[default]
    Discard,
    Memory(MemoryOutputPipe),
}

impl Output {
    pub fn write(&self, buffers: &[IoSlice<'_>]) -> Outcome<usize> {
        match self {
            Self::Discard => Ok(buffers.iter().map(|buffer| buffer.len()).sum()),
            Self::Memory(pipe) => match pipe.write(buffers) {
                0 if !buffers.is_empty() => Err(Errno::IO.into()),
                count => Ok(count),
            },
        }
    }
}

/// What one stream was set to.
#[derive(Debug)]
pub(super) enum Stream<T> {
    Own(T),
    Inherited,
}

impl<T: Default> Default for Stream<T> {
    fn default() -> Self {
        Self::Own(T::default())
    }
}

#[derive(Debug, Default)]
pub(super) struct Streams {
    pub stdin: Stream<Input>,
    pub stdout: Stream<Output>,
    pub stderr: Stream<Output>,
}

impl Streams {
    pub fn into_resources(self) -> [Resource; 3] {
        // A terminal is open both ways, so its output would be a way to the input that a guest was not given.
        let has_all =
            matches!(self, Self { stdin: Stream::Inherited, stdout: Stream::Inherited, stderr: Stream::Inherited });
        let granted = |direction| if has_all { Rights::FD_READ | Rights::FD_WRITE } else { direction };
        [
            self.stdin.into_resource(Resource::Input, rustix::stdio::stdin(), granted(Rights::FD_READ)),
            self.stdout.into_resource(Resource::Output, rustix::stdio::stdout(), granted(Rights::FD_WRITE)),
            self.stderr.into_resource(Resource::Output, rustix::stdio::stderr(), granted(Rights::FD_WRITE)),
        ]
    }
}

impl<T> Stream<T> {
    fn into_resource(self, own: fn(T) -> Resource, fd: BorrowedFd<'static>, granted: Rights) -> Resource {
        match self {
            Self::Own(stream) => own(stream),
            Self::Inherited => match File::inherited(fd, granted) {
                Ok(file) => Resource::File(file),
                Err(Failure::Errno(errno)) => Resource::Unusable(errno),
                Err(_) => Resource::Unusable(Errno::IO),
            },
        }
    }
}
