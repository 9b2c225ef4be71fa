//! The error types that are new in 0.3.

#![expect(missing_docs, reason = "the names are those of the WIT")]

use crate::component::{ComponentType, Lift, Lower};
use crate::wasi::http::field_functions::Refusal;
use crate::wasi::http::p2::bindings::http::types as p2;

/// Why a field was not changed.
#[derive(Clone, Debug, PartialEq, Eq, ComponentType, Lift, Lower)]
#[component(variant)]
pub enum HeaderError {
    #[component(name = "invalid-syntax")]
    InvalidSyntax,
    #[component(name = "forbidden")]
    Forbidden,
    #[component(name = "immutable")]
    Immutable,
    #[component(name = "size-exceeded")]
    SizeExceeded,
    #[component(name = "other")]
    Other(Option<String>),
}

impl From<p2::HeaderError> for HeaderError {
    fn from(error: p2::HeaderError) -> Self {
        match error {
            p2::HeaderError::InvalidSyntax => Self::InvalidSyntax,
            p2::HeaderError::Forbidden => Self::Forbidden,
            p2::HeaderError::Immutable => Self::Immutable,
        }
    }
}

impl Refusal for HeaderError {
    const TOO_LARGE: Option<Self> = Some(Self::SizeExceeded);
}

/// Why a timeout was not set.
#[derive(Clone, Debug, PartialEq, Eq, ComponentType, Lift, Lower)]
#[component(variant)]
pub enum RequestOptionsError {
    #[component(name = "not-supported")]
    NotSupported,
    #[component(name = "immutable")]
    Immutable,
    #[component(name = "other")]
    Other(Option<String>),
}
