//! Producers and consumers as the ends of channels, with their types erased.

use super::buffers::{VecBuffer, WriteBuffer};
use super::traits::{FutureConsumer, FutureProducer, StreamConsumer, StreamProducer, StreamResult};
use super::views::{Destination, Reader, Scratch, Source, Writer};
use crate::api::with_data;
use crate::component::Lower;
use crate::component::abi;
use crate::component::concurrent::channels::Buffer;
use crate::error::Context as _;
use crate::{AsContextMut, Result, StoreContextMut, exec, vm};
use std::any::{Any, TypeId};
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

/// How many times a producer and a consumer that are both the host's are polled before other tasks get a turn.
const PUMP_STEPS: usize = 64;

type Polled = Poll<Result<StreamResult>>;

pub trait HostEnd: Any + Send {
    /// Serves the buffer of the guest at the other end. With `finish`, that has cancelled.
    fn poll(&mut self, store: &mut vm::Store, cx: &mut Context<'_>, buffer: &mut Buffer, finish: bool) -> Polled;

    /// Tells a consumer that the stream is whole.
    fn writer_closed(&mut self) {}
}

fn check(polled: Polled, finish: bool) -> Polled {
    let result = ready!(polled)?;
    Poll::Ready(
        (finish || result != StreamResult::Cancelled).then_some(result).context("the host has cancelled unasked"),
    )
}

/// A producer whose only known type is that of its items.
trait Produce<T>: Send {
    fn poll(&mut self, store: &mut vm::Store, cx: &mut Context<'_>, reader: Reader<'_>, finish: bool) -> Polled;
    fn items(&mut self) -> &mut dyn WriteBuffer<T>;
    fn convert(self: Box<Self>, ty: TypeId) -> Result<Box<dyn Any>, Box<dyn Produce<T>>>;
}

struct Typed<D, P: StreamProducer<D>> {
    producer: Pin<Box<P>>,
    buffer: P::Buffer,
    data: PhantomData<fn(D)>,
}

impl<D: 'static, P: StreamProducer<D>> Produce<P::Item> for Typed<D, P> {
    fn poll(&mut self, store: &mut vm::Store, cx: &mut Context<'_>, reader: Reader<'_>, finish: bool) -> Polled {
        let mut destination = Destination { buffer: &mut self.buffer, reader, items: PhantomData };
        let producer = self.producer.as_mut();
        check(exec::as_foreign(|| producer.poll_produce(cx, with_data(store), destination.reborrow(), finish)), finish)
    }

    fn items(&mut self) -> &mut dyn WriteBuffer<P::Item> {
        &mut self.buffer
    }

    fn convert(self: Box<Self>, ty: TypeId) -> Result<Box<dyn Any>, Box<dyn Produce<P::Item>>> {
        let Self { producer, buffer, data } = *self;
        P::try_into(producer, ty).map_err(|producer| Box::new(Self { producer, buffer, data }) as _)
    }
}

pub(super) struct Producer<T> {
    inner: Box<dyn Produce<T>>,
    has_ended: bool,
}

impl<T: 'static> Producer<T> {
    pub fn new<D: 'static>(producer: impl StreamProducer<D, Item = T>) -> Self {
        let inner = Typed { producer: Box::pin(producer), buffer: Default::default(), data: PhantomData };
        Self { inner: Box::new(inner), has_ended: false }
    }

    /// Fails if the producer does, or has left items behind.
    pub fn convert<V: 'static>(mut self) -> Result<V, Self> {
        if self.has_ended || !self.inner.items().remaining().is_empty() {
            return Err(self);
        }
        let value = self.inner.convert(TypeId::of::<V>()).map_err(|inner| Self { inner, has_ended: false })?;
        Ok(*value.downcast().expect("`StreamProducer::try_into` has given another type than it was asked for"))
    }

    /// Polls the producer unless it has items left or has ended.
    fn refill(&mut self, store: &mut vm::Store, cx: &mut Context<'_>, reader: Reader<'_>, finish: bool) -> Polled {
        if self.has_ended || !self.inner.items().remaining().is_empty() {
            return Poll::Ready(Ok(StreamResult::Completed));
        }
        self.inner.poll(store, cx, reader, finish).map_ok(|result| {
            self.has_ended = result == StreamResult::Dropped;
            result
        })
    }
}

impl<T: Lower + 'static> HostEnd for Producer<T> {
    fn poll(&mut self, store: &mut vm::Store, cx: &mut Context<'_>, buffer: &mut Buffer, finish: bool) -> Polled {
        let polled = self.refill(store, cx, Reader::Guest(buffer), finish)?;
        let items = self.inner.items();
        let count = items.remaining().len().min(buffer.remaining());
        if count > 0 {
            let cx = &mut abi::Context::lowering(store, &buffer.side, &mut []);
            T::lower_all(&items.remaining()[..count], cx, buffer.next(count))?;
            items.skip(count);
            buffer.progress += count;
        }
        match polled {
            _ if self.has_ended && items.remaining().is_empty() => Poll::Ready(Ok(StreamResult::Dropped)),
            _ if self.has_ended || buffer.progress > 0 => Poll::Ready(Ok(StreamResult::Completed)),
            polled => polled.map(Ok),
        }
    }
}

