//! The world `wasi:http/service` in Rust's terms, under the paths that generated bindings would have.

mod errors;
mod service;

pub use service::{Handler, Service, ServicePre};

/// The package `wasi:http`.
pub mod http {
    /// The interface `wasi:http/types`. What has not changed since 0.2 is the same type.
    pub mod types {
        pub use super::super::errors::{HeaderError, RequestOptionsError};
        pub use crate::wasi::http::p2::bindings::http::types::{
            DnsErrorPayload, ErrorCode, FieldSizePayload, Fields, Headers, Method, Scheme, TlsAlertReceivedPayload,
            Trailers,
        };
        pub use crate::wasi::http::p3::{Request, Response};
    }
}
