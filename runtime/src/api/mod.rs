//! The safe embedding API. It checks types and stores, and leaves the work to [`crate::vm`].
//!
//! Two modules give types to what the runtime holds untyped: [`marshal`] to values, and [`crossing`] to calls and to the
//! embedder's data. The others are safe code on top of those.

#[cfg(feature = "async")]
mod async_limiter;
mod backtrace;
mod bottom;
mod caller;
mod code_builder;
mod coredump;
mod crossing;
mod engine;
mod externs;
mod func;
#[cfg(feature = "async")]
mod futures;
mod gc;
mod group;
mod hook;
mod host;
mod instance;
mod interruption;
mod limits;
mod linker;
mod marshal;
mod memory;
mod module;
mod raw;
mod serialize;
mod store;
mod table;
mod trap;
mod typed;
mod types;
mod values;

pub(crate) use crossing::{call_slots, caller, slots_for};
#[cfg(feature = "component-model")]
pub(crate) use futures::{Pending, on_fiber, wait_for};
pub(crate) use marshal::{read_slots, write_slots};
pub(crate) use module::cannot_load;
pub(crate) use store::vm_of_mut;
#[cfg(feature = "component-model")]
pub(crate) use {
    crossing::{NumericFunc, NumericSlots, ensure_can_finish, numeric_host_func, with_data},
    instance::qualified,
    module::text_to_binary,
    store::vm_of,
    trap::into_error,
};

pub use backtrace::{FrameInfo, WasmBacktrace};
pub use bottom::{NoExtern, NoFunc, NoneRef};
pub use caller::Caller;
pub use code_builder::{CodeBuilder, CodeHint};
pub use coredump::WasmCoreDump;
pub use externs::{Export, Extern, Global, Tag};
pub use func::Func;
pub use gc::*;
pub use group::StoreGroup;
pub use host::{IntoFunc, WasmRet};
pub use instance::{Instance, InstancePre};
pub use interruption::Interruption;
pub use limits::{StoreLimits, StoreLimitsBuilder};
pub use linker::{Linker, UnknownImportError};
pub use memory::{Memory, MemoryAccessError, SharedMemory};
pub use module::{ExportType, ImportType, ModuleExport, ResourcesRequired};
pub use raw::ValRaw;
pub use serialize::{ModuleVersionStrategy, Precompiled};
pub use store::{AsContext, AsContextMut, Store, StoreContext, StoreContextMut};
pub use table::Table;
pub use trap::Trap;
pub use typed::{TypedFunc, WasmParams, WasmResults, WasmTy};
pub use types::*;
pub use values::{ContRef, Ref, V128, Val};
#[cfg(feature = "async")]
pub use {async_limiter::ResourceLimiterAsync, futures::WasmTyList, hook::CallHookHandler};
