//! `wasi:http/outgoing-handler`: checks a request against the grants, and sends it in the background.

use super::{Interface, View};
use crate::Result;
use crate::component::Resource;
use crate::wasi::background::Task;
use crate::wasi::http::budget::Charge;
use crate::wasi::http::limits::READ_BUFFER_BYTES;
use crate::wasi::http::p2::bindings::http::types::{ErrorCode, IncomingBody, IncomingResponse, OutgoingRequest};
use crate::wasi::http::{Error, FieldMap, RequestOptions, WasiBody, WasiHttpHooks, WasiHttpView};
use crate::wasi::p2::{Pollable, subscribe};
use async_trait::async_trait;
use http::{HeaderMap, HeaderValue, Request, Response, Uri, header};
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

/// A response, and the task that feeds its body.
type Sent = Result<(Response<WasiBody>, Task<()>), Error>;

enum State {
    Pending(Pin<Box<dyn Future<Output = Sent> + Send>>),
    Ready(Sent),
    Taken,
}

/// The resource `future-incoming-response`. Dropping it cancels the request.
pub struct HostFutureIncomingResponse {
    state: State,
    /// For what is read of the response, until it is handed to that.
    buffer: Option<Charge>,
}

impl HostFutureIncomingResponse {
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<()> {
        if let State::Pending(sending) = &mut self.state {
            self.state = State::Ready(ready!(sending.as_mut().poll(context)));
        }
        Poll::Ready(())
    }
}

#[async_trait]
impl Pollable for HostFutureIncomingResponse {
    async fn ready(&mut self) {
        poll_fn(|context| self.poll(context)).await
    }
}

type Promise = Resource<HostFutureIncomingResponse>;
type Received = Result<Resource<IncomingResponse>, ErrorCode>;

pub(super) fn define<T: WasiHttpView + 'static>(types: &mut Interface<'_, T>) -> Result<()> {
    types.resource::<HostFutureIncomingResponse>("future-incoming-response")?;
    types
        .func("[method]future-incoming-response.subscribe", |view, (this,): (Promise,)| subscribe(view.table, this))?;
    types.func("[method]future-incoming-response.get", get)
}

pub(super) fn handle(
    view: View<'_>,
    (request, options): (Resource<OutgoingRequest>, Option<Resource<RequestOptions>>),
) -> Result<Result<Promise, ErrorCode>> {
    let options = options.map(|options| view.table.delete(options)).transpose()?;
    let request = view.table.delete(request)?;
    let uri = match check_length(&request).and_then(|()| uri_of(&request, view.hooks)) {
        Ok(uri) => uri,
        Err(code) => return Ok(Err(code)),
    };
    let OutgoingRequest { method, headers, body, charge, .. } = request;
    let (headers, headers_charge) = headers.into_parts()?;
    let (mut head, ()) = Request::new(()).into_parts();
    head.method = method;
    head.headers = if view.hooks.set_host_header() { with_host(&uri, headers)? } else { headers };
    head.uri = uri;

    if !view.ctx.allows(&head) {
        view.hooks.request_denied(&head);
        return Ok(Err(ErrorCode::HttpRequestDenied));
    }
    let Ok(connection) = view.ctx.connections.charge(1) else { return Ok(Err(ErrorCode::ConnectionLimitReached)) };
    let buffer = view.ctx.memory.charge(READ_BUFFER_BYTES)?;

    let request = Request::from_parts(head, body.unwrap_or_default());
    let sending = Box::into_pin(view.hooks.send_request(request, options, Box::new(async { Ok(()) })));
    let task = Task::spawn(async move {
        let _charges = (charge, headers_charge);
        let (response, work) = sending.await?;
        let feed = Task::spawn(async move {
            let _connection = connection;
            // The reader of the body sees a failure there.
            _ = Box::into_pin(work).await;
        });
        Ok((response, feed.map_err(internal)?))
    })?;
    // `get` polls this without ever returning to the executor, which would renew the task's budget.
    let sent = tokio::task::coop::unconstrained(async { task.finish().await.map_err(internal)? });
    let promise = HostFutureIncomingResponse { state: State::Pending(Box::pin(sent)), buffer: Some(buffer) };
    Ok(Ok(view.table.push(promise)?))
}

fn internal(error: std::io::Error) -> Error {
    Error::InternalError(Some(error.to_string()))
}

/// A length that the body does not have would let the server take part of it for another request.
fn check_length(request: &OutgoingRequest) -> Result<(), ErrorCode> {
    match request.headers.content_length() {
        Err(_) => Err(ErrorCode::InternalError(Some("the `content-length` is not one number".into()))),
        Ok(Some(1..)) if request.body.is_none() => Err(ErrorCode::HttpRequestBodySize(Some(0))),
        Ok(_) => Ok(()),
    }
}

fn uri_of(request: &OutgoingRequest, hooks: &mut dyn WasiHttpHooks) -> Result<Uri, ErrorCode> {
    let scheme = match &request.scheme {
        Some(scheme) => scheme.try_into().ok().filter(|scheme| hooks.is_supported_scheme(scheme)),
        None => hooks.default_scheme(),
    };
    let scheme = scheme.ok_or(ErrorCode::HttpProtocolError)?;
    let authority = request.authority.as_deref().ok_or(ErrorCode::HttpRequestUriInvalid)?;
    let path = request.path_with_query.as_deref().unwrap_or_default();
    let path = if path.starts_with('/') { path.into() } else { format!("/{path}") };
    let uri = Uri::builder().scheme(scheme).authority(authority).path_and_query(path).build();
    uri.map_err(|_| ErrorCode::HttpRequestUriInvalid)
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

fn get(view: View<'_>, (this,): (Promise,)) -> Result<Option<Result<Received, ()>>> {
    let promise = view.table.get_mut(&this)?;
    if promise.poll(&mut Context::from_waker(Waker::noop())).is_pending() {
        return Ok(None);
    }
    let state = std::mem::replace(&mut promise.state, State::Taken);
    let (State::Ready(sent), Some(buffer)) = (state, promise.buffer.take()) else { return Ok(Some(Err(()))) };
    let (response, feed) = match sent {
        Ok(sent) => sent,
        Err(error) => return Ok(Some(Ok(Err(error.code(view.hooks))))),
    };
    let (head, body) = response.into_parts();
    let response = IncomingResponse {
        status: head.status,
        headers: FieldMap::received(head.headers, view.ctx, view.hooks)?,
        body: Some(IncomingBody::of_response(body, buffer, feed)),
    };
    Ok(Some(Ok(Ok(view.table.push(response)?))))
}
