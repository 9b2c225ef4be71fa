//! A body that a guest writes, as an `output-stream` in front of a [`Pipe`].

use super::{HyperOutgoingBody, SharedError};
use crate::wasi::http::budget::Charge;
use crate::wasi::http::pipe::{Direction, Pipe, Sizes, WriteError};
use crate::wasi::http::{Error, FieldMap};
use crate::wasi::lock;
use crate::wasi::p2::{DynOutputStream, OutputStream, Pollable, StreamError, StreamResult};
use async_trait::async_trait;
use bytes::Bytes;
use std::future::poll_fn;
use std::sync::{Arc, Mutex};

/// The resource `outgoing-body`. Unless it is finished, its reader gets an error.
pub struct HostOutgoingBody {
    pipe: Arc<Mutex<Pipe>>,
    has_given_stream: bool,
}

impl HostOutgoingBody {
    pub(in crate::wasi::http) fn new(direction: Direction, sizes: Sizes, charge: Charge) -> (Self, HyperOutgoingBody) {
        let (pipe, body) = Pipe::open(direction, sizes, charge);
        (Self { pipe, has_given_stream: false }, body)
    }

    pub(in crate::wasi::http) fn take_stream(&mut self) -> Option<DynOutputStream> {
        let is_first = !std::mem::replace(&mut self.has_given_stream, true);
        is_first.then(|| Box::new(Writer(self.pipe.clone())) as DynOutputStream)
    }

    pub(in crate::wasi::http) fn finish(self, trailers: Option<FieldMap>) -> Result<(), Error> {
        lock(&self.pipe).finish(trailers)
    }
}

impl Drop for HostOutgoingBody {
    fn drop(&mut self) {
        lock(&self.pipe).abandon();
    }
}

struct Writer(Arc<Mutex<Pipe>>);

#[async_trait]
impl Pollable for Writer {
    async fn ready(&mut self) {
        poll_fn(|context| lock(&self.0).poll_room(context)).await;
    }
}

impl OutputStream for Writer {
    fn check_write(&mut self) -> StreamResult<usize> {
        lock(&self.0).room().ok_or(StreamError::Closed)
    }

    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        let mut pipe = lock(&self.0);
        if bytes.len() > pipe.room().ok_or(StreamError::Closed)? {
            return Err(StreamError::trap("more was written to an HTTP body than `check-write` had allowed"));
        }
        pipe.write(Vec::from(bytes).into()).map_err(|error| match error {
            WriteError::TooLong(error) => StreamError::LastOperationFailed(SharedError::new(error).into()),
            WriteError::Exhausted(error) => StreamError::Trap(error.into()),
        })
    }

    fn flush(&mut self) -> StreamResult<()> {
        self.check_write().map(drop)
    }
}
