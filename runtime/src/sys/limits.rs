//! Living within the resource limits of the process.

use super::signals::SignalSet;
use rustix::process::{Resource, getrlimit};
use std::io;

/// The bytes that the process may still map, if there is a limit.
pub(crate) fn unused_address_space() -> Option<usize> {
    let limit = getrlimit(Resource::As).current? as usize;
    let mapped_pages = || std::fs::read_to_string("/proc/self/statm").ok()?.split(' ').next()?.parse::<usize>().ok();
    Some(limit.saturating_sub(mapped_pages().unwrap_or(0) * region::page::size()))
}

/// Makes a write past the limit on file size a mere error. By default it also raises a signal that ends the process.
///
/// Asking for the limit first would not do, since another process can lower it at any time.
pub(crate) fn without_file_size_signal<T>(write: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let signal = SignalSet::of(&[libc::SIGXFSZ]);
    let before = signal.block();
    let outcome = write();
    if outcome.is_err() {
        signal.discard_pending();
    }
    if !before.contains(libc::SIGXFSZ) {
        signal.unblock();
    }
    outcome
}
