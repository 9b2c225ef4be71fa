//! The resource `request`, and its way to and from the crate `http`.

use super::bindings::http::types::Scheme;
use super::body::Body;
use crate::component::Resource;
use crate::wasi::http::budget::Budget;
use crate::wasi::http::outgoing::{self, Outgoing};
use crate::wasi::http::pipe::Direction;
use crate::wasi::http::target::Target;
use crate::wasi::http::{Error, FieldMap, RequestOptions, WasiBody, WasiHttpCtxView, WasiHttpHooks, WasiHttpView};
use crate::{AsContextMut, Result, StoreContextMut};
use bytes::Bytes;
use http::header::HOST;
use http_body_util::BodyExt;
use std::sync::Arc;

/// A request that a guest is to answer, or has made.
pub struct Request {
    pub(super) target: Target,
    /// Its headers.
    pub headers: FieldMap,
    pub(super) options: Option<RequestOptions>,
    pub(super) body: Body,
}

impl Request {
    /// Also gives what the guest reports of its handling of the request. If the URI names no authority, the `Host`
    /// header does, and if it names no scheme, that is HTTP.
    pub fn from_http<B>(
        hooks: &mut dyn WasiHttpHooks,
        req: http::Request<B>,
    ) -> (Self, impl Future<Output = Result<(), Error>> + Send + use<B>)
    where
        B: hyper::body::Body<Data = Bytes> + Send + 'static,
        B::Error: Into<Error>,
    {
        let (head, body) = req.into_parts();
        let host = || head.headers.get(HOST)?.to_str().ok();
        let target = Target {
            scheme: Some(head.uri.scheme_str().map_or(Scheme::Http, scheme_named)),
            authority: head.uri.authority().map(|authority| authority.as_str()).or_else(host).map(Into::into),
            path_with_query: head.uri.path_and_query().map(ToString::to_string),
            method: head.method,
            charge: Budget::own_charge(0),
        };
        let (report, outcome) = super::body::host_report();
        let body = Body::from_host(body.map_err(Into::into).boxed_unsync(), report);
        (Self { target, headers: FieldMap::uncharged(head.headers, hooks), options: None, body }, outcome)
    }

    /// Gives the request and its timeouts. `fut` is the result of its transmission, which the guest is told. The guest
    /// writes the body while the store's event loop runs. This checks no grant.
    ///
    /// # Errors
    /// With an [`ErrorCode`](super::ErrorCode) if it has no valid URI or `Content-Length`.
    pub fn into_http<T: WasiHttpView + 'static>(
        self,
        mut store: impl AsContextMut<Data = T>,
        fut: impl Future<Output = Result<(), Error>> + Send + 'static,
    ) -> Result<(http::Request<WasiBody>, Option<Arc<RequestOptions>>)> {
        let mut store = store.as_context_mut();
        let Outgoing { target, headers, options, body } = self.into_outgoing(store.as_context_mut(), fut)??;
        let hooks = store.data_mut().http().hooks;
        let uri = target.uri(hooks)?;
        let head = outgoing::head(target.method, uri, headers.into(), hooks)?;
        Ok((http::Request::from_parts(head, body), options.map(Arc::new)))
    }

    pub(super) fn into_outgoing<T: WasiHttpView + 'static>(
        self,
        store: StoreContextMut<'_, T>,
        outcome: impl Future<Output = Result<(), Error>> + Send + 'static,
    ) -> Result<Result<Outgoing, super::ErrorCode>> {
        let Self { target, headers, options, body } = self;
        let body = body.into_http(store, &headers, Direction::Request, Box::pin(outcome))?;
        Ok(body.map(|body| Outgoing { target, headers, options, body }))
    }

    /// Puts it in a guest's table, and on that guest's budget.
    pub(super) fn give(mut self, view: WasiHttpCtxView<'_>) -> Result<Resource<Self>> {
        self.headers.charge_to(view.ctx)?;
        self.target.charge = view.ctx.memory.charge(self.target.size())?;
        Ok(view.table.push(self)?)
    }
}

pub(super) fn scheme_named(name: &str) -> Scheme {
    match name {
        _ if name.eq_ignore_ascii_case("http") => Scheme::Http,
        _ if name.eq_ignore_ascii_case("https") => Scheme::Https,
        _ => Scheme::Other(name.into()),
    }
}
