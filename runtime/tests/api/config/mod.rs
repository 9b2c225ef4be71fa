//! Wasmtime's settings: each one is honoured, has no effect, or is refused by its name.

mod cache;
mod costs;
mod nans;
mod page_sizes;
mod pool;
mod reservations;

use crate::support::{assert_fails, call, instantiate, start};
use std::num::NonZeroU32;
use wager::{
    Collector, Config, Enabled, Engine, Module, OptLevel, PoolingAllocationConfig, ProfilingStrategy, Result, Store,
    Strategy, Tier, WasmFeatures,
};

type Adjust = fn(&mut Config) -> &mut Config;

const SUM: &str = r#"(func (export "sum") (param $n i32) (result i32) (local $sum i32)
  (loop (local.set $sum (i32.add (local.get $sum) (local.get $n)))
        (br_if 0 (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
  (local.get $sum))"#;

/// Runs a loop that is long enough to get hot, and gives the number of compiles that have ended by then.
fn compiles_of_a_hot_loop(config: &Config) -> Result<u64> {
    let engine = Engine::new(config)?;
    let (mut store, instance) = start(&engine, SUM)?;
    for _ in 0..4 {
        assert_eq!(call::<_, u32>(&mut store, instance, "sum", 60_000)?, 1_800_030_000);
    }
    Ok(engine.stats().compilations)
}

#[test]
fn a_promise_that_cannot_be_kept_is_refused_by_name() {
    let cases: [(Adjust, &str); 13] = [
        (|config| config.signals_based_traps(false), "signals_based_traps(false)"),
        (|config| config.async_stack_zeroing(true), "async_stack_zeroing"),
        (|config| config.guest_debug(true), "guest_debug"),
        (|config| config.wmemcheck(true), "wmemcheck"),
        (|config| config.emit_clif("clif".as_ref()), "emit_clif"),
        (|config| config.profiler(ProfilingStrategy::JitDump), "JitDump"),
        (|config| config.wasm_stack_switching(true), "wasm_stack_switching"),
        (|config| config.wasm_shared_everything_threads(true), "wasm_shared_everything_threads"),
        (|config| config.wasm_features(WasmFeatures::MEMORY_CONTROL, true), "wasm_memory_control"),
        (|config| config.cranelift_flag_enable("enable_pinned_reg"), "enable_pinned_reg"),
        (|config| config.cranelift_flag_set("enable_verifier", "maybe"), "enable_verifier"),
        (
            |config| config.allocation_strategy(PoolingAllocationConfig::new().pagemap_scan(Enabled::Yes).clone()),
            "pagemap_scan",
        ),
        (
            |config| {
                config.allocation_strategy(PoolingAllocationConfig::new().memory_protection_keys(Enabled::Yes).clone())
            },
            "memory_protection_keys",
        ),
    ];
    for (adjust, name) in cases {
        assert_fails(Engine::new(adjust(&mut Config::new())), name);
    }
}

#[test]
fn a_refused_setting_can_be_taken_back() -> Result<()> {
    let mut config = Config::new();
    config.signals_based_traps(false).wasm_stack_switching(true).profiler(ProfilingStrategy::VTune);
    config.signals_based_traps(true).wasm_stack_switching(false).profiler(ProfilingStrategy::None);
    assert!(Engine::new(&config)?.get_signals_based_traps());
    Ok(())
}

#[test]
fn hints_read_back_and_leave_the_tiers_alone() -> Result<()> {
    let mut config = Config::new();
    config.strategy(Strategy::Winch).cranelift_opt_level(OptLevel::None).collector(Collector::Null);
    config.memory_guard_size(0).cranelift_flag_enable("has_avx").cranelift_flag_set("opt_level", "none");
    let engine = Engine::new(config.blocking_compile(true))?;
    assert_eq!(engine.get_strategy(), Some(Strategy::Winch));
    assert_eq!(engine.get_cranelift_opt_level(), Some(OptLevel::None));
    assert_eq!((engine.get_collector(), engine.get_memory_guard_size()), (Some(Collector::Null), 0));
    assert!(engine.get_cranelift_flags_enabled().eq(["has_avx"]));
    assert!(engine.get_cranelift_flags_set().eq([("opt_level", "none")]));
    assert_eq!(compiles_of_a_hot_loop(&config)? > 0, cfg!(compiles));
    Ok(())
}

#[test]
fn switches_for_components_are_taken_and_components_are_not() -> Result<()> {
    let mut config = Config::new();
    config.wasm_component_model(true).wasm_component_model_async(true);
    let engine = Engine::new(config.wasm_features(WasmFeatures::COMPONENT_MODEL | WasmFeatures::CM_GC, true))?;
    assert_eq!(engine.get_wasm_features(), Engine::default().get_wasm_features());
    assert_fails(Module::new(&engine, "(component)"), "component");
    Ok(())
}

#[test]
fn proposals_can_be_switched_off_under_their_other_names() -> Result<()> {
    let cases: [(Adjust, &str); 4] = [
        (|config| config.gc_support(false), "(func (param externref))"),
        (|config| config.wasm_custom_page_sizes(false), "(memory 1 (pagesize 1))"),
        (|config| config.wasm_legacy_exceptions(false), "(func try end)"),
        (|config| config.wasm_features(WasmFeatures::SIMD | WasmFeatures::TAIL_CALL, false), "(func return_call 0)"),
    ];
    for (adjust, text) in cases {
        Module::new(&Engine::default(), text)?;
        let engine = Engine::new(adjust(&mut Config::new()))?;
        assert!(Module::new(&engine, text).is_err(), "{text}");
        Module::new(&engine, SUM)?;
    }
    Ok(())
}

#[test]
fn some_settings_mean_that_no_machine_code_is_made() -> Result<()> {
    assert_eq!(compiles_of_a_hot_loop(Config::new().enable_compiler(false).tier(Tier::Compiler))?, 0);
    assert_eq!(compiles_of_a_hot_loop(Config::new().target("pulley64")?.blocking_compile(true))?, 0);
    assert!(Engine::new(Config::new().target("pulley64")?)?.is_pulley());
    Ok(())
}

#[test]
#[cfg(compiles)]
fn without_parallel_compilation_the_calling_thread_compiles() -> Result<()> {
    let mut config = Config::new();
    assert!(compiles_of_a_hot_loop(config.parallel_compilation(false))? > 0);
    let module = Module::new(&Engine::new(&config)?, "(func)".repeat(50))?;
    let mut threads = Vec::new();
    module.compile_all(|_, _| threads.push(std::thread::current().id()))?;
    assert_eq!(threads, [std::thread::current().id(); 50]);
    Ok(())
}

#[test]
fn only_an_engine_for_this_processor_instantiates() -> Result<()> {
    assert_fails(Config::new().target("an-abacus"), "not a target triple");
    let own = Engine::new(Config::new().target(std::env::consts::ARCH)?)?;
    instantiate(&mut Store::new(&own, ()), SUM, &[])?;
    let foreign = Engine::new(Config::new().target("s390x-unknown-linux-gnu")?)?;
    assert_fails(instantiate(&mut Store::new(&foreign, ()), SUM, &[]), "s390x");
    Ok(())
}

#[test]
fn zeal_makes_allocations_collect() -> Result<()> {
    let engine = Engine::new(Config::new().gc_zeal_alloc_counter(NonZeroU32::new(1))?)?;
    let mut store = Store::new(&engine, ());
    let counted = std::sync::Arc::new(());
    for _ in 0..100 {
        wager::ExternRef::new(wager::RootScope::new(&mut store), counted.clone())?;
    }
    assert!(std::sync::Arc::strong_count(&counted) < 10);
    Ok(())
}

#[test]
fn a_weak_engine_lasts_as_long_as_anything_of_the_engine() -> Result<()> {
    Engine::tls_eager_initialize();
    let engine = Engine::new(Config::new().epoch_interruption(true).tier(Tier::Interpreter))?;
    let weak = engine.weak();
    assert!(Engine::same(&weak.upgrade().unwrap(), &engine));
    let (mut store, instance) = start(&engine, SUM)?;
    drop(engine);
    store.set_epoch_deadline(1);
    assert_eq!(call::<_, i32>(&mut store, instance, "sum", 4)?, 10);
    assert!(weak.upgrade().is_some());
    drop(store);
    assert!(weak.upgrade().is_none());
    Ok(())
}
