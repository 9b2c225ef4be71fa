//! Waiting until one of several files and streams can be read or written.

use super::abi::{FileType, Rights};
use super::failure::Outcome;
use super::file::File;
use super::resource::Resource;
use super::stdio::{Input, Output};
use super::sys::{self, Errno, FdKey, HasFd, PollFd};
use super::waiter::Waiter;
use rustc_hash::FxHashMap;
use rustix::event::PollFlags;
use std::io::SeekFrom;
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Direction {
    Read,
    Write,
}

impl Direction {
    pub fn right(self) -> Rights {
        match self {
            Self::Read => Rights::FD_READ,
            Self::Write => Rights::FD_WRITE,
        }
    }

    fn events(self) -> PollFlags {
        match self {
            Self::Read => PollFlags::IN,
            Self::Write => PollFlags::OUT,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Readiness {
    pub bytes: u64,
    pub hung_up: bool,
}

impl Readiness {
    /// For what does not tell how much it has, or will take.
    pub const SOME: Self = Self { bytes: 1, hung_up: false };

    /// For a source whose whole rest is known.
    fn remaining(bytes: u64) -> Self {
        Self { bytes, hung_up: bytes == 0 }
    }
}

pub(super) enum Interest {
    Ready(Readiness),
    /// In the file at this index.
    Polled(usize, Direction),
    /// In a stream of the host's, which is ready when this is.
    #[cfg(feature = "wasi-async")]
    Awaited(std::pin::Pin<Box<dyn Future<Output = ()> + Send>>),
}

#[derive(Default)]
pub(super) struct PollSet {
    pub interests: Vec<Interest>,
    /// Each descriptor once: the system refuses a list that is longer than the limit on open files.
    pub files: Vec<(Arc<File>, PollFlags)>,
    indices: FxHashMap<FdKey, usize>,
}

impl PollSet {
    /// Gives the index of the answer in the result of [`Self::wait`].
    pub fn add(&mut self, resource: Resource, direction: Direction) -> Outcome<usize> {
        let interest = match (resource, direction) {
            (Resource::Input(Input::Empty), Direction::Read) => Interest::Ready(Readiness::remaining(0)),
            (Resource::Input(Input::Memory(bytes)), Direction::Read) => {
                Interest::Ready(Readiness::remaining(bytes.remaining() as u64))
            }
            (Resource::Output(Output::Discard), Direction::Write) => Interest::Ready(Readiness::SOME),
            (Resource::Output(Output::Memory(bytes)), Direction::Write) => {
                Interest::Ready(Readiness::remaining(bytes.room() as u64))
            }
            #[cfg(feature = "wasi-async")]
            (Resource::Input(Input::Host(stream)), Direction::Read) => {
                Interest::Awaited(Box::pin(async move { stream.ready().await }))
            }
            #[cfg(feature = "wasi-async")]
            (Resource::Output(Output::Host(stream)), Direction::Write) => {
                Interest::Awaited(Box::pin(async move { stream.ready().await }))
            }
            (Resource::File(file) | Resource::Input(Input::File(file)) | Resource::Output(Output::File(file)), _) => {
                self.interest_in(file, direction)?
            }
            _ => return Err(Errno::BADF.into()),
        };
        self.interests.push(interest);
        Ok(self.interests.len() - 1)
    }

    fn interest_in(&mut self, file: Arc<File>, direction: Direction) -> Outcome<Interest> {
        file.require(direction.right())?;
        if direction == Direction::Read && file.file_type == FileType::RegularFile {
            let left = file.stat()?.size.saturating_sub(file.handle.seek(SeekFrom::Current(0))?);
            return Ok(Interest::Ready(Readiness::remaining(left)));
        }
        let index = *self.indices.entry(sys::key(file.fd())).or_insert_with(|| {
            self.files.push((file, PollFlags::empty()));
            self.files.len() - 1
        });
        self.files[index].1 |= direction.events();
        Ok(Interest::Polled(index, direction))
    }

    /// Waits until something is ready or `limit` has passed.
    pub async fn wait(&mut self, limit: Duration, waiter: &Waiter) -> Outcome<Vec<Option<Readiness>>> {
        #[cfg(feature = "wasi-async")]
        if waiter.is_async() || self.interests.iter().any(|interest| matches!(interest, Interest::Awaited(_))) {
            return self.wait_in_background(limit, waiter).await;
        }
        self.poll(limit, waiter)
    }

    /// Blocks on the files alone.
    pub fn poll(&self, limit: Duration, waiter: &Waiter) -> Outcome<Vec<Option<Readiness>>> {
        let mut fds: Vec<_> =
            self.files.iter().map(|(file, events)| PollFd::from_borrowed_fd(file.fd(), *events)).collect();
        let is_ready = self.interests.iter().any(|interest| matches!(interest, Interest::Ready(_)));
        waiter.poll(&mut fds, if is_ready { Duration::ZERO } else { limit })?;
        let readiness = |interest: &Interest| match *interest {
            Interest::Ready(readiness) => Some(readiness),
            Interest::Polled(index, direction) => {
                polled_readiness(&self.files[index].0, fds[index].revents(), direction)
            }
            #[cfg(feature = "wasi-async")]
            Interest::Awaited(_) => None,
        };
        Ok(self.interests.iter().map(readiness).collect())
    }
}

fn polled_readiness(file: &File, occurred: PollFlags, direction: Direction) -> Option<Readiness> {
    let hung_up = occurred.intersects(PollFlags::HUP | PollFlags::ERR | PollFlags::NVAL);
    (hung_up || occurred.contains(direction.events())).then(|| {
        let bytes = match direction {
            // Not every device can tell.
            Direction::Read => file.handle.unread().unwrap_or(Readiness::SOME.bytes),
            Direction::Write => Readiness::SOME.bytes,
        };
        Readiness { bytes, hung_up }
    })
}
