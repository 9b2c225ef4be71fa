//! What differs between the sockets of Windows and those of POSIX. All are non-blocking, and no child inherits them.

use crate::wasi::host::sockets::socket::Socket;
use crate::wasi::host::sockets::types::Family;
use crate::wasi::sys::{self, Fd, HasFd};
use rustix::io::{Errno, Result};
use rustix::net::{AddressFamily, SendFlags, SocketType};
use socket2::SockRef;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::windows::io::{AsSocket, BorrowedSocket, OwnedSocket};

pub use rustix::net::connect_unspec as disconnect;

pub const BUFFER_FACTOR: u64 = 1;
pub const SEND_FLAGS: SendFlags = SendFlags::empty();

/// For a failure that has no number.
pub const UNKNOWN_ERROR: Errno = Errno::PROVIDERFAILEDINIT;

impl AsSocket for Socket {
    fn as_socket(&self) -> BorrowedSocket<'_> {
        self.fd.as_socket()
    }
}

impl HasFd for Socket {
    fn fd(&self) -> Fd<'_> {
        Fd::Socket(self.as_socket())
    }
}

pub fn errno(errno: Errno) -> sys::Errno {
    sys::Errno::from_raw_os_error(errno.raw_os_error())
}

pub fn is_off_the_network(_: sys::Errno) -> bool {
    false
}

fn number(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(UNKNOWN_ERROR)
}

/// socket2 also starts Winsock.
pub fn open(family: AddressFamily, kind: SocketType) -> Result<OwnedSocket> {
    let socket = socket2::Socket::new(i32::from(family.as_raw()).into(), (kind.as_raw() as i32).into(), None);
    socket.and_then(non_blocking).map_err(number)
}

pub fn accept(listener: &Socket) -> Result<(OwnedSocket, Option<SocketAddr>)> {
    let (socket, client) = SockRef::from(listener).accept().map_err(number)?;
    Ok((non_blocking(socket).map_err(number)?, client.as_socket()))
}

fn non_blocking(socket: socket2::Socket) -> io::Result<OwnedSocket> {
    socket.set_nonblocking(true).map(|()| socket.into())
}

pub fn connect(socket: &Socket, address: &SocketAddr) -> Result<()> {
    rustix::net::connect(socket, address).map_err(|errno| if errno == Errno::AGAIN { Errno::INPROGRESS } else { errno })
}

/// A port in TIME_WAIT is free as it is. `SO_REUSEADDR` would let a guest take one that is in use.
pub fn reuse_address(_: &Socket) -> Result<()> {
    Ok(())
}

/// The unspecified address and port 0, if it is not bound.
pub fn local_address(socket: &Socket) -> Result<SocketAddr> {
    match (rustix::net::getsockname(socket), socket.family) {
        (Err(Errno::INVAL), Family::Ipv4) => Ok((Ipv4Addr::UNSPECIFIED, 0).into()),
        (Err(Errno::INVAL), Family::Ipv6) => Ok((Ipv6Addr::UNSPECIFIED, 0).into()),
        (address, _) => address?.try_into(),
    }
}

/// Windows is not told, since it would answer any more input with a reset.
pub fn stop_receiving(_: &Socket) -> Result<()> {
    Ok(())
}
