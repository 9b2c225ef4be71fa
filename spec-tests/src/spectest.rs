//! The `spectest` module, from which the official scripts import.

use wager::{Linker, Module, Result, Store};

/// The host functions print nothing: scripts only check that they link and can be called.
pub(crate) fn define(linker: &mut Linker<()>, store: &mut Store<()>) -> Result<()> {
    linker.func_wrap("spectest", "print", || {})?;
    linker.func_wrap("spectest", "print_i32", |_: i32| {})?;
    linker.func_wrap("spectest", "print_i64", |_: i64| {})?;
    linker.func_wrap("spectest", "print_f32", |_: f32| {})?;
    linker.func_wrap("spectest", "print_f64", |_: f64| {})?;
    linker.func_wrap("spectest", "print_i32_f32", |_: i32, _: f32| {})?;
    linker.func_wrap("spectest", "print_f64_f64", |_: f64, _: f64| {})?;
    add_exports(linker, store, STATE)?;
    for text in OF_PROPOSALS {
        // If the engine has the proposal switched off, only a script that imports the item is to fail.
        _ = add_exports(linker, store, text);
    }
    Ok(())
}

fn add_exports(linker: &mut Linker<()>, store: &mut Store<()>, text: &str) -> Result<()> {
    let module = Module::new(store.engine(), text)?;
    let instance = linker.instantiate(&mut *store, &module)?;
    linker.instance(store, "spectest", instance)?;
    Ok(())
}

const STATE: &str = r#"(module
  (global (export "global_i32") i32 (i32.const 666))
  (global (export "global_i64") i64 (i64.const 666))
  (global (export "global_f32") f32 (f32.const 666.6))
  (global (export "global_f64") f64 (f64.const 666.6))
  (table (export "table") 10 20 funcref)
  (memory (export "memory") 1 2))"#;

const OF_PROPOSALS: [&str; 2] = [
    r#"(module (table (export "table64") i64 10 20 funcref))"#,
    r#"(module (memory (export "shared_memory") 1 2 shared))"#,
];
