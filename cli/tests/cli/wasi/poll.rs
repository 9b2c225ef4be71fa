//! Waiting: `poll_oneoff`, and the store's timeout over every wait.

use super::errno::*;
use super::flag::*;
use super::guest::*;
use std::time::Duration;
use wager::Trap;
use wager::wasi::{MemoryInputPipe, WasiCtxBuilder};

pub const REALTIME: u64 = 0;
pub const MONOTONIC: u64 = 1;
pub const ABSOLUTE: u64 = 1;
pub const MILLISECOND: u64 = 1_000_000;
pub const NEVER: [u64; 5] = clock(MONOTONIC, u64::MAX, 0);

pub const fn clock(id: u64, timeout: u64, flags: u64) -> [u64; 5] {
    [0, id, timeout, 0, flags]
}

pub fn readable(fd: i32) -> [u64; 5] {
    [1, fd as u64, 0, 0, 0]
}

pub fn writable(fd: i32) -> [u64; 5] {
    [2, fd as u64, 0, 0, 0]
}

/// Each event's subscription index, byte count and hang-up flag.
pub fn poll(guest: &mut Guest, subscriptions: &[[u64; 5]]) -> Result<Vec<[u64; 3]>, i32> {
    subscribe(guest, subscriptions);
    let errno = call!(guest, poll_oneoff(TABLE, DATA, subscriptions.len() as i32, OUT));
    let event = |index| {
        let [userdata, error_and_kind, bytes, flags] = [0, 8, 16, 24].map(|at| guest.u64(DATA + 32 * index + at));
        assert_eq!(error_and_kind, subscriptions[userdata as usize][0] << 16);
        [userdata, bytes, flags]
    };
    if errno == OK { Ok((0..guest.i32(OUT)).map(event).collect()) } else { Err(errno) }
}

pub fn subscribe(guest: &mut Guest, subscriptions: &[[u64; 5]]) {
    let words = subscriptions.iter().zip(0u64..).flat_map(|(words, userdata)| [userdata].into_iter().chain(*words));
    guest.put(TABLE, &words.flat_map(u64::to_le_bytes).collect::<Vec<_>>());
}

pub fn now(guest: &mut Guest, id: u64) -> u64 {
    check!(guest, clock_time_get(id, 0, OUT) => OK);
    guest.u64(OUT)
}

#[test]
fn the_first_clock_ends_the_wait_and_not_early() {
    let mut guest = Guest::interruptible();
    for id in [REALTIME, MONOTONIC] {
        for flags in [0, ABSOLUTE] {
            let end = now(&mut guest, id) + 25 * MILLISECOND;
            let timeout = if flags == ABSOLUTE { end } else { 25 * MILLISECOND };
            assert_eq!(poll(&mut guest, &[NEVER, clock(id, timeout, flags)]), Ok(vec![[1, 0, 0]]));
            assert!(now(&mut guest, id) >= end);
        }
    }
}

#[test]
fn all_clocks_that_have_passed_are_reported() {
    let subscriptions = [clock(MONOTONIC, 0, 0), NEVER, clock(REALTIME, 1, ABSOLUTE)];
    assert_eq!(poll(&mut Guest::new(), &subscriptions), Ok(vec![[0, 0, 0], [2, 0, 0]]));
}

#[test]
fn files_and_streams_in_memory_are_always_ready() {
    let mut guest = Guest::with(WasiCtxBuilder::new().stdin(MemoryInputPipe::new("abc")));
    let fd = guest.open("file", 0, READ | WRITE).unwrap();
    let subscriptions = [NEVER, readable(fd), readable(0), writable(fd), writable(1)];
    assert_eq!(poll(&mut guest, &subscriptions), Ok(vec![[1, 5, 0], [2, 3, 0], [3, 1, 0], [4, 1, 0]]));
    assert_eq!([fd, 0].map(|fd| guest.read(fd, 9).unwrap()), ["hello", "abc"]);
    assert_eq!(poll(&mut guest, &subscriptions[..3]), Ok(vec![[1, 0, 1], [2, 0, 1]]));
}

#[test]
fn a_pipe_is_ready_once_it_has_bytes() {
    let mut guest = Guest::new();
    guest.host_fifo("fifo");
    let reader = guest.open_at(ROOT, "fifo", 0, READ, NONBLOCK).unwrap();
    let writer = guest.open("fifo", 0, WRITE).unwrap();
    assert_eq!(poll(&mut guest, &[readable(reader), clock(MONOTONIC, MILLISECOND, 0)]), Ok(vec![[1, 0, 0]]));
    guest.write(writer, "abc").unwrap();
    assert_eq!(poll(&mut guest, &[readable(reader), NEVER]), Ok(vec![[0, 3, 0]]));
}

