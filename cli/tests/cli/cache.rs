//! The cache, from one process to the next: what it saves, and that no fault in it changes a result.

mod cut_off;
mod faults;
mod images;
mod secrets;

use crate::support::Scratch;
use rustix::pty;
use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;
use std::process::Stdio;

/// Enough iterations to make `sum` and its callee hot.
const HOT: u32 = 30_000;
/// Enough code for a file to be read in parts.
const LARGE: usize = 300_000;

/// `sum(n, d)` adds up `i % d + addend` for each `i` below `n`. Two more functions never run.
fn program(addend: u8, padding: usize) -> Vec<u8> {
    let text = format!(
        r#"(module
          (func $remainder (param i32 i32) (result i32) (i32.rem_u (local.get 0) (local.get 1)))
          (func {})
          (func (export "sum") (param $n i32) (param $d i32) (result i32) (local $i i32) (local $sum i32)
            (loop $next
              (local.set $sum (i32.add (local.get $sum) (call $remainder (local.get $i) (local.get $d))))
              (local.set $sum (i32.add (local.get $sum) (i32.const {addend})))
              (br_if $next (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))
            (local.get $sum))
          (func (export "fail") unreachable))"#,
        "nop ".repeat(padding)
    );
    wat::parse_str(text).unwrap()
}

fn sum(n: u32, divisor: u32, addend: u32) -> String {
    format!("{}\n", (0..n).map(|i| i % divisor + addend).sum::<u32>())
}

#[derive(Debug, Default, PartialEq)]
struct Counts {
    cached: u64,
    compilations: u64,
    deopts: u64,
}

impl Scratch {
    fn with_program(padding: usize) -> Self {
        Self::new().with("m.wasm", program(1, padding))
    }

    #[track_caller]
    fn counts(&self, line: &str, stdout: &str) -> Counts {
        self.run(&format!("--blocking-compile --stats stats.json {line}")).prints(stdout);
        let [cached, compilations, deopts] = ["cached_functions", "compilations", "deopts"].map(|name| self.stat(name));
        Counts { cached, compilations, deopts }
    }

    #[track_caller]
    fn sum(&self, options: &str, n: u32, divisor: u32) -> Counts {
        self.counts(&format!("{options} --invoke sum m.wasm {n} {divisor}"), &sum(n, divisor, 1))
    }

    /// Repeats a job until it starts on cached code and loses no bet.
    #[track_caller]
    fn settle(&self, n: u32, divisor: u32) {
        let is_settled = |counts: Counts| counts.cached > 0 && counts.deopts == 0;
        assert!((0..60).any(|_| is_settled(self.sum("", n, divisor))));
    }

    fn entries(&self) -> Vec<PathBuf> {
        let listing = fs::read_dir(self.path("cache")).into_iter().flatten();
        listing.map(|entry| entry.unwrap().path()).collect()
    }

    #[track_caller]
    fn entry(&self) -> PathBuf {
        let [entry] = self.entries().try_into().unwrap();
        entry
    }
}

#[test]
fn a_second_run_uses_the_code_of_the_first() {
    for padding in [0, LARGE] {
        let scratch = Scratch::with_program(padding);
        let first = scratch.sum("", HOT, 7);
        assert!(first.compilations > 0 && first.cached == 0, "{first:?}");
        assert!(scratch.sum("", HOT, 7).cached > 0);
        scratch.settle(HOT, 7);
    }
}

#[test]
fn a_short_job_that_is_run_often_becomes_compiled() {
    let scratch = Scratch::with_program(0);
    assert_eq!(scratch.sum("", 120, 7), Counts::default());
    scratch.settle(120, 7);
}

#[test]
fn cached_code_traps_with_a_backtrace() {
    let scratch = Scratch::with_program(0);
    let expected = scratch.run("--no-cache --invoke sum m.wasm 5 0").stderr;
    scratch.run("compile m.wasm").prints("");
    let run = scratch.run("--stats stats.json --invoke sum m.wasm 5 0");
    assert_eq!(run.fails(crate::support::TRAPPED, &["divide by zero", "remainder"]).stderr, expected);
    assert_eq!(scratch.stat("cached_functions"), 2);
}

#[test]
fn compile_fills_in_what_is_missing_and_a_run_loads_what_it_calls() {
    let scratch = Scratch::with_program(0);
    for compilations in [4, 0] {
        scratch.run("compile --stats stats.json m.wasm").prints("");
        assert_eq!(scratch.stat("compilations"), compilations);
    }
    assert_eq!(scratch.sum("", HOT, 7), Counts { cached: 2, ..Counts::default() });
    scratch.run("compile --fuel 1 m.wasm").prints("");
    assert_eq!(scratch.sum("--fuel 100000000", HOT, 7), Counts { cached: 2, ..Counts::default() });
}

