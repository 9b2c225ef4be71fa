//! Counters for baseline code, which is compiled before its function has a profile.
//!
//! Such code makes no bets, so nothing else would ever make it leave. It adds up its work at the function's entry and at
//! each loop's header, and leaves for the interpreter once a better compile would pay.

use super::{Builder, Built};
use crate::bytecode::{LoopId, Pc};
use crate::limits::MAX_BASELINE_WORK;

impl Builder<'_, '_> {
    /// The interpreter resumes past the function's counter, which would send the frame straight back.
    pub(super) fn count_call(&mut self) -> Built {
        let end = Pc::from_u32(self.code().instrs.len() as u32);
        self.count_work(end, self.body.pc.next(), None)
    }

    pub(super) fn count_iteration(&mut self, id: LoopId) -> Built {
        let looping = self.code().loops[id];
        if looping.repeats { self.count_work(looping.end, self.body.pc, Some(id)) } else { Ok(()) }
    }

    /// Counts one run of the code from here to `end`.
    fn count_work(&mut self, end: Pc, resume: Pc, at: Option<LoopId>) -> Built {
        if !self.request.is_baseline || !self.outer_bodies.is_empty() {
            return Ok(());
        }
        let size = end.as_u32() - self.body.pc.as_u32();
        self.meter(size.min(MAX_BASELINE_WORK) as f32, 1.0, resume, at)
    }
}
