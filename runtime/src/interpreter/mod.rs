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
mod slow;
mod steps;

pub(crate) use activation::Activation;
pub(crate) use code::{Encoding, EntryPoint, Position, ThreadedCode};
pub(crate) use frame::{FRAME_HEADER_BYTES, FRAME_SLACK_BYTES};
pub(crate) use steps::control::Counter;
