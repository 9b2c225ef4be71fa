//! A guest's failed write does not kill a host that has left the signals for it at their default.

use super::errno::{FBIG, OK};
use super::flag::WRITE;
use super::guest::{Guest, OUT, TABLE, check};
use rustix::process::{Resource, Rlimit, Signal, setrlimit};
use std::env;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

const IS_CHILD: &str = "WAGER_TEST_IS_CHILD";

#[test]
fn a_limit_on_file_size_fails_the_guests_calls_and_still_holds_for_the_host() {
    if env::var_os(IS_CHILD).is_none() {
        let thread = std::thread::current();
        let mut child = Command::new(env::current_exe().unwrap());
        let output =
            child.args(["--exact", thread.name().unwrap(), "--nocapture"]).env(IS_CHILD, "1").output().unwrap();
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
