//! Signals: the faults of generated code, and the few others that this crate handles, blocks or sends.
//!
//! Signals belong to the host. So a handler is installed only when it is first needed, and one that the host has is
//! either left in place or called in turn. [`action`] wraps what a signal does in the whole process, and [`thread`]
//! what belongs to one thread. The other modules are safe code on those two.

mod action;
mod faults;
mod stack;
mod thread;
mod wakeup;
mod writes;

pub(super) use action::{Action, Handler};
pub(crate) use action::{Interrupted, Walker, catch_faults};
pub(crate) use stack::SignalStack;
pub(super) use thread::{SignalSet, Timer};
pub(crate) use wakeup::{Flag, with_wakeup};
pub use writes::without_write_signals;

/// The signals that an instruction raises. If it raises one that is blocked, the system ends the process.
const FAULTS: [libc::c_int; 4] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE];

/// For a helper thread. A signal for the process must go to the host's threads, one of which may be waiting for it.
pub(crate) fn leave_signals_to_the_host() {
    let is_the_hosts = |signal: &libc::c_int| !FAULTS.contains(signal) && *signal != libc::SIGPROF;
    (1..=libc::SIGRTMAX()).filter(is_the_hosts).fold(SignalSet::of(&[]), SignalSet::with).block();
}
