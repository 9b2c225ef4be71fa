//! The readable ends of streams and futures, as values that the host passes around.

use super::accessor::AsAccessor;
use super::ends::{Consumer, HostEnd, Once, Producer, Pump};
use super::traits::{FutureConsumer, FutureProducer, StreamConsumer, StreamProducer};
use crate::api::vm_of_mut;
use crate::component::abi::{Check, Context, Expected, Kind, Place, Ty};
use crate::component::concurrent::channels::{self, Channel, Holder};
use crate::component::concurrent::event_loop::{self, HostWork};
use crate::component::concurrent::{Unshared, scheduler};
use crate::component::load::Side::{Reader, Writer};
use crate::component::state::State;
use crate::component::types::Resources;
use crate::component::{ComponentType, Lift, Lower, ResourceType};
use crate::error::Context as _;
use crate::vm::{self, StoreId};
use crate::{AsContextMut, Result, ensure, exec};
use std::any::{Any, TypeId};
use std::fmt;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::sync::Arc;

/// The type of a channel's items, as whoever made it has it.
#[derive(Clone)]
pub enum ItemType {
    Guest(Arc<Ty>, Resources),
    Host(Check, TypeId),
}

impl ItemType {
    fn ensure_matches(&self, ty: &Ty, resources: &[ResourceType]) -> Result<()> {
        match self {
            Self::Guest(own, its) => {
                let is_same = own.equals_with(ty, &|ours, theirs| its[ours.0 as usize] == resources[theirs.0 as usize]);
                ensure!(is_same, "type mismatch: expected items of `{ty}`, found others of `{own}`");
                Ok(())
            }
            Self::Host(check, _) => check(Expected { ty, resources }),
        }
    }

    fn ensure_is<T: ComponentType + 'static>(&self) -> Result<()> {
        match self {
            Self::Guest(ty, resources) => T::typecheck(Expected { ty, resources }),
            Self::Host(_, id) => {
                (*id == TypeId::of::<T>()).then_some(()).context("type mismatch: the items are of another type")
            }
        }
    }
}

/// A readable end that the host holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::component) struct Held {
    store: StoreId,
    channel: u32,
    serial: u64,
}

impl Held {
    fn new<T: Lower + 'static>(store: &mut vm::Store, is_future: bool, producer: Producer<T>) -> Result<Self> {
        let serial = State::of(store).next_serial();
        let holders = [Holder::Value(serial), Holder::Host(Unshared::new(Box::new(producer)), None)];
        let channel = channels::add(store, is_future, ItemType::Host(T::typecheck, TypeId::of::<T>()), holders)?;
        Ok(Self { store: store.id, channel, serial })
    }

    fn find(self, store: &mut vm::Store) -> Result<&mut Channel> {
        ensure!(self.store == store.id, "a stream or a future is used with the wrong store");
        let is_held = |channel: &&mut Channel| matches!(channel[Reader].holder, Holder::Value(it) if it == self.serial);
        let channel = scheduler(store).channels.get(self.channel).filter(is_held);
        channel.context("the stream or the future has been closed or given away")
    }

    /// Fails unless it can be given to a guest that has this type for its items.
    pub fn check(self, store: &mut vm::Store, ty: &Ty, resources: &[ResourceType]) -> Result<()> {
        self.find(store)?.items.ensure_matches(ty, resources)
    }

    fn lift(cx: &mut Context<'_>, place: Place<'_>) -> Result<Self> {
        let channel = cx.lift_reader(place)?;
        let state = State::of(cx.store);
        let serial = state.next_serial();
        state.scheduler.channels[channel][Reader].holder = Holder::Value(serial);
        Ok(Self { store: cx.store.id, channel, serial })
    }

    fn lower(self, cx: &mut Context<'_>, place: Place<'_>) -> Result<()> {
        let resources = State::of(cx.store).instance(cx.to.member.root).resource_types.clone();
        self.check(cx.store, place.ty.element(), &resources)?;
        cx.lower_reader(place, self.channel)
    }

    fn close(self, store: &mut vm::Store) -> Result<()> {
        self.find(store)?;
        channels::close(store, self.channel, Reader);
        Ok(())
    }

    /// Takes out the writer, if that is a producer of `T`s.
    fn take_producer<T: 'static>(self, store: &mut vm::Store) -> Result<Option<Producer<T>>> {
        let Holder::Host(end, _) = &mut self.find(store)?[Writer].holder else { return Ok(None) };
        let end = end.slot().take_if(|end| (&**end as &dyn Any).is::<Producer<T>>());
        let end: Box<dyn Any> = end.context("the stream or the future was made with another type of items")?;
        Ok(end.downcast().ok().map(|producer| *producer))
    }

    fn pipe<D: 'static, C>(self, store: &mut vm::Store, consumer: C) -> Result<()>
    where
        C: StreamConsumer<D, Item: Send + Sync + 'static>,
    {
        let consumer = Consumer::new(consumer);
        let Some(producer) = self.take_producer(store)? else {
            return channels::attach(store, self.channel, Box::new(consumer));
        };
        self.close(store)?;
        let mut pump = Pump::new(producer, consumer);
        let future = poll_fn(move |cx| {
            exec::with_lent(|store| {
                pump.poll(store.unwrap_or_else(|| unreachable!("the event loop lends its store")), cx)
            })
        });
        let task = event_loop::add_task(store, None, HostWork::Spawned(Box::pin(future)))?;
        event_loop::wake_task(store, task);
        Ok(())
    }
}

