use super::{APPEND, CANCEL_READ, COPY, SPLICE, guest, long_text};
use crate::support::{Run, Scratch, finish, full_pipe};
use rustix::fs::{CWD, Mode};
use std::fs::File;
use std::io::{Read, Write};
use std::process::Stdio;

fn scratch(data: &str, script: &str) -> Scratch {
    Scratch::new().with("c.wat", guest(data, script))
}

#[test]
fn output_is_complete_when_the_guest_ends() {
    for (script, status) in [(COPY, 7), (SPLICE, 0)] {
        let scratch = scratch("", script).with("in", long_text());
        let output = scratch.command("run c.wat").stdin(File::open(scratch.path("in")).unwrap()).output();
        Run::from(output.unwrap()).exits(status, &long_text());
    }
}

#[test]
fn a_read_that_waits_stops_nothing_and_can_be_cancelled() {
    let scratch = scratch("!", CANCEL_READ);
    let mut child = scratch.command("run c.wat").stdin(Stdio::piped()).spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    child.stdin.take().unwrap().write_all(b"late").unwrap();
    Run::from(finish(child)).exits(0, "late");
}

#[test]
fn a_write_that_waits_stops_nothing_and_can_be_cancelled() {
    let script = "(drop (call $stdout (call $pipe)))
        (call $expect (call $write (global.get $writer) (i32.const 0) (i32.const 9)) (i32.const -1))
        (call $sleep (i64.const 1000000))
        (call $expect (call $cancel-write (global.get $writer)) (i32.const 2))";
    let (scratch, (_reader, writer)) = (scratch("", script), full_pipe());
    Run::from(finish(scratch.command("run c.wat").stdout(writer).spawn().unwrap())).exits(0, "");
}

#[test]
fn a_broken_pipe_ends_the_stream_and_the_future_says_why() {
    let script = "(local.set $a (call $stdout (call $pipe)))
        (call $expect (call $write (global.get $writer) (i32.const 0) (i32.const 9)) (i32.const 1))
        (call $exit (call $outcome (local.get $a)))";
    // The reading end of a pipe could live on in a child that another test is starting.
    let (scratch, (socket, _peer)) = (scratch("", script), std::os::unix::net::UnixStream::pair().unwrap());
    socket.shutdown(std::net::Shutdown::Write).unwrap();
    let child = scratch.command("run c.wat").stdout(std::os::fd::OwnedFd::from(socket)).spawn().unwrap();
    Run::from(finish(child)).exits(3, "");
}

#[test]
fn a_timeout_ends_a_wait() {
    scratch("", "(call $sleep (i64.const -1))").run("run -W timeout=50ms c.wat").fails(134, &["interrupt"]);
}

#[test]
fn random_bytes_stop_at_the_limit() {
    let script = "(call $random (i64.const -1) (i32.const 0)) (call $exit (i32.load (i32.const 4)))";
    scratch("", script).run("run -S max-random-size=9 c.wat").exits(9, "");
}

#[test]
fn files_are_read_and_written() {
    scratch("file", APPEND).with("file", "abc").run("run --dir . c.wat").exits(0, "bcfile");
}

#[test]
fn a_guest_opens_both_ends_of_a_named_pipe() {
    let script = "(local.set $a (call $start-open (i32.const 4) (i32.const 0) (i32.const 1) (i32.const 256)))
        (local.set $b (call $open (i32.const 4) (i32.const 0) (i32.const 2)))
        (local.set $a (call $contents (call $opened (local.get $a) (i32.const 256)) (i64.const 0)))
        (call $expect (call $read (local.get $a) (i32.const 4096) (i32.const 9)) (i32.const -1))
        (drop (call $append (local.get $b) (call $pipe)))
        (call $put (i32.const 1024) (i32.const 4))
        (call $expect (call $event (local.get $a)) (i32.const 0x40))
        (call $expect (i32.load (i32.const 4096)) (i32.load (i32.const 1024)))";
    let scratch = scratch("fifo", script);
    rustix::fs::mkfifoat(CWD, scratch.path("fifo"), Mode::RWXU).unwrap();
    Run::from(finish(scratch.command("run --dir . c.wat").spawn().unwrap())).exits(0, "");
}

#[test]
fn an_async_export_can_be_invoked() {
    scratch("", "(call $sleep (i64.const 1000000))").run("run --invoke run() c.wat").exits(0, "ok\n");
}

#[test]
fn it_can_be_turned_off() {
    scratch("", "").run("run -S p3=n c.wat").is_refused(&["`-S p3`"]);
    scratch("", "").run("run -S cli=n c.wat").is_refused(&["`-S cli`"]);
}
