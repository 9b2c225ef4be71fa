//! What every Unix has.

mod files;
mod limits;
mod mask;
pub(super) mod pages;

pub(crate) use files::{FileReader, PrivateDir, read_exact_at, reader_at, write_at};
pub(super) use files::{identify, open_for_appending};
pub(crate) use limits::{address_space_limit, without_file_size_signal};
#[cfg(not(native))]
pub(crate) use limits::without_write_signals;
pub(super) use mask::{SignalSet, around_forks};

/// The signals that an instruction raises. If it raises one that is blocked, the system ends the process.
pub(super) const FAULTS: [libc::c_int; 4] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE];

/// For a helper thread. A signal for the process must go to the host's threads, one of which may be waiting for it.
pub(crate) fn leave_signals_to_the_host() {
    /// More than any system has.
    const SIGNALS: libc::c_int = 128;
    let is_the_hosts = |signal: &libc::c_int| !FAULTS.contains(signal) && *signal != libc::SIGPROF;
    let last = if cfg!(target_vendor = "apple") { libc::SIGUSR2 } else { SIGNALS };
    (1..=last).filter(is_the_hosts).fold(SignalSet::of(&[]), SignalSet::with).block();
}
