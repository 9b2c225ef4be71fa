//! The resources `incoming-body`, `future-trailers` and `outgoing-body`, and the errors of their streams.

use super::{Interface, View};
use crate::Result;
use crate::component::Resource;
use crate::wasi::http::p2::bindings::http::types::{ErrorCode, FutureTrailers, IncomingBody, OutgoingBody};
use crate::wasi::http::p2::body::SharedError;
use crate::wasi::http::{FieldMap, WasiHttpView};
use crate::wasi::p2::{DynInputStream, DynOutputStream, IoError, subscribe};

type Trailers = Option<Resource<FieldMap>>;

pub(super) fn define<T: WasiHttpView + 'static>(types: &mut Interface<'_, T>) -> Result<()> {
    types.resource::<IncomingBody>("incoming-body")?;
    types.func("[method]incoming-body.stream", input_stream)?;
    types.func("[static]incoming-body.finish", finish_reading)?;

    types.resource::<FutureTrailers>("future-trailers")?;
    types.func("[method]future-trailers.subscribe", |view, (this,): (Resource<FutureTrailers>,)| {
        subscribe(view.table, this)
    })?;
    types.func("[method]future-trailers.get", trailers)?;

    types.resource::<OutgoingBody>("outgoing-body")?;
    types.func("[method]outgoing-body.write", output_stream)?;
    types.func("[static]outgoing-body.finish", finish_writing)?;

    types.func("http-error-code", error_code)
}

fn input_stream(view: View<'_>, (this,): (Resource<IncomingBody>,)) -> Result<Result<Resource<DynInputStream>, ()>> {
    let Some(stream) = view.table.get_mut(&this)?.take_stream() else { return Ok(Err(())) };
    Ok(Ok(view.table.push_child(stream, &this)?))
}

fn finish_reading(view: View<'_>, (this,): (Resource<IncomingBody>,)) -> Result<Resource<FutureTrailers>> {
    let trailers = view.table.delete(this)?.into_future_trailers();
    Ok(view.table.push(trailers)?)
}

fn trailers(
    view: View<'_>,
    (this,): (Resource<FutureTrailers>,),
) -> Result<Option<Result<Result<Trailers, ErrorCode>, ()>>> {
    let trailers = match view.table.get_mut(&this)?.take() {
        None => return Ok(None),
        Some(Err(())) => return Ok(Some(Err(()))),
        Some(Ok(Err(error))) => Err(error.code(view.hooks)),
        Some(Ok(Ok(None))) => Ok(None),
        Some(Ok(Ok(Some(map)))) => Ok(Some(view.table.push(FieldMap::received(map, view.ctx, view.hooks)?)?)),
    };
    Ok(Some(Ok(trailers)))
}

fn output_stream(view: View<'_>, (this,): (Resource<OutgoingBody>,)) -> Result<Result<Resource<DynOutputStream>, ()>> {
    let Some(stream) = view.table.get_mut(&this)?.take_stream() else { return Ok(Err(())) };
    Ok(Ok(view.table.push_child(stream, &this)?))
}

fn finish_writing(
    view: View<'_>,
    (this, trailers): (Resource<OutgoingBody>, Trailers),
) -> Result<Result<(), ErrorCode>> {
    let trailers = trailers.map(|trailers| view.table.delete(trailers)).transpose()?;
    Ok(view.table.delete(this)?.finish(trailers).map_err(|error| error.code(view.hooks)))
}

fn error_code(view: View<'_>, (error,): (Resource<IoError>,)) -> Result<Option<ErrorCode>> {
    Ok(view.table.get(&error)?.downcast_ref::<SharedError>().map(|error| error.code(view.hooks)))
}
