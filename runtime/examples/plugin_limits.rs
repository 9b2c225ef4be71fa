//! An untrusted plugin runs under limits on fuel, time, memory and stack, and the host outlives each of its excesses.

use std::time::Duration;
use wager::{Config, Engine, Instance, Module, Result, Store, StoreLimits, StoreLimitsBuilder, Trap};

const PLUGIN: &str = r#"
(module
  (memory 1)
  (func (export "spin") (result i32) (loop $again (br $again)) (i32.const 0))
  (func $recurse (export "recurse") (result i32) (i32.add (call $recurse) (i32.const 1)))
  (func (export "hoard") (result i32)
    (loop $more (br_if $more (i32.ne (memory.grow (i32.const 1)) (i32.const -1))))
    (memory.size)))
"#;

/// Each call gets a store of its own, so nothing that the plugin does is left for the next.
fn call(module: &Module, export: &str, fuel: u64, timeout: Duration) -> Result<u32> {
    let limits = StoreLimitsBuilder::new().memory_size(1 << 20).table_elements(10_000).instances(1).build();
    let mut store: Store<StoreLimits> = Store::new(module.engine(), limits);
    store.limiter(|limits| limits);
    // Both are set before instantiation, which runs the start function.
    store.set_fuel(fuel)?;
    store.set_timeout(timeout)?;
    let instance = Instance::new(&mut store, module, &[])?;
    instance.get_typed_func(&mut store, export)?.call(&mut store, ())
}

pub fn main() -> Result<()> {
    let engine = Engine::new(Config::new().consume_fuel(true).epoch_interruption(true).max_wasm_stack(256 << 10))?;
    let module = Module::new(&engine, PLUGIN)?;
    let (soon, never) = (Duration::from_millis(20), Duration::MAX);

    for (export, fuel, timeout, expected) in [
        ("spin", 10_000, never, Err(Trap::OutOfFuel)),
        ("spin", u64::MAX, soon, Err(Trap::Interrupt)),
        ("recurse", u64::MAX, never, Err(Trap::StackOverflow)),
        ("hoard", 10_000, never, Ok(16)),
    ] {
        let outcome = match call(&module, export, fuel, timeout) {
            Ok(result) => Ok(result),
            Err(error) => Err(error.downcast::<Trap>()?),
        };
        println!("{export}: {outcome:?}");
        assert_eq!(outcome, expected);
    }
    Ok(())
}
