//! The messages that a guest receives: `incoming-request` and `incoming-response`.

use super::{Interface, View};
use crate::Result;
use crate::component::Resource;
use crate::wasi::http::WasiHttpView;
use crate::wasi::http::p2::bindings::http::types::{IncomingBody, IncomingRequest, IncomingResponse, Method};

type Request = (Resource<IncomingRequest>,);
type Response = (Resource<IncomingResponse>,);

pub(super) fn define<T: WasiHttpView + 'static>(types: &mut Interface<'_, T>) -> Result<()> {
    types.resource::<IncomingRequest>("incoming-request")?;
    types.func("[method]incoming-request.method", |view, (this,): Request| {
        Ok(Method::from(view.table.get(&this)?.method.clone()))
    })?;
    types.func("[method]incoming-request.path-with-query", |view, (this,): Request| {
        Ok(view.table.get(&this)?.uri.path_and_query().map(ToString::to_string))
    })?;
    types.func("[method]incoming-request.scheme", |view, (this,): Request| {
        Ok(Some(view.table.get(&this)?.scheme.clone()))
    })?;
    types.func("[method]incoming-request.authority", |view, (this,): Request| {
        Ok(Some(view.table.get(&this)?.authority.clone()))
    })?;
    types.func("[method]incoming-request.headers", |view, (this,): Request| {
        let headers = view.table.get(&this)?.headers.immutable_copy();
        Ok(view.table.push(headers)?)
    })?;
    types.func("[method]incoming-request.consume", |view, (this,): Request| {
        let body = view.table.get_mut(&this)?.body.take();
        consume(view, body)
    })?;

    types.resource::<IncomingResponse>("incoming-response")?;
    types.func("[method]incoming-response.status", |view, (this,): Response| {
        Ok(view.table.get(&this)?.status.as_u16())
    })?;
    types.func("[method]incoming-response.headers", |view, (this,): Response| {
        let headers = view.table.get(&this)?.headers.immutable_copy();
        Ok(view.table.push(headers)?)
    })?;
    types.func("[method]incoming-response.consume", |view, (this,): Response| {
        let body = view.table.get_mut(&this)?.body.take();
        consume(view, body)
    })
}

fn consume(view: View<'_>, body: Option<IncomingBody>) -> Result<Result<Resource<IncomingBody>, ()>> {
    Ok(body.map(|body| view.table.push(body)).transpose()?.ok_or(()))
}
