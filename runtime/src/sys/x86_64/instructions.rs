//! The single instructions that Rust has no other way to ask for.

use std::arch::asm;
use std::arch::x86_64::__m128i;
use std::mem::{self, MaybeUninit};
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
pub(in crate::sys) unsafe fn store_at_once(field: *mut u8, value: u32) {
    // SAFETY: the instruction writes those four bytes and nothing else.
    unsafe { asm!("mov dword ptr [{}], {:e}", in(reg) field, in(reg) value, options(nostack, preserves_flags)) };
}

/// A value other than the standard one that the register MXCSR has had, held as the bits that differ.
#[derive(Clone, Copy)]
pub(super) struct Mxcsr(NonZero<u32>);

impl Mxcsr {
    pub const STANDARD: u32 = 0x1f80;

    /// These only record which exceptions have occurred.
    const STATUS_FLAGS: u32 = 0x3f;

    /// Nothing, if the thread is in the standard mode.
    #[inline(always)]
    pub fn read() -> Option<Self> {
        let mut register = MaybeUninit::<u32>::uninit();
        // SAFETY: the instruction stores four bytes, and so initializes the local.
        let register = unsafe {
            asm!("stmxcsr [{}]", in(reg) register.as_mut_ptr(), options(nostack, preserves_flags));
            register.assume_init()
        };
        Self::of(register)
    }

    #[inline(always)]
    pub fn of(register: u32) -> Option<Self> {
        let difference = register ^ Self::STANDARD;
        if difference & !Self::STATUS_FLAGS == 0 { None } else { NonZero::new(difference).map(Self) }
    }

    /// Whether additions round to nearest and keep subnormal numbers. If exceptions are not masked, this may raise one.
    #[inline(always)]
    pub fn adds_in_standard_way() -> bool {
        const SIGN: u32 = 1 << 31;
        const ONE: u32 = 1f32.to_bits();
        const SMALLEST_NORMAL: u32 = f32::MIN_POSITIVE.to_bits();
        const MOST_OF_A_STEP: u32 = (0.75 * f32::EPSILON).to_bits();
        // The first lane takes a subnormal number and gives one. The next two round away from zero.
        const LANES: [[u32; 4]; 3] = [
            [SMALLEST_NORMAL, ONE, SIGN | ONE, 0],
            [SIGN | 1, MOST_OF_A_STEP, SIGN | MOST_OF_A_STEP, 0],
            [SMALLEST_NORMAL - 1, ONE + 1, SIGN | (ONE + 1), 0],
        ];
        let equal_lanes: u32;
        // SAFETY: any bits are a vector, and the instructions use only registers. They count as touching memory so that
        // they keep their place among the caller's stores, for a signal handler to read.
        unsafe {
            let [left, right, sums] = mem::transmute::<[[u32; 4]; 3], [__m128i; 3]>(LANES);
            asm!(
                "addps {left}, {right}",
                "pcmpeqd {left}, {sums}",
                "movmskps {equal:e}, {left}",
                left = inout(xmm_reg) left => _,
                right = in(xmm_reg) right,
                sums = in(xmm_reg) sums,
                equal = lateout(reg) equal_lanes,
                options(nostack),
            );
        }
        equal_lanes == 0b1111
    }

    /// Nothing stands for the standard mode.
    #[inline(always)]
    pub fn write(value: Option<Self>) {
        let register = value.map_or(0, |value| value.0.get()) ^ Self::STANDARD;
        // SAFETY: the value is the standard one, or one that `read` found in the register. No reserved bit is set.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const register, options(nostack)) };
    }
}
