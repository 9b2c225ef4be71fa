//! Keeps a failed write from killing the process.
//!
//! A write beyond the limit on file size raises `SIGXFSZ`, and one to a pipe without a reader raises `SIGPIPE`. By
//! default both end the process. Where that default holds, a handler takes its place, which drops the signal inside
//! [`without_write_signals`] and acts as the default everywhere else. That costs a write no system call, as masking
//! the signals would.

use super::action::raise;
use super::{Action, Handler};
use libc::c_int;
use std::sync::Once;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

thread_local! {
    // It has no destructor and needs no initializing, so a signal handler may read it.
    static IS_WRITING: AtomicBool = const { AtomicBool::new(false) };
}

pub(in crate::sys) fn without_write_signals<T>(write: impl FnOnce() -> T) -> T {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| [libc::SIGXFSZ, libc::SIGPIPE].into_iter().for_each(replace_default));
    IS_WRITING.with(|flag| flag.store(true, Relaxed));
    let result = write();
    IS_WRITING.with(|flag| flag.store(false, Relaxed));
    result
}

fn replace_default(signal: c_int) {
    if Action::present(signal).is_default() {
        Action::new(signal, Handler::FailedWrite, libc::SA_RESTART).install();
    }
}

/// Runs in a signal handler. The system sends these signals to the thread that wrote, before its call returns.
pub(super) fn handle(signal: c_int) {
    // A later handler of the host's that passes its signals on does not mean to die of them.
    if Action::present(signal).runs(Handler::FailedWrite) && !IS_WRITING.with(|flag| flag.load(Relaxed)) {
        Action::default_for(signal).install();
        raise(signal);
    }
}
