//! The x86-64 half of crossing between Rust and machine code.

mod floats;
mod instructions;
mod patch;
mod registers;
mod stubs;

pub(crate) use floats::{FloatCheck, FloatMode};
pub(super) use instructions::store_at_once;
pub(crate) use instructions::{is_under_valgrind, keep_branch, stack_pointer};
pub(crate) use patch::*;
pub(super) use registers::SavedRegisters;
pub(crate) use stubs::*;


/// A function has pushed its caller's frame pointer and set its own within this many bytes, with any padding.
pub(super) const MAX_LINKING_BYTES: usize = 10;
