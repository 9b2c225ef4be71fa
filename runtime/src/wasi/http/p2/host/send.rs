//! `wasi:http/outgoing-handler`, and the response that it promises.

use super::{Interface, View};
use crate::Result;
use crate::component::Resource;
use crate::wasi::http::budget::Charge;
use crate::wasi::http::outgoing::{Outgoing, Sending, Sent};
use crate::wasi::http::p2::bindings::http::types::{ErrorCode, IncomingBody, IncomingResponse, OutgoingRequest};
use crate::wasi::http::{FieldMap, RequestOptions, WasiHttpView};
use crate::wasi::p2::{Pollable, subscribe};
use async_trait::async_trait;
use std::future::poll_fn;
use std::task::{Context, Poll, Waker, ready};

enum State {
    Pending(Sending),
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
    if let Err(code) = check_length(&request) {
        return Ok(Err(code));
    }
    let OutgoingRequest { target, headers, body } = request;
    let outgoing = Outgoing { target, headers, options, body: body.unwrap_or_default() };
    let (sent, buffer) = match outgoing.send(view.ctx, view.hooks, Box::new(async { Ok(()) }))? {
        Ok(started) => started,
        Err(code) => return Ok(Err(code)),
    };
    let promise = HostFutureIncomingResponse { state: State::Pending(sent), buffer: Some(buffer) };
    Ok(Ok(view.table.push(promise)?))
}

/// A length that the body does not have would let the server take part of it for another request.
fn check_length(request: &OutgoingRequest) -> Result<(), ErrorCode> {
    match request.headers.content_length() {
        Err(_) => Err(ErrorCode::InternalError(Some("the `content-length` is not one number".into()))),
        Ok(Some(1..)) if request.body.is_none() => Err(ErrorCode::HttpRequestBodySize(Some(0))),
        Ok(_) => Ok(()),
    }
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
