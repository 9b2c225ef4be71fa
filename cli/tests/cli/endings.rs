//! Exit codes and traps. Output from before the end is never lost.

use crate::support::{MODES, Scratch, TRAPPED};

#[test]
fn returning_is_success() {
    Scratch::new().run("endings.wat").prints("before");
}

#[test]
fn the_guests_exit_code_is_the_processs() {
    let scratch = Scratch::new();
    for (code, status) in [(0, 0), (1, 1), (42, 42), (125, 125), (200, 200), (-1, 255)] {
        scratch.run(&format!("--invoke exit endings.wat {code}")).exits(status, "before");
    }
}

#[test]
fn a_hot_loop_can_exit() {
    for code in [0, 42] {
        let scratch = Scratch::new();
        let line = format!("--blocking-compile --stats stats.json --invoke hot-exit endings.wat {code}");
        scratch.run(&line).exits(code, "before");
        assert_eq!(scratch.stat("osr_entries") > 0, cfg!(compiles));
    }
}

#[test]
fn a_hot_loop_can_trap() {
    let scratch = Scratch::new();
    let run = scratch.run("--blocking-compile --stats stats.json --invoke hot-trap endings.wat");
    assert_eq!(run.fails(TRAPPED, &["unreachable"]).stdout, "before");
    assert_eq!(scratch.stat("osr_entries") > 0, cfg!(compiles));
}

#[test]
fn a_trap_shows_the_calls_that_led_to_it() {
    for mode in MODES {
        let run = Scratch::new().run(&format!("{mode} --invoke hot-trap endings.wat"));
        let (message, backtrace) = run.fails(TRAPPED, &[]).stderr.split_once('\n').unwrap();
        assert!(message.contains("unreachable"), "{run:?}");
        assert!(backtrace.find("crash").unwrap() < backtrace.find("hot_loop").unwrap(), "{run:?}");
    }
}

#[test]
fn endless_recursion_is_a_trap_with_a_short_message() {
    for mode in MODES {
        let run = Scratch::new().run(&format!("{mode} --invoke recurse endings.wat"));
        assert_eq!(run.fails(TRAPPED, &["call stack exhausted"]).stdout, "before");
        assert!(run.stderr.lines().count() < 200);
    }
}

#[test]
fn a_bad_pointer_is_a_trap_that_names_the_call() {
    Scratch::new().run("--invoke bad-pointer endings.wat").fails(TRAPPED, &["fd_write", "0x10000", "out of bounds"]);
}

#[test]
fn a_start_function_can_exit_or_trap() {
    let exits = r#"(module (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
                     (func $main (call $exit (i32.const 9))) (start $main))"#;
    let scratch = Scratch::new().with("exits.wat", exits).with("traps.wat", "(module (func unreachable) (start 0))");
    scratch.run("exits.wat").exits(9, "");
    scratch.run("traps.wat").fails(TRAPPED, &["unreachable"]);
}

#[test]
fn only_a_trap_leaves_a_core_dump() {
    let scratch = Scratch::new();
    scratch.run("--coredump core --invoke exit endings.wat 3").exits(3, "before");
    assert!(!scratch.path("core").exists());
    let run = scratch.run("--coredump core --invoke bad-pointer endings.wat");
    assert_eq!(run.fails(TRAPPED, &[]).stderr, scratch.run("--invoke bad-pointer endings.wat").stderr);
    let dump = std::fs::read(scratch.path("core")).unwrap();
    assert!(dump.starts_with(b"\0asm") && dump.windows(9).any(|name| name == b"corestack"));
}
