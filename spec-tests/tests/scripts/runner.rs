//! The runner itself: it accepts what holds, and each kind of assertion can fail.

use std::fs;
use wager::{Config, Engine, Tier};
use wager_spec_tests::{Summary, run_paths, run_text};

const MODULE: &str = r#"(module $m
  (type $pair (struct (field i32)))
  (type $bytes (array i8))
  (tag $oops)
  (global (export "seven") i32 (i32.const 7))
  (func (export "i32") (param i32) (result i32) (local.get 0))
  (func (export "i64") (param i64) (result i64) (local.get 0))
  (func (export "f32") (param f32) (result f32) (local.get 0))
  (func (export "f64") (param f64) (result f64) (local.get 0))
  (func (export "v128") (param v128) (result v128) (local.get 0))
  (func (export "extern") (param externref) (result externref) (local.get 0))
  (func (export "any") (param anyref) (result anyref) (local.get 0))
  (func $func (export "func") (result funcref) (ref.func $func))
  (func (export "struct") (result anyref) (struct.new_default $pair))
  (func (export "array") (result anyref) (array.new_fixed $bytes 0))
  (func (export "i31") (result anyref) (ref.i31 (i32.const 1)))
  (func (export "nothing"))
  (func (export "unreachable") (unreachable))
  (func (export "throw") (throw $oops))
  (func $recurse (export "recurse") (call $recurse)))"#;

fn engine() -> Engine {
    Engine::new(Config::new().tier(Tier::Interpreter)).unwrap()
}

fn run(text: &str) -> (Summary, String) {
    let mut report = Vec::new();
    let summary = run_text(&engine(), "test.wast", text, &mut report);
    (summary, String::from_utf8(report).unwrap())
}

#[track_caller]
pub fn holds(directive: &str) {
    assert_eq!(
        run(&format!("{MODULE}\n{directive}")),
        (Summary { passed: 1, failed: 0 }, String::new()),
        "{directive}"
    );
}

#[track_caller]
pub fn fails(directive: &str, message: &str) {
    let (summary, report) = run(&format!("{MODULE}\n{directive}"));
    assert_eq!(summary, Summary { passed: 0, failed: 1 }, "{directive}\n{report}");
    assert!(report.contains(message), "{directive}\n{report}");
}

