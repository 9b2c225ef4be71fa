//! Linux, macOS and other kinds of Unix.

use nix::sys::signal::{self, SigSet};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};
use std::fs::{File, Metadata};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, io};

pub use std::os::fd::AsFd as Stream;

/// Whether a server needs `SO_REUSEADDR` to be restarted at once.
pub const NEEDS_ADDRESS_REUSE: bool = true;

pub fn address_space_limit() -> Option<u64> {
    getrlimit(Resource::As).current
}

/// Starts the command anew in this process, with one more variable. It returns only if that fails.
pub fn restart_with(variable: &str, value: &str) {
    if let Ok(program) = env::current_exe() {
        let mut arguments = env::args_os();
        let name = arguments.next().unwrap_or_default();
        _ = Command::new(program).arg0(name).args(arguments).env(variable, value).exec();
    }
}

/// Reads the first bytes of a file that has just been opened, and leaves it where it stood.
pub fn peek(file: &File, start: &mut [u8]) -> io::Result<()> {
    file.read_exact_at(start, 0)
}

pub fn is_cache_entry(metadata: &Metadata) -> bool {
    wager::is_cache_entry(metadata.mode())
}

pub fn is_stderr(metadata: &Metadata) -> bool {
    // The fields' types vary with the host.
    let identity = |stat: rustix::fs::Stat| -> (u64, u64) { (stat.st_dev as _, stat.st_ino as _) };
    rustix::fs::fstat(io::stderr()).map(identity) == Ok((metadata.dev(), metadata.ino()))
}

/// Whether a write would have to wait.
pub fn is_full(stream: impl Stream) -> bool {
    rustix::event::poll(&mut [PollFd::new(&stream, PollFlags::OUT)], Some(&Timespec::default())) == Ok(0)
}

/// Bypasses the locks of the standard streams, which a stalled thread may hold.
pub fn write_all(stream: impl Stream, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(&stream, bytes) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(count) => bytes = &bytes[count..],
            // Another process may have made the stream non-blocking.
            Err(Errno::AGAIN | Errno::INTR) => {
                _ = rustix::event::poll(&mut [PollFd::new(&stream, PollFlags::OUT)], None)
            }
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(())
}

/// Makes a write beyond the limit on file size an error like any other.
pub fn survive_file_size_limit() {
    _ = SigSet::from(signal::SIGXFSZ).thread_block();
}

#[derive(Clone, Copy)]
pub struct Signal(signal::Signal);

impl Signal {
    /// The exit status that stands for it.
    pub fn status(self) -> i32 {
        128 + self.0 as i32
    }

    /// Has it end the process, once it is no longer caught.
    pub fn raise(self) {
        _ = signal::raise(self.0);
    }
}

/// Ctrl-C, `SIGTERM` and `SIGHUP`. They are blocked, not handled, so they interrupt nothing. Threads inherit that.
pub struct Signals(SigSet);

impl Signals {
    pub fn catch() -> Self {
        // What the parent has blocked or ignored, as `nohup` does, is not meant to end it.
        let blocked = SigSet::thread_get_mask().unwrap_or_else(|_| SigSet::empty());
        let ignored = ignored_signals().unwrap_or(0);
        let is_fatal = |&signal: &signal::Signal| !blocked.contains(signal) && ignored & 1 << (signal as i32 - 1) == 0;
        let caught: SigSet = [signal::SIGINT, signal::SIGTERM, signal::SIGHUP].into_iter().filter(is_fatal).collect();
        _ = caught.thread_block();
        Self(caught)
    }

    pub fn wait(&self) -> Option<Signal> {
        self.0.wait().ok().map(Signal)
    }

    pub fn release(&self) {
        _ = self.0.thread_unblock();
    }
}

/// A bit for each. `sigaction` would tell too, but needs unsafe code. macOS has no `/proc` and needs none, since it drops
/// an ignored signal even while that is blocked.
fn ignored_signals() -> Option<u64> {
    let status = std::fs::read("/proc/self/status").ok()?;
    let status = String::from_utf8_lossy(&status);
    u64::from_str_radix(status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?.trim(), 16).ok()
}
