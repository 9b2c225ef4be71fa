//! The cache as an embedder meets it. The command line's tests cover its faults from process to process.

use std::fs;
use std::path::Path;
use std::time::Duration;
use tempfile::TempDir;
use wager::{Config, Engine, Instance, Module, Result, Store, Stress};

const DIVIDE: &str = r#"(func (export "divide") (param i32) (result i32) (i32.div_u (i32.const 1000) (local.get 0)))"#;

fn engine(directory: &Path) -> Result<Engine> {
    Engine::new(Config::new().cache_dir(directory.join("cache")).stress([Stress::TierUp]))
}

fn call(module: &Module, name: &str, argument: i32) -> Result<i32> {
    let mut store = Store::new(module.engine(), ());
    let instance = Instance::new(&mut store, module, &[])?;
    instance.get_typed_func::<i32, i32>(&mut store, name)?.call(&mut store, argument)
}

#[test]
fn dropping_a_module_saves_it() -> Result<()> {
    let directory = TempDir::new()?;
    for expected in [(1, 0), (0, 1)] {
        let engine = engine(directory.path())?;
        let module = Module::new(&engine, format!("(module {DIVIDE})"))?;
        for _ in 0..5 {
            assert_eq!(call(&module, "divide", 1)?, 1000);
        }
        assert_eq!((engine.stats().compilations, engine.stats().cached_functions), expected);
    }
    Ok(())
}

