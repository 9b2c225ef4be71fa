//! More live values than registers, across calls, rare paths and exits.

use super::*;

const TYPES: [&str; 4] = ["i32", "i64", "f32", "f64"];

fn each(count: usize, text: impl Fn(usize, &str) -> String) -> String {
    (0..count).map(|local| text(local, TYPES[local % TYPES.len()])).collect()
}

/// Each local takes in another of its type at every iteration. An argument of 1 takes a path that makes a call.
fn module(count: usize) -> String {
    let locals = each(count, |local, ty| format!("(local ${local} {ty})"));
    let start = each(count, |local, ty| format!("(local.set ${local} ({ty}.const {local}))"));
    let step = each(count, |local, ty| {
        format!("(local.set ${local} ({ty}.sub (local.get ${}) (local.get ${local})))", (local + TYPES.len()) % count)
    });
    let (types, all) = (each(count, |_, ty| format!("{ty} ")), each(count, |local, _| format!("(local.get ${local})")));
    format!(
        r#"(module
          (memory 1)
          (func $run (export "run") (param $calls i32) (result {types}) (local $turn i32) {locals}
            {start}
            (loop $next
              (if (i32.and (local.get $calls) (local.get $turn))
                (then (memory.fill (i32.const 0) (local.get $0) (i32.mul (local.get $turn) (i32.const 500)))))
              {step}
              (br_if $next (i32.lt_u (local.tee $turn (i32.add (local.get $turn) (i32.const 1))) (i32.const 20))))
            {all}))"#
    )
}

#[test]
fn spilled_values_survive_an_exit_and_a_call() -> Result<()> {
    for count in [8, 28, 80] {
        let mut trial = Trial::new(&module(count))?;
        trial.until_compiled("run", &ints(&[0]))?;
        trial.assert_no_deopt(&ints(&[0]))?;
        trial.until_compiled("run", &ints(&[0, 1]))?;
        assert!(trial.stats().deopts > 0);
        trial.assert_no_deopt(&ints(&[0, 1]))?;
    }
    Ok(())
}

/// A machine with more states than the spiller keeps registers for. Each goes straight back to the loop, or out of it.
#[test]
fn values_survive_a_very_wide_switch_and_its_joins() -> Result<()> {
    let states = 2 * wager_compiler::limits::MAX_HOLDING_EDGES;
    let labels = each(states, |state, _| format!("{state} "));
    let cases = each(states, |state, _| {
        format!(
            "end
             (local.set $sum (i32.xor (i32.mul (local.get $sum) (i32.const 31)) (i32.const {state})))
             (local.set $real (f64.add (local.get $real) (f64.convert_i32_s (local.get $sum))))
             (local.set $state (i32.const {}))
             (br_if $done (i32.eqz (local.tee $steps (i32.sub (local.get $steps) (i32.const 1)))))
             (br $next)\n",
            (state + 7) % states
        )
    });
    let text = format!(
        r#"(module (func $run (export "run") (param $steps i32) (result i32 f64)
          (local $state i32) (local $sum i32) (local $real f64)
          block $done loop $next {} (br_table {labels} (local.get $state)) {cases} end end
          (local.get $sum) (local.get $real)))"#,
        "block ".repeat(states)
    );
    let mut trial = Trial::with(Config::new().tier(Tier::Compiler), &text)?;
    trial.repeat(&ints(&[1, 2, 9, 5000]), |_, round| round == 0)?;
    assert_eq!(trial.stats().compilations, 1);
    Ok(())
}
