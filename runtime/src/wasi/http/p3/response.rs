//! The resource `response`, and its way to and from the crate `http`.

use super::body::{self, Body};
use crate::wasi::http::pipe::Direction;
use crate::wasi::http::{Error, FieldMap, WasiBody, WasiHttpHooks, WasiHttpView};
use crate::{AsContextMut, Result};
use bytes::Bytes;
use http::StatusCode;
use http_body_util::BodyExt;

/// A response that a guest has made, or is to read.
pub struct Response {
    /// Its status.
    pub status: StatusCode,
    /// Its headers.
    pub headers: FieldMap,
    pub(super) body: Body,
}

impl Response {
    /// Also gives what the guest reports of its handling of the response.
    pub fn from_http<B>(
        hooks: &mut dyn WasiHttpHooks,
        res: http::Response<B>,
    ) -> (Self, impl Future<Output = Result<(), Error>> + Send + use<B>)
    where
        B: hyper::body::Body<Data = Bytes> + Send + 'static,
        B::Error: Into<Error>,
    {
        let (head, body) = res.into_parts();
        let (report, outcome) = body::host_report();
        let body = Body::from_host(body.map_err(Into::into).boxed_unsync(), report);
        (Self { status: head.status, headers: FieldMap::uncharged(head.headers, hooks), body }, outcome)
    }

    /// `fut` is the result of its transmission, which the guest is told once the body has been dropped. The guest writes
    /// the body while the store's event loop runs.
    ///
    /// # Errors
    /// If its `Content-Length` is not one number, or it is another store's.
    pub fn into_http<T: WasiHttpView + 'static>(
        self,
        mut store: impl AsContextMut<Data = T>,
        fut: impl Future<Output = Result<(), Error>> + Send + 'static,
    ) -> Result<http::Response<WasiBody>> {
        let body = self.body.into_http(store.as_context_mut(), &self.headers, Direction::Response, Box::pin(fut))??;
        let mut response = http::Response::new(body);
        *response.status_mut() = self.status;
        *response.headers_mut() = self.headers.into();
        Ok(response)
    }
}
