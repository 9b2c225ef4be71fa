//! Standard streams that the host implements, as either of the two kinds of trait.

use super::errno::{FBIG, IO, PIPE};
use super::guest::{DATA, Guest, OUT, TABLE, block_on};
use super::poll::{MILLISECOND, MONOTONIC, NEVER, assert_interrupted, clock, poll, readable, subscribe, writable};
use bytes::Bytes;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, duplex};
use wager::wasi::cli::{
    AsyncStdinStream, AsyncStdoutStream, InputFile, IsTerminal, OutputFile, StdinStream, StdoutStream,
};
use wager::wasi::p2::pipe::AsyncWriteStream;
use wager::wasi::p2::{InputStream, OutputStream, Pollable, StreamError, StreamResult};
use wager::wasi::{WasiCtx, async_trait};

/// A terminal that takes three bytes at a time, and gives scripted answers.
#[derive(Clone, Default)]
struct Scripted {
    written: Arc<Mutex<Vec<u8>>>,
    answers: Arc<Mutex<Vec<StreamResult<Bytes>>>>,
}

impl Scripted {
    fn answering(answer: StreamResult<&'static str>) -> Self {
        Self { answers: Arc::new(Mutex::new(vec![answer.map(Bytes::from)])), ..Self::default() }
    }

    fn next(&self) -> StreamResult<Bytes> {
        self.answers.lock().unwrap().pop().unwrap_or(Ok(Bytes::new()))
    }
}

impl IsTerminal for Scripted {
    fn is_terminal(&self) -> bool {
        true
    }
}

impl StdinStream for Scripted {
    fn async_stream(&self) -> Box<dyn AsyncRead + Send + Sync> {
        unreachable!("`p2_stream` is used in its place")
    }

    fn p2_stream(&self) -> Box<dyn InputStream> {
        Box::new(self.clone())
    }
}

impl StdoutStream for Scripted {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        unreachable!("`p2_stream` is used in its place")
    }

    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

#[async_trait]
impl Pollable for Scripted {
    async fn ready(&mut self) {
        // A stream may count on a runtime, even if its host has none.
        tokio::spawn(async {}).await.unwrap();
    }
}

impl InputStream for Scripted {
    fn read(&mut self, _: usize) -> StreamResult<Bytes> {
        self.next()
    }
}

impl OutputStream for Scripted {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        assert!(bytes.len() <= 3);
        self.next().map(|_| self.written.lock().unwrap().extend(bytes))
    }

    fn flush(&mut self) -> StreamResult<()> {
        self.written.lock().unwrap().push(b'|');
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(3)
    }
}

#[test]
fn a_stream_is_written_as_it_allows_and_flushed() {
    let stream = Scripted::answering(Ok("in"));
    let mut guest = Guest::with(WasiCtx::builder().stdin(stream.clone()).stdout(stream.clone()));
    assert_eq!(guest.read(0, 9).unwrap(), "in");
    assert_eq!(["abcdefg", "", "h"].map(|text| guest.write(1, text)), [Ok(7), Ok(0), Ok(1)]);
    assert_eq!(*stream.written.lock().unwrap(), b"abcdefg|h|");
    assert_eq!([0, 1, 2].map(|fd| guest.fd_stat(fd).file_type), [2, 2, 0], "a terminal is a character device");
}

#[test]
fn a_streams_errors_reach_the_guest() {
    let failed = |error: io::Error| StreamError::LastOperationFailed(error.into());
    for (error, errno) in [
        (StreamError::Closed, IO),
        (StreamError::LastOperationFailed(wager::format_err!("anything")), IO),
        (failed(io::Error::from_raw_os_error(libc::EFBIG)), FBIG),
        (failed(io::ErrorKind::BrokenPipe.into()), PIPE),
    ] {
        assert_eq!(Guest::with(WasiCtx::builder().stdout(Scripted::answering(Err(error)))).write(1, "x"), Err(errno));
    }
    let closed = Scripted::answering(Err(StreamError::Closed));
    assert_eq!(Guest::with(WasiCtx::builder().stdin(closed)).read(0, 9).unwrap(), "");
}

#[test]
fn a_stream_that_traps_or_breaks_its_contract_ends_the_guest() {
    for (answer, words) in [
        (Err(StreamError::trap("enough")), "enough"),
        (Ok("too long"), "8 bytes when asked for 2"),
        (Ok(""), "no bytes"),
    ] {
        let mut guest = Guest::with(WasiCtx::builder().stdin(Scripted::answering(answer)));
        guest.vectors(&[[DATA, 2]]);
        let error = guest.call("fd_read", &[&0, &TABLE, &1, &OUT]).unwrap_err();
        assert!(format!("{error:#}").contains(words), "{error:#}");
    }
}

