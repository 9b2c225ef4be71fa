//! Hand-written transitions between Rust and Cranelift's `tail` convention.
//!
//! That convention has its integer arguments in `x2` to `x7` and its results in `x2` and `x3`, where C starts at `x0`.
//! The two agree on the vector registers, and on which registers a call preserves. Instructions are on separate lines,
//! since a semicolon starts a comment for Apple's assembler.

use super::patch::{PROBE_OFFSET, PROBE_PAGES};
use crate::sys::{Direct, Forwarded, Landing, Preserved, Registers};
use std::arch::naked_asm;
use std::ops::Range;

/// Moves the argument registers by `ldp` or `stp`, from or to the [`Registers`] at `x9`.
macro_rules! arguments {
    ($move:literal) => {
        concat!(
            $move, " x2, x3, [x9]\n",
            $move, " x4, x5, [x9, #16]\n",
            $move, " x6, x7, [x9, #32]\n",
            $move, " q0, q1, [x9, #48]\n",
            $move, " q2, q3, [x9, #80]\n",
            $move, " q4, q5, [x9, #112]\n",
            $move, " q6, q7, [x9, #144]",
        )
    };
}

/// Moves the registers that a call preserves, from or to the 144 bytes below the frame pointer.
macro_rules! callee_saved {
    ($move:literal) => {
        concat!(
            $move, " x19, x20, [x29, #-16]\n",
            $move, " x21, x22, [x29, #-32]\n",
            $move, " x23, x24, [x29, #-48]\n",
            $move, " x25, x26, [x29, #-64]\n",
            $move, " x27, x28, [x29, #-80]\n",
            $move, " d8, d9, [x29, #-96]\n",
            $move, " d10, d11, [x29, #-112]\n",
            $move, " d12, d13, [x29, #-128]\n",
            $move, " d14, d15, [x29, #-144]",
        )
    };
}

/// Moves all the others that Cranelift allocates, and the vector registers whole, from or to 640 bytes of the stack.
macro_rules! caller_saved {
    ($move:literal) => {
        concat!(
            ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n",
            $move, " x\\n, [sp, #8 * \\n]\n",
            $move, " q\\n, [sp, #128 + 16 * \\n]\n",
            ".endr\n",
            ".irp n, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31\n",
            $move, " q\\n, [sp, #128 + 16 * \\n]\n",
            ".endr",
        )
    };
}

/// How each way into Rust starts.
macro_rules! probe {
    () => {
        "sub x16, sp, #{pages}, lsl #12
         ldr wzr, [x16, #{offset}]"
    };
}

macro_rules! link_frame {
    () => {
        "stp x29, x30, [sp, #-16]!
         mov x29, sp"
    };
}

macro_rules! unlink_frame {
    () => {
        "mov sp, x29
         ldp x29, x30, [sp], #16"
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
        link_frame!(),
        "sub sp, sp, #144",
        callee_saved!("stp"),
        "str x29, [x2]
         cbz x3, 2f
         mov sp, x3
         2: mov x9, x1
         mov x19, x1",
        arguments!("ldp"),
        "blr x0
         stp x3, x2, [x19]
         str q0, [x19, #48]
         mov w0, #1
         ldr x19, [x29, #-16]",
        unlink_frame!(),
        "ret",
    )
}

#[unsafe(naked)]
unsafe extern "C" fn abandon_entry() {
    naked_asm!("mov w0, #0", callee_saved!("ldp"), unlink_frame!(), "ret")
}

/// Makes the call to [`enter`] that has this frame pointer return `false`.
pub(crate) fn landing_of(frame_pointer: usize) -> Landing {
    Landing { pc: abandon_entry as *const () as usize, stack_pointer: frame_pointer - 144, frame_pointer }
}

/// Saves the arguments, calls the handler with them and its frame, restores them, and jumps where the handler says.
#[unsafe(naked)]
unsafe extern "C" fn forward<H: Forwarded>() {
    naked_asm!(
        probe!(),
        link_frame!(),
        "sub sp, sp, #176
         mov x9, sp",
        arguments!("stp"),
        "mov x0, sp
         mov x1, x29
         bl {handler}
         cbnz x0, 2f
         ldp x3, x2, [sp]
         ldr q0, [sp, #48]",
        unlink_frame!(),
        "ret
         2: mov x16, x0
         mov x9, sp",
        arguments!("ldp"),
        unlink_frame!(),
        "br x16",
        pages = const PROBE_PAGES,
        offset = const PROBE_OFFSET,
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
    // The link register is left as a return to there would leave it, which is how a sample knows that there is a frame.
    naked_asm!("ldp x30, x16, [x0]", "ldr x29, [x0, #16]", "mov sp, x16", "br x30")
}

/// The same in the `tail` convention.
#[unsafe(naked)]
unsafe extern "C" fn unwind_as_callee() {
    naked_asm!("mov x0, x2", "b {}", sym unwind)
}

/// What the handler of a forwarding stub gives to go to the landing, which must outlive the stub's frame.
pub(crate) fn unwind_to(landing: *const Landing, registers: &mut Registers) -> usize {
    registers.context = landing as usize;
    unwind_as_callee as *const () as usize
}

pub(crate) fn preserving_stub<H: Preserved>() -> usize {
    preserve::<H> as *const () as usize
}

/// Its convention has the argument in `x0`.
#[unsafe(naked)]
unsafe extern "C" fn preserve<H: Preserved>() {
    naked_asm!(
        probe!(),
        link_frame!(),
        "sub sp, sp, #640",
        caller_saved!("str"),
        "mov x1, x29
         bl {handler}
         cbz x0, 2f
         b {unwind}
         2:",
        caller_saved!("ldr"),
        unlink_frame!(),
        "ret",
        pages = const PROBE_PAGES,
        offset = const PROBE_OFFSET,
        handler = sym H::serve,
        unwind = sym unwind,
    )
}

/// Moves the integer arguments and the result between the conventions. The caller's link goes in vector registers.
#[unsafe(naked)]
unsafe extern "C" fn direct<H: Direct>() {
    naked_asm!(
        probe!(),
        "fmov d0, x29
         fmov d1, x30",
        link_frame!(),
        "mov x0, x2
         mov x1, x3
         mov x2, x4
         mov x3, x5
         mov x4, x6
         mov x5, x7
         bl {handler}
         mov x2, x0
         ldp x29, x30, [sp], #16
         ret",
        pages = const PROBE_PAGES,
        offset = const PROBE_OFFSET,
        handler = sym H::serve,
    )
}

pub(crate) fn direct_stub<H: Direct>() -> Option<usize> {
    Some(direct::<H> as *const () as usize)
}
