//! The command in a process that its parent has restricted.

#[path = "../../../runtime/tests/api/process/seccomp.rs"]
mod seccomp;

use crate::support::{Run, Scratch, TRAPPED};
use rustix::process::{Resource, Rlimit, setrlimit};
use std::io;
use std::os::unix::process::CommandExt;

const HOT: &str = r#"(module (memory 1) (func (export "count") (result i32) (local $n i32)
    (loop (i32.store (i32.const 0) (local.get $n))
      (br_if 0 (i32.lt_u (local.tee $n (i32.add (local.get $n) (i32.const 1))) (i32.const 3000000))))
    (local.get $n)))"#;
const COUNT: &str = "--no-cache --blocking-compile --stats stats.json --invoke count hot.wat";

fn run_restricted(scratch: &Scratch, line: &str, restrict: fn() -> io::Result<()>) -> Run {
    let mut command = scratch.command(line);
    // SAFETY: each restriction in this file only makes system calls.
    unsafe { command.pre_exec(restrict) };
    command.output().unwrap().into()
}

fn limit(resource: Resource, limit: u64) -> io::Result<()> {
    Ok(setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) })?)
}

#[test]
#[cfg_attr(emulated, ignore = "QEMU cannot alias pages that have no file")]
fn a_limit_on_file_size_kills_no_module_as_it_loads() {
    let data = "a".repeat(2_000_000);
    let text = format!(
        r#"(module (memory 40) (data (i32.const 0) "{data}")
             (func (export "last") (result i32) (i32.load8_u (i32.const 1999999))))"#
    );
    let scratch = Scratch::new().with("data.wat", text);
    let line = "--no-cache --tier compiler --invoke last data.wat";
    run_restricted(&scratch, line, || limit(Resource::Fsize, 100_000)).prints("97\n");
}

#[test]
fn a_trap_is_a_trap_with_every_signal_blocked() {
    let text = r#"(module (memory 1) (func (export "_start") (i32.store (i32.const -4) (i32.const 1))))"#;
    // SAFETY: the set is a local, for which zeros are valid.
    let block = || unsafe {
        let mut all = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::sigprocmask(libc::SIG_BLOCK, &all, std::ptr::null_mut());
        Ok(())
    };
    let scratch = Scratch::new().with("trap.wat", text);
    run_restricted(&scratch, "--tier compiler trap.wat", block).fails(TRAPPED, &["out of bounds"]);
}

#[test]
#[cfg_attr(emulated, ignore = "QEMU refuses seccomp")]
fn code_is_compiled_in_a_sandbox_and_in_a_small_address_space() {
    let scratch = Scratch::new().with("hot.wat", HOT);
    let restrictions: [fn() -> io::Result<()>; 3] = [
        || seccomp::refuse(libc::SYS_mprotect, libc::PROT_EXEC),
        || seccomp::refuse(libc::SYS_memfd_create, 0),
        || limit(Resource::As, 500_000 << 10),
    ];
    for restrict in restrictions {
        run_restricted(&scratch, COUNT, restrict).prints("3000000\n");
        assert!(scratch.stat("compilations") > 0 && scratch.stat("failed_compilations") == 0);
    }
}

#[test]
#[cfg_attr(emulated, ignore = "QEMU refuses seccomp")]
fn where_nothing_can_be_compiled_the_command_says_so_once() {
    let scratch = Scratch::new().with("hot.wat", HOT);
    let refuse = || seccomp::refuse(libc::SYS_memfd_create, 0).and(seccomp::refuse(libc::SYS_mremap, 0));
    let run = run_restricted(&scratch, COUNT, refuse);
    assert_eq!((run.status, &*run.stdout), (Some(0), "3000000\n"));
    assert!(
        run.stderr.starts_with("warning: no memory for machine code") && run.stderr.lines().count() == 1,
        "{run:?}"
    );
    assert!(scratch.stat("failed_compilations") > 1);
}
