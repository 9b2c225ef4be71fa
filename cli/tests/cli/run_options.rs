//! What `wager run` hands to the guest, and what it calls.

use crate::support::{Run, Scratch};

#[test]
fn run_is_the_default_command() {
    let scratch = Scratch::new().with("echo.wasm", wat::parse_str(include_str!("../programs/echo.wat")).unwrap());
    scratch.run("run echo.wasm a").prints("echo.wasm\0a\0\n");
    scratch.run("./echo.wasm a").prints("./echo.wasm\0a\0\n");
}

#[test]
fn all_after_the_module_is_the_guests() {
    let scratch = Scratch::new();
    let many = ["first", "", "two words", "--help", "--env", "X=1", "--dir", ".", "-5", "--", "grüße"];
    for arguments in [&many[..], &["--version"], &["--", "a"], &["wast"], &["--trace"], &["-h"]] {
        for line in ["echo.wat", "run echo.wat"] {
            let run = Run::from(scratch.command(line).args(arguments).output().unwrap());
            run.prints(&format!("echo.wat\0{}\0\n", arguments.join("\0")));
        }
    }
}

#[test]
fn argv0_renames_the_program() {
    Scratch::new().run("--argv0 python echo.wat a").prints("python\0a\0\n");
}

#[test]
fn only_named_variables_are_visible() {
    let scratch = Scratch::new();
    let mut command = scratch.command("--env A=0 --env A=1 --env EMPTY= --env U=é --env PASSED --env UNSET");
    command.args(["--env", "B=x=y z", "echo.wat"]).env("PASSED", "on").env("NOT_PASSED", "1").env_remove("UNSET");
    Run::from(command.output().unwrap()).prints("echo.wat\0\nA=1\0EMPTY=\0U=é\0PASSED=on\0B=x=y z\0");
}

#[test]
fn directories_are_granted_in_order_under_their_guest_names() {
    let names = r#"(module
      (import "wasi_snapshot_preview1" "fd_prestat_dir_name" (func $name (param i32 i32 i32) (result i32)))
      (memory (export "memory") 1)
      (func (export "name") (param $fd i32) (result i32 i32)
        (call $name (local.get $fd) (i32.const 0) (i32.const 4))
        (i32.load (i32.const 0))))"#;
    let scratch = Scratch::new().with("names.wat", names).with("data/file", "");
    for (fd, errno, name) in [(3, 0, b"data"), (4, 0, b"/srv"), (5, crate::wasi::errno::BADF, &[0; 4])] {
        let run = scratch.run(&format!("--dir data --dir data::/srv --invoke name names.wat {fd}"));
        run.prints(&format!("{errno}\n{}\n", i32::from_le_bytes(*name)));
    }
}

