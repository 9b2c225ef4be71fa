//! Limits on size, stack, fuel and time.

use crate::support::*;
use std::thread;
use std::time::{Duration, Instant};
use wager::*;

const SOON: Duration = Duration::from_millis(20);

const GROW: &str = r#"
(module (memory 1) (table 1 funcref)
  (func (export "memory") (param i32) (result i32) (memory.grow (local.get 0)))
  (func (export "table") (param i32) (result i32) (table.grow (ref.null func) (local.get 0))))"#;

#[test]
fn memories_and_tables_stop_at_their_limits() -> Result<()> {
    in_each_mode(|engine| {
        let limits = StoreLimitsBuilder::new().memory_size(10 << 16).table_elements(10);
        let mut store = limited(engine, limits.clone());
        let instance = instantiate(&mut store, GROW, &[])?;
        for name in ["memory", "table"] {
            for size in 1..=ROUNDS as i32 {
                assert_eq!(call::<_, i32>(&mut store, instance, name, 1)?, if size < 10 { size } else { -1 });
            }
        }
        assert_fails(instantiate(&mut store, "(memory 11)", &[]), "memory limit");
        assert_fails(instantiate(&mut store, "(memory 1) (memory 11 11 shared)", &[]), "memory limit");
        assert_fails(instantiate(&mut store, "(table 11 funcref)", &[]), "table limit");

        let mut store = limited(engine, limits.trap_on_grow_failure(true));
        let instance = instantiate(&mut store, GROW, &[])?;
        for name in ["memory", "table"] {
            assert_fails(call::<_, i32>(&mut store, instance, name, 10), "the limit is");
        }
        Ok(())
    })
}

#[test]
fn instances_memories_and_tables_are_counted() -> Result<()> {
    let (engine, new) = (Engine::default(), StoreLimitsBuilder::new);
    for (limits, what) in
        [(new().instances(2), "instances"), (new().memories(2), "memories"), (new().tables(2), "tables")]
    {
        let mut store = limited(&engine, limits);
        instantiate(&mut store, GROW, &[])?;
        instantiate(&mut store, GROW, &[])?;
        assert_fails(instantiate(&mut store, GROW, &[]), &format!("may have 2 {what}"));
    }
    Ok(())
}

#[test]
fn a_limiter_of_the_embedders_hears_of_each_growth_and_may_panic() -> Result<()> {
    #[derive(Default)]
    struct Log(Vec<(usize, usize)>);
    impl ResourceLimiter for Log {
        fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> Result<bool> {
            self.0.push((current >> 16, desired >> 16));
            Ok(true)
        }

        fn table_growing(&mut self, _: usize, desired: usize, _: Option<usize>) -> Result<bool> {
            assert!(desired == 1, "the limiter failed");
            Ok(true)
        }
    }
    in_each_mode(|engine| {
        let mut store = Store::new(engine, Log::default());
        store.limiter(|log| log);
        let instance = instantiate(&mut store, GROW, &[])?;
        for _ in 0..ROUNDS {
            assert_panics(|| call::<_, i32>(&mut store, instance, "table", 1), "the limiter failed");
        }
        call::<_, i32>(&mut store, instance, "memory", 2)?;
        assert_eq!(store.data().0, [(0, 1), (1, 3)]);
        Ok(())
    })
}

#[test]
fn the_stack_size_bounds_the_depth_of_calls() -> Result<()> {
    let text = r#"(module (func $depth (export "depth") (param i32) (result i32)
                    (if (result i32) (local.get 0)
                      (then (i32.add (call $depth (i32.sub (local.get 0) (i32.const 1))) (i32.const 1)))
                      (else (i32.const 0)))))"#;
    let depth = |engine: &Engine, depth: i32| {
        let (mut store, instance) = start(engine, text)?;
        call::<_, i32>(&mut store, instance, "depth", depth).map(|result| assert_eq!(result, depth))
    };
    in_each_mode(|engine| depth(engine, 10_000))?;
    in_each_mode_with(
        |config| config.max_wasm_stack(64 << 10),
        |engine| {
            assert_traps(depth(engine, 100_000), Trap::StackOverflow);
            depth(engine, 50)
        },
    )?;
    assert_fails(Engine::new(Config::new().max_wasm_stack(0)), "zero");
    Ok(())
}

