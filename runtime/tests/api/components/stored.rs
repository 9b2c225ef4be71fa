//! Components that are serialized, or come from files and the cache.

use super::call;
use crate::support::{assert_fails, in_each_mode};
use std::fs;
use std::time::Duration;
use tempfile::TempDir;
use wager::component::{Component, Linker};
use wager::{CodeBuilder, Config, Engine, Module, ModuleVersionStrategy, Precompiled, Result, Store};

const HEADER_BYTES: usize = 36;
const COMPILES: bool = cfg!(compiles);

/// `f(x)` is `(x + 1) * 2`, through two core modules and an adapter.
const CHAIN: &str = r#"(component
  (component $inner
    (core module $add (func (export "f") (param i32) (result i32) (i32.add (local.get 0) (i32.const 1))))
    (core instance $i (instantiate $add))
    (func (export "f") (param "x" u32) (result u32) (canon lift (core func $i "f"))))
  (component $outer
    (import "f" (func $f (param "x" u32) (result u32)))
    (core func $f (canon lower (func $f)))
    (core module $double
      (import "" "f" (func $f (param i32) (result i32)))
      (func (export "f") (param i32) (result i32) (i32.mul (call $f (local.get 0)) (i32.const 2))))
    (core instance $i (instantiate $double (with "" (instance (export "f" (func $f))))))
    (func (export "f") (param "x" u32) (result u32) (canon lift (core func $i "f"))))
  (instance $inner (instantiate $inner))
  (instance $outer (instantiate $outer (with "f" (func $inner "f"))))
  (export "f" (func $outer "f")))"#;

/// [`CHAIN`], with code that no later Wager can use. Never write this file again.
const VERSION_1: &[u8] = include_bytes!("version-1.cwasm");

fn open(engine: &Engine, bytes: &[u8]) -> Result<Component> {
    // SAFETY: each test makes its own bytes, and damages them in no way that a checksum misses.
    unsafe { Component::deserialize(engine, bytes) }
}

fn apply(component: &Component, name: &str, x: u32) -> Result<u32> {
    let mut store = Store::new(component.engine(), ());
    let instance = Linker::new(component.engine()).instantiate(&mut store, component)?;
    call(&mut store, instance, name, (x,)).map(|(result,)| result)
}

#[test]
fn version_1_opens_and_runs() -> Result<()> {
    assert_eq!(VERSION_1[8..16], [1, 0, 0, 0, 1, 0, 0, 0]);
    assert_eq!(Engine::detect_precompiled(VERSION_1), Some(Precompiled::Component));
    in_each_mode(|engine| {
        assert_eq!(apply(&open(engine, VERSION_1)?, "f", 20)?, 42);
        Ok(())
    })
}

#[test]
fn each_module_and_adapter_starts_in_its_own_code() -> Result<()> {
    let binary = wat::parse_str(CHAIN)?;
    let bytes = Engine::default().precompile_component(CHAIN.as_bytes())?;
    assert_eq!(bytes[HEADER_BYTES..][..binary.len()], binary);
    let built = CodeBuilder::new(&Engine::default()).wasm_binary(&binary, None)?.compile_component_serialized()?;
    let again = open(&Engine::default(), &bytes)?.serialize()?;
    let directory = TempDir::new()?;
    let path = directory.path().join("chain.cwasm");
    for bytes in [bytes, built, again] {
        fs::write(&path, &bytes)?;
        // SAFETY: as for `open`.
        let from_file = unsafe { Component::deserialize_file(&Engine::default(), &path)? };
        for component in [open(&Engine::default(), &bytes)?, from_file] {
            assert_eq!(apply(&component, "f", 20)?, 42);
            let stats = component.engine().stats();
            assert_eq!((stats.cached_functions, stats.compilations), (if COMPILES { 3 } else { 0 }, 0));
        }
    }
    Ok(())
}

#[test]
fn what_is_not_a_serialized_component_is_named() -> Result<()> {
    let engine = Engine::default();
    assert_fails(open(&engine, &engine.precompile_module(b"(module)")?), "a serialized core module");
    assert_fails(open(&engine, &wat::parse_str(CHAIN)?), "`Component::new`");
    assert_fails(Component::new(&engine, VERSION_1), "`Component::deserialize`");
    assert_fails(Module::new(&engine, VERSION_1), "serialized");
    let labelled = Engine::new(Config::new().module_version(ModuleVersionStrategy::Custom("2".into()))?)?;
    assert_fails(open(&labelled, VERSION_1), "asks for `2`");
    assert_eq!(apply(&open(&labelled, &labelled.precompile_component(CHAIN.as_bytes())?)?, "f", 0)?, 2);
    Ok(())
}

#[test]
fn damage_is_an_error_or_leaves_the_result_alone() -> Result<()> {
    let engine = Engine::default();
    let bytes = engine.precompile_component(CHAIN.as_bytes())?;
    let end_of_binary = HEADER_BYTES + wat::parse_str(CHAIN)?.len();
    for offset in 0..bytes.len() {
        let mut flipped = bytes.clone();
        flipped[offset] ^= 1 << (offset % 8);
        for damaged in [&flipped, &bytes[..offset]] {
            match open(&engine, damaged) {
                outcome if offset < end_of_binary => assert_fails(outcome, "serialized"),
                outcome => assert_eq!(apply(&outcome?, "f", 20)?, 42),
            }
        }
    }
    Ok(())
}

#[test]
fn large_modules_that_differ_only_in_their_code_are_kept_apart_by_the_cache() -> Result<()> {
    let part = |name: &str, addend: u32| {
        format!(
            r#"(core module ${name}
                 (func (export "f") (param i32) (result i32) (i32.add (i32.load8_u (local.get 0)) (i32.const {addend})))
                 (func {})
                 (memory 9) (data (i32.const 0) "{}"))
               (core instance ${name} (instantiate ${name}))
               (func (export "{name}") (param "x" u32) (result u32) (canon lift (core func ${name} "f")))"#,
            "nop ".repeat(40_000),
            name.repeat(300_000),
        )
    };
    let binary = wat::parse_str(format!("(component {} {})", part("a", 1), part("b", 10)))?;
    let directory = TempDir::new()?;
    let path = directory.path().join("twins.wasm");
    fs::write(&path, &binary)?;
    // Only a file that has been left alone for so long is recognized without being read.
    std::thread::sleep(Duration::from_millis(3100));
    for run in 0..2 {
        let engine = Engine::new(Config::new().cache_dir(directory.path().join("cache")))?;
        let component = Component::from_file(&engine, &path)?;
        assert_eq!((apply(&component, "a", 299_999)?, apply(&component, "b", 299_999)?), (98, 108));
        // They have one entry between them, and the second was saved last.
        assert_eq!(engine.stats().cached_functions, u64::from(COMPILES && run > 0));
        component.compile_all(|done, total| assert!(done <= total && total == 4))?;
        assert!(component.serialize()?[HEADER_BYTES..].starts_with(&binary));
    }
    Ok(())
}
