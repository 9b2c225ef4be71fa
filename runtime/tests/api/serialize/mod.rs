//! Serialized modules: that they hold the whole module, and open in every engine and by every route.

#[cfg(compiles)]
mod code;
mod format;

use crate::support::{add_custom_section, assert_fails, call, in_each_tier, modes};
use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{Seek, SeekFrom, Write};
use std::os::fd::OwnedFd;
use std::ptr::NonNull;
use tempfile::TempDir;
use wager::{Config, Engine, Instance, Module, ModuleVersionStrategy, Precompiled, Result, Store, Tier, WasmBacktrace};

/// `sum(n, d)` adds up `i % d` for each `i` below `n`.
const REMAINDERS: &str = r#"(module $remainders
  (func $remainder (param i32 i32) (result i32) (i32.rem_u (local.get 0) (local.get 1)))
  (func $sum (export "sum") (param $n i32) (param $d i32) (result i32) (local $i i32) (local $sum i32)
    (loop $next
      (local.set $sum (i32.add (local.get $sum) (call $remainder (local.get $i) (local.get $d))))
      (br_if $next (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))
    (local.get $sum)))"#;

fn open(engine: &Engine, bytes: &[u8]) -> Result<Module> {
    // SAFETY: each test makes its own bytes, and damages them in no way that a checksum misses.
    unsafe { Module::deserialize(engine, bytes) }
}

fn try_sum(module: &Module, n: u32, d: u32) -> Result<u32> {
    let mut store = Store::new(module.engine(), ());
    _ = store.set_fuel(u64::MAX);
    store.set_epoch_deadline(1);
    let instance = Instance::new(&mut store, module, &[])?;
    call(&mut store, instance, "sum", (n, d))
}

#[track_caller]
fn assert_sums(module: &Module, n: u32, d: u32) {
    assert_eq!(try_sum(module, n, d).unwrap(), (0..n).map(|i| i % d).sum::<u32>());
}

#[test]
fn every_engine_opens_what_any_other_made() -> Result<()> {
    let mut configs = modes().to_vec();
    configs.extend([
        Config::new(),
        Config::new().tier(Tier::Compiler).clone(),
        Config::new().consume_fuel(true).clone(),
        Config::new().epoch_interruption(true).clone(),
        Config::new().guard_pages(false).clone(),
        Config::new().wasm_gc(false).clone(),
    ]);
    let hash =
        |engine: &Engine| BuildHasherDefault::<DefaultHasher>::new().hash_one(engine.precompile_compatibility_hash());
    for writer in &configs {
        let writer = Engine::new(writer)?;
        let bytes = writer.precompile_module(REMAINDERS.as_bytes())?;
        for reader in &configs {
            let reader = Engine::new(reader)?;
            assert_sums(&open(&reader, &bytes)?, 100, 7);
            let has_code = writer.stats().compilations > 0;
            assert_eq!(reader.stats().cached_functions > 0, has_code && hash(&reader) == hash(&writer));
        }
    }
    assert_eq!(hash(&Engine::default()), hash(&Engine::default()));
    Ok(())
}

#[test]
fn a_trap_has_its_names() -> Result<()> {
    in_each_tier(|engine| {
        let module = open(engine, &engine.precompile_module(REMAINDERS.as_bytes())?)?;
        let error = try_sum(&module, 1, 0).unwrap_err();
        let frames = error.downcast_ref::<WasmBacktrace>().unwrap().frames();
        assert_eq!(frames.iter().flat_map(|frame| frame.func_name()).collect::<Vec<_>>(), ["remainder", "sum"]);
        assert_eq!(module.name(), Some("remainders"));
        Ok(())
    })
}

#[test]
fn it_opens_from_memory_a_path_an_open_file_and_a_pipe() -> Result<()> {
    let bytes = Engine::default().precompile_module(REMAINDERS.as_bytes())?;
    let directory = TempDir::new()?;
    let path = directory.path().join("m.cwasm");
    fs::write(&path, &bytes)?;
    let mut file = File::open(&path)?;
    file.seek(SeekFrom::End(0))?;
    let (pipe, mut writer) = std::io::pipe()?;
    writer.write_all(&bytes)?;
    drop(writer);

    let engine = Engine::default();
    // SAFETY: each has the bytes that were just made, and the vector outlives the call that reads it.
    let modules = unsafe {
        [
            Module::deserialize_raw(&engine, NonNull::from(&bytes.clone()[..]))?,
            Module::deserialize_file(&engine, &path)?,
            Module::deserialize_open_file(&engine, file)?,
            Module::deserialize_open_file(&engine, OwnedFd::from(pipe).into())?,
        ]
    };
    modules.iter().for_each(|module| assert_sums(module, 10, 3));
    assert_eq!(engine.stats().cached_functions, if cfg!(compiles) { 8 } else { 0 });
    Ok(())
}

