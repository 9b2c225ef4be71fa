//! What an engine is told: plain values that every layer above reads, and the public [`Config`] that sets them.
//!
//! `Config` has Wasmtime's settings beside Wager's own. Each of those is of one of three kinds: it is mapped to what
//! Wager does, it is a [hint](hints) that changes nothing, or it is [refused](refusals) when an engine is made.

mod cache;
mod cache_config;
mod compiler;
mod config;
mod hints;
mod pooling;
mod proposals;
mod refusals;
mod reservations;
mod tiering;

pub use cache::Cache;
pub use cache_config::CacheConfig;
pub(crate) use compiler::Processor;
pub use compiler::ProfilingStrategy;
pub use config::{Config, WasmBacktraceDetails};
pub use hints::{CacheStore, Collector, Inlining, OptLevel, RRConfig, RegallocAlgorithm, Strategy};
pub use pooling::{Enabled, InstanceAllocationStrategy, PoolingAllocationConfig};
pub(crate) use reservations::{Reservations, StackSizes};
pub(crate) use tiering::Settings;
pub use tiering::{CallSiteKind, DumpStage, Speculation, Stress, Tier};
pub use wager_compiler::bytecode::fuel::{OperatorCost, VariableOperatorCost};
pub use wasmparser::WasmFeatures;
