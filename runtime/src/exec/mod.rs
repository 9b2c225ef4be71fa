//! Running Wasm code: entering it, crossing between its tiers, and unwinding it.
//!
//! Every stretch of Wasm on a thread starts with an [`entry::Entry`], a call from Rust into machine code. That code
//! calls on until it comes back to Rust through a stub: to interpret, to call the host, or for a builtin. Rust may then
//! make the next entry. Unwinding never skips a destructor: it goes to a compiled handler or to the nearest entry,
//! which reports it to its caller.

mod backtrace;
mod entry;
mod fault;
mod host;
mod marshal;
mod stacks;
mod transitions;
mod walk;

pub(crate) use backtrace::{Frame, capture_backtrace, raise, raise_between_frames, take_trap_backtrace};
pub(crate) use entry::{call, enter, grow_native_stack, grow_slot_stack, has_outgrown_slot_stack, stack_limits};
pub(crate) use host::check_next_calls;
pub(crate) use marshal::transfer_area;
pub(crate) use transitions::*;
pub(crate) use walk::visit_stack_roots;
