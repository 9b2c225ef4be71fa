//! The signals that would end the process before it has said what it has to. They are caught before any thread starts.

use crate::sys::{Signal, Signals};
use crate::{console, ending};
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

/// How long the reports may wait for a reader, and how long further signals count as repeats of the first.
/// `timeout` sends each twice.
const REPORT_TIME: Duration = Duration::from_millis(500);

static CAUGHT: OnceLock<Signals> = OnceLock::new();
static RECEIVED: OnceLock<Signal> = OnceLock::new();

/// Has Ctrl-C and its like write the reports before they end the process.
pub fn catch_termination() {
    catch(watch);
}

/// Has the first of those signals only call `shut_down`. A later one ends the process as above.
pub fn catch_shutdown(shut_down: impl FnOnce() + Send + 'static) {
    catch(|caught| {
        let Some(_) = caught.wait() else { return };
        shut_down();
        let deadline = Instant::now() + REPORT_TIME;
        while let Some(signal) = caught.wait() {
            if Instant::now() >= deadline {
                end_by(signal, caught);
            }
        }
    });
}

fn catch(watch: impl FnOnce(&Signals) + Send + 'static) {
    if CAUGHT.get().is_some() {
        return;
    }
    console::expect_deadline();
    let caught = CAUGHT.get_or_init(Signals::catch);
    if thread::Builder::new().name("wager-signals".into()).spawn(move || watch(caught)).is_err() {
        caught.release();
    }
}

fn watch(caught: &Signals) {
    if let Some(signal) = caught.wait() {
        end_by(signal, caught);
    }
}

fn end_by(signal: Signal, caught: &Signals) {
    RECEIVED.get_or_init(|| signal);
    let deadline = Instant::now() + REPORT_TIME;
    console::set_deadline(deadline);
    if thread::Builder::new().spawn(move || ending::exit(signal.status())).is_err() {
        ending::exit(signal.status());
    }
    // Whatever holds the reports up, the user can insist.
    while caught.wait().is_some() && Instant::now() < deadline {}
    deliver();
}

/// Ends the process by the signal that it has received, if any, so that a shell sees that and stops its script.
pub fn deliver() {
    if let Some(signal) = RECEIVED.get() {
        signal.raise();
    }
    if let Some(caught) = CAUGHT.get() {
        caught.release();
    }
}
