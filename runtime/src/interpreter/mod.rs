//! The threaded interpreter.
//!
//! A function's bytecode is encoded as a stream of 32-bit words: for each instruction the address of its handler, its
//! operands and its profile. Handlers jump to one another and never call the runtime; for anything slow they stop, and
//! the driver does it. Calls between interpreted functions of one instance use no native stack.
//!
//! | Module | Job |
//! | --- | --- |
//! | `encode`, `code` | Turn bytecode into threaded code, keep it, and give it quick code |
//! | `program`, `routes` | A module's functions, and how each thread finds their code |
//! | `steps` | What each instruction means, in safe code |
//! | `machine` | Dispatch, frames, and the decoding of operands: the raw pointers under the steps |
//! | `stubs` | The ways in from machine code, each of which starts an `activation` |
//! | `driver` | Runs the machine for an activation, and serves its stops |
//! | `sample` | Finds an activation's frames for the profiler, from a signal handler |

mod activation;
mod atomic;
mod code;
mod counter;
mod driver;
mod encode;
mod machine;
mod program;
mod routes;
mod sample;
mod steps;
mod stubs;

pub(crate) use code::{Coverage, Encoding, ThreadedCode};
pub(crate) use counter::Counter;
pub(crate) use program::{Crossing, Function, FunctionCell, Policy, Program};
pub(crate) use stubs::{deopt_stub, entry_stub};

use std::sync::atomic::{AtomicPtr, AtomicUsize};
