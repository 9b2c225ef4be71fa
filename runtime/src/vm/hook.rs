//! The call hook: the host's code that is told of each passage between Wasm and the host.
//!
//! A hook has the whole store, so it may collect. The values of the call that it interrupts lie in slots that are no
//! roots, and are rooted for as long as it runs.

use super::Store;
use anyhow::Result;
use smallvec::SmallVec;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use wager_compiler::module::Kind;

/// A passage of which a [call hook](crate::Store::call_hook) is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallHook {
    /// The host is about to call a function.
    CallingWasm,
    /// That call has returned or failed.
    ReturningFromWasm,
    /// A host function or the epoch callback is about to run.
    CallingHost,
    /// That has returned or failed.
    ReturningFromHost,
}

impl CallHook {
    /// Whether the host's code runs next.
    pub fn entering_host(&self) -> bool {
        matches!(self, Self::ReturningFromWasm | Self::CallingHost)
    }

    /// Whether Wasm code runs next.
    pub fn exiting_host(&self) -> bool {
        !self.entering_host()
    }
}

pub(crate) type Hook = Box<dyn FnMut(&mut Store, CallHook) -> Result<()> + Send + Sync>;

impl Store {
    /// Tells the hook of a passage, unless there is none or it is running. `slots` hold values of these kinds.
    pub(crate) fn run_hook(&mut self, passage: CallHook, kinds: &[Kind], slots: &mut [u64]) -> Result<()> {
        let Some(mut hook) = self.hook.take() else { return Ok(()) };
        let scope = self.roots.scope();
        let mut rooted = SmallVec::<[_; 4]>::new();
        let mut slot = 0;
        for &kind in kinds {
            if kind == Kind::Gc {
                rooted.push((slot, self.roots.push(slots[slot] as u32)));
            }
            slot += kind.slots() as usize;
        }
        let outcome = catch_unwind(AssertUnwindSafe(|| hook(self, passage)));
        for (slot, root) in rooted {
            slots[slot] = self.roots.at(root).into();
        }
        self.roots.close(scope);
        self.hook = Some(hook);
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }
}
