// Included once for each runtime, whose crate is `api`.

use crate::{Task, finish};
use anyhow::{Result, ensure};
use api::{Caller, Config, Engine, ExternType, Linker, Module, Store};
use std::task::Poll;

const CALLS: &str = r#"(module
  (import "host" "add" (func $add (param i32 i32) (result i32)))
  (func (export "add") (param i32 i32) (result i32) (i32.add (local.get 0) (local.get 1)))
  (func (export "count") (param $limit i32) (result i32) (local $count i32)
    (loop (br_if 0 (i32.lt_u (local.tee $count (call $add (local.get $count) (i32.const 1))) (local.get $limit))))
    (local.get $count)))"#;

pub fn tasks(path: &str) -> Result<[Task; crate::TASKS.len()]> {
    let engine = Engine::default();
    Ok([
        call_in(&engine)?,
        call_out(&engine)?,
        instantiate(engine.clone(), path)?,
        call_in_async(&engine)?,
        wait_for_host(&engine)?,
        yield_for_fuel()?,
        yield_for_epoch()?,
        call_between_components(&engine)?,
        call_with_string(&engine)?,
        async_steps("count", 1)?,
        async_steps("count-later", 1)?,
        async_steps("consume", 4096)?,
    ])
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

fn call_in_async(engine: &Engine) -> Result<Task> {
    let (mut store, instance) = calls(engine)?;
    let add = instance.get_typed_func::<(u32, u32), u32>(&mut store, "add")?;
    Ok(Box::new(move |count| {
        let sum = (0..count).try_fold(0, |sum, _| finish(add.call_async(&mut store, (sum, 1))).0)?;
        ensure!(sum == count, "wrong sum");
        Ok(())
    }))
}

/// Counts with a guest that is suspended about once for each step. `iterations` make one step.
fn suspending(mut store: Store<()>, instance: api::Instance, name: &str, iterations: u32) -> Result<Task> {
    let run = instance.get_typed_func::<u32, u32>(&mut store, name)?;
    Ok(Box::new(move |count| {
        let (result, waits) = finish(run.call_async(&mut store, count * iterations));
        ensure!(result? == count * iterations && waits.abs_diff(count) <= count / 10, "{waits} waits for {count}");
        Ok(())
    }))
}

fn wait_for_host(engine: &Engine) -> Result<Task> {
    let (mut store, mut linker) = (Store::new(engine, ()), Linker::new(engine));
    linker.func_wrap_async("host", "add", |_: Caller<'_, ()>, (a, b): (u32, u32)| {
        let mut has_waited = false;
        Box::new(std::future::poll_fn(move |_| {
            if std::mem::replace(&mut has_waited, true) { Poll::Ready(a.wrapping_add(b)) } else { Poll::Pending }
        }))
    })?;
    let instance = finish(linker.instantiate_async(&mut store, &Module::new(engine, CALLS)?)).0?;
    suspending(store, instance, "count", 1)
}

/// Each iteration costs seven units of fuel.
const SPINS: &str = r#"(module (func (export "spin") (param $limit i32) (result i32) (local $count i32)
  (loop (br_if 0 (i32.lt_u (local.tee $count (i32.add (local.get $count) (i32.const 1))) (local.get $limit))))
  (local.get $count)))"#;

fn yield_for_fuel() -> Result<Task> {
    let engine = Engine::new(Config::new().consume_fuel(true))?;
    let mut store = Store::new(&engine, ());
    store.set_fuel(1 << 60)?;
    let instance = api::Instance::new(&mut store, &Module::new(&engine, SPINS)?, &[])?;
    store.fuel_async_yield_interval(Some(70))?;
    suspending(store, instance, "spin", 10)
}

fn yield_for_epoch() -> Result<Task> {
    let engine = Engine::new(Config::new().epoch_interruption(true))?;
    let mut store = Store::new(&engine, ());
    let instance = api::Instance::new(&mut store, &Module::new(&engine, SPINS)?, &[])?;
    store.epoch_deadline_async_yield_and_update(0);
    suspending(store, instance, "spin", 1)
}
