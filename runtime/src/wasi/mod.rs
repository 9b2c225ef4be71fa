//! WASI preview 1: arguments, environment, files, clocks and standard streams for a guest.
//!
//! A guest starts with nothing, and sees only what its [`WasiCtxBuilder`] grants.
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

mod abi;
mod blocking;
mod buffers;
mod builder;
mod descriptor;
mod directory;
mod failure;
mod file;
mod forbidden;
mod links;
mod memory;
mod open;
pub mod p0;
pub mod p1;
mod pipe;
mod readiness;
mod stdio;

pub use builder::{FsPerms, WasiCtxBuilder};
pub use failure::I32Exit;
pub use pipe::{MemoryInputPipe, MemoryOutputPipe};
