//! Lets other threads read a thread's samples while it goes on, or while it is blocked.

use super::{Buffer, SampleTimer};
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// Stays on the sampled thread, and keeps the buffer alive for as long as readers can reach it.
pub(crate) struct SharedSamples {
    _buffer: Rc<Buffer>,
    reader: SampleReader,
}

#[derive(Clone)]
pub(crate) struct SampleReader(Arc<Mutex<Option<Source>>>);

struct Source {
    buffer: *const Buffer,
    /// The sampled thread's processor clock.
    clock: libc::clockid_t,
    started: Duration,
}

// SAFETY: a buffer consists of atomics.
unsafe impl Send for Source {}

impl SharedSamples {
    pub fn of(timer: &SampleTimer) -> Self {
        let mut clock = libc::CLOCK_THREAD_CPUTIME_ID;
        // SAFETY: the calling thread exists, and the pointer is to a local. A timer cannot leave its thread.
        unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut clock) };
        let source = Source { buffer: Rc::as_ptr(&timer.buffer), clock, started: timer.started };
        Self { _buffer: timer.buffer.clone(), reader: SampleReader(Arc::new(Mutex::new(Some(source)))) }
    }

    pub fn reader(&self) -> SampleReader {
        self.reader.clone()
    }
}

impl Drop for SharedSamples {
    fn drop(&mut self) {
        *self.reader.source() = None;
    }
}

impl SampleReader {
    fn source(&self) -> MutexGuard<'_, Option<Source>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The samples so far and the processor time that they stand for, unless the sampling is over.
    pub fn read(&self) -> Option<(Vec<usize>, Duration)> {
        let guard = self.source();
        let source = guard.as_ref()?;
        // SAFETY: `SharedSamples` holds the buffer until it has removed the source, under the lock that is held here.
        let buffer = unsafe { &*source.buffer };
        // While the handler thins a full buffer out, this is one more than it holds.
        let length = buffer.offered.load(Relaxed).div_ceil(buffer.stride.load(Relaxed));
        let samples = buffer.samples.iter().take(length).map(|sample| sample.load(Relaxed)).collect();
        let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the pointer is to a local.
        unsafe { libc::clock_gettime(source.clock, &mut now) };
        Some((samples, Duration::new(now.tv_sec as u64, now.tv_nsec as u32).saturating_sub(source.started)))
    }
}
