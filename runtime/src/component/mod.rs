//! Components: modules that are composed through typed interfaces, under the names of Wasmtime's API.
//!
//! A [`Linker`] supplies the imports of a [`Component`] and makes an [`Instance`], whose functions are called with Rust's
//! types through a [`TypedFunc`], or with [`Val`]s.
//!
//! ```
//! use wager::component::{Component, Linker};
//! use wager::{Engine, Store};
//!
//! let engine = Engine::default();
//! let component = Component::new(
//!     &engine,
//!     r#"(component
//!          (import "double" (func $double (param "n" u32) (result u32)))
//!          (core func $lowered (canon lower (func $double)))
//!          (core module $m
//!            (import "" "double" (func $double (param i32) (result i32)))
//!            (func (export "run") (result i32) (call $double (i32.const 21))))
//!          (core instance $i (instantiate $m (with "" (instance (export "double" (func $lowered))))))
//!          (func (export "run") (result u32) (canon lift (core func $i "run"))))"#,
//! )?;
//! let mut linker = Linker::new(&engine);
//! linker.root().func_wrap("double", |_, (n,): (u32,)| Ok((2 * n,)))?;
//!
//! let mut store = Store::new(&engine, ());
//! let instance = linker.instantiate(&mut store, &component)?;
//! assert_eq!(instance.get_typed_func::<(), (u32,)>(&mut store, "run")?.call(&mut store, ())?, (42,));
//! # Ok::<(), wager::Error>(())
//! ```

// `load` flattens a component into a plan, `link` runs the plan, and `abi` moves values across the calls that it sets
// up. `concurrent` schedules the calls that are async. Everything that runs is an ordinary core module, and nothing here is unsafe.

mod abi;
#[expect(clippy::module_inception, reason = "the file is named after its type")]
mod component;
mod concurrent;
mod func;
mod futures;
mod has_data;
mod instance;
mod limits;
mod link;
mod load;
mod macros;
mod names;
mod resource_table;
mod resources;
mod scopes;
mod serialize;
mod state;
pub mod types;
mod values;
#[cfg(feature = "wave")]
mod wave;

pub use abi::{ComponentNamedList, ComponentType, Lift, Lower, WasmList, WasmStr};
pub use component::{Component, ComponentExportIndex, ExportLookup};
pub use concurrent::{
    Access, Accessor, AccessorTask, AsAccessor, FuncCallConcurrent, JoinHandle, TypedFuncCallConcurrent,
};
pub use concurrent::{Destination, DirectDestination, DirectSource, ReadBuffer, Source, VecBuffer, WriteBuffer};
pub use concurrent::{ErrorContext, ErrorContextAny, FutureAny, FutureReader, StreamAny, StreamReader};
pub use concurrent::{FutureConsumer, FutureProducer, StreamConsumer, StreamProducer, StreamResult};
pub use concurrent::{GuardedFutureReader, GuardedStreamReader};
pub use func::{Func, TypedFunc};
pub use has_data::{HasData, HasSelf};
pub use instance::Instance;
pub use link::{InstancePre, Linker, LinkerInstance, UnknownImportError};
pub use macros::{__generated, ComponentType, Lift, Lower, bindgen, flags};
pub use resource_table::{ResourceTable, ResourceTableError};
pub use resources::{Resource, ResourceAny, ResourceDynamic};
pub use types::{ResourceType, Type};
pub use values::Val;
#[cfg(feature = "wave")]
pub use wasm_wave;

/// What the derives use. It may change in any release.
#[doc(hidden)]
pub mod __internal {
    pub use super::abi::{Check, Context, Expected, Place};
}
