//! The `wager` command and WASI, as their users meet them.

mod bad_input;
#[cfg(feature = "cranelift")]
mod cache;
mod components;
mod endings;
#[cfg(feature = "cranelift")]
mod engine_options;
mod groups;
mod host_files;
mod http;
mod limits;
#[cfg(feature = "cranelift")]
mod passes;
mod precompiled;
#[cfg(feature = "cranelift")]
mod process;
mod profile;
#[cfg(feature = "cranelift")]
mod regions;
mod run_options;
mod script;
mod signals;
mod stream_kinds;
mod streams;
mod support;
mod timeouts;
mod wasi;
mod wasi_p2;
mod wasi_p3;
mod wasi_p3_sockets;
mod wast;
mod wit;
