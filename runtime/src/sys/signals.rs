//! Turns faults in Wasm code into traps, and passes every other fault to the handler that was there before.

use super::Interrupted;
use super::memory::{GRANULE, Mapping};
use libc::{c_int, c_void, siginfo_t};
use std::io;
use std::sync::OnceLock;

const SIGNALS: [c_int; 4] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE];

static PREVIOUS: [OnceLock<libc::sigaction>; SIGNALS.len()] = [const { OnceLock::new() }; SIGNALS.len()];

/// # Safety
/// `new`, if any, names a function of the kind that its flags say.
pub(super) unsafe fn exchange_action(signal: c_int, new: Option<&libc::sigaction>) -> libc::sigaction {
    // SAFETY: zeros are a valid `sigaction`. The call can fail only for an invalid signal or pointer.
    unsafe {
        let mut old = std::mem::zeroed();
        libc::sigaction(signal, new.map_or(std::ptr::null(), std::ptr::from_ref), &mut old);
        old
    }
}

pub(crate) fn install_fault_handler() {
    static INSTALLED: std::sync::Once = std::sync::Once::new();
    INSTALLED.call_once(|| {
        for (signal, previous) in SIGNALS.into_iter().zip(&PREVIOUS) {
            // SAFETY: zeros are a valid `sigaction`, and `on_signal` has the signature that `SA_SIGINFO` asks for.
            unsafe {
                previous.get_or_init(|| exchange_action(signal, None));
                let mut action: libc::sigaction = std::mem::zeroed();
                action.sa_sigaction = on_signal as *const () as usize;
                action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_NODEFER;
                // The signal stack may have no room for a sample on top of a fault.
                libc::sigaddset(&mut action.sa_mask, libc::SIGPROF);
                exchange_action(signal, Some(&action));
            }
        }
    });
}

unsafe extern "C" fn on_signal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the system passes valid pointers, and a previous handler has the signature that its flags say.
    unsafe {
        let was_sent = (*info).si_code <= 0;
        if !was_sent && crate::exec::on_fault(Interrupted(&mut *context.cast()), (*info).si_addr() as usize) {
            return;
        }
        let index = SIGNALS.iter().position(|&known| known == signal);
        let Some(previous) = index.and_then(|index| PREVIOUS[index].get()) else { return };
        match previous.sa_sigaction {
            libc::SIG_IGN if was_sent => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                // A fault happens again on return, and then meets the default action.
                exchange_action(signal, Some(previous));
                if was_sent {
                    libc::raise(signal);
                }
            }
            handler if previous.sa_flags & libc::SA_SIGINFO != 0 => {
                std::mem::transmute::<usize, extern "C" fn(c_int, *mut siginfo_t, *mut c_void)>(handler)(
                    signal, info, context,
                );
            }
            handler => std::mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal),
        }
    }
}

/// The stack that this thread's signal handlers run on, since a stack overflow leaves no room on the other.
pub(crate) struct SignalStack(Mapping);

const SIGNAL_STACK_BYTES: usize = 2 * GRANULE;

fn exchange_signal_stack(new: Option<&libc::stack_t>) -> libc::stack_t {
    let mut old = libc::stack_t { ss_sp: std::ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: `new` is disabled, or a mapping that `SignalStack` keeps until it has disabled it.
    unsafe { libc::sigaltstack(new.map_or(std::ptr::null(), std::ptr::from_ref), &mut old) };
    old
}

impl SignalStack {
    /// Gives nothing if the thread already has one.
    pub fn install() -> io::Result<Option<Self>> {
        if exchange_signal_stack(None).ss_flags & libc::SS_DISABLE == 0 {
            return Ok(None);
        }
        let this = Self(Mapping::reserve(GRANULE + SIGNAL_STACK_BYTES)?);
        this.0.commit(GRANULE..GRANULE + SIGNAL_STACK_BYTES)?;
        exchange_signal_stack(Some(&libc::stack_t { ss_sp: this.start(), ss_flags: 0, ss_size: SIGNAL_STACK_BYTES }));
        Ok(Some(this))
    }

    fn start(&self) -> *mut c_void {
        self.0.base().wrapping_add(GRANULE).cast()
    }
}

impl Drop for SignalStack {
    fn drop(&mut self) {
        if exchange_signal_stack(None).ss_sp == self.start() {
            exchange_signal_stack(Some(&libc::stack_t {
                ss_sp: std::ptr::null_mut(),
                ss_flags: libc::SS_DISABLE,
                ss_size: 0,
            }));
        }
    }
}
