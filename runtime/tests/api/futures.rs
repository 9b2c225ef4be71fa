//! Async calls: waiting, yielding, moving between threads, and being dropped.

mod suspended;

use crate::support::{
    ROUNDS, assert_fails, assert_panics, assert_traps, in_each_gc_mode, in_each_mode, in_each_tier, in_each_tier_with,
};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use wager::{
    AsContextMut, Caller, Engine, Extern, Func, FuncType, Instance, Linker, Memory, MemoryType, Module,
    ResourceLimiterAsync, Result, Store, Trap, UpdateDeadline, Val, ValType, WasmBacktrace, WasmParams, WasmResults,
};

#[derive(Default)]
struct Wakes(AtomicUsize);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

/// Gives the output, and how often the future was pending. It must have asked to be woken each time.
pub fn count_waits<T>(future: impl Future<Output = T> + Send) -> (T, usize) {
    let wakes = Arc::<Wakes>::default();
    let waker = Waker::from(wakes.clone());
    let mut future = pin!(future);
    for waits in 0.. {
        assert_eq!(wakes.0.load(SeqCst), waits);
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return (output, waits);
        }
    }
    unreachable!()
}

pub fn finish<T>(future: impl Future<Output = T> + Send) -> T {
    count_waits(future).0
}

fn poll_once<F: Future + ?Sized>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

/// Pending once.
pub async fn pause() {
    let mut has_paused = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut has_paused, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

async fn call<T: Send + 'static, P: WasmParams, R: WasmResults>(
    mut store: impl AsContextMut<Data = T>,
    instance: Instance,
    name: &str,
    params: P,
) -> Result<R> {
    instance.get_typed_func(&mut store, name)?.call_async(&mut store, params).await
}

fn start<T: Send>(store: &mut Store<T>, text: &str, imports: &[Extern]) -> Result<Instance> {
    let module = Module::new(store.engine(), text)?;
    finish(Instance::new_async(store, &module, imports))
}

/// `sum(n)` adds up the host's answers for `n`, `n - 1` and so on.
const ASKS: &str = r#"(module (import "host" "ask" (func $ask (param i32) (result i32)))
  (func $inner (param i32) (result i32) (i32.add (call $ask (local.get 0)) (i32.const 0)))
  (func (export "sum") (param $n i32) (result i32) (local $sum i32)
    (loop (local.set $sum (i32.add (local.get $sum) (call $inner (local.get $n))))
      (br_if 0 (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
    (local.get $sum)))"#;

const SPINS: &str = r#"(module (global $step (export "step") (mut i64) (i64.const 1))
  (func (export "count") (param $n i32) (result i64) (local $sum i64) (local $half f64)
    (loop (local.set $sum (i64.add (local.get $sum) (global.get $step)))
      (local.set $half (f64.add (local.get $half) (f64.const 0.5)))
      (br_if 0 (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
    (i64.add (local.get $sum) (i64.trunc_f64_s (local.get $half)))))"#;

#[test]
fn a_guest_waits_for_typed_and_untyped_host_functions() -> Result<()> {
    in_each_tier(|engine| {
        let mut typed = Linker::new(engine);
        typed.func_wrap_async("host", "ask", |mut caller: Caller<'_, u32>, (n,): (i32,)| {
            Box::new(async move {
                pause().await;
                *caller.data_mut() += 1;
                2 * n
            })
        })?;
        let mut untyped = Linker::new(engine);
        let ty = FuncType::new(engine, [ValType::I32], [ValType::I32]);
        untyped.func_new_async("host", "ask", ty, |mut caller: Caller<'_, u32>, params, results| {
            Box::new(async move {
                pause().await;
                *caller.data_mut() += 1;
                results[0] = Val::I32(2 * params[0].unwrap_i32());
                Ok(())
            })
        })?;
        for linker in [typed, untyped] {
            let mut store = Store::new(engine, 0);
            let instance = finish(linker.instantiate_async(&mut store, &Module::new(engine, ASKS)?))?;
            let (sum, waits) = count_waits(call::<_, i32, i32>(&mut store, instance, "sum", 30));
            assert_eq!((sum?, waits, *store.data()), (930, 30, 30));
            let mut results = [Val::I32(0)];
            let sum = instance.get_func(&mut store, "sum").unwrap();
            finish(sum.call_async(&mut store, &[Val::I32(3)], &mut results))?;
            assert_eq!(results[0].i32(), Some(12));
            assert_fails(sum.call(&mut store, &[Val::I32(3)], &mut results), "`*_async` functions");
        }
        Ok(())
    })
}

#[test]
fn traps_errors_exceptions_and_panics_come_out_after_a_wait() -> Result<()> {
    let text = r#"(module (import "host" "wait" (func $wait (param i32))) (memory 1) (tag $tag (param i32))
      (func $down (call $down))
      (func (export "fault") (call $wait (i32.const 0)) (drop (i32.load (i32.const -1))))
      (func (export "overflow") (call $wait (i32.const 0)) (call $down))
      (func (export "host") (param i32) (call $wait (local.get 0)))
      (func $throw (call $wait (i32.const 0)) (throw $tag (i32.const 7)))
      (func (export "catch") (result i32) (block (result i32) (try_table (catch $tag 0) (call $throw)) (i32.const 0))))"#;
    in_each_tier(|engine| {
        let mut store = Store::new(engine, ());
        let wait = Func::wrap_async(&mut store, |_: Caller<'_, ()>, how: i32| {
            Box::new(async move {
                pause().await;
                assert!(how != 2, "the host's panic");
                if how == 1 { Err(wager::format_err!("the host's error")) } else { Ok(()) }
            })
        });
        let instance = start(&mut store, text, &[wait.into()])?;
        for _ in 0..4 {
            assert_traps(finish(call::<_, (), ()>(&mut store, instance, "fault", ())), Trap::MemoryOutOfBounds);
            assert_traps(finish(call::<_, (), ()>(&mut store, instance, "overflow", ())), Trap::StackOverflow);
            let error = finish(call::<_, i32, ()>(&mut store, instance, "host", 1)).unwrap_err();
            assert_eq!(error.downcast_ref::<WasmBacktrace>().map(|backtrace| backtrace.frames().len()), Some(1));
            assert_panics(|| finish(call::<_, i32, ()>(&mut store, instance, "host", 2)), "the host's panic");
            assert_eq!(finish(call::<_, (), i32>(&mut store, instance, "catch", ()))?, 7);
        }
        Ok(())
    })
}

