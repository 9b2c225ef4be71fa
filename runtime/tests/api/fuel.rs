//! What operators and instantiation cost in fuel. The expected values are Wasmtime's.

use crate::support::*;
use wager::*;

const PLENTY: u64 = 1 << 40;

fn metered(test: impl Fn(&Engine) -> Result<()>) -> Result<()> {
    in_each_tier_with(|config| config.consume_fuel(true), test)
}

/// The lines of a table of costs, each as its first number and the rest.
fn lines(text: &str) -> impl Iterator<Item = (u64, &str)> {
    text.lines().filter(|line| !line.starts_with('#')).map(split_number)
}

fn split_number(line: &str) -> (u64, &str) {
    let (number, rest) = line.split_once(' ').unwrap();
    (number.parse().unwrap(), rest)
}

fn instantiate_with(module: &Module, fuel: u64) -> Result<(Store<()>, Instance)> {
    let mut store = Store::new(module.engine(), ());
    let mut linker = Linker::new(module.engine());
    linker.func_wrap("", "host", || ())?;
    let table = Table::new(&mut store, TableType::new(RefType::FUNCREF, 9, None), Ref::Func(None))?;
    let memory = Memory::new(&mut store, MemoryType::new(1, None))?;
    linker.define(&store, "", "table", table)?.define(&store, "", "memory", memory)?;
    store.set_fuel(fuel)?;
    let instance = linker.instantiate(&mut store, module)?;
    Ok((store, instance))
}

#[test]
fn operators_cost_what_they_do_in_wasmtime() -> Result<()> {
    metered(|engine| {
        for (cost, body) in lines(include_str!("fuel/operators.txt")) {
            let prelude = include_str!("fuel/prelude.wat");
            let module = Module::new(engine, format!(r#"{prelude} (func (export "run") (param $n i32) {body})"#))?;
            for _ in 0..ROUNDS {
                let run = |fuel| {
                    let (mut store, instance) = instantiate_with(&module, PLENTY)?;
                    store.set_fuel(fuel)?;
                    let outcome = call::<_, ()>(&mut store, instance, "run", 7);
                    store.get_fuel().map(|left| (outcome.map_err(|error| error.downcast::<Trap>().unwrap()), left))
                };
                assert_eq!(run(PLENTY)?, (Ok(()), PLENTY - cost), "{body}");
                assert_eq!(run(cost)?, (Ok(()), 0), "{body}");
                assert_eq!(run(cost - 1)?, (Err(Trap::OutOfFuel), 0), "{body}");
            }
        }
        Ok(())
    })
}

#[test]
fn instantiation_costs_what_it_does_in_wasmtime() -> Result<()> {
    let engine = Engine::new(Config::new().consume_fuel(true))?;
    for (alone, rest) in lines(include_str!("fuel/instantiation.txt")) {
        let (with_start, fields) = split_number(rest);
        for (cost, start) in [(alone, ""), (with_start, "(func $start) (start $start)")] {
            let module = Module::new(&engine, format!("(module {fields} {start})"))?;
            assert_eq!(PLENTY - instantiate_with(&module, PLENTY)?.0.get_fuel()?, cost, "{fields} {start}");
            if cost > 0 {
                assert_traps(instantiate_with(&module, cost - 1), Trap::OutOfFuel);
            }
        }
    }
    Ok(())
}

#[test]
fn a_bulk_operator_that_cannot_be_paid_for_does_nothing() -> Result<()> {
    let text = r#"(module (memory (export "memory") 1024) (memory $wide i64 1) (table (export "table") 0 funcref)
      (func (export "fill") (param i32) (memory.fill (i32.const 0) (i32.const 1) (local.get 0)))
      (func (export "grow") (param i32) (drop (table.grow (ref.null func) (local.get 0))))
      (func (export "wide") (param i64) (memory.fill $wide (i64.const 0) (i32.const 1) (local.get 0))))"#;
    metered(|engine| {
        let (mut store, instance) = start(engine, text)?;
        for _ in 0..ROUNDS {
            for name in ["fill", "grow"] {
                store.set_fuel(10_000)?;
                assert_traps(call::<_, ()>(&mut store, instance, name, 1 << 20), Trap::OutOfFuel);
            }
            for length in [1 << 32, i64::MAX, i64::MIN, -1] {
                store.set_fuel(10_000)?;
                assert_traps(call::<_, ()>(&mut store, instance, "wide", length), Trap::OutOfFuel);
                assert_eq!(store.get_fuel()?, 0);
            }
        }
        assert_eq!(instance.get_memory(&mut store, "memory").unwrap().data(&store)[0], 0);
        assert_eq!(instance.get_table(&mut store, "table").unwrap().size(&store), 0);
        Ok(())
    })
}

#[test]
fn a_loop_of_bulk_operators_runs_out_at_the_same_place_in_every_tier() -> Result<()> {
    let text = r#"(module (memory (export "memory") 1)
      (func (export "run") (param $fixed i32) (local $turn i32)
        (loop $next
          (memory.fill (i32.const 1) (local.get $turn) (local.get $fixed))
          (memory.copy (i32.const 200) (i32.const 1) (local.get $turn))
          (i32.store8 (i32.const 0) (local.tee $turn (i32.add (local.get $turn) (i32.const 1))))
          (br_if $next (i32.lt_u (local.get $turn) (i32.const 90))))))"#;
    let first = std::sync::OnceLock::new();
    metered(|engine| {
        let module = Module::new(engine, text)?;
        let mut outcomes = Vec::new();
        for fuel in (0..8000).rev().step_by(13) {
            let (mut store, instance) = instantiate_with(&module, fuel)?;
            let has_returned = call::<_, ()>(&mut store, instance, "run", 16).is_ok();
            let memory = instance.get_memory(&mut store, "memory").unwrap().data(&store)[..300].to_vec();
            outcomes.push((has_returned, store.get_fuel()?, memory));
        }
        assert!(outcomes[0].0 && !outcomes[outcomes.len() / 2].0);
        assert!(*first.get_or_init(|| outcomes.clone()) == outcomes);
        Ok(())
    })
}
