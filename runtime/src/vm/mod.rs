//! The state that Wasm code runs on: stores, instances, memories, tables and the GC heap.
//!
//! A store owns everything made in it and frees nothing but GC objects before it is dropped. So the raw addresses in
//! contexts, tables and [`Handle`]s stay valid for as long as the store that they belong to.

mod builtins;
mod bulk;
mod bytes;
#[cfg_attr(not(feature = "component-model"), allow(dead_code, reason = "only tasks set calls aside"))]
mod chains;
mod const_expr;
mod context;
mod engine;
mod entities;
mod externs;
mod first_contents;
mod footprint;
mod fuel;
mod gc;
mod group;
mod hook;
mod host;
mod instance;
mod instantiate;
mod interrupt;
mod limits;
mod memory;
mod memory_image;
mod module;
mod outline;
mod paused;
mod pool;
mod registry;
mod retirement;
mod segments;
mod source;
mod stats;
mod store;
mod stored_image;
mod symbols;
mod table;
mod targets;
mod types;
mod validation;
mod wait;

pub(crate) use bulk::Interruption;
pub(crate) use bytes::ModuleBytes;
#[cfg(feature = "component-model")]
pub(crate) use bytes::ModuleFile;
#[cfg(feature = "async")]
pub(crate) use chains::Chain;
pub(crate) use chains::Chains;
pub(crate) use context::{Context, pause, run_builtin};
pub use engine::{Engine, EngineWeak};
pub(crate) use entities::{Global, Handle, StoreId, TypedBits};
pub(crate) use externs::Extern;
pub(crate) use first_contents::FirstContents;
pub(crate) use gc::{Object, ObjectMut, Root, i31};
pub(crate) use group::Group;
pub use hook::CallHook;
pub(crate) use hook::Hook;
pub use host::ThrownException;
pub(crate) use host::{HostBody, HostFunc, HostFuncs, HostRecord, call_host, host_signature, run_host};
pub(crate) use instance::Instance;
pub(crate) use instantiate::Imports;
pub use interrupt::UpdateDeadline;
pub(crate) use interrupt::{Epochs, Signal, resume_timeouts};
pub use limits::ResourceLimiter;
pub(crate) use limits::{DEFAULT_COUNT_LIMIT, FindLimiter};
pub(crate) use memory::{Bounds, Memory};
pub(crate) use memory_image::MemoryImage;
pub use module::Module;
pub(crate) use module::{Code, LoadedModule};
pub(crate) use outline::{Outline, UnreadBodies};
pub(crate) use paused::Paused;
pub(crate) use pool::{Lease, Resource};
pub use pool::{PoolConcurrencyLimitError, PoolingAllocatorMetrics};
pub(crate) use registry::{RegisteredType, TypeDef, TypeRegistry};
pub(crate) use retirement::{RetiredCode, Retirements};
pub(crate) use source::{ModuleSource, Readiness};
pub use stats::{GuardStats, RegionStats, Stats};
pub(crate) use store::Store;
pub(crate) use stored_image::StoredImage;
pub use symbols::FrameSymbol;
pub(crate) use symbols::{DebugInfo, DisplayName};
pub(crate) use table::Table;
pub(crate) use types::{
    Composite, Declaration, ExternType, FieldType, GlobalType, HeapType, Limits, MemoryType, RefType, StorageType,
    TableType, ValType,
};
pub(crate) use validation::{LateValidation, OnInvalid};
pub use wait::WaitResult;

use std::any::Any;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};
use wager_compiler::abi::TrapCode;

/// Why Wasm frames are being left without returning.
#[derive(Debug)]
pub(crate) enum Unwind {
    Trap(TrapCode),
    /// The exception is in `StoreCells::exception`.
    Exception,
    Host(anyhow::Error),
    Panic(Box<dyn Any + Send>),
}

impl From<TrapCode> for Unwind {
    fn from(code: TrapCode) -> Self {
        Self::Trap(code)
    }
}

impl From<anyhow::Error> for Unwind {
    fn from(error: anyhow::Error) -> Self {
        Self::Host(error)
    }
}

/// `count` items from `start`, if they lie within `len`.
#[inline]
pub(crate) fn checked_range(start: u64, count: u64, len: usize) -> Option<Range<usize>> {
    let end = start.checked_add(count).filter(|&end| end <= len as u64)?;
    Some(start as usize..end as usize)
}

/// Locks state that is consistent wherever a panic can leave it.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
