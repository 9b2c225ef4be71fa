//! Readers as values that the host holds: passing them on, their types, and guards.

use super::ends::{Sink, Tap};
use super::puppet::{Puppet, completed, dropped};
use super::{BLOCKED, settle, with_store};
use crate::futures::finish;
use crate::support::assert_fails;
use std::any::{Any, TypeId};
use std::pin::Pin;
use std::task::{Context, Poll};
use wager::component::{
    Destination, FutureAny, FutureReader, StreamAny, StreamProducer, StreamReader, StreamResult, Val,
};
use wager::{Result, Store, StoreContextMut};

fn call_with_val(store: &mut Store<()>, puppet: Puppet, name: &str, argument: Val) -> Result<Val> {
    let mut results = [Val::Bool(false)];
    puppet.0.get_func(&mut *store, name).unwrap().call(store, &[argument], &mut results)?;
    Ok(results[0].clone())
}

#[test]
fn a_stream_joins_two_instances() -> Result<()> {
    with_store(|store| {
        let (from, to) = (Puppet::new(store, "stream", "string")?, Puppet::new(store, "stream", "string")?);
        let (reader, writer): (StreamReader<String>, _) = from.open(store)?;
        assert_eq!(from.write(store, writer, &["one", "two"])?, BLOCKED);
        let reader = to.take(store, reader)?;
        assert_eq!(to.read(store, reader, 5)?, completed(2));
        assert_eq!(to.items::<String>(store, 2)?, ["one", "two"]);
        assert_eq!(from.step(store, "wait", writer)?, completed(2));

        assert_eq!(to.read(store, reader, 5)?, BLOCKED);
        assert_eq!(from.write(store, writer, &["three"])?, completed(1));
        assert_eq!(to.step(store, "wait", reader)?, completed(1));
        assert_eq!(to.items::<String>(store, 1)?, ["three"]);

        assert_eq!(to.read(store, reader, 5)?, BLOCKED);
        from.trap(store);
        assert_eq!(to.step(store, "wait", reader)?, dropped(0));
        to.drop_reader(store, reader)
    })
}

#[test]
fn a_val_holds_a_stream_of_any_type() -> Result<()> {
    with_store(|store| {
        let (bytes, texts) = (Puppet::new(store, "stream", "u8")?, Puppet::new(store, "stream", "string")?);
        let any = StreamReader::new(&mut *store, vec![1_u8, 2])?.try_into_stream_any(&mut *store)?;
        assert_fails(any.clone().try_into_stream_reader::<u32>(), "type mismatch");
        assert_fails(call_with_val(store, texts, "take", Val::Stream(any.clone())), "type mismatch");
        let handle = call_with_val(store, bytes, "take", Val::Stream(any.clone()))?;
        assert_fails(call_with_val(store, bytes, "take", Val::Stream(any)), "closed or given away");

        let Val::Stream(any) = call_with_val(store, bytes, "give", handle)? else { panic!("not a stream") };
        let sink = Sink::default();
        any.try_into_stream_reader::<u8>()?.pipe(&mut *store, sink.consumer())?;
        settle(store)?;
        assert_eq!(sink.items(), [1, 2]);
        Ok(())
    })
}

#[test]
fn a_guests_stream_keeps_its_type() -> Result<()> {
    with_store(|store| {
        let (bytes, texts) = (Puppet::new(store, "stream", "u8")?, Puppet::new(store, "stream", "string")?);
        assert_fails(texts.0.get_typed_func::<(StreamReader<u8>,), (u32,)>(&mut *store, "take"), "type mismatch");
        assert_fails(bytes.0.get_typed_func::<(FutureReader<u8>,), (u32,)>(&mut *store, "take"), "type mismatch");
        let (mut any, writer): (StreamAny, _) = bytes.open(store)?;
        assert_fails(any.clone().try_into_stream_reader::<String>(), "type mismatch");
        assert_fails(call_with_val(store, texts, "take", Val::Stream(any.clone())), "type mismatch");
        assert_fails(texts.take(store, any.clone()), "type mismatch");
        any.close(&mut *store)?;
        bytes.drop_writer(store, writer)
    })
}

