//! The single instructions that Rust has no other way to ask for.

use std::arch::asm;
use std::num::NonZero;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

#[inline(always)]
pub(crate) fn stack_pointer() -> usize {
    let sp;
    // SAFETY: reading a register has no effect.
    unsafe { asm!("mov {}, sp", out(reg) sp, options(nomem, nostack, preserves_flags)) };
    sp
}

/// Keeps the compiler from turning the enclosing branch into a conditional move, which would leave the jump to the
/// next handler without the history that predicts it.
#[inline(always)]
pub(crate) fn keep_branch() {
    // SAFETY: there is no instruction.
    unsafe { asm!("", options(nomem, nostack, preserves_flags)) };
}

/// Replaces an instruction with one store. The flush that follows is what orders it.
///
/// # Safety
/// The bytes are writable and aligned, and no reference to them is live.
pub(in crate::sys) unsafe fn store_at_once(field: *mut u8, value: u32) {
    // SAFETY: those are its conditions.
    unsafe { AtomicU32::from_ptr(field.cast()) }.store(value, Relaxed);
}

/// Makes every core's instruction cache agree with what has been written to these addresses, through any mapping.
/// This is the sequence of Arm's manual, under "Concurrent modification and execution of instructions". Its barriers
/// also complete this thread's earlier stores for all cores.
///
/// # Safety
/// The addresses are mapped and readable.
#[cfg(target_os = "linux")]
pub(in crate::sys) unsafe fn flush_instruction_cache(code: std::ops::Range<usize>) {
    let cache_type: usize;
    // SAFETY: Linux lets a program read this register, and gives the least line sizes among its cores.
    unsafe { asm!("mrs {}, ctr_el0", out(reg) cache_type, options(nomem, nostack, preserves_flags)) };
    let lines = |field: u32| {
        let bytes = 4 << (cache_type >> field & 0xf);
        (code.start / bytes * bytes..code.end).step_by(bytes)
    };
    // SAFETY: the lines are mapped, and cleaning or invalidating one changes no contents.
    unsafe {
        lines(16).for_each(|line| asm!("dc cvau, {}", in(reg) line, options(nostack, preserves_flags)));
        asm!("dsb ish", options(nostack, preserves_flags));
        lines(0).for_each(|line| asm!("ic ivau, {}", in(reg) line, options(nostack, preserves_flags)));
        asm!("dsb ish", "isb", options(nostack, preserves_flags));
    }
}

/// A value other than the standard one that the register FPCR has had.
#[derive(Clone, Copy)]
pub(super) struct Fpcr(NonZero<u64>);

impl Fpcr {
    /// Nothing, if the thread is in the standard mode.
    #[inline(always)]
    pub fn read() -> Option<Self> {
        let register;
        // SAFETY: reading a register has no effect.
        unsafe { asm!("mrs {}, fpcr", out(reg) register, options(nostack, preserves_flags)) };
        NonZero::new(register).map(Self)
    }

    /// Nothing stands for the standard mode.
    #[inline(always)]
    pub fn write(value: Option<Self>) {
        // SAFETY: the value is the standard one, or one that `read` found in the register.
        unsafe { asm!("msr fpcr, {}", in(reg) value.map_or(0, |value| value.0.get()), options(nostack)) };
    }
}
