//! Hand-written transitions between Rust and Cranelift's `tail` convention.
//!
//! No argument travels on the stack, so each stub serves every signature. Each keeps the chain of frame pointers.
//! A stub that leads to Rust is generic over its handler, which a layer above supplies.

use super::FrameLink;
use std::arch::naked_asm;
use std::mem::MaybeUninit;

/// The argument registers. Results come back in the first of each class, and in `context`.
#[repr(C, align(16))]
pub(crate) struct Registers {
    pub context: usize,
    pub ints: [u64; Self::INTS],
    /// Only those that carry a value are written.
    pub vectors: [MaybeUninit<[u64; 2]>; Self::VECTORS],
}

impl Default for Registers {
    #[inline(always)]
    fn default() -> Self {
        Self { context: 0, ints: [0; _], vectors: [const { MaybeUninit::uninit() }; _] }
    }
}

impl Registers {
    pub const INTS: usize = 5;
    pub const VECTORS: usize = 8;
}

const _: () = assert!(std::mem::offset_of!(Registers, vectors) == 48 && size_of::<Registers>() == 176);

/// Where unwinding goes on.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(crate) struct Landing {
    pub pc: usize,
    pub stack_pointer: usize,
    pub frame_pointer: usize,
}

/// The stack that is ready for a host function or a blocking compile, however deep the guest has recursed.
///
/// Compiled code has no stack checks: it runs into a guard page. Rust must not, so the first instruction of each way
/// into Rust touches the stack this far ahead. At a multiple of 4 KiB, that read would wait for the caller's stores.
pub(crate) const RUST_RESERVE_BYTES: usize = (1 << 20) + 2048;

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

/// Calls `code`, on the stack that ends at `stack` unless that is zero. Before that it stores its frame pointer in
/// `frame`, for [`landing_of`]. Returns whether `code` returned; if so, its results are in `registers`.
///
/// # Safety
/// `code` follows the `tail` convention and `registers` hold its arguments.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn enter(code: usize, registers: *mut Registers, frame: *mut usize, stack: usize) -> bool {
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

/// Serves a stub that can stand in for a function of any signature.
pub(crate) trait Forwarded {
    /// Gives the code to jump to with the arguments that it leaves in `registers`, or [`RETURN`].
    ///
    /// # Safety
    /// Only the stub calls this, with its arguments and the link to its caller's frame.
    unsafe extern "C" fn serve(registers: &mut Registers, exit: *const FrameLink) -> usize;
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

/// What the handler of a forwarding stub gives to return the results in its registers.
pub(crate) const RETURN: usize = 0;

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

/// Serves a stub that preserves every register.
pub(crate) trait Preserved {
    /// Gives a landing to go to, or null to return.
    ///
    /// # Safety
    /// Only the stub calls this, with its one argument and the link to its caller's frame.
    unsafe extern "C" fn serve(argument: usize, exit: *const FrameLink) -> *const Landing;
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

/// Serves a stub that leaves integer arguments in their registers.
pub(crate) trait Direct {
    /// # Safety
    /// Only the stub calls this, with its arguments, and its caller's frame pointer and return address as bits.
    unsafe extern "C" fn serve(first: usize, a: u64, b: u64, c: u64, d: u64, e: u64, frame: f64, pc: f64) -> u64;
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

pub(crate) fn direct_stub<H: Direct>() -> usize {
    direct::<H> as *const () as usize
}
