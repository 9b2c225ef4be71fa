//! Modules that run while they are validated.

use crate::support::{assert_fails, call};
use std::fs;
use std::sync::mpsc;
use tempfile::TempDir;
use wager::wasi::p1::{self, WasiP1Ctx};
use wager::wasi::p2::pipe::{MemoryInputPipe, MemoryOutputPipe};
use wager::wasi::{FsPerms, WasiCtxBuilder};
use wager::{Config, Engine, Error, Instance, Linker, Module, Result, Store};

const INVALID: &str = r#"(func (export "invalid") (result i32) (i64.const 1))"#;
const MISMATCH: &str = "type mismatch";

/// With enough code to be worth another thread. Nothing if there is no other core, and so the module was refused at once.
fn load(config: &Config, fields: &str, on_invalid: impl FnOnce(Error) + Send + 'static) -> Result<Option<Module>> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, format!("(module {fields} (func {}))", "nop ".repeat(200_000)))?;
    let module = Module::from_file_early(&Engine::new(config)?, &file, on_invalid);
    if fields.contains(INVALID) && std::thread::available_parallelism()?.get() == 1 {
        assert_fails(module, MISMATCH);
        return Ok(None);
    }
    module.map(Some)
}

#[test]
fn valid_functions_run_before_the_verdict_and_an_invalid_one_never_does() -> Result<()> {
    let ((report, reports), (release, released)) = (mpsc::channel(), mpsc::channel());
    let on_invalid = move |error| {
        released.recv().unwrap();
        report.send(format!("{error:#}")).unwrap();
    };
    let fields = format!(r#"(func (export "valid") (result i32) (i32.const 7)) {INVALID} (func (drop))"#);
    let Some(module) = load(&Config::new(), &fields, on_invalid)? else { return Ok(()) };
    let mut store = Store::new(module.engine(), ());
    let instance = Instance::new(&mut store, &module, &[])?;
    assert_eq!(call::<(), i32>(&mut store, instance, "valid", ())?, 7);
    release.send(())?;

    let first_error = "expected i32, found i64";
    assert_fails(call::<(), i32>(&mut store, instance, "invalid", ()), first_error);
    assert_fails(module.finish_validation(), first_error);
    assert_fails(module.serialize(), first_error);
    assert_fails(module.compile_all(|_, _| {}), first_error);
    assert!(!module.is_validated());
    let [report] = Vec::from_iter(reports).try_into().unwrap();
    assert!(report.starts_with("cannot load `") && report.contains(first_error), "{report}");
    Ok(())
}

#[test]
fn an_invalid_module_is_neither_compiled_nor_cached() -> Result<()> {
    let directory = TempDir::new()?;
    let fields = format!(
        r#"(func (export "spin") (param i32) (loop (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1)))))) {INVALID}"#
    );
    let Some(module) = load(Config::new().cache_dir(directory.path().join("cache")), &fields, drop)? else {
        return Ok(());
    };
    let mut store = Store::new(module.engine(), ());
    let instance = Instance::new(&mut store, &module, &[])?;
    call::<i32, ()>(&mut store, instance, "spin", 3_000_000)?;
    assert_fails(module.save_cache(), MISMATCH);
    let stats = module.engine().stats();
    assert_eq!((stats.compilations, stats.failed_compilations, fs::read_dir(&directory)?.count()), (0, 0, 0));
    Ok(())
}

#[test]
fn settings_that_would_show_the_run_validate_first() {
    for config in [Config::new().trace(true), Config::new().parallel_compilation(false)] {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, format!("(module (func {}) {INVALID})", "nop ".repeat(200_000))).unwrap();
        assert_fails(Module::from_file_early(&Engine::new(config).unwrap(), &file, drop), MISMATCH);
    }
}

#[cfg(compiles)]
#[test]
fn compiled_code_knows_of_a_change_to_a_table_that_has_yet_to_run() -> Result<()> {
    let fields = format!(
        r#"(type $t (func (result i32))) (table 1000 1000 funcref) (elem (i32.const 0) {} $two)
           (func $one (result i32) (i32.const 1)) (func $two (result i32) (i32.const 2))
           (func (export "call") (result i32) (call_indirect (type $t) (i32.const 0)))
           (func (export "change") (table.set (i32.const 0) (ref.func $two)))
           {}"#,
        "$one ".repeat(999),
        "(func)".repeat(1000)
    );
    let module = load(&Config::new(), &fields, |error| panic!("{error}"))?.unwrap();
    module.compile_all(|_, _| {})?;
    assert!(module.is_validated() && module.engine().stats().compilations > 1000);
    let mut store = Store::new(module.engine(), ());
    let instance = Instance::new(&mut store, &module, &[])?;
    assert_eq!(call::<(), i32>(&mut store, instance, "call", ())?, 1);
    call::<(), ()>(&mut store, instance, "change", ())?;
    assert_eq!(call::<(), i32>(&mut store, instance, "call", ())?, 2);
    Ok(())
}

