//! What a guest cannot do to the process that embeds it. Each test runs again in a process of its own.

use super::errno::{BADF, FBIG, OK};
use super::flag::WRITE;
use super::guest::{Guest, OUT, TABLE, check};
use rustix::process::{Resource, Rlimit, Signal, setrlimit};
use std::env;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use wager::wasi::WasiCtxBuilder;

const IS_CHILD: &str = "WAGER_TEST_IS_CHILD";

fn this_test() -> Command {
    let mut child = crate::support::runner::command(env::current_exe().unwrap());
    child.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]).env(IS_CHILD, "1");
    child
}

#[test]
fn a_stream_that_is_inherited_alone_works_one_way() {
    if env::var_os(IS_CHILD).is_none() {
        let (stderr, mut peer) = UnixStream::pair().unwrap();
        peer.write_all(b"input").unwrap();
        let output = this_test().stderr(OwnedFd::from(stderr)).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
        return;
    }
    let mut guest = Guest::with(WasiCtxBuilder::new().inherit_stderr());
    assert_eq!((guest.read(2, 9), guest.write(2, "x")), (Err(BADF), Ok(1)));
    check!(guest, sock_recv(2, TABLE, 1, 0, OUT, OUT + 4) => BADF);
    assert_eq!(Guest::with(WasiCtxBuilder::new().inherit_stdio()).read(2, 9).unwrap(), "input");
}

#[test]
fn a_limit_on_file_size_fails_the_guests_calls_and_still_holds_for_the_host() {
    if env::var_os(IS_CHILD).is_none() {
        let output = this_test().output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("the host lives"), "{output:?}");
        assert_eq!(output.status.signal(), Some(Signal::XFSZ.as_raw()));
        return;
    }
    const LIMIT: u64 = 1 << 40;
    let mut guest = Guest::new();
    setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) }).unwrap();
    setrlimit(Resource::Fsize, Rlimit { current: Some(LIMIT), maximum: Some(LIMIT) }).unwrap();
    let fd = guest.open("file", 0, WRITE).unwrap();
    check!(guest, fd_seek(fd, LIMIT, 0, OUT) => OK);
    assert_eq!(guest.write(fd, "x"), Err(FBIG));
    check!(guest,
        fd_pwrite(fd, TABLE, 1, LIMIT, OUT) => FBIG,
        fd_allocate(fd, LIMIT, 1) => FBIG,
        fd_filestat_set_size(fd, LIMIT + 1) => FBIG,
    );
    drop(guest);
    writeln!(std::io::stdout(), "the host lives").unwrap();
    tempfile::tempfile().unwrap().set_len(LIMIT + 1).unwrap_err();
}
