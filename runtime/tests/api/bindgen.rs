//! The macros of `wager::component`. Each module's bindings run against a guest in `bindgen/guests`.

mod concurrent;
mod derives;
mod errors;
mod futures;
mod names;
mod ownership;
mod resources;
mod traces;
mod unstable;
mod values;

use wager::component::Component;
use wager::{Engine, Result};

/// Defines `$memory` and `$realloc`, which never frees.
const ALLOCATOR: &str = r#"
  (core module $allocator
    (memory (export "memory") 4)
    (global $next (mut i32) (i32.const 1024))
    (func (export "realloc") (param i32 i32 i32) (param $size i32) (result i32)
      (global.get $next)
      (global.set $next (i32.and (i32.add (i32.add (global.get $next) (local.get $size)) (i32.const 7)) (i32.const -8)))))
  (core instance $allocator (instantiate $allocator))
  (alias core export $allocator "memory" (core memory $memory))
  (alias core export $allocator "realloc" (core func $realloc))"#;

/// A component of these definitions, which may use those of `ALLOCATOR`.
fn guest(engine: &Engine, definitions: &str) -> Result<Component> {
    Component::new(engine, format!("(component {ALLOCATOR} {definitions})"))
}
