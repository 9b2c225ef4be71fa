//! The thread's floating-point mode, which is the register MXCSR. Wasm's results need the standard one: round to
//! nearest, keep subnormal numbers, and raise no signal. Nothing here uses the x87 unit, which has a mode of its own.

use super::instructions::Mxcsr;
use std::sync::LazyLock;

/// A mode other than the standard one.
#[derive(Clone, Copy)]
pub(crate) struct FloatMode(Mxcsr);

/// The quickest way to find out, between host and guest, whether the mode must be switched.
#[derive(Clone, Copy)]
pub(crate) enum FloatCheck {
    ReadRegister,
    /// Reading takes AMD's processors as long as a whole host call. Intel's can be slow on subnormal numbers instead.
    ///
    /// A sum does not show whether exceptions are masked, so whoever checks this way must handle the signal of one.
    Add,
}

impl FloatCheck {
    pub fn quickest() -> Self {
        static IS_AMD: LazyLock<bool> = LazyLock::new(|| std::arch::x86_64::__cpuid(0).ebx.to_le_bytes() == *b"Auth");
        if *IS_AMD { Self::Add } else { Self::ReadRegister }
    }

    /// Whether the thread's mode gives the standard results.
    #[inline(always)]
    pub fn is_standard(self) -> bool {
        match self {
            Self::ReadRegister => Mxcsr::read().is_none(),
            Self::Add => Mxcsr::adds_in_standard_way(),
        }
    }
}

impl FloatMode {
    /// As [`Self::make_standard`], for the register of a thread that a signal has interrupted.
    pub(in crate::sys) fn make_saved_standard(register: &mut u32) -> Option<Self> {
        Mxcsr::of(std::mem::replace(register, Mxcsr::STANDARD)).map(Self)
    }

    /// Switches to the standard mode, and gives the one that the thread was in if that was another.
    #[inline(always)]
    pub fn make_standard() -> Option<Self> {
        let other = Mxcsr::read()?;
        Mxcsr::write(None);
        Some(Self(other))
    }

    #[inline(always)]
    pub fn restore(self) {
        Mxcsr::write(Some(self.0));
    }
}