#[test]
fn a_reader_is_polled_beside_files_and_clocks() {
    let (mut host, stdin) = duplex(64);
    let mut guest = Guest::with(WasiCtx::builder().stdin(AsyncStdinStream::new(stdin)));
    guest.host_fifo("fifo");
    let fifo = guest.open("fifo", 0, super::flag::READ | super::flag::WRITE).unwrap();
    let soon = clock(MONOTONIC, MILLISECOND, 0);
    assert_eq!(poll(&mut guest, &[readable(0), readable(fifo), soon]), Ok(vec![[2, 0, 0]]));
    let path = guest.host("fifo");
    thread::spawn(move || {
        thread::sleep(Duration::from_millis(20));
        std::fs::write(path, "ab").unwrap();
    });
    assert_eq!(poll(&mut guest, &[readable(0), readable(fifo)]), Ok(vec![[1, 2, 0]]));
    thread::spawn(move || {
        thread::sleep(Duration::from_millis(20));
        block_on(host.write_all(b"abc")).unwrap();
    });
    assert_eq!(poll(&mut guest, &[readable(0), NEVER]), Ok(vec![[0, 1, 0]]));
    assert_eq!([2, 9, 9].map(|length| guest.read(0, length).unwrap()), ["ab", "c", ""]);
}

#[test]
fn a_slow_writer_gets_everything_in_order() {
    let (mut host, stdout) = duplex(100);
    let reader = thread::spawn(move || {
        let mut text = String::new();
        block_on(host.read_to_string(&mut text)).map(|_| text).unwrap()
    });
    let mut guest = Guest::with(WasiCtx::builder().stdout(AsyncStdoutStream::new(1000, stdout)));
    let text: String = (0..20_000).map(|n| n.to_string()).collect();
    assert_eq!(poll(&mut guest, &[writable(1)]), Ok(vec![[0, 1, 0]]));
    assert_eq!(guest.write(1, &text), Ok(text.len() as i32));
    drop(guest);
    assert!(reader.join().unwrap() == text);
}

#[test]
fn a_write_goes_on_while_nobody_waits_for_it() {
    let (mut host, writer) = duplex(2);
    let mut stream = AsyncWriteStream::new(8, writer);
    OutputStream::write(&mut stream, "abcdefgh".into()).unwrap();
    let mut bytes = [0; 8];
    block_on(host.read_exact(&mut bytes)).unwrap();
    assert_eq!(&bytes, b"abcdefgh");
}

#[test]
fn a_timeout_ends_every_wait_on_a_stream_and_loses_no_input() {
    let ((mut host, stdin), (_stalled, stdout)) = (duplex(64), duplex(1));
    let mut builder = WasiCtx::builder();
    builder.stdin(AsyncStdinStream::new(stdin)).stdout(AsyncStdoutStream::new(1, stdout));
    let mut guest = Guest::interruptible_with(&mut builder);
    guest.vectors(&[[DATA, 9]]);
    assert_interrupted(&mut guest, "fd_read", &[&0, &TABLE, &1, &OUT]);
    assert_interrupted(&mut guest, "fd_write", &[&1, &TABLE, &1, &OUT]);
    subscribe(&mut guest, &[readable(0)]);
    assert_interrupted(&mut guest, "poll_oneoff", &[&TABLE, &DATA, &1, &OUT]);
    block_on(host.write_all(b"late")).unwrap();
    assert_eq!(guest.read(0, 9).unwrap(), "late");
}

#[test]
fn a_host_can_wrap_the_streams_of_files() {
    let ((stdin, mut feed), (mut echo, stdout)) = (io::pipe().unwrap(), io::pipe().unwrap());
    let stdin = Box::into_pin(StdinStream::async_stream(&InputFile::new(OwnedFd::from(stdin).into())));
    let stdout = Box::into_pin(StdoutStream::async_stream(&OutputFile::new(OwnedFd::from(stdout).into())));
    let mut guest = Guest::with(
        WasiCtx::builder().stdin(AsyncStdinStream::new(stdin)).stdout(AsyncStdoutStream::new(9999, stdout)),
    );
    let host = thread::spawn(move || {
        thread::sleep(Duration::from_millis(20));
        feed.write_all(b"ab").unwrap();
        thread::sleep(Duration::from_millis(20));
        let mut text = String::new();
        echo.read_to_string(&mut text).map(|_| text).unwrap()
    });
    let text = guest.read(0, 9).unwrap().repeat(100_000);
    assert_eq!(guest.write(1, &text), Ok(200_000));
    drop(guest);
    assert!(host.join().unwrap() == text);
}
