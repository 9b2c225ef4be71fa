//! The profiles and the code in a serialized module: that they are used, get better, and hold no value of a guest's.

use super::{REMAINDERS, assert_sums, open, try_sum};
use crate::support::call;
use tempfile::TempDir;
use wager::{Config, Engine, Instance, Module, Result, Stats, Store, Stress};

fn blocking() -> Result<Engine> {
    Engine::new(Config::new().blocking_compile(true))
}

fn precompiled(config: &Config, text: &str) -> Result<Module> {
    open(&Engine::new(config)?, &Engine::new(config)?.precompile_module(text.as_bytes())?)
}

fn stats(module: &Module) -> Stats {
    module.engine().stats()
}

#[test]
fn a_short_job_runs_precompiled_code_alone() -> Result<()> {
    let module = precompiled(&Config::new(), REMAINDERS)?;
    // A cold start would compile both functions for this.
    assert_sums(&module, 100_000, 7);
    let Stats { cached_functions, compilations, deopts, osr_entries, .. } = stats(&module);
    assert_eq!((cached_functions, compilations, deopts, osr_entries), (2, 0, 0, 0));
    Ok(())
}

#[test]
fn a_hot_loop_leaves_precompiled_code_for_code_that_bets() -> Result<()> {
    let module = precompiled(Config::new().blocking_compile(true), REMAINDERS)?;
    assert_sums(&module, 100_000, 7);
    let stats = stats(&module);
    assert!(stats.cached_functions == 2 && stats.osr_entries > 0, "{stats:?}");
    assert!(stats.inlined_calls > 0 && stats.guards.values > 0, "{stats:?}");
    assert_sums(&module, 100_000, 13);
    Ok(())
}

#[test]
fn a_function_that_is_called_often_gets_bets_and_inlines_what_it_calls_indirectly() -> Result<()> {
    let text = r#"(module
      (table funcref (elem $remainder))
      (func $remainder (param i32 i32) (result i32) (i32.rem_u (local.get 0) (local.get 1)))
      (func (export "step") (param i32 i32 i32) (result i32)
        (call_indirect (param i32 i32) (result i32) (local.get 0) (local.get 1) (local.get 2))))"#;
    let module = precompiled(Config::new().blocking_compile(true), text)?;
    let mut store = Store::new(module.engine(), ());
    let step = Instance::new(&mut store, &module, &[])?.get_typed_func::<_, u32>(&mut store, "step")?;
    for i in 0..50_000 {
        assert_eq!(step.call(&mut store, (i, 7, 0))?, i % 7);
    }
    let stats = stats(&module);
    assert!(stats.cached_functions == 2 && stats.inlined_calls > 0 && stats.guards.values > 0, "{stats:?}");
    Ok(())
}

#[test]
fn threads_share_precompiled_code_while_it_is_replaced_in_the_background() -> Result<()> {
    let module = precompiled(&Config::new(), REMAINDERS)?;
    let deadline = std::time::Instant::now() + std::time::Duration::from_secs(120);
    let work = || {
        while stats(&module).inlined_calls == 0 {
            assert!(std::time::Instant::now() < deadline, "{:?}", stats(&module));
            assert_sums(&module, 1000, 7);
        }
        assert_sums(&module, 1000, 13);
    };
    std::thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(work)));
    Ok(())
}

#[test]
fn fuel_and_deep_recursion_do_not_notice_the_way_out_of_precompiled_code() -> Result<()> {
    let text = r#"(module (func $depth (export "depth") (param i32) (result i32) (local $i i32)
      (loop (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 3))))
      (if (result i32) (local.get 0)
        (then (i32.add (call $depth (i32.sub (local.get 0) (i32.const 1))) (i32.const 1)))
        (else (i32.const 0)))))"#;
    let fuel_left = |module: &Module| {
        let mut store = Store::new(module.engine(), ());
        store.set_fuel(10_000_000)?;
        let instance = Instance::new(&mut store, module, &[])?;
        assert_eq!(call::<u32, u32>(&mut store, instance, "depth", 30_000)?, 30_000);
        store.get_fuel()
    };
    for stress in [&[][..], &[Stress::TierUp], &[Stress::TierUp, Stress::Deopt]] {
        let mut config = Config::new();
        config.consume_fuel(true).blocking_compile(true).stress(stress.iter().copied());
        let module = precompiled(&config, text)?;
        assert_eq!(fuel_left(&module)?, fuel_left(&Module::new(&Engine::new(&config)?, text)?)?);
        assert!(stats(&module).cached_functions == 1 && stats(&module).compilations > 0, "{stress:?}");
    }
    Ok(())
}

#[test]
fn a_run_leaves_its_profile_and_its_code() -> Result<()> {
    let directory = TempDir::new()?;
    let cached = Engine::new(Config::new().blocking_compile(true).cache_dir(directory.path().join("cache")))?;
    let again = precompiled(Config::new().blocking_compile(true), REMAINDERS)?;
    for module in [Module::new(&blocking()?, REMAINDERS)?, Module::new(&cached, REMAINDERS)?, again] {
        // One is a value that stored code may bet on.
        (0..100).for_each(|round| assert_sums(&module, 1000 + round, 1));
        let warm = open(&blocking()?, &module.serialize()?)?;
        assert_sums(&warm, 100_000, 1);
        let Stats { cached_functions, compilations, deopts, .. } = stats(&warm);
        assert!(cached_functions > 0 && (compilations, deopts) == (0, 0), "{:?}", stats(&warm));
        assert_sums(&warm, 100_000, 7);
        assert!(stats(&warm).deopts > 0 && stats(&warm).inlined_calls > 0, "{:?}", stats(&warm));
    }
    Ok(())
}

#[test]
fn two_secrets_give_the_same_bytes_and_each_run_bets_on_its_own() -> Result<()> {
    let directory = TempDir::new()?;
    let after = |module: Module, secret: u32| {
        (0..100).try_for_each(|round| try_sum(&module, 1000 + round, secret).map(drop))?;
        assert!(stats(&module).guards.values > 0, "{:?}", stats(&module));
        module.serialize()
    };
    for has_cache in [false, true] {
        let generations = |secret: u32| {
            let mut config = Config::new();
            if has_cache {
                config.cache_dir(directory.path().join(secret.to_string()));
            }
            let first = after(Module::new(&Engine::new(config.blocking_compile(true))?, REMAINDERS)?, secret)?;
            let warm = open(&blocking()?, &first)?;
            let second = after(warm.clone(), secret + 2)?;
            assert!(stats(&warm).cached_functions > 0 && stats(&warm).deopts == 0, "{:?}", stats(&warm));
            Ok::<_, wager::Error>([first, second])
        };
        assert!(generations(0x4875_6e74)? == generations(0x7377_3072)?);
    }
    Ok(())
}

#[test]
fn code_that_does_not_suit_leaves_the_module_to_the_cache() -> Result<()> {
    let bytes = Engine::default().precompile_module(REMAINDERS.as_bytes())?;
    let directory = TempDir::new()?;
    for is_warm in [false, true] {
        let engine = Engine::new(Config::new().stress([Stress::TierUp]).cache_dir(directory.path().join("cache")))?;
        assert_sums(&open(&engine, &bytes)?, 100, 7);
        assert_eq!(engine.stats().cached_functions > 0, is_warm);
    }
    Ok(())
}