#[test]
fn a_read_only_directory_is_read_and_never_changed() {
    let text = r#"(module
      (import "wasi_snapshot_preview1" "path_open" (func $open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
      (import "wasi_snapshot_preview1" "path_unlink_file" (func $unlink (param i32 i32 i32) (result i32)))
      (memory (export "memory") 1) (data (i32.const 0) "file")
      (func $opens (param $flags i32) (param $rights i64) (result i32)
        (i32.eqz (call $open (i32.const 3) (i32.const 0) (i32.const 0) (i32.const 4) (local.get $flags)
          (local.get $rights) (i64.const 0) (i32.const 0) (i32.const 8))))
      (func (export "read-truncate-remove") (result i32 i32 i32)
        (call $opens (i32.const 0) (i64.const 2))
        (call $opens (i32.const 8) (i64.const 64))
        (i32.eqz (call $unlink (i32.const 3) (i32.const 0) (i32.const 4)))))"#;
    let scratch = Scratch::new().with("m.wat", text).with("data/file", "kept");
    scratch.run("--dir-ro data::/srv --invoke read-truncate-remove m.wat").prints("1\n0\n0\n");
    assert_eq!(std::fs::read(scratch.path("data/file")).unwrap(), b"kept");
    scratch.run("--dir data::/srv --invoke read-truncate-remove m.wat").prints("1\n1\n1\n");
}

#[test]
fn the_export_without_a_name_comes_before_start() {
    let text = r#"(module (func (export "_start") unreachable)
      (func (export "") (param i32) (result i32) (i32.add (local.get 0) (i32.const 1))))"#;
    let scratch = Scratch::new()
        .with("m.wat", text)
        .with("memory.wat", r#"(module (memory (export "") 0) (func (export "_start")))"#);
    scratch.run("m.wat 41").prints("42\n");
    scratch.run("--invoke _start m.wat").fails(crate::support::TRAPPED, &["unreachable"]);
    scratch.run("memory.wat").prints("");
}

#[test]
fn invoke_passes_and_prints_every_kind_of_number() {
    let scratch = Scratch::new();
    scratch
        .run("--invoke identity functions.wat -2147483648 9223372036854775807 1.5 -0 0xff")
        .prints("-2147483648\n9223372036854775807\n1.5\n-0\n0x000000000000000000000000000000ff\n");
    scratch
        .run("--invoke identity functions.wat 4294967295 -0x10 nan -inf -1")
        .prints("-1\n-16\nNaN\n-inf\n0xffffffffffffffffffffffffffffffff\n");
    scratch.run("--invoke references functions.wat").prints("null\n<reference>\n");
}

#[test]
fn invoke_refuses_arguments_that_do_not_fit() {
    let scratch = Scratch::new();
    scratch.run("--invoke sum functions.wat 1").is_refused(&["`sum`", "(i32, i32)", "has 1"]);
    scratch.run("--invoke load functions.wat ten").is_refused(&["`ten`", "i32"]);
    scratch.run("--invoke load functions.wat 4294967296").is_refused(&["32 bits"]);
    scratch.run("--invoke load functions.wat -2147483649").is_refused(&["32 bits"]);
    scratch.run("--invoke take-reference functions.wat 1").is_refused(&["only numbers"]);
}

const LIBRARY: &str = r#"(module
  (global $calls (mut i32) (i32.const 0))
  (func (export "_initialize")
    (if (global.get $calls) (then unreachable))
    (global.set $calls (i32.const 1)))
  (func (export "calls") (result i32) (global.get $calls)))"#;

#[test]
fn a_library_is_initialized_once() {
    let scratch = Scratch::new().with("library.wat", LIBRARY);
    scratch.run("--invoke calls library.wat").prints("1\n");
    scratch.run("--invoke _initialize library.wat").prints("");
}

#[test]
fn preloaded_modules_supply_imports_to_later_ones() {
    let forward = |from: &str| format!(r#"(module (func (export "calls") (import "{from}" "calls") (result i32)))"#);
    let scratch = Scratch::new().with("library.wat", LIBRARY).with("b.wat", forward("a")).with("c.wat", forward("b"));
    scratch.run("--preload a=library.wat --preload b=b.wat --invoke calls c.wat").prints("1\n");
    scratch.run("--preload b=b.wat --invoke calls c.wat").is_refused(&["b.wat", "calls"]);
}

#[test]
fn every_command_accepts_no_cache() {
    let scratch = Scratch::new().with("empty.wast", "(module)");
    for line in
        ["--no-cache echo.wat", "run --no-cache echo.wat", "wast --no-cache empty.wast", "completions --no-cache zsh"]
    {
        assert_eq!(scratch.run(line).status, Some(0), "{line}");
    }
}

#[test]
fn help_version_and_completions_describe_the_command() {
    let scratch = Scratch::new();
    scratch.run("--version").prints(concat!("wager ", env!("CARGO_PKG_VERSION"), "\n"));
    for line in ["--help", "run --help", "wast --help", "completions bash", "completions zsh", "completions fish"] {
        let run = scratch.run(line);
        assert!(
            run.status == Some(0) && run.stdout.contains("blocking-compile") && run.stdout.contains("tier-up"),
            "{line}"
        );
    }
}
