//! Code in the cache or in a serialized module holds nothing of another module, and gives way to code that does.

use super::{ADAPTER, CALLER, HOT, Modules, WHOLE_CHAIN, blocking, callee};
use tempfile::TempDir;
use wager::{Config, Engine, Module, Result};

fn assert_inlines(modules: &Modules, each: i32) -> Result<()> {
    let mut chain = modules.link(0)?;
    for _ in 0..3 {
        assert_eq!(chain.run(HOT, 0)?, HOT * each);
    }
    assert!(modules.inlined().iter().any(|path| path == WHOLE_CHAIN), "{:?}", modules.inlined());
    Ok(())
}

#[test]
fn cached_code_inlines_whatever_its_import_is_bound_to_in_each_run() -> Result<()> {
    let directory = TempDir::new()?;
    for addend in [1, 1, 2, 1] {
        let is_warm = directory.path().join("cache").exists();
        let engine = Engine::new(Config::new().blocking_compile(true).cache_dir(directory.path().join("cache")))?;
        assert_inlines(&Modules::new(&engine, addend)?, addend)?;
        assert_eq!(engine.stats().cached_functions > 0, is_warm);
    }
    Ok(())
}

#[test]
fn a_module_that_was_serialized_while_it_inlined_one_callee_serves_another() -> Result<()> {
    let modules = Modules::new(&blocking()?, 1)?;
    assert_inlines(&modules, 1)?;
    let engine = blocking()?;
    // SAFETY: the bytes have just been serialized.
    let reload = |module: &Module| unsafe { Module::deserialize(&engine, module.serialize()?) };
    let reloaded =
        Modules { caller: reload(&modules.caller)?, adapter: reload(&modules.adapter)?, callee: callee(&engine, 2)? };
    drop(modules);
    assert_inlines(&reloaded, 2)?;
    assert!(engine.stats().cached_functions > 0);
    Ok(())
}

#[test]
fn precompiled_modules_come_to_inline_each_other() -> Result<()> {
    let engine = blocking()?;
    // SAFETY: the bytes have just been precompiled.
    let load = |text: &str| unsafe { Module::deserialize(&engine, engine.precompile_module(text.as_bytes())?) };
    assert_inlines(&Modules { caller: load(CALLER)?, adapter: load(ADAPTER)?, callee: callee(&engine, 3)? }, 3)
}
