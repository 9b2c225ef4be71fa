//! Bets that a branch is never taken.

use super::*;

fn module(body: &str) -> String {
    format!(
        r#"(module (func $run (export "run") (param $x i32) (result i32) {body} (i32.xor (local.get $x) (i32.const 1))))"#
    )
}

const IF: &str = "(if (i32.gt_u (local.get $x) (i32.const 100))
                    (then (local.set $x (i32.mul (local.get $x) (i32.const 3))))
                    (else (local.set $x (i32.add (local.get $x) (i32.const 5)))))";

const BR_IF: &str = "(block (br_if 0 (i32.gt_u (local.get $x) (i32.const 100)))
                       (local.set $x (i32.mul (local.get $x) (i32.const 3))))";

#[test]
fn either_way_of_a_branch() -> Result<()> {
    for body in [IF, BR_IF] {
        for (usual, odd) in [([1, 2], 200), ([200, 300], 1)] {
            let mut trial = Trial::new(&module(body))?;
            let [before, after] = trial.lose_bet(SiteKind::Branch, "unseen branch", &ints(&usual), Val::I32(odd))?;
            assert_eq!(before.state, State::Constant);
            assert_eq!((after.state, seen(&after)), (State::Generic, vec!["not taken", "taken"]));
        }
    }
    Ok(())
}

#[test]
fn a_case_of_a_table() -> Result<()> {
    let body = "(block (block (block (block (br_table 0 1 2 3 (local.get $x)))
                  (local.set $x (i32.add (local.get $x) (i32.const 10))))
                  (local.set $x (i32.add (local.get $x) (i32.const 200))))
                  (local.set $x (i32.add (local.get $x) (i32.const 3000))))";
    for (odd, shown) in [(2, "case 2"), (-1, "default")] {
        let (mut trial, usual) = (Trial::new(&module(body))?, ints(&[1, 1, 1, 0]));
        let [before, after] = trial.lose_bet(SiteKind::BranchTable, "unseen branch", &usual, Val::I32(odd))?;
        assert_eq!(before.outcomes[0].value, "case 1");
        assert!((before.outcomes[0].probability - 0.75).abs() < 0.02, "{before:?}");
        assert_eq!((seen(&before), seen(&after)), (vec!["case 0", "case 1"], vec!["case 0", "case 1", shown]));
    }
    Ok(())
}

#[test]
fn nothing_is_left_out_unless_that_is_allowed() -> Result<()> {
    let mut trial = Trial::with(Config::new().speculate([Speculation::Values]), &module(IF))?;
    trial.until_compiled("run", &ints(&[1, 2]))?;
    trial.assert_no_deopt(&ints(&[200]))
}

#[test]
fn a_large_enclosing_loop_is_left_to_the_interpreter_until_that_costs_too_much() -> Result<()> {
    const FILLER: u32 = 2000;
    let filler = "(global.set $filled (i32.add (global.get $filled) (i32.const 1)))".repeat(FILLER as usize);
    let text = format!(
        r#"(module (global $filled (mut i32) (i32.const 0))
          (func (export "run") (param $rounds i32) (param $inner i32) (result i32) (local $sum i32)
            (loop $outer
              (loop $spin
                (local.set $sum (i32.add (local.get $sum) (i32.const 1)))
                (br_if $spin (i32.gt_s (local.tee $inner (i32.sub (local.get $inner) (i32.const 1))) (i32.const 0))))
              {filler}
              (local.set $inner (i32.const 2000))
              (br_if $outer (local.tee $rounds (i32.sub (local.get $rounds) (i32.const 1)))))
            (i32.add (local.get $sum) (global.get $filled))))"#
    );
    let engine = wager::Engine::new(wager::Config::new().blocking_compile(true))?;
    let mut store = wager::Store::new(&engine, ());
    let instance = wager::Instance::new(&mut store, &wager::Module::new(&engine, text)?, &[])?;
    let run = instance.get_typed_func::<(u32, u32), u32>(&mut store, "run")?;
    assert_eq!(run.call(&mut store, (3000, 1_000_000))?, 1_000_000 + 2999 * 2000 + 3000 * FILLER);
    let stats = engine.stats();
    assert!(stats.osr_entries > 0 && (1..2999).contains(&stats.deopts), "{stats:?}");
    // Only the end of the outer loop can still be a surprise.
    run.call(&mut store, (3000, 2000))?;
    assert!(engine.stats().deopts <= stats.deopts + 1, "{:?}", engine.stats());
    Ok(())
}

#[test]
fn a_function_that_is_expensive_to_recompile_leaves_out_only_large_regions() -> Result<()> {
    let work = "(local.set $x (i32.rotl (local.get $x) (local.get $x)))".repeat(7000);
    let body = format!(
        "(if (i32.eq (local.get $x) (i32.const 1)) (then (local.set $x (i32.const 77))))
         (if (i32.eq (local.get $x) (i32.const 2)) (then {work}))
         {work}"
    );
    // At the usual thresholds, so large a function takes long to get hot.
    let mut trial = Trial::with(Config::new().stress([Stress::TierUp]), &module(&body))?;
    trial.until_compiled("run", &ints(&[5]))?;
    trial.assert_no_deopt(&ints(&[1]))?;
    trial.repeat(&ints(&[2]), |_, round| round == 0)?;
    assert_eq!(trial.stats().deopts, 1);
    trial.until_compiled("run", &ints(&[2]))?;
    trial.assert_no_deopt(&ints(&[2]))
}
