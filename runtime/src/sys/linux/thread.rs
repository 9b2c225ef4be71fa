//! A thread as signals see it: its address, its clock and timer, and the registers that the kernel saves for a handler.

use crate::sys::processor::SavedRegisters;
use libc::c_int;
use std::time::Duration;
use std::{io, mem, ptr};

/// A thread of this process, which may have ended.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::sys) struct ThreadId(libc::pid_t);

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

/// The processor time of one thread, which any thread can read.
#[derive(Clone, Copy)]
pub(in crate::sys) struct ThreadClock(libc::clockid_t);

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

/// The kernel rounds this up to its own tick.
const PERIOD: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 1_000_000 };

/// Short, so that even a thread with little to do can meet a tick.
const FIRST_PERIOD: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 50_000 };

/// The least time between two signals of a [`Ticker`].
pub(in crate::sys) fn shortest_tick() -> Duration {
    rustix::time::clock_getres(rustix::time::ClockId::MonotonicCoarse).try_into().unwrap_or_default()
}

/// Sends `SIGPROF` to the thread that started it, each time that the thread has used some more of the processor.
pub(in crate::sys) struct Ticker(libc::timer_t);

impl Ticker {
    pub fn start() -> io::Result<Self> {
        let check = |status| if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) };
        // SAFETY: a `sigevent` is integers and raw pointers, so zeros are a valid one.
        let mut event: libc::sigevent = unsafe { mem::zeroed() };
        event.sigev_notify = libc::SIGEV_THREAD_ID;
        event.sigev_signo = libc::SIGPROF;
        event.sigev_notify_thread_id = ThreadId::current().0;
        let mut id = ptr::null_mut();
        // SAFETY: the call reads `event`, which asks for a signal and names no function, and writes `id`.
        check(unsafe { libc::timer_create(libc::CLOCK_THREAD_CPUTIME_ID, &mut event, &mut id) })?;
        let this = Self(id);
        let schedule = libc::itimerspec { it_interval: PERIOD, it_value: FIRST_PERIOD };
        // SAFETY: the timer was just made, and the call only reads `schedule`.
        check(unsafe { libc::timer_settime(id, 0, &schedule, ptr::null_mut()) })?;
        Ok(this)
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        // SAFETY: `start` made the timer, and only this deletes it.
        unsafe { libc::timer_delete(self.0) };
    }
}

/// Those that have no meaning of their own, the least used first.
pub(in crate::sys) fn spare_signals() -> impl Iterator<Item = c_int> {
    (libc::SIGRTMIN()..libc::SIGRTMAX()).rev()
}

/// Whether a process sent the signal. If not, an instruction raised it.
pub(in crate::sys) fn was_sent(info: &libc::siginfo_t) -> Option<bool> {
    Some(info.si_code <= 0)
}

/// # Safety
/// The system has passed `context` to the handler that is running.
#[cfg(target_arch = "x86_64")]
pub(in crate::sys) unsafe fn saved_registers(context: &mut libc::ucontext_t) -> SavedRegisters<'_> {
    let libc::mcontext_t { gregs, fpregs, .. } = &mut context.uc_mcontext;
    // SAFETY: both are integers of 64 bits. The pointer is null, or leads to state that lasts as the context does.
    let (all, floats) = unsafe { (&mut *ptr::from_mut(gregs).cast::<[u64; 23]>(), fpregs.as_mut()) };
    // In the order of `REG_R8` and its kin.
    let [r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip, _, _, _, trap, ..] = all;
    let integers = [rsi, rdi, rax, rbx, rcx, rdx, r8, r9, r10, r11, r12, r13, r14, r15].map(|register| *register);
    SavedRegisters::new([rip, rsp, rbp], integers, *trap, floats.map(|floats| &mut floats.mxcsr))
}

/// # Safety
/// The system has passed `context` to the handler that is running.
#[cfg(target_arch = "aarch64")]
pub(in crate::sys) unsafe fn saved_registers(context: &mut libc::ucontext_t) -> SavedRegisters<'_> {
    let libc::mcontext_t { regs: [integers @ .., frame_pointer, link], sp, pc, .. } = &mut context.uc_mcontext;
    SavedRegisters { pc, stack_pointer: sp, frame_pointer, link: *link, integers: *integers }
}
