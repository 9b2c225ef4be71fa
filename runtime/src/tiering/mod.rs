//! When and how code moves between the interpreter and the compiler.

mod settings;
mod stats;

pub(crate) use settings::Settings;
pub use settings::{CallSiteKind, DumpStage, Speculation, Stress, Tier};
pub use stats::{GuardStats, Stats};
