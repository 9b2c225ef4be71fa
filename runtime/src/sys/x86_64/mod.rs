//! The x86-64 half of crossing between Rust and machine code.

mod fault;
mod floats;
mod instructions;
mod patch;
mod stubs;

pub(super) use fault::SavedRegisters;
pub use floats::with_standard_floats;
pub(crate) use floats::{FloatCheck, FloatMode};
pub(super) use instructions::store_at_once;
pub(crate) use instructions::{is_under_valgrind, keep_branch, stack_pointer};
pub(crate) use patch::{BRANCH_ADDEND, THUNK_BYTES, THUNK_JUMP_FIELD, can_patch_while_running, displacement, thunk};
pub(super) use patch::{BREAKPOINT, VENEER_BYTES, constant_function, veneer};
pub(crate) use stubs::*;

/// What a frame pointer points to.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct FrameLink {
    pub caller: *const FrameLink,
    pub return_address: usize,
}

/// A function has pushed its caller's frame pointer and set its own within this many bytes, with any padding.
pub(crate) const MAX_LINKING_BYTES: usize = 10;

/// Whether generated code with this stack pointer has no frame of its own. With one, the stack is aligned as for a call.
pub(crate) fn has_return_address_on_top(stack_pointer: usize) -> bool {
    stack_pointer % 16 == 8
}
