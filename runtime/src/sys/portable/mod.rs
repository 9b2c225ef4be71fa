//! The back end for every platform that has no other: no assembly, no signal handler and no machine code.
//!
//! Every function is interpreted, with a check on each access to memory. The layers above stay as they are, since a call
//! into the interpreter or the host already goes through a stub, and here a stub is a plain function.

mod absent;
mod floats;
mod stubs;

pub(super) use super::family::without_write_signals;
pub(crate) use absent::*;
pub(crate) use floats::{FloatCheck, FloatMode};
pub(crate) use stubs::*;

/// An address just below the caller's frame. Inlined, the local would keep the caller's last call from becoming a jump.
#[inline(never)]
pub(crate) fn stack_pointer() -> usize {
    let local = std::mem::MaybeUninit::<u8>::uninit();
    std::hint::black_box(local.as_ptr()) as usize
}

/// Keeps the compiler from turning the enclosing branch into a conditional move, which would leave the jump to the
/// next handler without the history that predicts it.
#[inline(always)]
pub(crate) fn keep_branch() {
    std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
}
