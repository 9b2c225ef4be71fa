// Included once for each runtime, whose crate is `api`.

use crate::Task;
use anyhow::{Result, ensure};
use api::{Caller, Engine, ExternType, Linker, Module, Store};

const CALLS: &str = r#"(module
  (import "host" "add" (func $add (param i32 i32) (result i32)))
  (func (export "add") (param i32 i32) (result i32) (i32.add (local.get 0) (local.get 1)))
  (func (export "count") (param $limit i32) (result i32) (local $count i32)
    (loop (br_if 0 (i32.lt_u (local.tee $count (call $add (local.get $count) (i32.const 1))) (local.get $limit))))
    (local.get $count)))"#;

pub fn tasks(path: &str) -> Result<[Task; 3]> {
    let engine = Engine::default();
    Ok([call_in(&engine)?, call_out(&engine)?, instantiate(engine, path)?])
}

fn calls(engine: &Engine) -> Result<(Store<()>, api::Instance)> {
    let (mut store, mut linker) = (Store::new(engine, ()), Linker::new(engine));
    linker.func_wrap("host", "add", |_: Caller<'_, ()>, a: u32, b: u32| a.wrapping_add(b))?;
    let instance = linker.instantiate(&mut store, &Module::new(engine, CALLS)?)?;
    Ok((store, instance))
}

fn call_in(engine: &Engine) -> Result<Task> {
    let (mut store, instance) = calls(engine)?;
    let add = instance.get_typed_func::<(u32, u32), u32>(&mut store, "add")?;
    Ok(Box::new(move |count| {
        let sum = (0..count).try_fold(0, |sum, _| add.call(&mut store, (sum, 1)))?;
        ensure!(sum == count, "wrong sum");
        Ok(())
    }))
}

fn call_out(engine: &Engine) -> Result<Task> {
    let (mut store, instance) = calls(engine)?;
    let run = instance.get_typed_func::<u32, u32>(&mut store, "count")?;
    Ok(Box::new(move |count| {
        ensure!(run.call(&mut store, count)? == count, "wrong count");
        Ok(())
    }))
}

/// The module is never run, so its imports need only exist.
fn instantiate(engine: Engine, path: &str) -> Result<Task> {
    let (module, mut linker) = (Module::from_file(&engine, path)?, Linker::<()>::new(&engine));
    for import in module.imports() {
        if let ExternType::Func(ty) = import.ty() {
            linker.func_new(import.module(), import.name(), ty, |_, _, _| Ok(()))?;
        }
    }
    let prepared = linker.instantiate_pre(&module)?;
    Ok(Box::new(move |count| {
        for _ in 0..count {
            prepared.instantiate(Store::new(&engine, ()))?;
        }
        Ok(())
    }))
}
