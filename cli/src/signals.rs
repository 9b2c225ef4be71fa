//! The signals that would end the process before it has said what it has to.
//!
//! They are blocked, not handled, so they interrupt nothing. Threads inherit that, so it is done before any starts.

use crate::{console, ending};
use nix::sys::signal::{SigSet, Signal, raise};
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

/// How long the reports may wait for a reader, and how long further signals count as repeats of the first.
/// `timeout` sends each twice.
const REPORT_TIME: Duration = Duration::from_millis(500);

static CAUGHT: OnceLock<SigSet> = OnceLock::new();
static RECEIVED: OnceLock<Signal> = OnceLock::new();

/// Makes a write beyond the limit on file size an error like any other.
pub fn survive_file_size_limit() {
    _ = SigSet::from(Signal::SIGXFSZ).thread_block();
}

/// Has Ctrl-C, `SIGTERM` and `SIGHUP` write the reports before they end the process.
pub fn catch_termination() {
    catch(watch);
}

/// Has the first of those signals only call `shut_down`. A later one ends the process as above.
pub fn catch_shutdown(shut_down: impl FnOnce() + Send + 'static) {
    catch(|caught| {
        let Ok(_) = caught.wait() else { return };
        shut_down();
        let deadline = Instant::now() + REPORT_TIME;
        while let Ok(signal) = caught.wait() {
            if Instant::now() >= deadline {
                end_by(signal, caught);
            }
        }
    });
}

fn catch(watch: impl FnOnce(SigSet) + Send + 'static) {
    if CAUGHT.get().is_some() {
        return;
    }
    // What the parent has blocked or ignored, as `nohup` does, is not meant to end it.
    let blocked = SigSet::thread_get_mask().unwrap_or_else(|_| SigSet::empty());
    let ignored = ignored_signals().unwrap_or(0);
    let is_fatal = |&signal: &Signal| !blocked.contains(signal) && ignored & 1 << (signal as i32 - 1) == 0;
    let caught: SigSet = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP].into_iter().filter(is_fatal).collect();
    console::expect_deadline();
    _ = CAUGHT.get_or_init(|| caught).thread_block();
    if thread::Builder::new().name("wager-signals".into()).spawn(move || watch(caught)).is_err() {
        _ = caught.thread_unblock();
    }
}

/// A bit for each. `sigaction` would tell too, but needs unsafe code.
fn ignored_signals() -> Option<u64> {
    let status = std::fs::read("/proc/self/status").ok()?;
    let status = String::from_utf8_lossy(&status);
    u64::from_str_radix(status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?.trim(), 16).ok()
}

fn watch(caught: SigSet) {
    if let Ok(signal) = caught.wait() {
        end_by(signal, caught);
    }
}

fn end_by(signal: Signal, caught: SigSet) {
    RECEIVED.get_or_init(|| signal);
    let deadline = Instant::now() + REPORT_TIME;
    console::set_deadline(deadline);
    if thread::Builder::new().spawn(move || ending::exit(128 + signal as i32)).is_err() {
        ending::exit(128 + signal as i32);
    }
    // Whatever holds the reports up, the user can insist.
    while caught.wait().is_ok() && Instant::now() < deadline {}
    deliver();
}

/// Ends the process by the signal that it has received, if any, so that a shell sees that and stops its script.
pub fn deliver() {
    if let Some(&signal) = RECEIVED.get() {
        _ = raise(signal);
    }
    if let Some(caught) = CAUGHT.get() {
        _ = caught.thread_unblock();
    }
}
