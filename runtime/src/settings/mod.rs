//! What an engine is told: plain values that every layer above reads, and the public [`Config`] that sets them.

mod config;
mod proposals;
mod reservations;
mod tiering;

pub use config::{Config, WasmBacktraceDetails};
pub(crate) use reservations::{Reservations, StackSizes};
pub(crate) use tiering::Settings;
pub use tiering::{CallSiteKind, DumpStage, Speculation, Stress, Tier};