#[test]
fn dropping_a_call_unwinds_it_and_the_store_still_works() -> Result<()> {
    in_each_tier(|engine| {
        let held = Arc::new(());
        let mut store = Store::new(engine, held.clone());
        let ask = Func::wrap_async(&mut store, |caller: Caller<'_, Arc<()>>, n: i32| {
            let held = caller.data().clone();
            Box::new(async move {
                pause().await;
                drop(held);
                n
            })
        });
        let instance = start(&mut store, ASKS, &[ask.into()])?;
        for polls in 0..ROUNDS {
            let mut future = Box::pin(call::<_, i32, i32>(&mut store, instance, "sum", 100));
            (0..polls).for_each(|_| assert!(poll_once(future.as_mut()).is_pending()));
            assert_eq!(Arc::strong_count(&held), 2 + usize::from(polls > 0));
            drop(future);
            assert_eq!(Arc::strong_count(&held), 2);
            assert!(WasmBacktrace::capture(&store).frames().is_empty());
            assert_eq!(finish(call::<_, i32, i32>(&mut store, instance, "sum", 4))?, 10);
        }
        Ok(())
    })
}

#[test]
fn a_leaked_call_leaves_the_store_usable() -> Result<()> {
    in_each_gc_mode(|engine| {
        let mut store = Store::new(engine, ());
        let ask =
            Func::wrap_async(&mut store, |_: Caller<'_, ()>, n: i32| Box::new(async move { (pause().await, n).1 }));
        let instance = start(&mut store, ASKS, &[ask.into()])?;
        let mut future = Box::pin(call::<_, i32, i32>(&mut store, instance, "sum", 100));
        assert!(poll_once(future.as_mut()).is_pending());
        std::mem::forget(future);
        wager::ExternRef::new(&mut store, ())?;
        store.gc(None)?;
        assert_eq!(finish(call::<_, i32, i32>(&mut store, instance, "sum", 4))?, 10);
        Ok(())
    })
}

#[test]
fn host_functions_call_back_and_endless_nesting_traps() -> Result<()> {
    in_each_mode(|engine| {
        let mut store = Store::new(engine, None::<Instance>);
        let ask = Func::wrap_async(&mut store, |mut caller: Caller<'_, Option<Instance>>, n: i32| {
            Box::new(async move {
                pause().await;
                let instance = caller.data().unwrap();
                if n == 1 { Ok(1) } else { call::<_, i32, i32>(&mut caller, instance, "sum", n - 1).await }
            })
        });
        let instance = start(&mut store, ASKS, &[ask.into()])?;
        *store.data_mut() = Some(instance);
        assert_eq!(finish(call::<_, i32, i32>(&mut store, instance, "sum", 6))?, 32);
        assert_traps(finish(call::<_, i32, i32>(&mut store, instance, "sum", 1_000_000)), Trap::StackOverflow);
        Ok(())
    })
}

