//! Running a test in each mode, and the steps that most tests share.

pub mod runner;

use std::fmt::Debug;
use wager::*;

/// How often a test repeats a step so that, under stress, it runs interpreted, compiled and deoptimized.
pub const ROUNDS: usize = 12;

/// The interpreter alone, and constant movement between the tiers.
pub fn modes() -> [Config; 2] {
    let mut modes = [Config::new(), Config::new()];
    modes[0].tier(Tier::Interpreter);
    modes[1].stress([Stress::TierUp, Stress::Deopt]);
    modes
}

pub fn in_each_mode(test: impl Fn(&Engine) -> Result<()>) -> Result<()> {
    in_each_mode_with(|config| config, test)
}

pub fn in_each_mode_with(
    adjust: impl Fn(&mut Config) -> &mut Config,
    test: impl Fn(&Engine) -> Result<()>,
) -> Result<()> {
    modes().iter_mut().try_for_each(|config| with_engine(adjust(config), &test))
}

pub fn in_each_tier(test: impl Fn(&Engine) -> Result<()>) -> Result<()> {
    in_each_tier_with(|config| config, test)
}

/// Each mode, and the two in which code stays compiled: with bets and without.
pub fn in_each_tier_with(
    adjust: impl Fn(&mut Config) -> &mut Config,
    test: impl Fn(&Engine) -> Result<()>,
) -> Result<()> {
    in_each_mode_with(&adjust, &test)?;
    if cfg!(compiles) {
        for config in [Config::new().stress([Stress::TierUp]), Config::new().tier(Tier::Compiler)] {
            with_engine(adjust(config), |engine| {
                test(engine)?;
                assert!(engine.stats().compilations > 0);
                Ok(())
            })?;
        }
    }
    Ok(())
}

/// Each mode, and one in which nearly every allocation also moves every object.
pub fn in_each_gc_mode(test: impl Fn(&Engine) -> Result<()>) -> Result<()> {
    in_each_mode(&test)?;
    with_engine(Config::new().stress([Stress::TierUp, Stress::Deopt, Stress::Gc]), test)
}

pub fn with_engine(config: &Config, test: impl Fn(&Engine) -> Result<()>) -> Result<()> {
    // Shown only if the test fails.
    println!("{config:?}");
    let engine = Engine::new(config)?;
    test(&engine)?;
    assert_eq!(engine.stats().failed_compilations, 0);
    Ok(())
}

pub fn limited(engine: &Engine, limits: StoreLimitsBuilder) -> Store<StoreLimits> {
    let mut store = Store::new(engine, limits.build());
    store.limiter(|limits| limits);
    store
}

pub fn instantiate<T>(store: &mut Store<T>, text: &str, imports: &[Extern]) -> Result<Instance> {
    let module = Module::new(store.engine(), text)?;
    Instance::new(store, &module, imports)
}

/// A store with one instance that has no imports.
pub fn start(engine: &Engine, text: &str) -> Result<(Store<()>, Instance)> {
    let mut store = Store::new(engine, ());
    let instance = instantiate(&mut store, text, &[])?;
    Ok((store, instance))
}

pub fn call<P: WasmParams, R: WasmResults>(
    mut store: impl AsContextMut,
    instance: Instance,
    name: &str,
    params: P,
) -> Result<R> {
    instance.get_typed_func(&mut store, name)?.call(&mut store, params)
}

pub fn exported_func<T>(caller: &mut Caller<'_, T>, name: &str) -> Func {
    caller.get_export(name).and_then(Extern::into_func).expect("the caller exports the function")
}

#[track_caller]
pub fn assert_traps<T: Debug>(result: Result<T>, expected: Trap) {
    let error = result.unwrap_err();
    assert_eq!(error.downcast_ref(), Some(&expected), "{error:?}");
}

#[track_caller]
pub fn assert_fails<T>(result: Result<T>, expected: &str) {
    let Err(error) = result else { panic!("no error, expected `{expected}`") };
    let message = format!("{error:#}");
    assert!(message.contains(expected), "expected `{expected}` in: {message}");
}

#[track_caller]
pub fn assert_panics<T>(action: impl FnOnce() -> T, expected: &str) {
    let Err(panic) = std::panic::catch_unwind(std::panic::AssertUnwindSafe(action)) else { panic!("no panic") };
    let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    assert!(message.is_some_and(|message| message.contains(expected)), "expected `{expected}` in: {message:?}");
}

/// Appends a custom section to a binary module.
pub fn add_custom_section(module: &mut Vec<u8>, name: &str, data: &[u8]) {
    use wasm_encoder::Section;
    wasm_encoder::CustomSection { name: name.into(), data: data.into() }.append_to(module);
}
