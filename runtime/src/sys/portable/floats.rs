//! The thread's floating-point mode, through the C library. Wasm's results need the standard one.
//!
//! The library's description of a mode is opaque, so there is no telling whether it is the standard one. It is switched
//! at every crossing between host and guest.

use std::ffi::c_int;
use std::mem::MaybeUninit;

/// Room for any system's `fenv_t`.
type Environment = MaybeUninit<[u64; 32]>;

unsafe extern "C" {
    fn fegetenv(environment: *mut Environment) -> c_int;
    fn fesetenv(environment: *const Environment) -> c_int;
}

/// Does what `fesetenv(FE_DFL_ENV)` does in C, where that is a macro.
fn reset() {
    cfg_select! {
        windows => {
            unsafe extern "C" {
                fn _fpreset();
            }
            // SAFETY: the call has no conditions.
            unsafe { _fpreset() };
        }
        target_os = "linux" => {
            // SAFETY: glibc and musl both have this pointer stand for the default.
            unsafe { fesetenv(usize::MAX as *const _) };
        }
        _ => {
            unsafe extern "C" {
                #[cfg_attr(target_vendor = "apple", link_name = "_FE_DFL_ENV")]
                #[cfg_attr(any(target_os = "illumos", target_os = "solaris"), link_name = "__fenv_dfl_env")]
                static __fe_dfl_env: u8;
            }
            // SAFETY: the symbol is the library's default environment.
            unsafe { fesetenv((&raw const __fe_dfl_env).cast()) };
        }
    }
}

/// A mode that the thread was in.
#[derive(Clone, Copy)]
pub(crate) struct FloatMode(Environment);

#[derive(Clone, Copy)]
pub(crate) struct FloatCheck;

impl FloatCheck {
    pub fn quickest() -> Self {
        Self
    }

    /// Whether the thread's mode is known to give the standard results.
    pub fn is_standard(self) -> bool {
        false
    }
}

impl FloatMode {
    /// Switches to the standard mode, and gives the one that the thread was in.
    pub fn make_standard() -> Option<Self> {
        let mut before = Environment::uninit();
        // SAFETY: the call writes an environment, for which there is room.
        let is_saved = unsafe { fegetenv(&mut before) } == 0;
        reset();
        is_saved.then_some(Self(before))
    }

    pub fn restore(self) {
        // SAFETY: `fegetenv` has written this environment.
        unsafe { fesetenv(&self.0) };
    }
}
