//! Windows.
//!
//! No signal wakes a call here. So a read that has waited for [`LONGEST_POLL`] ends as if one had, and is made again.

pub mod clocks;
pub mod directories;
mod errno;
pub mod files;
mod handle;
mod inbox;
#[cfg(all(feature = "component-model", feature = "wasi-async"))]
pub mod sockets;
mod stream;
mod wait;
#[cfg(feature = "wasi-async")]
mod watch;

pub use errno::{Errno, retry_on_intr};
pub use handle::Handle;
pub use wait::{Fd, FdKey, LONGEST_POLL, PollFd, key, poll};
#[cfg(feature = "wasi-async")]
pub use watch::Watch;

/// The size of a pipe's buffer, unless its maker has chosen another.
pub const PIPE_BUF: usize = 4096;

#[cfg(all(feature = "component-model", feature = "wasi-async"))]
pub const NOT_RECOVERABLE: Errno = Errno::NOTRECOVERABLE;
