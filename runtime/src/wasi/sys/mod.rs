//! All of WASI that depends on the system. Each folder here gives the same names, with the meanings of POSIX.
//!
//! Files and streams fail with [`Errno`]. Sockets go through rustix on every system, and fail with its error type, which
//! on Windows has only the names of Winsock.

#[cfg(not(any(target_os = "linux", target_os = "android")))]
mod growth;

#[cfg(unix)]
mod unix;
#[cfg(unix)]
pub(super) use unix::*;

#[cfg(windows)]
mod windows;
#[cfg(windows)]
pub(super) use windows::*;

pub(super) type Result<T = ()> = std::result::Result<T, Errno>;

/// What can be waited for.
pub trait HasFd {
    fn fd(&self) -> Fd<'_>;
}