#[test]
fn a_file_that_is_emptied_while_in_use_starts_cold() -> Result<()> {
    let (engine, directory) = (Engine::default(), TempDir::new()?);
    let path = directory.path().join("m.cwasm");
    fs::write(&path, engine.precompile_module(REMAINDERS.as_bytes())?)?;
    // SAFETY: the file holds those bytes or none.
    let module = unsafe { Module::deserialize_file(&engine, &path)? };
    fs::write(&path, "")?;
    assert_sums(&module, 10, 3);
    assert_eq!(engine.stats().cached_functions, 0);
    Ok(())
}

#[test]
fn the_same_module_gives_the_same_bytes() -> Result<()> {
    let engine = Engine::default();
    let bytes = engine.precompile_module(REMAINDERS.as_bytes())?;
    for module in [Module::new(&Engine::default(), REMAINDERS)?, open(&engine, &bytes)?] {
        assert!(module.serialize()? == bytes && module.serialize()? == bytes);
    }
    Ok(())
}

#[test]
fn a_large_file_is_stored_whole_or_not_at_all() -> Result<()> {
    // Loading leaves the custom section and the data in the file, and the cache leaves the code there too.
    let text = format!(
        r#"(module (memory 4) (data (i32.const 0) "{}") (func {}))"#,
        "d".repeat(200_000),
        "nop ".repeat(70_000)
    );
    let mut binary = wat::parse_str(text)?;
    add_custom_section(&mut binary, ".debug_str", &[b's'; 100_000]);
    let directory = TempDir::new()?;
    let path = directory.path().join("m.wasm");
    fs::write(&path, &binary)?;
    // A file is known by its times only once it has been left alone for a while.
    std::thread::sleep(std::time::Duration::from_secs(4));
    let engine = Engine::new(Config::new().cache_dir(directory.path().join("cache")))?;
    let first = Module::from_file(&engine, &path)?;
    first.save_cache()?;
    let modules = [first, Module::from_file(&engine, &path)?];
    for module in &modules {
        assert!(module.serialize()?[format::HEADER_BYTES..].starts_with(&binary));
    }
    *binary.last_mut().unwrap() = b't';
    for contents in [&binary[..], &[]] {
        fs::write(&path, contents)?;
        modules.iter().for_each(|module| assert_fails(module.serialize(), "the file changed"));
    }
    Ok(())
}

#[test]
fn a_proposal_that_is_switched_off_is_still_refused() -> Result<()> {
    let bytes = Engine::default().precompile_module(b"(module (func $again (return_call $again)))")?;
    assert_fails(open(&Engine::new(Config::new().wasm_tail_call(false))?, &bytes), "tail-call proposal");
    Ok(())
}

#[test]
fn a_host_that_names_a_version_gets_no_other() -> Result<()> {
    let engine =
        |version: &str| Engine::new(Config::new().module_version(ModuleVersionStrategy::Custom(version.into()))?);
    let bytes = engine("one")?.precompile_module(REMAINDERS.as_bytes())?;
    assert_sums(&open(&engine("one")?, &bytes)?, 10, 3);
    assert_sums(&open(&Engine::default(), &bytes)?, 10, 3);
    assert_fails(open(&engine("two")?, &bytes), "under the version `one`, and the engine asks for `two`");
    assert_fails(open(&engine("one")?, &Engine::default().precompile_module(b"(module)")?), "asks for `one`");
    assert_fails(engine(&"v".repeat(256)), "at most 255 bytes");
    Ok(())
}

#[test]
fn each_kind_of_input_is_told_from_the_other() -> Result<()> {
    let (engine, directory) = (Engine::default(), TempDir::new()?);
    let (bytes, plain) = (engine.precompile_module(b"(module)")?, wat::parse_str("(module)")?);
    let path = directory.path().join("m");
    assert_fails(Engine::detect_precompiled_file(&path), "cannot read");
    for (contents, kind) in [(&plain[..], None), (&[], None), (&bytes[..5], None), (&bytes, Some(Precompiled::Module))]
    {
        fs::write(&path, contents)?;
        assert_eq!((Engine::detect_precompiled(contents), Engine::detect_precompiled_file(&path)?), (kind, kind));
    }
    assert_fails(Module::new(&engine, &bytes), "this is a serialized module");
    assert_fails(Module::from_file(&engine, &path), "`Module::deserialize`");
    assert_fails(open(&engine, &plain), "a plain one");
    assert_fails(open(&engine, b"\x7fELF\x02\x01\x01"), "as Wasmtime writes");
    Ok(())
}
