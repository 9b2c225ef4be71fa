//! The `wager` command and WASI, as their users meet them.

mod bad_input;
#[cfg(compiles)]
mod cache;
mod components;
mod early;
mod endings;
#[cfg(compiles)]
mod engine_options;
mod groups;
mod host_files;
mod http;
mod limits;
#[cfg(compiles)]
mod passes;
mod precompiled;
#[cfg(compiles)]
mod process;
mod profile;
#[cfg(compiles)]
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
