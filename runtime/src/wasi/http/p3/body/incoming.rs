//! The host's body as a guest's stream. A frame is taken only when the guest reads, so a slow guest slows the sender.

use super::{Trailers, TrailersReader};
use crate::component::{Destination, FutureProducer, FutureReader, StreamProducer, StreamReader, StreamResult};
use crate::wasi::http::{Error, FieldMap, WasiBody, WasiHttpView};
use crate::{Result, StoreContextMut};
use bytes::Bytes;
use futures_channel::oneshot;
use http::HeaderMap;
use hyper::body::Body;
use std::pin::Pin;
use std::task::{Context, Poll};

type Ending = Result<Option<HeaderMap>, Error>;

pub(super) fn open<T: WasiHttpView + 'static>(
    mut store: StoreContextMut<'_, T>,
    body: WasiBody,
) -> Result<(StreamReader<u8>, TrailersReader)> {
    let (sender, receiver) = oneshot::channel();
    let contents = StreamReader::new(&mut store, Contents { body, ending: Some(sender) })?;
    Ok((contents, FutureReader::new(store, End(receiver))?))
}

struct Contents {
    body: WasiBody,
    /// Dropped unused if the guest does not read to the end. It then gets no trailers.
    ending: Option<oneshot::Sender<Ending>>,
}

impl<T> StreamProducer<T> for Contents {
    type Item = u8;
    type Buffer = Bytes;

    fn poll_produce<'a>(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        _: StoreContextMut<'a, T>,
        mut destination: Destination<'a, u8, Bytes>,
        finish: bool,
    ) -> Poll<Result<StreamResult>> {
        let ending = loop {
            match Pin::new(&mut self.body).poll_frame(context) {
                Poll::Pending if finish => return Poll::Ready(Ok(StreamResult::Cancelled)),
                Poll::Pending => return Poll::Pending,
                Poll::Ready(None) => break Ok(None),
                Poll::Ready(Some(Err(error))) => break Err(error),
                Poll::Ready(Some(Ok(frame))) => match frame.into_data() {
                    Ok(bytes) if bytes.is_empty() => {}
                    Ok(bytes) => {
                        destination.set_buffer(bytes);
                        return Poll::Ready(Ok(StreamResult::Completed));
                    }
                    Err(frame) => break Ok(frame.into_trailers().ok()),
                },
            }
        };
        if let Some(sender) = self.ending.take() {
            _ = sender.send(ending);
        }
        Poll::Ready(Ok(StreamResult::Dropped))
    }
}

struct End(oneshot::Receiver<Ending>);

impl<T: WasiHttpView + 'static> FutureProducer<T> for End {
    type Item = Trailers;

    fn poll_produce(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        mut store: StoreContextMut<'_, T>,
        finish: bool,
    ) -> Poll<Result<Option<Trailers>>> {
        let Poll::Ready(ending) = Pin::new(&mut self.0).poll(context) else {
            return if finish { Poll::Ready(Ok(None)) } else { Poll::Pending };
        };
        let view = store.data_mut().http();
        Poll::Ready(Ok(Some(match ending.unwrap_or(Ok(None)) {
            Ok(Some(map)) => Ok(Some(view.table.push(FieldMap::received(map, view.ctx, view.hooks)?)?)),
            Ok(None) => Ok(None),
            Err(error) => Err(error.code(view.hooks)),
        })))
    }
}
