//! What only async calls do: leave their executor's thread free while they wait, and end when they are dropped.

use super::asynchronous::poll::{NEVER, readable, subscribe};
use super::errno::{NXIO, OK};
use super::flag::{NONBLOCK, READ, WRITE};
use super::guest::{Argument, DATA, GuestOf, OUT, ROOT, TABLE, block_on};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};
use tokio::time::timeout;
use wager::wasi::cli::{AsyncStdinStream, AsyncStdoutStream, InputFile, OutputFile};
use wager::wasi::{WasiCtx, p0};
use wager::{Engine, Linker, Module, Store};

type Guest = GuestOf<true>;

/// The timer can fire only if the call has left the runtime's one thread free.
async fn drop_while_waiting(guest: &mut Guest, name: &str, arguments: &[&dyn Argument]) {
    assert!(timeout(Duration::from_millis(20), guest.call_async(name, arguments)).await.is_err(), "{name}");
}

#[tokio::test]
async fn every_wait_can_be_dropped_and_takes_no_later_input() {
    let ((stdin, mut feed), (_stalled, stdout)) = (io::pipe().unwrap(), io::pipe().unwrap());
    let mut builder = WasiCtx::builder();
    builder.stdin(InputFile::new(OwnedFd::from(stdin).into())).stdout(OutputFile::new(OwnedFd::from(stdout).into()));
    let mut guest = Guest::with(builder.allow_blocking_current_thread(true));
    for subscription in [NEVER, readable(0)] {
        subscribe(&mut guest, &[subscription]);
        drop_while_waiting(&mut guest, "poll_oneoff", &[&TABLE, &DATA, &1, &OUT]).await;
    }
    guest.vectors(&[[DATA, 4 << 20]]);
    drop_while_waiting(&mut guest, "fd_write", &[&1, &TABLE, &1, &OUT]).await;
    drop_while_waiting(&mut guest, "fd_read", &[&0, &TABLE, &1, &OUT]).await;
    feed.write_all(b"late").unwrap();
    assert_eq!(guest.call_async("fd_read", &[&0, &TABLE, &1, &OUT]).await.unwrap(), OK);
    assert_eq!(guest.text(DATA, guest.i32(OUT)), "late");
}

#[tokio::test]
async fn an_open_that_is_dropped_leaves_no_reader_behind() {
    let mut guest = Guest::new();
    guest.host_fifo("fifo");
    drop_while_waiting(&mut guest, "path_open", &[&ROOT, &0, &"fifo", &0, &READ, &0, &0, &OUT]).await;
    let open = guest.call_async("path_open", &[&ROOT, &0, &"fifo", &0, &WRITE, &0, &NONBLOCK, &OUT]);
    assert_eq!(open.await.unwrap(), NXIO);
}

#[test]
fn a_call_does_not_overtake_a_write_that_was_dropped() {
    let mut guest = Guest::new();
    let fd = guest.open("file", 0, WRITE).unwrap();
    for _ in 0..20 {
        guest.seek(fd, 0, 0).unwrap();
        guest.vectors(&[[DATA, 4 << 20]]);
        _ = pin!(guest.call_async("fd_write", &[&fd, &TABLE, &1, &OUT])).poll(&mut Context::from_waker(Waker::noop()));
        assert_eq!(guest.seek(fd, 0, 1).unwrap(), guest.seek(fd, 0, 1).unwrap());
    }
}

#[tokio::test]
async fn two_guests_on_one_thread_talk_through_a_pipe() {
    let (stdin, stdout) = io::pipe().unwrap();
    let mut reader = Guest::with(WasiCtx::builder().stdin(InputFile::new(OwnedFd::from(stdin).into())));
    let mut writer = Guest::with(WasiCtx::builder().stdout(OutputFile::new(OwnedFd::from(stdout).into())));
    let text: String = (0..100_000).map(|n| n.to_string()).collect();
    writer.put(DATA, text.as_bytes());
    writer.vectors(&[[DATA, text.len() as i32]]);
    reader.vectors(&[[DATA, 9999]]);
    let read = async {
        let mut got = String::new();
        while got.len() < text.len() {
            assert_eq!(reader.call_async("fd_read", &[&0, &TABLE, &1, &OUT]).await.unwrap(), OK);
            got += &reader.text(DATA, reader.i32(OUT));
        }
        got
    };
    let (got, errno) = tokio::join!(read, writer.call_async("fd_write", &[&1, &TABLE, &1, &OUT]));
    assert!(got == text && errno.unwrap() == OK && writer.i32(OUT) == text.len() as i32);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn guests_in_many_tasks_share_one_input_and_one_output() {
    const GUESTS: usize = 20;
    let ((mut feed, stdin), (mut echo, stdout)) = (duplex(1), duplex(1));
    let (stdin, stdout) = (Arc::new(AsyncStdinStream::new(stdin)), Arc::new(AsyncStdoutStream::new(1, stdout)));
    for _ in 0..GUESTS {
        let mut guest = Guest::with(WasiCtx::builder().stdin(stdin.clone()).stdout(stdout.clone()));
        guest.vectors(&[[DATA, 1]]);
        tokio::spawn(async move {
            for (name, fd) in [("fd_read", 0), ("fd_write", 1)] {
                let call = guest.call_async(name, &[&fd, &TABLE, &1, &OUT]);
                assert_eq!(call.await.unwrap(), OK);
            }
        });
    }
    let sent: [u8; GUESTS] = std::array::from_fn(|index| index as u8);
    let mut got = [0; GUESTS];
    let exchange = async { tokio::try_join!(feed.write_all(&sent), echo.read_exact(&mut got)) };
    timeout(Duration::from_secs(60), exchange).await.unwrap().unwrap();
    got.sort_unstable();
    assert_eq!(got, sent);
}

#[tokio::test]
async fn a_blocking_call_in_a_task_outlasts_the_tasks_budget() {
    let (_host, stdout) = duplex(1 << 20);
    let mut guest = GuestOf::<false>::with(WasiCtx::builder().stdout(AsyncStdoutStream::new(1, stdout)));
    assert_eq!(guest.write(1, &"x".repeat(1000)), Ok(1000));
}

#[test]
fn a_guest_that_yields_lets_the_executor_run_under_the_old_name_too() {
    let engine = Engine::default();
    let text = r#"(module (import "wasi_unstable" "sched_yield" (func $yield (result i32)))
                    (func (export "run") (result i32) (call $yield)))"#;
    let mut linker = Linker::new(&engine);
    p0::add_to_linker_async(&mut linker, |wasi| wasi).unwrap();
    let mut store = Store::new(&engine, WasiCtx::builder().build_p1());
    let instance = block_on(linker.instantiate_async(&mut store, &Module::new(&engine, text).unwrap())).unwrap();
    let run = instance.get_typed_func::<(), i32>(&mut store, "run").unwrap();
    let mut call = pin!(run.call_async(&mut store, ()));
    assert!(call.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    assert_eq!(block_on(call).unwrap(), OK);
}
