//! Keeps a failed write from killing the process.
//!
//! A write beyond the limit on file size raises `SIGXFSZ`, and one to a pipe without a reader raises `SIGPIPE`. By
//! default both end the process. Where that default holds, a handler takes its place, which drops the signal inside
//! [`without_write_signals`] and acts as the default everywhere else. That costs a write no system call, as masking
//! the signals would.

use super::signals::exchange_action;
use libc::c_int;
use std::sync::Once;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

thread_local! {
    // It has no destructor and needs no initializing, so a signal handler may read it.
    static IS_WRITING: AtomicBool = const { AtomicBool::new(false) };
}

/// Runs `write`, whose system calls fail with `EFBIG` or `EPIPE` where they would have ended the process.
pub(crate) fn without_write_signals<T>(write: impl FnOnce() -> T) -> T {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| [libc::SIGXFSZ, libc::SIGPIPE].into_iter().for_each(replace_default));
    IS_WRITING.with(|flag| flag.store(true, Relaxed));
    let result = write();
    IS_WRITING.with(|flag| flag.store(false, Relaxed));
    result
}

fn replace_default(signal: c_int) {
    // SAFETY: without `SA_SIGINFO` a handler takes the signal's number alone, as `on_signal` does.
    unsafe {
        let mut action = exchange_action(signal, None);
        if action.sa_sigaction == libc::SIG_DFL {
            action.sa_sigaction = on_signal as *const () as usize;
            action.sa_flags = libc::SA_ONSTACK | libc::SA_RESTART;
            exchange_action(signal, Some(&action));
        }
    }
}

/// The system sends these signals to the thread that wrote, before its call returns.
extern "C" fn on_signal(signal: c_int) {
    // SAFETY: a handler may make these calls, and the default action names no function.
    unsafe {
        let mut action = exchange_action(signal, None);
        // A later handler of the host's that passes its signals on does not mean to die of them.
        if action.sa_sigaction == on_signal as *const () as usize && !IS_WRITING.with(|flag| flag.load(Relaxed)) {
            action.sa_sigaction = libc::SIG_DFL;
            exchange_action(signal, Some(&action));
            libc::raise(signal);
        }
    }
}
