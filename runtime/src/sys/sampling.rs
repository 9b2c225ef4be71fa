//! Notes the call stacks of threads, each time that one has used some more of the processor.
//!
//! A thread's timer follows its own clock, which stands still while the thread waits. So no wait is cut short. The
//! system looks at such a timer only at its own tick, and holds the signal back during a system call. So the handler
//! reads the clock too, and takes as many samples as are due: each then stands for the same time.

mod buffer;
mod stack;
mod threads;

pub(crate) use buffer::{RawSample, Samples};
pub(crate) use stack::{FOLDED, StackNotes};
pub(crate) use threads::ThreadRecord;

use super::system::{ThreadClock, shortest_tick};
use super::{Interrupted, Walker};
use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use threads::Threads;

/// How often a handler tries for the buffer, which another holds only to copy a stack. It must never wait: its own
/// thread may be the holder.
const ATTEMPTS: u32 = 2000;

/// A thread runs at least this many times as long as a sample took before it has another, so it always gets on.
const RUN_PER_SAMPLE: u32 = 4;

thread_local! {
    // It has no destructor and needs no initializing, so a signal handler may read it.
    static LABEL: AtomicUsize = const { AtomicUsize::new(0) };
}

/// While `run` runs, the walk for a sample of this thread is told `label`, and otherwise zero. It must stay on the
/// thread.
// Inlined, it could keep the address of one thread's label while its caller moves to another.
#[inline(never)]
pub(crate) fn sampled_as<T>(label: usize, run: impl FnOnce() -> T) -> T {
    let outer = LABEL.with(|cell| cell.load(Relaxed));
    LABEL.with(|cell| cell.store(label, Relaxed));
    let result = run();
    LABEL.with(|cell| cell.store(outer, Relaxed));
    result
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The samples of any number of threads. Any thread can read them at any time.
pub(crate) struct Recording {
    walker: Walker,
    origin: Instant,
    /// The processor time that a sample stands for, until the buffer is first thinned out.
    pub interval: Duration,
    samples: Mutex<Samples>,
    threads: Mutex<Threads>,
}

impl Recording {
    /// Times count from `origin`. The interval is at least the system's tick.
    pub fn new(walker: Walker, origin: Instant, interval: Duration) -> Arc<Self> {
        let interval = interval.max(shortest_tick());
        let threads = Threads::new(interval / 2);
        Arc::new(Self { walker, origin, interval, samples: Samples::new().into(), threads: threads.into() })
    }

    pub fn read(&self) -> (Samples, Vec<ThreadRecord>) {
        let samples = lock(&self.samples).clone();
        (samples, lock(&self.threads).read(self.origin.elapsed()))
    }
}

/// What one thread's handler works with.
pub(super) struct Probe {
    recording: Arc<Recording>,
    /// Counts the recording's threads.
    number: u64,
    /// The index of the thread's record.
    record: u32,
    clock: ThreadClock,
    /// The time that other threads have left unsampled, which is added to each reading of the clock.
    inherited: Duration,
    /// The readings at which the next sample is due, and before which it may not be taken.
    due: Cell<Duration>,
    earliest: Cell<Duration>,
    taken: Cell<u64>,
    latest: Cell<Duration>,
    stack: RefCell<StackNotes>,
}

impl Probe {
    /// For the calling thread.
    pub fn new(recording: &Arc<Recording>, thread_name: &str) -> Self {
        let (clock, now) = (ThreadClock::current(), recording.origin.elapsed());
        let (number, record, inherited) = lock(&recording.threads).begin(thread_name, clock, now);
        Self {
            recording: recording.clone(),
            number,
            record,
            clock,
            due: clock.read().saturating_add(recording.interval).into(),
            earliest: Cell::default(),
            inherited,
            taken: 0.into(),
            latest: now.into(),
            stack: StackNotes::new(clock).into(),
        }
    }

    fn time(&self) -> Duration {
        self.clock.read().saturating_add(self.inherited)
    }

    /// Runs in a signal handler.
    pub fn take_sample(&self, interrupted: &Interrupted<'_>) {
        let time = self.time();
        if time >= self.due.get().max(self.earliest.get()) {
            self.record(interrupted, time);
            let end = self.time();
            self.earliest.set(end.saturating_add(end.saturating_sub(time) * RUN_PER_SAMPLE));
        }
    }

    fn record(&self, interrupted: &Interrupted<'_>, time: Duration) {
        let Recording { walker, origin, interval, samples, .. } = &*self.recording;
        let Ok(mut stack) = self.stack.try_borrow_mut() else { return };
        let label = LABEL.with(|label| label.load(Relaxed));
        let frames = stack.record(|notes| walker.walk(interrupted, label, notes));
        let attempt = |_| samples.try_lock().inspect_err(|_| std::hint::spin_loop()).ok();
        // The samples stay due if this fails.
        let Some(mut samples) = (0..ATTEMPTS).find_map(attempt) else { return };
        let now = origin.elapsed();
        while let Some(delay) = time.checked_sub(self.due.get()) {
            self.latest.set(now.saturating_sub(delay).max(self.latest.get()));
            // Starting at the thread's number, so that thinning out spares no thread's first sample.
            let serial = self.number + self.taken.replace(self.taken.get() + 1);
            samples.offer(RawSample { time: self.latest.get(), thread: self.record, serial, frames });
            self.due.set(self.due.get().saturating_add(*interval));
        }
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        let Recording { origin, interval, threads, .. } = &*self.recording;
        let unsampled = self.time().saturating_add(*interval).saturating_sub(self.due.get());
        lock(threads).end(self.number, origin.elapsed(), unsampled);
    }
}
