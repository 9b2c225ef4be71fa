//! The small value types of `wasi:http/types`.

#![expect(missing_docs, reason = "the names are those of the WIT")]

use crate::component::{ComponentType, Lift, Lower};
use http::method::InvalidMethod;
use http::uri::InvalidUri;

/// The method of a request.
#[derive(Clone, Debug, PartialEq, Eq, ComponentType, Lift, Lower)]
#[component(variant)]
pub enum Method {
    #[component(name = "get")]
    Get,
    #[component(name = "head")]
    Head,
    #[component(name = "post")]
    Post,
    #[component(name = "put")]
    Put,
    #[component(name = "delete")]
    Delete,
    #[component(name = "connect")]
    Connect,
    #[component(name = "options")]
    Options,
    #[component(name = "trace")]
    Trace,
    #[component(name = "patch")]
    Patch,
    #[component(name = "other")]
    Other(String),
}

static METHODS: [(Method, http::Method); 9] = [
    (Method::Get, http::Method::GET),
    (Method::Head, http::Method::HEAD),
    (Method::Post, http::Method::POST),
    (Method::Put, http::Method::PUT),
    (Method::Delete, http::Method::DELETE),
    (Method::Connect, http::Method::CONNECT),
    (Method::Options, http::Method::OPTIONS),
    (Method::Trace, http::Method::TRACE),
    (Method::Patch, http::Method::PATCH),
];

impl From<http::Method> for Method {
    fn from(method: http::Method) -> Self {
        let known = METHODS.iter().find(|(_, known)| *known == method);
        known.map_or_else(|| Self::Other(method.to_string()), |(case, _)| case.clone())
    }
}

impl TryFrom<Method> for http::Method {
    type Error = InvalidMethod;

    fn try_from(method: Method) -> Result<Self, InvalidMethod> {
        match (METHODS.iter().find(|(case, _)| *case == method), method) {
            (Some((_, known)), _) => Ok(known.clone()),
            (None, Method::Other(name)) => name.parse(),
            (None, _) => unreachable!("the table has every other case"),
        }
    }
}

/// The scheme of a request.
#[derive(Clone, Debug, PartialEq, Eq, ComponentType, Lift, Lower)]
#[component(variant)]
pub enum Scheme {
    #[component(name = "HTTP")]
    Http,
    #[component(name = "HTTPS")]
    Https,
    #[component(name = "other")]
    Other(String),
}

impl TryFrom<&Scheme> for http::uri::Scheme {
    type Error = InvalidUri;

    fn try_from(scheme: &Scheme) -> Result<Self, InvalidUri> {
        match scheme {
            Scheme::Http => Ok(Self::HTTP),
            Scheme::Https => Ok(Self::HTTPS),
            Scheme::Other(name) => name.to_ascii_lowercase().parse(),
        }
    }
}

/// Why a field was not changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ComponentType, Lift, Lower)]
#[component(variant)]
pub enum HeaderError {
    #[component(name = "invalid-syntax")]
    InvalidSyntax,
    #[component(name = "forbidden")]
    Forbidden,
    #[component(name = "immutable")]
    Immutable,
}
