//! Machine code that has been placed in memory, and how to find it from an address.

use super::side_tables::SideTables;
use super::watch::Watch;
use crate::vm::ModuleSource;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, PoisonError, RwLock};
use wager_compiler::abi::UNIT_PREFIX_BYTES;
use wager_compiler::artifact::{CallSite, UnitKey};

/// Lives as long as its module, even when replaced: some frame may still be running it.
#[repr(C)]
pub(crate) struct Unit {
    /// First, so that the code finds it at the unit's address.
    pub(super) watch: Watch,
    pub key: UnitKey,
    pub source: Arc<ModuleSource>,
    pub artifact: SideTables,
    pub start: usize,
    pub bytes: usize,
    /// How many units for this key came before it.
    pub generation: u32,
    /// Its function's ticks when it was installed, plus those that stress has caused since.
    pub(super) ticks_at_install: AtomicU64,
    pub(super) has_deoptimized: AtomicBool,
}

static UNITS: RwLock<BTreeMap<usize, Arc<Unit>>> = RwLock::new(BTreeMap::new());

impl Unit {
    pub(super) fn register(self: &Arc<Self>) {
        UNITS.write().unwrap_or_else(PoisonError::into_inner).insert(self.start, self.clone());
    }

    pub(super) fn unregister(&self) {
        UNITS.write().unwrap_or_else(PoisonError::into_inner).remove(&self.start);
    }

    pub fn containing(pc: usize) -> Option<Arc<Self>> {
        let units = UNITS.read().unwrap_or_else(PoisonError::into_inner);
        units.range(..=pc).next_back().map(|(_, unit)| unit).filter(|unit| pc <= unit.start + unit.bytes).cloned()
    }

    /// # Safety
    /// `start` is that of a unit whose module outlives `'a`.
    #[inline]
    pub unsafe fn starting_at<'a>(start: usize) -> &'a Self {
        // SAFETY: the linker wrote the prefix, and the module keeps the unit.
        unsafe { &**((start - UNIT_PREFIX_BYTES) as *const *const Self) }
    }

    pub fn offset_of(&self, pc: usize) -> u32 {
        (pc - self.start) as u32
    }

    pub fn call_returning_to(&self, pc: usize) -> &CallSite {
        self.artifact.call_returning_to(self.offset_of(pc)).unwrap_or_else(|| unreachable!("every call is recorded"))
    }
}
