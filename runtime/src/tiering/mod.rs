//! When and how code moves between the interpreter and the compiler.

mod ahead;
pub(crate) mod cache;
mod compile;
mod events;
mod link;
mod log;
mod module;
mod policy;
mod queue;
mod thresholds;
mod watch;

pub(crate) use log::{Happening, Record};
pub(crate) use module::ModuleCode;
