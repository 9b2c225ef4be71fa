//! An immutable imported global is a constant, until an instance imports another value.

use super::{HOT, blocking};
use crate::support::{call, in_each_tier};
use tempfile::TempDir;
use wager::*;

fn module(engine: &Engine, name: &str) -> Result<Module> {
    let text = format!(
        r#"(module
          (import "env" "{name}" (global $base i32))
          (global $derived i32 (i32.sub (i32.mul (global.get $base) (i32.const 3)) (i32.const 100)))
          (func (export "run") (param $n i32) (result i32) (local $sum i32)
            (loop $again
              (local.set $sum (i32.add (i32.xor (local.get $sum) (global.get $base)) (global.get $derived)))
              (br_if $again (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
            (local.get $sum)))"#
    );
    Module::new(engine, text)
}

fn check(module: &Module, base: i32) -> Result<()> {
    let mut store = Store::new(module.engine(), ());
    let global = Global::new(&mut store, GlobalType::new(ValType::I32, Mutability::Const), Val::I32(base))?;
    let instance = Instance::new(&mut store, module, &[global.into()])?;
    let expected = (0..HOT).fold(0, |sum: i32, _| (sum ^ base).wrapping_add(base.wrapping_mul(3) - 100));
    assert_eq!(call::<_, i32>(&mut store, instance, "run", HOT)?, expected);
    Ok(())
}

fn changed_values(module: &Module) -> usize {
    let is_change = |event: &profile::Event| matches!(&event.kind, profile::EventKind::Deopt { reason, .. } if reason == "value changed");
    module.profile().events.into_iter().filter(is_change).count()
}

#[test]
fn another_value_deoptimizes() -> Result<()> {
    let module = module(&blocking()?, "base")?;
    check(&module, 7)?;
    check(&module, 7)?;
    assert_eq!((module.engine().stats().guards.values > 0, changed_values(&module)), (true, 0));
    check(&module, -9)?;
    let changes = changed_values(&module);
    assert!(changes > 0);
    [7, -9, 11].into_iter().try_for_each(|base| check(&module, base))?;
    in_each_tier(|engine| {
        let module = self::module(engine, "base")?;
        [7, 0x7000_0000, 7].into_iter().try_for_each(|base| check(&module, base))
    })
}

#[test]
fn only_the_places_of_dynamic_linking_go_to_the_cache() -> Result<()> {
    const BASE: i32 = 0x1357_9bd1;
    /// How aarch64 sets bits 16 to 31 of a register.
    const MOVK_16: u32 = 0x72a0_0000;
    for (name, is_stored) in [("__memory_base", true), ("key", false)] {
        let directory = TempDir::new()?;
        let cache = directory.path().join("cache");
        let engine = || Engine::new(Config::new().blocking_compile(true).record_events(true).cache_dir(&cache));
        check(&module(&engine()?, name)?, BASE)?;
        let files = std::fs::read_dir(&cache)?.map(|entry| std::fs::read(entry?.path()));
        let bytes = files.collect::<std::io::Result<Vec<_>>>()?.concat();
        let holds_base = |word: u32| word == BASE as u32 || word & !0x8000_001f == MOVK_16 | (BASE as u32 >> 16) << 5;
        assert_eq!(bytes.array_windows().map(|&word| u32::from_le_bytes(word)).any(holds_base), is_stored);

        let module = module(&engine()?, name)?;
        check(&module, 5)?;
        assert!(module.engine().stats().cached_functions > 0);
        assert_eq!(changed_values(&module) > 0, is_stored);
    }
    Ok(())
}
