//! The way out for a guest's request: it is checked against the grants, and sent in the background.

use super::budget::Charge;
use super::hooks::Work;
use super::limits::READ_BUFFER_BYTES;
use super::p2::bindings::http::types::ErrorCode;
use super::target::Target;
use super::{Error, FieldMap, RequestOptions, WasiBody, WasiHttpCtx, WasiHttpHooks};
use crate::Result;
use crate::wasi::background::Task;
use http::{HeaderMap, HeaderValue, Request, Response, Uri, header, request};
use std::pin::Pin;

/// A response, and the task that feeds its body.
pub(super) type Sent = Result<(Response<WasiBody>, Task<()>), Error>;

/// Dropping it cancels the request.
pub(super) type Sending = Pin<Box<dyn Future<Output = Sent> + Send>>;

pub(super) struct Outgoing {
    pub target: Target,
    pub headers: FieldMap,
    pub options: Option<RequestOptions>,
    pub body: WasiBody,
}

impl Outgoing {
    /// Also gives the charge for what is read of the response. `outcome` is for the hook.
    pub fn send(
        self,
        ctx: &WasiHttpCtx,
        hooks: &mut dyn WasiHttpHooks,
        outcome: Work,
    ) -> Result<Result<(Sending, Charge), ErrorCode>> {
        let uri = match self.target.uri(hooks) {
            Ok(uri) => uri,
            Err(code) => return Ok(Err(code)),
        };
        let (headers, headers_charge) = self.headers.into_parts()?;
        let head = head(self.target.method.clone(), uri, headers, hooks)?;
        if !ctx.allows(&head) {
            hooks.request_denied(&head);
            return Ok(Err(ErrorCode::HttpRequestDenied));
        }
        let Ok(connection) = ctx.connections.charge(1) else { return Ok(Err(ErrorCode::ConnectionLimitReached)) };
        let buffer = ctx.memory.charge(READ_BUFFER_BYTES)?;

        let sending = Box::into_pin(hooks.send_request(Request::from_parts(head, self.body), self.options, outcome));
        let charges = (self.target.charge, headers_charge);
        let task = Task::spawn(async move {
            let _charges = charges;
            let (response, work) = sending.await?;
            let feed = Task::spawn(async move {
                let _connection = connection;
                // The reader of the body sees a failure there.
                _ = Box::into_pin(work).await;
            });
            Ok((response, feed.map_err(internal)?))
        })?;
        // A guest may poll this without ever returning to the executor, which would renew the task's budget.
        let sent = tokio::task::coop::unconstrained(async { task.finish().await.map_err(internal)? });
        Ok(Ok((Box::pin(sent), buffer)))
    }
}

fn internal(error: std::io::Error) -> Error {
    Error::InternalError(Some(error.to_string()))
}

pub(super) fn head(
    method: http::Method,
    uri: Uri,
    headers: HeaderMap,
    hooks: &mut dyn WasiHttpHooks,
) -> Result<request::Parts> {
    let (mut head, ()) = Request::new(()).into_parts();
    head.method = method;
    head.headers = if hooks.set_host_header() { with_host(&uri, headers)? } else { headers };
    head.uri = uri;
    Ok(head)
}

/// It comes first, as servers expect. One that the hooks have let the guest set takes its place.
fn with_host(uri: &Uri, headers: HeaderMap) -> Result<HeaderMap> {
    let Some(authority) = uri.authority().filter(|_| !headers.contains_key(header::HOST)) else { return Ok(headers) };
    let mut all = HeaderMap::new();
    all.try_append(header::HOST, HeaderValue::from_str(authority.as_str())?)?;
    for (name, value) in &headers {
        all.try_append(name, value.clone())?;
    }
    Ok(all)
}
