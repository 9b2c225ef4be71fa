//! What a host implements to write or read a stream or a future.

use super::buffers::{VecBuffer, WriteBuffer};
use super::views::{Destination, Source};
use crate::{Error, Result, StoreContextMut};
use bytes::{Bytes, BytesMut};
use std::any::{Any, TypeId};
use std::pin::Pin;
use std::task::{Context, Poll};

/// How a producer or a consumer has ended one read or write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamResult {
    /// It has moved what it could, and more may follow.
    Completed,
    /// It was asked to finish, and has moved nothing.
    Cancelled,
    /// It has ended, perhaps after moving some items.
    Dropped,
}

/// The writing end of a stream, in a store whose data is a `D`.
pub trait StreamProducer<D>: Send + 'static {
    /// The type of the items.
    type Item;
    /// What it puts them in.
    type Buffer: WriteBuffer<Self::Item> + Default;

    /// Serves a read. Items beyond the reader's room are kept for the next reads, and this is not polled until they are
    /// gone. A read of no items asks whether any are ready.
    ///
    /// While it is pending it must write nothing. With `finish`, the reader has cancelled, and waits until this is ready.
    /// An error ends the reader's instance.
    fn poll_produce<'a>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        store: StoreContextMut<'a, D>,
        destination: Destination<'a, Self::Item, Self::Buffer>,
        finish: bool,
    ) -> Poll<Result<StreamResult>>;

    /// Gives a value of that type for [`StreamReader::try_into`](super::readers::StreamReader::try_into), if it can.
    fn try_into(me: Pin<Box<Self>>, _ty: TypeId) -> Result<Box<dyn Any>, Pin<Box<Self>>> {
        Err(me)
    }
}

/// The reading end of a stream.
pub trait StreamConsumer<D>: Send + 'static {
    /// The type of the items.
    type Item;

    /// Serves a write. It may take items and stay pending, and the writer then waits. A write of no items asks whether
    /// it is ready for any. `finish` and errors are as for a [producer](StreamProducer::poll_produce).
    fn poll_consume(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        store: StoreContextMut<'_, D>,
        source: Source<'_, Self::Item>,
        finish: bool,
    ) -> Poll<Result<StreamResult>>;

    /// Is told, before it is dropped, that the writer has ended the stream. It is not if the writer's instance fails or
    /// the store is dropped, so it can tell a whole stream from one that was cut short. Wasmtime lacks this.
    fn writer_closed(self: Pin<&mut Self>) {}
}

/// The writing end of a future. Any Rust future of a `Result` is one.
pub trait FutureProducer<D>: Send + 'static {
    /// The type of the value.
    type Item;

    /// Gives the value. With `finish` it may give none, and is polled again at the next read.
    fn poll_produce(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        store: StoreContextMut<'_, D>,
        finish: bool,
    ) -> Poll<Result<Option<Self::Item>>>;
}

/// The reading end of a future.
pub trait FutureConsumer<D>: Send + 'static {
    /// The type of the value.
    type Item;

    /// Takes the value. With `finish` it may leave it.
    fn poll_consume(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        store: StoreContextMut<'_, D>,
        source: Source<'_, Self::Item>,
        finish: bool,
    ) -> Poll<Result<()>>;
}

impl<T, E: Into<Error>, D, F: Future<Output = Result<T, E>> + ?Sized + Send + 'static> FutureProducer<D> for F {
    type Item = T;

    fn poll_produce(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        _: StoreContextMut<'_, D>,
        finish: bool,
    ) -> Poll<Result<Option<T>>> {
        match self.poll(cx) {
            Poll::Pending if finish => Poll::Ready(Ok(None)),
            polled => polled.map(|outcome| outcome.map(Some).map_err(Into::into)),
        }
    }
}

/// Producers that have all their items from the start.
macro_rules! collections {
    ($([$($T:ident)?] $ty:ty: $item:ty, $buffer:ty, $convert:expr;)*) => {$(
        impl<D, $($T: Unpin + Send + Sync + 'static)?> StreamProducer<D> for $ty {
            type Item = $item;
            type Buffer = $buffer;

            fn poll_produce<'a>(
                self: Pin<&mut Self>,
                _: &mut Context<'_>,
                _: StoreContextMut<'a, D>,
                mut destination: Destination<'a, $item, $buffer>,
                _: bool,
            ) -> Poll<Result<StreamResult>> {
                destination.set_buffer($convert(std::mem::take(self.get_mut())));
                Poll::Ready(Ok(StreamResult::Dropped))
            }
        }
    )*};
}

collections! {
    [T] Vec<T>: T, VecBuffer<T>, VecBuffer::from;
    [T] Box<[T]>: T, VecBuffer<T>, |items| VecBuffer::from(Vec::from(items));
    [T] std::iter::Empty<T>: T, Option<T>, |_| None;
    [] Bytes: u8, Bytes, std::convert::identity;
    [] BytesMut: u8, BytesMut, std::convert::identity;
}
