//! Numbers for the functions of all an engine's modules, by which a profile names a callee in another instance.
//!
//! A module takes a range of numbers, one for each function. Where the range starts follows from the module's shape, so
//! a profile from the cache mostly means the same in the next run. It is only a hint: a guard tests the callee itself.

use super::{Code, lock};
use rustc_hash::FxBuildHasher;
use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, Weak};
use wager_compiler::module::{FuncIndex, ModuleInfo};
use wager_compiler::profile::ForeignTarget;

/// Modules of one shape take the places in the order in which they are loaded. Past this many, their ids choose.
const ORDERED_TRIES: u64 = 16;
const TRIES: u64 = 32;

/// The end of a module's numbers, and its code.
type Range = (u32, Weak<dyn Code>);

/// By each range's first number.
#[derive(Default)]
pub(crate) struct Targets(Mutex<BTreeMap<u32, Range>>);

impl Targets {
    /// Gives the number of the module's function 0, or zero if it gets none. `id` is the module's.
    pub(super) fn add(&self, id: u64, info: &ModuleInfo, code: &Arc<dyn Code>) -> u32 {
        if info.escaping_funcs.is_empty() {
            return 0;
        }
        let count = info.funcs.len() as u32;
        let shape = (count, info.types.len(), info.exports.len(), &info.code_section);
        let mut ranges = lock(&self.0);
        let mut starts = (0..TRIES).map(|attempt| {
            let hash = FxBuildHasher.hash_one((attempt, if attempt < ORDERED_TRIES { 0 } else { id }, shape));
            ForeignTarget::FIRST + (hash % u64::from(u32::MAX - ForeignTarget::FIRST - count)) as u32
        });
        let is_free = |&start: &u32| ranges.range(..start + count).next_back().is_none_or(|(_, it)| it.0 <= start);
        let Some(start) = starts.find(is_free) else { return 0 };
        ranges.insert(start, (start + count, Arc::downgrade(code)));
        start
    }

    pub(super) fn remove(&self, first: u32) {
        lock(&self.0).remove(&first);
    }

    /// The function, which may be an import, if a module has this number now.
    pub fn find(&self, ForeignTarget(target): ForeignTarget) -> Option<(Arc<dyn Code>, FuncIndex)> {
        let ranges = lock(&self.0);
        let (start, (_, code)) = ranges.range(..=target).next_back().filter(|(_, (end, _))| target < *end)?;
        Some((code.upgrade()?, FuncIndex::from_u32(target - start)))
    }
}