#[test]
fn one_descriptor_is_ready_in_each_direction_by_itself() {
    let mut guest = Guest::new();
    guest.host_fifo("fifo");
    let fd = guest.open("fifo", 0, READ | WRITE).unwrap();
    assert_eq!(poll(&mut guest, &[readable(fd), writable(fd), writable(fd)]), Ok(vec![[1, 1, 0], [2, 1, 0]]));
}

#[test]
fn a_bad_subscription_fails_the_call() {
    let mut guest = Guest::new();
    let reader = guest.open("file", 0, READ).unwrap();
    for subscription in [readable(CLOSED), readable(ROOT), readable(1), writable(0), writable(reader)] {
        assert_eq!(poll(&mut guest, &[NEVER, subscription]), Err(BADF));
    }
    for subscription in [[3, 0, 0, 0, 0], clock(2, 0, 0), clock(9, 0, 0), clock(MONOTONIC, 0, 2)] {
        assert_eq!(poll(&mut guest, &[subscription]), Err(INVAL));
    }
    check!(guest, poll_oneoff(TABLE, DATA, 0, OUT) => INVAL, poll_oneoff(DATA, DATA, 100_000, OUT) => NOMEM);
}

#[track_caller]
pub fn assert_interrupted(guest: &mut Guest, name: &str, arguments: &[&dyn Argument]) {
    guest.store.set_timeout(Duration::from_millis(20)).unwrap();
    assert_eq!(guest.call(name, arguments).unwrap_err().downcast_ref(), Some(&Trap::Interrupt));
    guest.store.set_timeout(Duration::from_secs(3600)).unwrap();
}

#[test]
fn a_timeout_ends_a_sleep_and_the_store_lives_on() {
    let mut guest = Guest::interruptible();
    subscribe(&mut guest, &[NEVER]);
    assert_interrupted(&mut guest, "poll_oneoff", &[&TABLE, &DATA, &1, &OUT]);
    assert_eq!(poll(&mut guest, &[clock(MONOTONIC, MILLISECOND, 0)]), Ok(vec![[0, 0, 0]]));
}

#[test]
fn a_timeout_ends_every_wait_on_a_named_pipe() {
    let mut guest = Guest::interruptible();
    guest.host_fifo("fifo");
    for rights in [READ, WRITE] {
        assert_interrupted(&mut guest, "path_open", &[&ROOT, &0, &"fifo", &0, &rights, &0, &0, &OUT]);
    }
    let [reader, writer] = [READ | WRITE, WRITE].map(|rights| guest.open("fifo", 0, rights).unwrap());
    guest.vectors(&[[DATA, 4 << 20]]);
    assert_interrupted(&mut guest, "fd_read", &[&reader, &TABLE, &1, &OUT]);
    assert_interrupted(&mut guest, "fd_write", &[&writer, &TABLE, &1, &OUT]);
}

#[test]
fn a_new_epoch_ends_a_sleep() {
    let mut guest = Guest::interruptible();
    guest.host_fifo("fifo");
    let engine = guest.store.engine().clone();
    let reader = guest.open("fifo", 0, READ | WRITE).unwrap();
    subscribe(&mut guest, &[NEVER, readable(reader)]);
    let ticker = std::thread::spawn(move || {
        std::thread::sleep(Duration::from_millis(30));
        engine.increment_epoch();
    });
    let error = guest.call("poll_oneoff", &[&TABLE, &DATA, &2, &OUT]).unwrap_err();
    assert_eq!(error.downcast_ref(), Some(&Trap::Interrupt));
    ticker.join().unwrap();
}

#[test]
fn an_interruptible_write_that_has_to_wait_is_whole() {
    let mut guest = Guest::interruptible();
    guest.host_fifo("fifo");
    let path = guest.host("fifo");
    let reader = std::thread::spawn(move || {
        let fifo = std::fs::File::open(path).unwrap();
        std::thread::sleep(Duration::from_millis(50));
        std::io::read_to_string(fifo).unwrap()
    });
    let (writer, text) =
        (guest.open("fifo", 0, WRITE).unwrap(), (0..50_000).map(|n| n.to_string()).collect::<String>());
    assert_eq!(guest.write(writer, &text), Ok(text.len() as i32));
    check!(guest, fd_close(writer) => OK);
    assert!(reader.join().unwrap() == text);
}
