//! Streams between the host and a guest, and within the host.

use super::ends::{Direct, Sink, Tap};
use super::puppet::{Puppet, cancelled, completed, dropped};
use super::{BLOCKED, settle, with_store};
use crate::support::assert_fails;
use bytes::Bytes;
use wager::component::{StreamReader, StreamResult};
use wager::{Result, Store};

fn with_puppet(item: &str, test: impl Fn(&mut Store<()>, Puppet) -> Result<()>) -> Result<()> {
    with_store(|store| {
        let puppet = Puppet::new(store, "stream", item)?;
        test(store, puppet)
    })
}

fn open(store: &mut Store<()>, puppet: Puppet) -> Result<(StreamReader<u8>, u32)> {
    puppet.open(store)
}

#[test]
fn items_beyond_a_read_are_kept_for_the_next() -> Result<()> {
    with_puppet("string", |store, puppet| {
        let reader = puppet.take_stream(store, vec!["one", "zwölf", "three"])?;
        assert_eq!(puppet.read(store, reader, 0)?, completed(0));
        assert_eq!(puppet.read(store, reader, 2)?, completed(2));
        assert_eq!(puppet.items::<String>(store, 2)?, ["one", "zwölf"]);
        assert_eq!(puppet.read(store, reader, 2)?, dropped(1));
        assert_eq!(puppet.items::<String>(store, 1)?, ["three"]);
        puppet.drop_reader(store, reader)
    })
}

#[test]
fn collections_are_producers() -> Result<()> {
    with_puppet("u8", |store, puppet| {
        let bytes = puppet.take_stream(store, Bytes::from_static(b"ab"))?;
        let boxed = puppet.take_stream(store, Box::<[u8]>::from(*b"c"))?;
        let empty = puppet.take_stream(store, std::iter::empty::<u8>())?;
        for (reader, expected) in [(bytes, "ab"), (boxed, "c"), (empty, "")] {
            let count = expected.len() as u32;
            assert_eq!(puppet.read(store, reader, 9)?, dropped(count));
            assert_eq!(puppet.items::<u8>(store, count)?, expected.as_bytes());
            puppet.drop_reader(store, reader)?;
        }
        Ok(())
    })
}

#[test]
fn a_read_waits_for_its_producer() -> Result<()> {
    with_puppet("string", |store, puppet| {
        let tap = Tap::default();
        let reader = puppet.take_stream(store, tap.producer())?;
        assert_eq!(puppet.read(store, reader, 5)?, BLOCKED);
        tap.push(["late"]);
        assert_eq!(puppet.step(store, "wait", reader)?, completed(1));
        assert_eq!(puppet.items::<String>(store, 1)?, ["late"]);
        assert_eq!(puppet.read(store, reader, 5)?, BLOCKED);
        tap.end(StreamResult::Dropped);
        assert_eq!(puppet.step(store, "wait", reader)?, dropped(0));
        assert!(tap.is_dropped());
        puppet.drop_reader(store, reader)
    })
}

#[test]
fn a_read_of_nothing_waits_until_bytes_can_be_written_directly() -> Result<()> {
    with_puppet("u8", |store, puppet| {
        let tap = Tap::default();
        let reader = puppet.take_stream(store, Direct(tap.producer()))?;
        assert_eq!(puppet.read(store, reader, 0)?, BLOCKED);
        tap.push(*b"directly");
        assert_eq!(puppet.step(store, "wait", reader)?, completed(0));
        assert_eq!(puppet.read(store, reader, 6)?, completed(6));
        assert_eq!(puppet.items::<u8>(store, 7)?, b"direct\0");
        puppet.drop_reader(store, reader)?;
        assert!(tap.is_dropped());
        assert_eq!(tap.items(), b"ly");
        Ok(())
    })
}

#[test]
fn a_producer_decides_how_a_cancelled_read_ends() -> Result<()> {
    with_puppet("u8", |store, puppet| {
        let tap = Tap::<u8>::default();
        let reader = puppet.take_stream(store, tap.producer())?;
        assert_eq!(puppet.read(store, reader, 5)?, BLOCKED);
        assert_eq!(puppet.step(store, "cancel-read", reader)?, cancelled(0));

        assert_eq!(puppet.read(store, reader, 5)?, BLOCKED);
        tap.push([1, 2]);
        assert_eq!(puppet.step(store, "cancel-read", reader)?, completed(2));

        tap.set_stubborn(true);
        assert_eq!(puppet.read(store, reader, 5)?, BLOCKED);
        assert_eq!(puppet.step(store, "cancel-read", reader)?, BLOCKED);
        tap.set_stubborn(false);
        assert_eq!(puppet.step(store, "wait", reader)?, cancelled(0));
        puppet.drop_reader(store, reader)
    })
}