#[test]
fn a_val_holds_a_future() -> Result<()> {
    with_store(|store| {
        let (from, to) = (Puppet::new(store, "future", "u32")?, Puppet::new(store, "future", "u32")?);
        let (any, writer): (FutureAny, _) = from.open(store)?;
        assert_fails(any.clone().try_into_future_reader::<u8>(), "type mismatch");
        let Val::U32(reader) = call_with_val(store, to, "take", Val::Future(any))? else { panic!("not a handle") };
        assert_eq!(from.write(store, writer, &[7_u32])?, BLOCKED);
        assert_eq!(to.read(store, reader, 1)?, completed(0));
        assert_eq!(to.items::<u32>(store, 1)?, [7]);
        assert_eq!(from.step(store, "wait", writer)?, completed(0));
        from.drop_writer(store, writer)?;
        to.drop_reader(store, reader)
    })
}

#[test]
fn a_reader_belongs_to_one_store_and_one_stream() -> Result<()> {
    with_store(|store: &mut Store<()>| {
        let mut first = StreamReader::new(&mut *store, vec![1_u8])?;
        assert_fails(first.close(Store::new(store.engine(), ())), "wrong store");
        first.close(&mut *store)?;
        let mut second = StreamReader::new(&mut *store, vec![2_u8])?;
        assert_fails(first.pipe(&mut *store, Sink::default()), "closed or given away");
        second.close(store)
    })
}

#[test]
fn a_guard_closes_unless_it_is_released() -> Result<()> {
    with_store(|store: &mut Store<()>| {
        let (closed, kept) = (Tap::<u8>::default(), Tap::<u8>::default());
        let (sender, receiver) = futures_channel::oneshot::channel::<u8>();
        let first = StreamReader::new(&mut *store, closed.producer())?;
        let second = StreamReader::new(&mut *store, kept.producer())?;
        let future = FutureReader::new(&mut *store, receiver)?;
        finish(store.run_concurrent(async |accessor| {
            drop((first.guard(accessor), future.guard(accessor)));
            let mut second = second.guard(accessor).into_stream();
            assert!(closed.is_dropped() && sender.is_canceled() && !kept.is_dropped());
            second.close_with(accessor)
        }))?
    })
}

/// A producer of one byte, which `try_into` gives back.
struct Byte(u8);

impl<D> StreamProducer<D> for Byte {
    type Item = u8;
    type Buffer = Option<u8>;

    fn poll_produce<'a>(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        _: StoreContextMut<'a, D>,
        mut destination: Destination<'a, u8, Option<u8>>,
        _: bool,
    ) -> Poll<Result<StreamResult>> {
        destination.set_buffer(Some(self.0));
        Poll::Ready(Ok(StreamResult::Completed))
    }

    fn try_into(me: Pin<Box<Self>>, ty: TypeId) -> Result<Box<dyn Any>, Pin<Box<Self>>> {
        if ty == TypeId::of::<u8>() { Ok(Box::new(me.0)) } else { Err(me) }
    }
}

#[test]
fn a_producer_is_taken_back_unless_items_would_be_lost() -> Result<()> {
    with_store(|store| {
        let puppet = Puppet::new(store, "stream", "u8")?;
        let handle = puppet.take_stream(store, Byte(7))?;
        assert_eq!(puppet.read(store, handle, 0)?, completed(0));
        let reader: StreamReader<u8> = puppet.give(store, handle)?;
        let reader = reader.try_into::<u8>(&mut *store).unwrap_err();

        let handle = puppet.take(store, reader)?;
        assert_eq!(puppet.read(store, handle, 1)?, completed(1));
        let reader: StreamReader<u8> = puppet.give(store, handle)?;
        let reader = reader.try_into::<String>(&mut *store).unwrap_err();
        assert_eq!(reader.try_into::<u8>(&mut *store).unwrap(), 7);

        let (reader, writer): (StreamReader<u8>, _) = puppet.open(store)?;
        reader.try_into::<u8>(&mut *store).unwrap_err().close(&mut *store)?;
        puppet.drop_writer(store, writer)
    })
}
