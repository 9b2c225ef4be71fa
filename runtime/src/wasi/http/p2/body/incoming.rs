//! A body that a guest reads. A frame is taken only when the guest asks, so a slow guest slows the sender.

use super::{HyperIncomingBody, SharedError};
use crate::wasi::background::Task;
use crate::wasi::http::budget::Charge;
use crate::wasi::lock;
use crate::wasi::p2::{DynInputStream, InputStream, Pollable, StreamError, StreamResult};
use async_trait::async_trait;
use bytes::Bytes;
use http::HeaderMap;
use hyper::body::Body;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker, ready};

type Trailers = Result<Option<HeaderMap>, SharedError>;

enum State {
    /// With the charge for what the connection has buffered.
    Open(HyperIncomingBody, #[expect(dead_code, reason = "it is only held")] Option<Charge>),
    Ended(Trailers),
    /// The guest has been given the trailers.
    Taken,
}

struct Source {
    state: State,
    /// What is left of the last frame.
    unread: Bytes,
}

impl Source {
    /// Ready once there are bytes to read, or the body has ended.
    fn poll_fill(&mut self, context: &mut Context<'_>) -> Poll<()> {
        while self.unread.is_empty()
            && let State::Open(body, _) = &mut self.state
        {
            match ready!(Pin::new(body).poll_frame(context)) {
                Some(Ok(frame)) => match frame.into_data() {
                    Ok(bytes) => self.unread = bytes,
                    Err(frame) => self.state = State::Ended(Ok(frame.into_trailers().ok())),
                },
                Some(Err(error)) => self.state = State::Ended(Err(Arc::new(error))),
                None => self.state = State::Ended(Ok(None)),
            }
        }
        Poll::Ready(())
    }

    /// Drops the data that is at hand. A body may be endless, so this returns between frames.
    fn poll_end(&mut self, context: &mut Context<'_>) -> Poll<()> {
        const FRAMES_AT_A_TIME: usize = 64;
        for _ in 0..FRAMES_AT_A_TIME {
            self.unread = Bytes::new();
            ready!(self.poll_fill(context));
            if !matches!(self.state, State::Open(..)) {
                return Poll::Ready(());
            }
        }
        context.waker().wake_by_ref();
        Poll::Pending
    }
}

/// The resource `incoming-body`.
pub struct HostIncomingBody {
    source: Arc<Mutex<Source>>,
    has_given_stream: bool,
    /// Drives the connection of an outgoing request.
    _connection: Option<Task<()>>,
}

impl HostIncomingBody {
    /// One that reads from `body`.
    pub fn new(body: HyperIncomingBody) -> Self {
        Self::with_state(State::Open(body, None), None)
    }

    pub(in crate::wasi::http) fn of_response(body: HyperIncomingBody, buffer: Charge, connection: Task<()>) -> Self {
        Self::with_state(State::Open(body, Some(buffer)), Some(connection))
    }

    fn with_state(state: State, connection: Option<Task<()>>) -> Self {
        let source = Arc::new(Mutex::new(Source { state, unread: Bytes::new() }));
        Self { source, has_given_stream: false, _connection: connection }
    }

    pub(in crate::wasi::http) fn take_stream(&mut self) -> Option<DynInputStream> {
        let is_first = !std::mem::replace(&mut self.has_given_stream, true);
        is_first.then(|| Box::new(Reader { source: self.source.clone(), is_closed: false }) as DynInputStream)
    }

    /// Skips what has not been read.
    pub fn into_future_trailers(self) -> HostFutureTrailers {
        HostFutureTrailers(self)
    }
}

struct Reader {
    source: Arc<Mutex<Source>>,
    /// A stream reports its failure once.
    is_closed: bool,
}

#[async_trait]
impl Pollable for Reader {
    async fn ready(&mut self) {
        poll_fn(|context| lock(&self.source).poll_fill(context)).await
    }
}

impl InputStream for Reader {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        let mut source = lock(&self.source);
        if source.poll_fill(&mut Context::from_waker(Waker::noop())).is_pending() || !source.unread.is_empty() {
            let count = size.min(source.unread.len());
            return Ok(source.unread.split_to(count));
        }
        match (&source.state, std::mem::replace(&mut self.is_closed, true)) {
            (State::Ended(Err(error)), false) => Err(StreamError::LastOperationFailed(error.clone().into())),
            _ => Err(StreamError::Closed),
        }
    }
}

/// The resource `future-trailers`.
pub struct HostFutureTrailers(HostIncomingBody);

impl HostFutureTrailers {
    /// Nothing until the body has ended; then the trailers, and from then on an error.
    pub(in crate::wasi::http) fn take(&mut self) -> Option<Result<Trailers, ()>> {
        let mut source = lock(&self.0.source);
        if source.poll_end(&mut Context::from_waker(Waker::noop())).is_pending() {
            return None;
        }
        let State::Ended(trailers) = std::mem::replace(&mut source.state, State::Taken) else { return Some(Err(())) };
        Some(Ok(trailers))
    }
}

#[async_trait]
impl Pollable for HostFutureTrailers {
    async fn ready(&mut self) {
        poll_fn(|context| lock(&self.0.source).poll_end(context)).await
    }
}
