//! The body of a guest that still runs.
//!
//! If hyper drops it before its end, the client is gone.

use hyper::Response;
use hyper::body::{Body, Bytes, Frame, SizeHint};
use hyper::header::CONTENT_LENGTH;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use wager::wasi::http::{self, WasiBody};

pub enum Ending {
    Whole,
    Failed(String),
    Abandoned,
}

pub fn watch(response: Response<WasiBody>, on_end: impl FnOnce(Ending) + Send + 'static) -> Response<WasiBody> {
    let left = response.headers().get(CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse().ok());
    response.map(|body| WasiBody::new(Streamed { body, left, on_end: Some(Box::new(on_end)) }))
}

struct Streamed {
    body: WasiBody,
    /// Of a declared length, at whose end hyper stops reading.
    left: Option<u64>,
    on_end: Option<Box<dyn FnOnce(Ending) + Send>>,
}

impl Streamed {
    fn end(&mut self, ending: Ending) {
        if let Some(on_end) = self.on_end.take() {
            on_end(ending);
        }
    }
}

impl Body for Streamed {
    type Data = Bytes;
    type Error = http::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<http::Result<Frame<Bytes>>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        match frame.as_ref().map(|frame| frame.as_ref().map(Frame::data_ref)) {
            Some(Ok(Some(data))) => self.left = self.left.map(|left| left.saturating_sub(data.len() as u64)),
            Some(Err(error)) => self.end(Ending::Failed(error.to_string())),
            Some(Ok(None)) | None => self.end(Ending::Whole),
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Streamed {
    fn drop(&mut self) {
        let is_whole = self.left == Some(0) || self.body.is_end_stream();
        self.end(if is_whole { Ending::Whole } else { Ending::Abandoned });
    }
}