#[test]
fn a_producer_that_fails_ends_its_reader() -> Result<()> {
    with_store(|store| {
        for (is_late, is_error) in [(false, false), (false, true), (true, false), (true, true)] {
            let (puppet, tap) = (Puppet::new(store, "stream", "u8")?, Tap::<u8>::default());
            let reader = puppet.take_stream(store, tap.producer())?;
            if is_late {
                assert_eq!(puppet.read(store, reader, 1)?, BLOCKED);
            }
            if is_error {
                tap.fail()
            } else {
                tap.end(StreamResult::Cancelled)
            }
            let outcome = if is_late { puppet.step(store, "wait", reader) } else { puppet.read(store, reader, 1) };
            assert_fails(outcome, if is_error { "burst" } else { "cancelled unasked" });
            assert!(tap.is_dropped());
        }
        Ok(())
    })
}

#[test]
fn a_consumer_takes_what_it_has_room_for() -> Result<()> {
    with_puppet("string", |store, puppet| {
        let sink = Sink::<String>::with_room(2);
        let (reader, writer): (StreamReader<String>, _) = puppet.open(store)?;
        reader.pipe(&mut *store, sink.consumer())?;
        assert_eq!(puppet.write::<&str>(store, writer, &[])?, completed(0));
        assert_eq!(puppet.write(store, writer, &["one", "zwölf", "three"])?, completed(2));
        assert_eq!(puppet.write(store, writer, &["three"])?, BLOCKED);
        sink.make_room(1);
        assert_eq!(puppet.step(store, "wait", writer)?, completed(1));
        assert_eq!(sink.items(), ["one", "zwölf", "three"]);
        puppet.drop_writer(store, writer)?;
        assert!(sink.is_dropped());
        Ok(())
    })
}

#[test]
fn a_write_waits_for_a_consumer() -> Result<()> {
    with_puppet("u8", |store, puppet| {
        let sink = Sink::with_room(2);
        let (reader, writer) = open(store, puppet)?;
        assert_eq!(puppet.write(store, writer, b"early")?, BLOCKED);
        reader.pipe(&mut *store, Direct(sink.consumer()))?;
        settle(store)?;
        assert_eq!(sink.items(), b"ea");
        sink.make_room(5);
        assert_eq!(puppet.step(store, "wait", writer)?, completed(5));
        assert_eq!(sink.items(), b"rly");

        assert_eq!(puppet.write(store, writer, b"more")?, BLOCKED);
        assert_eq!(puppet.step(store, "cancel-write", writer)?, cancelled(2));
        sink.make_room(1);
        sink.end(StreamResult::Dropped);
        assert_eq!(puppet.write(store, writer, b"re")?, dropped(1));
        assert_eq!(sink.items(), b"mor");
        assert!(sink.is_dropped());
        puppet.drop_writer(store, writer)
    })
}

#[test]
fn a_writer_hears_that_the_host_has_closed() -> Result<()> {
    with_puppet("u8", |store, puppet| {
        let (mut reader, writer) = open(store, puppet)?;
        assert_eq!(puppet.write(store, writer, b"unread")?, BLOCKED);
        reader.close(&mut *store)?;
        assert_eq!(puppet.step(store, "wait", writer)?, dropped(0));
        assert_fails(reader.close(&mut *store), "closed or given away");
        puppet.drop_writer(store, writer)
    })
}

#[test]
fn a_consumer_is_dropped_with_its_writer() -> Result<()> {
    with_puppet("u8", |store, puppet| {
        let (late, waiting) = (Sink::default(), Sink::with_room(0));
        let (reader, writer) = open(store, puppet)?;
        puppet.drop_writer(store, writer)?;
        reader.pipe(&mut *store, late.consumer())?;
        assert!(late.is_dropped());

        let (reader, writer) = open(store, puppet)?;
        reader.pipe(&mut *store, waiting.consumer())?;
        assert_eq!(puppet.write(store, writer, b"lost")?, BLOCKED);
        puppet.trap(store);
        assert!(waiting.is_dropped());
        Ok(())
    })
}

