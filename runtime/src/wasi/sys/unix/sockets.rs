//! What differs between the sockets of POSIX and those of Windows. All are non-blocking, and no child inherits them.

use crate::wasi::host::sockets::socket::Socket;
use crate::wasi::sys::{Errno, Fd, HasFd};
use rustix::fd::{AsFd, BorrowedFd};
use rustix::io::Result;
use rustix::net::{Shutdown, sockopt};
use std::net::SocketAddr;

pub use super::kernel::sockets::{BUFFER_FACTOR, SEND_FLAGS, accept, disconnect, is_off_the_network, open};
pub use rustix::net::connect;

/// For a failure that has no number.
pub const UNKNOWN_ERROR: rustix::io::Errno = Errno::IO;

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl HasFd for Socket {
    fn fd(&self) -> Fd<'_> {
        self.as_fd()
    }
}

pub fn errno(errno: rustix::io::Errno) -> Errno {
    errno
}

/// Lets it bind to a port whose last connections are in TIME_WAIT.
pub fn reuse_address(socket: &Socket) -> Result<()> {
    sockopt::set_socket_reuseaddr(socket, true)
}

/// The unspecified address and port 0, if it is not bound.
pub fn local_address(socket: &Socket) -> Result<SocketAddr> {
    rustix::net::getsockname(socket)?.try_into()
}

pub fn stop_receiving(socket: &Socket) -> Result<()> {
    rustix::net::shutdown(socket, Shutdown::Read)
}
