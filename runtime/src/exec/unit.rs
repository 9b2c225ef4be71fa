//! Machine code that has been placed in memory, and how to find it from an address.

use super::side_tables::SideTables;
use crate::sys::{BLOCK_PREFIX_BYTES, CodeBlock};
use crate::vm::ModuleSource;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use wager_compiler::abi::{UNIT_PREFIX_BYTES, WatchCell, WatchHeader};
use wager_compiler::artifact::{CallSite, UnitKey};

/// Lives as long as its module, even when replaced: some frame may still be running it.
#[repr(C)]
pub(crate) struct Unit {
    /// First, so that the code finds it at the unit's address.
    pub watch: Watch,
    pub key: UnitKey,
    pub source: Arc<ModuleSource>,
    pub artifact: SideTables,
    /// Its prefix is this unit's address.
    pub block: CodeBlock,
    pub start: usize,
    pub bytes: usize,
    /// How many units for this key came before it.
    pub generation: u32,
    /// Its function's ticks when it was installed, plus those that stress has caused since.
    pub ticks_at_install: AtomicU64,
    pub has_deoptimized: AtomicBool,
}

const _: () = assert!(UNIT_PREFIX_BYTES == BLOCK_PREFIX_BYTES);

impl Unit {
    /// Takes no lock. Gives nothing for a thunk, a stub or Rust's code.
    ///
    /// # Safety
    /// `pc` is where a frame runs or will be returned to, and the code of that frame is kept for `'a`.
    pub unsafe fn containing<'a>(pc: usize) -> Option<&'a Self> {
        let prefix = CodeBlock::start_of(pc)? - UNIT_PREFIX_BYTES;
        // SAFETY: the block that holds a live `pc` is the one found. Its prefix is null, or the unit that owns it.
        unsafe { (*(prefix as *const *const Self)).as_ref() }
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

/// The limit of a unit that has asked to be specialized, and runs on until it is.
const NO_LIMIT: u64 = u64::MAX;

/// Starts with its header, which the unit's code finds by the unit's address.
#[repr(C)]
pub(crate) struct Watch {
    header: WatchHeader,
    pub cells: Vec<WatchCell>,
}

impl Watch {
    pub fn new(sites: usize, limit: u64) -> Self {
        let cells: Vec<_> = (0..sites).map(|_| WatchCell::default()).collect();
        Self { header: WatchHeader { work: 0.into(), limit: limit.into(), cells: cells.as_ptr() as usize }, cells }
    }

    pub fn sites(&self) -> usize {
        self.cells.len()
    }

    /// Makes the frames that are running the unit leave for its successor.
    pub fn retire(&self) {
        self.header.limit.store(0, Relaxed);
    }

    /// Lets the unit run on, and says whether this is the first time that it has reached its limit.
    pub fn lift_limit(&self) -> bool {
        let lift = |limit| (limit != 0 && limit != NO_LIMIT).then_some(NO_LIMIT);
        self.header.limit.fetch_update(Relaxed, Relaxed, lift).is_ok()
    }
}
