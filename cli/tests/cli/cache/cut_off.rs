//! A compile that takes longer than the whole job.

use crate::support::Scratch;
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

/// `run(n)` calls `$large` n times, and then waits for its input to end.
fn program() -> String {
    format!(
        r#"(module (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
             (memory (export "memory") 1) (data (i32.const 0) "\10\00\00\00\01")
             (func $large (param i32) (br_if 0 (local.get 0)) {})
             (func (export "run") (param $n i32)
               (loop (if (local.get $n) (then
                 (call $large (i32.const 1))
                 (local.set $n (i32.sub (local.get $n) (i32.const 1)))
                 (br 1))))
               (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8)))))"#,
        "(i32.store (local.get 0) (i32.div_u (i32.const 9) (i32.load (local.get 0))))".repeat(10_000),
    )
}

const BEGUN: &str = "<large> is being compiled";
const DONE: &str = "] compile func1 <large>";

/// Lets the guest end once the trace has shown `awaited`, or else once a compile could have begun. Gives all of the trace.
fn run(scratch: &Scratch, calls: u32, awaited: Option<&str>) -> String {
    let line = format!(
        "--timeout 100s --speculate none --compile-only 1 --trace --stats stats.json --invoke run m.wat {calls}"
    );
    let mut child = scratch.command(&line).stdin(Stdio::piped()).spawn().unwrap();
    if awaited.is_none() {
        std::thread::sleep(Duration::from_millis(500));
    }
    let mut input = child.stdin.take().filter(|_| awaited.is_some());
    let mut trace = String::new();
    for line in BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap) {
        drop(input.take_if(|_| awaited.is_some_and(|awaited| line.contains(awaited))));
        trace += &line;
    }
    assert!(child.wait().unwrap().success(), "{trace}");
    trace
}

/// Where the test is held up for as long as the compile takes, that has to be done again.
fn cut_off(scratch: &Scratch, jobs: &[u32]) {
    let is_cut_off = |_| {
        _ = fs::remove_dir_all(scratch.path("cache"));
        jobs.iter().all(|&calls| !run(scratch, calls, Some(BEGUN)).contains(DONE))
    };
    assert!((0..10).any(is_cut_off));
}

/// Enough calls to make `$large` hot, even on one core.
const HOT: u32 = 2_000_000;

#[test]
#[cfg_attr(emulated, ignore = "the compile takes minutes under an emulator")]
fn the_next_run_starts_with_it() {
    let scratch = Scratch::new().with("m.wat", program());
    cut_off(&scratch, &[HOT]);
    // Without a spare core, it waits for a call.
    run(&scratch, (std::thread::available_parallelism().unwrap().get() == 1).into(), Some(DONE));
    run(&scratch, 1, None);
    assert_eq!(scratch.stat("cached_functions"), 1);
}

#[test]
#[cfg_attr(emulated, ignore = "the compile takes minutes under an emulator")]
fn after_another_failure_it_waits_for_a_long_job() {
    let scratch = Scratch::new().with("m.wat", program());
    // A run that is held up before its first call looks long.
    let is_put_off = |_| {
        cut_off(&scratch, &[HOT, 1]);
        !run(&scratch, 1, None).contains(BEGUN)
    };
    assert!((0..10).any(is_put_off));
    run(&scratch, 10 * HOT, Some(DONE));
}
