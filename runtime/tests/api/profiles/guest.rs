//! `GuestProfiler`, driven from an epoch's callback and from the call hook.

use crate::support::{assert_fails, in_each_tier_with};
use serde_json::Value;
use std::time::Duration;
use wager::{AsContext, Engine, GuestProfiler, Linker, Module, Result, Store, StoreContextMut, UpdateDeadline};

type Host = Option<GuestProfiler>;

fn with_profiler(
    mut store: StoreContextMut<'_, Host>,
    action: impl FnOnce(&mut GuestProfiler, &StoreContextMut<'_, Host>),
) {
    let mut profiler = store.data_mut().take().unwrap();
    action(&mut profiler, &store);
    *store.data_mut() = Some(profiler);
}

/// Outermost first.
fn names(thread: &Value, stack: &Value) -> Vec<String> {
    let at = |table: &str, column: &str, row: u64| thread[table][column][row as usize].as_u64();
    let name = |stack| {
        let func = at("frameTable", "func", at("stackTable", "frame", stack).unwrap()).unwrap();
        thread["stringArray"][at("funcTable", "name", func).unwrap() as usize].as_str().unwrap().to_owned()
    };
    let stacks = std::iter::successors(stack.as_u64(), |&stack| at("stackTable", "prefix", stack));
    stacks.map(name).collect::<Vec<_>>().into_iter().rev().collect()
}

#[test]
fn whole_stacks_and_host_calls_of_the_given_modules_are_written() -> Result<()> {
    let inner = r#"(module (import "host" "tick" (func $tick))
      (func $_ZN4tree4leafEv (local i32) (call $tick)
        (loop (br_if 0 (i32.ne (local.tee 0 (i32.add (local.get 0) (i32.const 1))) (i32.const 10000)))))
      (func $down (export "down") (param i32)
        (if (local.get 0) (then (call $down (i32.sub (local.get 0) (i32.const 1)))) (else (call $_ZN4tree4leafEv)))))"#;
    let outer = r#"(module (import "inner" "down" (func $down (param i32)))
      (func $secret (export "run") (call $down (i32.const 299))))"#;
    in_each_tier_with(
        |config| config.epoch_interruption(true),
        |engine| {
            let (inner, outer) = (Module::new(engine, inner)?, Module::new(engine, outer)?);
            let profiler = GuestProfiler::new(engine, "job", Duration::from_millis(5), [("".into(), inner.clone())])?;
            let mut store = Store::new(engine, Some(profiler));
            store.set_epoch_deadline(1);
            store.epoch_deadline_callback(|store| {
                with_profiler(store, |profiler, store| profiler.sample(store.as_context(), Duration::from_millis(3)));
                Ok(UpdateDeadline::Continue(1))
            });
            store.call_hook(|store, kind| {
                with_profiler(store, |profiler, store| profiler.call_hook(store.as_context(), kind));
                Ok(())
            });
            let (mut linker, ticker) = (Linker::new(engine), engine.clone());
            linker.func_wrap("host", "tick", move || ticker.increment_epoch())?;
            let instance = linker.instantiate(&mut store, &inner)?;
            let instance = linker.instance(&mut store, "inner", instance)?.instantiate(&mut store, &outer)?;
            let run = instance.get_typed_func::<(), ()>(&mut store, "run")?;
            (0..3).try_for_each(|_| run.call(&mut store, ()))?;

            let mut file = Vec::new();
            store.into_data().unwrap().finish(&mut file)?;
            assert!(!String::from_utf8_lossy(&file).contains("secret"));
            let file: Value = serde_json::from_slice(&file)?;
            let thread = &file["threads"][0];
            assert_eq!((&file["meta"]["product"], &file["meta"]["interval"]), (&"job".into(), &5.0.into()));
            assert_eq!(thread["samples"]["threadCPUDelta"], Value::from([3000; 3]));
            let expected = [vec!["down"; 300], vec!["tree::leaf()"]].concat();
            assert_eq!(names(thread, &thread["samples"]["stack"][2]), expected);
            // The epoch's callback is a call to the host too. Each has a start and an end.
            assert_eq!(thread["markers"]["length"], 12);
            assert_eq!(names(thread, &thread["markers"]["data"][0]["cause"]["stack"]), expected);
            Ok(())
        },
    )
}

#[test]
fn a_module_of_another_engine_is_refused() -> Result<()> {
    let module = Module::new(&Engine::default(), "(module)")?;
    assert_fails(GuestProfiler::new(&Engine::default(), "", Duration::ZERO, [("".into(), module)]), "another engine");
    Ok(())
}
