//! What the interpreter has seen.
//!
//! Each kind of profile has a cell, which the interpreter updates in place, and a plain value, which is the cell read
//! at one moment and is all that the compiler sees. A profile only widens, so recompiling ends. Threads share cells
//! without locks: a race may lose a count or mix two values, which is harmless, because a profile is a hint and the
//! guard is the truth. An all-zero cell is uninitialized.

mod call;
mod count;
mod value;

pub use call::{CallCell, CallProfile, CallShape, ForeignTarget, RECORDED_TARGETS};
pub use count::Count;
pub use value::{Observed, ValueCell};

use crate::bytecode::{LoopId, Pc};
use crate::module::{GlobalIndex, TypeIndex};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SiteProfile {
    /// Runs of a function's entry, a loop's header or a handler.
    Count(u32),
    Branch {
        taken: u32,
        not_taken: u32,
    },
    /// A count for each entry of the table.
    Switch(Vec<u32>),
    /// Raw bits. A function reference is zero for null, or one more than its index in the running instance.
    /// For an object, see [`global_of_object`].
    Value(Observed<u128>),
    /// The exact type of the objects that reached a cast.
    Type(Observed<TypeIndex>),
    Call(CallProfile),
}

/// An object moves and belongs to one store, so a profile knows it by the global that holds it in every instance: as
/// twice one more than that global's index, which is neither null nor an `i31`.
#[inline]
pub fn global_of_object(bits: u128) -> Option<GlobalIndex> {
    u32::try_from(bits).ok().and_then(|bits| (bits / 2).checked_sub(1)).map(GlobalIndex::from_u32)
}

/// The inverse of [`global_of_object`].
#[inline]
pub fn object_in_global(global: GlobalIndex) -> u128 {
    2 * (u128::from(global.as_u32()) + 1)
}

impl SiteProfile {
    pub fn has_run(&self) -> bool {
        match self {
            Self::Count(count) => *count > 0,
            Self::Branch { taken, not_taken } => taken | not_taken != 0,
            Self::Switch(counts) => counts.iter().any(|&count| count > 0),
            Self::Value(value) => *value != Observed::Uninitialized,
            Self::Type(ty) => *ty != Observed::Uninitialized,
            Self::Call(call) => call.total() > 0,
        }
    }
}

/// All the profiles of one function.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FunctionProfile {
    /// Sites that never ran are left out.
    pub sites: BTreeMap<Pc, SiteProfile>,
    /// Sites whose guard failed. The same bet is not made there again.
    pub failed_bets: BTreeSet<Pc>,
    /// Loops that frames have left for compiled code, so that their counts say nothing of how long they run.
    pub compiled_loops: Vec<LoopId>,
}

impl FunctionProfile {
    pub fn count(&self, pc: Pc) -> u32 {
        if let Some(&SiteProfile::Count(count)) = self.sites.get(&pc) { count } else { 0 }
    }

    pub fn calls(&self) -> u32 {
        self.count(Pc::from_u32(0))
    }

    /// Taken, and not taken.
    pub fn branch(&self, pc: Pc) -> (u32, u32) {
        if let Some(&SiteProfile::Branch { taken, not_taken }) = self.sites.get(&pc) {
            (taken, not_taken)
        } else {
            (0, 0)
        }
    }

    pub fn switch(&self, pc: Pc) -> Option<&[u32]> {
        if let Some(SiteProfile::Switch(counts)) = self.sites.get(&pc) { Some(counts) } else { None }
    }

    pub fn value(&self, pc: Pc) -> Observed<u128> {
        if let Some(&SiteProfile::Value(value)) = self.sites.get(&pc) { value } else { Observed::Uninitialized }
    }

    pub fn exact_type(&self, pc: Pc) -> Observed<TypeIndex> {
        if let Some(&SiteProfile::Type(ty)) = self.sites.get(&pc) { ty } else { Observed::Uninitialized }
    }

    pub fn call(&self, pc: Pc) -> Option<&CallProfile> {
        if let Some(SiteProfile::Call(call)) = self.sites.get(&pc) { Some(call) } else { None }
    }
}
