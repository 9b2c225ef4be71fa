//! The x86-64 half of crossing between Rust and machine code.

mod fault;
mod patch;
mod stubs;

pub(crate) use fault::Interrupted;
pub(crate) use patch::*;
pub(crate) use stubs::*;

#[inline(always)]
pub(crate) fn stack_pointer() -> usize {
    let sp;
    // SAFETY: reading a register has no effect.
    unsafe { std::arch::asm!("mov {}, rsp", out(reg) sp, options(nomem, nostack, preserves_flags)) };
    sp
}

/// Keeps the compiler from turning the enclosing branch into a conditional move, which would leave the jump to the
/// next handler without the history that predicts it.
#[inline(always)]
pub(crate) fn keep_branch() {
    // SAFETY: there is no instruction.
    unsafe { std::arch::asm!("", options(nomem, nostack, preserves_flags)) };
}

/// What a frame pointer points to.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct FrameLink {
    pub caller: *const FrameLink,
    pub return_address: usize,
}
