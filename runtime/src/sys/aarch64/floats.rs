//! The thread's floating-point mode, which is the register FPCR. Wasm's results need the standard one, in which no bit
//! is set: round to nearest, keep subnormal numbers, pass a NaN's payload on, and raise no signal.

use super::instructions::Fpcr;

/// A mode other than the standard one.
#[derive(Clone, Copy)]
pub(crate) struct FloatMode(Fpcr);

/// How to find out, between host and guest, whether the mode must be switched. Reading the register is quick.
#[derive(Clone, Copy)]
pub(crate) struct FloatCheck;

impl FloatCheck {
    pub fn quickest() -> Self {
        Self
    }

    #[inline(always)]
    pub fn is_standard(self) -> bool {
        Fpcr::read().is_none()
    }
}

impl FloatMode {
    /// Switches to the standard mode, and gives the one that the thread was in if that was another.
    #[inline(always)]
    pub fn make_standard() -> Option<Self> {
        let other = Fpcr::read()?;
        Fpcr::write(None);
        Some(Self(other))
    }

    #[inline(always)]
    pub fn restore(self) {
        Fpcr::write(Some(self.0));
    }
}
