//! How the process ends: the statistics and the profile are written once, by whichever thread ends it.

use crate::{console, output, report, signals, sys};
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{io, process, thread};
use wager::{Engine, Result};

/// How long after its deadline a guest has to come back by itself while stderr is full.
const GUEST_PATIENCE: Duration = Duration::from_millis(25);

/// Is told the exit status.
type Report = Box<dyn FnOnce(i32) -> Result<()> + Send>;

fn reports() -> MutexGuard<'static, Vec<Report>> {
    static REPORTS: Mutex<Vec<Report>> = Mutex::new(Vec::new());
    REPORTS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn report_at_exit(report: impl FnOnce(i32) -> Result<()> + Send + 'static) {
    reports().push(Box::new(report));
}

pub fn report_on_engine(engine: &Engine, statistics: Option<PathBuf>) {
    let engine = engine.clone();
    report_at_exit(move |_| {
        let stats = engine.stats();
        if let Some(error) = &stats.code_space_error {
            console::print_to_stderr(format!(
                "warning: no memory for machine code, so hot code was interpreted: {error}\n"
            ));
        }
        let Some(path) = statistics else { return Ok(()) };
        output::write(&path, "the statistics", serde_json::to_string_pretty(&stats)? + "\n")
    });
}

pub fn exit(status: i32) -> ! {
    // Never unlocked: another thread that gets here waits for the end.
    let mut reports = reports();
    let mut outcome = status;
    for report in reports.drain(..) {
        if let Err(error) = report(status) {
            outcome = report::failure(&error);
        }
    }
    signals::deliver();
    // This ends background compiles where they stand.
    process::exit(outcome)
}

/// Until it is dropped, ends the process if the guest is past its deadline and stderr is full. The guest's thread may
/// then be stuck in a line of `--trace` or `--dump`, where it notices no timeout.
pub struct Watchdog {
    _running: Sender<()>,
}

impl Watchdog {
    pub fn start(deadline: Instant) -> io::Result<Self> {
        let (running, stopped) = mpsc::channel();
        thread::Builder::new().name("wager-watchdog".into()).spawn(move || {
            let mut pause = deadline.saturating_duration_since(Instant::now()).saturating_add(GUEST_PATIENCE);
            while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                if sys::is_full(io::stderr()) {
                    exit(report::TRAPPED);
                }
                pause = console::STREAM_PATIENCE;
            }
        })?;
        Ok(Self { _running: running })
    }
}