pub(super) struct Consumer<D, C> {
    consumer: Pin<Box<C>>,
    data: PhantomData<fn(D)>,
}

impl<D: 'static, C: StreamConsumer<D>> Consumer<D, C> {
    pub fn new(consumer: C) -> Self {
        Self { consumer: Box::pin(consumer), data: PhantomData }
    }

    fn consume(
        &mut self,
        store: &mut vm::Store,
        cx: &mut Context<'_>,
        writer: Writer<'_, C::Item>,
        finish: bool,
    ) -> Polled {
        let consumer = self.consumer.as_mut();
        check(exec::as_foreign(|| consumer.poll_consume(cx, with_data(store), Source(writer), finish)), finish)
    }
}

impl<D: 'static, C: StreamConsumer<D>> HostEnd for Consumer<D, C> {
    fn poll(&mut self, store: &mut vm::Store, cx: &mut Context<'_>, buffer: &mut Buffer, finish: bool) -> Polled {
        self.consume(store, cx, Writer::Guest(buffer), finish)
    }

    fn writer_closed(&mut self) {
        exec::as_foreign(|| self.consumer.as_mut().writer_closed());
    }
}

/// Moves items from a producer to a consumer, where no guest has either end.
pub(super) struct Pump<D, C: StreamConsumer<D>> {
    producer: Producer<C::Item>,
    consumer: Consumer<D, C>,
    /// What the producer has written directly, which comes before its buffer.
    direct: VecBuffer<u8>,
    /// Whether the consumer has yet to end a write.
    is_writing: bool,
}

impl<D: 'static, C: StreamConsumer<D, Item: Send + Sync + 'static>> Pump<D, C> {
    pub fn new(producer: Producer<C::Item>, consumer: Consumer<D, C>) -> Self {
        Self { producer, consumer, direct: VecBuffer::default(), is_writing: false }
    }

    pub fn poll(&mut self, store: &mut vm::Store, cx: &mut Context<'_>) -> Poll<Result<()>> {
        for _ in 0..PUMP_STEPS {
            // Only a producer of bytes can write directly.
            let direct = (&mut self.direct as &mut dyn Any).downcast_mut::<VecBuffer<C::Item>>();
            let items: &mut dyn WriteBuffer<_> = match direct.filter(|direct| !direct.remaining().is_empty()) {
                Some(direct) => direct,
                None => self.producer.inner.items(),
            };
            if self.is_writing || !items.remaining().is_empty() {
                self.is_writing = true;
                if ready!(self.consumer.consume(store, cx, Writer::Host(items), false))? == StreamResult::Dropped {
                    return Poll::Ready(Ok(()));
                }
                self.is_writing = false;
            } else if self.producer.has_ended {
                self.consumer.writer_closed();
                return Poll::Ready(Ok(()));
            } else {
                let mut scratch = Scratch::default();
                ready!(self.producer.refill(store, cx, Reader::Host(&mut scratch), false))?;
                scratch.bytes.truncate(scratch.written);
                self.direct = scratch.bytes.into();
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}

/// A future's producer or consumer, as that of a stream of one item.
pub(super) struct Once<F: ?Sized>(pub Pin<Box<F>>);

impl<D: 'static, F: FutureProducer<D, Item: Send + Sync + 'static>> StreamProducer<D> for Once<F> {
    type Item = F::Item;
    type Buffer = Option<F::Item>;

    fn poll_produce<'a>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        store: StoreContextMut<'a, D>,
        mut destination: Destination<'a, Self::Item, Self::Buffer>,
        finish: bool,
    ) -> Polled {
        let value = ready!(self.0.as_mut().poll_produce(cx, store, finish))?;
        let result = if value.is_some() { StreamResult::Dropped } else { StreamResult::Cancelled };
        destination.set_buffer(value);
        Poll::Ready(Ok(result))
    }
}

impl<D: 'static, F: FutureConsumer<D, Item: 'static>> StreamConsumer<D> for Once<F> {
    type Item = F::Item;

    fn poll_consume(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        mut store: StoreContextMut<'_, D>,
        mut source: Source<'_, Self::Item>,
        finish: bool,
    ) -> Polled {
        ready!(self.0.as_mut().poll_consume(cx, store.as_context_mut(), source.reborrow(), finish))?;
        Poll::Ready(Ok(if source.remaining(store) == 0 { StreamResult::Dropped } else { StreamResult::Cancelled }))
    }
}
