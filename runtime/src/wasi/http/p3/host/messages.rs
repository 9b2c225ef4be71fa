//! The functions of the resources `request` and `response`.

use super::options::Options;
use crate::component::{Resource, ResourceType, StreamReader};
use crate::wasi::http::interface::Interface;
use crate::wasi::http::limits::MAX_TOKEN_BYTES;
use crate::wasi::http::p3::bindings::http::types::{Method, Scheme};
use crate::wasi::http::p3::body::{Body, OutcomeReader, TrailersReader};
use crate::wasi::http::p3::request::scheme_named;
use crate::wasi::http::p3::{Request, Response};
use crate::wasi::http::target::{Outcome, Target};
use crate::wasi::http::{FieldMap, WasiHttpCtxView as View, WasiHttpView, origin};
use crate::{Result, StoreContextMut};
use http::StatusCode;
use http::uri::{Authority, PathAndQuery};

type Contents = Option<StreamReader<u8>>;
type Headers = Resource<FieldMap>;
type Req = Resource<Request>;
type Res = Resource<Response>;

/// What requests and responses have in common.
fn define_message<T: WasiHttpView + 'static, M: 'static>(
    types: &mut Interface<'_, T>,
    name: &str,
    headers: fn(&M) -> &FieldMap,
    body: fn(M) -> Body,
) -> Result<()> {
    types.0.resource(name, ResourceType::host::<M>(), move |mut store, rep| {
        body(store.data_mut().http().table.delete(Resource::new_own(rep))?).close(store)
    })?;
    types.0.func_wrap(&format!("[method]{name}.get-headers"), move |mut store, (this,): (Resource<M>,)| {
        let table = store.data_mut().http().table;
        let copy = headers(table.get(&this)?).immutable_copy();
        Ok((table.push(copy)?,))
    })?;
    types.0.func_wrap(&format!("[static]{name}.consume-body"), move |mut store, (this, outcome)| {
        Ok((body(store.data_mut().http().table.delete(this)?).consume(store, outcome)?,))
    })
}

pub(super) fn define_request<T: WasiHttpView + 'static>(types: &mut Interface<'_, T>) -> Result<()> {
    define_message::<T, Request>(types, "request", |request| &request.headers, |request| request.body)?;
    types.0.func_wrap("[static]request.new", |store, params| Ok((new_request(store, params)?,)))?;
    types.func("[method]request.get-method", |view, (this,): (Req,)| {
        Ok(Method::from(view.table.get(&this)?.target.method.clone()))
    })?;
    types.func("[method]request.get-path-with-query", |view, (this,): (Req,)| {
        Ok(view.table.get(&this)?.target.path_with_query.clone())
    })?;
    types
        .func("[method]request.get-scheme", |view, (this,): (Req,)| Ok(view.table.get(&this)?.target.scheme.clone()))?;
    types.func("[method]request.get-authority", |view, (this,): (Req,)| {
        Ok(view.table.get(&this)?.target.authority.clone())
    })?;
    types.func("[method]request.get-options", |view, (this,): (Req,)| {
        let options = view.table.get(&this)?.options.map(|timeouts| Options { timeouts, is_mutable: false });
        Ok(options.map(|options| view.table.push(options)).transpose()?)
    })?;
    types.func("[method]request.set-method", |view, (this, method): (Req, Method)| {
        view.table.get_mut(&this)?.target.set_method(method)
    })?;
    types.func("[method]request.set-path-with-query", set_path)?;
    types.func("[method]request.set-scheme", set_scheme)?;
    types.func("[method]request.set-authority", set_authority)
}

fn new_request<T: WasiHttpView + 'static>(
    mut store: StoreContextMut<'_, T>,
    (headers, contents, trailers, options): (Headers, Contents, TrailersReader, Option<Resource<Options>>),
) -> Result<(Req, OutcomeReader)> {
    let (body, outcome) = Body::from_guest(&mut store, contents, trailers)?;
    let view = store.data_mut().http();
    let request = Request {
        target: Target::new(view.ctx.memory.charge(0)?),
        headers: view.table.delete(headers)?,
        options: options.map(|options| view.table.delete(options)).transpose()?.map(|options| options.timeouts),
        body,
    };
    Ok((view.table.push(request)?, outcome))
}

/// Unlike in 0.2, it may be relative. It is sent with a slash in front.
fn set_path(view: View<'_>, (this, path): (Req, Option<String>)) -> Outcome {
    let is_valid = path
        .as_deref()
        .is_none_or(|path| PathAndQuery::try_from(format!("/{}", path.strip_prefix('/').unwrap_or(path))).is_ok());
    let path = path.map(|path| if path.is_empty() { "/".into() } else { path });
    view.table.get_mut(&this)?.target.update(is_valid, |target| target.path_with_query = path)
}

fn set_scheme(view: View<'_>, (this, scheme): (Req, Option<Scheme>)) -> Outcome {
    let scheme = scheme.map(|scheme| if let Scheme::Other(name) = &scheme { scheme_named(name) } else { scheme });
    view.table.get_mut(&this)?.target.set_scheme(scheme)
}

/// Unlike in 0.2, it may name a user. Such a request is refused when it is sent.
fn set_authority(view: View<'_>, (this, authority): (Req, Option<String>)) -> Outcome {
    let is_valid = authority.as_deref().is_none_or(|text| {
        let host = text.rsplit_once('@').map_or(text, |(_, host)| host);
        let has_host = || Authority::try_from(host).is_ok_and(|parsed| origin::split(&parsed).is_some());
        text.len() <= MAX_TOKEN_BYTES && Authority::try_from(text).is_ok() && has_host()
    });
    view.table.get_mut(&this)?.target.update(is_valid, |target| target.authority = authority)
}

pub(super) fn define_response<T: WasiHttpView + 'static>(types: &mut Interface<'_, T>) -> Result<()> {
    define_message::<T, Response>(types, "response", |response| &response.headers, |response| response.body)?;
    types.0.func_wrap("[static]response.new", |store, params| Ok((new_response(store, params)?,)))?;
    types
        .func("[method]response.get-status-code", |view, (this,): (Res,)| Ok(view.table.get(&this)?.status.as_u16()))?;
    types.func("[method]response.set-status-code", |view, (this, status): (Res, u16)| {
        let response = view.table.get_mut(&this)?;
        let status = StatusCode::from_u16(status).ok().filter(|_| status < 600);
        Ok(status.map(|status| response.status = status).ok_or(()))
    })
}

fn new_response<T: WasiHttpView + 'static>(
    mut store: StoreContextMut<'_, T>,
    (headers, contents, trailers): (Headers, Contents, TrailersReader),
) -> Result<(Res, OutcomeReader)> {
    let (body, outcome) = Body::from_guest(&mut store, contents, trailers)?;
    let table = store.data_mut().http().table;
    let response = Response { status: StatusCode::OK, headers: table.delete(headers)?, body };
    Ok((table.push(response)?, outcome))
}
