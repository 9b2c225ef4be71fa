//! The requests and responses that a guest holds, and how a host hands it one to answer.

use super::bindings::http::types::{ErrorCode, Scheme};
use super::body::{HostIncomingBody, HyperOutgoingBody};
use crate::Result;
use crate::component::Resource;
use crate::error::Context as _;
use crate::wasi::http::target::Target;
use crate::wasi::http::{Error, FieldMap, WasiHttpCtxView};
use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, Uri, header};
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::sync::oneshot;

pub use super::host::HostFutureIncomingResponse;

/// What a guest answers.
type Answer = Result<Response<HyperOutgoingBody>, ErrorCode>;

/// The resource `incoming-request`.
pub struct HostIncomingRequest {
    pub(super) method: Method,
    pub(super) scheme: Scheme,
    pub(super) authority: String,
    pub(super) uri: Uri,
    pub(super) headers: FieldMap,
    /// Until the guest takes it.
    pub body: Option<HostIncomingBody>,
}

/// The resource `response-outparam`.
pub struct HostResponseOutparam {
    /// Is given the guest's answer.
    pub send: Box<dyn FnOnce(Answer) + Send + Sync>,
}

/// The resource `outgoing-response`.
pub struct HostOutgoingResponse {
    pub(super) status: StatusCode,
    pub(super) headers: FieldMap,
    pub(super) body: Option<HyperOutgoingBody>,
}

/// The resource `outgoing-request`. Its setters have checked each part.
pub struct HostOutgoingRequest {
    pub(super) target: Target,
    pub(super) headers: FieldMap,
    pub(super) body: Option<HyperOutgoingBody>,
}

/// The resource `incoming-response`.
pub struct HostIncomingResponse {
    pub(super) status: StatusCode,
    pub(super) headers: FieldMap,
    pub(super) body: Option<HostIncomingBody>,
}

impl WasiHttpCtxView<'_> {
    /// Makes the first argument of the guest's handler. `scheme` is that by which the request came.
    ///
    /// # Errors
    /// If neither the URI nor a `Host` header names an authority, or the guest is at a limit.
    pub fn new_incoming_request<B>(&mut self, scheme: Scheme, req: Request<B>) -> Result<Resource<HostIncomingRequest>>
    where
        B: Body<Data = Bytes> + Send + 'static,
        B::Error: Into<Error>,
    {
        let (head, body) = req.into_parts();
        let authority = match head.uri.authority() {
            Some(authority) => authority.as_str(),
            None => head.headers.get(header::HOST).context("the request has no `Host` header")?.to_str()?,
        };
        let request = HostIncomingRequest {
            method: head.method,
            scheme,
            authority: authority.into(),
            uri: head.uri,
            headers: FieldMap::received(head.headers, self.ctx, self.hooks)?,
            body: Some(HostIncomingBody::new(body.map_err(Into::into).boxed_unsync())),
        };
        Ok(self.table.push(request)?)
    }

    /// Makes its second argument. If the guest gives no answer, `result` is dropped, at the latest with the store.
    pub fn new_response_outparam(&mut self, result: oneshot::Sender<Answer>) -> Result<Resource<HostResponseOutparam>> {
        // The guest learns that nobody listens when it writes the body.
        self.new_response_outparam_from_callback(|answer| _ = result.send(answer))
    }

    /// The same, with a function that is called within the guest's call.
    pub fn new_response_outparam_from_callback(
        &mut self,
        callback: impl FnOnce(Answer) + Send + Sync + 'static,
    ) -> Result<Resource<HostResponseOutparam>> {
        Ok(self.table.push(HostResponseOutparam { send: Box::new(callback) })?)
    }
}
