//! What macOS and FreeBSD do in their own way.

use rustix::fs::StatFs;

// What rustix does for `fallocate` on macOS would also shrink a file.
pub use crate::wasi::sys::growth::allocate;

/// The entries of `/dev/fd` are not links here. Opening one gives the host's own descriptor, and nothing tells that from
/// any other file.
pub const WAYS_TO_OPEN_FILES: &[&str] = &["/", "/dev", "/dev/fd"];

/// FreeBSD has `procfs` and `linprocfs`.
pub fn is_procfs(file_system: &StatFs) -> bool {
    let name = file_system.f_fstypename.map(|letter| letter.to_ne_bytes()[0]);
    name.starts_with(b"procfs\0") || name.starts_with(b"linprocfs\0")
}

/// Only a read would tell. So a named pipe opens at once, and it is the first read that waits for a writer.
pub fn lacks_writer(_: &std::fs::File) -> bool {
    false
}

/// No single write can ask to append.
#[cfg(all(feature = "component-model", feature = "wasi-async"))]
pub fn append(_: super::Fd<'_>, _: &[std::io::IoSlice<'_>]) -> rustix::io::Result<usize> {
    Err(rustix::io::Errno::NOSYS)
}

/// A descriptor that is readable once one of `fds` is ready.
#[cfg(feature = "wasi-async")]
pub fn event_set(fds: &[(super::Fd<'_>, rustix::event::PollFlags)]) -> std::io::Result<rustix::fd::OwnedFd> {
    use nix::sys::event::{EvFlags, EventFilter, FilterFlag, KEvent, Kqueue};
    use rustix::event::PollFlags;

    /// How soon to look again at a descriptor that kqueue refuses, as it does some devices.
    const RETRY_MILLISECONDS: isize = 10;

    let set = Kqueue::new()?;
    let add = |name, filter, data| {
        set.kevent(&[KEvent::new(name, filter, EvFlags::EV_ADD, FilterFlag::empty(), data, 0)], &mut [], None)
    };
    for &(fd, events) in fds {
        for (event, filter) in [(PollFlags::IN, EventFilter::EVFILT_READ), (PollFlags::OUT, EventFilter::EVFILT_WRITE)]
        {
            if events.contains(event) && add(super::key(fd) as usize, filter, 0).is_err() {
                add(0, EventFilter::EVFILT_TIMER, RETRY_MILLISECONDS)?;
            }
        }
    }
    Ok(set.into())
}

#[cfg(all(feature = "component-model", feature = "wasi-async"))]
pub mod sockets {
    use rustix::fd::{AsFd, OwnedFd};
    use rustix::io::{Errno, FdFlags, Result};
    use rustix::net::{AddressFamily, SendFlags, SocketType, sockopt};
    use std::net::SocketAddr;

    pub const BUFFER_FACTOR: u64 = 1;
    /// The socket itself is told to raise no `SIGPIPE`, and those that it accepts inherit that.
    pub const SEND_FLAGS: SendFlags = SendFlags::empty();

    pub fn open(family: AddressFamily, kind: SocketType) -> Result<OwnedFd> {
        let fd = prepared(rustix::net::socket(family, kind, None)?)?;
        sockopt::set_socket_nosigpipe(&fd, true)?;
        Ok(fd)
    }

    pub fn accept(listener: impl AsFd) -> Result<(OwnedFd, Option<SocketAddr>)> {
        let (fd, client) = rustix::net::acceptfrom(listener)?;
        Ok((prepared(fd)?, client.and_then(|client| client.try_into().ok())))
    }

    /// macOS takes no flags when it makes a socket.
    fn prepared(fd: OwnedFd) -> Result<OwnedFd> {
        rustix::io::fcntl_setfd(&fd, FdFlags::CLOEXEC)?;
        rustix::io::ioctl_fionbio(&fd, true)?;
        Ok(fd)
    }

    pub fn disconnect(socket: impl AsFd) -> Result<()> {
        match rustix::net::connect_unspec(socket) {
            // The system parts from the old peer before it refuses the new one.
            Err(Errno::AFNOSUPPORT | Errno::INVAL) => Ok(()),
            outcome => outcome,
        }
    }

    pub fn is_off_the_network(_: Errno) -> bool {
        false
    }
}