#[test]
fn a_blocking_call_within_an_async_one_cannot_suspend_it() -> Result<()> {
    let engine = Engine::new(wager::Config::new().epoch_interruption(true))?;
    let mut store = Store::new(&engine, None::<Instance>);
    store.set_epoch_deadline(1);
    store.epoch_deadline_callback(|_| Ok(UpdateDeadline::Yield(1)));
    let ask = Func::wrap(&mut store, |mut caller: Caller<'_, Option<Instance>>, n: i32| {
        caller.engine().increment_epoch();
        let instance = caller.data().unwrap();
        crate::support::call::<i32, i32>(&mut caller, instance, "sum", n)
    });
    let instance = start(&mut store, ASKS, &[ask.into()])?;
    *store.data_mut() = Some(instance);
    let (outcome, waits) = count_waits(call::<_, i32, i32>(&mut store, instance, "sum", 1));
    assert_fails(outcome, "a yield needs an async call");
    assert_eq!(waits, 0);
    Ok(())
}

#[test]
fn fuel_yields_at_its_interval_and_costs_what_it_did() -> Result<()> {
    in_each_tier_with(
        |config| config.consume_fuel(true),
        |engine| {
            let (mut plain, instance) = (Store::new(engine, ()), Module::new(engine, SPINS)?);
            plain.set_fuel(1 << 40)?;
            let instance = Instance::new(&mut plain, &instance, &[])?;
            plain.set_fuel(1 << 40)?;
            crate::support::call::<i32, i64>(&mut plain, instance, "count", 10_000)?;
            let cost = (1 << 40) - plain.get_fuel()?;

            let mut store = Store::new(engine, ());
            store.set_fuel(1000)?;
            assert_fails(store.fuel_async_yield_interval(Some(0)), "must not be 0");
            store.fuel_async_yield_interval(Some(1000))?;
            let instance = start(&mut store, SPINS, &[])?;
            store.set_fuel(cost)?;
            let (sum, yields) = count_waits(call::<_, i32, i64>(&mut store, instance, "count", 10_000));
            assert_eq!((sum?, store.get_fuel()?), (15_000, 0));
            assert!(yields.abs_diff(cost as usize / 1000) <= 3, "{yields} yields for {cost}");
            store.set_fuel(cost - 1)?;
            assert_traps(finish(call::<_, i32, i64>(&mut store, instance, "count", 10_000)), Trap::OutOfFuel);
            Ok(())
        },
    )
}

#[test]
fn compiled_code_yields_without_a_deopt() -> Result<()> {
    let engine = Engine::new(wager::Config::new().consume_fuel(true).epoch_interruption(true).blocking_compile(true))?;
    let mut store = Store::new(&engine, ());
    store.set_fuel(u64::MAX)?;
    store.fuel_async_yield_interval(Some(100))?;
    store.epoch_deadline_async_yield_and_update(0);
    let instance = start(&mut store, SPINS, &[])?;
    let (sum, yields) = count_waits(call::<_, i32, i64>(&mut store, instance, "count", 20_000));
    assert!(sum? == 30_000 && yields > 22_000, "{yields}");
    let stats = engine.stats();
    // The loop's end has never been seen before.
    assert!(stats.deopts <= 1 && stats.osr_entries == u64::from(cfg!(compiles)), "{stats:?}");
    Ok(())
}

#[test]
fn an_epoch_callback_changes_the_store_under_running_code() -> Result<()> {
    in_each_tier_with(
        |config| config.epoch_interruption(true),
        |engine| {
            let mut store = Store::new(engine, 0);
            store.set_epoch_deadline(1);
            let instance = crate::support::instantiate(&mut store, SPINS, &[])?;
            let step = instance.get_global(&mut store, "step").unwrap();
            // It is asked at every check, and the step is 1000 from the hundredth on.
            store.epoch_deadline_callback(move |mut store| {
                *store.data_mut() += 1;
                match *store.data() {
                    100 => step.set(&mut store, Val::I64(1000))?,
                    1000 => return Ok(UpdateDeadline::Interrupt),
                    1001 => wager::bail!("the callback's error"),
                    _ => {}
                }
                Ok(UpdateDeadline::Continue(0))
            });
            store.set_epoch_deadline(0);
            let count = instance.get_typed_func::<i32, i64>(&mut store, "count")?;
            // The first check is at the function's entry.
            assert_eq!(count.call(&mut store, 200)?, 98 + 102 * 1000 + 100);
            assert_traps(count.call(&mut store, 2000), Trap::Interrupt);
            assert_fails(count.call(&mut store, 2000), "the callback's error");
            store.set_timeout(std::time::Duration::ZERO)?;
            assert_traps(count.call(&mut store, 1), Trap::Interrupt);
            store.set_timeout(std::time::Duration::MAX)?;
            store.epoch_deadline_trap();
            assert_traps(count.call(&mut store, 1), Trap::Interrupt);
            assert_eq!(*store.data(), 1001);
            Ok(())
        },
    )
}

