//! The method of a request and the parts of its URI, which a guest sets one by one.

use super::WasiHttpHooks;
use super::budget::Charge;
use super::limits::MAX_TOKEN_BYTES;
use super::origin::Origin;
use super::p2::bindings::http::types::{ErrorCode, Method, Scheme};
use crate::Result;
use http::Uri;

/// What a setter tells the guest. Its outer error is a trap.
pub(super) type Outcome = Result<Result<(), ()>>;

pub(super) struct Target {
    pub method: http::Method,
    pub scheme: Option<Scheme>,
    pub authority: Option<String>,
    pub path_with_query: Option<String>,
    /// For those four.
    pub charge: Charge,
}

impl Target {
    pub fn new(charge: Charge) -> Self {
        Self { method: http::Method::GET, scheme: None, authority: None, path_with_query: None, charge }
    }

    pub fn size(&self) -> usize {
        let scheme = if let Some(Scheme::Other(name)) = &self.scheme { Some(name) } else { None };
        let parts = [scheme, self.authority.as_ref(), self.path_with_query.as_ref()];
        parts.into_iter().flatten().map(String::len).sum::<usize>() + self.method.as_str().len()
    }

    /// Makes a change if the new part is valid, and charges for it.
    pub fn update(&mut self, is_valid: bool, change: impl FnOnce(&mut Self)) -> Outcome {
        if !is_valid {
            return Ok(Err(()));
        }
        change(self);
        Ok(Ok(self.charge.resize(self.size())?))
    }

    pub fn set_method(&mut self, method: Method) -> Outcome {
        let Ok(method) = http::Method::try_from(method) else { return Ok(Err(())) };
        self.update(method.as_str().len() <= MAX_TOKEN_BYTES, |target| target.method = method)
    }

    pub fn set_scheme(&mut self, scheme: Option<Scheme>) -> Outcome {
        let is_valid = scheme.as_ref().is_none_or(|scheme| {
            let parsed = http::uri::Scheme::try_from(scheme);
            parsed.is_ok_and(|scheme| scheme.as_str().starts_with(|first: char| first.is_ascii_alphabetic()))
        });
        self.update(is_valid, |target| target.scheme = scheme)
    }

    /// It has a scheme, a host and no user, as the grants expect.
    pub fn uri(&self, hooks: &mut dyn WasiHttpHooks) -> Result<Uri, ErrorCode> {
        let scheme = match &self.scheme {
            Some(scheme) => scheme.try_into().ok().filter(|scheme| hooks.is_supported_scheme(scheme)),
            None => hooks.default_scheme(),
        };
        let scheme = scheme.ok_or(ErrorCode::HttpProtocolError)?;
        let authority = self.authority.as_deref().ok_or(ErrorCode::HttpRequestUriInvalid)?;
        let path = self.path_with_query.as_deref().unwrap_or_default();
        let path = if path.starts_with('/') { path.into() } else { format!("/{path}") };
        let uri = Uri::builder().scheme(scheme).authority(authority).path_and_query(path).build();
        uri.ok().filter(|uri| Origin::of(uri).is_some()).ok_or(ErrorCode::HttpRequestUriInvalid)
    }
}
