//! Producers and consumers that a test controls from outside the store.

use std::io::{Read, Write};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};
use wager::component::{
    Destination, FutureConsumer, Lift, Source, StreamConsumer, StreamProducer, StreamResult, VecBuffer,
};
use wager::{Result, StoreContextMut, format_err};

pub struct Shared<T> {
    items: Vec<T>,
    /// How many more a consumer takes.
    room: usize,
    /// How it ends, once it has no items or no room.
    end: Option<Result<StreamResult>>,
    /// Whether it keeps a guest waiting that has cancelled.
    is_stubborn: bool,
    waker: Option<Waker>,
}

impl<T> Shared<T> {
    fn wait(&mut self, cx: &Context<'_>, finish: bool) -> Poll<Result<StreamResult>> {
        self.waker = Some(cx.waker().clone());
        match self.end.take() {
            Some(end) => Poll::Ready(end),
            None if finish && !self.is_stubborn => Poll::Ready(Ok(StreamResult::Cancelled)),
            None => Poll::Pending,
        }
    }
}

/// The test's hold on a producer or a consumer, or that itself.
pub struct End<T>(Arc<Mutex<Shared<T>>>);

pub type Tap<T> = End<T>;
pub type Sink<T> = End<T>;

impl<T> Default for End<T> {
    fn default() -> Self {
        Self::with_room(1000)
    }
}

impl<T> End<T> {
    pub fn with_room(room: usize) -> Self {
        Self(Arc::new(Mutex::new(Shared { items: Vec::new(), room, end: None, is_stubborn: false, waker: None })))
    }

    pub fn producer(&self) -> Self {
        Self(self.0.clone())
    }

    pub fn consumer(&self) -> Self {
        Self(self.0.clone())
    }

    fn lock(&self) -> MutexGuard<'_, Shared<T>> {
        self.0.lock().unwrap()
    }

    fn change(&self, change: impl FnOnce(&mut Shared<T>)) {
        let mut shared = self.lock();
        change(&mut shared);
        shared.waker.take().into_iter().for_each(Waker::wake);
    }

    pub fn push(&self, items: impl IntoIterator<Item = T>) {
        self.change(|shared| shared.items.extend(items));
    }

    pub fn make_room(&self, room: usize) {
        self.change(|shared| shared.room += room);
    }

    pub fn end(&self, result: StreamResult) {
        self.change(|shared| shared.end = Some(Ok(result)));
    }

    pub fn fail(&self) {
        self.change(|shared| shared.end = Some(Err(format_err!("the pipe has burst"))));
    }

    pub fn set_stubborn(&self, is_stubborn: bool) {
        self.change(|shared| shared.is_stubborn = is_stubborn);
    }

    /// Takes what a consumer has read.
    pub fn items(&self) -> Vec<T> {
        std::mem::take(&mut self.lock().items)
    }

    pub fn is_dropped(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }
}

impl<D, T: Send + Sync + 'static> StreamProducer<D> for End<T> {
    type Item = T;
    type Buffer = VecBuffer<T>;

    fn poll_produce<'a>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        _: StoreContextMut<'a, D>,
        mut destination: Destination<'a, T, VecBuffer<T>>,
        finish: bool,
    ) -> Poll<Result<StreamResult>> {
        let items = self.items();
        if items.is_empty() {
            return self.lock().wait(cx, finish);
        }
        destination.set_buffer(items.into());
        Poll::Ready(Ok(StreamResult::Completed))
    }
}

impl<D, T: Lift> StreamConsumer<D> for End<T> {
    type Item = T;

    fn poll_consume(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        mut store: StoreContextMut<'_, D>,
        mut source: Source<'_, T>,
        finish: bool,
    ) -> Poll<Result<StreamResult>> {
        let mut shared = self.lock();
        if shared.room == 0 {
            return shared.wait(cx, finish);
        }
        let mut items = Vec::with_capacity(shared.room);
        source.read(&mut store, &mut items)?;
        shared.room -= items.len();
        shared.items.extend(items);
        Poll::Ready(Ok(StreamResult::Completed))
    }
}

impl<D, T: Lift> FutureConsumer<D> for End<T> {
    type Item = T;

    fn poll_consume(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        store: StoreContextMut<'_, D>,
        source: Source<'_, T>,
        finish: bool,
    ) -> Poll<Result<()>> {
        StreamConsumer::poll_consume(self, cx, store, source, finish).map_ok(drop)
    }
}

/// The same for bytes, with no buffer between it and the other end.
pub struct Direct(pub End<u8>);

impl<D> StreamProducer<D> for Direct {
    type Item = u8;
    type Buffer = Option<u8>;

    fn poll_produce<'a>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        store: StoreContextMut<'a, D>,
        destination: Destination<'a, u8, Option<u8>>,
        finish: bool,
    ) -> Poll<Result<StreamResult>> {
        let mut shared = self.0.lock();
        if shared.items.is_empty() {
            return shared.wait(cx, finish);
        }
        let count = destination.as_direct(store, 4).write(&shared.items)?;
        shared.items.drain(..count);
        Poll::Ready(Ok(StreamResult::Completed))
    }
}

/// It keeps the writer waiting until it has taken all that is on offer.
impl<D> StreamConsumer<D> for Direct {
    type Item = u8;

    fn poll_consume(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        store: StoreContextMut<'_, D>,
        source: Source<'_, u8>,
        finish: bool,
    ) -> Poll<Result<StreamResult>> {
        let shared = &mut *self.0.lock();
        let mut source = source.as_direct(store);
        shared.room -= (&mut source).take(shared.room as u64).read_to_end(&mut shared.items)?;
        if source.remaining().is_empty() { Poll::Ready(Ok(StreamResult::Completed)) } else { shared.wait(cx, finish) }
    }
}
