//! A module's compiles and deopts, kept for its profile if the engine is told to.

use crate::vm::lock;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use wager_compiler::artifact::UnitKey;
use wager_compiler::deopt::Bet;

/// For compiles and for deopts, so that neither crowds out the other.
const MAX_RECORDS: usize = 10_000;

#[derive(Clone)]
pub(crate) struct LogRecord {
    pub time: Duration,
    pub key: UnitKey,
    pub event: LoggedEvent,
}

#[derive(Clone)]
pub(crate) enum LoggedEvent {
    Compile { generation: u32, duration: Duration },
    FailedCompile(String),
    Deopt(Bet),
}

pub(crate) struct Log {
    origin: Instant,
    /// The records, and how many compiles and how many deopts there have been.
    state: Mutex<(Vec<LogRecord>, [usize; 2])>,
}

impl Log {
    pub(super) fn new() -> Self {
        Self { origin: Instant::now(), state: Mutex::default() }
    }

    pub(super) fn add(&self, key: UnitKey, event: LoggedEvent) {
        let (records, counts) = &mut *lock(&self.state);
        let count = &mut counts[usize::from(matches!(event, LoggedEvent::Deopt(_)))];
        *count += 1;
        if *count <= MAX_RECORDS {
            records.push(LogRecord { time: self.origin.elapsed(), key, event });
        }
    }

    pub(super) fn clear(&self) {
        *lock(&self.state) = Default::default();
    }

    /// The records, and how many more there would be without a bound.
    pub fn read(&self) -> (Vec<LogRecord>, u64) {
        let (records, [compiles, deopts]) = &*lock(&self.state);
        (records.clone(), (compiles + deopts - records.len()) as u64)
    }
}
