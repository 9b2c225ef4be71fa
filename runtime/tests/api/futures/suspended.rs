//! Calls that stay suspended while much else happens.

use super::{ASKS, call, finish, pause, poll_once, start};
use crate::support::{self, assert_fails, in_each_gc_mode, in_each_mode_with, with_engine};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use wager::{Caller, Config, Engine, Func, Instance, Linker, Module, Result, Store, Stress};

/// `run(n, d)` keeps a list alive in `$step`, which is inlined, across each wait. Then it divides by the global, which
/// has always been `d`.
const HOLDS: &str = r#"(module (import "host" "wait" (func $wait (param i32)))
  (type $node (struct (field i32) (field (ref null $node))))
  (global $divisor (export "divisor") (mut i32) (i32.const 7))
  (global $escaped (mut anyref) (ref.null any))
  (func $step (param $i i32) (param $rest (ref null $node)) (result i32) (local $head (ref null $node))
    (global.set $escaped (local.tee $head (struct.new $node (local.get $i) (local.get $rest))))
    (global.set $escaped (ref.null any))
    (call $wait (local.get $i))
    (i32.add (i32.rem_u (struct.get $node 0 (local.get $head)) (global.get $divisor))
      (struct.get $node 0 (struct.get $node 1 (local.get $head)))))
  (func (export "litter") (drop (struct.new $node (i32.const 0) (ref.null $node))))
  (func (export "run") (param $n i32) (result i32) (local $i i32) (local $sum i32) (local $tail (ref null $node))
    (local.set $tail (struct.new $node (i32.const 1000) (ref.null $node)))
    (loop (local.set $sum (i32.add (local.get $sum) (call $step (local.get $i) (local.get $tail))))
      (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))
    (local.get $sum)))"#;

const TRAINED: i32 = 10_000;

/// From `TRAINED` on, each wait collects from a fiber of its own, and moves to another thread. The tenth breaks the bet.
async fn wait(mut caller: Caller<'_, Option<Instance>>, i: i32) -> Result<()> {
    if i >= TRAINED {
        let instance = caller.data().unwrap();
        pause().await;
        call::<_, (), ()>(&mut caller, instance, "litter", ()).await?;
        caller.gc_async(None).await?;
        if i == TRAINED + 10 {
            instance.get_global(&mut caller, "divisor").unwrap().set(&mut caller, 13.into())?;
        }
        pause().await;
    }
    Ok(())
}

#[test]
fn inlined_code_keeps_its_references_across_collections_deopts_and_threads() -> Result<()> {
    with_engine(Config::new().blocking_compile(true).stress([Stress::Gc]), |engine| {
        let module = Module::new(engine, HOLDS)?;
        let run = async || {
            let mut store = Store::new(engine, None);
            let wait = Func::wrap_async(&mut store, |caller, i| Box::new(wait(caller, i)));
            let instance = Instance::new_async(&mut store, &module, &[wait.into()]).await?;
            *store.data_mut() = Some(instance);
            call::<_, i32, i32>(&mut store, instance, "run", TRAINED + 20).await
        };
        let mut calls = [(); 3].map(|()| Box::pin(run()));
        calls.iter_mut().for_each(|call| assert!(poll_once(call.as_mut()).is_pending()));
        let suspended = engine.stats();

        let expected: i32 = (0..TRAINED + 20).map(|i| 1000 + i % if i < TRAINED + 10 { 7 } else { 13 }).sum();
        for round in 1..=40 {
            for call in &mut calls {
                let polled = std::thread::scope(|scope| scope.spawn(|| poll_once(call.as_mut())).join().unwrap());
                assert_eq!(polled.map(Result::unwrap), if round < 40 { Poll::Pending } else { Poll::Ready(expected) });
            }
        }
        if cfg!(compiles) {
            assert!(
                suspended.osr_entries >= 3 && suspended.inlined_calls > 0 && suspended.guards.values > 0,
                "{suspended:?}"
            );
            assert!(engine.stats().deopts >= suspended.deopts + 3, "{:?}", engine.stats());
        }
        Ok(())
    })
}

#[test]
fn a_host_function_may_lend_its_store_to_another_thread() -> Result<()> {
    with_engine(Config::new().stress([Stress::TierUp, Stress::Gc]), |engine| {
        let mut store = Store::new(engine, None::<Instance>);
        let wait = Func::wrap(&mut store, |mut caller: Caller<'_, Option<Instance>>, _: i32| {
            let instance = caller.data().unwrap();
            let litter =
                || crate::support::call::<(), ()>(&mut caller, instance, "litter", ()).and_then(|()| caller.gc(None));
            std::thread::scope(|scope| scope.spawn(litter).join().unwrap())
        });
        let instance = start(&mut store, HOLDS, &[wait.into()])?;
        *store.data_mut() = Some(instance);
        assert_eq!(finish(call::<_, i32, i32>(&mut store, instance, "run", 14))?, 14_042);
        Ok(())
    })
}

#[test]
fn a_lent_store_is_collected_while_its_fiber_runs_another() -> Result<()> {
    with_engine(Config::new().stress([Stress::TierUp]), |engine| {
        let mut store = Store::new(engine, ());
        let wait = Func::wrap(&mut store, |mut caller: Caller<'_, ()>, _: i32| {
            let mut other = Store::new(caller.engine(), ());
            let ask = Func::wrap(&mut other, |n: i32| n);
            let instance = support::instantiate(&mut other, ASKS, &[ask.into()])?;
            std::thread::scope(|scope| {
                let collector = scope.spawn(|| (0..300).try_for_each(|_| caller.gc(None)));
                while !collector.is_finished() {
                    assert_eq!(support::call::<i32, i32>(&mut other, instance, "sum", 2)?, 3);
                }
                collector.join().unwrap()
            })
        });
        let instance = start(&mut store, HOLDS, &[wait.into()])?;
        assert_eq!(support::call::<i32, i32>(&mut store, instance, "run", 14)?, 14_042);
        Ok(())
    })
}

