//! A thread's processor clock, and a timer on it that signals the thread.

use super::Buffer;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicPtr, compiler_fence};
use std::time::Duration;
use std::{io, mem, ptr};

/// The kernel rounds this up to its own tick.
const PERIOD: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 1_000_000 };

thread_local! {
    // It has no destructor and needs no initializing, so a signal handler may read it.
    static BUFFER: AtomicPtr<Buffer> = const { AtomicPtr::new(ptr::null_mut()) };
}

/// The processor time of one thread, which any thread can read.
#[derive(Clone, Copy)]
pub(super) struct ThreadClock(libc::clockid_t);

impl ThreadClock {
    pub fn current() -> Self {
        let mut clock = libc::CLOCK_THREAD_CPUTIME_ID;
        // SAFETY: the calling thread exists, and the call writes only `clock`.
        unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut clock) };
        Self(clock)
    }

    /// Zero, once the thread has ended.
    pub fn read(self) -> Duration {
        let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the call writes only `now`, and fails for a clock that is gone.
        unsafe { libc::clock_gettime(self.0, &mut now) };
        Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
    }
}

/// Sends `SIGPROF` to the thread that started it, and lends that thread's handler a buffer. Holding a pointer, it
/// cannot leave the thread.
pub(super) struct Timer {
    id: libc::timer_t,
    _buffer: Arc<Buffer>,
}

impl Timer {
    pub fn start(buffer: Arc<Buffer>) -> io::Result<Self> {
        if !BUFFER.with(|lent| lent.load(SeqCst)).is_null() {
            return Err(io::Error::other("this thread already has a sampler"));
        }
        let check = |status| if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) };
        // SAFETY: a `sigevent` is integers and raw pointers, so zeros are a valid one.
        let mut event: libc::sigevent = unsafe { mem::zeroed() };
        event.sigev_notify = libc::SIGEV_THREAD_ID;
        event.sigev_signo = libc::SIGPROF;
        event.sigev_notify_thread_id = rustix::thread::gettid().as_raw_nonzero().get();
        let mut id = ptr::null_mut();
        // SAFETY: the call reads `event`, which asks for a signal and names no function, and writes `id`.
        check(unsafe { libc::timer_create(libc::CLOCK_THREAD_CPUTIME_ID, &mut event, &mut id) })?;
        BUFFER.with(|lent| lent.store(Arc::as_ptr(&buffer).cast_mut(), SeqCst));
        let this = Self { id, _buffer: buffer };
        let schedule = libc::itimerspec { it_interval: PERIOD, it_value: PERIOD };
        // SAFETY: the timer was just made, and the call only reads `schedule`.
        check(unsafe { libc::timer_settime(id, 0, &schedule, ptr::null_mut()) })?;
        Ok(this)
    }

    /// Adds a sample to the buffer of this thread's timer, if it has one. Safe to call in a signal handler.
    pub fn record(sample: usize) {
        // SAFETY: a timer holds the buffer that it has lent. It takes the pointer back before it lets go, and does so on
        // this thread, so not during this call.
        if let Some(buffer) = unsafe { BUFFER.with(|lent| lent.load(SeqCst)).as_ref() } {
            buffer.offer(sample);
        }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        BUFFER.with(|lent| lent.store(ptr::null_mut(), SeqCst));
        compiler_fence(SeqCst);
        // SAFETY: `start` made the timer, and only this deletes it.
        unsafe { libc::timer_delete(self.id) };
    }
}
