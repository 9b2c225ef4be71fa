//! Threads in `wager run` and `wager profile`, where they need no flag.

use super::program;
use crate::support::{MODES, Run, Scratch, TRAPPED, finish};
use std::{fs, io};
use wager::wasi::threads::DEFAULT_MAX_THREADS;

/// With an input that stays open and silent.
fn run_in(scratch: &Scratch, options: &str, main: &str) -> Run {
    fs::write(scratch.path("threads.wat"), program(main)).unwrap();
    let (stdin, _silent) = io::pipe().unwrap();
    finish(scratch.command(&format!("{options} threads.wat")).stdin(stdin).spawn().unwrap()).into()
}

fn run(options: &str, main: &str) -> Run {
    run_in(&Scratch::new(), options, main)
}

#[test]
fn the_first_thread_to_end_the_program_gives_the_status() {
    for mode in MODES {
        run(mode, "(call $start_stuck) (drop (call $print (i32.const 1)))").prints("ok");
        run(mode, "(call $start_stuck) (call $exit)").exits(7, "");
        for stuck in ["spin", "wait", "read"] {
            run(mode, &format!("(call $start_stuck) (call $start (global.get $EXIT)) (call ${stuck})")).exits(7, "");
        }
    }
}

#[test]
fn threads_that_trap_at_once_give_one_report_and_one_core_dump() {
    let scratch = Scratch::new();
    let main = "(loop (drop (call $spawn (global.get $CRASH))) (br 0))";
    run_in(&scratch, "--coredump core --stats stats.json", main).fails(TRAPPED, &["in thread", "unreachable", "crash"]);
    assert!(fs::read(scratch.path("core")).unwrap().starts_with(b"\0asm") && scratch.path("stats.json").exists());
}

#[test]
fn limits_cover_all_threads() {
    run("--timeout 200ms", "(call $start_stuck) (call $wait)").fails(TRAPPED, &["interrupt"]);
    let count = "(call $start_many (global.get $COUNT) (i32.const 4)) (call $join (i32.const 4))";
    run("--fuel 3000000", count).fails(TRAPPED, &["fuel"]);
    run("--fuel 3300000", count).prints("");
    let grow = "(call $start (global.get $GROW_MEMORY)) (call $join (i32.const 1)) (call $proc_exit (call $sum))";
    run("--max-memory 1MiB", grow).exits(14, "");
    run("--max-memory 1KiB", "").is_refused(&["--max-memory"]);
}

#[test]
fn spawning_fails_beyond_the_stated_number() {
    let main = format!(
        "(call $start_many (global.get $WAIT) (i32.const {DEFAULT_MAX_THREADS}))
         (call $proc_exit (i32.sub (i32.const 0) (call $spawn (global.get $WAIT))))"
    );
    run("", &main).exits(6, "");
}

#[test]
fn a_key_turns_threads_off() {
    run("-S threads=n", "").is_refused(&["thread-spawn"]);
}

#[cfg(compiles)]
#[test]
fn a_thread_tiers_up_and_its_exit_saves_the_cache() {
    let scratch = Scratch::new();
    let main =
        "(call $start (global.get $COUNT)) (call $join (i32.const 1)) (call $start (global.get $EXIT)) (call $wait)";
    for is_cold in [true, false] {
        run_in(&scratch, "--blocking-compile --stats stats.json", main).exits(7, "");
        assert_eq!(scratch.stat("compilations") > 0, is_cold);
    }
}

#[test]
#[cfg_attr(not(native), ignore = "the portable back end takes no samples")]
fn the_profile_has_the_time_of_other_threads() {
    let scratch = Scratch::new();
    let run =
        run_in(&scratch, "profile --timeout 1s --json profile.json", "(call $start (global.get $SPIN)) (call $wait)");
    assert_eq!(run.status, Some(TRAPPED));
    let profile: serde_json::Value = serde_json::from_slice(&fs::read(scratch.path("profile.json")).unwrap()).unwrap();
    let hottest = &profile["functions"][0];
    assert!(hottest["name"] == "spin" && hottest["share"].as_f64().unwrap() > 0.0, "{hottest}");
}
