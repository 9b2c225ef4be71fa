//! A standard stream has the type, size, position and flags of what it really is, with a timeout or without.

use crate::script::results;
use crate::support::{Scratch, terminal};
use crate::wasi::errno::{ACCES, AGAIN, BADF, NOTSUP, OK, PERM, SPIPE};
use rustix::fs::OFlags;
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::os::unix::net::{UnixDatagram, UnixStream};

const OPTIONS: [&str; 2] = ["", "--timeout 1h"];

#[test]
fn each_kind_of_stream_describes_itself() {
    const READ: i32 = 2;
    const SEEK_AND_TELL: i32 = 4 | 32;
    const WRITE: i32 = 64;
    let scratch = Scratch::new().with("file", "hello");
    let open = |options: &mut fs::OpenOptions| OwnedFd::from(options.open(scratch.path("file")).unwrap());
    let non_blocking = OFlags::NONBLOCK.bits() as i32;
    let (_master, terminal) = terminal();
    for (stream, [file_type, flags, rights, size]) in [
        (open(File::options().read(true)), [4, 0, READ | SEEK_AND_TELL, 5]),
        (open(File::options().append(true)), [4, 1, WRITE | SEEK_AND_TELL, 5]),
        (
            open(File::options().read(true).write(true).custom_flags(non_blocking)),
            [4, 4, READ | WRITE | SEEK_AND_TELL, 5],
        ),
        (File::open("/dev/null").unwrap().into(), [2, 0, READ | SEEK_AND_TELL, 0]),
        (terminal.into(), [2, 0, READ | WRITE, 0]),
        (io::pipe().unwrap().0.into(), [0, 0, READ, 0]),
        (UnixStream::pair().unwrap().0.into(), [6, 0, READ | WRITE, 0]),
        (UnixDatagram::pair().unwrap().0.into(), [5, 0, READ | WRITE, 0]),
    ] {
        let script = "fd_fdstat_get 0 8; @8&255; @10&65535; @16&102; fd_filestat_get 0 8; @24&255; @40";
        assert_eq!(
            results(scratch.script("", script).stdin(stream)),
            [OK, file_type, flags, rights, OK, file_type, size]
        );
    }
}

#[test]
fn a_file_on_stdin_seeks_and_keeps_its_rest_for_the_next_program() {
    let scratch = Scratch::new().with("lines", "one\ntwo\nthree\n");
    for options in OPTIONS {
        let mut lines = File::open(scratch.path("lines")).unwrap();
        let script = "4=99; fd_read 0 0 1 8; @8; fd_seek 0 -10 1 8; @8; fd_pread 0 0 1 8 8; @8; fd_tell 0 8; @8";
        let mut command = scratch.script(options, script);
        assert_eq!(results(command.stdin(lines.try_clone().unwrap())), [OK, 14, OK, 4, OK, 6, OK, 4]);
        assert_eq!(io::read_to_string(&mut lines).unwrap(), "two\nthree\n");
        lines.rewind().unwrap();
        let script = "fd_write 0 0 1 8; fd_filestat_set_size 0 0; fd_filestat_set_times 0 0 0 4";
        assert_eq!(results(scratch.script(options, script).stdin(lines)), [BADF, PERM, PERM]);
    }
}

#[test]
fn a_file_for_output_can_be_rewritten_cut_and_synced() {
    let scratch = Scratch::new();
    for options in OPTIONS {
        let script = "256:abcd; fd_write 2 0 1 8; fd_pwrite 2 0 1 2 8; fd_filestat_set_size 2 5; fd_sync 2; \
                      fd_seek 2 0 0 8; fd_fdstat_set_flags 2 1; fd_write 2 0 1 8";
        let log = File::create(scratch.path("log")).unwrap();
        assert_eq!(results(scratch.script(options, script).stderr(log)), [OK; 7]);
        assert_eq!(fs::read_to_string(scratch.path("log")).unwrap(), "ababcabcd");
    }
}

#[test]
fn pipes_and_terminals_do_not_seek() {
    let (_master, terminal) = terminal();
    for stream in [OwnedFd::from(io::pipe().unwrap().0), terminal.into()] {
        let script = "fd_seek 0 1 0 8; fd_tell 0 8; fd_pread 0 0 1 0 8";
        assert_eq!(results(Scratch::new().script("", script).stdin(stream)), [SPIPE; 3]);
    }
}

#[test]
fn a_stream_that_is_non_blocking_does_not_wait() {
    for options in OPTIONS {
        let (stdin, _silent) = io::pipe().unwrap();
        let (_deaf, stderr) = io::pipe().unwrap();
        rustix::io::ioctl_fionbio(&stdin, true).unwrap();
        rustix::io::ioctl_fionbio(&stderr, true).unwrap();
        let capacity = rustix::pipe::fcntl_getpipe_size(&stderr).unwrap() as i32;
        let script = "fd_read 0 0 1 8; 4=9000000; fd_write 2 0 1 8; @8; fd_write 2 0 1 8";
        let got = results(Scratch::new().script(options, script).stdin(stdin).stderr(stderr));
        assert_eq!(got, [AGAIN, OK, capacity, AGAIN]);
    }
}

#[test]
fn a_guest_makes_a_stream_non_blocking_for_itself_alone() {
    for options in OPTIONS {
        let (stdin, _silent) = io::pipe().unwrap();
        let (_deaf, stderr) = io::pipe().unwrap();
        let capacity = rustix::pipe::fcntl_getpipe_size(&stderr).unwrap() as i32;
        let script = "fd_fdstat_set_flags 0 4; fd_fdstat_get 0 8; @10&65535; fd_read 0 0 1 8; \
                      fd_fdstat_set_flags 2 4; 4=9000000; fd_write 2 0 1 8; @8; fd_write 2 0 1 8";
        let scratch = Scratch::new();
        let mut command = scratch.script(options, script);
        command.stdin(stdin.try_clone().unwrap()).stderr(stderr);
        assert_eq!(results(&mut command), [OK, OK, 4, AGAIN, OK, OK, capacity, AGAIN]);
        assert!(!rustix::fs::fcntl_getfl(&stdin).unwrap().contains(OFlags::NONBLOCK));
    }
}

#[test]
fn a_socket_takes_the_functions_for_sockets() {
    let (stdin, mut peer) = UnixStream::pair().unwrap();
    peer.write_all(b"ping").unwrap();
    let script = "sock_recv 0 0 1 1 8 12; @8; sock_recv 0 0 1 2 8 12; @8; sock_send 0 0 1 0 8; sock_shutdown 0 2; \
                  sock_accept 0 0 8";
    let got = results(Scratch::new().script("", script).stdin(OwnedFd::from(stdin.try_clone().unwrap())));
    assert_eq!(got, [OK, 4, OK, 4, OK, OK, NOTSUP]);
    let mut echo = String::new();
    peer.read_to_string(&mut echo).unwrap();
    assert_eq!(echo, "ping");
}

#[test]
fn an_entry_of_the_cache_is_no_stream() {
    let scratch = Scratch::new().with("entry", "code");
    fs::set_permissions(scratch.path("entry"), fs::Permissions::from_mode(0o1600)).unwrap();
    let entry = File::options().read(true).write(true).open(scratch.path("entry")).unwrap();
    let script = "fd_read 0 0 1 8; fd_pread 0 0 1 0 8; fd_write 0 0 1 8; fd_filestat_set_size 0 0; fd_close 0";
    assert_eq!(results(scratch.script("", script).stdin(entry)), [ACCES, ACCES, ACCES, ACCES, OK]);
    assert_eq!(fs::read_to_string(scratch.path("entry")).unwrap(), "code");
}
