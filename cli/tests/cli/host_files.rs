//! The files and paths of the command line: odd names, modules on stdin, limits, and the files that the command writes.

use crate::script::{module, results};
use crate::support::{Run, Scratch, TRAPPED};
use crate::wasi::errno::{FBIG, OK};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};

#[test]
fn no_path_argument_or_variable_need_be_utf8() {
    let scratch = Scratch::new();
    let path = |name: &[u8]| scratch.path(OsStr::from_bytes(name));
    fs::copy(scratch.path("echo.wat"), path(b"\xe9.wat")).unwrap();
    fs::write(path(b"\xe9.wast"), "(module)").unwrap();
    fs::create_dir(path(b"\xe9")).unwrap();
    let run = |line: &[u8]| {
        let mut command = scratch.command("");
        command.args(line.split(|&byte| byte == b' ').map(OsStr::from_bytes)).env("PASSED", OsStr::from_bytes(b"\xfe"));
        let output = command.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        output.stdout
    };
    let options = b" --dir \xe9 --dir \xe9::/\xff --preload a=\xe9.wat --env \xe9=\xff --env PASSED --stats \xe9/stats";
    for command in [&b"run"[..], b"profile --html \xe9/html --json \xe9/json"] {
        let printed = run(&[command, options, b" \xe9.wat \xff"].concat());
        assert_eq!(printed, b"\xe9.wat\0\xff\0\n\xe9=\xff\0PASSED=\xfe\0");
    }
    assert_eq!(fs::read_dir(path(b"\xe9")).unwrap().count(), 3);
    assert_eq!(run(b"--argv0 \xff \xe9.wat"), b"\xff\0\n");
    assert_eq!(run(b"compile \xe9.wat"), b"");
    assert!(run(b"wast \xe9.wast").ends_with(b"0 failed\n"));
}

#[test]
fn a_module_can_be_piped_in() {
    let scratch = Scratch::new().with("user.wat", r#"(module (func (export "f") (import "a" "f") (result i32)))"#);
    let text = r#"(module (func (export "f") (result i32) (i32.const 42)))"#;
    for contents in [text.into(), wat::parse_str(text).unwrap()] {
        for line in ["--invoke f -", "run --invoke f /dev/stdin", "--preload a=- --invoke f user.wat"] {
            let (stdin, mut feed) = io::pipe().unwrap();
            feed.write_all(&contents).unwrap();
            drop(feed);
            Run::from(scratch.command(line).stdin(stdin).output().unwrap()).prints("42\n");
        }
    }
    let stdin = File::open(scratch.path("echo.wat")).unwrap();
    Run::from(scratch.command("compile -").stdin(stdin).output().unwrap()).prints("");
    let endless = File::open("/dev/zero").unwrap();
    Run::from(scratch.command("run -").stdin(endless).output().unwrap()).is_refused(&["standard input"]);
}

#[test]
fn a_limit_on_file_size_is_an_error_for_the_guest() {
    let script = "64:file; path_open 3 0 64 4 9 64 0 0 8; 4=9000000; fd_write 4 0 1 8; @8; fd_write 4 0 1 8; \
                  fd_pwrite 4 0 1 200000 8; fd_allocate 4 0 9000000; fd_filestat_set_size 4 200000; \
                  fd_write 2 0 1 8; fd_write 2 0 1 8";
    let scratch = Scratch::new().with("writes.wat", module(256, script));
    for options in ["", "--timeout 1h"] {
        let line = format!("{options} --dir . --invoke run writes.wat");
        let mut command = scratch.command_under("prlimit --fsize=100000", &line);
        command.stderr(File::create(scratch.path("log")).unwrap());
        assert_eq!(results(&mut command), [OK, OK, 100_000, FBIG, FBIG, FBIG, FBIG, OK, FBIG]);
    }
}

/// Each way to have the command write the file `out`.
const WRITERS: [&str; 5] = [
    "compile --no-cache --stats out endings.wat",
    "--stats out endings.wat",
    "--coredump out --invoke bad-pointer endings.wat",
    "profile --json out endings.wat",
    "profile --html out endings.wat",
];

#[test]
#[cfg_attr(emulated, ignore = "QEMU writes files of its own")]
fn a_limit_on_file_size_is_a_message_for_the_commands_own_files() {
    for line in WRITERS {
        let run = Run::from(Scratch::new().command_under("prlimit --fsize=20", line).output().unwrap());
        assert!(run.status == Some(1) && run.stderr.contains("to `out`: File too large"), "{run:?}");
    }
}

#[test]
fn the_commands_own_files_never_replace_an_entry_of_the_cache() {
    let scratch = Scratch::new().with("entry", "code");
    fs::set_permissions(scratch.path("entry"), fs::Permissions::from_mode(0o1600)).unwrap();
    symlink("entry", scratch.path("out")).unwrap();
    for line in WRITERS {
        let run = scratch.run(line);
        assert!(run.status == Some(1) && run.stderr.contains("an entry of the cache"), "{run:?}");
        assert_eq!(fs::read_to_string(scratch.path("entry")).unwrap(), "code");
    }
}

#[test]
fn a_core_dump_of_more_pages_than_a_module_has_segments_is_valid() {
    let marks_pages = r#"(module (memory 8000) (func (export "_start") (local $at i32)
      (loop $next
        (i32.store8 (local.get $at) (i32.const 1))
        (br_if $next (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 4096))) (i32.const 524288000))))
      unreachable))"#;
    let scratch = Scratch::new().with("marks.wat", marks_pages);
    scratch.run("--coredump core marks.wat").fails(TRAPPED, &["unreachable"]);
    let dump = fs::read(scratch.path("core")).unwrap();
    assert!(dump.len() > 500 << 20);
    wager::Module::validate(&wager::Engine::default(), &dump).unwrap();
}

