//! A timeout ends the process whatever its streams do, and changes nothing else about them.

use crate::script::results;
use crate::support::{Run, Scratch, TRAPPED, finish, full_pipe, terminal};
use crate::wasi::errno::OK;
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::{fs, io};

#[test]
fn a_write_to_a_stalled_terminal_pipe_or_socket_is_ended() {
    let (_master, terminal) = terminal();
    let (_reader, pipe) = io::pipe().unwrap();
    let (_peer, socket) = UnixStream::pair().unwrap();
    let scratch = Scratch::new();
    for stdout in [OwnedFd::from(terminal), pipe.into(), socket.into()] {
        let child = scratch.command("--timeout 200ms --invoke flood waits.wat").stdout(stdout).spawn().unwrap();
        Run::from(finish(child)).fails(TRAPPED, &["interrupt"]);
    }
}

#[test]
fn a_wait_is_ended_although_the_parent_has_blocked_every_signal() {
    let scratch = Scratch::new();
    let (stdin, _silent) = io::pipe().unwrap();
    let mut command = scratch.command_under("env --block-signal", "--timeout 100ms --invoke read waits.wat");
    Run::from(finish(command.stdin(stdin).spawn().unwrap())).fails(TRAPPED, &["interrupt"]);
}

#[test]
fn stalled_streams_hold_up_neither_the_end_nor_the_files() {
    let scratch = Scratch::new();
    for line in [
        "--invoke flood waits.wat",
        "--invoke load functions.wat -1",
        "--invoke sum functions.wat 3 2",
        "--trace --invoke spin functions.wat",
        "--trace --blocking-compile --invoke spin functions.wat",
        "--dump bytecode --invoke spin functions.wat",
    ] {
        for command in ["run", "profile --json profile.json"] {
            let (_reader, full) = full_pipe();
            let mut command = scratch.command(&format!("{command} --timeout 100ms --stats stats.json {line}"));
            let child = command.stdout(full.try_clone().unwrap()).stderr(full).spawn().unwrap();
            assert_eq!(finish(child).status.code(), Some(TRAPPED), "{line}");
            fs::remove_file(scratch.path("stats.json")).unwrap();
        }
        fs::remove_file(scratch.path("profile.json")).unwrap();
    }
}

#[test]
fn statistics_for_a_stalled_stderr_are_dropped() {
    let scratch = Scratch::new();
    let (_reader, full) = full_pipe();
    let mut command = scratch.command("--timeout 50ms --stats /dev/stderr --invoke spin functions.wat");
    assert_eq!(finish(command.stderr(full).spawn().unwrap()).status.code(), Some(TRAPPED));
}

#[test]
fn results_wait_for_a_slow_reader_until_the_timeout() {
    let scratch = Scratch::new();
    let (reader, full) = full_pipe();
    let child = scratch.command("--timeout 1h --invoke sum functions.wat 10 7").stdout(full).spawn().unwrap();
    std::thread::sleep(std::time::Duration::from_millis(300));
    assert!(io::read_to_string(reader).unwrap().ends_with("27\n"));
    Run::from(finish(child)).prints("");
}

/// A datagram socket shows where one system call ends and the next begins.
#[test]
fn a_write_from_several_buffers_stays_whole() {
    for options in ["", "--timeout 1h"] {
        let (stderr, peer) = UnixDatagram::pair().unwrap();
        let script = "4=20; 8=512; 12=9000; fd_write 2 0 2 16; @16";
        assert_eq!(results(Scratch::new().script(options, script).stderr(OwnedFd::from(stderr))), [OK, 9020]);
        assert_eq!(peer.recv(&mut [0; 10_000]).unwrap(), 9020);
    }
}

#[test]
fn one_huge_call_is_ended() {
    let open = "path_open 3 0 64 4 0 66 0 0 8";
    for calls in [
        "random_get 0 -1",
        "4=2000000000; fd_read 4 0 1 8; fd_read 4 0 1 8; fd_read 4 0 1 8",
        "fd_write 2 8 500000000 8",
    ] {
        let module = crate::script::module(65536, &format!("64:zero; {open}; {calls}"));
        let scratch = Scratch::new().with("huge.wat", module);
        let child = scratch.command("--timeout 20ms --dir /dev --invoke run huge.wat").spawn().unwrap();
        assert_eq!(Run::from(finish(child)).fails(TRAPPED, &["interrupt"]).stdout, "");
    }
}

#[test]
fn one_huge_write_to_a_file_is_ended() {
    let module = crate::script::module(65536, "64:file; path_open 3 0 64 4 1 66 0 0 8; 4=2000000000; fd_write 4 0 1 8");
    let scratch = Scratch::new().with("huge.wat", module);
    scratch.run("--timeout 20ms --dir . --invoke run huge.wat").fails(TRAPPED, &["interrupt"]);
    assert!(fs::metadata(scratch.path("file")).map_or(0, |file| file.len()) < 2_000_000_000);
}
