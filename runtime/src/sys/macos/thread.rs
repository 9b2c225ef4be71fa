//! A thread as signals see it: its address, its clock and timer, and the registers that the kernel saves for a handler.

use crate::sys::processor::SavedRegisters;
use libc::c_int;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{io, mem, thread};

/// A thread of this process, which may have ended.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::sys) struct ThreadId(libc::pthread_t);

impl ThreadId {
    pub fn current() -> Self {
        // SAFETY: the call has no conditions.
        Self(unsafe { libc::pthread_self() })
    }

    pub fn send(self, signal: c_int) {
        // SAFETY: the library looks the thread up among those that exist, and gives `ESRCH` for one that has ended.
        unsafe { libc::pthread_kill(self.0, signal) };
    }
}

/// The processor time of one thread, which any thread can read.
#[derive(Clone, Copy)]
pub(in crate::sys) struct ThreadClock(libc::mach_port_t);

impl ThreadClock {
    pub fn current() -> Self {
        // SAFETY: the calling thread exists.
        Self(unsafe { libc::pthread_mach_thread_np(libc::pthread_self()) })
    }

    /// Zero, once the thread has ended.
    pub fn read(self) -> Duration {
        let mut count = libc::THREAD_BASIC_INFO_COUNT;
        // SAFETY: the structure is integers, of which the call writes at most `count`. It fails for a port that is gone.
        let info = unsafe {
            let mut info: libc::thread_basic_info = mem::zeroed();
            libc::thread_info(self.0, libc::THREAD_BASIC_INFO as _, (&raw mut info).cast(), &mut count);
            info
        };
        let duration = |time: libc::time_value_t| Duration::new(time.seconds as u64, 1000 * time.microseconds as u32);
        duration(info.user_time) + duration(info.system_time)
    }
}

const PERIOD: Duration = Duration::from_millis(1);

/// The least time between two signals of a [`Ticker`].
pub(in crate::sys) fn shortest_tick() -> Duration {
    PERIOD
}

/// Sends `SIGPROF` to the thread that started it, each time that the thread has used some more of the processor. The
/// system has no such timer, so another thread looks at the clock.
pub(in crate::sys) struct Ticker {
    _running: Sender<()>,
}

impl Ticker {
    pub fn start() -> io::Result<Self> {
        let (sampled, clock) = (ThreadId::current(), ThreadClock::current());
        let (running, stop) = mpsc::channel();
        thread::Builder::new().name("wager-ticks".into()).spawn(move || {
            crate::sys::leave_signals_to_the_host();
            let mut last = clock.read();
            while stop.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) {
                // The handler's own time must not earn a waiting thread the next signal.
                if clock.read() >= last + PERIOD / 2 {
                    last = clock.read();
                    sampled.send(libc::SIGPROF);
                }
            }
        })?;
        Ok(Self { _running: running })
    }
}

/// Those that few programs have a use for. There are no real-time signals.
pub(in crate::sys) fn spare_signals() -> impl Iterator<Item = c_int> {
    [libc::SIGEMT, libc::SIGUSR2].into_iter()
}

/// Nothing, since the kernel describes a fault's signal alike whether a process sent it or an instruction raised it.
pub(in crate::sys) fn was_sent(_: &libc::siginfo_t) -> Option<bool> {
    None
}

/// # Safety
/// The system has passed `context` to the handler that is running.
#[cfg(target_arch = "x86_64")]
pub(in crate::sys) unsafe fn saved_registers(context: &mut libc::ucontext_t) -> SavedRegisters<'_> {
    // SAFETY: the pointer leads to state that lasts as the context does.
    let libc::__darwin_mcontext64 { __es: exception, __ss: it, __fs: floats, .. } = unsafe { &mut *context.uc_mcontext };
    let integers = [
        it.__rsi, it.__rdi, it.__rax, it.__rbx, it.__rcx, it.__rdx, it.__r8, it.__r9, it.__r10, it.__r11, it.__r12,
        it.__r13, it.__r14, it.__r15,
    ];
    let places = [&mut it.__rip, &mut it.__rsp, &mut it.__rbp];
    SavedRegisters::new(places, integers, exception.__trapno.into(), Some(&mut floats.__fpu_mxcsr))
}

/// # Safety
/// The system has passed `context` to the handler that is running.
#[cfg(target_arch = "aarch64")]
pub(in crate::sys) unsafe fn saved_registers(context: &mut libc::ucontext_t) -> SavedRegisters<'_> {
    // SAFETY: the pointer leads to state that lasts as the context does.
    let it = unsafe { &mut (*context.uc_mcontext).__ss };
    let (link, integers) = (it.__lr, it.__x);
    SavedRegisters { pc: &mut it.__pc, stack_pointer: &mut it.__sp, frame_pointer: &mut it.__fp, link, integers }
}
