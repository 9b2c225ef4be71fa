//! Turns faults in Wasm code into traps, and passes every other fault to the handler that was there before.

use super::signal_mask::{FAULTS, SignalSet};
use super::{Interrupted, SignalStack};
use libc::{c_int, c_void, siginfo_t};
use std::sync::Once;
use std::sync::atomic::{AtomicI32, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::{io, mem, ptr};

/// The action that a signal would have without Wager. It is atomic because handlers change it.
struct Previous {
    handler: AtomicUsize,
    flags: AtomicI32,
    /// A bit for each signal that is blocked while the handler runs.
    mask: AtomicU64,
}

static PREVIOUS: [Previous; FAULTS.len()] =
    [const { Previous { handler: AtomicUsize::new(0), flags: AtomicI32::new(0), mask: AtomicU64::new(0) } }; _];

/// # Safety
/// `new`, if any, names a function of the kind that its flags say.
pub(super) unsafe fn exchange_action(signal: c_int, new: Option<&libc::sigaction>) -> libc::sigaction {
    // SAFETY: zeros are a valid `sigaction`. The call can fail only for an invalid signal or pointer.
    unsafe {
        let mut old = mem::zeroed();
        libc::sigaction(signal, new.map_or(ptr::null(), ptr::from_ref), &mut old);
        old
    }
}

fn present_action(signal: c_int) -> libc::sigaction {
    // SAFETY: no action is installed.
    unsafe { exchange_action(signal, None) }
}

/// Makes this thread's faults reach the handler. What this gives must be kept while the thread runs Wasm.
pub(crate) fn prepare_for_faults() -> io::Result<Option<SignalStack>> {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| FAULTS.into_iter().zip(&PREVIOUS).for_each(|(signal, previous)| install(signal, previous)));
    SignalSet::of(&FAULTS).unblock();
    SignalStack::ensure()
}

fn install(signal: c_int, previous: &Previous) {
    let mut action = present_action(signal);
    previous.set(&action);
    // An ignored signal that is sent interrupts no system call.
    let restarts = if action.sa_sigaction == libc::SIG_IGN { libc::SA_RESTART } else { action.sa_flags };
    action.sa_sigaction = on_signal as *const () as usize;
    action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_NODEFER | restarts & libc::SA_RESTART;
    // The signal stack may have no room for a sample on top of a fault.
    action.sa_mask = SignalSet::of(&[libc::SIGPROF]).0;
    // SAFETY: `on_signal` has the signature that `SA_SIGINFO` asks for.
    unsafe { exchange_action(signal, Some(&action)) };
}

unsafe extern "C" fn on_signal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the system passes valid pointers, which describe a fault of this thread's unless the signal was sent.
    unsafe {
        let was_sent = (*info).si_code <= 0;
        if !was_sent && crate::exec::on_fault(Interrupted(&mut *context.cast()), (*info).si_addr() as usize) {
            return;
        }
        if let Some(index) = FAULTS.iter().position(|&known| known == signal) {
            PREVIOUS[index].deliver(signal, was_sent, info, context);
        }
    }
}

impl Previous {
    fn set(&self, action: &libc::sigaction) {
        let blocked = (0..u64::BITS).filter(|&bit| SignalSet(action.sa_mask).contains(bit as c_int + 1));
        self.mask.store(blocked.map(|bit| 1 << bit).sum(), SeqCst);
        self.flags.store(action.sa_flags, SeqCst);
        self.handler.store(action.sa_sigaction, SeqCst);
    }

    /// Does what the system would have done with the signal.
    ///
    /// # Safety
    /// This runs in the signal's handler, and the pointers are those that it was given.
    unsafe fn deliver(&self, signal: c_int, was_sent: bool, info: *mut siginfo_t, context: *mut c_void) {
        let handler = self.handler.load(SeqCst);
        if handler == libc::SIG_IGN && was_sent {
            return;
        }
        if handler == libc::SIG_DFL || handler == libc::SIG_IGN {
            // SAFETY: the default action names no function. A fault happens again on return, and then meets it.
            unsafe {
                libc::signal(signal, libc::SIG_DFL);
                if was_sent {
                    libc::raise(signal);
                }
            }
            return;
        }
        let flags = self.flags.load(SeqCst);
        if flags & libc::SA_RESETHAND != 0 {
            self.handler.store(libc::SIG_DFL, SeqCst);
        }
        let mask = self.mask.load(SeqCst) | u64::from(flags & libc::SA_NODEFER == 0) << (signal - 1);
        let blocked = (0..u64::BITS).filter(|bit| mask >> bit & 1 == 1).map(|bit| bit as c_int + 1);
        // The return from this handler restores the thread's mask.
        blocked.fold(SignalSet::of(&[]), SignalSet::with).block();

        let before = present_action(signal);
        // SAFETY: the handler was installed for this signal, and has the signature that its flags say.
        unsafe {
            if flags & libc::SA_SIGINFO != 0 {
                mem::transmute::<usize, extern "C" fn(c_int, *mut siginfo_t, *mut c_void)>(handler)(
                    signal, info, context,
                );
            } else {
                mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal);
            }
        }
        // A handler that installs itself again, or the default action, means to replace only itself.
        let after = present_action(signal);
        if after.sa_sigaction != before.sa_sigaction {
            self.set(&after);
            // SAFETY: this action was installed a moment ago.
            unsafe { exchange_action(signal, Some(&before)) };
        }
    }
}
