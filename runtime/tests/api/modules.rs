//! Loading modules: formats, files, refusals, and data segments.

use crate::support::*;
use std::fs;
use wager::*;

const ANSWER: &str = r#"(module $answers (func $answer (export "answer") (result i32) (i32.const 42)))"#;

fn answer_of(module: &Module) -> Result<i32> {
    let mut store = Store::new(module.engine(), ());
    let instance = Instance::new(&mut store, module, &[])?;
    call(&mut store, instance, "answer", ())
}

#[test]
fn text_binary_and_files_load_alike() -> Result<()> {
    in_each_mode(|engine| {
        let directory = tempfile::tempdir()?;
        let path = directory.path().join("module");
        let saved_on_windows = format!("\u{feff};; a comment\r\n{ANSWER}\r\n");
        for bytes in [ANSWER.into(), saved_on_windows.into_bytes(), wat::parse_str(ANSWER)?] {
            fs::write(&path, &bytes)?;
            for module in [Module::new(engine, &bytes)?, Module::from_file(engine, &path)?] {
                assert_eq!((module.name(), answer_of(&module)?), (Some("answers"), 42));
            }
        }
        assert_fails(Module::from_binary(engine, ANSWER.as_bytes()), "not a WebAssembly module");
        assert_fails(Module::from_file(engine, directory.path().join("absent.wasm")), "absent.wasm");
        assert_fails(Module::from_file(engine, directory.path()), "cannot load");
        Ok(())
    })
}

#[test]
fn imports_and_exports_have_their_types() -> Result<()> {
    let module = Module::new(
        &Engine::default(),
        r#"(module
             (import "a" "f" (func (param i32 v128) (result externref)))
             (import "a" "m" (memory i64 1 2 shared))
             (import "b" "t" (table 3 funcref))
             (global (export "g") (mut f64) (f64.const 0))
             (tag (export "e") (param i64)))"#,
    )?;
    let imports: Vec<_> = module.imports().map(|it| format!("{}.{} {}", it.module(), it.name(), it.ty())).collect();
    let expected = [
        "a.f (func (param i32 v128) (result (ref null extern)))",
        "a.m (memory i64 1 2 shared)",
        "b.t (table 3 (ref null func))",
    ];
    assert_eq!(imports, expected);
    let exports: Vec<_> = module.exports().map(|it| format!("{} {}", it.name(), it.ty())).collect();
    assert_eq!(exports, ["g (global (mut f64))", "e (tag (param i64))"]);
    assert!(module.get_export("g").unwrap().unwrap_global().mutability().is_var());
    assert!(module.get_export("h").is_none());
    Ok(())
}

#[test]
fn refusals_say_what_and_where() -> Result<()> {
    let engine = Engine::default();
    let invalid = wat::parse_str("(module (func (result i32) (i64.const 0)))")?;
    assert_fails(Module::validate(&engine, &invalid), "type mismatch");
    assert_fails(Module::new(&engine, &invalid), "at offset 0x1a");
    Module::validate(&engine, &wat::parse_str(ANSWER)?)?;
    for (bytes, expected) in [
        (&b""[..], "unexpected end-of-file"),
        (b"\0asm\x0d\0\x01\0", "component"),
        (b"(component)", "component"),
        (b"\x7fELF\xff", "not a WebAssembly module"),
        (b"(module (func (oops)))", "invalid module text"),
        (b"(module (type $f (func)) (type (cont $f)))", "stack-switching proposal"),
    ] {
        assert_fails(Module::new(&engine, bytes), expected);
    }
    Ok(())
}