#[test]
#[cfg(compiles)]
fn a_recursion_that_crosses_tiers_at_each_call_goes_deep() -> Result<()> {
    let step = |name, next| {
        format!(
            r#"(func ${name} (export "{name}") (param i32) (result i32)
                 (if (result i32) (local.get 0)
                   (then (i32.add (call ${next} (i32.sub (local.get 0) (i32.const 1))) (i32.const 1)))
                   (else (i32.const 0))))"#
        )
    };
    let text = format!("(module {} {})", step("compiled", "interpreted"), step("interpreted", "compiled"));
    for tier in [wager::Tier::Tiered, wager::Tier::Compiler] {
        let engine = Engine::new(Config::new().tier(tier).stress([Stress::TierUp]).compile_only([0..=0]))?;
        let (mut store, instance) = start(&engine, &text)?;
        assert_eq!(call::<_, i32>(&mut store, instance, "compiled", 100_000)?, 100_000);
        assert_eq!(engine.stats().compilations, 1);
        assert_traps(call::<_, i32>(&mut store, instance, "compiled", -1), Trap::StackOverflow);
    }
    Ok(())
}

const COUNT: &str = r#"
(module
  (global $steps (export "steps") (mut i32) (i32.const 0))
  (table funcref (elem $step $leap))
  (func $step (global.set $steps (i32.add (global.get $steps) (i32.const 1))))
  (func $leap (call $step) (call $step))
  (func (export "count") (param $n i32)
    (loop $next
      (call_indirect (i32.lt_u (local.get $n) (i32.const 30)))
      (br_if $next (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))))"#;

#[test]
fn fuel_runs_out_at_the_same_place_in_every_tier() -> Result<()> {
    let mut configs = modes().to_vec();
    configs.push(Config::new().stress([Stress::TierUp]).clone());
    let mut outcomes = Vec::new();
    for config in &mut configs {
        let engine = Engine::new(config.consume_fuel(true))?;
        let module = Module::new(&engine, COUNT)?;
        let mut outcome = Vec::new();
        for fuel in (0..2500).step_by(7) {
            let mut store = Store::new(&engine, ());
            let instance = Instance::new(&mut store, &module, &[])?;
            store.set_fuel(fuel)?;
            let trap =
                call::<_, ()>(&mut store, instance, "count", 100).err().map(|error| error.downcast::<Trap>().unwrap());
            let steps = instance.get_global(&mut store, "steps").unwrap().get(&mut store).unwrap_i32();
            outcome.push((trap, steps, store.get_fuel()?));
        }
        let has_left_code = engine.stats().deopts > 0;
        assert_eq!(has_left_code, cfg!(compiles) && !outcomes.is_empty());
        outcomes.push(outcome);
    }
    assert_eq!(outcomes[0][0], (Some(Trap::OutOfFuel), 0, 0));
    assert!(matches!(outcomes[0].last(), Some((None, 129, 1..))));
    assert!(outcomes.iter().all(|outcome| *outcome == outcomes[0]));
    Ok(())
}

#[test]
fn a_host_function_reads_and_refills_the_fuel() -> Result<()> {
    let text =
        r#"(module (import "" "" (func $refill (result i32))) (func (export "run") (loop (br_if 0 (call $refill)))))"#;
    in_each_mode_with(
        |config| config.consume_fuel(true),
        |engine| {
            let mut store = Store::new(engine, Vec::new());
            let refill = Func::wrap(&mut store, |mut caller: Caller<'_, Vec<u64>>| {
                let left = caller.get_fuel()?;
                caller.data_mut().push(left);
                caller.set_fuel(10).map(|()| i32::from(caller.data().len() < 100))
            });
            let instance = instantiate(&mut store, text, &[refill.into()])?;
            store.set_fuel(u64::MAX)?;
            assert_eq!(store.get_fuel()?, u64::MAX);
            call::<_, ()>(&mut store, instance, "run", ())?;
            let left = store.data();
            assert!(
                left[0] > u64::MAX - 10 && left[1] < 10 && left[1..].iter().all(|fuel| *fuel == left[1]),
                "{left:?}"
            );
            Ok(())
        },
    )
}

