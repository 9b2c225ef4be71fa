//! What signals have for each thread: the set that it has blocked, the stack of its handlers, its address, and a
//! timer that sends to it.

use super::Interrupted;
use crate::sys::memory::{GRANULE, Mapping};
use crate::sys::sampling::Probe;
use libc::c_int;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicPtr, compiler_fence};
use std::{io, mem, ptr};

/// All methods are safe to call in a signal handler.
#[derive(Clone, Copy)]
pub(in crate::sys) struct SignalSet(pub(super) libc::sigset_t);

impl SignalSet {
    pub fn of(signals: &[c_int]) -> Self {
        // SAFETY: zeros are the empty set.
        signals.iter().copied().fold(Self(unsafe { mem::zeroed() }), Self::with)
    }

    pub fn with(mut self, signal: c_int) -> Self {
        // SAFETY: the set is initialized. The library refuses a number that is not a signal for programs to use.
        unsafe { libc::sigaddset(&mut self.0, signal) };
        self
    }

    pub fn contains(&self, signal: c_int) -> bool {
        // SAFETY: the set is initialized.
        unsafe { libc::sigismember(&self.0, signal) == 1 }
    }

    /// Gives what this thread had blocked before.
    pub fn block(&self) -> Self {
        self.apply(libc::SIG_BLOCK)
    }

    /// Gives what this thread had blocked before.
    pub fn unblock(&self) -> Self {
        self.apply(libc::SIG_UNBLOCK)
    }

    fn apply(&self, how: c_int) -> Self {
        let mut before = Self::of(&[]);
        // SAFETY: both sets are initialized.
        unsafe { libc::pthread_sigmask(how, &self.0, &mut before.0) };
        before
    }

    /// Takes one of these signals, which are blocked, if it is waiting to be delivered.
    pub fn discard_pending(&self) {
        // SAFETY: the set and the timeout are initialized, and the details are not asked for.
        unsafe { libc::sigtimedwait(&self.0, ptr::null_mut(), &libc::timespec { tv_sec: 0, tv_nsec: 0 }) };
    }
}

/// A thread of this process, which may have ended.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ThreadId(libc::pid_t);

impl ThreadId {
    pub fn current() -> Self {
        Self(rustix::thread::gettid().as_raw_nonzero().get())
    }

    pub fn send(self, signal: c_int) {
        let arguments = [std::process::id() as c_int, self.0, signal].map(libc::c_long::from);
        // SAFETY: the call takes only numbers. Unlike `pthread_kill`, it merely fails for a thread that has ended.
        unsafe { libc::syscall(libc::SYS_tgkill, arguments[0], arguments[1], arguments[2]) };
    }
}

/// Memory on which this thread's handlers can run. It cannot leave the thread, which stops using it when it is dropped.
pub(super) struct HandlerStack {
    /// A guard of one granule, and then the stack.
    mapping: Mapping,
    _thread: PhantomData<*const ()>,
}

impl HandlerStack {
    const BYTES: usize = 4 * GRANULE;
    const DISABLED: libc::stack_t = libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };

    pub fn new() -> io::Result<Self> {
        let mapping = Mapping::reserve(GRANULE + Self::BYTES)?;
        mapping.commit(GRANULE..GRANULE + Self::BYTES)?;
        Ok(Self { mapping, _thread: PhantomData })
    }

    /// The size of the one that the thread has now, whoever gave it that. Zero, if it has none.
    pub fn present_bytes() -> usize {
        let present = Self::present();
        if present.ss_flags & libc::SS_DISABLE == 0 { present.ss_size } else { 0 }
    }

    pub fn install(&self) {
        let stack = libc::stack_t { ss_sp: self.start(), ss_flags: 0, ss_size: Self::BYTES };
        // SAFETY: `new` committed these bytes, nothing else uses them, and `drop` disables them before they go.
        unsafe { libc::sigaltstack(&stack, ptr::null_mut()) };
    }

    fn present() -> libc::stack_t {
        let mut present = Self::DISABLED;
        // SAFETY: without a new stack, the call only writes `present`.
        unsafe { libc::sigaltstack(ptr::null(), &mut present) };
        present
    }

    fn start(&self) -> *mut libc::c_void {
        self.mapping.base().wrapping_add(GRANULE).cast()
    }
}

impl Drop for HandlerStack {
    fn drop(&mut self) {
        if Self::present().ss_sp == self.start() {
            // SAFETY: a disabled stack names no memory.
            unsafe { libc::sigaltstack(&Self::DISABLED, ptr::null_mut()) };
        }
    }
}

/// The kernel rounds this up to its own tick.
const PERIOD: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 1_000_000 };

/// Short, so that even a thread with little to do can meet a tick.
const FIRST_PERIOD: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 50_000 };

thread_local! {
    // It has no destructor and needs no initializing, so a signal handler may read it.
    static PROBE: AtomicPtr<Probe> = const { AtomicPtr::new(ptr::null_mut()) };
}

/// Sends `SIGPROF` to the thread that started it, and lends that thread's handler a probe. Holding a pointer, it
/// cannot leave the thread.
pub(in crate::sys) struct Timer {
    id: libc::timer_t,
    _probe: Rc<Probe>,
}

impl Timer {
    pub fn start(make_probe: impl FnOnce() -> Rc<Probe>) -> io::Result<Self> {
        if !PROBE.with(|lent| lent.load(SeqCst)).is_null() {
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
        let probe = make_probe();
        PROBE.with(|lent| lent.store(Rc::as_ptr(&probe).cast_mut(), SeqCst));
        let this = Self { id, _probe: probe };
        let schedule = libc::itimerspec { it_interval: PERIOD, it_value: FIRST_PERIOD };
        // SAFETY: the timer was just made, and the call only reads `schedule`.
        check(unsafe { libc::timer_settime(id, 0, &schedule, ptr::null_mut()) })?;
        Ok(this)
    }

    /// For the handler of `SIGPROF`. It does nothing on a thread that has no timer.
    pub(super) fn take_sample(interrupted: &Interrupted<'_>) {
        // SAFETY: a timer holds the probe that it has lent. It takes the pointer back before it lets go, and does so on
        // this thread, so not during this call. Until then only this handler uses the probe, and the signal is blocked
        // while it runs.
        if let Some(probe) = unsafe { PROBE.with(|lent| lent.load(SeqCst)).as_ref() } {
            probe.take_sample(interrupted);
        }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        PROBE.with(|lent| lent.store(ptr::null_mut(), SeqCst));
        compiler_fence(SeqCst);
        // SAFETY: `start` made the timer, and only this deletes it.
        unsafe { libc::timer_delete(self.id) };
    }
}
