//! The aarch64 half of crossing between Rust and machine code.

mod floats;
mod instructions;
mod patch;
mod registers;
mod stubs;

pub(crate) use floats::{FloatCheck, FloatMode};
#[cfg(target_os = "linux")]
pub(super) use instructions::flush_instruction_cache;
pub(super) use instructions::store_at_once;
pub(crate) use instructions::{keep_branch, stack_pointer};
pub(crate) use patch::*;
pub(super) use registers::SavedRegisters;
pub(crate) use stubs::*;


/// A function has pushed its caller's frame pointer and set its own within this many bytes.
pub(super) const MAX_LINKING_BYTES: usize = 4;

/// Valgrind is supported only on x86-64.
pub(crate) fn is_under_valgrind() -> bool {
    false
}
