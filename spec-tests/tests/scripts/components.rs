//! The runner on components: their values and their kinds of trap are told apart.

use crate::runner::{fails, holds};

/// Passes the last definition's function `f` the argument, and gives the assertion on that call.
fn call(component: &str, assertion: &str, argument: &str, outcome: &str) -> String {
    format!(r#"{component} ({assertion} (invoke "f" {argument}) {outcome})"#)
}

/// Its function gives back its argument, which is one core value.
fn identity(ty: &str, core: &str) -> String {
    format!(
        r#"(component
             (type $inner {ty})
             (export $t "t" (type $inner))
             (core module $m (func (export "f") (param {core}) (result {core}) (local.get 0)))
             (core instance $i (instantiate $m))
             (func (export "f") (param "x" $t) (result $t) (canon lift (core func $i "f"))))"#
    )
}

#[test]
fn values_are_told_apart() {
    for (ty, core, argument, right, wrong) in [
        ("u8", "i32", "(u8.const 7)", "(u8.const 7)", "(s8.const 7)"),
        ("char", "i32", r#"(char.const "a")"#, r#"(char.const "a")"#, r#"(char.const "b")"#),
        ("f32", "f32", "(f32.const 0)", "(f32.const 0)", "(f32.const -0.0)"),
        ("f64", "f64", "(f64.const nan:0x1)", "(f64.const nan:canonical)", "(f64.const 1.0)"),
        ("(result)", "i32", "(result.ok)", "(result.ok)", "(result.err)"),
        (r#"(flags "a" "b")"#, "i32", r#"(flags.const "a" "b")"#, r#"(flags.const "b" "a")"#, r#"(flags.const "a")"#),
        (
            r#"(record (field "n" u32))"#,
            "i32",
            r#"(record.const (field "n" u32.const 1))"#,
            r#"(record.const (field "n" u32.const 1))"#,
            r#"(record.const (field "n" u32.const 2))"#,
        ),
    ] {
        let component = identity(ty, core);
        holds(&call(&component, "assert_return", argument, right));
        fails(&call(&component, "assert_return", argument, wrong), &format!("expected {wrong}, got "));
        fails(&call(&component, "assert_return", argument, ""), "expected no results, got ");
    }
}

#[test]
fn kinds_of_trap_are_told_apart() {
    let component = r#"(component
      (type $r (resource (rep i32)))
      (core func $drop (canon resource.drop $r))
      (core module $m
        (import "" "drop" (func $drop (param i32)))
        (func (export "f") (param i32) (result i32)
          (if (i32.eq (local.get 0) (i32.const 12)) (then (call $drop (local.get 0))))
          (local.get 0)))
      (core instance $i (instantiate $m (with "" (instance (export "drop" (func $drop))))))
      (func (export "f") (param "x" u32) (result char) (canon lift (core func $i "f"))))"#;
    let traps = |argument, message: &str| call(component, "assert_trap", argument, &format!("{message:?}"));
    holds(&traps("(u32.const 0xd800)", "invalid `char` bit pattern"));
    fails(&traps("(u32.const 0xd800)", "unaligned pointer"), "got the trap \"invalid `char` bit pattern\"");
    holds(&traps("(u32.const 12)", "unknown handle index 12"));
    fails(&traps("(u32.const 12)", "unknown handle index 1"), "unknown handle index 12");
    fails(&traps("(u32.const 97)", "unreachable"), r#"got (char.const "a")"#);
    // The script's own mistake is no trap, whatever it expects.
    fails(&traps("(u8.const 1)", ""), "bad arguments");
    fails(&traps("(i32.const 1)", ""), "cannot pass a core value");
}

#[test]
fn loading_and_linking_are_checked() {
    holds(r#"(assert_invalid (component (export "f" (func 0))) "unknown function")"#);
    fails(r#"(assert_invalid (component) "unknown function")"#, "to be refused");
    holds(r#"(assert_unlinkable (component (import "f" (func))) "unknown import")"#);
    fails(r#"(assert_unlinkable (component) "unknown import")"#, "got an instance");
    fails(r#"(component $c) (register "c" $c)"#, "has no core exports");
}
