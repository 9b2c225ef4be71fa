//! When and how code moves between the interpreter and the compiler.

mod ahead;
pub(crate) mod cache;
mod compile;
mod events;
mod link;
mod log;
mod module;
mod policy;
mod queue;
mod settings;
mod side_tables;
mod stats;
pub(crate) mod thresholds;
mod unit;
mod watch;

pub(crate) use log::{Happening, Record};
pub(crate) use module::{FunctionCell, ModuleCode};
pub(crate) use settings::Settings;
pub use settings::{CallSiteKind, DumpStage, Speculation, Stress, Tier};
pub(crate) use side_tables::PlacedExit;
pub use stats::{GuardStats, Stats};
pub(crate) use unit::Unit;

use std::sync::{Arc, Mutex};

/// What the modules of one engine share.
pub(crate) struct Tiering {
    settings: Settings,
    stats: Mutex<Stats>,
    queue: queue::Queue,
}

impl Tiering {
    pub fn new(mut settings: Settings) -> Arc<Self> {
        if !wager_compiler::can_compile() {
            settings.tier = Tier::Interpreter;
        }
        settings.target.for_valgrind = crate::sys::is_under_valgrind();
        if settings.perf_map {
            crate::sys::show_code_to_perf();
        }
        Arc::new(Self { settings, stats: Mutex::default(), queue: queue::Queue::default() })
    }

    #[inline]
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn stats(&self) -> Stats {
        crate::vm::lock(&self.stats).clone()
    }
}

impl std::fmt::Debug for Tiering {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Tiering").field("settings", &self.settings).finish_non_exhaustive()
    }
}
