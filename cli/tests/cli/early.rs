//! A large module starts while it is validated. If it is invalid, nothing may show that.

use crate::support::{Run, Scratch, finish};
use std::fs::{self, File};
use std::io::Seek;

/// The invalid function is the last, and is never called.
fn program(start: &str, last: &str) -> Vec<u8> {
    let text = format!(
        r#"(module
          (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
          (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
          (import "wasi_snapshot_preview1" "path_create_directory" (func $make (param i32 i32 i32) (result i32)))
          (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
          (memory (export "memory") 1) (data (i32.const 0) "\08\00\00\00\04\00\00\00made")
          (func (export "_start") {start})
          (func (export "seven") (result i32) (i32.const 7))
          {} (func {last}))"#,
        format!("(func {})", "nop ".repeat(10_000)).repeat(40)
    );
    wat::parse_str(text).unwrap()
}

const WRITE: &str = "(drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 16)))";

#[test]
fn an_invalid_module_is_refused_whatever_it_does_first() {
    let starts = [
        "",
        WRITE,
        "(drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 16)))",
        "(drop (call $make (i32.const 3) (i32.const 8) (i32.const 4)))",
        "(call $exit (i32.const 0))",
        "unreachable",
        "(loop (br 0))",
    ];
    let others = ["--invoke seven", "--invoke missing", "--fuel 0", "--timeout 1ns", "--max-memory 1"];
    for (start, options) in starts.map(|start| (start, "")).into_iter().chain(others.map(|options| ("", options))) {
        let scratch = Scratch::new().with("m.wasm", program(start, "drop")).with("input", "text");
        let mut input = File::open(scratch.path("input")).unwrap();
        let mut command = scratch.command(&format!("--dir . --coredump dump {options} m.wasm"));
        let run = Run::from(finish(command.stdin(input.try_clone().unwrap()).spawn().unwrap()));
        run.is_refused(&["cannot load `m.wasm`: invalid module: type mismatch"]);
        assert_eq!(run.stderr, scratch.run("compile m.wasm").stderr);
        assert_eq!(input.stream_position().unwrap(), 0);
        assert!(["made", "dump", "cache"].iter().all(|name| !fs::exists(scratch.path(name)).unwrap()), "{start}");
    }
}

#[test]
fn a_valid_one_has_its_effects() {
    let scratch = Scratch::new().with("m.wasm", program(WRITE, ""));
    scratch.run("m.wasm").prints("made");
    scratch.run("--no-cache --invoke seven m.wasm").prints("7\n");
}
