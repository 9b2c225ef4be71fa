//! Gives a thread a stack for its signal handlers, since a stack overflow leaves no room on the other.

use super::thread::HandlerStack;
use crate::sys::memory::GRANULE;
use std::cell::Cell;
use std::io;

/// A smaller stack is replaced. The system's own frame can take 11 KiB, and an earlier handler runs here too.
const LEAST_BYTES: usize = GRANULE;

/// The thread has the stack until this is dropped.
pub(crate) struct SignalStack(HandlerStack);

thread_local! {
    static OWN: Cell<Option<SignalStack>> = const { Cell::new(None) };
}

impl SignalStack {
    /// Sees to it that the thread has one that is large enough. A thread that is ending can keep nothing, so the caller
    /// is given the stack to hold for as long as it needs it.
    pub fn ensure() -> io::Result<Option<Self>> {
        if HandlerStack::present_bytes() >= LEAST_BYTES {
            return Ok(None);
        }
        let this = match OWN.try_with(Cell::take) {
            Ok(Some(own)) => own,
            _ => Self(HandlerStack::new()?),
        };
        this.0.install();
        let mut unowned = Some(this);
        _ = OWN.try_with(|own| own.set(unowned.take()));
        Ok(unowned)
    }
}
