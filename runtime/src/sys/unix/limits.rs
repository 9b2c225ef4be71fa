//! Living within the resource limits of the process.

use super::SignalSet;
use rustix::process::{Resource, getrlimit};
use std::io;

/// The most bytes that the process may map, if that is limited.
pub(crate) fn address_space_limit() -> Option<usize> {
    getrlimit(Resource::As).current.and_then(|limit| usize::try_from(limit).ok())
}

/// Makes a write past the limit on file size a mere error. By default it also raises a signal that ends the process.
///
/// Asking for the limit first would not do, since another process can lower it at any time.
pub(crate) fn without_file_size_signal<T>(write: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    discarding(&[libc::SIGXFSZ], write, Result::is_err)
}

/// The same for a pipe without a reader too. Each call costs a few system calls, which a handler would spare it.
#[cfg(not(native))]
pub(crate) fn without_write_signals<T>(write: impl FnOnce() -> T) -> T {
    discarding(&[libc::SIGXFSZ, libc::SIGPIPE], write, |_| true)
}

fn discarding<T>(signals: &[libc::c_int], write: impl FnOnce() -> T, may_have_raised: impl FnOnce(&T) -> bool) -> T {
    let before = SignalSet::of(signals).block();
    let outcome = write();
    if may_have_raised(&outcome) {
        signals.iter().copied().for_each(SignalSet::discard_pending);
    }
    let blocked_here = signals.iter().copied().filter(|&signal| !before.contains(signal));
    blocked_here.fold(SignalSet::of(&[]), SignalSet::with).unblock();
    outcome
}
