//! The threads of a recording, and the processor time that each has used.

use crate::sys::system::ThreadClock;
use rustc_hash::FxHashMap;
use std::time::Duration;

/// Any further threads share one more record.
const MAX_RECORDS: usize = 1000;

#[derive(Clone)]
pub(crate) struct ThreadRecord {
    pub name: String,
    pub start: Duration,
    /// For one that is still running, the time of the reading.
    pub end: Duration,
    pub processor_time: Duration,
}

struct Running {
    record: usize,
    clock: ThreadClock,
    first_reading: Duration,
}

impl Running {
    fn add_to(&self, records: &mut [ThreadRecord], now: Duration) {
        records[self.record].end = now;
        records[self.record].processor_time += self.clock.read().saturating_sub(self.first_reading);
    }
}

pub(super) struct Threads {
    records: Vec<ThreadRecord>,
    /// By their numbers.
    running: FxHashMap<u64, Running>,
    begun: u64,
    /// What threads have used since their last samples. The next inherits it, so that short ones get their share.
    unsampled: Duration,
}

impl Threads {
    pub fn new(unsampled: Duration) -> Self {
        Self { records: Vec::new(), running: FxHashMap::default(), begun: 0, unsampled }
    }

    /// Gives the thread's number, the index of its record, and the time that it inherits.
    pub fn begin(&mut self, name: &str, clock: ThreadClock, now: Duration) -> (u64, u32, Duration) {
        if self.records.len() <= MAX_RECORDS {
            let name = if self.records.len() == MAX_RECORDS { "later threads" } else { name };
            self.records.push(ThreadRecord { name: name.into(), start: now, end: now, processor_time: Duration::ZERO });
        }
        let record = self.records.len() - 1;
        self.begun += 1;
        self.running.insert(self.begun, Running { record, clock, first_reading: clock.read() });
        (self.begun, record as u32, std::mem::take(&mut self.unsampled))
    }

    pub fn end(&mut self, number: u64, now: Duration, unsampled: Duration) {
        if let Some(thread) = self.running.remove(&number) {
            thread.add_to(&mut self.records, now);
        }
        self.unsampled = self.unsampled.saturating_add(unsampled);
    }

    pub fn read(&self, now: Duration) -> Vec<ThreadRecord> {
        let mut records = self.records.clone();
        self.running.values().for_each(|thread| thread.add_to(&mut records, now));
        records
    }
}
