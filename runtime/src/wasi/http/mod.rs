//! `wasi:http`: guests that answer requests, and guests that send them. The names are those of the crate
//! `wasmtime_wasi_http`.
//!
//! A guest sends no request until its [`WasiHttpCtx`] allows one.
//!
//! ```
//! use wager::component::{Linker, ResourceTable};
//! use wager::wasi::http::{self, WasiHttpCtx, WasiHttpCtxView, WasiHttpView};
//! use wager::wasi::{WasiCtx, WasiCtxView, WasiView};
//! use wager::{Engine, Store};
//!
//! #[derive(Default)]
//! struct Host {
//!     table: ResourceTable,
//!     wasi: WasiCtx,
//!     http: WasiHttpCtx,
//! }
//!
//! impl WasiView for Host {
//!     fn ctx(&mut self) -> WasiCtxView<'_> {
//!         WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
//!     }
//! }
//!
//! impl WasiHttpView for Host {
//!     fn http(&mut self) -> WasiHttpCtxView<'_> {
//!         WasiHttpCtxView { ctx: &mut self.http, table: &mut self.table, hooks: http::default_hooks() }
//!     }
//! }
//!
//! let engine = Engine::default();
//! let mut linker = Linker::<Host>::new(&engine);
//! http::p2::add_to_linker_async(&mut linker)?;
//!
//! let mut store = Store::new(&engine, Host::default());
//! store.data_mut().http.allow_host("https://*.example.com".parse()?);
//! # Ok::<(), wager::Error>(())
//! ```

// What every version of `wasi:http` shares.
mod budget;
mod client;
mod ctx;
mod error;
mod field_functions;
mod fields;
mod hooks;
mod interface;
mod limits;
mod origin;
mod outgoing;
mod pattern;
mod pipe;
mod target;
mod tls;

pub mod p2;
pub mod p3;

pub use client::{RequestOptions, default_send_request};
pub use ctx::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};
pub use error::{Error, Result};
pub use fields::FieldMap;
pub use hooks::{DEFAULT_FORBIDDEN_HEADERS, ForbiddenHeaderFilter, WasiHttpHooks, default_hooks};
pub use pattern::HostPattern;

/// What hyper needs to work on tokio's sockets.
pub mod io {
    #[doc(no_inline)]
    pub use hyper_util::rt::TokioIo;
}

/// The body of any request or response.
pub type WasiBody = http_body_util::combinators::UnsyncBoxBody<bytes::Bytes, Error>;