#[test]
fn each_proposal_can_be_switched_off() -> Result<()> {
    type Switch = fn(&mut Config, bool) -> &mut Config;
    let cases: [(Switch, &str); 15] = [
        (Config::wasm_bulk_memory, r#"(data "") (func (data.drop 0))"#),
        (Config::wasm_exceptions, "(func (try_table))"),
        (Config::wasm_exceptions, "(func try catch_all end)"),
        (Config::wasm_extended_const, "(global i32 (i32.add (i32.const 1) (i32.const 2)))"),
        (Config::wasm_function_references, "(func (param funcref) (drop (ref.as_non_null (local.get 0))))"),
        (Config::wasm_gc, "(type (struct))"),
        (Config::wasm_memory64, "(memory i64 1)"),
        (Config::wasm_multi_memory, "(memory 1) (memory 1)"),
        (Config::wasm_multi_value, "(type (func (result i32 i32)))"),
        (Config::wasm_reference_types, "(func (drop (ref.null func)))"),
        (Config::wasm_relaxed_simd, "(func (param v128) (drop (i32x4.relaxed_trunc_f32x4_s (local.get 0))))"),
        (Config::wasm_simd, "(func (drop (v128.const i64x2 0 0)))"),
        (Config::wasm_tail_call, "(func (return_call 0))"),
        (Config::wasm_threads, "(func atomic.fence)"),
        (Config::wasm_wide_arithmetic, "(func (i64.mul_wide_u (i64.const 1) (i64.const 2)) drop drop)"),
    ];
    // That a module is in the cache must not let it pass.
    let cache = tempfile::TempDir::new()?;
    for (switch, fields) in cases {
        let (mut config, binary) = (Config::new(), wat::parse_str(format!("(module {fields})"))?);
        Module::new(&Engine::new(switch(config.cache_dir(cache.path()), true))?, &binary)?.save_cache()?;
        let engine = Engine::new(switch(&mut config, false))?;
        assert!(Module::new(&engine, &binary).is_err() && Module::validate(&engine, &binary).is_err(), "{fields}");
        assert_eq!(answer_of(&Module::new(&engine, ANSWER)?)?, 42);
    }
    let engine = Engine::new(Config::new().wasm_tail_call(false).shared_memory(false))?;
    assert_fails(Module::new(&engine, "(module (func (return_call 0)))"), "tail-call proposal, which is switched off");
    assert_fails(start(&engine, "(module (memory 1 1 shared))"), "shared_memory");
    Ok(())
}

#[test]
fn a_data_section_is_judged_as_the_reference_validator_judges_it() -> Result<()> {
    let (engine, mut verdicts) = (Engine::default(), [0; 2]);
    for prelude in ["(memory 1)", "(memory i64 1)", "", "(memory 1) (func (data.drop 1))"] {
        let binary =
            wat::parse_str(format!(r#"(module {prelude} (data (i32.const 1) "ab") (data (i32.const -2) ""))"#))?;
        for at in binary.len() - 15..binary.len() {
            for byte in [binary[at], 0, 1, 2, 3, 0x0b, 0x41, 0x42, 0x80, 0xff] {
                let mut binary = binary.clone();
                binary[at] = byte;
                let is_valid = wasmparser::validate(&binary).is_ok();
                assert_eq!(Module::new(&engine, &binary).is_ok(), is_valid, "{binary:x?}");
                verdicts[usize::from(is_valid)] += 1;
            }
        }
    }
    assert!(verdicts.iter().all(|&count| count > 50), "{verdicts:?}");
    Ok(())
}

#[test]
fn a_file_of_four_gibibytes_is_refused_unread() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    file.as_file().set_len(1 << 32)?;
    assert_fails(Module::from_file(&Engine::default(), file.path()), "limit");
    Ok(())
}

#[test]
fn names_in_messages_cannot_command_a_terminal() -> Result<()> {
    let engine = Engine::default();
    let twice = Module::new(&engine, r#"(module (func (export "\1b[2J") (export "\1b[2J")))"#).unwrap_err();
    let unparsed = Module::new(&engine, "(module \x1b[2J)").unwrap_err();
    let imports = Module::new(&engine, r#"(module (import "\1b[2J" "\07" (func)))"#)?;
    let unknown = Linker::new(&engine).instantiate(Store::new(&engine, ()), &imports).unwrap_err();
    for error in [twice, unparsed, unknown] {
        let message = format!("{error:#}");
        assert!(message.contains("[2J") && !message.contains(['\x1b', '\x07']), "{message:?}");
    }
    Ok(())
}

#[test]
fn damaged_modules_fail_or_load_but_never_panic() -> Result<()> {
    let engine = Engine::default();
    let binary = wat::parse_str(
        r#"(module
             (rec (type $a (sub (struct (field (ref null $f))))) (type $f (func (param (ref $a)))))
             (type $b (array (mut i8)))
             (memory 1 2) (table 2 funcref) (tag (param i32))
             (global (ref $a) (struct.new $a (ref.func $g)))
             (global (ref $b) (array.new $b (i32.const 1) (i32.add (i32.const 1) (i32.const 2))))
             (func $g (export "g") (type $f) i32.const 0 (@metadata.code.branch_hint "\01") if unreachable end)
             (elem (i32.const 1) $g) (data (i32.const 3) "abc"))"#,
    )?;
    Module::new(&engine, &binary)?;
    let mut refused = 0;
    for position in 0..binary.len() {
        refused += usize::from(Module::new(&engine, &binary[..position]).is_err());
        for byte in [0, 1, 2, 0x40, 0x7f, 0xff] {
            let mut damaged = binary.clone();
            damaged[position] = byte;
            let loaded = Module::new(&engine, &damaged);
            refused += usize::from(loaded.and_then(|it| Instance::new(Store::new(&engine, ()), &it, &[])).is_err());
        }
    }
    assert!(refused > 3 * binary.len());
    Ok(())
}

#[test]
fn the_first_invalid_body_of_a_large_module_is_reported() -> Result<()> {
    let body = "(func (drop (v128.const i64x2 1 2)) (drop (v128.const i64x2 3 4)))".repeat(4000);
    let text = format!("(module {body} (func (local.get 7)) {body} (func (local.get 8)))");
    assert_fails(Module::new(&Engine::default(), text), "unknown local 7");
    Ok(())
}

#[test]
fn a_long_chain_of_types_is_registered_and_released() -> Result<()> {
    let chain: String = (0..20_000).map(|previous| format!("(type (struct (field (ref {previous}))))")).collect();
    let text = format!(r#"(module (type (struct)) {chain} (global (export "g") (ref null 20000) (ref.null none)))"#);
    let engine = Engine::default();
    // The type outlives its module, and is the last to hold the chain.
    let ty = Module::new(&engine, text)?.get_export("g").unwrap();
    let last = ty.unwrap_global().content().unwrap_ref().heap_type().as_concrete_struct().unwrap();
    assert_eq!(last.fields().len(), 1);
    std::thread::Builder::new().stack_size(64 << 10).spawn(move || drop(ty))?.join().unwrap();
    Ok(())
}

/// A module with two large segments around a small one, a large custom section, and then its names.
fn large_module(prelude: &str, offset: &str) -> Result<Vec<u8>> {
    let (a, b) = ("a".repeat(200_000), "b".repeat(150_000));
    let padding = format!(r#"(@custom "padding" (before code) "{a}")"#);
    let name = "n".repeat(100_000);
    Ok(wat::parse_str(format!(
        r#"(module {prelude} {padding}
             (memory (export "memory") 8)
             (data ({offset}) "{a}") (data (i32.const 270001) "middle") (data (i32.const 300000) "{b}")
             (func ${name} (export "fail") unreachable))"#
    ))?)
}

fn assert_large_data(memory: &[u8]) {
    let mut expected = vec![0; 8 << 16];
    expected[70_000..270_000].fill(b'a');
    expected[270_001..270_007].copy_from_slice(b"middle");
    expected[300_000..450_000].fill(b'b');
    assert!(memory == expected);
}

#[test]
fn each_instance_starts_with_the_data_whatever_others_wrote() -> Result<()> {
    in_each_mode(|engine| {
        let file = tempfile::NamedTempFile::new()?;
        // A constant offset allows a mapped image, and a computed one makes each instance copy.
        for (prelude, offset) in [("", "i32.const 70000"), ("(global i32 (i32.const 70000))", "global.get 0")] {
            let binary = large_module(prelude, offset)?;
            fs::write(&file, &binary)?;
            let modules = [Module::new(engine, &binary)?, Module::from_file(engine, &file)?];
            fs::write(&file, vec![b'x'; binary.len()])?;
            for module in modules.iter().flat_map(|module| [module; 3]) {
                let mut store = Store::new(engine, ());
                for _ in 0..2 {
                    let memory = Instance::new(&mut store, module, &[])?.get_memory(&mut store, "memory").unwrap();
                    assert_large_data(memory.data(&store));
                    memory.grow(&mut store, 1)?;
                    assert!(memory.data(&store)[8 << 16..] == [0; 1 << 16]);
                    memory.data_mut(&mut store).fill(0xee);
                }
            }
        }
        Ok(())
    })
}

#[test]
fn segments_among_those_of_a_memory_image_keep_their_bytes() -> Result<()> {
    let small = |range: std::ops::Range<usize>| -> String {
        range.map(|at| format!(r#"(data (i32.const {}) "{at:0100}")"#, 100 * at)).collect()
    };
    let text = format!(
        r#"(module (memory (export "first") 20) (memory $second (export "second") 1)
          {} (data $passive "passive") {} (data (memory $second) (i32.const 0) "active") {}
          (func $start (memory.init $second $passive (i32.const 6) (i32.const 0) (i32.const 7))) (start $start))"#,
        small(0..4000),
        small(4000..8000),
        small(8000..12_000)
    );
    let (engine, file) = (Engine::default(), tempfile::NamedTempFile::new()?);
    fs::write(&file, wat::parse_str(text)?)?;
    let mut store = Store::new(&engine, ());
    let instance = Instance::new(&mut store, &Module::from_file(&engine, &file)?, &[])?;
    let [first, second] = ["first", "second"].map(|name| instance.get_memory(&mut store, name).unwrap());
    let expected: String = (0..12_000).map(|at| format!("{at:0100}")).collect();
    assert!(first.data(&store).starts_with(expected.as_bytes()));
    assert_eq!(&second.data(&store)[..13], b"activepassive");
    Ok(())
}

#[test]
fn a_recycled_memory_has_its_first_size_again() -> Result<()> {
    in_each_mode(|engine| {
        let text = r#"(module (memory 1)
                        (func (export "grow") (result i32) (memory.grow (i32.const 1)))
                        (func (export "load") (result i32) (i32.load (i32.const 65536))))"#;
        let module = Module::new(engine, text)?;
        for _ in 0..ROUNDS {
            let mut store = Store::new(engine, ());
            let instance = Instance::new(&mut store, &module, &[])?;
            assert_traps(call::<_, i32>(&mut store, instance, "load", ()), Trap::MemoryOutOfBounds);
            assert_eq!(call::<_, i32>(&mut store, instance, "grow", ())?, 1);
            assert_eq!(call::<_, i32>(&mut store, instance, "load", ())?, 0);
        }
        Ok(())
    })
}

#[test]
fn names_are_read_from_the_file_only_while_it_is_unchanged() -> Result<()> {
    let engine = Engine::default();
    let name_length = |module: &Module| -> Result<Option<usize>> {
        let mut store = Store::new(&engine, ());
        let instance = Instance::new(&mut store, module, &[])?;
        let error = call::<_, ()>(&mut store, instance, "fail", ()).unwrap_err();
        Ok(error.downcast_ref::<WasmBacktrace>().unwrap().frames()[0].func_name().map(str::len))
    };
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, large_module("", "i32.const 70000")?)?;
    let (early, late) = (Module::from_file(&engine, &file)?, Module::from_file(&engine, &file)?);
    assert_eq!(name_length(&early)?, Some(100_000));
    fs::write(&file, "truncated")?;
    assert_eq!((name_length(&early)?, name_length(&late)?), (Some(100_000), None));
    Ok(())
}

#[test]
fn a_large_file_that_is_cut_short_is_invalid() -> Result<()> {
    let (engine, file) = (Engine::default(), tempfile::NamedTempFile::new()?);
    let binary = large_module("", "i32.const 70000")?;
    for length in (260_000..binary.len()).step_by(37_000) {
        fs::write(&file, &binary[..length])?;
        assert_fails(Module::from_file(&engine, &file), "at offset");
    }
    Ok(())
}

/// A function that calls one with a thousand results so many times, and then traps.
fn wide_calls(calls: usize) -> String {
    let results = "i64 ".repeat(1000);
    format!(
        r#"(module (func $wide (result {results}) unreachable) (func (export "f") {} unreachable))"#,
        "call $wide ".repeat(calls)
    )
}

#[test]
fn a_small_body_cannot_make_a_huge_operand_stack() {
    let engine = Engine::default();
    assert!(Module::new(&engine, wide_calls(5_000)).is_ok());
    assert_fails(Module::new(&engine, wide_calls(200_000)), "more than 16777216 values");
}

#[test]
fn a_long_element_segment_is_validated_and_declares_its_functions() -> Result<()> {
    let engine = Engine::default();
    let module = |table: &str, last: &str, named: &str| {
        let items = "$one ".repeat(1999);
        format!(
            r#"(module (table {table}) (elem (i32.const 1) {items} {last})
              (func $one (result i32) (i32.const 1)) (func $two (result i32) (i32.const 2)) (func $unlisted)
              (func (export "run") (param i32) (result i32) {named} (call_indirect (result i32) (local.get 0))))"#
        )
    };
    for named in ["", "(drop (ref.func $two))"] {
        let (mut store, instance) = start(&engine, &module("2001 funcref", "$two", named))?;
        let results = [1, 1999, 2000].map(|slot| call::<i32, i32>(&mut store, instance, "run", slot).unwrap());
        assert_eq!(results, [1, 1, 2]);
    }
    for (table, last, named, error) in [
        ("2001 funcref", "4", "", "unknown function 4"),
        ("2001 externref", "$two", "", "type mismatch"),
        ("i64 2001 funcref", "$two", "", "type mismatch"),
        ("2001 funcref", "$two", "(drop (ref.func $unlisted))", "undeclared function reference"),
    ] {
        assert_fails(Module::new(&engine, module(table, last, named)), error);
    }
    Ok(())
}

#[test]
fn the_code_of_a_large_file_is_read_whole() -> Result<()> {
    use wasm_encoder::{CodeSection, ExportKind, ExportSection, Function, FunctionSection, TypeSection, ValType};
    const FUNCTIONS: u32 = 300;
    let (mut types, mut functions, mut exports, mut code) =
        (TypeSection::new(), FunctionSection::new(), ExportSection::new(), CodeSection::new());
    types.ty().function([], [ValType::I32]);
    for index in 0..FUNCTIONS {
        functions.function(0);
        exports.export(&index.to_string(), ExportKind::Func, index);
        let mut body = Function::new([]);
        body.raw([0x44, 1, 2, 3, 4, 5, 6, 7, 8, 0x1a].repeat(3500)).instructions().i32_const(index as i32).end();
        code.function(&body);
    }
    let mut binary = wasm_encoder::Module::new();
    binary.section(&types).section(&functions).section(&exports).section(&code);
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, binary.finish())?;

    let mut store = Store::new(&Engine::default(), ());
    let module = wager::Module::from_file(store.engine(), &file)?;
    let instance = Instance::new(&mut store, &module, &[])?;
    for index in (0..FUNCTIONS).step_by(23) {
        assert_eq!(call::<(), u32>(&mut store, instance, &index.to_string(), ())?, index);
    }
    Ok(())
}
