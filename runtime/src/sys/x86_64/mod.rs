//! The x86-64 half of crossing between Rust and machine code.

mod fault;
mod floats;
mod patch;
mod stubs;

pub(crate) use fault::Interrupted;
pub(crate) use floats::FloatMode;
pub use floats::with_standard_floats;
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

/// Asks by Valgrind's protocol for client requests, in which four rotations and an exchange mark a request.
pub(crate) fn is_under_valgrind() -> bool {
    const RUNNING_ON_VALGRIND: usize = 0x1001;
    let request = [RUNNING_ON_VALGRIND, 0, 0, 0, 0, 0];
    let mut layers = 0usize;
    // SAFETY: the rotations add up to two whole turns, so a processor changes only the flags. Valgrind reads the
    // request, and answers in `rdx`.
    unsafe {
        std::arch::asm!(
            "rol rdi, 3; rol rdi, 13; rol rdi, 61; rol rdi, 51; xchg rbx, rbx",
            in("rax") request.as_ptr(),
            inout("rdx") layers,
            options(nostack),
        )
    };
    layers > 0
}

/// What a frame pointer points to.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct FrameLink {
    pub caller: *const FrameLink,
    pub return_address: usize,
}
