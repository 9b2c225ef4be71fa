//! What signals have for each thread: the stack of its handlers, and a timer that sends to it.

use super::Interrupted;
use crate::sys::memory::{GRANULE, Mapping};
use crate::sys::sampling::Probe;
use crate::sys::system::Ticker;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicPtr, compiler_fence};
use std::{io, ptr};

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

thread_local! {
    // It has no destructor and needs no initializing, so a signal handler may read it.
    static PROBE: AtomicPtr<Probe> = const { AtomicPtr::new(ptr::null_mut()) };
}

/// Sends `SIGPROF` to the thread that started it, and lends that thread's handler a probe. Holding a pointer, it
/// cannot leave the thread.
pub(super) struct Timer {
    ticker: Option<Ticker>,
    _probe: Rc<Probe>,
}

impl Timer {
    pub fn start(make_probe: impl FnOnce() -> Rc<Probe>) -> io::Result<Self> {
        if !PROBE.with(|lent| lent.load(SeqCst)).is_null() {
            return Err(io::Error::other("this thread already has a sampler"));
        }
        let probe = make_probe();
        PROBE.with(|lent| lent.store(Rc::as_ptr(&probe).cast_mut(), SeqCst));
        let mut this = Self { ticker: None, _probe: probe };
        this.ticker = Some(Ticker::start()?);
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
    }
}
