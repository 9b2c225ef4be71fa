//! What every back end's stubs and the layers above them agree on.
//!
//! No argument travels on the stack, so each stub serves every signature. Each keeps the chain of frame pointers.
//! A stub that leads to Rust is generic over its handler, which a layer above supplies.

use super::{Interrupted, StackNotes};
use std::mem::MaybeUninit;

/// What a frame pointer points to.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct FrameLink {
    pub caller: *const FrameLink,
    pub return_address: usize,
}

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

/// Serves a stub that can stand in for a function of any signature.
pub(crate) trait Forwarded {
    /// Gives the code to jump to with the arguments that it leaves in `registers`, or [`RETURN`].
    ///
    /// # Safety
    /// Only the stub calls this, with its arguments and the link to its caller's frame.
    unsafe extern "C" fn serve(registers: &mut Registers, exit: *const FrameLink) -> usize;
}

/// What the handler of a forwarding stub gives to return the results in its registers.
pub(crate) const RETURN: usize = 0;

/// Serves a stub that preserves every register.
#[cfg_attr(not(native), expect(dead_code))]
pub(crate) trait Preserved {
    /// Gives a landing to go to, or null to return.
    ///
    /// # Safety
    /// Only the stub calls this, with its one argument and the link to its caller's frame.
    unsafe extern "C" fn serve(argument: usize, exit: *const FrameLink) -> *const Landing;
}

/// Serves a stub that leaves integer arguments in their registers.
#[cfg_attr(not(native), expect(dead_code))]
pub(crate) trait Direct {
    /// # Safety
    /// Only the stub calls this, with its arguments, and its caller's frame pointer and return address as bits.
    unsafe extern "C" fn serve(first: usize, a: u64, b: u64, c: u64, d: u64, e: u64, frame: f64, pc: f64) -> u64;
}

/// The word before a block's code, which is for its owner to choose.
pub(crate) const BLOCK_PREFIX_BYTES: usize = size_of::<usize>();

/// Four bytes of a block's code that lead somewhere.
#[derive(Clone, Copy)]
#[cfg_attr(not(native), expect(dead_code))]
pub(crate) struct Link {
    pub field: u32,
    /// Nothing for the start of the block itself.
    pub target: Option<usize>,
}

/// Notes the frames of the thread that the sampling signal has interrupted. It is also told that thread's label.
#[derive(Clone, Copy)]
pub(crate) struct Walker(fn(&Interrupted<'_>, usize, &mut StackNotes));

impl Walker {
    /// # Safety
    /// `walk` is sound to call in a signal handler, wherever that has interrupted its thread.
    pub const unsafe fn new(walk: fn(&Interrupted<'_>, usize, &mut StackNotes)) -> Self {
        Self(walk)
    }

    pub(super) fn walk(self, interrupted: &Interrupted<'_>, label: usize, notes: &mut StackNotes) {
        self.0(interrupted, label, notes);
    }
}