#[test]
fn another_thread_gets_ready_what_the_last_run_called() -> Result<()> {
    let add_one = |index| {
        format!(r#"(func (export "{index}") (param i32) (result i32) (i32.add (local.get 0) (i32.const {index})))"#)
    };
    let text = format!("(module {})", String::from_iter((0..100).map(add_one)));
    let (directory, has_spare_core) = (TempDir::new()?, std::thread::available_parallelism()?.get() > 1);
    for (expected, called) in [(0, 0..40), (40, 30..80), (50, 0..5), (50, 0..100)] {
        let engine = Engine::new(Config::new().cache_dir(directory.path().join("cache")))?;
        let module = Module::new(&engine, &text)?;
        let expected = if has_spare_core { expected } else { 0 };
        let is_ready = |_: &_| engine.stats().prefetched_functions >= expected;
        (0..60_000).take_while(|it| !is_ready(it)).for_each(|_| std::thread::sleep(Duration::from_millis(1)));
        for index in called {
            assert_eq!(call(&module, &index.to_string(), 1)?, index + 1);
        }
        assert_eq!(engine.stats().prefetched_functions, expected);
    }
    Ok(())
}

#[test]
fn each_instance_gets_the_data_whatever_becomes_of_its_stored_image() -> Result<()> {
    let directory = TempDir::new()?;
    let (path, data) = (directory.path().join("m.wasm"), "data".repeat(100_000));
    fs::write(
        &path,
        wat::parse_str(format!(r#"(module (func) (memory (export "m") 8) (data (i32.const 5) "{data}"))"#))?,
    )?;
    // A file is known by its times only once it has been left alone for a while.
    std::thread::sleep(Duration::from_millis(3100));
    let load = || Module::from_file(&engine(directory.path())?, &path);
    let instantiate = |module: &Module| {
        let mut store = Store::new(module.engine(), ());
        let memory = Instance::new(&mut store, module, &[])?.get_memory(&mut store, "m").unwrap();
        let (head, tail) = memory.data(&store).split_at(5 + data.len());
        assert!(head == [&[0; 5], data.as_bytes()].concat() && tail.iter().all(|&byte| byte == 0));
        memory.data_mut(&mut store).fill(1);
        wager::Result::<()>::Ok(())
    };
    let damage = || {
        let files = fs::read_dir(directory.path().join("cache"))?.flatten();
        let [image] = Vec::from_iter(files.filter(|it| it.metadata().unwrap().len() > 400_000)).try_into().unwrap();
        fs::write(image.path(), "")
    };
    for instances_before in 0..3 {
        (0..2).try_for_each(|_| instantiate(&load()?))?;
        let module = load()?;
        (0..instances_before).try_for_each(|_| instantiate(&module))?;
        damage()?;
        (0..6).try_for_each(|_| instantiate(&module))?;
    }
    instantiate(&load()?)?;
    let module = load()?;
    damage()?;
    fs::write(&path, "")?;
    crate::support::assert_fails(instantiate(&module), "the file changed");
    Ok(())
}

#[test]
fn compile_all_reports_each_function() -> Result<()> {
    let engine = Engine::default();
    let module = Module::new(&engine, format!("(module (func) (func) {DIVIDE})"))?;
    let mut reports = Vec::new();
    module.compile_all(|done, total| reports.push((done, total)))?;
    assert_eq!(reports, [(1, 3), (2, 3), (3, 3)]);
    assert_eq!((call(&module, "divide", 10)?, engine.stats().compilations), (100, 3));
    Ok(())
}

#[test]
fn profiles_and_code_hold_in_an_engine_that_numbers_types_differently() -> Result<()> {
    let text = r#"(module
      (type $base (sub (struct)))
      (type $leaf (sub $base (struct (field i32))))
      (func $is_leaf (param (ref $base)) (result i32) (ref.test (ref $leaf) (local.get 0)))
      (func (export "test") (param i32) (result i32)
        (call $is_leaf (if (result (ref $base)) (local.get 0)
          (then (struct.new_default $leaf)) (else (struct.new $base))))))"#;
    let directory = TempDir::new()?;
    for (run, argument) in [1, 1, 1, 1, 0].into_iter().enumerate() {
        let engine = engine(directory.path())?;
        let _earlier = Module::new(&engine, format!("(module (rec {}))", "(type (array i8))".repeat(run + 1)))?;
        assert_eq!(call(&Module::new(&engine, text)?, "test", argument)?, argument);
        let stats = engine.stats();
        assert_eq!((stats.cached_functions > 0, stats.deopts > 0), (run > 1, argument == 0), "run {run}: {stats:?}");
    }
    Ok(())
}

#[test]
fn a_known_file_is_read_as_needed_and_never_trusted_after_a_change() -> Result<()> {
    let program = |late: i32| {
        let padding = "nop ".repeat(300_000);
        let late = format!(r#"(func (export "late") (param i32) (result i32) (i32.const {late}))"#);
        wat::parse_str(format!("(module {DIVIDE} (func {padding}) {late})"))
    };
    let directory = TempDir::new()?;
    let path = directory.path().join("m.wasm");
    fs::write(&path, program(1)?)?;
    // A file is known by its times only once it has been left alone for a while.
    std::thread::sleep(Duration::from_secs(4));
    let load = || Module::from_file(&engine(directory.path())?, &path);
    let first = load()?;
    for _ in 0..5 {
        call(&first, "divide", 1)?;
    }
    first.save_cache()?;
    let (intact, altered, emptied) = (load()?, load()?, load()?);
    assert_eq!((call(&intact, "late", 0)?, call(&intact, "divide", 20)?), (1, 50));
    assert_eq!(intact.engine().stats().deopts, 1);

    let has_changed = |error: wager::Error| format!("{error:#}").contains("file changed");
    fs::write(&path, program(2)?)?;
    assert!(call(&altered, "late", 0).is_err_and(has_changed));
    assert!(altered.compile_all(|_, _| {}).is_err_and(has_changed));
    fs::write(&path, "")?;
    // The cached code needs no body until its guard fails.
    assert_eq!(call(&emptied, "divide", 1)?, 1000);
    assert!(call(&emptied, "divide", 20).is_err_and(has_changed));
    assert_eq!((call(&first, "late", 0)?, call(&intact, "late", 0)?), (1, 1));
    Ok(())
}

#[test]
fn a_warm_start_remembers_that_a_table_is_written() -> Result<()> {
    let text = r#"(module
      (table 2 funcref) (elem (i32.const 0) $one $two)
      (func $one (result i32) (i32.const 1))
      (func $two (result i32) (i32.const 2))
      (func $write (table.set (i32.const 0) (ref.func $two)))
      (func (export "run") (param i32) (result i32)
        (if (local.get 0) (then (call $write)))
        (call_indirect (result i32) (i32.const 0))))"#;
    let directory = TempDir::new()?;
    for (run, argument) in [0, 1, 0, 1, 1].into_iter().enumerate() {
        let engine = engine(directory.path())?;
        assert_eq!(call(&Module::new(&engine, text)?, "run", argument)?, 1 + argument);
        assert!(run < 2 || engine.stats().cached_functions > 0, "run {run}");
    }
    Ok(())
}

#[test]
fn interpreted_code_from_the_cache_runs_and_tiers_up() -> Result<()> {
    let text = r#"(module
      (memory 1) (data (i32.const 8) "\05")
      (func $add (param i32 i32) (result i32) (i32.add (local.get 0) (local.get 1)))
      (func (export "sum") (param $n i32) (result i32) (local $sum i32)
        (loop $next
          (block $odd (block $even (br_table $even $odd (i32.and (local.get $n) (i32.const 1))))
            (local.set $sum (call $add (local.get $sum) (i32.load (i32.const 8)))))
          (br_if $next (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
        (local.get $sum)))"#;
    let directory = TempDir::new()?;
    for count in [4, 4, 4, 6, 100_000] {
        let engine = Engine::new(Config::new().cache_dir(directory.path().join("cache")).blocking_compile(true))?;
        assert_eq!(call(&Module::new(&engine, text)?, "sum", count)?, count / 2 * 5);
        assert_eq!(engine.stats().osr_entries > 0, count > 6);
    }
    Ok(())
}
