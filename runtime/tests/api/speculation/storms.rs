//! A program that never stops surprising the compiler still ends in compiled code.

use super::*;

const STAGES: i32 = 12;

/// Each stage has a divisor, a call target and a branch. `set` changes one more of them with each phase.
fn module() -> String {
    let each = |part: &dyn Fn(i32) -> String| (0..STAGES).map(part).collect::<String>();
    let globals =
        each(&|n| ["divisor", "target", "flag"].map(|g| format!("(global ${g}{n} (mut i32) (i32.const 0))")).concat());
    let changes = each(&|n| {
        let [a, b, c] = [0, 1, 2].map(|part| format!("(i32.gt_u (local.get 0) (i32.const {}))", 3 * n + part));
        format!(
            "(global.set $divisor{n} (select (i32.add (local.get 0) (i32.const 2)) (i32.const 1000) {a}))
             (global.set $target{n} (select (i32.rem_u (local.get 0) (i32.const 6)) (i32.const 6) {b}))
             (global.set $flag{n} {c})"
        )
    });
    let stages = each(&|n| {
        format!(
            "(local.set $x (i32.add (local.get $x) (i32.rem_u (local.get $x) (global.get $divisor{n}))))
             (local.set $x (call_indirect (param i32) (result i32) (local.get $x) (global.get $target{n})))
             (if (global.get $flag{n}) (then (local.set $x (i32.rotl (local.get $x) (i32.const 5)))))"
        )
    });
    let target = |n| format!("(func $f{n} (param i32) (result i32) (i32.xor (local.get 0) (i32.const {n}1)))");
    let targets: String = (0..7).map(target).collect();
    format!(
        r#"(module {globals} {targets}
          (table funcref (elem $f0 $f1 $f2 $f3 $f4 $f5 $f6))
          (func (export "set") (param i32) {changes})
          (func $run (export "run") (param $x i32) (result i32) {stages} (local.get $x)))"#
    )
}

#[test]
fn recompiling_ends_in_compiled_code() -> Result<()> {
    const MAX_COMPILES: u32 = 10;
    let phases: Vec<_> = (0..=3 * STAGES + 6).map(Val::I32).collect();
    let mut trial = Trial::new(&module())?;
    trial.until_compiled("run", &phases[..1])?;
    for arguments in phases.chunks(1).chain([&phases[..]]) {
        let mut deopts = None;
        trial.repeat(arguments, |trial, _| deopts.replace(trial.stats().deopts) != Some(trial.stats().deopts))?;
    }
    let generation = trial.code("run").unwrap().generation;
    assert!((2..MAX_COMPILES).contains(&generation), "{generation}");

    let interpreted = |trial: &Trial| {
        let run = trial.guest.module.profile().functions.into_iter().find(|found| found.symbol.name == "run").unwrap();
        (run.calls, run.sites.iter().map(|site| site.runs).sum::<u64>())
    };
    let before = interpreted(&trial);
    trial.assert_no_deopt(&phases)?;
    assert_eq!((interpreted(&trial), trial.code("run").unwrap().generation), (before, generation));
    Ok(())
}