#[test]
fn a_call_that_a_host_function_leaks_does_not_disturb_its_caller() -> Result<()> {
    in_each_gc_mode(|engine| {
        let mut store = Store::new(engine, None::<Instance>);
        let wait = Func::wrap_async(&mut store, |mut caller: Caller<'_, Option<Instance>>, i: i32| {
            Box::new(async move {
                let Some(instance) = caller.data_mut().take() else {
                    pause().await;
                    return Ok(());
                };
                let mut inner = Box::pin(call::<_, i32, i32>(&mut caller, instance, "run", 1));
                assert!(poll_once(inner.as_mut()).is_pending());
                std::mem::forget(inner);
                *caller.data_mut() = Some(instance);
                caller.gc_async(None).await?;
                wager::ensure!(i < 14, "the host has had enough");
                Ok(())
            })
        });
        let instance = start(&mut store, HOLDS, &[wait.into()])?;
        *store.data_mut() = Some(instance);
        assert_eq!(finish(call::<_, i32, i32>(&mut store, instance, "run", 14))?, 14_042);
        assert_fails(finish(call::<_, i32, i32>(&mut store, instance, "run", 20)), "the host has had enough");
        Ok(())
    })
}

/// A store that yields after each few operators, with an instance of [`HOLDS`].
fn yielding(engine: &Engine) -> Result<(Store<()>, Instance)> {
    let mut store = Store::new(engine, ());
    store.set_fuel(1 << 40)?;
    let wait = Func::wrap(&mut store, |_: i32| {});
    let instance = start(&mut store, HOLDS, &[wait.into()])?;
    store.fuel_async_yield_interval(Some(25))?;
    Ok((store, instance))
}

#[test]
fn a_call_may_be_leaked_where_it_yields() -> Result<()> {
    in_each_mode_with(
        |config| config.consume_fuel(true),
        |engine| {
            let (mut store, instance) = yielding(engine)?;
            let mut future = Box::pin(call::<_, i32, i32>(&mut store, instance, "run", 14));
            assert!(poll_once(future.as_mut()).is_pending());
            std::mem::forget(future);
            finish(store.gc_async(None))?;
            assert_eq!(finish(call::<_, i32, i32>(&mut store, instance, "run", 14))?, 14_042);
            Ok(())
        },
    )
}

#[test]
fn a_waker_may_run_another_guest() -> Result<()> {
    struct Runs(Module);
    impl Wake for Runs {
        fn wake(self: Arc<Self>) {
            let mut store = Store::new(self.0.engine(), ());
            let ask = Func::wrap(&mut store, |n: i32| n);
            let instance = Instance::new(&mut store, &self.0, &[ask.into()]).unwrap();
            assert_eq!(support::call::<i32, i32>(&mut store, instance, "sum", 4).unwrap(), 10);
        }
    }
    let waker = Waker::from(Arc::new(Runs(Module::new(&Engine::default(), ASKS)?)));
    in_each_mode_with(
        |config| config.consume_fuel(true),
        |engine| {
            let (mut store, instance) = yielding(engine)?;
            let mut future = Box::pin(call::<_, i32, i32>(&mut store, instance, "run", 14));
            let mut polls =
                std::iter::repeat_with(|| future.as_mut().poll(&mut Context::from_waker(&waker))).enumerate();
            let (waits, sum) = polls.find(|(_, poll)| poll.is_ready()).unwrap();
            assert!(waits > 5);
            assert_eq!(sum.map(Result::unwrap), Poll::Ready(14_042));
            Ok(())
        },
    )
}

#[test]
#[cfg_attr(emulated, ignore = "the process's memory is also QEMU's")]
fn ten_thousand_calls_wait_in_less_than_a_gibibyte() -> Result<()> {
    crate::process::alone(|| {
        let engine = Engine::default();
        let module = Module::new(
            &engine,
            ASKS.replacen("(func $inner", "(memory 1) (data (i32.const 0) \"a\") (func $inner", 1),
        )?;
        let mut linker = Linker::new(&engine);
        linker.func_wrap_async("host", "ask", |_: Caller<'_, ()>, n: i32| {
            Box::new(async move { (pause().await, n).1 })
        })?;
        let run = async || {
            let mut store = Store::new(&engine, ());
            let instance = linker.instantiate_async(&mut store, &module).await?;
            call::<_, i32, i32>(&mut store, instance, "sum", 2).await
        };
        let mut calls: Vec<_> = (0..10_000).map(|_| Box::pin(run())).collect();
        for _ in 0..2 {
            calls.iter_mut().for_each(|call| assert!(poll_once(call.as_mut()).is_pending()));
        }
        let bytes = crate::process::status("VmRSS")? + crate::process::status("VmPTE")?;
        println!("{} MiB", bytes >> 20);
        assert!(bytes < 1 << 30, "{bytes} bytes");
        // Linux allows 65,530 by default. Each call has four for its instance and two for its fiber.
        let mappings = std::fs::read_to_string("/proc/self/maps")?.lines().count();
        assert!(mappings < 62_000, "{mappings} mappings");
        calls.iter_mut().for_each(|call| assert_eq!(poll_once(call.as_mut()).map(Result::unwrap), Poll::Ready(3)));
        Ok(())
    })
}
