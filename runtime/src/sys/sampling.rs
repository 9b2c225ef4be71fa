//! Notes where a thread is, each time that it has used some more of the processor.
//!
//! The timer follows the thread's own clock, which stands still while the thread waits. So no wait is cut short.

pub(super) mod reader;

use super::signal_mask::SignalSet;
use super::signals::exchange_action;
use super::{Interrupted, SignalStack};
use libc::{c_int, c_void, siginfo_t};
use rustix::time::{ClockId, clock_gettime};
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicUsize, compiler_fence};
use std::time::Duration;
use std::{io, mem, ptr};

/// The kernel rounds this up to its own tick.
const PERIOD: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 1_000_000 };

const MAX_SAMPLES: usize = 1 << 16;

thread_local! {
    // Neither has a destructor or needs initializing, so a signal handler may read them.
    static BUFFER: AtomicPtr<Buffer> = const { AtomicPtr::new(ptr::null_mut()) };
    static LABEL: AtomicUsize = const { AtomicUsize::new(0) };
}

/// While `run` runs, a sample of this thread is `label` instead of its program counter. Calls do not nest.
#[inline(always)]
pub(crate) fn sampled_as<T>(label: usize, run: impl FnOnce() -> T) -> T {
    LABEL.with(|cell| cell.store(label, Relaxed));
    let result = run();
    LABEL.with(|cell| cell.store(0, Relaxed));
    result
}

/// Holds every `stride`th sample. When it is full the stride doubles, so all of a long run counts alike.
struct Buffer {
    samples: Box<[AtomicUsize]>,
    offered: AtomicUsize,
    stride: AtomicUsize,
}

impl Buffer {
    fn new(capacity: usize) -> Self {
        Self { samples: (0..capacity).map(|_| 0.into()).collect(), offered: 0.into(), stride: 1.into() }
    }

    fn offer(&self, sample: usize) {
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
        let length = self.offered.load(Relaxed).div_ceil(self.stride.load(Relaxed));
        self.samples[..length].iter().map(|sample| sample.load(Relaxed)).collect()
    }
}

unsafe extern "C" fn on_tick(_: c_int, _: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the system passes a valid context, and a timer unlinks its buffer, on this thread, before it frees it.
    let (interrupted, buffer) =
        unsafe { (Interrupted(&mut *context.cast()), BUFFER.with(|buffer| buffer.load(Acquire)).as_ref()) };
    let label = LABEL.with(|label| label.load(Relaxed));
    buffer.inspect(|buffer| buffer.offer(if label == 0 { interrupted.pc() } else { label }));
}

/// The handler stays, because a signal may still be on its way when its timer is gone.
fn install_handler() -> io::Result<()> {
    let handler = on_tick as *const () as usize;
    // SAFETY: zeros are a valid `sigaction`, and `on_tick` has the signature that `SA_SIGINFO` asks for.
    unsafe {
        if ![libc::SIG_DFL, libc::SIG_IGN, handler].contains(&exchange_action(libc::SIGPROF, None).sa_sigaction) {
            return Err(io::Error::other("the process has another handler for SIGPROF"));
        }
        let mut action: libc::sigaction = mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler, libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART);
        exchange_action(libc::SIGPROF, Some(&action));
    }
    Ok(())
}

fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// Samples the thread that started it. Holding a pointer, it cannot leave that thread.
pub(crate) struct SampleTimer {
    timer: libc::timer_t,
    /// Shared with the handler, which a `Box` would not allow.
    buffer: std::rc::Rc<Buffer>,
    started: Duration,
    /// Whether the thread had blocked the signal.
    was_blocked: bool,
    _stack: Option<SignalStack>,
}

impl SampleTimer {
    pub fn start() -> io::Result<Self> {
        if !BUFFER.with(|buffer| buffer.load(Relaxed)).is_null() {
            return Err(io::Error::other("this thread already has a sampler"));
        }
        install_handler()?;
        let stack = SignalStack::ensure()?;
        let check = |status| if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) };
        let mut timer = ptr::null_mut();
        // SAFETY: zeros are a valid `sigevent`, and both pointers are to locals.
        check(unsafe {
            let mut event: libc::sigevent = mem::zeroed();
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, libc::SIGPROF);
            event.sigev_notify_thread_id = libc::gettid();
            libc::timer_create(libc::CLOCK_THREAD_CPUTIME_ID, &mut event, &mut timer)
        })?;
        let was_blocked = SignalSet::of(&[libc::SIGPROF]).unblock().contains(libc::SIGPROF);
        let buffer = Buffer::new(MAX_SAMPLES).into();
        let this = Self { timer, buffer, started: thread_time(), was_blocked, _stack: stack };
        BUFFER.with(|buffer| buffer.store(ptr::from_ref(&*this.buffer).cast_mut(), SeqCst));
        let schedule = libc::itimerspec { it_interval: PERIOD, it_value: PERIOD };
        // SAFETY: the timer was just made.
        check(unsafe { libc::timer_settime(timer, 0, &schedule, ptr::null_mut()) })?;
        Ok(this)
    }

    /// Gives the samples, and the processor time that they stand for.
    pub fn stop(self) -> (Vec<usize>, Duration) {
        let (buffer, elapsed) = (self.buffer.clone(), thread_time().saturating_sub(self.started));
        drop(self);
        (buffer.read(), elapsed)
    }
}

impl Drop for SampleTimer {
    fn drop(&mut self) {
        BUFFER.with(|buffer| buffer.store(ptr::null_mut(), SeqCst));
        compiler_fence(SeqCst);
        // SAFETY: the timer is this value's own.
        unsafe { libc::timer_delete(self.timer) };
        if self.was_blocked {
            SignalSet::of(&[libc::SIGPROF]).block();
        }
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
