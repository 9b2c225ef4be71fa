//! The standard streams, of each kind that a host can give.

use super::guest::{call, check, guests, ok};
use crate::wasi::guest::block_on;
use serde_json::json;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use wager::wasi::WasiCtxBuilder;
use wager::wasi::cli::{AsyncStdinStream, AsyncStdoutStream, InputFile, OutputFile};
use wager::wasi::p2::pipe::{MemoryInputPipe, MemoryOutputPipe};

fn file(end: impl Into<OwnedFd>) -> File {
    end.into().into()
}

fn piped_input(wasi: &mut WasiCtxBuilder) -> io::PipeWriter {
    let (reader, writer) = io::pipe().unwrap();
    wasi.stdin(InputFile::new(file(reader)));
    writer
}

fn piped_output(wasi: &mut WasiCtxBuilder) -> io::PipeReader {
    let (reader, writer) = io::pipe().unwrap();
    wasi.stdout(OutputFile::new(file(writer)));
    reader
}

fn output_of(capacity: usize) -> impl Fn(&mut WasiCtxBuilder) -> MemoryOutputPipe {
    move |wasi| {
        let output = MemoryOutputPipe::new(capacity);
        wasi.stdin(MemoryInputPipe::new("abcdefgh")).stdout(output.clone());
        output
    }
}

#[test]
fn streams_in_memory_are_read_skipped_written_and_spliced() {
    for (mut guest, output) in guests(output_of(12)) {
        let (stdin, stdout) = (ok!(guest, "stdin.get-stdin"), ok!(guest, "stdout.get-stdout"));
        check! { guest,
            "input-stream.read"(stdin, 0) => =[],
            "input-stream.read"(stdin, 1) => ="a",
            "input-stream.skip"(stdin, 1) => =1,
            "input-stream.blocking-read"(stdin, 1) => ="c",
            "input-stream.blocking-skip"(stdin, 1) => =1,
            "output-stream.check-write"(stdout) => =12,
            "output-stream.write"(stdout, "12") => =null,
            "output-stream.write-zeroes"(stdout, 1) => =null,
            "output-stream.flush"(stdout) => =null,
            "output-stream.splice"(stdout, stdin, 1) => =1,
            "output-stream.blocking-write-zeroes-and-flush"(stdout, 2) => =null,
            "output-stream.blocking-splice"(stdout, stdin, u64::MAX) => =3,
            "output-stream.blocking-flush"(stdout) => =null,
            "output-stream.splice"(stdout, stdin, 1) => !"closed",
            "output-stream.blocking-write-and-flush"(stdout, "345") => =null,
            "output-stream.check-write"(stdout) => !"closed",
        }
        assert_eq!(output.contents(), b"12\0e\0\0fgh345"[..]);
    }
}

#[test]
fn no_length_makes_the_host_allocate_beyond_its_limit() {
    for (name, argument, limit) in [
        ("write-zeroes", json!(u64::MAX), 1 << 20),
        ("blocking-write-zeroes-and-flush", json!(4097), 4096),
        ("blocking-write-and-flush", json!("x".repeat(4097)), 4096),
    ] {
        for (mut guest, output) in guests(output_of(usize::MAX)) {
            let stdout = ok!(guest, "stdout.get-stdout");
            check!(guest, "output-stream.check-write"(stdout) => =(1 << 20),);
            let message = guest.trap(&format!("output-stream.{name}"), json!([stdout, argument]));
            assert!(message.contains(&format!("at most {limit} may be")) && message.contains(name), "{message}");
            assert!(output.contents().is_empty());
        }
    }
}

#[test]
fn a_pipe_is_ready_when_it_has_bytes_or_has_ended() {
    for (mut guest, mut writer) in guests(piped_input) {
        let stdin = ok!(guest, "stdin.get-stdin");
        let pollable = ok!(guest, "input-stream.subscribe", stdin);
        let timer = ok!(guest, "monotonic-clock.subscribe-duration", 1_000_000);
        check! { guest,
            "input-stream.read"(stdin, 5) => =[],
            "pollable.ready"(pollable) => =false,
            "poll.poll"([pollable, timer]) => =[1],
        }
        let writing = std::thread::spawn(move || writer.write_all(b"late").unwrap());
        check! { guest,
            "poll.poll"([pollable]) => =[0],
            "input-stream.read"(stdin, u64::MAX) => ="late",
            "input-stream.blocking-read"(stdin, 1) => !"closed",
            "pollable.ready"(pollable) => =true,
        }
        writing.join().unwrap();
        let message = guest.trap("input-stream.drop", json!([stdin]));
        assert!(message.contains("has children"), "{message}");
    }
}

