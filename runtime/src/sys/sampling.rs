//! Notes where a thread is, each time that it has used some more of the processor.
//!
//! The timer follows the thread's own clock, which stands still while the thread waits. So no wait is cut short.

pub(super) mod reader;

use super::process::ThreadClock;
use super::signals::Timer;
use super::signals::{Action, Handler, SignalSet, SignalStack};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

const MAX_SAMPLES: usize = 1 << 16;

thread_local! {
    // It has no destructor and needs no initializing, so a signal handler may read it.
    static LABEL: AtomicUsize = const { AtomicUsize::new(0) };
}

/// While `run` runs, a sample of this thread is `label` instead of its program counter. Calls do not nest.
// Inlined, it could keep the address of one thread's label while its caller moves to another.
#[inline(never)]
pub(crate) fn sampled_as<T>(label: usize, run: impl FnOnce() -> T) -> T {
    LABEL.with(|cell| cell.store(label, Relaxed));
    let result = run();
    LABEL.with(|cell| cell.store(0, Relaxed));
    result
}

/// Holds every `stride`th sample. When it is full the stride doubles, so all of a long run counts alike.
pub(super) struct Buffer {
    samples: Box<[AtomicUsize]>,
    offered: AtomicUsize,
    stride: AtomicUsize,
}

impl Buffer {
    fn new(capacity: usize) -> Self {
        Self { samples: (0..capacity).map(|_| 0.into()).collect(), offered: 0.into(), stride: 1.into() }
    }

    pub fn offer(&self, sample: usize) {
        let (position, capacity) = (self.offered.fetch_add(1, Relaxed), self.samples.len());
        if position == capacity * self.stride.load(Relaxed) {
            (0..capacity / 2).for_each(|kept| self.samples[kept].store(self.samples[2 * kept].load(Relaxed), Relaxed));
            self.stride.store(2 * position / capacity, Relaxed);
        }
        let stride = self.stride.load(Relaxed);
        if position.is_multiple_of(stride) {
            self.samples[position / stride].store(sample, Relaxed);
        }
    }

    fn read(&self) -> Vec<usize> {
        // While the handler thins a full buffer out, another thread finds this one more than it holds.
        let length = self.offered.load(Relaxed).div_ceil(self.stride.load(Relaxed));
        self.samples.iter().take(length).map(|sample| sample.load(Relaxed)).collect()
    }
}

/// Runs in a signal handler.
pub(super) fn take_sample(pc: usize) {
    let label = LABEL.with(|label| label.load(Relaxed));
    Timer::record(if label == 0 { pc } else { label });
}

/// One thread's samples since some moment.
#[derive(Clone)]
struct Recording {
    buffer: Arc<Buffer>,
    clock: ThreadClock,
    started: Duration,
}

impl Recording {
    /// The samples, and the processor time that they stand for.
    fn read(&self) -> (Vec<usize>, Duration) {
        let elapsed = self.clock.read().saturating_sub(self.started);
        (self.buffer.read(), elapsed)
    }
}

/// Samples the thread that started it, and cannot leave that thread.
pub(crate) struct SampleTimer {
    // The fields are dropped in this order, so the signals stop before their stack goes.
    _timer: Timer,
    _unblocked: Unblocked,
    _stack: Option<SignalStack>,
    recording: Recording,
}

/// Lets the thread receive the timer's signal, and blocks it again on drop if it had been blocked.
struct Unblocked {
    was_blocked: bool,
}

impl Unblocked {
    fn new() -> Self {
        Self { was_blocked: SignalSet::of(&[libc::SIGPROF]).unblock().contains(libc::SIGPROF) }
    }
}

impl Drop for Unblocked {
    fn drop(&mut self) {
        if self.was_blocked {
            SignalSet::of(&[libc::SIGPROF]).block();
        }
    }
}

impl SampleTimer {
    pub fn start() -> io::Result<Self> {
        if !Action::present(libc::SIGPROF).is_free_for(Handler::Sample) {
            return Err(io::Error::other("the process has another handler for SIGPROF"));
        }
        // The handler stays, because a signal may still be on its way when its timer is gone.
        Action::new(libc::SIGPROF, Handler::Sample, libc::SA_RESTART).install();
        let stack = SignalStack::ensure()?;
        let buffer = Arc::new(Buffer::new(MAX_SAMPLES));
        let clock = ThreadClock::current();
        let recording = Recording { buffer: buffer.clone(), clock, started: clock.read() };
        Ok(Self { _timer: Timer::start(buffer)?, _unblocked: Unblocked::new(), _stack: stack, recording })
    }

    /// Gives the samples, and the processor time that they stand for.
    pub fn stop(self) -> (Vec<usize>, Duration) {
        let recording = self.recording.clone();
        drop(self);
        recording.read()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_buffer_thins_out_evenly() {
        let buffer = Buffer::new(4);
        (0..19).for_each(|sample| buffer.offer(sample));
        assert_eq!(buffer.read(), [0, 8, 16]);
    }
}
