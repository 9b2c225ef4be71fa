//! The host's side of async components.
//!
//! The guests here have no will of their own: they export each step, so that a test says what happens in which order.

mod calls;
pub mod ends;
mod event_loop;
mod futures;
mod imports;
mod puppet;
mod streams;
mod values;
mod worker;

use crate::futures::{finish, pause};
use crate::support::in_each_mode_with;
use wager::component::Accessor;
use wager::{Engine, Result, Store};

/// What an operation gives that has to wait.
const BLOCKED: u32 = u32::MAX;

/// More rounds of the event loop than any of these tests has work for.
const ROUNDS: usize = 100;

/// Defines `$wait`, which waits for a waitable's event and gives its payload. It needs `$memory`.
const WAIT: &str = r#"
  (core func $set.new (canon waitable-set.new))
  (core func $set.wait (canon waitable-set.wait (memory $memory)))
  (core func $set.drop (canon waitable-set.drop))
  (core func $join (canon waitable.join))
  (core module $waiter
    (import "" "memory" (memory 1))
    (import "" "set.new" (func $set.new (result i32)))
    (import "" "set.wait" (func $set.wait (param i32 i32) (result i32)))
    (import "" "set.drop" (func $set.drop (param i32)))
    (import "" "join" (func $join (param i32 i32)))
    (func (export "wait") (param $waitable i32) (result i32) (local $set i32)
      (call $join (local.get $waitable) (local.tee $set (call $set.new)))
      (drop (call $set.wait (local.get $set) (i32.const 0)))
      (call $join (local.get $waitable) (i32.const 0))
      (call $set.drop (local.get $set))
      (i32.load (i32.const 4))))
  (core instance $waiter (instantiate $waiter (with "" (instance
    (export "memory" (memory $memory)) (export "join" (func $join))
    (export "set.new" (func $set.new)) (export "set.wait" (func $set.wait)) (export "set.drop" (func $set.drop))))))
  (func (export "wait") async (param "waitable" u32) (result u32) (canon lift (core func $waiter "wait")))"#;

/// Runs a test in each mode. It must leave nothing in the store.
fn with_store<T: Default + 'static>(test: impl Fn(&mut Store<T>) -> Result<()>) -> Result<()> {
    with_engine(|engine| {
        let mut store = Store::new(engine, T::default());
        test(&mut store)?;
        store.assert_concurrent_state_empty();
        Ok(())
    })
}

fn with_engine(test: impl Fn(&Engine) -> Result<()>) -> Result<()> {
    in_each_mode_with(|config| config.wasm_component_model_more_async_builtins(true), test)
}

/// Lets all else in the event loop go as far as it can.
async fn idle() {
    for _ in 0..ROUNDS {
        pause().await;
    }
}

pub fn settle<T: Send>(store: &mut Store<T>) -> Result<()> {
    finish(store.run_concurrent(async |_| idle().await))
}

fn data<T, R>(accessor: &Accessor<T>, look: impl FnOnce(&mut T) -> R) -> R {
    accessor.with(|mut access| look(access.get()))
}