#[test]
fn a_write_to_a_pipe_is_complete_when_it_returns() {
    for (mut guest, mut reader) in guests(piped_output) {
        let reading = std::thread::spawn(move || io::copy(&mut reader, &mut io::sink()).unwrap());
        let stdout = ok!(guest, "stdout.get-stdout");
        let permit = ok!(guest, "output-stream.check-write", stdout);
        ok!(guest, "output-stream.write-zeroes", stdout, permit);
        drop(guest);
        assert_eq!(reading.join().unwrap(), 1 << 20);
    }
}

#[test]
fn a_pipe_without_a_reader_is_closed() {
    for (mut guest, mut reader) in guests(piped_output) {
        let stdout = ok!(guest, "stdout.get-stdout");
        ok!(guest, "output-stream.blocking-write-and-flush", stdout, "x");
        reader.read_exact(&mut [0]).unwrap();
        drop(reader);
        // A process that another test is starting may hold the reader for a moment.
        while call!(guest, "output-stream.blocking-write-and-flush", stdout, "x").is_null() {}
        check!(guest, "output-stream.check-write"(stdout) => !"closed",);
    }
}

#[test]
fn a_failed_write_gives_its_error_once() {
    let full = |wasi: &mut WasiCtxBuilder| _ = wasi.stderr(OutputFile::new(File::create("/dev/full").unwrap()));
    for (mut guest, ()) in guests(full) {
        let stderr = ok!(guest, "stderr.get-stderr");
        let error = call!(guest, "output-stream.write", stderr, "x")["err"]["last-operation-failed"].clone();
        check! { guest,
            "types.filesystem-error-code"(error) => ="insufficient-space",
            "error.to-debug-string"(error) => ="No space left on device (os error 28)",
            "output-stream.write"(stderr, "x") => !"closed",
            "terminal-stderr.get-terminal-stderr"() => =null,
        }
    }
}

#[test]
fn a_timeout_ends_a_read_or_a_write_that_waits() {
    for (mut guest, _writer) in guests(piped_input) {
        let stdin = ok!(guest, "stdin.get-stdin");
        guest.assert_times_out("input-stream.blocking-read", json!([stdin, 1]));
    }
    for (mut guest, _reader) in guests(piped_output) {
        let stdout = ok!(guest, "stdout.get-stdout");
        guest.assert_times_out("output-stream.write-zeroes", json!([stdout, 1 << 20]));
    }
}

#[test]
fn the_hosts_own_streams_are_polled_and_outlive_a_handle() {
    for (mut guest, mut far) in guests(|wasi| {
        let (near, far) = tokio::io::duplex(64);
        let (reader, writer) = tokio::io::split(near);
        wasi.stdin(AsyncStdinStream::new(reader)).stdout(AsyncStdoutStream::new(8, writer));
        far
    }) {
        for text in ["one ", "two"] {
            let stdout = ok!(guest, "stdout.get-stdout");
            ok!(guest, "output-stream.blocking-write-and-flush", stdout, text);
            ok!(guest, "output-stream.drop", stdout);
        }
        let mut written = [0; 7];
        block_on(far.read_exact(&mut written)).unwrap();
        assert_eq!(&written, b"one two");

        let stdin = ok!(guest, "stdin.get-stdin");
        let pollable = ok!(guest, "input-stream.subscribe", stdin);
        let timer = ok!(guest, "monotonic-clock.subscribe-duration", 1_000_000);
        check!(guest, "poll.poll"([pollable, timer]) => =[1],);
        block_on(far.write_all(b"abc")).unwrap();
        check! { guest,
            "poll.poll"([pollable]) => =[0],
            "input-stream.skip"(stdin, 1) => =1,
            "input-stream.blocking-read"(stdin, u64::MAX) => ="bc",
        }
        guest.assert_times_out("input-stream.blocking-read", json!([stdin, 1]));
    }
}
