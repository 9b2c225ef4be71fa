//! The options that bound a guest's time and space.

use crate::support::{MODES, Run, Scratch, TRAPPED};
use std::io;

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
    scratch.run("--max-memory 1MiB --invoke grow-memory functions.wat 15").prints("1\n");
    scratch.run("--max-memory 1M --invoke grow-memory functions.wat 16").prints("-1\n");
    scratch.run("--max-memory 65535 echo.wat").is_refused(&["echo.wat", "memory"]);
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