#[test]
fn an_epoch_yield_waits_for_the_next_deadline() -> Result<()> {
    in_each_tier_with(
        |config| config.epoch_interruption(true),
        |engine| {
            let mut store = Store::new(engine, ());
            store.set_epoch_deadline(5);
            let ask = Func::wrap(&mut store, |caller: Caller<'_, ()>, n: i32| (caller.engine().increment_epoch(), n).1);
            let instance = start(&mut store, ASKS, &[ask.into()])?;
            store.epoch_deadline_async_yield_and_update(5);
            let (sum, yields) = count_waits(call::<_, i32, i32>(&mut store, instance, "sum", 53));
            assert_eq!((sum?, yields), (1431, 10));
            store.set_epoch_deadline(0);
            store.epoch_deadline_callback(|_| Ok(UpdateDeadline::YieldCustom(100, Box::pin(pause()))));
            assert_eq!(count_waits(call::<_, i32, i32>(&mut store, instance, "sum", 3)).1, 1);
            Ok(())
        },
    )
}

/// Allows three pages and three elements, after a wait.
struct SlowLimiter;

#[async_trait::async_trait]
impl ResourceLimiterAsync for SlowLimiter {
    async fn memory_growing(&mut self, _: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        pause().await;
        Ok(desired <= 3 << 16)
    }

    async fn table_growing(&mut self, _: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        pause().await;
        Ok(desired <= 3)
    }
}

#[test]
fn a_limiter_waits_for_the_guest_and_for_the_host() -> Result<()> {
    let text = r#"(module (memory 1) (table 1 funcref)
      (func (export "grow") (result i32 i32) (memory.grow (i32.const 1)) (table.grow (ref.null func) (i32.const 1))))"#;
    in_each_tier(|engine| {
        let mut store = Store::new(engine, SlowLimiter);
        store.limiter_async(|limiter| limiter);
        let module = Module::new(engine, text)?;
        assert_fails(Instance::new(&mut store, &module, &[]), "`*_async` functions");
        let (instance, waits) = count_waits(Instance::new_async(&mut store, &module, &[]));
        let instance = instance?;
        assert_eq!(waits, 2);
        for expected in [1, 2, -1, -1] {
            let (old, waits) = count_waits(call::<_, (), (i32, i32)>(&mut store, instance, "grow", ()));
            assert_eq!((old?, waits), ((expected, expected), 2));
        }
        let memory = finish(Memory::new_async(&mut store, MemoryType::new(1, None)))?;
        assert_eq!(finish(memory.grow_async(&mut store, 2))?, 1);
        assert!(finish(memory.grow_async(&mut store, 1)).is_err());
        assert_fails(memory.grow(&mut store, 1), "an async limiter needs an async call");
        Ok(())
    })
}

#[test]
fn a_command_waits_in_a_new_instance_for_each_call() -> Result<()> {
    let text = r#"(module (import "host" "wait" (func $wait)) (start $wait)
      (global $calls (mut i32) (i32.const 0))
      (func (export "_start"))
      (func (export "count") (result i32)
        (global.set $calls (i32.add (global.get $calls) (i32.const 1)))
        (call $wait)
        (global.get $calls)))"#;
    in_each_mode(|engine| {
        let mut store = Store::new(engine, ());
        let mut linker = Linker::new(engine);
        linker.func_wrap_async("host", "wait", |_: Caller<'_, ()>, (): ()| Box::new(pause()))?;
        finish(linker.module_async(&mut store, "command", &Module::new(engine, text)?))?;
        let count = linker.get(&mut store, "command", "count")?.into_func().unwrap().typed::<(), i32>(&store)?;
        for _ in 0..ROUNDS {
            let (calls, waits) = count_waits(count.call_async(&mut store, ()));
            assert_eq!((calls?, waits), (1, 2));
        }
        Ok(())
    })
}
