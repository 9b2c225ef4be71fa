//! Signals: the faults of generated code, and the few others that this crate handles, blocks or sends.
//!
//! Signals belong to the host. So a handler is installed only when it is first needed, and one that the host has is
//! either left in place or called in turn. [`action`] wraps what a signal does in the whole process, and [`thread`]
//! what belongs to one thread. The other modules are safe code on those two.

mod action;
mod faults;
mod sampling;
mod stack;
mod thread;
mod wakeup;
mod writes;

pub(crate) use action::{Interrupted, catch_faults};
pub(crate) use sampling::SampleTimer;
pub(crate) use stack::SignalStack;
pub(crate) use wakeup::with_wakeup;
pub(super) use writes::without_write_signals;

use super::unix::{FAULTS, SignalSet};
use action::{Action, Handler};
use thread::Timer;
