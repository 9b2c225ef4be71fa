//! The command under Valgrind and QEMU's user mode, which translate machine code and keep the translations.
//!
//! Both must be installed, so this runs only when asked for: `cargo test --workspace --test emulators`.
#![cfg(all(compiles, target_arch = "x86_64", target_os = "linux"))]

use std::fs;
use std::process::Command;

const VALGRIND: &[&str] = &["valgrind", "-q", "--tool=none"];
const QEMU: &[&str] = &["qemu-x86_64"];

/// Runs `wager wast` on the scripts, and gives its statistics.
fn run_scripts(emulator: &[&str], options: &str, scripts: &[String]) -> serde_json::Value {
    let directory = tempfile::tempdir().unwrap();
    let mut command = Command::new(emulator[0]);
    command.args(&emulator[1..]).arg(env!("CARGO_BIN_EXE_wager")).current_dir(&directory);
    command.args(["wast", "--stats", "stats.json"]).args(options.split_whitespace());
    for (index, script) in scripts.iter().enumerate() {
        let name = format!("{index}.wast");
        fs::write(directory.path().join(&name), script).unwrap();
        command.arg(name);
    }
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {}: {error}", emulator[0]));
    assert!(output.status.success(), "{emulator:?} {options}: {output:?}");
    let stats: serde_json::Value =
        serde_json::from_slice(&fs::read(directory.path().join("stats.json")).unwrap()).unwrap();
    assert!(stats["compilations"] != 0 && stats["failed_compilations"] == 0, "{emulator:?} {options}: {stats}");
    stats
}

#[test]
fn reused_code_memory_is_fresh() {
    let script = |n| {
        format!(
            r#"(module (func (export "f") (result i32) (i32.const {n}))) (assert_return (invoke "f") (i32.const {n}))"#
        )
    };
    for emulator in [VALGRIND, QEMU] {
        run_scripts(emulator, "--tier compiler", &[1, 2, 3].map(script));
    }
}

/// The callee's first code bets on a branch and loses. A call that was not redirected would lose again every time.
#[test]
fn a_redirected_call_reaches_the_new_code() {
    let padding = "(global.set $g (i32.rotl (global.get $g) (local.get 0)))".repeat(200);
    let script = format!(
        r#"(module (global $g (mut i32) (i32.const 0))
             (func $callee (param i32) (result i32)
               (if (i32.gt_u (local.get 0) (i32.const 10000)) (then {padding} (return (i32.const 2))))
               {padding} (i32.const 1))
             (func (export "run") (result i32) (local $n i32) (local $sum i32)
               (loop (local.set $sum (i32.add (local.get $sum) (call $callee (local.get $n))))
                 (br_if 0 (i32.lt_u (local.tee $n (i32.add (local.get $n) (i32.const 1))) (i32.const 20001))))
               (local.get $sum)))
           (assert_return (invoke "run") (i32.const 30001))"#
    );
    for emulator in [VALGRIND, QEMU] {
        let stats = run_scripts(emulator, "--blocking-compile", std::slice::from_ref(&script));
        assert!((1..1000).contains(&stats["deopts"].as_u64().unwrap()), "{emulator:?}: {stats}");
    }
}

#[test]
fn faults_become_traps() {
    let script = r#"(module (memory 1)
          (func (export "load") (result i32) (i32.load (i32.const -4)))
          (func (export "drop") (param i32) (result i32) (drop (i32.load (local.get 0))) (i32.const 1))
          (func (export "both") (param i32 i32) (result i32)
            (i32.div_s (i32.div_u (i32.const 0x80000000) (local.get 0)) (local.get 1)))
          (func (export "divide") (param i32) (result i32) (i32.div_u (i32.const 1) (local.get 0)))
          (func (export "unreachable") unreachable)
          (func $endless (export "recurse") (call $endless)))
        (assert_trap (invoke "load") "out of bounds memory access")
        (assert_trap (invoke "drop" (i32.const -4)) "out of bounds memory access")
        (assert_trap (invoke "both" (i32.const 0) (i32.const -1)) "integer divide by zero")
        (assert_trap (invoke "both" (i32.const 1) (i32.const -1)) "integer overflow")
        (assert_trap (invoke "divide" (i32.const 0)) "integer divide by zero")
        (assert_trap (invoke "unreachable") "unreachable")
        (assert_exhaustion (invoke "recurse") "call stack exhausted")"#;
    for emulator in [VALGRIND, &["valgrind", "-q", "--tool=memcheck"], QEMU] {
        for options in ["--tier compiler", "--stress tier-up,deopt"] {
            run_scripts(emulator, options, &[script.into()]);
        }
    }
}
