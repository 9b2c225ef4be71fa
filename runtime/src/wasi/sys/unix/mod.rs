//! Linux, macOS and FreeBSD. What is not the same on all of them is in `linux.rs` and `bsd.rs`.

pub mod clocks;
pub mod directories;
mod fifo;
pub mod files;
mod handle;
#[cfg(all(feature = "component-model", feature = "wasi-async"))]
pub mod sockets;
mod wait;

#[cfg_attr(any(target_os = "linux", target_os = "android"), path = "linux.rs")]
#[cfg_attr(not(any(target_os = "linux", target_os = "android")), path = "bsd.rs")]
mod kernel;

pub use handle::Handle;
pub use rustix::io::{Errno, retry_on_intr};
pub use rustix::pipe::PIPE_BUF;
#[cfg(feature = "wasi-async")]
pub use wait::Watch;
pub use wait::{Fd, FdKey, LONGEST_POLL, PollFd, key, poll};

/// rustix has no name for it on FreeBSD.
#[cfg(all(feature = "component-model", feature = "wasi-async"))]
pub const NOT_RECOVERABLE: Errno = Errno::from_raw_os_error(libc::ENOTRECOVERABLE);
