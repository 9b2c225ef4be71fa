//! Waiting until one of several descriptors can be read or written.

use super::abi::{FileType, Rights};
use super::blocking::Waiter;
use super::descriptor::Resource;
use super::failure::Outcome;
use super::stdio::{Input, Output};
use rustc_hash::FxHashMap;
use rustix::event::{PollFd, PollFlags};
use rustix::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use rustix::io::Errno;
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
    /// Hosts do not tell how much a descriptor will take.
    const WRITABLE: Self = Self { bytes: 1, hung_up: false };

    /// For a source whose whole rest is known.
    fn remaining(bytes: u64) -> Self {
        Self { bytes, hung_up: bytes == 0 }
    }
}

enum Interest {
    Ready(Readiness),
    /// In the host's descriptor at this index.
    Polled(usize, Direction),
}

#[derive(Default)]
pub(super) struct PollSet<'a> {
    interests: Vec<Interest>,
    /// Each descriptor once: the system refuses a list that is longer than the limit on open files.
    fds: Vec<(BorrowedFd<'a>, PollFlags)>,
    indices: FxHashMap<RawFd, usize>,
}

impl<'a> PollSet<'a> {
    /// Gives the index of the answer in the result of [`Self::wait`].
    pub fn add(&mut self, resource: &'a Resource, direction: Direction) -> Outcome<usize> {
        let interest = match (resource, direction) {
            (Resource::Input(Input::Empty), Direction::Read) => Interest::Ready(Readiness::remaining(0)),
            (Resource::Input(Input::Memory(pipe)), Direction::Read) => {
                Interest::Ready(Readiness::remaining(pipe.remaining()))
            }
            (Resource::Output(Output::Discard), Direction::Write) => Interest::Ready(Readiness::WRITABLE),
            (Resource::Output(Output::Memory(pipe)), Direction::Write) => {
                Interest::Ready(Readiness::remaining(pipe.room() as u64))
            }
            (Resource::File(file), Direction::Read) if file.file_type == FileType::RegularFile => {
                let size = file.require(Rights::FD_READ)?.stat()?.size;
                Interest::Ready(Readiness::remaining(size.saturating_sub(rustix::fs::tell(file)?)))
            }
            (Resource::File(file), _) => self.polled(file.require(direction.right())?.as_fd(), direction),
            _ => return Err(Errno::BADF.into()),
        };
        self.interests.push(interest);
        Ok(self.interests.len() - 1)
    }

    fn polled(&mut self, fd: BorrowedFd<'a>, direction: Direction) -> Interest {
        let index = *self.indices.entry(fd.as_raw_fd()).or_insert_with(|| {
            self.fds.push((fd, PollFlags::empty()));
            self.fds.len() - 1
        });
        self.fds[index].1 |= direction.events();
        Interest::Polled(index, direction)
    }

    /// Waits until something is ready or `limit` has passed.
    pub fn wait(&self, limit: Duration, waiter: &Waiter) -> Outcome<Vec<Option<Readiness>>> {
        let mut fds: Vec<_> = self.fds.iter().map(|&(fd, events)| PollFd::from_borrowed_fd(fd, events)).collect();
        let is_ready = self.interests.iter().any(|interest| matches!(interest, Interest::Ready(_)));
        waiter.poll(&mut fds, if is_ready { Duration::ZERO } else { limit })?;
        let readiness = |interest: &Interest| match *interest {
            Interest::Ready(readiness) => Some(readiness),
            Interest::Polled(index, direction) => polled_readiness(&fds[index], direction),
        };
        Ok(self.interests.iter().map(readiness).collect())
    }
}

fn polled_readiness(fd: &PollFd<'_>, direction: Direction) -> Option<Readiness> {
    let hung_up = fd.revents().intersects(PollFlags::HUP | PollFlags::ERR | PollFlags::NVAL);
    (hung_up || fd.revents().contains(direction.events())).then(|| {
        let bytes = match direction {
            // Not every device can tell.
            Direction::Read => rustix::io::ioctl_fionread(fd).unwrap_or(1),
            Direction::Write => Readiness::WRITABLE.bytes,
        };
        Readiness { bytes, hung_up }
    })
}