macro_rules! readers {
    ($name:literal, $kind:ident, $reader:ident, $any:ident, $guard:ident, $to_any:ident, $from_any:ident, $to_reader:ident, $from_reader:ident, $release:ident) => {
        #[doc = concat!("The readable end of a `", $name, "<T>`. Until it is given to a guest, piped or closed, the store keeps it.")]
        pub struct $reader<T>(Held, PhantomData<fn() -> T>);

        #[doc = concat!("A [`", stringify!($reader), "`] whose type is known only at run time.")]
        #[derive(Clone)]
        pub struct $any(pub(in crate::component) Held, ItemType);

        #[doc = concat!("A [`", stringify!($reader), "`] that is closed when this is dropped within the event loop.")]
        pub struct $guard<T, A: AsAccessor>(Option<$reader<T>>, A);

        impl<T> $reader<T> {
            /// Tells the writer that nothing more is going to be read.
            pub fn close(&mut self, mut store: impl AsContextMut) -> Result<()> {
                self.0.close(vm_of_mut(&mut store))
            }

            /// The same, from a future.
            pub fn close_with(&mut self, accessor: impl AsAccessor) -> Result<()> {
                accessor.as_accessor().with(|store| self.close(store))
            }

            /// Has it closed if it is dropped.
            pub fn guard<A: AsAccessor>(self, accessor: A) -> $guard<T, A> {
                $guard::new(accessor, self)
            }
        }

        impl<T: ComponentType + 'static> $reader<T> {
            /// Forgets the type.
            pub fn $to_any(self, mut store: impl AsContextMut) -> Result<$any> {
                Ok($any(self.0, self.0.find(vm_of_mut(&mut store))?.items.clone()))
            }

            /// Checks the type.
            pub fn $from_any(any: $any) -> Result<Self> {
                any.1.ensure_is::<T>().map(|()| Self(any.0, PhantomData))
            }
        }

        impl $any {
            /// Checks the type.
            pub fn $to_reader<T: ComponentType + 'static>(self) -> Result<$reader<T>> {
                $reader::$from_any(self)
            }

            /// Forgets the type.
            pub fn $from_reader<T: ComponentType + 'static>(store: impl AsContextMut, reader: $reader<T>) -> Result<Self> {
                reader.$to_any(store)
            }

            /// Tells the writer that nothing more is going to be read.
            pub fn close(&mut self, mut store: impl AsContextMut) -> Result<()> {
                self.0.close(vm_of_mut(&mut store))
            }
        }

        impl<T, A: AsAccessor> $guard<T, A> {
            /// Guards a reader.
            pub fn new(accessor: A, reader: $reader<T>) -> Self {
                Self(Some(reader), accessor)
            }

            /// Gives the reader back.
            pub fn $release(mut self) -> $reader<T> {
                self.0.take().unwrap_or_else(|| unreachable!("only this takes it out"))
            }
        }

        impl<T, A: AsAccessor> From<$guard<T, A>> for $reader<T> {
            fn from(guard: $guard<T, A>) -> Self {
                guard.$release()
            }
        }

        impl<T, A: AsAccessor> Drop for $guard<T, A> {
            fn drop(&mut self) {
                if let Some(reader) = self.0.take() {
                    self.1.as_accessor().try_with(|store| reader.0.close(store));
                }
            }
        }

        impl<T: ComponentType> ComponentType for $reader<T> {
            fn typecheck(ty: Expected<'_>) -> Result<()> {
                ty.kind(Kind::$kind, $name)?;
                T::typecheck(ty.member(0))
            }
        }

        impl<T: ComponentType + 'static> Lift for $reader<T> {
            fn lift(cx: &mut Context<'_>, place: Place<'_>) -> Result<Self> {
                Ok(Self(Held::lift(cx, place)?, PhantomData))
            }
        }

        impl<T: ComponentType> Lower for $reader<T> {
            fn lower(&self, cx: &mut Context<'_>, place: Place<'_>) -> Result<()> {
                self.0.lower(cx, place)
            }
        }

        impl ComponentType for $any {
            fn typecheck(ty: Expected<'_>) -> Result<()> {
                ty.kind(Kind::$kind, $name)
            }
        }

        impl Lift for $any {
            fn lift(cx: &mut Context<'_>, place: Place<'_>) -> Result<Self> {
                let held = Held::lift(cx, place)?;
                Ok(Self(held, held.find(cx.store)?.items.clone()))
            }
        }

        impl Lower for $any {
            fn lower(&self, cx: &mut Context<'_>, place: Place<'_>) -> Result<()> {
                self.0.lower(cx, place)
            }
        }

        impl PartialEq for $any {
            fn eq(&self, other: &Self) -> bool {
                self.0 == other.0
            }
        }

        impl<T> fmt::Debug for $reader<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($reader)).field(&self.0.channel).finish()
            }
        }

        impl fmt::Debug for $any {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($any)).field(&self.0.channel).finish()
            }
        }
    };
}