/// Passes `argument` through the identity function of its type, and matches the result against both patterns.
#[track_caller]
fn tells_apart(export: &str, argument: &str, right: &str, wrong: &str) {
    holds(&format!(r#"(assert_return (invoke "{export}" {argument}) {right})"#));
    fails(&format!(r#"(assert_return (invoke "{export}" {argument}) {wrong})"#), &format!("expected {wrong}, got "));
}

#[test]
fn numbers_are_compared_by_type_and_bits() {
    tells_apart("i32", "(i32.const 1)", "(i32.const 1)", "(i32.const 2)");
    tells_apart("i32", "(i32.const 1)", "(i32.const 1)", "(i64.const 1)");
    tells_apart("i64", "(i64.const 1)", "(i64.const 1)", "(i64.const 4294967297)");
    tells_apart("f32", "(f32.const -0)", "(f32.const -0)", "(f32.const 0.0)");
    tells_apart("f64", "(f64.const nan:0x1)", "(f64.const nan:0x1)", "(f64.const nan:0x2)");
    let vector = "(v128.const i64x2 1 0)";
    tells_apart("v128", vector, vector, "(v128.const i32x4 0x00000001 0x00000000 0x00000000 0x80000000)");
    holds(r#"(assert_return (get "seven") (i32.const 7))"#);
    fails(r#"(assert_return (get $m "seven") (i32.const 8))"#, "expected (i32.const 8), got (i32.const 7)");
}

#[test]
fn nan_patterns_admit_only_their_class() {
    tells_apart("f32", "(f32.const -nan)", "(f32.const nan:canonical)", "(f32.const inf)");
    tells_apart("f32", "(f32.const nan:0x400001)", "(f32.const nan:arithmetic)", "(f32.const nan:canonical)");
    tells_apart("f32", "(f32.const nan:0x1)", "(f32.const nan:0x1)", "(f32.const nan:arithmetic)");
    tells_apart("f64", "(f64.const nan:0x8000000000001)", "(f64.const nan:arithmetic)", "(f64.const nan:canonical)");
    tells_apart("f64", "(f64.const inf)", "(f64.const inf)", "(f64.const nan:arithmetic)");
    tells_apart(
        "v128",
        "(v128.const f32x4 nan 1 2 nan:0x400001)",
        "(v128.const f32x4 nan:canonical 1 2 nan:arithmetic)",
        "(v128.const f32x4 nan:canonical 1.0 2.0 nan:canonical)",
    );
}

#[test]
fn references_are_told_apart() {
    tells_apart("extern", "(ref.extern 1)", "(ref.extern 1)", "(ref.extern 2)");
    tells_apart("extern", "(ref.extern 1)", "(ref.extern)", "(ref.null)");
    tells_apart("extern", "(ref.null extern)", "(ref.null noextern)", "(ref.null func)");
    tells_apart("extern", "(ref.null extern)", "(ref.null)", "(ref.extern)");
    tells_apart("any", "(ref.host 1)", "(ref.host 1)", "(ref.host 2)");
    tells_apart("any", "(ref.host 1)", "(ref.any)", "(ref.eq)");
    tells_apart("func", "", "(ref.func)", "(ref.extern)");
    tells_apart("struct", "", "(ref.struct)", "(ref.array)");
    tells_apart("array", "", "(ref.array)", "(ref.i31)");
    tells_apart("i31", "", "(ref.i31)", "(ref.struct)");
    tells_apart("i31", "", "(ref.eq)", "(ref.null any)");
}

#[test]
fn either_needs_one_match_and_the_result_count_must_agree() {
    tells_apart("i32", "(i32.const 2)", "(either (i32.const 1) (i32.const 2))", "(either (i32.const 1) (i32.const 3))");
    fails(r#"(assert_return (invoke "i32" (i32.const 1)))"#, "expected no results, got (i32.const 1)");
    fails(r#"(assert_return (invoke "nothing") (i32.const 1))"#, "expected (i32.const 1), got no results");
    fails(r#"(assert_return (invoke "unreachable"))"#, r#"got the trap "unreachable""#);
}

#[test]
fn traps_exhaustion_and_exceptions_are_told_apart() {
    holds(r#"(assert_trap (invoke "unreachable") "unreachable")"#);
    holds(r#"(assert_trap (module (func $f (unreachable)) (start $f)) "unreachable")"#);
    holds(r#"(assert_exhaustion (invoke "recurse") "call stack exhausted")"#);
    holds(r#"(assert_exception (invoke "throw"))"#);
    fails(r#"(assert_trap (invoke "unreachable") "integer overflow")"#, r#"got the trap "unreachable""#);
    fails(r#"(assert_trap (invoke "nothing") "unreachable")"#, "got no results");
    fails(r#"(assert_trap (invoke "throw") "unreachable")"#, "got an uncaught exception");
    fails(r#"(assert_trap (invoke "absent") "unreachable")"#, r#"there is no export "absent""#);
    fails(r#"(assert_exhaustion (invoke "unreachable") "call stack exhausted")"#, r#"got the trap "unreachable""#);
    fails(r#"(assert_exception (invoke "unreachable"))"#, "expected an uncaught exception");
}

#[test]
fn modules_must_fail_at_the_stage_that_is_expected() {
    holds(r#"(assert_malformed (module binary "\00asm") "unexpected end")"#);
    holds(r#"(assert_malformed (module binary "(module)") "magic header not detected")"#);
    holds(r#"(assert_malformed (module quote "(func") "unexpected token")"#);
    holds(r#"(assert_invalid (module (func (result i32))) "type mismatch")"#);
    holds(r#"(assert_unlinkable (module (import "spectest" "print" (memory 1))) "incompatible import type")"#);
    fails(r#"(assert_malformed (module quote "(func)") "unexpected token")"#, "got a valid module");
    fails(r#"(assert_invalid (module (func)) "type mismatch")"#, "got a valid module");
    fails(r#"(assert_unlinkable (module) "unknown import")"#, "got an instance");
    fails(r#"(assert_unlinkable (module (func (result i32))) "unknown import")"#, "got a refused module");
    fails(r#"(assert_unlinkable (module (func $f (unreachable)) (start $f)) "unknown import")"#, "got the trap");
}

#[test]
fn what_cannot_be_run_is_a_failure() {
    fails("(module (func (result i32)))", "the module was refused");
    fails(r#"(module (import "nowhere" "f" (func)))"#, "the module was not instantiated");
    fails("(module instance $i $absent)", "there is no module $absent");
    fails(r#"(register "name" $absent)"#, "there is no instance $absent");
    fails(r#"(invoke "unreachable")"#, "unreachable");
    fails(r#"(invoke "seven")"#, "is not a function");
    fails(r#"(assert_return (invoke "func") (ref.func 7))"#, "cannot tell which function");
    fails(r#"(assert_suspension (invoke "nothing") "unhandled")"#, "cannot run assert_suspension");
    fails("(wait $absent)", "no thread $absent");
    fails("(assert_anything)", "cannot parse the script");
}

#[test]
fn a_failed_module_hides_the_one_before_it() {
    let calls = r#"(assert_return (invoke "nothing")) (assert_return (invoke $m "nothing"))"#;
    let (summary, _) = run(&format!("{MODULE} (module $m (func (result i32))) {calls}"));
    assert_eq!(summary, Summary { passed: 0, failed: 3 });
}

#[test]
fn instances_of_one_definition_have_their_own_state() {
    let (summary, report) = run(r#"
        (module definition $counter
          (global $n (export "n") (mut i32) (i32.const 0))
          (func (export "set") (global.set $n (i32.const 1))))
        (module instance $a $counter)
        (module instance $b $counter)
        (invoke $a "set")
        (assert_return (get $a "n") (i32.const 1))
        (assert_return (get $b "n") (i32.const 0))"#);
    assert_eq!(summary, Summary { passed: 2, failed: 0 }, "{report}");
}

#[test]
fn threads_share_memory_and_their_failures_count() {
    let (summary, report) = run(r#"
        (module $shared
          (memory (export "memory") 1 1 shared)
          (func (export "load") (result i32) (i32.atomic.load (i32.const 0))))
        (thread $writer (shared (module $shared))
          (register "shared" $shared)
          (module
            (import "shared" "memory" (memory 1 1 shared))
            (func (export "store") (i32.atomic.store (i32.const 0) (i32.const 42))))
          (assert_return (invoke "store")))
        (thread $never_awaited (invoke "load"))
        (wait $writer)
        (assert_return (invoke $shared "load") (i32.const 42))"#);
    assert_eq!(summary, Summary { passed: 2, failed: 1 });
    assert_eq!(report, "test.wast:11:33: there is no current instance\n");
}

#[test]
fn crlf_and_a_byte_order_mark_change_nothing() {
    let script = format!(";; comment\n{MODULE}\n  (assert_return (get \"seven\") (i32.const 8))\n");
    let plain = run(&script);
    assert_eq!(plain.1, "test.wast:22:4: expected (i32.const 8), got (i32.const 7)\n");
    assert_eq!(run(&format!("\u{feff}{}", script.replace('\n', "\r\n"))), plain);
}

#[test]
fn a_directory_means_its_own_scripts() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(name);
    let passing = r#"(assert_invalid (module (func (result i32))) "type mismatch")"#;
    fs::create_dir(path("inner")).unwrap();
    fs::create_dir(path("empty")).unwrap();
    for name in ["a.wast", "b.wast", "notes.txt", "inner/c.wast"] {
        fs::write(path(name), passing).unwrap();
    }
    let mut report = Vec::new();
    let summary = run_paths(&engine(), &[path(""), path("absent.wast"), path("empty")], &mut report);
    assert_eq!(summary.to_string(), "2 passed, 2 failed");
    let report = String::from_utf8(report).unwrap();
    assert!(report.contains("absent.wast: ") && report.contains("empty: the directory has no .wast files"), "{report}");
}
