//! When and how code moves between the interpreter and the compiler.

mod settings;
mod stats;

pub(crate) use settings::Settings;
pub use settings::{CallSiteKind, DumpStage, Speculation, Stress, Tier};
pub use stats::{GuardStats, Stats};

use crate::vm::ModuleSource;
use std::sync::Arc;

pub(crate) struct Tiering(Settings);

impl Tiering {
    pub fn new(settings: Settings) -> Arc<Self> {
        Arc::new(Self(settings))
    }

    pub fn settings(&self) -> &Settings {
        &self.0
    }

    pub fn stats(&self) -> Stats {
        let _ = &self.0.cache_dir;
        Stats::default()
    }
}

pub(crate) struct ModuleCode(Arc<ModuleSource>);

impl ModuleCode {
    pub fn new(_tiering: &Arc<Tiering>, source: Arc<ModuleSource>) -> Arc<Self> {
        Arc::new(Self(source))
    }

    pub fn source(&self) -> &Arc<ModuleSource> {
        &self.0
    }

    pub fn cell_address(&self, _func: wager_compiler::module::FuncIndex) -> usize {
        1
    }
}