#[test]
fn subscriptions_are_not_bounded_by_the_limit_on_open_files() {
    let polls = r#"(module
      (import "wasi_snapshot_preview1" "poll_oneoff" (func $poll (param i32 i32 i32 i32) (result i32)))
      (memory (export "memory") 100)
      (func (export "run") (result i32 i32) (local $at i32)
        (loop $next
          (i32.store offset=8 (local.get $at) (i32.const 2 (; fd_write ;)))
          (i32.store offset=16 (local.get $at) (i32.const 1))
          (br_if $next (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 48))) (i32.const 0x300000))))
        (call $poll (i32.const 0) (i32.const 0x400000) (i32.const 65536) (i32.const 0x300000))
        (i32.load (i32.const 0x300000))))"#;
    let scratch = Scratch::new().with("polls.wat", polls);
    assert_eq!(results(&mut scratch.command_under("prlimit --nofile=1024", "--invoke run polls.wat")), [OK, 65536]);
}

#[test]
fn a_module_can_import_from_the_old_name_of_wasi() {
    let script = "64:digits; path_open 3 0 64 6 0 2 0 0 8; fd_seek 4 -3 1 8; @8; fd_seek 4 2 2 8; fd_seek 4 1 0 8; @8; \
                  fd_filestat_get 4 128; @144&255; @148; @152; 312=-1; path_filestat_get 3 0 64 6 256; @280; @312; \
                  512=7; 528=99; 536=1; 568=8; 576=1; 584=4; poll_oneoff 512 1024 2 8; @1024; \
                  poll_oneoff 568 1024 1 8; @1024; @1040";
    let old = module(1, script).replace("wasi_snapshot_preview1", "wasi_unstable");
    let scratch = Scratch::new().with("digits", "0123456789").with("old.wat", old);
    let got = results(&mut scratch.command("--dir . --invoke run old.wat"));
    assert_eq!(got, [OK, OK, 7, OK, OK, 3, OK, 4, 1, 10, OK, 10, -1, OK, 7, OK, 8, 7]);
}
