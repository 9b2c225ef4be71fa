//! The scheduler, as guests use it.

mod context;
mod failures;
mod interleaving;
mod limits;

use crate::futures::finish;
use wager::component::{Component, Instance, Linker};
use wager::{Config, Result, Store};

/// What a guest's code calls each built-in, its definition, and its core type.
const BUILTINS: [(&str, &str, &str); 27] = [
    ("return", "task.return (result u32)", "(param i32)"),
    ("task.cancel", "task.cancel", ""),
    ("get", "context.get i32 0", "(result i32)"),
    ("set", "context.set i32 0", "(param i32)"),
    ("get1", "context.get i32 1", "(result i32)"),
    ("set1", "context.set i32 1", "(param i32)"),
    ("yield", "thread.yield", "(result i32)"),
    ("thread.suspend", "thread.suspend", "(result i32)"),
    ("set.new", "waitable-set.new", "(result i32)"),
    ("set.drop", "waitable-set.drop", "(param i32)"),
    ("wait", "waitable-set.wait (memory $memory)", "(param i32 i32) (result i32)"),
    ("join", "waitable.join", "(param i32 i32)"),
    ("subtask.cancel", "subtask.cancel", "(param i32) (result i32)"),
    ("subtask.cancel-async", "subtask.cancel async", "(param i32) (result i32)"),
    ("subtask.drop", "subtask.drop", "(param i32)"),
    ("backpressure.inc", "backpressure.inc", ""),
    ("backpressure.dec", "backpressure.dec", ""),
    ("stream.new", "stream.new $stream", "(result i64)"),
    ("read", "stream.read $stream async (memory $memory)", "(param i32 i32 i32) (result i32)"),
    ("write", "stream.write $stream async (memory $memory)", "(param i32 i32 i32) (result i32)"),
    ("cancel-read", "stream.cancel-read $stream", "(param i32) (result i32)"),
    ("cancel-write", "stream.cancel-write $stream", "(param i32) (result i32)"),
    ("drop-readable", "stream.drop-readable $stream", "(param i32)"),
    ("drop-writable", "stream.drop-writable $stream", "(param i32)"),
    ("error.new", "error-context.new (memory $memory)", "(param i32 i32) (result i32)"),
    ("error.message", "error-context.debug-message (memory $memory) (realloc $realloc)", "(param i32 i32)"),
    ("error.drop", "error-context.drop", "(param i32)"),
];

fn all_features(config: &mut Config) -> &mut Config {
    config.wasm_component_model_async_stackful(true).wasm_component_model_more_async_builtins(true);
    config.wasm_component_model_threading(true).wasm_component_model_error_context(true)
}

/// The definitions of a core instance `$m` with this code. It imports the built-ins and `more`, which are alike.
fn guest(more: &[(&str, &str, &str)], code: &str) -> String {
    let each = |text: fn(&(&str, &str, &str)) -> String| BUILTINS.iter().chain(more).map(text).collect::<String>();
    format!(
        r#"{} (type $stream (stream u32)) {}
        (core module $m (import "" "memory" (memory 1)) {} {code})
        (core instance $m (instantiate $m (with "" (instance (export "memory" (memory $memory)) {}))))"#,
        super::LIBC,
        each(|(name, canon, _)| format!("(core func ${name} (canon {canon}))")),
        each(|(name, _, ty)| format!(r#"(import "" "{name}" (func ${name} {ty}))"#)),
        each(|(name, ..)| format!(r#"(export "{name}" (func ${name}))"#)),
    )
}

/// Exports the core function of this name as `async func(x: u32) -> u32`.
fn export(name: &str, options: &str) -> String {
    format!(
        r#"(func (export "{name}") async (param "x" u32) (result u32) (canon lift (core func $m "{name}") {options}))"#
    )
}

const STACKFUL: &str = "async";
const CALLBACK: &str = r#"async (callback (core func $m "callback"))"#;

fn start<T: Send>(store: &mut Store<T>, linker: &Linker<T>, definitions: &str) -> Result<Instance> {
    let component = Component::new(linker.engine(), format!("(component {definitions})"))?;
    finish(linker.instantiate_async(store, &component))
}

fn call<T: Send>(store: &mut Store<T>, instance: Instance, name: &str, argument: u32) -> Result<u32> {
    let func = instance.get_typed_func::<_, (u32,)>(&mut *store, name)?;
    Ok(finish(func.call_async(store, (argument,)))?.0)
}

/// Makes all the calls at once.
fn call_each<T: Send>(store: &mut Store<T>, instance: Instance, name: &str, arguments: &[u32]) -> Result<Vec<u32>> {
    let func = instance.get_typed_func::<_, (u32,)>(&mut *store, name)?;
    let calls = arguments.iter().map(|&argument| func.start_call_concurrent(&mut *store, (argument,)));
    let calls = calls.collect::<Result<Vec<_>>>()?;
    finish(store.run_concurrent(async |accessor| {
        let mut results = Vec::new();
        for call in calls {
            results.push(func.finish_call_concurrent(accessor, call).await?.0);
        }
        Ok(results)
    }))?
}
