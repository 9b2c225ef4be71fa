//! A WebAssembly runtime that interprets at once and compiles hot code on what it saw.
//!
//! The API has the names and signatures of Wasmtime's. An [`Engine`] loads a [`Module`]; a [`Linker`] supplies its
//! imports and makes an [`Instance`] in a [`Store`], which owns all state; a [`TypedFunc`] calls into it.
//!
//! ```
//! use wager::{Caller, Engine, Linker, Module, Store};
//!
//! let engine = Engine::default();
//! let module = Module::new(
//!     &engine,
//!     r#"(module
//!          (import "host" "add" (func $add (param i32)))
//!          (func (export "run") (param i32) (call $add (i32.mul (local.get 0) (i32.const 2)))))"#,
//! )?;
//! let mut linker = Linker::new(&engine);
//! linker.func_wrap("host", "add", |mut caller: Caller<'_, i32>, n: i32| *caller.data_mut() += n)?;
//!
//! let mut store = Store::new(&engine, 2);
//! let instance = linker.instantiate(&mut store, &module)?;
//! instance.get_typed_func::<i32, ()>(&mut store, "run")?.call(&mut store, 20)?;
//! assert_eq!(*store.data(), 42);
//! # Ok::<(), wager::Error>(())
//! ```
//!
//! # Handles and panics
//!
//! [`Instance`], [`Func`], [`Memory`], [`Table`], [`Global`] and [`Tag`] are handles into the store that they were
//! made in. Their methods panic when they are given another store. Passing such a handle as an import or a value to
//! another store is an error, and so is any use of a GC reference there.
#![warn(missing_docs)]

// For the code that the macros generate within this crate.
#[cfg(feature = "component-model")]
extern crate self as wager;

mod api;
#[cfg(feature = "component-model")]
pub mod component;
pub mod error;
mod exec;
mod interpreter;
pub mod profile;
mod settings;
mod sys;
mod tiering;
mod unchecked;
mod vm;
pub mod wasi;

pub use anyhow;
pub use api::*;
pub use error::{Error, FromAnyhow, OutOfMemory, Result, ToWasmtimeResult, bail, ensure, format_err};
pub use profile::GuestProfiler;
pub use settings::*;
pub use sys::{is_cache_entry, with_standard_floats, without_write_signals};
pub use vm::{
    CallHook, Engine, EngineWeak, FrameSymbol, GuardStats, Module, PoolConcurrencyLimitError, PoolingAllocatorMetrics,
    RegionStats, ResourceLimiter, Stats, ThrownException, UpdateDeadline, WaitResult,
};
