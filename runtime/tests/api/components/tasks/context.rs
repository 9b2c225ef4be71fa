//! What each task keeps for itself while others run.

use super::{CALLBACK, STACKFUL, all_features, call, call_each, export, guest, start};
use crate::support::{ROUNDS, in_each_tier_with, with_engine};
use wager::component::Linker;
use wager::{Config, Engine, ExternRef, Result, Store, Stress};

#[test]
fn each_task_has_its_own_context_whether_it_calls_the_builtins_directly_or_not() -> Result<()> {
    let code = r#"(table funcref (elem $get $set))
      (func (export "run") (param $x i32) (local $round i32)
        (if (i32.or (call $get) (call $get1)) (then unreachable))
        (call $set1 (local.get $x))
        (loop $again
          (call $set (i32.add (call_indirect (result i32) (i32.const 0)) (call $get1)))
          (drop (call $yield))
          (call_indirect (param i32) (i32.add (call $get) (i32.const 1)) (i32.const 1))
          (br_if $again (i32.lt_u (local.tee $round (i32.add (local.get $round) (i32.const 1))) (i32.const 20))))
        (call $return (call $get)))
      (func (export "later") (param i32) (result i32) (call $set (local.get 0)) (i32.const 1))
      (func (export "callback") (param i32 i32 i32) (result i32) (call $return (call $get)) (i32.const 0))"#;
    let text = guest(&[], code) + &export("run", STACKFUL) + &export("later", CALLBACK);
    in_each_tier_with(all_features, |engine| {
        let mut store = Store::new(engine, ());
        let instance = start(&mut store, &Linker::new(engine), &text)?;
        for _ in 0..ROUNDS {
            assert_eq!(call_each(&mut store, instance, "run", &[1, 10, 100])?, [40, 220, 2020]);
            assert_eq!(call_each(&mut store, instance, "later", &[7, 8, 9])?, [7, 8, 9]);
        }
        store.assert_concurrent_state_empty();
        Ok(())
    })
}

#[test]
fn using_the_context_is_no_call_to_the_host() -> Result<()> {
    let code = r#"(func (export "run") (param $x i32) (result i32)
      (loop (call $set (i32.add (call $get) (i32.const 1))) (br_if 0 (i32.lt_u (call $get) (local.get $x))))
      (call $get))"#;
    in_each_tier_with(all_features, |engine| {
        let mut store = Store::new(engine, 0);
        let instance = start(&mut store, &Linker::new(engine), &(guest(&[], code) + &export("run", "")))?;
        store.call_hook(|mut store, hook| {
            *store.data_mut() += u32::from(matches!(hook, wager::CallHook::CallingHost));
            Ok(())
        });
        assert_eq!((call(&mut store, instance, "run", 500)?, *store.data()), (500, 0));
        Ok(())
    })
}

#[test]
fn the_references_of_a_blocked_thread_survive_collections() -> Result<()> {
    let code = r#"(type $cell (struct (field i32) (field (ref null $cell))))
      (func (export "run") (param $x i32) (local $list (ref null $cell)) (local $count i32) (local $sum i32)
        (loop $again
          (local.set $list (struct.new $cell (local.get $x) (local.get $list)))
          (drop (call $yield))
          (br_if $again (i32.lt_u (local.tee $count (i32.add (local.get $count) (i32.const 1))) (i32.const 30))))
        (loop $again
          (local.set $sum (i32.add (local.get $sum) (struct.get $cell 0 (local.get $list))))
          (br_if $again (i32.eqz (ref.is_null (local.tee $list (struct.get $cell 1 (local.get $list)))))))
        (call $return (local.get $sum)))"#;
    with_engine(all_features(Config::new().stress([Stress::TierUp, Stress::Deopt, Stress::Gc])), |engine| {
        let mut store = Store::new(engine, ());
        let instance = start(&mut store, &Linker::new(engine), &(guest(&[], code) + &export("run", STACKFUL)))?;
        for _ in 0..ROUNDS {
            assert_eq!(call_each(&mut store, instance, "run", &[1, 2, 3])?, [30, 60, 90]);
        }
        assert_eq!(engine.stats().deopts > 0, cfg!(compiles));
        Ok(())
    })
}

#[test]
fn what_the_host_roots_while_a_thread_is_blocked_stays_rooted() -> Result<()> {
    let code = r#"(global $rounds (mut i32) (i32.const 0))
      (func (export "spin") (param i32)
        (call $return (i32.const 0))
        (loop (drop (call $yield)) (global.set $rounds (i32.add (global.get $rounds) (i32.const 1))) (br 0)))
      (func (export "rounds") (param i32) (drop (call $yield)) (call $return (global.get $rounds)))"#;
    let engine = Engine::new(all_features(&mut Config::new()))?;
    let mut store = Store::new(&engine, ());
    let text = guest(&[], code) + &export("spin", STACKFUL) + &export("rounds", STACKFUL);
    let instance = start(&mut store, &Linker::new(&engine), &text)?;
    call(&mut store, instance, "spin", 0)?;
    let reference = ExternRef::new(&mut store, 7_u32)?;
    assert!(call(&mut store, instance, "rounds", 0)? > 0);
    assert_eq!(reference.data(&store)?.and_then(|data| data.downcast_ref()), Some(&7_u32));
    Ok(())
}
