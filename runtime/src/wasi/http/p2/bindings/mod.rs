//! The world `wasi:http/proxy` in Rust's terms, under the paths that generated bindings would have.

mod error_code;
pub mod proxy;
mod values;

/// An instance that answers requests, in async calls.
pub type Proxy = proxy::Proxy<true>;

/// What makes a [`Proxy`] for each request.
pub type ProxyPre<T> = proxy::ProxyPre<T, true>;

/// The package `wasi:http`.
pub mod http {
    /// The interface `wasi:http/types`.
    pub mod types {
        pub use super::super::error_code::{DnsErrorPayload, ErrorCode, FieldSizePayload, TlsAlertReceivedPayload};
        pub use super::super::values::{HeaderError, Method, Scheme};
        pub use crate::wasi::http::p2::body::{
            HostFutureTrailers as FutureTrailers, HostIncomingBody as IncomingBody, HostOutgoingBody as OutgoingBody,
        };
        pub use crate::wasi::http::p2::types::{
            HostFutureIncomingResponse as FutureIncomingResponse, HostIncomingRequest as IncomingRequest,
            HostIncomingResponse as IncomingResponse, HostOutgoingRequest as OutgoingRequest,
            HostOutgoingResponse as OutgoingResponse, HostResponseOutparam as ResponseOutparam,
        };
        pub use crate::wasi::http::{FieldMap as Fields, FieldMap as Headers, FieldMap as Trailers, RequestOptions};
    }
}

/// The same for calls that block their thread.
pub mod sync {
    pub use super::http;

    /// An instance that answers requests.
    pub type Proxy = super::proxy::Proxy<false>;

    /// What makes a [`Proxy`] for each request.
    pub type ProxyPre<T> = super::proxy::ProxyPre<T, false>;
}
