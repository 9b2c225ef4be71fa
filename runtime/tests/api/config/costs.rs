//! Fuel at costs that the host has set. The expected values are Wasmtime's.

use crate::support::{ROUNDS, assert_traps, call, in_each_tier_with};
use wager::{Config, Engine, Instance, Module, OperatorCost, Result, Store, Trap, VariableOperatorCost};

const PLENTY: u64 = 1 << 40;

/// Those that are free by default are not, and some others are.
fn costs() -> OperatorCost {
    let variable = VariableOperatorCost {
        memory_fill_per_byte: 255,
        memory_copy_per_byte: 0,
        memory_init_per_byte: 3,
        memory_grow_per_page: 100,
        table_fill_per_element: 9,
        table_init_per_element: 40,
        ..Default::default()
    };
    let control = OperatorCost { Block: 2, Loop: 3, End: 5, Else: 7, Return: 11, If: 13, Br: 17, ..Default::default() };
    OperatorCost {
        Nop: 19,
        Drop: 23,
        Call: 29,
        I32Sub: 255,
        I32x4Splat: 31,
        LocalGet: 0,
        I32Const: 0,
        variable,
        ..control
    }
}

fn instantiate(module: &Module) -> Result<(Store<()>, Instance)> {
    let mut store = Store::new(module.engine(), ());
    store.set_fuel(PLENTY)?;
    let instance = Instance::new(&mut store, module, &[])?;
    Ok((store, instance))
}

#[test]
fn operators_cost_what_the_host_says() -> Result<()> {
    let cases = [
        (25, "nop"),
        (12, "return"),
        (13, "(block)"),
        (25, "(block (br 0) nop)"),
        (18, "(br 0)"),
        (26, "(if (local.get $n) (then) (else nop))"),
        (43, "(if (i32.const 0) (then) (else nop))"),
        (24, "(if (local.get $n) (then))"),
        (19, "(if (i32.const 0) (then))"),
        (1813, "(loop (br_if 0 (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))"),
        (33, "(block (block (br_table 0 1 (local.get $n))) nop) (block (br_if 0 (local.get $n)) nop) nop"),
        (41, "(call $empty)"),
        (8, "(return_call $empty)"),
        (60, "(drop (i32x4.splat (local.get $n)))"),
        (1792, "(memory.fill (i32.const 0) (i32.const 0) (local.get $n))"),
        (25_507, "(memory.fill (i32.const 0) (i32.const 0) (i32.const 100))"),
        (7, "(memory.copy (i32.const 0) (i32.const 0) (local.get $n))"),
        (730, "(drop (memory.grow (local.get $n)))"),
        (130, "(drop (memory.grow (i32.const 1)))"),
        (71, "(table.fill (i32.const 0) (ref.null func) (local.get $n))"),
    ];
    in_each_tier_with(
        |config| config.consume_fuel(true).operator_cost(costs()),
        |engine| {
            for (cost, body) in cases {
                let text = format!(
                    r#"(memory 1) (table 9 funcref) (func $empty) (func (export "run") (param $n i32) {body})"#
                );
                let (mut store, instance) = instantiate(&Module::new(engine, format!("(module {text})"))?)?;
                for _ in 0..ROUNDS {
                    for fuel in [PLENTY, cost] {
                        store.set_fuel(fuel)?;
                        call::<_, ()>(&mut store, instance, "run", 7)?;
                        assert_eq!(fuel - store.get_fuel()?, cost, "{body}");
                    }
                    store.set_fuel(cost - 1)?;
                    assert_traps(call::<_, ()>(&mut store, instance, "run", 7), Trap::OutOfFuel);
                }
            }
            Ok(())
        },
    )
}

#[test]
fn instantiation_pays_the_rates_of_bulk_operators() -> Result<()> {
    let engine = Engine::new(Config::new().consume_fuel(true).operator_cost(costs()))?;
    for (cost, fields) in [
        (8, "(func $start) (start $start)"),
        (902, "(table 100 funcref (ref.null func))"),
        (19, r#"(memory 1) (data (i32.add (i32.const 1) (i32.const 2)) "hello")"#),
        (0, r#"(memory 1) (data (i32.const 1) "hello")"#),
        (17, r#"(memory 9 (pagesize 1)) (data (i32.const 1) "hello")"#),
        (164, "(func $f) (table 9 funcref) (elem (i32.add (i32.const 1) (i32.const 2)) func $f $f $f $f)"),
    ] {
        let (store, _) = instantiate(&Module::new(&engine, format!("(module {fields})"))?)?;
        assert_eq!(PLENTY - store.get_fuel()?, cost, "{fields}");
    }
    Ok(())
}

#[test]
fn data_that_may_not_be_mapped_is_paid_for() -> Result<()> {
    let engine = Engine::new(Config::new().consume_fuel(true).memory_init_cow(false))?;
    let (store, _) = instantiate(&Module::new(&engine, r#"(memory 1) (data (i32.const 1) "hello")"#)?)?;
    assert_eq!(PLENTY - store.get_fuel()?, 7);
    Ok(())
}
