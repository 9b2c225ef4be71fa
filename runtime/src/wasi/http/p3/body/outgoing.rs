//! A guest's stream and its trailers as the host's body, through a [`Pipe`].
//!
//! The body is whole once the guest has both closed the stream and given the trailers, in either order.

use super::{Trailers, TrailersReader, bounded};
use crate::component::{FutureConsumer, Source, StreamConsumer, StreamReader, StreamResult};
use crate::wasi::http::pipe::{Direction, Pipe, Sizes, WriteError};
use crate::wasi::http::{Error, FieldMap, WasiBody, WasiHttpView};
use crate::wasi::lock;
use crate::{Result, StoreContextMut};
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

/// Also gives a future that tells whether the body was whole when the host dropped it.
pub(super) fn open<T: WasiHttpView + 'static>(
    mut store: StoreContextMut<'_, T>,
    direction: Direction,
    sizes: Sizes,
    contents: Option<StreamReader<u8>>,
    trailers: TrailersReader,
) -> Result<(WasiBody, impl Future<Output = Result<(), Error>> + Send + use<T>)> {
    let (pipe, body) = Pipe::open(direction, sizes, store.data_mut().http().ctx.memory.charge(0)?);
    let progress = Arc::new(Mutex::new(Progress { has_contents: contents.is_none(), trailers: None }));
    let part = || Part { pipe: pipe.clone(), progress: progress.clone(), is_done: false };
    if let Some(contents) = contents {
        contents.pipe(&mut store, part())?;
    }
    trailers.pipe(store, part())?;
    Ok((body, poll_fn(move |context| lock(&pipe).poll_outcome(context))))
}

struct Progress {
    has_contents: bool,
    trailers: Option<Option<FieldMap>>,
}

/// The consumer of the stream, or that of the trailers. If either is dropped before it is done, the body is broken.
struct Part {
    pipe: Arc<Mutex<Pipe>>,
    progress: Arc<Mutex<Progress>>,
    is_done: bool,
}

impl Part {
    fn conclude(&mut self, note: impl FnOnce(&mut Progress)) {
        self.is_done = true;
        let mut progress = lock(&self.progress);
        note(&mut progress);
        if progress.has_contents
            && let Some(trailers) = progress.trailers.take()
        {
            // The guest hears of a wrong length from the outcome.
            _ = lock(&self.pipe).finish(trailers);
        }
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        let mut pipe = lock(&self.pipe);
        // If the reader has left first, the guest is not at fault.
        if !self.is_done && pipe.room().is_some() {
            pipe.abandon();
        }
    }
}

impl<T> StreamConsumer<T> for Part {
    type Item = u8;

    fn poll_consume(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        store: StoreContextMut<'_, T>,
        source: Source<'_, u8>,
        finish: bool,
    ) -> Poll<Result<StreamResult>> {
        let mut pipe = lock(&self.pipe);
        let room = match pipe.poll_room(context) {
            Poll::Pending if finish => return Poll::Ready(Ok(StreamResult::Cancelled)),
            Poll::Pending => return Poll::Pending,
            Poll::Ready(None) => return Poll::Ready(Ok(StreamResult::Dropped)),
            Poll::Ready(Some(room)) => room,
        };
        let mut source = source.as_direct(store);
        let count = source.remaining().len().min(room);
        Poll::Ready(match pipe.write(source.remaining()[..count].into()) {
            Ok(()) => {
                source.mark_read(count);
                Ok(StreamResult::Completed)
            }
            Err(WriteError::TooLong(_)) => Ok(StreamResult::Dropped),
            Err(WriteError::Exhausted(error)) => Err(error.into()),
        })
    }

    fn writer_closed(mut self: Pin<&mut Self>) {
        self.conclude(|progress| progress.has_contents = true);
    }
}

impl<T: WasiHttpView + 'static> FutureConsumer<T> for Part {
    type Item = Trailers;

    fn poll_consume(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        mut store: StoreContextMut<'_, T>,
        mut source: Source<'_, Trailers>,
        _: bool,
    ) -> Poll<Result<()>> {
        let mut value = None;
        source.read(&mut store, &mut value)?;
        match value {
            Some(Ok(trailers)) => {
                let trailers = trailers.map(|trailers| store.data_mut().http().table.delete(trailers)).transpose()?;
                self.conclude(|progress| progress.trailers = Some(trailers));
            }
            Some(Err(code)) => lock(&self.pipe).fail(bounded(code).into()),
            None => {}
        }
        Poll::Ready(Ok(()))
    }
}
