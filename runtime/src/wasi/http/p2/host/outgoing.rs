//! The messages that a guest makes: `outgoing-request`, and `outgoing-response` with its `response-outparam`.

use super::{Interface, View};
use crate::Result;
use crate::component::Resource;
use crate::wasi::http::limits::MAX_TOKEN_BYTES;
use crate::wasi::http::p2::bindings::http::types::{ErrorCode, Method, OutgoingBody, OutgoingRequest};
use crate::wasi::http::p2::bindings::http::types::{OutgoingResponse, ResponseOutparam, Scheme};
use crate::wasi::http::pipe::{Direction, Sizes};
use crate::wasi::http::target::Target;
use crate::wasi::http::{FieldMap, WasiBody, WasiHttpView, origin};
use http::StatusCode;
use http::uri::{Authority, PathAndQuery};

type Request = Resource<OutgoingRequest>;
type Response = Resource<OutgoingResponse>;
type Outcome<T = ()> = Result<Result<T, ()>>;

pub(super) fn define<T: WasiHttpView + 'static>(types: &mut Interface<'_, T>) -> Result<()> {
    types.resource::<OutgoingRequest>("outgoing-request")?;
    types.func("[constructor]outgoing-request", new_request)?;
    types.func("[method]outgoing-request.method", |view, (this,): (Request,)| {
        Ok(Method::from(view.table.get(&this)?.target.method.clone()))
    })?;
    types.func("[method]outgoing-request.path-with-query", |view, (this,): (Request,)| {
        Ok(view.table.get(&this)?.target.path_with_query.clone())
    })?;
    types.func("[method]outgoing-request.scheme", |view, (this,): (Request,)| {
        Ok(view.table.get(&this)?.target.scheme.clone())
    })?;
    types.func("[method]outgoing-request.authority", |view, (this,): (Request,)| {
        Ok(view.table.get(&this)?.target.authority.clone())
    })?;
    types.func("[method]outgoing-request.headers", |view, (this,): (Request,)| {
        let headers = view.table.get(&this)?.headers.immutable_copy();
        Ok(view.table.push(headers)?)
    })?;
    types.func("[method]outgoing-request.set-method", set_method)?;
    types.func("[method]outgoing-request.set-path-with-query", set_path)?;
    types.func("[method]outgoing-request.set-scheme", set_scheme)?;
    types.func("[method]outgoing-request.set-authority", set_authority)?;
    types.func("[method]outgoing-request.body", |view, (this,): (Request,)| {
        open_body(view, &this, Direction::Request, |request| (&request.headers, &mut request.body))
    })?;

    types.resource::<OutgoingResponse>("outgoing-response")?;
    types.func("[constructor]outgoing-response", new_response)?;
    types.func("[method]outgoing-response.status-code", |view, (this,): (Response,)| {
        Ok(view.table.get(&this)?.status.as_u16())
    })?;
    types.func("[method]outgoing-response.set-status-code", set_status)?;
    types.func("[method]outgoing-response.headers", |view, (this,): (Response,)| {
        let headers = view.table.get(&this)?.headers.immutable_copy();
        Ok(view.table.push(headers)?)
    })?;
    types.func("[method]outgoing-response.body", |view, (this,): (Response,)| {
        open_body(view, &this, Direction::Response, |response| (&response.headers, &mut response.body))
    })?;

    types.resource::<ResponseOutparam>("response-outparam")?;
    types.0.func_wrap("[static]response-outparam.set", |mut store, params| respond(store.data_mut().http(), params))
}

fn new_request(view: View<'_>, (headers,): (Resource<FieldMap>,)) -> Result<Request> {
    let request = OutgoingRequest {
        target: Target::new(view.ctx.memory.charge(0)?),
        headers: view.table.delete(headers)?,
        body: None,
    };
    Ok(view.table.push(request)?)
}

fn set_method(view: View<'_>, (this, method): (Request, Method)) -> Outcome {
    view.table.get_mut(&this)?.target.set_method(method)
}

fn set_path(view: View<'_>, (this, path): (Request, Option<String>)) -> Outcome {
    let is_valid = path
        .as_deref()
        .is_none_or(|path| path.is_empty() || path.starts_with(['/', '?']) && PathAndQuery::try_from(path).is_ok());
    view.table.get_mut(&this)?.target.update(is_valid, |target| target.path_with_query = path)
}

fn set_scheme(view: View<'_>, (this, scheme): (Request, Option<Scheme>)) -> Outcome {
    view.table.get_mut(&this)?.target.set_scheme(scheme)
}

fn set_authority(view: View<'_>, (this, authority): (Request, Option<String>)) -> Outcome {
    let is_valid = authority.as_deref().is_none_or(|text| {
        text.len() <= MAX_TOKEN_BYTES && Authority::try_from(text).is_ok_and(|parsed| origin::split(&parsed).is_some())
    });
    view.table.get_mut(&this)?.target.update(is_valid, |target| target.authority = authority)
}

/// Gives the body of a message once, if its `Content-Length` makes sense.
fn open_body<M: 'static>(
    view: View<'_>,
    message: &Resource<M>,
    direction: Direction,
    parts: fn(&mut M) -> (&FieldMap, &mut Option<WasiBody>),
) -> Outcome<Resource<OutgoingBody>> {
    let (headers, reader) = parts(view.table.get_mut(message)?);
    let (Ok(declared), None) = (headers.content_length(), &reader) else { return Ok(Err(())) };
    let write = view.hooks.p2_outgoing_body_chunk_size().max(1);
    let buffer = write.saturating_mul(view.hooks.p2_outgoing_body_buffer_chunks().max(1));
    let (body, read_end) = OutgoingBody::new(direction, Sizes { buffer, write, declared }, view.ctx.memory.charge(0)?);
    *reader = Some(read_end);
    Ok(Ok(view.table.push(body)?))
}

fn new_response(view: View<'_>, (headers,): (Resource<FieldMap>,)) -> Result<Response> {
    let headers = view.table.delete(headers)?;
    Ok(view.table.push(OutgoingResponse { status: StatusCode::OK, headers, body: None })?)
}

fn set_status(view: View<'_>, (this, status): (Response, u16)) -> Outcome {
    let response = view.table.get_mut(&this)?;
    Ok(StatusCode::from_u16(status).map(|status| response.status = status).map_err(drop))
}

fn respond(
    view: View<'_>,
    (outparam, answer): (Resource<ResponseOutparam>, Result<Response, ErrorCode>),
) -> Result<()> {
    let answer = match answer {
        Ok(response) => {
            let OutgoingResponse { status, headers, body } = view.table.delete(response)?;
            let mut response = http::Response::new(body.unwrap_or_default());
            *response.status_mut() = status;
            *response.headers_mut() = headers.into();
            Ok(response)
        }
        Err(code) => Err(code),
    };
    (view.table.delete(outparam)?.send)(answer);
    Ok(())
}
