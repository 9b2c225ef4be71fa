//! What a host can put in place of the system's: pipes in memory, files as streams, clocks and random bytes.

use super::errno::{BADF, IO, OK, PERM, SPIPE};
use super::flag::{APPEND, CREATE, DIRECTORY, MTIME_NOW, READ, TRUNCATE, WRITE};
use super::guest::{DATA, Guest, OUT, READ_ONLY, ROOT, block_on, check};
use super::poll::{ABSOLUTE, MILLISECOND, MONOTONIC, NEVER, REALTIME, clock, now, poll, readable};
use bytes::Bytes;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use wager::wasi::cli::{InputFile, OutputFile, StdoutStream};
use wager::wasi::p2::pipe::{
    ClosedInputStream, ClosedOutputStream, MemoryInputPipe, MemoryOutputPipe, SinkOutputStream,
};
use wager::wasi::sockets::SocketAddrUse;
use wager::wasi::{Deterministic, HostMonotonicClock, HostWallClock, WasiCtx};

#[test]
fn a_pipe_that_is_drained_takes_as_much_again() {
    let stdout = MemoryOutputPipe::new(4);
    let mut guest = Guest::with(WasiCtx::builder().stdout(stdout.clone()));
    assert_eq!(["abcde", "f"].map(|text| guest.write(1, text)), [Ok(4), Err(IO)]);
    assert_eq!([stdout.contents(), stdout.drain(), stdout.drain()], ["abcd", "abcd", ""]);
    assert_eq!(guest.write(1, "ef"), Ok(2));
    assert_eq!(stdout.clone().try_into_inner(), None);
    drop(guest);
    assert_eq!(stdout.try_into_inner().unwrap(), "ef");
}

#[test]
fn guests_share_the_position_of_their_input() {
    let stdin = MemoryInputPipe::new(Bytes::from_static(b"abcd"));
    let texts = [3, 3].map(|length| Guest::with(WasiCtx::builder().stdin(stdin.clone())).read(0, length).unwrap());
    assert_eq!(texts, ["abc", "d"]);
    assert!(stdin.is_empty());
}

#[test]
fn streams_may_be_closed_or_boxed() {
    let sink: Box<dyn StdoutStream> = Box::new(SinkOutputStream);
    let mut guest = Guest::with(WasiCtx::builder().stdin(ClosedInputStream).stdout(ClosedOutputStream).stderr(sink));
    assert_eq!((guest.read(0, 9), guest.write(1, "x"), guest.write(2, "x")), (Ok(String::new()), Err(IO), Ok(1)));
}

#[test]
fn a_file_as_a_stream_keeps_what_it_held() {
    let mut log = tempfile::NamedTempFile::new().unwrap();
    log.write_all(b"old ").unwrap();
    let stdout = OutputFile::new(log.as_file().try_clone().unwrap());
    let mut guest = Guest::with(WasiCtx::builder().stdin(InputFile::new(File::open(&log).unwrap())).stdout(stdout));
    check!(guest,
        fd_seek(1, 0, 0, OUT) => SPIPE,
        fd_pwrite(1, 0, 0, 0, OUT) => SPIPE,
        fd_filestat_set_size(1, 0) => BADF,
    );
    assert_eq!((guest.write(1, "new"), guest.read(1, 9), guest.write(0, "x")), (Ok(3), Err(BADF), Err(BADF)));
    assert_eq!(guest.read(0, 9).unwrap(), "old new");
}

#[test]
fn a_pipe_of_the_systems_is_a_stream_that_can_be_polled() {
    let (reader, mut writer) = io::pipe().unwrap();
    let mut guest = Guest::with(WasiCtx::builder().stdin(InputFile::new(OwnedFd::from(reader).into())));
    assert_eq!(poll(&mut guest, &[readable(0), clock(MONOTONIC, MILLISECOND, 0)]), Ok(vec![[1, 0, 0]]));
    writer.write_all(b"abc").unwrap();
    assert_eq!(poll(&mut guest, &[readable(0), NEVER]), Ok(vec![[0, 3, 0]]));
    drop(writer);
    assert_eq!([9, 9].map(|length| guest.read(0, length).unwrap()), ["abc", ""]);
}

