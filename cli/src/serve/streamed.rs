//! The body of a guest that still runs.
//!
//! If hyper drops it before its end, the client is gone, and the guest is ended. After its end, the guest may work on.

use hyper::Response;
use hyper::body::{Body, Bytes, Frame, SizeHint};
use hyper::header::CONTENT_LENGTH;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use tokio::task::AbortHandle;
use wager::wasi::http::{self, WasiBody};

pub fn tie(response: Response<WasiBody>, guest: AbortHandle) -> Response<WasiBody> {
    let left = response.headers().get(CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse().ok());
    response.map(|body| WasiBody::new(Streamed { body, left, guest: Some(guest) }))
}

struct Streamed {
    body: WasiBody,
    /// Of a declared length, at whose end hyper stops reading.
    left: Option<u64>,
    guest: Option<AbortHandle>,
}

impl Body for Streamed {
    type Data = Bytes;
    type Error = http::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<http::Result<Frame<Bytes>>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        match frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref()) {
            Some(data) => self.left = self.left.map(|left| left.saturating_sub(data.len() as u64)),
            None => self.guest = None,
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
        if let Some(guest) = self.guest.as_ref().filter(|_| self.left != Some(0) && !self.body.is_end_stream()) {
            guest.abort();
        }
    }
}