#[test]
fn a_consumer_that_fails_ends_its_writer() -> Result<()> {
    with_puppet("u8", |store, puppet| {
        let sink = Sink::with_room(0);
        let (reader, writer) = open(store, puppet)?;
        reader.pipe(&mut *store, sink.consumer())?;
        assert_eq!(puppet.write(store, writer, b"lost")?, BLOCKED);
        sink.fail();
        assert_fails(settle(store), "burst");
        assert!(sink.is_dropped());
        Ok(())
    })
}

#[test]
fn a_consumer_reads_no_more_than_the_store_allows() -> Result<()> {
    with_puppet("string", |store, puppet| {
        let sink = Sink::<String>::default();
        let (reader, writer): (StreamReader<String>, _) = puppet.open(store)?;
        reader.pipe(&mut *store, sink.consumer())?;
        store.set_hostcall_fuel(1000);
        assert_eq!(puppet.write(store, writer, &["x".repeat(500)])?, completed(1));
        assert!(puppet.write(store, writer, &["x".repeat(2000)]).is_err());
        assert_eq!(sink.items().len(), 1);
        Ok(())
    })
}

#[test]
fn a_stream_without_items_counts() -> Result<()> {
    with_puppet("", |store, puppet| {
        let reader = puppet.take_stream(store, vec![(); 3])?;
        assert_eq!(puppet.read(store, reader, 2)?, completed(2));
        puppet.drop_reader(store, reader)?;

        let sink = Sink::default();
        let (reader, writer): (StreamReader<()>, _) = puppet.open(store)?;
        reader.pipe(&mut *store, sink.consumer())?;
        assert_eq!(puppet.write(store, writer, b"four")?, completed(4));
        assert_eq!(sink.items().len(), 4);
        puppet.drop_writer(store, writer)
    })
}

#[test]
fn the_host_reads_its_own_stream() -> Result<()> {
    with_store(|store: &mut Store<()>| {
        for (writes_directly, reads_directly) in [(false, false), (false, true), (true, false), (true, true)] {
            let (tap, sink) = (Tap::default(), Sink::with_room(6));
            let reader = match writes_directly {
                true => StreamReader::new(&mut *store, Direct(tap.producer()))?,
                false => StreamReader::new(&mut *store, tap.producer())?,
            };
            match reads_directly {
                true => reader.pipe(&mut *store, Direct(sink.consumer()))?,
                false => reader.pipe(&mut *store, sink.consumer())?,
            }
            settle(store)?;
            tap.push(*b"within the host");
            tap.end(StreamResult::Dropped);
            settle(store)?;
            assert_eq!(sink.items(), b"within");
            sink.make_room(100);
            settle(store)?;
            assert_eq!(sink.items(), b" the host");
            assert!(tap.is_dropped() && sink.is_dropped());
        }
        Ok(())
    })
}

#[test]
fn a_consumer_ends_the_hosts_own_stream() -> Result<()> {
    with_store(|store: &mut Store<()>| {
        for fails in [false, true] {
            let (tap, sink) = (Tap::default(), Sink::with_room(1));
            tap.push([1, 2]);
            if fails {
                sink.fail()
            } else {
                sink.end(StreamResult::Dropped)
            }
            StreamReader::<u32>::new(&mut *store, tap.producer())?.pipe(&mut *store, sink.consumer())?;
            assert_eq!(settle(store).is_err(), fails);
            assert_eq!(sink.items(), [1]);
            assert!(tap.is_dropped() && sink.is_dropped());
        }
        Ok(())
    })
}

#[test]
fn the_host_takes_back_what_a_guest_has_left_unread() -> Result<()> {
    with_puppet("u8", |store, puppet| {
        let sink = Sink::default();
        let reader = puppet.take_stream(store, b"header body".to_vec())?;
        assert_eq!(puppet.read(store, reader, 7)?, completed(7));
        puppet.give::<_, StreamReader<u8>>(store, reader)?.pipe(&mut *store, sink.consumer())?;
        settle(store)?;
        assert_eq!(sink.items(), b"body");
        Ok(())
    })
}
