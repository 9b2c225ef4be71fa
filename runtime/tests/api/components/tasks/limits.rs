//! What tasks cannot make the host do.

use super::{CALLBACK, STACKFUL, all_features, call, call_each, export, guest, start};
use crate::support::{assert_fails, assert_traps, in_each_tier_with, limited};
use std::sync::Arc;
use wager::component::{Instance, Linker};
use wager::{Config, Engine, Result, Store, StoreLimitsBuilder, Trap};

fn engine() -> Result<Engine> {
    Engine::new(all_features(&mut Config::new()))
}

/// Each export starts tasks that never end, as many as its argument says, and then returns.
fn hoarder() -> String {
    let inner = guest(
        &[],
        r#"(global $set (mut i32) (i32.const 0))
        (func $start (global.set $set (call $set.new))) (start $start)
        (func (export "idle") (param i32) (result i32) (i32.or (i32.const 2) (i32.shl (global.get $set) (i32.const 4))))
        (func (export "callback") (param i32 i32 i32) (result i32) unreachable)
        (func $descend (param i32) (result i32)
          (if (result i32) (local.get 0)
            (then (i32.add (call $descend (i32.sub (local.get 0) (i32.const 1))) (local.get 0)))
            (else (call $thread.suspend))))
        (func (export "park") (param i32) (drop (call $descend (local.get 0))))"#,
    ) + &export("idle", CALLBACK)
        + &export("park", STACKFUL);
    let repeated = [
        ("calls", "call $idle (i32.const 0) (i32.const 0)"),
        ("threads", "call $park (i32.const 0) (i32.const 0)"),
        ("stacks", "call $park (i32.const 3000) (i32.const 0)"),
        ("futures", "call $host (i32.const 0) (i32.const 0)"),
        ("streams", "call $stream.new"),
        ("sets", "call $set.new"),
        ("errors", "call $error.new (i32.const 0) (i32.const 8)"),
    ];
    let code = repeated.map(|(name, step)| {
        format!(
            r#"(func (export "{name}") (param i32) (result i32)
              (loop (drop ({step})) (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))) (i32.const 0))"#
        )
    });
    let ty = "(param i32 i32) (result i32)";
    let lowered = [
        ("idle", "lower (func $idle) async (memory $memory)", ty),
        ("park", "lower (func $park) async (memory $memory)", ty),
        ("host", "lower (func $host) async (memory $memory)", ty),
    ];
    let import = |name| format!(r#"(import "{name}" (func ${name} async (param "x" u32) (result u32)))"#);
    format!(
        r#"{} (component $inner {inner}) (instance $inner (instantiate $inner))
        (component $outer {} {} {})
        (instance $outer (instantiate $outer
          (with "idle" (func $inner "idle")) (with "park" (func $inner "park")) (with "host" (func $host)))) {}"#,
        import("host"),
        ["idle", "park", "host"].map(import).concat(),
        guest(&lowered, &code.concat()),
        repeated.map(|(name, _)| export(name, "")).concat(),
        repeated.map(|(name, _)| format!(r#"(export "{name}" (func $outer "{name}"))"#)).concat(),
    )
}

/// Each of the host's futures holds a clone of the token.
fn start_hoarder<T: Send>(store: &mut Store<T>, token: &Arc<()>) -> Result<Instance> {
    let mut linker = Linker::new(store.engine());
    let token = Arc::downgrade(token);
    linker.root().func_wrap_concurrent("host", move |_, _: (u32,)| {
        let token = token.upgrade();
        Box::pin(async move {
            let _token = token;
            std::future::pending::<Result<(u32,)>>().await
        })
    })?;
    start(store, &linker, &hoarder())
}

#[test]
fn each_thing_that_a_guest_can_hoard_has_a_limit_and_is_freed_by_the_trap() -> Result<()> {
    let engine = engine()?;
    for (name, limit) in [
        ("calls", "at most 100000 calls"),
        ("threads", "at most 2000 threads blocked"),
        ("futures", "at most 100000"),
        ("streams", "at most 100000 streams"),
        ("sets", "1000000"),
        ("errors", "at most 10000 error contexts"),
    ] {
        let (mut store, token) = (Store::new(&engine, ()), Arc::new(()));
        let instance = start_hoarder(&mut store, &token)?;
        call(&mut store, instance, name, 1000)?;
        assert_fails(call(&mut store, instance, name, u32::MAX), limit);
        assert_eq!((store.concurrent_state_table_size(), Arc::strong_count(&token)), (0, 1), "{name}");
    }
    Ok(())
}

#[test]
fn the_stacks_of_blocked_threads_are_bounded_by_the_total_size() -> Result<()> {
    let mut store = limited(&engine()?, StoreLimitsBuilder::new().total_size(10 << 20));
    let instance = start_hoarder(&mut store, &Arc::new(()))?;
    call(&mut store, instance, "stacks", 10)?;
    assert_fails(call(&mut store, instance, "stacks", 1900), "blocked threads hold at most 10485760 bytes");
    Ok(())
}

#[test]
fn a_trap_ends_the_tasks_of_one_instance_and_dropping_the_store_ends_all() -> Result<()> {
    let (mut store, tokens) = (Store::new(&engine()?, ()), [Arc::new(()), Arc::new(())]);
    let instances = [start_hoarder(&mut store, &tokens[0])?, start_hoarder(&mut store, &tokens[1])?];
    for name in ["calls", "threads", "futures", "streams"] {
        instances.iter().try_for_each(|&instance| call(&mut store, instance, name, 20).map(drop))?;
    }
    assert_eq!(tokens.each_ref().map(Arc::strong_count), [21, 21]);
    assert_fails(call(&mut store, instances[0], "errors", u32::MAX), "error contexts");
    assert_traps(call(&mut store, instances[0], "futures", 1), Trap::CannotEnterComponent);
    call(&mut store, instances[1], "futures", 1)?;
    assert_eq!(tokens.each_ref().map(Arc::strong_count), [1, 22]);
    drop(store);
    assert_eq!(Arc::strong_count(&tokens[1]), 1);
    Ok(())
}

const ENDLESS: &str = r#"
  (func (export "spin") (param i32) (loop (drop (call $yield)) (br 0)))
  (func (export "poll") (param i32) (result i32) (i32.const 1))
  (func (export "callback") (param i32 i32 i32) (result i32) (i32.const 1))
  (func (export "hang") (param i32) (drop (call $wait (call $set.new) (i32.const 0))))"#;

fn endless() -> String {
    guest(&[], ENDLESS) + &export("spin", STACKFUL) + &export("poll", CALLBACK) + &export("hang", STACKFUL)
}

#[test]
fn fuel_covers_all_tasks() -> Result<()> {
    in_each_tier_with(
        |config| all_features(config).consume_fuel(true),
        |engine| {
            for name in ["spin", "poll"] {
                let mut store = Store::new(engine, ());
                store.set_fuel(5000)?;
                let instance = start(&mut store, &Linker::new(engine), &endless())?;
                assert_traps(call_each(&mut store, instance, name, &[0; 5]), Trap::OutOfFuel);
                store.assert_concurrent_state_empty();
            }
            Ok(())
        },
    )
}

#[test]
fn a_deadline_ends_tasks_that_take_turns() -> Result<()> {
    let engine = Engine::new(all_features(&mut Config::new()).epoch_interruption(true))?;
    for name in ["spin", "poll"] {
        let mut store = Store::new(&engine, 0);
        store.set_epoch_deadline(1);
        let instance = start(&mut store, &Linker::new(&engine), &endless())?;
        store.call_hook(|mut store, _| {
            *store.data_mut() += 1;
            if *store.data() == 1000 {
                store.engine().increment_epoch();
            }
            Ok(())
        });
        assert_traps(call_each(&mut store, instance, name, &[0; 5]), Trap::Interrupt);
    }
    Ok(())
}

#[test]
fn a_deadlock_is_a_trap_that_says_so() -> Result<()> {
    let engine = engine()?;
    let mut store = Store::new(&engine, ());
    let instance = start(&mut store, &Linker::new(&engine), &endless())?;
    assert_fails(call(&mut store, instance, "hang", 0), "deadlock");
    store.assert_concurrent_state_empty();
    Ok(())
}

#[test]
fn an_error_context_keeps_the_start_of_a_long_message() -> Result<()> {
    let code = r#"(func (export "length") (param i32) (result i32)
      (call $error.message (local.tee 0 (call $error.new (i32.const 1024) (local.get 0))) (i32.const 0))
      (call $error.drop (local.get 0))
      (i32.load (i32.const 4)))"#;
    let engine = engine()?;
    let mut store = Store::new(&engine, ());
    let instance = start(&mut store, &Linker::new(&engine), &(guest(&[], code) + &export("length", "")))?;
    assert_eq!(call_each(&mut store, instance, "length", &[0, 12, 50_000])?, [0, 12, 4096]);
    Ok(())
}
