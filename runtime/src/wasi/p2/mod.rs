//! WASI 0.2 for components, and streams in the shape that it gives them. A host implements those to be a guest's
//! standard input or output, whichever version of WASI the guest speaks.
//!
//! The interfaces need the features `component-model` and `wasi-async`.

#[cfg(all(feature = "component-model", feature = "wasi-async"))]
pub mod bindings;
#[cfg(feature = "wasi-async")]
#[cfg_attr(not(feature = "component-model"), allow(unused, reason = "only components poll in this way"))]
mod condition;
#[cfg(all(feature = "component-model", feature = "wasi-async"))]
mod host;
#[cfg(feature = "wasi-async")]
mod immediate;
pub mod pipe;
#[cfg(feature = "wasi-async")]
mod read_stream;
#[cfg(feature = "wasi-async")]
mod shared_io;
#[cfg(feature = "wasi-async")]
mod streams;
#[cfg(all(feature = "component-model", feature = "wasi-async"))]
pub(super) mod view;
#[cfg(feature = "wasi-async")]
mod write_stream;

#[cfg(all(feature = "component-model", feature = "wasi-async"))]
pub(super) use host::State;
#[cfg(all(feature = "component-model", feature = "wasi-async"))]
pub use host::{
    DynPollable, add_to_linker_async, add_to_linker_proxy_interfaces_async, add_to_linker_proxy_interfaces_sync,
    add_to_linker_sync, add_to_linker_with_options_async, add_to_linker_with_options_sync, subscribe,
};
#[cfg(feature = "wasi-async")]
pub use streams::{
    DynInputStream, DynOutputStream, InputStream, IoError, OutputStream, Pollable, StreamError, StreamResult,
};
