//! Running Wasm code: entering it, coming back from it, suspending it and unwinding it.
//!
//! Wasm runs on a [`Fiber`]. Each stretch of it starts with an [`Entry`], a call from Rust into machine code. That code
//! calls on until it comes back to Rust through a stub: to interpret, to call the host, or for a builtin. Rust may then
//! make the next entry. Unwinding never skips a destructor: it goes to a compiled handler or to the nearest entry,
//! which reports it to its caller.
//!
//! This layer knows the interpreter only as [`InterpretedFrames`].

mod backtrace;
mod crossing;
mod entry;
mod fiber;
mod frames;
#[cfg(feature = "async")]
mod future;
mod history;
mod marshal;
mod sample;
mod side_tables;
mod stacks;
mod suspension;
mod thread;
mod unit;

pub(crate) use backtrace::{Frame, MAX_FRAMES, capture_all_frames, capture_backtrace, raise, raise_between_frames};
pub(crate) use crossing::{
    Next, builtin_stub, call_host, general_host_stub, host_stub, prepare_call, run_builtin, signature,
};
pub(crate) use entry::{Entry, Failure, InterpretedFrames, as_guest, call};
pub(crate) use fiber::Fiber;
pub(crate) use frames::{QUICK_PREFIX, SAMPLE_WALKER, release_replaced_code, visit_stack_roots};
pub(crate) use history::{CutOff, History, Progress};
pub(crate) use marshal::transfer_area;
pub(crate) use sample::{SampleWalk, Sampled, Work};
pub(crate) use side_tables::{PlacedExit, Position, SideTables, encode};
pub(crate) use stacks::{SLACK_BYTES, StackView};
pub(crate) use suspension::is_called_from_future;
#[cfg(feature = "component-model")]
pub(crate) use suspension::try_block_for_guest;
pub(crate) use thread::prepare_thread;
pub(crate) use unit::{ForeignModule, Unit, Watch};
#[cfg(feature = "component-model")]
pub(crate) use {
    entry::{as_foreign, as_runtime, lend, with_lent},
    future::strand::{Strand, park},
};
#[cfg(feature = "async")]
pub(crate) use {
    future::on_fiber,
    suspension::{StoreKey, block_for_guest, block_for_runtime},
};
