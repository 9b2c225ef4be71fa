//! The body of a message, which the guest or the host has made and either may read.
//!
//! It is converted only if it crosses between the two. Whoever reads it reports back to its maker how that went.

mod incoming;
mod outgoing;

use super::ErrorCode;
use crate::component::{FutureConsumer, FutureReader, Resource, Source, StreamReader};
use crate::wasi::http::pipe::{Direction, Sizes};
use crate::wasi::http::{Error, FieldMap, WasiBody, WasiHttpView};
use crate::{AsContextMut, Result, StoreContextMut};
use futures_channel::oneshot;
use http::header::TRAILER;
use std::pin::Pin;
use std::task::{Context, Poll};

type Trailers = Result<Option<Resource<FieldMap>>, ErrorCode>;
pub(super) type TrailersReader = FutureReader<Trailers>;
pub(super) type OutcomeReader = FutureReader<Result<(), ErrorCode>>;

type Outcome = Pin<Box<dyn Future<Output = Result<(), Error>> + Send>>;

/// Takes the future of the outcome, which only the body's maker polls.
pub(super) type Report = oneshot::Sender<Outcome>;

pub(super) struct Body {
    content: Content,
    report: Report,
}

enum Content {
    Guest(Option<StreamReader<u8>>, TrailersReader),
    Host(WasiBody),
}

/// A guest that drops the host's message unread has found no fault in it.
pub(super) fn host_report() -> (Report, impl Future<Output = Result<(), Error>> + Send) {
    let (report, outcome) = oneshot::channel::<Outcome>();
    (report, async { if let Ok(outcome) = outcome.await { outcome.await } else { Ok(()) } })
}

impl Body {
    pub fn from_host(body: WasiBody, report: Report) -> Self {
        Self { content: Content::Host(body), report }
    }

    pub fn from_guest(
        store: impl AsContextMut,
        contents: Option<StreamReader<u8>>,
        trailers: TrailersReader,
    ) -> Result<(Self, OutcomeReader)> {
        let (report, outcome) = oneshot::channel::<Outcome>();
        let outcome = async {
            crate::Result::<_>::Ok(match outcome.await {
                Ok(outcome) => outcome.await.map_err(ErrorCode::from),
                Err(_) => Err(ErrorCode::InternalError(Some("the message was dropped before it was sent".into()))),
            })
        };
        Ok((Self { content: Content::Guest(contents, trailers), report }, FutureReader::new(store, outcome)?))
    }

    /// Tells the guest's writers that nobody reads.
    pub fn close(self, store: impl AsContextMut) -> Result<()> {
        self.content.close(store)
    }

    /// For a guest to read.
    pub fn consume<T: WasiHttpView + 'static>(
        self,
        mut store: StoreContextMut<'_, T>,
        outcome: OutcomeReader,
    ) -> Result<(StreamReader<u8>, TrailersReader)> {
        let (sender, receiver) = oneshot::channel();
        outcome.pipe(&mut store, Relay(Some(sender)))?;
        _ = self.report.send(Box::pin(async { receiver.await.unwrap_or(Ok(())).map_err(Error::from) }));
        match self.content {
            Content::Guest(Some(contents), trailers) => Ok((contents, trailers)),
            Content::Guest(None, trailers) => Ok((StreamReader::new(store, std::iter::empty())?, trailers)),
            Content::Host(body) => incoming::open(store, body),
        }
    }

    /// For the host to send.
    pub fn into_http<T: WasiHttpView + 'static>(
        self,
        mut store: StoreContextMut<'_, T>,
        headers: &FieldMap,
        direction: Direction,
        outcome: Outcome,
    ) -> Result<Result<WasiBody, ErrorCode>> {
        let Ok(declared) = headers.content_length() else {
            let code = ErrorCode::InternalError(Some("the `content-length` is not one number".into()));
            _ = self.report.send(Box::pin(std::future::ready(Err(code.clone().into()))));
            return self.content.close(store).map(|()| Err(code));
        };
        let (body, outcome): (_, Outcome) = match self.content {
            Content::Host(body) => (body, outcome),
            Content::Guest(contents, trailers) => {
                // Its length is known at once, unless it must be chunked for the sake of its trailers.
                let is_empty = contents.is_none() && !headers.contains_key(TRAILER);
                let buffer = store.data_mut().http().hooks.p3_outgoing_body_chunk_size().max(1);
                let sizes = Sizes { buffer, write: buffer, declared: declared.or(is_empty.then_some(0)) };
                let (body, whole) = outgoing::open(store, direction, sizes, contents, trailers)?;
                (
                    body,
                    Box::pin(async {
                        outcome.await?;
                        whole.await
                    }),
                )
            }
        };
        _ = self.report.send(outcome);
        Ok(Ok(body))
    }
}

impl Content {
    fn close(self, mut store: impl AsContextMut) -> Result<()> {
        let Self::Guest(contents, mut trailers) = self else { return Ok(()) };
        contents.map_or(Ok(()), |mut contents| contents.close(&mut store))?;
        trailers.close(store)
    }
}

/// Passes on what a guest reports.
struct Relay(Option<oneshot::Sender<Result<(), ErrorCode>>>);

impl<T> FutureConsumer<T> for Relay {
    type Item = Result<(), ErrorCode>;

    fn poll_consume(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        store: StoreContextMut<'_, T>,
        mut source: Source<'_, Self::Item>,
        _: bool,
    ) -> Poll<Result<()>> {
        let mut outcome = None;
        source.read(store, &mut outcome)?;
        if let Some((outcome, sender)) = outcome.zip(self.0.take()) {
            _ = sender.send(outcome.map_err(bounded));
        }
        Poll::Ready(Ok(()))
    }
}

/// The most that is kept of a string in a guest's error, which no budget counts.
const MAX_ERROR_BYTES: usize = 1024;

fn bounded(mut code: ErrorCode) -> ErrorCode {
    let text = match &mut code {
        ErrorCode::DnsError(payload) => &mut payload.rcode,
        ErrorCode::TlsAlertReceived(payload) => &mut payload.alert_message,
        ErrorCode::HttpRequestHeaderSize(Some(payload))
        | ErrorCode::HttpRequestTrailerSize(payload)
        | ErrorCode::HttpResponseHeaderSize(payload)
        | ErrorCode::HttpResponseTrailerSize(payload) => &mut payload.field_name,
        ErrorCode::HttpResponseTransferCoding(text)
        | ErrorCode::HttpResponseContentCoding(text)
        | ErrorCode::InternalError(text) => text,
        _ => return code,
    };
    *text = text.as_deref().map(|text| text[..text.floor_char_boundary(MAX_ERROR_BYTES)].into());
    code
}
