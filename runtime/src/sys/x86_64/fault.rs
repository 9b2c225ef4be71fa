//! The registers of a thread that a signal has interrupted.

use super::{FrameLink, Landing};
use libc::{REG_R8, REG_RBP, REG_RIP, REG_RSI, REG_RSP, REG_TRAPNO};

/// Plain data, until the system resumes the thread from it.
pub(in crate::sys) struct SavedRegisters<'a>(pub &'a mut libc::mcontext_t);

impl SavedRegisters<'_> {
    pub fn pc(&self) -> usize {
        self.0.gregs[REG_RIP as usize] as usize
    }

    pub fn stack_pointer(&self) -> usize {
        self.0.gregs[REG_RSP as usize] as usize
    }

    pub fn frame_pointer(&self) -> *const FrameLink {
        self.0.gregs[REG_RBP as usize] as *const FrameLink
    }

    pub fn integers(&self) -> impl Iterator<Item = usize> {
        [REG_RSI].into_iter().chain(REG_R8..REG_RSP).map(|register| self.0.gregs[register as usize] as usize)
    }

    /// Whether the fault is an exception of vector arithmetic that is not masked.
    pub fn is_float_exception(&self) -> bool {
        const SIMD_EXCEPTION: i64 = 19;
        self.0.gregs[REG_TRAPNO as usize] == SIMD_EXCEPTION
    }

    pub fn set(&mut self, landing: Landing) {
        for (register, value) in
            [(REG_RIP, landing.pc), (REG_RSP, landing.stack_pointer), (REG_RBP, landing.frame_pointer)]
        {
            self.0.gregs[register as usize] = value as i64;
        }
    }
}
