//! `wasi:http/client`. If the guest cancels its call, the request is cancelled.

use crate::AsContextMut;
use crate::Result;
use crate::component::{Accessor, Resource};
use crate::wasi::http::p3::body::{self, Body};
use crate::wasi::http::p3::{ErrorCode, Request, Response};
use crate::wasi::http::{Error, FieldMap, WasiHttpView};
use futures_channel::oneshot;
use http_body_util::BodyExt;

type Answer = Result<Resource<Response>, ErrorCode>;

pub(super) async fn send<T: WasiHttpView + 'static>(
    accessor: &Accessor<T>,
    request: Resource<Request>,
) -> Result<Answer> {
    let (sender, receiver) = oneshot::channel();
    let outcome = async { receiver.await.unwrap_or(Err(Error::ConnectionTerminated)) };
    let answer = exchange(accessor, request, outcome).await?;
    _ = sender.send(answer.as_ref().map(drop).map_err(|code| code.clone().into()));
    Ok(answer)
}

async fn exchange<T: WasiHttpView + 'static>(
    accessor: &Accessor<T>,
    request: Resource<Request>,
    outcome: impl Future<Output = Result<(), Error>> + Send + 'static,
) -> Result<Answer> {
    let (report, handling) = body::host_report();
    let started = accessor.with(|mut store| {
        let request = store.data_mut().http().table.delete(request)?;
        let outgoing = request.into_outgoing(store.as_context_mut(), outcome)?;
        let view = store.data_mut().http();
        outgoing.map_or_else(|code| Ok(Err(code)), |outgoing| outgoing.send(view.ctx, view.hooks, Box::new(handling)))
    })?;
    let (sent, buffer) = match started {
        Ok((sending, buffer)) => (sending.await, buffer),
        Err(code) => return Ok(Err(code)),
    };
    accessor.with(|mut store| {
        let view = store.data_mut().http();
        let ((head, body), feed) = match sent {
            Ok((response, feed)) => (response.into_parts(), feed),
            Err(error) => return Ok(Err(error.code(view.hooks))),
        };
        // The connection and its charge last as long as the body does.
        let body = body.map_err(move |error| {
            let _held = (&feed, &buffer);
            error
        });
        let headers = FieldMap::received(head.headers, view.ctx, view.hooks)?;
        let response = Response { status: head.status, headers, body: Body::from_host(body.boxed_unsync(), report) };
        Ok(Ok(view.table.push(response)?))
    })
}
