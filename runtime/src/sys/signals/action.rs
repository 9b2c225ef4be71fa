//! What a signal does in this process, and the entry of every handler that this crate installs.
//!
//! A handler interrupts its thread anywhere, so it must take no lock and allocate nothing. No type can say that. So
//! [`Handler`] is a closed list, each of whose members keeps to it, and an [`Action`] runs either one of them or a
//! handler that the host had installed for the same signal.

use super::{FAULTS, SignalSet, SignalStack, Timer, faults, writes};
use crate::sys::processor::{MAX_LINKING_BYTES, SavedRegisters};
use crate::sys::{FloatMode, FrameLink, Landing, system};
use libc::{c_int, c_void, siginfo_t};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::{io, mem, ptr};

/// Takes the thread that has faulted and the address that it touched, and says whether it has dealt with the fault.
pub(crate) type FaultHandler = unsafe fn(Interrupted<'_>, usize) -> bool;

static FAULT_HANDLER: OnceLock<FaultHandler> = OnceLock::new();

/// Makes this thread's faults reach `handler`, and those that it declines reach the host's. What this gives must be
/// kept for as long as the thread may fault. The process has one such handler, which is the first that was given.
///
/// # Safety
/// `handler` is sound to call in the signal handler of any thread that has just faulted, wherever that was.
pub(crate) unsafe fn catch_faults(handler: FaultHandler) -> io::Result<Option<SignalStack>> {
    FAULT_HANDLER.get_or_init(|| handler);
    faults::prepare_thread()
}

#[derive(Clone, Copy)]
pub(super) enum Handler {
    Fault,
    Sample,
    FailedWrite,
    /// Does nothing, so the signal only interrupts a system call.
    Wakeup,
}

impl Handler {
    /// Its address, and the flag for its signature.
    fn entry(self) -> (usize, c_int) {
        match self {
            Self::Fault => (on_fault as *const () as usize, libc::SA_SIGINFO),
            Self::Sample => (on_sample as *const () as usize, libc::SA_SIGINFO),
            Self::FailedWrite => (on_failed_write as *const () as usize, 0),
            Self::Wakeup => (on_wakeup as *const () as usize, 0),
        }
    }
}

/// # Safety
/// The arguments are those that the system passes to a handler with `SA_SIGINFO`.
unsafe extern "C" fn on_fault(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    faults::handle(Delivery { signal, info, context });
}

/// # Safety
/// As for [`on_fault`].
unsafe extern "C" fn on_sample(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    Timer::take_sample(&Delivery { signal, info, context }.interrupted());
}

extern "C" fn on_failed_write(signal: c_int) {
    writes::handle(signal);
}

extern "C" fn on_wakeup(_: c_int) {}

/// What one signal is to do. Its handler always has the signature that its flags say.
///
/// All methods are safe to call in a signal handler.
#[derive(Clone, Copy)]
pub(super) struct Action {
    signal: c_int,
    raw: libc::sigaction,
}

impl Action {
    pub fn default_for(signal: c_int) -> Self {
        // SAFETY: a `sigaction` is integers and an optional function. Zeros are `SIG_DFL` with no flags and no mask.
        Self { signal, raw: unsafe { mem::zeroed() } }
    }

    pub fn present(signal: c_int) -> Self {
        let mut this = Self::default_for(signal);
        // SAFETY: without a new action, the call only writes the old one.
        unsafe { libc::sigaction(signal, ptr::null(), &mut this.raw) };
        this
    }

    /// Runs `handler` on the thread's signal stack. Of `flags`, only `SA_RESTART` and `SA_NODEFER` count.
    pub fn new(signal: c_int, handler: Handler, flags: c_int) -> Self {
        let (address, signature) = handler.entry();
        let mut this = Self::default_for(signal);
        this.raw.sa_sigaction = address;
        this.raw.sa_flags = signature | libc::SA_ONSTACK | flags & (libc::SA_RESTART | libc::SA_NODEFER);
        this
    }

    /// Blocks these signals while the handler runs.
    pub fn blocking(mut self, signals: SignalSet) -> Self {
        self.raw.sa_mask = signals.0;
        self
    }

    /// Says whether the system took it.
    pub fn install(&self) -> bool {
        // SAFETY: the handler is none, a `Handler`, or one that the host had installed for this signal with these flags.
        unsafe { libc::sigaction(self.signal, &self.raw, ptr::null_mut()) == 0 }
    }

    pub fn is_default(&self) -> bool {
        self.raw.sa_sigaction == libc::SIG_DFL
    }

    pub fn is_ignored(&self) -> bool {
        self.raw.sa_sigaction == libc::SIG_IGN
    }

    pub fn runs(&self, handler: Handler) -> bool {
        self.raw.sa_sigaction == handler.entry().0
    }

    /// Whether `handler` can take its place without displacing another.
    pub fn is_free_for(&self, handler: Handler) -> bool {
        self.is_default() || self.is_ignored() || self.runs(handler)
    }

    pub fn has_same_handler(&self, other: &Self) -> bool {
        self.raw.sa_sigaction == other.raw.sa_sigaction
    }

    pub fn has_flag(&self, flag: c_int) -> bool {
        self.raw.sa_flags & flag != 0
    }

    pub fn blocked(&self) -> SignalSet {
        SignalSet(self.raw.sa_mask)
    }
}

/// One signal's [`Action`], in a form that handlers on several threads can read and change.
pub(super) struct SharedAction {
    pub signal: c_int,
    /// With [`Self::TAKES_INFO`], so that no race pairs a handler with the signature of another.
    handler: AtomicUsize,
    flags: AtomicI32,
    /// A bit for each blocked signal.
    mask: AtomicU64,
}

impl SharedAction {
    /// Stands for `SA_SIGINFO`. No address of a program has this bit.
    const TAKES_INFO: usize = 1 << (usize::BITS - 1);

    pub const fn new(signal: c_int) -> Self {
        Self { signal, handler: AtomicUsize::new(libc::SIG_DFL), flags: AtomicI32::new(0), mask: AtomicU64::new(0) }
    }

    pub fn get(&self) -> Action {
        let mut action = Action::default_for(self.signal);
        let handler = self.handler.load(SeqCst);
        let signature = if handler & Self::TAKES_INFO == 0 { 0 } else { libc::SA_SIGINFO };
        action.raw.sa_sigaction = handler & !Self::TAKES_INFO;
        action.raw.sa_flags = self.flags.load(SeqCst) & !libc::SA_SIGINFO | signature;
        let mask = self.mask.load(SeqCst);
        let blocked = (0..u64::BITS).filter(|bit| mask >> bit & 1 == 1).map(|bit| bit as c_int + 1);
        action.blocking(blocked.fold(SignalSet::of(&[]), SignalSet::with))
    }

    pub fn set(&self, action: &Action) {
        assert_eq!(action.signal, self.signal);
        let blocked =
            (0..8 * size_of::<libc::sigset_t>().min(8)).filter(|&bit| action.blocked().contains(bit as c_int + 1));
        self.mask.store(blocked.map(|bit| 1 << bit).sum(), SeqCst);
        self.flags.store(action.raw.sa_flags, SeqCst);
        let signature = if action.has_flag(libc::SA_SIGINFO) { Self::TAKES_INFO } else { 0 };
        self.handler.store(action.raw.sa_sigaction | signature, SeqCst);
    }

    /// Does what `SA_RESETHAND` asks for.
    pub fn reset_handler(&self) {
        self.handler.store(libc::SIG_DFL, SeqCst);
    }
}

/// A signal that this thread is handling. Only a handler's entry makes one, so the pointers are the system's.
pub(super) struct Delivery {
    signal: c_int,
    info: *mut siginfo_t,
    context: *mut c_void,
}

impl Delivery {
    pub fn signal(&self) -> c_int {
        self.signal
    }

    /// Whether a process sent it, if the system tells. If not, an instruction raised it.
    pub fn was_sent(&self) -> Option<bool> {
        // SAFETY: `info` is valid until the handler returns.
        system::was_sent(unsafe { &*self.info })
    }

    fn interrupted(&mut self) -> Interrupted<'_> {
        // SAFETY: `context` is a `ucontext_t` until the handler returns, and `&mut self` borrows it exclusively.
        Interrupted(unsafe { system::saved_registers(&mut *self.context.cast()) })
    }

    /// Says whether this is a fault, and the handler that [`catch_faults`] was given has dealt with it.
    pub fn offer_as_fault(&mut self) -> bool {
        let is_fault = FAULTS.contains(&self.signal) && self.was_sent() != Some(true);
        let Some(handler) = FAULT_HANDLER.get().filter(|_| is_fault) else { return false };
        // SAFETY: `info` is valid, and has an address for every fault.
        let address = unsafe { (*self.info).si_addr() } as usize;
        // SAFETY: this thread has just faulted, which is all that `catch_faults` lets the handler ask for.
        unsafe { handler(self.interrupted(), address) }
    }

    /// Calls the handler of another action for this signal, if it has one.
    pub fn pass_to(&mut self, action: &Action) {
        type WithInfo = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
        type Plain = unsafe extern "C" fn(c_int);
        if action.signal != self.signal || action.is_default() || action.is_ignored() {
            return;
        }
        let handler = action.raw.sa_sigaction;
        // SAFETY: the handler is a function for this signal, of the type that its flags say. It gets what the system
        // would have given it.
        unsafe {
            if action.has_flag(libc::SA_SIGINFO) {
                mem::transmute::<usize, WithInfo>(handler)(self.signal, self.info, self.context);
            } else {
                mem::transmute::<usize, Plain>(handler)(self.signal);
            }
        }
    }
}

