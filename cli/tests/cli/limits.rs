//! The options that bound a guest's time and space.

use crate::support::{MODES, Run, Scratch, TRAPPED};
use std::io;
use std::process::Command;
use std::time::{Duration, Instant};

#[test]
fn fuel_ends_a_guest_that_uses_it_up() {
    let scratch = Scratch::new();
    for mode in MODES {
        scratch.run(&format!("{mode} --fuel 100000 --invoke spin functions.wat")).fails(TRAPPED, &["fuel"]);
        scratch.run(&format!("{mode} --fuel 100000 --invoke sum functions.wat 10 7")).prints("27\n");
    }
}

#[test]
fn a_timeout_ends_a_guest_that_computes() {
    let scratch = Scratch::new();
    for mode in MODES {
        scratch.run(&format!("{mode} --timeout 50ms --invoke spin functions.wat")).fails(TRAPPED, &["interrupt"]);
        scratch.run(&format!("{mode} --timeout 1h --invoke sum functions.wat 10 7")).prints("27\n");
    }
}

#[test]
fn fuel_and_a_timeout_end_a_row_of_bulk_operators() {
    let fills = "(memory.fill (i32.const 0) (i32.const 1) (i32.const 0x40000000))".repeat(1000);
    let scratch =
        Scratch::new().with("fills.wat", format!(r#"(module (memory 16384) (func (export "_start") {fills}))"#));
    for mode in MODES {
        let began = Instant::now();
        scratch.run(&format!("{mode} --fuel 10000 fills.wat")).fails(TRAPPED, &["fuel"]);
        scratch.run(&format!("{mode} --timeout 200ms fills.wat")).fails(TRAPPED, &["interrupt"]);
        assert!(began.elapsed() < Duration::from_secs(60));
    }
}

#[test]
fn a_timeout_ends_a_guest_that_waits() {
    let scratch = Scratch::new();
    for (mode, wait) in MODES.iter().flat_map(|mode| ["read", "flood", "sleep", "poll-stdin"].map(|wait| (mode, wait)))
    {
        let ((stdin, _silent), (_deaf, stdout)) = (io::pipe().unwrap(), io::pipe().unwrap());
        let mut command = scratch.command(&format!("{mode} --timeout 100ms --invoke {wait} waits.wat"));
        Run::from(command.stdin(stdin).stdout(stdout).output().unwrap()).fails(TRAPPED, &["interrupt"]);
    }
}

#[test]
fn limits_that_are_off_leave_no_instruction() {
    let scratch = Scratch::new();
    for (limit, expected) in [("", [false, false]), ("--fuel 1000", [true, false]), ("--timeout 1h", [false, true])] {
        let bytecode = scratch.run(&format!("{limit} --dump bytecode --invoke sum functions.wat 10 7")).stderr;
        assert_eq!(["Fuel", "Poll"].map(|instruction| bytecode.contains(instruction)), expected, "{bytecode}");
    }
}

#[test]
fn the_longest_timeout_is_no_timeout() {
    Scratch::new().run("--timeout 18446744073709551615s endings.wat").prints("before");
}

#[test]
fn limits_cover_the_start_function() {
    let scratch = Scratch::new().with("spins.wat", "(module (func (loop (br 0))) (start 0))");
    scratch.run("--timeout 50ms spins.wat").fails(TRAPPED, &["interrupt"]);
    scratch.run("--fuel 1000 spins.wat").fails(TRAPPED, &["fuel"]);
}

#[test]
fn memory_grows_up_to_its_limit() {
    let scratch = Scratch::new();
    scratch.run("--max-memory 1025KiB --invoke grow-memory functions.wat 15").prints("1\n");
    scratch.run("--max-memory 1M --invoke grow-memory functions.wat 16").prints("-1\n");
    scratch.run("--max-memory 65535 echo.wat").is_refused(&["echo.wat", "memory"]);
}

#[test]
fn one_limit_covers_all_memories_tables_and_preloads() {
    let scratch = Scratch::new().with("library.wat", "(module (memory 200 200 shared))");
    let run = |options: &str, fields: &str| {
        std::fs::write(scratch.path("main.wat"), format!(r#"(module {fields} (func (export "_start")))"#)).unwrap();
        scratch.run(&format!("--max-memory 16M {options} main.wat"))
    };
    run("", "(memory 200) (memory 56)").prints("");
    run("", &"(memory 200)".repeat(50)).is_refused(&["a memory of 200 pages", "--max-memory"]);
    run("", "(memory 200) (table 1000000 funcref)").is_refused(&["a table", "--max-memory"]);
    run("--preload library=library.wat", "(memory 200)").is_refused(&["--max-memory"]);

    let with_array = "(memory 200) (type (array i8)) (global (ref 0) (array.new_default 0 (i32.const 3000000)))";
    run("", with_array).fails(TRAPPED, &["allocation"]);
    run("--max-gc-heap 8M", with_array).prints("");
}

#[test]
#[cfg_attr(emulated, ignore = "the process's address space is also QEMU's")]
fn a_guest_runs_under_a_limit_on_address_space() {
    let text = r#"(module (type $box (struct (field i32))) (memory 1) (memory 1) (memory i64 1)
      (func (export "f") (param i32 i32) (result i32)
        (i32.store (local.get 0) (memory.grow (local.get 1)))
        (struct.get $box 0 (struct.new $box (i32.add (i32.load (local.get 0)) (i32.const 41))))))"#;
    let scratch = Scratch::new().with("guest.wat", text);
    for mode in MODES {
        // The first run leaves code without bounds checks in the cache.
        for kibibytes in ["unlimited", "300000", "1200000", "3145728", "10485760"] {
            // A tenth of the limit.
            let pages = kibibytes.parse().unwrap_or(0) / 640;
            let run = |address: &str| {
                let script =
                    format!(r#"ulimit -v {kibibytes} && exec "$@" {mode} --invoke f guest.wat {address} {pages}"#);
                let mut command = Command::new("sh");
                command.args(["-c", &script, "sh"]).args(crate::support::wager()).current_dir(scratch.path(""));
                Run::from(command.env("WAGER_CACHE_DIR", scratch.path("cache")).output().unwrap())
            };
            run("8").prints("42\n");
            run("2000000000").fails(TRAPPED, &["out of bounds"]);
        }
    }
}

#[test]
fn a_table_grows_up_to_its_limit() {
    let scratch = Scratch::new();
    scratch.run("--max-table-elements 10 --invoke grow-table functions.wat 9").prints("1\n");
    scratch.run("--max-table-elements 10 --invoke grow-table functions.wat 10").prints("-1\n");
    scratch.run("--max-table-elements 2 endings.wat").is_refused(&["table"]);
}

#[test]
fn the_stack_can_be_made_smaller_or_larger() {
    let scratch = Scratch::new();
    for mode in MODES {
        let descend =
            |size, depth| scratch.run(&format!("{mode} --max-stack {size} --invoke descend functions.wat {depth}"));
        descend("256KiB", 100_000).fails(TRAPPED, &["call stack exhausted"]);
        descend("256KiB", 10).prints("10\n");
    }
    for tier in &MODES[..MODES.len().min(2)] {
        scratch.run(&format!("{tier} --max-stack 256MiB --invoke descend functions.wat 1000000")).prints("1000000\n");
    }
}

#[test]
fn a_stack_that_cannot_exist_is_refused() {
    Scratch::new().run("--max-stack 8EiB echo.wat").is_refused(&["stack"]);
}

#[test]
fn the_gc_heap_has_a_limit() {
    let allocates = r#"(module (type $bytes (array i8))
      (func (export "allocate") (param i32) (result i32) (array.len (array.new_default $bytes (local.get 0)))))"#;
    let scratch = Scratch::new().with("allocates.wat", allocates);
    scratch.run("--max-gc-heap 8MiB --invoke allocate allocates.wat 2000000").prints("2000000\n");
    scratch.run("--max-gc-heap 1MiB --invoke allocate allocates.wat 2000000").fails(TRAPPED, &[]);
}
