//! `wasi:http` 0.2, which serves guests of any 0.2.x.

pub mod bindings;
pub mod body;
mod host;
pub mod types;

use super::WasiHttpView;
use crate::Result;
use crate::component::Linker;
use crate::wasi::{WasiView, p2};

/// See [`WasiHttpHooks::p2_outgoing_body_buffer_chunks`](super::WasiHttpHooks::p2_outgoing_body_buffer_chunks).
pub const DEFAULT_OUTGOING_BODY_BUFFER_CHUNKS: usize = 1;

/// See [`WasiHttpHooks::p2_outgoing_body_chunk_size`](super::WasiHttpHooks::p2_outgoing_body_chunk_size).
pub const DEFAULT_OUTGOING_BODY_CHUNK_SIZE: usize = 1 << 20;

/// Defines all the imports of the world `wasi:http/proxy`, for async calls.
pub fn add_to_linker_async<T: WasiHttpView + WasiView + 'static>(linker: &mut Linker<T>) -> Result<()> {
    p2::add_to_linker_proxy_interfaces_async(linker)?;
    host::define(linker)
}

/// The same, for calls that block their thread.
pub fn add_to_linker_sync<T: WasiHttpView + WasiView + 'static>(linker: &mut Linker<T>) -> Result<()> {
    p2::add_to_linker_proxy_interfaces_sync(linker)?;
    host::define(linker)
}

/// Defines `wasi:http/types` and `wasi:http/outgoing-handler` in a linker that has the rest of WASI.
pub fn add_only_http_to_linker_async<T: WasiHttpView + 'static>(linker: &mut Linker<T>) -> Result<()> {
    host::define(linker)
}

/// The same as [`add_only_http_to_linker_async`]: a guest only ever waits in `wasi:io`.
pub fn add_only_http_to_linker_sync<T: WasiHttpView + 'static>(linker: &mut Linker<T>) -> Result<()> {
    host::define(linker)
}