/// Each is a function, its arguments, and whether it only looks. The names are at 0, 4 and 8, and a vector is at 16.
const CALLS: &[(&str, &str, bool)] = &[
    ("args_sizes_get", "32 36", true),
    ("clock_time_get", "1 0L 32", true),
    ("path_filestat_get", "3 0 0 4 32", true),
    ("fd_readdir", "3 64 64 0L 32", true),
    ("path_open", "3 0 0 4 0 2L 0L 0 32", true),
    ("fd_read", "4 16 1 32", true),
    ("fd_seek", "4 0L 0 32", true),
    ("fd_close", "4", true),
    ("fd_read", "0 16 1 32", false),
    ("fd_write", "1 16 1 32", false),
    ("fd_close", "1", false),
    ("fd_renumber", "0 1", false),
    ("path_open", "3 0 4 4 1 2L 0L 0 32", false),
    ("path_open", "3 0 0 4 8 2L 0L 0 32", false),
    ("path_open", "3 0 0 4 0 64L 0L 0 32", false),
    ("path_open", "3 0 8 4 0 2L 0L 4 32", false),
    ("path_create_directory", "3 4 3", false),
    ("path_filestat_set_times", "3 0 0 4 0L 0L 1", false),
    ("path_unlink_file", "3 0 4", false),
];

fn calling_fields() -> String {
    let typed = |word: &'static str| word.strip_suffix('L').map_or(("i32", word), |number| ("i64", number));
    let (mut imports, mut functions) = (String::new(), String::new());
    for (index, (name, arguments, _)) in CALLS.iter().enumerate() {
        let types: String = arguments.split(' ').map(|word| format!(" {}", typed(word).0)).collect();
        let values: String =
            arguments.split(' ').map(typed).map(|(ty, number)| format!("({ty}.const {number})")).collect();
        imports += &format!(r#"(import "wasi_snapshot_preview1" "{name}" (func (param{types}) (result i32)))"#);
        functions += &format!(r#"(func (export "{index}") (result i32) (call {index} {values}))"#);
    }
    imports + &functions + r#"(memory (export "memory") 1) (data (i32.const 0) "filenonepipe....\40\00\00\00\02")"#
}

#[test]
fn wasi_lets_an_invalid_module_look_and_no_more() -> Result<()> {
    for invalid in [INVALID, ""] {
        let Some(module) = load(&Config::new(), &(calling_fields() + invalid), drop)? else { continue };
        let (directory, output) = (TempDir::new()?, MemoryOutputPipe::new(100));
        fs::write(directory.path().join("file"), "text")?;
        assert!(std::process::Command::new("mkfifo").arg(directory.path().join("pipe")).status()?.success());
        let mut wasi = WasiCtxBuilder::new();
        wasi.stdin(MemoryInputPipe::new("in")).stdout(output.clone());
        let mut wasi = wasi.preopened_dir(&directory, "/", FsPerms::ReadWrite)?.build_p1();
        wasi.hold_effects_of(&module)?;
        assert_fails(wasi.hold_effects_of(&module), "another module");

        let (mut linker, mut store) = (Linker::<WasiP1Ctx>::new(module.engine()), Store::new(module.engine(), wasi));
        p1::add_to_linker_sync(&mut linker, |wasi| wasi)?;
        let instance = linker.instantiate(&mut store, &module)?;
        for (index, &(name, _, only_looks)) in CALLS.iter().enumerate() {
            let outcome = call::<(), i32>(&mut store, instance, &index.to_string(), ());
            if only_looks {
                assert_eq!(outcome?, 0, "{name}");
            } else if invalid.is_empty() {
                assert!(outcome.is_ok() && module.is_validated(), "{name}");
            } else {
                assert_fails(outcome, MISMATCH);
            }
        }
        let file = fs::read_to_string(directory.path().join("file")).ok();
        let found = (&*output.contents(), file.as_deref(), fs::read_dir(&directory)?.count());
        assert_eq!(found, if invalid.is_empty() { (&b"in"[..], None, 3) } else { (&b""[..], Some("text"), 2) });
    }
    Ok(())
}