/// The thread that a signal has interrupted, as its handler sees it.
pub(crate) struct Interrupted<'a>(SavedRegisters<'a>);

impl Interrupted<'_> {
    pub fn pc(&self) -> usize {
        *self.0.pc as usize
    }

    pub fn stack_pointer(&self) -> usize {
        *self.0.stack_pointer as usize
    }

    pub fn frame_pointer(&self) -> *const FrameLink {
        *self.0.frame_pointer as *const FrameLink
    }

    /// The integer registers, that of a C function's second argument first.
    pub fn registers(&self) -> impl Iterator<Item = usize> {
        self.0.integers().map(|register| register as usize)
    }

    /// Where a function that has only just been called returns to. `read` gives a word of the stack.
    pub fn return_address(&self, read: impl Fn(usize) -> Option<usize>) -> Option<usize> {
        self.0.return_address(read)
    }

    /// Whether generated code has no frame of its own just now, so that [`Self::return_address`] is its caller's.
    pub fn is_frameless(&self, read: impl Fn(usize) -> Option<usize>) -> bool {
        self.0.is_frameless(read)
    }

    /// Whether the function that starts here may have saved its caller's frame pointer, but not yet set its own.
    pub fn may_be_linking(&self, start: usize) -> bool {
        self.pc() - start <= MAX_LINKING_BYTES
    }

    pub fn is_float_exception(&self) -> bool {
        self.0.is_float_exception()
    }

    /// Makes the thread go on in the standard floating-point mode, and gives the one that it was in if that was another.
    pub fn make_floats_standard(&mut self) -> Option<FloatMode> {
        self.0.make_floats_standard()
    }

    /// Makes the thread go on at the landing when the handler returns.
    ///
    /// # Safety
    /// The landing is that of a live frame of this thread, and no frame that it skips has anything to drop.
    pub unsafe fn redirect(&mut self, landing: Landing) {
        *self.0.pc = landing.pc as u64;
        *self.0.stack_pointer = landing.stack_pointer as u64;
        *self.0.frame_pointer = landing.frame_pointer as u64;
    }
}

/// Sends the signal to this thread.
pub(super) fn raise(signal: c_int) {
    // SAFETY: the call takes only a number, and a handler may make it.
    unsafe { libc::raise(signal) };
}
