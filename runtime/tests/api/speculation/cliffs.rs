//! Shapes of program that a simple tiering policy would leave in the interpreter.

use super::*;

/// Adds 8,000 instructions' work to the local `$x`, behind a branch that is never taken.
fn long_way() -> String {
    let step = "(local.set $x (i32.rotl (i32.add (local.get $x) (i32.const 9)) (i32.const 3)))";
    format!("(block (br_if 0 (i32.eq (local.get 0) (i32.const -1))) {})", step.repeat(4000))
}

/// By the estimate that a counter starts with, the long way would take ten times as many runs to get hot.
const LONG_RUNS: i32 = 3000;

#[test]
fn a_long_function_is_compiled_for_the_work_that_it_does() -> Result<()> {
    let text =
        format!("(module (func $run (export \"run\") (param $x i32) (result i32) {} (local.get $x)))", long_way());
    for (argument, is_compiled) in [(1, true), (-1, false)] {
        let mut trial = Trial::new(&text)?;
        trial.repeat(&ints(&[argument]), |_, round| round < LONG_RUNS as usize)?;
        assert_eq!(trial.code("run").is_some(), is_compiled);
    }
    Ok(())
}

#[test]
fn a_long_loop_is_compiled_for_the_work_that_it_does() -> Result<()> {
    let mut trial = Trial::new(&format!(
        r#"(module (func (export "run") (param $n i32) (result i32) (local $x i32)
          (loop {} (br_if 0 (local.tee $n (i32.sub (local.get $n) (i32.const 1))))) (local.get $x)))"#,
        long_way()
    ))?;
    trial.repeat(&ints(&[LONG_RUNS]), |_, round| round == 0)?;
    assert_eq!(trial.stats().osr_entries, 1);
    Ok(())
}

#[test]
fn loops_in_sequence_come_to_share_one_unit() -> Result<()> {
    const LOOPS: usize = 100;
    let one = "(local.set $i (local.get $n))
      (loop (local.set $x (i32.add (i32.rotl (local.get $x) (i32.const 1)) (local.get $i)))
        (br_if 0 (local.tee $i (i32.sub (local.get $i) (i32.const 1)))))";
    let text = format!(
        r#"(module (func (export "run") (param $n i32) (result i32) (local $i i32) (local $x i32) {} (local.get $x)))"#,
        one.repeat(LOOPS)
    );
    let argument = Val::I32(100_000);
    let expected = Guest::new(Config::new().tier(Tier::Interpreter), &text)?.call(argument)?;
    let mut guest = Guest::new(Config::new().blocking_compile(true), &text)?;
    assert_eq!(guest.call(argument)?, expected);
    let stats = guest.store.engine().stats();
    assert_eq!((stats.compilations, stats.osr_entries, stats.deopts), (4, 4, 3));
    Ok(())
}

#[test]
fn hot_work_beneath_a_recursion_across_tiers_runs_compiled() -> Result<()> {
    let text = r#"(module
      (func $count (param $n i32) (result i32)
        (if (i32.eqz (local.get $n)) (then (return (i32.const 1))))
        (i32.add (call $count (local.tee $n (i32.sub (local.get $n) (i32.const 1)))) (call $count (local.get $n))))
      (func $compiled (param $depth i32) (result i32) (call $run (local.get $depth)))
      (func $run (export "run") (param $depth i32) (result i32)
        (if (i32.eqz (local.get $depth)) (then (return (call $count (i32.const 20)))))
        (call $compiled (i32.sub (local.get $depth) (i32.const 1)))))"#;
    let mut guest = Guest::new(Config::new().blocking_compile(true).compile_only([0..=1]), text)?;
    // It is far past the depth at which crossings have taken half the stack.
    assert_eq!(guest.call(Val::I32(20_000))?, [1 << 20]);
    let functions = guest.module.profile().functions;
    let count = functions.iter().find(|found| found.symbol.name == "count").unwrap();
    assert!(!count.code.is_empty() && count.calls < 10_000, "{} calls were interpreted", count.calls);
    Ok(())
}

#[test]
fn a_large_function_is_compiled_once_for_a_nest_of_loops() -> Result<()> {
    let mut trial = Trial::new(&format!(
        r#"(module (func (export "run") (param $n i32) (result i32) (local $x i32) (local $i i32)
          (loop {0} {0}
            (local.set $i (i32.const 8000))
            (loop (local.set $x (i32.add (local.get $x) (local.get $i)))
              (br_if 0 (local.tee $i (i32.sub (local.get $i) (i32.const 1)))))
            (br_if 0 (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
          (local.get $x)))"#,
        long_way()
    ))?;
    trial.repeat(&ints(&[2000]), |_, round| round == 0)?;
    let stats = trial.stats();
    assert_eq!((stats.compilations, stats.osr_entries, stats.deopts), (1, 1, 0));
    Ok(())
}
