//! A body that a guest writes: a bounded buffer between the guest and hyper.
//!
//! What is in the buffer counts as flushed. So a guest with a short answer never waits, and the host can send the head
//! and the body in one write, with a length.

use super::budget::{Charge, Exhausted};
use super::{Error, FieldMap, WasiBody};
use crate::wasi::lock;
use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use std::borrow::Cow;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

#[derive(Clone, Copy)]
pub(super) enum Direction {
    Request,
    Response,
}

#[derive(Clone, Copy)]
pub(super) struct Sizes {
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
    /// The guest has given this error, which the reader gets once.
    Failed(Option<Error>),
}

/// Why a write has failed.
pub(super) enum WriteError {
    TooLong(Error),
    Exhausted(Exhausted),
}

pub(super) struct Pipe {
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
    /// Waits for the reader to leave.
    watcher: Option<Waker>,
}

fn wake(waker: &mut Option<Waker>) {
    if let Some(waker) = waker.take() {
        waker.wake();
    }
}

impl Pipe {
    /// Gives the writer's end and the reader's.
    pub fn open(direction: Direction, sizes: Sizes, charge: Charge) -> (Arc<Mutex<Self>>, WasiBody) {
        let pipe = Arc::new(Mutex::new(Self {
            direction,
            sizes,
            buffer: Vec::new(),
            charge,
            written: 0,
            state: State::Open,
            has_reader: true,
            reader: None,
            writer: None,
            watcher: None,
        }));
        (pipe.clone(), WasiBody::new(Reader(pipe)))
    }

    /// How much the next write may have, unless the pipe is closed.
    pub fn room(&self) -> Option<usize> {
        let is_open = self.has_reader && matches!(self.state, State::Open);
        is_open.then(|| (self.sizes.buffer - self.buffer.len()).min(self.sizes.write))
    }

    /// The same, once that is not zero.
    pub fn poll_room(&mut self, context: &mut Context<'_>) -> Poll<Option<usize>> {
        if self.room() != Some(0) {
            return Poll::Ready(self.room());
        }
        self.writer = Some(context.waker().clone());
        Poll::Pending
    }

    /// There must be room.
    pub fn write(&mut self, bytes: Cow<'_, [u8]>) -> Result<(), WriteError> {
        self.written += bytes.len() as u64;
        if self.sizes.declared.is_some_and(|declared| self.written > declared) {
            self.end(State::Broken);
            return Err(WriteError::TooLong(self.length_error()));
        }
        self.charge.resize(self.buffer.len() + bytes.len()).map_err(WriteError::Exhausted)?;
        if self.buffer.is_empty() {
            self.buffer = bytes.into_owned();
        } else {
            self.buffer.extend_from_slice(&bytes);
        }
        wake(&mut self.reader);
        Ok(())
    }

    pub fn finish(&mut self, trailers: Option<FieldMap>) -> Result<(), Error> {
        if self.has_wrong_length() {
            self.abandon();
            return Err(self.length_error());
        }
        self.end(State::Finished(trailers));
        Ok(())
    }

    /// Gives the reader an error, unless the body has been finished.
    pub fn abandon(&mut self) {
        self.end(State::Broken);
    }

    pub fn fail(&mut self, error: Error) {
        self.end(State::Failed(Some(error)));
    }

    /// Tells whether the body was whole, once its reader has left.
    pub fn poll_outcome(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(match self.state {
            State::Broken | State::Failed(_) => Err(self.fault()),
            _ if self.has_reader => {
                self.watcher = Some(context.waker().clone());
                return Poll::Pending;
            }
            State::Open if self.sizes.declared != Some(self.written) => Err(Error::ConnectionTerminated),
            State::Open | State::Finished(_) => Ok(()),
        })
    }

    fn fault(&self) -> Error {
        match self.direction {
            _ if self.has_wrong_length() => self.length_error(),
            Direction::Request => Error::HttpProtocolError,
            Direction::Response => Error::HttpResponseIncomplete,
        }
    }

    fn end(&mut self, state: State) {
        if matches!(self.state, State::Open) {
            self.state = state;
            [&mut self.reader, &mut self.writer, &mut self.watcher].into_iter().for_each(wake);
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
        Poll::Ready(match &mut pipe.state {
            State::Open => {
                pipe.reader = Some(context.waker().clone());
                return Poll::Pending;
            }
            State::Finished(trailers) => trailers.take().map(|trailers| Ok(Frame::trailers(trailers.into()))),
            State::Failed(error @ Some(_)) => error.take().map(Err),
            State::Broken | State::Failed(None) => Some(Err(pipe.fault())),
        })
    }

    fn is_end_stream(&self) -> bool {
        let pipe = lock(&self.0);
        pipe.buffer.is_empty() && matches!(pipe.state, State::Finished(None))
    }

    fn size_hint(&self) -> SizeHint {
        let pipe = lock(&self.0);
        // Trailers need the chunked coding, which hyper does not use for a body of known length.
        let is_all_written = match pipe.state {
            State::Finished(None) => true,
            State::Failed(_) => false,
            _ => pipe.sizes.declared == Some(pipe.written),
        };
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
        wake(&mut pipe.watcher);
    }
}
