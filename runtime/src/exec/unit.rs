//! Machine code that has been placed in memory.

use super::side_tables::SideTables;
use crate::sys::{BLOCK_PREFIX_BYTES, CodeBlock};
use crate::vm::{Code, Engine, ModuleSource};
use std::sync::atomic::{
    AtomicBool, AtomicU64,
    Ordering::{Relaxed, Release},
};
use std::sync::{Arc, OnceLock, Weak};
use wager_compiler::abi::{Gate, UNIT_PREFIX_BYTES, WatchCell, WatchHeader};
use wager_compiler::artifact::{CallSite, UnitKey};
use wager_compiler::module::ModuleId;

/// One compiled function, or one that starts at a loop. It is freed once it has been replaced and no frame runs it.
#[repr(C)]
pub(crate) struct Unit {
    /// First, so that the code finds it at the unit's address.
    pub watch: Watch,
    pub key: UnitKey,
    pub source: Arc<ModuleSource>,
    /// By their ids, from 1 on.
    pub foreign: Box<[ForeignModule]>,
    pub artifact: SideTables,
    /// Its prefix is this unit's address.
    pub block: CodeBlock,
    pub start: usize,
    pub bytes: usize,
    /// How many units for this key came before it.
    pub generation: u32,
    /// Whether it stands in until its function has a profile.
    pub is_baseline: bool,
    /// Its function's ticks when it was installed, plus those that stress has caused since.
    pub ticks_at_install: AtomicU64,
    pub has_deoptimized: AtomicBool,
    /// Set when it is replaced, to the engine that counts it once it is freed.
    pub retired_by: OnceLock<Engine>,
}

/// A module whose functions a unit may have inlined. The unit does not keep it alive, since two modules can inline each
/// other. Such a body runs only behind a test that has found an instance of the module, which does.
pub(crate) struct ForeignModule {
    pub source: Weak<ModuleSource>,
    pub code: Weak<dyn Code>,
    /// Keeps any other module from getting the addresses that those tests compare.
    pub _cells: Box<dyn Send + Sync>,
}

impl Drop for Unit {
    fn drop(&mut self) {
        if let Some(engine) = self.retired_by.get() {
            engine.lock_stats().freed_code_bytes += self.bytes as u64;
        }
    }
}

const _: () = assert!(UNIT_PREFIX_BYTES == BLOCK_PREFIX_BYTES);

impl Unit {
    /// Nothing for the unit's own module.
    pub fn foreign_module(&self, module: ModuleId) -> Option<&ForeignModule> {
        Some(&self.foreign[module.as_u32().checked_sub(1)? as usize])
    }

    /// Nothing if the module is gone.
    pub fn source_of(&self, module: ModuleId) -> Option<Arc<ModuleSource>> {
        self.foreign_module(module).map_or_else(|| Some(self.source.clone()), |foreign| foreign.source.upgrade())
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

/// What a unit has for a gate until its dispatch loop has been sampled.
static CLOSED_GATE: Gate = Gate::closed();

/// Starts with its header, which the unit's code finds by the unit's address.
#[repr(C)]
pub(crate) struct Watch {
    header: WatchHeader,
    pub cells: Vec<WatchCell>,
}

impl Watch {
    pub fn new(sites: usize, limit: u64) -> Self {
        let cells: Vec<_> = (0..sites).map(|_| WatchCell::default()).collect();
        let gate = (&raw const CLOSED_GATE as usize).into();
        Self {
            header: WatchHeader { work: 0.into(), limit: limit.into(), cells: cells.as_ptr() as usize, gate },
            cells,
        }
    }

    /// The gate must last as long as the unit's module.
    pub fn set_gate(&self, gate: &Gate) {
        self.header.gate.store(std::ptr::from_ref(gate) as usize, Release);
    }

    pub fn sites(&self) -> usize {
        self.cells.len()
    }

    /// Makes the frames that are running the unit leave for its successor. They go through the runtime, and so find
    /// that under its locks; this store need order nothing.
    pub fn retire(&self) {
        self.header.limit.store(0, Relaxed);
    }

    /// Lets the unit run on, and says whether this is the first time that it has reached its limit.
    pub fn lift_limit(&self) -> bool {
        let lift = |limit| (limit != 0 && limit != NO_LIMIT).then_some(NO_LIMIT);
        self.header.limit.fetch_update(Relaxed, Relaxed, lift).is_ok()
    }
}