readers!(
    "stream",
    Stream,
    StreamReader,
    StreamAny,
    GuardedStreamReader,
    try_into_stream_any,
    try_from_stream_any,
    try_into_stream_reader,
    try_from_stream_reader,
    into_stream
);
readers!(
    "future",
    Future,
    FutureReader,
    FutureAny,
    GuardedFutureReader,
    try_into_future_any,
    try_from_future_any,
    try_into_future_reader,
    try_from_future_reader,
    into_future
);

impl<T: Send + Sync + 'static> StreamReader<T> {
    /// Makes a stream that `producer` writes.
    pub fn new<S: AsContextMut>(mut store: S, producer: impl StreamProducer<S::Data, Item = T>) -> Result<Self>
    where
        T: Lower,
    {
        Ok(Self(Held::new(vm_of_mut(&mut store), false, Producer::new(producer))?, PhantomData))
    }

    /// Has `consumer` read the stream, whenever the event loop runs. It is dropped when the stream ends.
    pub fn pipe<S: AsContextMut>(self, mut store: S, consumer: impl StreamConsumer<S::Data, Item = T>) -> Result<()> {
        self.0.pipe(vm_of_mut(&mut store), consumer)
    }

    /// Ends the stream and gives what [its producer turns into](StreamProducer::try_into), if that is the host's and can.
    pub fn try_into<V: 'static>(self, mut store: impl AsContextMut) -> Result<V, Self>
    where
        T: Lower,
    {
        let store = vm_of_mut(&mut store);
        let Ok(Some(producer)) = self.0.take_producer::<T>(store) else { return Err(self) };
        match producer.convert() {
            Ok(value) => self.0.close(store).map(|()| value).or(Err(self)),
            Err(producer) => {
                let end: Box<dyn HostEnd> = Box::new(producer);
                scheduler(store).channels[self.0.channel][Writer].holder = Holder::Host(Unshared::new(end), None);
                Err(self)
            }
        }
    }
}

impl<T: Send + Sync + 'static> FutureReader<T> {
    /// Makes a future whose value `producer` gives. That is first polled when the future is read.
    pub fn new<S: AsContextMut>(mut store: S, producer: impl FutureProducer<S::Data, Item = T>) -> Result<Self>
    where
        T: Lower,
    {
        let producer = Producer::new::<S::Data>(Once(Box::pin(producer)));
        Ok(Self(Held::new(vm_of_mut(&mut store), true, producer)?, PhantomData))
    }

    /// Has `consumer` take the value, whenever the event loop runs.
    pub fn pipe<S: AsContextMut>(self, mut store: S, consumer: impl FutureConsumer<S::Data, Item = T>) -> Result<()> {
        self.0.pipe::<S::Data, _>(vm_of_mut(&mut store), Once(Box::pin(consumer)))
    }
}