#[test]
fn read_only_holds_through_all_that_is_opened_beneath_it() {
    let mut guest = Guest::new();
    let path = guest.host("../read-only/sub/inner");
    fs::write(&path, "kept").unwrap();
    let modified = fs::metadata(&path).unwrap().modified().unwrap();
    let sub = guest.open_at(READ_ONLY, "sub", DIRECTORY, 0, 0).unwrap();
    let sub = guest.open_at(sub, ".", 0, READ, 0).unwrap();
    for (how, rights) in [(0, WRITE), (CREATE, READ), (TRUNCATE, READ)] {
        assert_eq!(guest.open_at(sub, "inner", how, rights, 0), Err(PERM));
    }
    let file = guest.open_at(sub, "inner", 0, READ, APPEND).unwrap();
    assert_eq!(guest.write(file, "x"), Err(BADF));
    check!(guest,
        fd_filestat_set_size(file, 0) => PERM,
        fd_allocate(file, 0, 99) => PERM,
        fd_filestat_set_times(file, 0, 0, MTIME_NOW) => PERM,
        fd_filestat_set_times(sub, 0, 0, MTIME_NOW) => PERM,
        path_filestat_set_times(sub, 0, "inner", 0, 0, MTIME_NOW) => PERM,
        path_create_directory(sub, "new") => PERM,
        path_remove_directory(READ_ONLY, "sub") => PERM,
        path_unlink_file(sub, "inner") => PERM,
        path_symlink("inner", sub, "new") => PERM,
        path_rename(sub, "inner", ROOT, "new") => PERM,
        path_rename(ROOT, "file", sub, "inner") => PERM,
        path_link(sub, 0, "inner", ROOT, "new") => PERM,
        path_link(ROOT, 0, "file", sub, "new") => PERM,
    );
    assert_eq!(fs::read_to_string(&path).unwrap(), "kept");
    assert_eq!(fs::metadata(&path).unwrap().modified().unwrap(), modified);
}

/// Far ahead of the system's clocks.
const FAR: u64 = 1 << 62;

struct Frozen;

impl HostWallClock for Frozen {
    fn resolution(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn now(&self) -> Duration {
        Duration::from_nanos(FAR)
    }
}

/// Steps at each reading.
struct Counter(AtomicU64);

impl HostMonotonicClock for Counter {
    fn resolution(&self) -> u64 {
        7
    }

    fn now(&self) -> u64 {
        self.0.fetch_add(1, Relaxed)
    }
}

#[test]
fn the_hosts_clocks_are_the_only_ones() {
    let mut guest = Guest::with(WasiCtx::builder().wall_clock(Frozen).monotonic_clock(Counter(0.into())));
    assert_eq!([0, 1, 1, 2, 3].map(|id| now(&mut guest, id)), [FAR, 0, 1, 2, 3]);
    check!(guest, clock_res_get(0, OUT) => OK, clock_res_get(1, OUT + 8) => OK);
    assert_eq!((guest.u64(OUT), guest.u64(OUT + 8)), (1_000_000_000, 7));
}

#[test]
fn a_deadline_is_a_time_on_the_hosts_clock() {
    let mut guest = Guest::with(WasiCtx::builder().wall_clock(Frozen).monotonic_clock(Counter(FAR.into())));
    for id in [REALTIME, MONOTONIC] {
        let [soon, late] = [MILLISECOND, 3_600_000 * MILLISECOND].map(|time| clock(id, FAR + time, ABSOLUTE));
        assert_eq!(poll(&mut guest, &[late, soon]), Ok(vec![[1, 0, 0]]));
    }
    assert_eq!(now(&mut guest, MONOTONIC), FAR + 2, "each deadline reads the clock once");
}

#[test]
fn random_bytes_come_from_the_hosts_generator_up_to_its_limit() {
    let mut guest = Guest::with(WasiCtx::builder().secure_random(Deterministic::new(vec![1, 2, 3])).max_random_size(4));
    check!(guest, random_get(DATA, 4) => OK);
    assert_eq!(guest.bytes(DATA, 5), [1, 2, 3, 1, 0]);
    let error = guest.call("random_get", &[&DATA, &5]).unwrap_err();
    assert!(format!("{error:#}").contains("`max_random_size` allows 4"), "{error:#}");
}

#[test]
fn a_context_keeps_what_preview_1_does_not_use() {
    let mut builder = WasiCtx::builder();
    builder.initial_cwd("/work").insecure_random_seed(9).insecure_random(Deterministic::new(vec![5]));
    let mut ctx = builder.allow_tcp(true).socket_addr_check(|to, _| Box::pin(async move { to.port() == 80 })).build();
    let mut bytes = [0; 2];
    ctx.random().fill_insecure(&mut bytes).unwrap();
    assert_eq!((bytes, ctx.random().insecure_seed().unwrap(), ctx.initial_cwd()), ([5, 5], 9, Some("/work")));

    let allows =
        |ctx: &mut WasiCtx, port, purpose| block_on(ctx.sockets().allows(([127, 0, 0, 1], port).into(), purpose));
    let uses = [(80, SocketAddrUse::TcpConnect), (81, SocketAddrUse::TcpConnect), (80, SocketAddrUse::UdpSend)];
    assert_eq!(uses.map(|(port, purpose)| allows(&mut ctx, port, purpose)), [true, false, false]);
    assert!(!allows(&mut builder.allow_tcp(true).build(), 80, SocketAddrUse::TcpConnect));
}