#[test]
fn limits_that_are_off_cannot_be_set() {
    let mut store = Store::<()>::default();
    assert_fails(store.set_fuel(1), "consume_fuel");
    assert_fails(store.get_fuel(), "consume_fuel");
    assert_fails(store.set_timeout(SOON), "epoch_interruption");
    store.set_epoch_deadline(0);
    assert!(!store.is_interruptible() && !store.is_interrupted());
}

const ENDLESS: &str = r#"
(module (memory 1 1 shared)
  (func (export "loop") (loop (br 0)))
  (func $tail (export "tail") (return_call $tail))
  (func (export "wait") (drop (memory.atomic.wait32 (i32.const 0) (i32.const 0) (i64.const -1))))
  (func (export "return")))"#;

fn interruptible(test: impl Fn(&Engine) -> Result<()>) -> Result<()> {
    in_each_mode_with(|config| config.epoch_interruption(true), test)
}

#[test]
fn a_timeout_ends_loops_tail_calls_and_waits() -> Result<()> {
    interruptible(|engine| {
        let (mut store, instance) = start(engine, ENDLESS)?;
        assert_traps(call::<_, ()>(&mut store, instance, "return", ()), Trap::Interrupt);
        for name in ["loop", "tail", "wait"] {
            let began = Instant::now();
            store.set_timeout(SOON)?;
            assert_traps(call::<_, ()>(&mut store, instance, name, ()), Trap::Interrupt);
            assert!(began.elapsed() >= SOON && store.is_interrupted());
            store.set_timeout(Duration::MAX)?;
            call::<_, ()>(&mut store, instance, "return", ())?;
        }
        Ok(())
    })
}

#[test]
fn a_timeout_that_was_replaced_does_not_fire() -> Result<()> {
    interruptible(|engine| {
        let (mut store, instance) = start(engine, ENDLESS)?;
        store.set_timeout(SOON)?;
        store.set_timeout(Duration::from_secs(3600))?;
        thread::sleep(2 * SOON);
        call(&mut store, instance, "return", ())
    })
}

#[test]
fn an_epoch_ends_only_the_stores_whose_deadline_it_reaches() -> Result<()> {
    interruptible(|engine| {
        for name in ["loop", "tail", "wait"] {
            let ((mut due, first), (mut later, second)) = (start(engine, ENDLESS)?, start(engine, ENDLESS)?);
            due.set_epoch_deadline(2);
            later.set_epoch_deadline(3);
            engine.increment_epoch();
            call::<_, ()>(&mut due, first, "return", ())?;
            thread::scope(|scope| {
                scope.spawn(|| {
                    thread::sleep(SOON);
                    engine.increment_epoch();
                });
                assert_traps(call::<_, ()>(&mut due, first, name, ()), Trap::Interrupt);
            });
            call::<_, ()>(&mut later, second, "return", ())?;
        }
        Ok(())
    })
}

#[test]
fn a_host_function_that_blocks_can_keep_to_the_deadline() -> Result<()> {
    interruptible(|engine| {
        let mut store = Store::new(engine, ());
        let block = Func::wrap(&mut store, |caller: Caller<'_, ()>| -> Result<()> {
            thread::sleep(caller.deadline().unwrap().saturating_duration_since(Instant::now()));
            ensure!(!caller.is_interrupted(), Trap::Interrupt);
            Ok(())
        });
        store.set_timeout(SOON)?;
        assert_traps(block.call(&mut store, &[], &mut []), Trap::Interrupt);
        Ok(())
    })
}

#[test]
fn limits_cover_the_start_function() -> Result<()> {
    in_each_mode_with(
        |config| config.epoch_interruption(true).consume_fuel(true),
        |engine| {
            for (fuel, timeout, trap) in [(1000, Duration::MAX, Trap::OutOfFuel), (u64::MAX, SOON, Trap::Interrupt)] {
                let mut store = Store::new(engine, ());
                store.set_fuel(fuel)?;
                store.set_timeout(timeout)?;
                assert_traps(instantiate(&mut store, "(func $spin (loop (br 0))) (start $spin)", &[]), trap);
            }
            Ok(())
        },
    )
}
