//! A body that a guest writes: a bounded buffer between its stream and hyper.
//!
//! What is in the buffer counts as flushed. So a guest with a short answer never waits, and the host can send the head
//! and the body in one write, with a length.

use super::{HyperOutgoingBody, SharedError};
use crate::wasi::http::budget::Charge;
use crate::wasi::http::{Error, FieldMap};
use crate::wasi::lock;
use crate::wasi::p2::{DynOutputStream, OutputStream, Pollable, StreamError, StreamResult};
use async_trait::async_trait;
use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

#[derive(Clone, Copy)]
pub(in crate::wasi::http) enum Direction {
    Request,
    Response,
}

#[derive(Clone, Copy)]
pub(in crate::wasi::http) struct Sizes {
    pub buffer: usize,
    pub write: usize,
    /// From `Content-Length`.
    pub declared: Option<u64>,
}

enum State {
    Open,
    Finished(Option<FieldMap>),
    /// It was dropped, or its length is wrong. The peer must not take it for whole.
    Broken,
}

struct Pipe {
    direction: Direction,
    sizes: Sizes,
    buffer: Vec<u8>,
    charge: Charge,
    /// With any write that was refused for going beyond the declared length.
    written: u64,
    state: State,
    has_reader: bool,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

fn wake(waker: &mut Option<Waker>) {
    if let Some(waker) = waker.take() {
        waker.wake();
    }
}

impl Pipe {
    fn room(&self) -> StreamResult<usize> {
        if !self.has_reader || !matches!(self.state, State::Open) {
            return Err(StreamError::Closed);
        }
        Ok((self.sizes.buffer - self.buffer.len()).min(self.sizes.write))
    }

    fn end(&mut self, state: State) {
        if matches!(self.state, State::Open) {
            self.state = state;
            wake(&mut self.reader);
        }
    }

    fn has_wrong_length(&self) -> bool {
        self.sizes.declared.is_some_and(|declared| declared != self.written)
    }

    fn length_error(&self) -> Error {
        match self.direction {
            Direction::Request => Error::HttpRequestBodySize(Some(self.written)),
            Direction::Response => Error::HttpResponseBodySize(Some(self.written)),
        }
    }
}

/// The resource `outgoing-body`. Unless it is finished, its reader gets an error.
pub struct HostOutgoingBody {
    pipe: Arc<Mutex<Pipe>>,
    has_given_stream: bool,
}

impl HostOutgoingBody {
    pub(in crate::wasi::http) fn new(direction: Direction, sizes: Sizes, charge: Charge) -> (Self, HyperOutgoingBody) {
        let pipe = Arc::new(Mutex::new(Pipe {
            direction,
            sizes,
            buffer: Vec::new(),
            charge,
            written: 0,
            state: State::Open,
            has_reader: true,
            reader: None,
            writer: None,
        }));
        (Self { pipe: pipe.clone(), has_given_stream: false }, HyperOutgoingBody::new(Reader(pipe)))
    }

    pub(in crate::wasi::http) fn take_stream(&mut self) -> Option<DynOutputStream> {
        let is_first = !std::mem::replace(&mut self.has_given_stream, true);
        is_first.then(|| Box::new(Writer(self.pipe.clone())) as DynOutputStream)
    }

    pub(in crate::wasi::http) fn finish(self, trailers: Option<FieldMap>) -> Result<(), Error> {
        let mut pipe = lock(&self.pipe);
        if pipe.has_wrong_length() {
            return Err(pipe.length_error());
        }
        pipe.end(State::Finished(trailers));
        Ok(())
    }
}

impl Drop for HostOutgoingBody {
    fn drop(&mut self) {
        lock(&self.pipe).end(State::Broken);
    }
}

struct Writer(Arc<Mutex<Pipe>>);

#[async_trait]
impl Pollable for Writer {
    async fn ready(&mut self) {
        poll_fn(|context| {
            let mut pipe = lock(&self.0);
            if !matches!(pipe.room(), Ok(0)) {
                return Poll::Ready(());
            }
            pipe.writer = Some(context.waker().clone());
            Poll::Pending
        })
        .await
    }
}

impl OutputStream for Writer {
    fn check_write(&mut self) -> StreamResult<usize> {
        lock(&self.0).room()
    }

    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        let pipe = &mut *lock(&self.0);
        if bytes.len() > pipe.room()? {
            return Err(StreamError::trap("more was written to an HTTP body than `check-write` had allowed"));
        }
        pipe.written += bytes.len() as u64;
        if pipe.sizes.declared.is_some_and(|declared| pipe.written > declared) {
            pipe.end(State::Broken);
            return Err(StreamError::LastOperationFailed(SharedError::new(pipe.length_error()).into()));
        }
        pipe.charge.resize(pipe.buffer.len() + bytes.len()).map_err(|error| StreamError::Trap(error.into()))?;
        if pipe.buffer.is_empty() {
            pipe.buffer = bytes.into();
        } else {
            pipe.buffer.extend_from_slice(&bytes);
        }
        wake(&mut pipe.reader);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        self.check_write().map(drop)
    }
}

struct Reader(Arc<Mutex<Pipe>>);

impl Body for Reader {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let pipe = &mut *lock(&self.0);
        if !pipe.buffer.is_empty() {
            pipe.charge.release();
            wake(&mut pipe.writer);
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut pipe.buffer).into()))));
        }
        let has_wrong_length = pipe.has_wrong_length();
        Poll::Ready(match &mut pipe.state {
            State::Open => {
                pipe.reader = Some(context.waker().clone());
                return Poll::Pending;
            }
            State::Finished(trailers) => trailers.take().map(|trailers| Ok(Frame::trailers(trailers.into()))),
            State::Broken if has_wrong_length => Some(Err(pipe.length_error())),
            State::Broken => Some(Err(match pipe.direction {
                Direction::Request => Error::HttpProtocolError,
                Direction::Response => Error::HttpResponseIncomplete,
            })),
        })
    }

    fn is_end_stream(&self) -> bool {
        let pipe = lock(&self.0);
        pipe.buffer.is_empty() && matches!(pipe.state, State::Finished(None))
    }

    fn size_hint(&self) -> SizeHint {
        let pipe = lock(&self.0);
        // Trailers need the chunked coding, which hyper does not use for a body of known length.
        let is_all_written = matches!(pipe.state, State::Finished(None)) || pipe.sizes.declared == Some(pipe.written);
        if is_all_written { SizeHint::with_exact(pipe.buffer.len() as u64) } else { SizeHint::new() }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let pipe = &mut *lock(&self.0);
        pipe.has_reader = false;
        pipe.buffer = Vec::new();
        pipe.charge.release();
        wake(&mut pipe.writer);
    }
}
