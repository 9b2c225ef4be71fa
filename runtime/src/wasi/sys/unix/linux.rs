//! What Linux does in its own way.

use crate::wasi::failure::Outcome;
use rustix::fs::{FallocateFlags, StatFs};
use rustix::io::retry_on_intr;
use rustix::pipe::SpliceFlags;
use std::fs::File;

/// Here they are links, which no path of a guest's follows.
pub const WAYS_TO_OPEN_FILES: &[&str] = &[];

pub fn is_procfs(file_system: &StatFs) -> bool {
    file_system.f_type == rustix::fs::PROC_SUPER_MAGIC
}

/// Whether a pipe is empty and has no writer. Unlike a read, `tee` takes nothing from it.
pub fn lacks_writer(pipe: &File) -> bool {
    std::io::pipe().is_ok_and(|(_reader, copy)| rustix::pipe::tee(pipe, copy, 1, SpliceFlags::NONBLOCK) == Ok(0))
}

pub fn allocate(file: &File, offset: u64, length: u64) -> Outcome {
    Ok(retry_on_intr(|| rustix::fs::fallocate(file, FallocateFlags::empty(), offset, length))?)
}

#[cfg(all(feature = "component-model", feature = "wasi-async"))]
pub fn append(fd: super::Fd<'_>, buffers: &[std::io::IoSlice<'_>]) -> rustix::io::Result<usize> {
    rustix::io::pwritev2(fd, buffers, 0, rustix::io::ReadWriteFlags::APPEND)
}

/// A descriptor that is readable once one of `fds` is ready.
#[cfg(feature = "wasi-async")]
pub fn event_set(fds: &[(super::Fd<'_>, rustix::event::PollFlags)]) -> std::io::Result<rustix::fd::OwnedFd> {
    use rustix::event::{PollFlags, epoll};

    let set = epoll::create(epoll::CreateFlags::CLOEXEC)?;
    for &(fd, events) in fds {
        let mut flags = epoll::EventFlags::empty();
        flags.set(epoll::EventFlags::IN, events.contains(PollFlags::IN));
        flags.set(epoll::EventFlags::OUT, events.contains(PollFlags::OUT));
        match epoll::add(&set, fd, epoll::EventData::new_u64(0), flags) {
            // Such a descriptor never changes in whether it is ready.
            Err(super::Errno::PERM) => {}
            added => added?,
        }
    }
    Ok(set)
}

#[cfg(all(feature = "component-model", feature = "wasi-async"))]
pub mod sockets {
    use rustix::fd::{AsFd, OwnedFd};
    use rustix::io::{Errno, Result};
    use rustix::net::{AddressFamily, SendFlags, SocketFlags, SocketType};
    use std::net::SocketAddr;

    pub use rustix::net::connect_unspec as disconnect;

    /// Linux reports twice the size that a buffer was given, the rest being for its bookkeeping.
    pub const BUFFER_FACTOR: u64 = 2;
    pub const SEND_FLAGS: SendFlags = SendFlags::NOSIGNAL;
    const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

    pub fn open(family: AddressFamily, kind: SocketType) -> Result<OwnedFd> {
        rustix::net::socket_with(family, kind, FLAGS, None)
    }

    pub fn accept(listener: impl AsFd) -> Result<(OwnedFd, Option<SocketAddr>)> {
        let (fd, client) = rustix::net::acceptfrom_with(listener, FLAGS)?;
        Ok((fd, client.and_then(|client| client.try_into().ok())))
    }

    pub fn is_off_the_network(errno: Errno) -> bool {
        errno == Errno::NONET
    }
}
