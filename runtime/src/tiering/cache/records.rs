//! What an entry holds for a function. Only a Wager of the same source reads a record, so there are no versions.

use crate::exec::CutOff;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::collections::BTreeSet;
use wager_compiler::artifact::{Relocation, UnitKey};
use wager_compiler::bytecode::{LoopId, Pc};
use wager_compiler::module::FuncIndex;

/// All that tiering has learned of a function, in every run so far.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(super) struct ProfileRecord {
    pub ticks: u64,
    /// As [`crate::interpreter::ThreadedCode::snapshot`] gives them.
    pub cells: Vec<(u32, u32)>,
    pub failed_bets: BTreeSet<Pc>,
    /// The units whose guards have failed.
    pub deoptimized: Vec<Option<LoopId>>,
    pub cut_off: Option<CutOff>,
}

/// What a run has had to wait for, and the next can have ready.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(in crate::tiering) enum Need {
    Interpreting(FuncIndex),
    QuickCode(FuncIndex),
    /// One that exit has cut off.
    Compile(UnitKey),
}

impl Need {
    pub fn func(self) -> FuncIndex {
        let (Self::Interpreting(func) | Self::QuickCode(func) | Self::Compile(UnitKey { func, .. })) = self;
        func
    }
}

/// What linking needs. The code follows it in the record, and then the side tables.
#[derive(Serialize, Deserialize)]
pub(in crate::tiering) struct UnitRecord<'a> {
    pub generation: u32,
    pub is_baseline: bool,
    pub ticks_at_install: u64,
    pub has_exits: bool,
    pub watched_sites: usize,
    pub code_bytes: usize,
    pub relocations: Cow<'a, [Relocation]>,
}
