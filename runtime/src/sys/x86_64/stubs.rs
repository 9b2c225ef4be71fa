//! Hand-written transitions between Rust and Cranelift's `tail` convention.

use crate::sys::{Direct, Forwarded, Landing, Preserved, RUST_RESERVE_BYTES, Registers};
use std::arch::naked_asm;
use std::ops::Range;

/// Loads the argument registers from the [`Registers`] at `r10`.
macro_rules! load_arguments {
    () => {
        "mov rdi, [r10]; mov rsi, [r10 + 8]; mov rdx, [r10 + 16]; mov rcx, [r10 + 24]; mov r8, [r10 + 32]
         mov r9, [r10 + 40]
         .irp n, 0, 1, 2, 3, 4, 5, 6, 7
         movaps xmm\\n, [r10 + 48 + 16 * \\n]
         .endr"
    };
}

/// Calls `code`, on `stack` unless that is `0..0`. Before that it stores its frame pointer in `frame`, for
/// [`landing_of`]. Returns whether `code` returned; if so, its results are in `registers`.
///
/// # Safety
/// `code` follows the `tail` convention and `registers` hold its arguments.
#[inline(always)]
pub(crate) unsafe fn enter(code: usize, registers: &mut Registers, frame: *mut usize, stack: Range<usize>) -> bool {
    // SAFETY: its conditions are the same.
    unsafe { call(code, registers, frame, stack.end) }
}

#[unsafe(naked)]
unsafe extern "C" fn call(code: usize, registers: *mut Registers, frame: *mut usize, stack_top: usize) -> bool {
    // Code that returns has preserved the callee-saved registers, so only `abandon_entry` needs to restore all of them.
    naked_asm!(
        "push rbp; mov rbp, rsp; push rbx; push r12; push r13; push r14; push r15; sub rsp, 8
         mov [rdx], rbp
         test rcx, rcx; cmovnz rsp, rcx
         mov rax, rdi; mov r10, rsi; mov rbx, rsi",
        load_arguments!(),
        "call rax
         mov [rbx], rcx; mov [rbx + 8], rax; movaps [rbx + 48], xmm0
         mov eax, 1
         lea rsp, [rbp - 8]; pop rbx; pop rbp; ret",
    )
}

#[unsafe(naked)]
unsafe extern "C" fn abandon_entry() {
    naked_asm!("xor eax, eax; pop r15; pop r14; pop r13; pop r12; pop rbx; pop rbp; ret")
}

/// Makes the call to [`enter`] that has this frame pointer return `false`.
pub(crate) fn landing_of(frame_pointer: usize) -> Landing {
    Landing { pc: abandon_entry as *const () as usize, stack_pointer: frame_pointer - 40, frame_pointer }
}

/// Saves the arguments, calls the handler with them and its frame, restores them, and jumps where the handler says.
#[unsafe(naked)]
unsafe extern "C" fn forward<H: Forwarded>() {
    naked_asm!(
        "test [rsp - {probe}], eax
         push rbp; mov rbp, rsp; sub rsp, 176
         mov [rsp], rdi; mov [rsp + 8], rsi; mov [rsp + 16], rdx; mov [rsp + 24], rcx; mov [rsp + 32], r8
         mov [rsp + 40], r9
         .irp n, 0, 1, 2, 3, 4, 5, 6, 7
         movaps [rsp + 48 + 16 * \\n], xmm\\n
         .endr
         mov rdi, rsp; mov rsi, rbp; call {handler}
         test rax, rax; jnz 2f
         mov rcx, [rsp]; mov rax, [rsp + 8]; movaps xmm0, [rsp + 48]; leave; ret
         2: mov r10, rsp",
        load_arguments!(),
        "leave; jmp rax",
        probe = const RUST_RESERVE_BYTES,
        handler = sym H::serve,
    )
}

pub(crate) fn forwarding_stub<H: Forwarded>() -> usize {
    forward::<H> as *const () as usize
}

/// # Safety
/// The landing is that of a live frame, and no frame below it has anything to drop.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn unwind(landing: *const Landing) -> ! {
    naked_asm!("mov rax, [rdi]; mov rbp, [rdi + 16]; mov rsp, [rdi + 8]; jmp rax")
}

/// What the handler of a forwarding stub gives to go to the landing, which must outlive the stub's frame.
pub(crate) fn unwind_to(landing: *const Landing, registers: &mut Registers) -> usize {
    registers.context = landing as usize;
    unwind as *const () as usize
}

pub(crate) fn preserving_stub<H: Preserved>() -> usize {
    preserve::<H> as *const () as usize
}

#[unsafe(naked)]
unsafe extern "C" fn preserve<H: Preserved>() {
    naked_asm!(
        "test [rsp - {probe}], eax
         push rbp; mov rbp, rsp
         push rax; push rcx; push rdx; push rsi; push rdi; push r8; push r9; push r10; push r11; sub rsp, 264
         .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
         movups [rsp + 16 * \\n], xmm\\n
         .endr
         mov rsi, rbp; call {handler}
         mov rdi, rax; test rax, rax; jnz {unwind}
         .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
         movups xmm\\n, [rsp + 16 * \\n]
         .endr
         add rsp, 264; pop r11; pop r10; pop r9; pop r8; pop rdi; pop rsi; pop rdx; pop rcx; pop rax; pop rbp; ret",
        probe = const RUST_RESERVE_BYTES,
        handler = sym H::serve,
        unwind = sym unwind,
    )
}

/// Jumps to the handler. Cranelift's convention and C's agree on the integer arguments and on
/// which registers are preserved. Those arguments take all of C's, so the caller's link goes in vector registers.
#[unsafe(naked)]
unsafe extern "C" fn direct<H: Direct>() {
    naked_asm!(
        "test [rsp - {probe}], eax
         movq xmm0, rbp; movq xmm1, [rsp]; jmp {handler}",
        probe = const RUST_RESERVE_BYTES,
        handler = sym H::serve,
    )
}

pub(crate) fn direct_stub<H: Direct>() -> Option<usize> {
    Some(direct::<H> as *const () as usize)
}
