//! The single instructions that Rust has no other way to ask for.

use std::arch::asm;
use std::mem::MaybeUninit;
use std::num::NonZero;

#[inline(always)]
pub(crate) fn stack_pointer() -> usize {
    let sp;
    // SAFETY: reading a register has no effect.
    unsafe { asm!("mov {}, rsp", out(reg) sp, options(nomem, nostack, preserves_flags)) };
    sp
}

/// Keeps the compiler from turning the enclosing branch into a conditional move, which would leave the jump to the
/// next handler without the history that predicts it.
#[inline(always)]
pub(crate) fn keep_branch() {
    // SAFETY: there is no instruction.
    unsafe { asm!("", options(nomem, nostack, preserves_flags)) };
}

/// Asks by Valgrind's protocol for client requests, in which four rotations and an exchange mark a request.
pub(crate) fn is_under_valgrind() -> bool {
    const RUNNING_ON_VALGRIND: usize = 0x1001;
    let request = [RUNNING_ON_VALGRIND, 0, 0, 0, 0, 0];
    let mut layers = 0usize;
    // SAFETY: the rotations add up to two whole turns, so a processor changes only the flags. Valgrind reads the
    // request, and answers in `rdx`.
    unsafe {
        asm!(
            "rol rdi, 3; rol rdi, 13; rol rdi, 61; rol rdi, 51; xchg rbx, rbx",
            in("rax") request.as_ptr(),
            inout("rdx") layers,
            options(nostack),
        )
    };
    layers > 0
}

/// Writes four bytes at any alignment with one instruction.
///
/// # Safety
/// The bytes are writable, and no reference to them is live.
pub(in crate::sys) unsafe fn store_at_once(field: *mut u8, value: i32) {
    // SAFETY: the instruction writes those four bytes and nothing else.
    unsafe { asm!("mov dword ptr [{}], {:e}", in(reg) field, in(reg) value, options(nostack, preserves_flags)) };
}

/// A value other than the standard one that the register MXCSR has had, held as the bits that differ.
#[derive(Clone, Copy)]
pub(super) struct Mxcsr(NonZero<u32>);

impl Mxcsr {
    const STANDARD: u32 = 0x1f80;

    /// These only record which exceptions have occurred.
    const STATUS_FLAGS: u32 = 0x3f;

    /// Nothing, if the thread is in the standard mode.
    #[inline(always)]
    pub fn read() -> Option<Self> {
        let mut register = MaybeUninit::<u32>::uninit();
        // SAFETY: the instruction stores four bytes, and so initializes the local.
        let difference = unsafe {
            asm!("stmxcsr [{}]", in(reg) register.as_mut_ptr(), options(nostack, preserves_flags));
            register.assume_init() ^ Self::STANDARD
        };
        if difference & !Self::STATUS_FLAGS == 0 { None } else { NonZero::new(difference).map(Self) }
    }

    /// Nothing stands for the standard mode.
    #[cold]
    pub fn write(value: Option<Self>) {
        let register = value.map_or(0, |value| value.0.get()) ^ Self::STANDARD;
        // SAFETY: the value is the standard one, or one that `read` found in the register. No reserved bit is set.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const register, options(nostack)) };
    }
}
