//! Futures between the host and a guest, and within the host.

use super::ends::Sink;
use super::puppet::{Puppet, cancelled, completed, dropped};
use super::{BLOCKED, settle, with_store};
use crate::support::assert_fails;
use futures_channel::oneshot::{self, Sender};
use wager::component::FutureReader;
use wager::{Result, Store};

fn with_puppet(test: impl Fn(&mut Store<()>, Puppet) -> Result<()>) -> Result<()> {
    with_store(|store| {
        let puppet = Puppet::new(store, "future", "string")?;
        test(store, puppet)
    })
}

fn promise(store: &mut Store<()>, puppet: Puppet) -> Result<(Sender<&'static str>, u32)> {
    let (sender, receiver) = oneshot::channel();
    let reader = FutureReader::new(&mut *store, receiver)?;
    Ok((sender, puppet.take(store, reader)?))
}

fn open(store: &mut Store<()>, puppet: Puppet) -> Result<(FutureReader<String>, u32)> {
    puppet.open(store)
}

#[test]
fn a_value_that_is_ready_is_read_at_once() -> Result<()> {
    with_puppet(|store, puppet| {
        let (sender, reader) = promise(store, puppet)?;
        sender.send("ready").unwrap();
        assert_eq!(puppet.read(store, reader, 1)?, completed(0));
        assert_eq!(puppet.items::<String>(store, 1)?, ["ready"]);
        assert_fails(puppet.read(store, reader, 1), "previous read succeeded");
        Ok(())
    })
}

#[test]
fn a_cancelled_read_can_be_made_again() -> Result<()> {
    with_puppet(|store, puppet| {
        let (sender, reader) = promise(store, puppet)?;
        assert_eq!(puppet.read(store, reader, 1)?, BLOCKED);
        assert_eq!(puppet.step(store, "cancel-read", reader)?, cancelled(0));
        assert_eq!(puppet.read(store, reader, 1)?, BLOCKED);
        sender.send("late").unwrap();
        assert_eq!(puppet.step(store, "wait", reader)?, completed(0));
        assert_eq!(puppet.items::<String>(store, 1)?, ["late"]);
        puppet.drop_reader(store, reader)
    })
}

#[test]
fn a_producer_is_dropped_with_its_reader() -> Result<()> {
    with_puppet(|store, puppet| {
        let (sender, reader) = promise(store, puppet)?;
        puppet.drop_reader(store, reader)?;
        assert!(sender.is_canceled());
        Ok(())
    })
}

#[test]
fn a_producer_that_fails_ends_its_reader() -> Result<()> {
    with_puppet(|store, puppet| {
        let (sender, reader) = promise(store, puppet)?;
        assert_eq!(puppet.read(store, reader, 1)?, BLOCKED);
        drop(sender);
        assert_fails(puppet.step(store, "wait", reader), "oneshot canceled");
        Ok(())
    })
}

#[test]
fn a_write_waits_for_its_consumer() -> Result<()> {
    with_puppet(|store, puppet| {
        let sink = Sink::with_room(0);
        let (reader, writer) = open(store, puppet)?;
        assert_eq!(puppet.write(store, writer, &["first"])?, BLOCKED);
        reader.pipe(&mut *store, sink.consumer())?;
        assert_eq!(puppet.step(store, "cancel-write", writer)?, cancelled(0));
        assert_eq!(puppet.write(store, writer, &["second"])?, BLOCKED);
        sink.make_room(1);
        assert_eq!(puppet.step(store, "wait", writer)?, completed(0));
        assert_eq!(sink.items(), ["second"]);
        assert!(sink.is_dropped());
        puppet.drop_writer(store, writer)
    })
}

#[test]
fn a_writer_hears_that_the_host_has_closed() -> Result<()> {
    with_puppet(|store, puppet| {
        let (mut reader, writer) = open(store, puppet)?;
        reader.close(&mut *store)?;
        assert_eq!(puppet.write(store, writer, &["unread"])?, dropped(0));
        puppet.drop_writer(store, writer)
    })
}

#[test]
fn a_consumer_is_dropped_if_its_writer_fails() -> Result<()> {
    with_puppet(|store, puppet| {
        let sink = Sink::default();
        open(store, puppet)?.0.pipe(&mut *store, sink.consumer())?;
        puppet.trap(store);
        assert!(sink.is_dropped() && sink.items().is_empty());
        Ok(())
    })
}

#[test]
fn the_host_reads_its_own_future() -> Result<()> {
    with_store(|store: &mut Store<()>| {
        let ((sender, receiver), sink) = (oneshot::channel::<u32>(), Sink::with_room(0));
        FutureReader::new(&mut *store, receiver)?.pipe(&mut *store, sink.consumer())?;
        settle(store)?;
        sender.send(7).unwrap();
        settle(store)?;
        sink.make_room(1);
        settle(store)?;
        assert_eq!(sink.items(), [7]);
        assert!(sink.is_dropped());
        Ok(())
    })
}