#[test]
fn no_cache_and_wast_leave_the_cache_alone() {
    let scratch = Scratch::with_program(0).with("m.wast", "(module (func))");
    scratch.sum("--no-cache", HOT, 7);
    assert_eq!(scratch.run("wast m.wast").status, Some(0));
    assert!(!scratch.path("cache").exists());
    scratch.sum("", HOT, 7);
    assert_eq!(scratch.sum("--no-cache", HOT, 7).cached, 0);
}

#[test]
fn the_cache_is_in_the_users_cache_directory_unless_it_is_moved() {
    let scratch = Scratch::new();
    scratch.run("cache dir").prints(&format!("{}\n", scratch.path("cache").display()));
    for (base, expected) in [("", "/home/a/.cache/wager\n"), ("/elsewhere", "/elsewhere/wager\n")] {
        let mut command = scratch.command("cache dir");
        command.env_remove("WAGER_CACHE_DIR").env("HOME", "/home/a").env("XDG_CACHE_HOME", base);
        assert_eq!(command.output().unwrap().stdout, expected.as_bytes());
    }
}

#[test]
fn clear_removes_entries_and_nothing_else() {
    let scratch = Scratch::with_program(0);
    scratch.run("cache clear").prints("");
    scratch.sum("", HOT, 7);
    let scratch = scratch.with("cache/notes.wager", "");
    scratch.run("cache clear").prints("");
    assert_eq!(scratch.entries(), [scratch.path("cache/notes.wager")]);
}

#[test]
fn the_least_recently_used_entry_goes_first() {
    let scratch = Scratch::new();
    let run = |addend: u8, limit: u64| {
        fs::write(scratch.path("m.wasm"), program(addend, 0)).unwrap();
        let mut command = scratch.command("--tier compiler --invoke sum m.wasm 5 7");
        assert!(command.env("WAGER_CACHE_SIZE", limit.to_string()).output().unwrap().status.success());
    };
    run(1, 1 << 20);
    let first = scratch.entry();
    run(2, 1 << 20);
    let second = scratch.entries().into_iter().find(|entry| *entry != first).unwrap();
    for (entry, seconds) in [(&first, 1), (&second, 2)] {
        let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(seconds);
        fs::File::open(entry).unwrap().set_modified(time).unwrap();
    }
    run(1, 1 << 20);
    run(3, fs::metadata(&first).unwrap().len() * 5 / 2);
    assert_eq!((first.exists(), second.exists(), scratch.entries().len()), (true, false, 2));
}

#[test]
fn compiling_shows_its_progress_only_on_a_terminal() {
    let scratch = Scratch::with_program(0);
    let controller =
        pty::openpt(pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY | pty::OpenptFlags::CLOEXEC).unwrap();
    pty::unlockpt(&controller).unwrap();
    let terminal = pty::ioctl_tiocgptpeer(&controller, pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY).unwrap();
    assert!(scratch.command("compile m.wasm").stderr(terminal).status().unwrap().success());
    let shown = BufReader::new(fs::File::from(controller)).lines().next().unwrap().unwrap();
    assert!(shown.contains(" ] 1/4 functions\r[") && shown.ends_with("=] 4/4 functions"), "{shown:?}");
    scratch.run("compile --tier compiler m.wasm").prints("");
}

#[test]
fn exit_does_not_wait_for_a_compile() {
    let text = format!(
        r#"(module (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
             (memory (export "memory") 1) (data (i32.const 0) "\10\00\00\00\01")
             (func $large (param i32) (br_if 0 (local.get 0)) {})
             (func (export "_start") (local $i i32)
               (loop (call $large (i32.const 1))
                 (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 1000000))))
               (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8)))))"#,
        "(i32.store (local.get 0) (local.get 0))".repeat(2000)
    );
    let scratch = Scratch::new().with("m.wat", text);
    let mut command = scratch.command("--speculate none --compile-only 1 --dump graph m.wat");
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    // The compile has begun, and can never end: the rest of its dump is more than the pipe holds.
    let mut dump = child.stderr.take().unwrap();
    dump.read_exact(&mut [0]).unwrap();
    assert!(child.wait().unwrap().success());
    let rest = std::io::read_to_string(dump).unwrap();
    assert!(rest.len() > 10_000 && !rest.contains("== "), "{}", rest.len());
}
