//! What a function can do while it is inlined into another instance's code.
//!
//! It reaches its instance through a context that is an ordinary value. That serves for globals, tables, types, tags,
//! calls, and memories with guard pages. What may ask the runtime, or has to check a bound, is left to its own code.

use super::ProfiledFunction;
use crate::abi::{CodeSettings, MEMORY_GUARD_BYTES};
use crate::bytecode::Instr;
use crate::request::Request;

impl ProfiledFunction<'_> {
    /// Whether the instruction is an exit in a foreign body.
    pub fn needs_own_context(&self, instr: &Instr, settings: CodeSettings) -> bool {
        match *instr {
            Instr::Load { place, .. } | Instr::Store { place, .. } => {
                let reach = place.offset.saturating_add(place.access.bytes.into());
                !self.module.memory_is_guarded(place.memory, settings) || reach > MEMORY_GUARD_BYTES
            }
            Instr::Atomic { .. } | Instr::Builtin { .. } | Instr::New { .. } => true,
            _ => false,
        }
    }

    /// Whether none of those exits is known to be taken.
    pub(super) fn can_run_as_foreign(&self, request: &Request<'_>) -> bool {
        let has_counts = request.bets.branches && self.profile.calls() > 0;
        let mut exits = self.code.iter().filter(|(_, instr)| self.needs_own_context(instr, request.settings));
        exits.all(|(pc, _)| has_counts && self.count(pc) == 0.0 && !self.has_failed(pc))
    }
}
