//! The threaded interpreter.
//!
//! A function's bytecode is encoded as a stream of 32-bit words: for each instruction the address of its handler, its
//! operands and its profile. Handlers jump to one another and never call the runtime; for anything slow they stop, and
//! the driver does it. Calls between interpreted functions of one instance use no native stack.

mod activation;
mod code;
mod dispatch;
mod driver;
mod encode;
mod frame;
mod machine;
mod program;
mod slow;
mod steps;
mod stubs;

pub(crate) use code::{Encoding, ThreadedCode};
pub(crate) use program::{Function, FunctionCell, Policy, Program};
pub(crate) use steps::control::Counter;
pub(crate) use stubs::{callee_by_index, deopt_stub, entry_stub};
