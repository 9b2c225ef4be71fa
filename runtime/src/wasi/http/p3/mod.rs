//! `wasi:http` 0.3. It has one type for all requests and one for all responses, whose bodies are streams.
//!
//! ```
//! use http_body_util::BodyExt;
//! use wager::wasi::http::p3::{Request, bindings::ServicePre};
//! use wager::wasi::http::{WasiBody, WasiHttpView};
//! use wager::{Result, Store};
//!
//! async fn ask<T: WasiHttpView>(
//!     pre: &ServicePre<T>,
//!     store: &mut Store<T>,
//!     request: http::Request<WasiBody>,
//! ) -> Result<bytes::Bytes> {
//!     let service = pre.instantiate_async(&mut *store).await?;
//!     let (request, _outcome) = Request::from_http(store.data_mut().http().hooks, request);
//!     store
//!         .run_concurrent(async |accessor| {
//!             let response = service.handle(accessor, request).await??;
//!             let response = accessor.with(|store| response.into_http(store, async { Ok(()) }))?;
//!             // The guest writes the body only while the event loop runs.
//!             Ok(response.into_body().collect().await?.to_bytes())
//!         })
//!         .await?
//! }
//! ```

pub mod bindings;
mod body;
mod host;
mod request;
mod response;

pub use bindings::http::types::{DnsErrorPayload, ErrorCode};
pub use request::Request;
pub use response::Response;

use super::WasiHttpView;
use crate::Result;
use crate::component::Linker;

/// See [`WasiHttpHooks::p3_outgoing_body_chunk_size`](super::WasiHttpHooks::p3_outgoing_body_chunk_size).
pub const DEFAULT_OUTGOING_BODY_CHUNK_SIZE: usize = 1 << 20;

/// Defines `wasi:http/types` and `wasi:http/client`, for async calls and blocking ones alike. The other imports of the
/// world `wasi:http/service` come from [`wasi::p3`](crate::wasi::p3).
pub fn add_to_linker<T: WasiHttpView + 'static>(linker: &mut Linker<T>) -> Result<()> {
    host::define(linker)
}
