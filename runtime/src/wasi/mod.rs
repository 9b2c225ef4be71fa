//! WASI: arguments, environment, files, clocks, standard streams and threads for a guest.
//!
//! A guest starts with nothing, and sees only what its [`WasiCtxBuilder`] grants. The names are those of the crate
//! `wasmtime_wasi`.
//!
//! ```
//! use wager::wasi::p1::{self, WasiP1Ctx};
//! use wager::wasi::{MemoryOutputPipe, WasiCtxBuilder};
//! use wager::{Engine, Linker, Module, Store};
//!
//! # fn main() -> wager::Result<()> {
//! let engine = Engine::default();
//! let module = Module::new(
//!     &engine,
//!     r#"(module
//!          (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
//!          (memory (export "memory") 1)
//!          (data (i32.const 0) "\08\00\00\00\05\00\00\00hello")
//!          (func (export "_start")
//!            (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 16)))))"#,
//! )?;
//! let mut linker = Linker::<WasiP1Ctx>::new(&engine);
//! p1::add_to_linker_sync(&mut linker, |wasi| wasi)?;
//!
//! let stdout = MemoryOutputPipe::new(1024);
//! let mut store = Store::new(&engine, WasiCtxBuilder::new().stdout(stdout.clone()).build_p1());
//! let instance = linker.instantiate(&mut store, &module)?;
//! instance.get_typed_func::<(), ()>(&mut store, "_start")?.call(&mut store, ())?;
//! assert_eq!(stdout.contents(), b"hello");
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]

// The core, which knows neither the guest's memory nor its numbers for things.
mod abi;
#[cfg(feature = "wasi-async")]
mod background;
mod builder;
pub mod cli;
pub mod clocks;
mod ctx;
mod directory;
mod failure;
mod file;
pub mod filesystem;
mod forbidden;
mod links;
mod memory_streams;
mod open;
pub mod random;
mod readiness;
mod resource;
pub mod sockets;
mod stdio;
mod sys;
mod times;
mod transfer;
mod waiter;

// What the interfaces of 0.2 and 0.3 have in common.
#[cfg(all(feature = "component-model", feature = "wasi-async"))]
mod host;

// A face on it for each version or proposal.
#[cfg(feature = "wasi-http")]
pub mod http;
pub mod p0;
pub mod p1;
pub mod p2;
#[cfg(all(feature = "component-model", feature = "wasi-async"))]
pub mod p3;
pub mod threads;

#[cfg(feature = "component-model")]
#[doc(no_inline)]
pub use crate::component::{ResourceTable, ResourceTableError};
#[cfg(feature = "wasi-async")]
#[doc(no_inline)]
pub use async_trait::async_trait;
pub use builder::WasiCtxBuilder;
pub use clocks::{HostMonotonicClock, HostWallClock};
pub use ctx::WasiCtx;
pub use failure::I32Exit;
pub use filesystem::FsPerms;
pub use memory_streams::{MemoryInput, MemoryOutput};
#[cfg(all(feature = "component-model", feature = "wasi-async"))]
pub use p2::view::{WasiCtxView, WasiView};
#[doc(no_inline)]
pub use rand_core::Rng;
pub use random::{Deterministic, thread_rng};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Input that is made of a `Vec<u8>`.
pub type MemoryInputPipe = MemoryInput<Vec<u8>>;

/// Output that is collected as a `Vec<u8>`.
pub type MemoryOutputPipe = MemoryOutput<Vec<u8>>;

/// Only the host's own code can panic under these locks, and what they guard stays valid if it does.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
