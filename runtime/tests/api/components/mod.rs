//! Components, as a host uses them.

mod calls;
pub mod concurrent;
mod generated;
mod limits;
mod linking;
mod pool;
mod resources;
mod stored;
mod tasks;
#[cfg(feature = "wave")]
mod wave;

use wager::component::{Component, ComponentNamedList, Instance, Lift, Linker, Lower};
use wager::{AsContextMut, Result, Store};

/// A core module with a memory and a bump allocator, and the options that name them.
pub const LIBC: &str = r#"
  (core module $libc
    (memory (export "memory") 64)
    (global $next (mut i32) (i32.const 65536))
    (func (export "realloc") (param i32 i32 i32 i32) (result i32)
      (global.get $next)
      (global.set $next (i32.and (i32.add (i32.add (global.get $next) (local.get 3)) (i32.const 7)) (i32.const -8)))))
  (core instance $libc (instantiate $libc))
  (alias core export $libc "memory" (core memory $memory))
  (alias core export $libc "realloc" (core func $realloc))"#;
pub const OPTIONS: &str = "(memory $memory) (realloc $realloc)";

pub fn start<T: Default>(linker: &Linker<T>, text: &str) -> Result<(Store<T>, Instance)> {
    let mut store = Store::new(linker.engine(), T::default());
    let instance = linker.instantiate(&mut store, &Component::new(linker.engine(), text)?)?;
    Ok((store, instance))
}

pub fn call<P: ComponentNamedList + Lower, R: ComponentNamedList + Lift>(
    mut store: impl AsContextMut,
    instance: Instance,
    name: &str,
    params: P,
) -> Result<R> {
    instance.get_typed_func(&mut store, name)?.call(&mut store, params)
}

/// The definitions of a component that exports as `f` a function which only calls its import `f`. `core` is the
/// signature of the lifted function.
pub fn relay(ty: &str, (params, result): (&[&str], Option<&str>), encoding: &str) -> String {
    let args: String = (0..params.len()).map(|index| format!("(local.get {index})")).collect();
    let params = params.join(" ");
    let (import, body) = match result {
        Some(result) => (format!("(param {params}) (result {result})"), format!("(call $f {args})")),
        None => (format!("(param {params} i32)"), format!("(call $f {args} (i32.const 8)) (i32.const 8)")),
    };
    let result = result.unwrap_or("i32");
    format!(
        r#"(import "f" (func $f {ty})) {LIBC}
        (core func $lowered (canon lower (func $f) {OPTIONS} string-encoding={encoding}))
        (core module $m (import "" "f" (func $f {import})) (func (export "f") (param {params}) (result {result}) {body}))
        (core instance $m (instantiate $m (with "" (instance (export "f" (func $lowered))))))
        (func (export "f") {ty} (canon lift (core func $m "f") {OPTIONS} string-encoding={encoding}))"#
    )
}
