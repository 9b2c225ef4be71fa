//! Machine code that has been placed in memory, and how to find it from an address.

use super::side_tables::SideTables;
use super::watch::Watch;
use crate::sys::{BLOCK_PREFIX_BYTES, CodeBlock};
use crate::vm::ModuleSource;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};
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
    /// Its prefix is this unit's address.
    pub block: CodeBlock,
    pub start: usize,
    pub bytes: usize,
    /// How many units for this key came before it.
    pub generation: u32,
    /// Its function's ticks when it was installed, plus those that stress has caused since.
    pub(super) ticks_at_install: AtomicU64,
    pub(super) has_deoptimized: AtomicBool,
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
