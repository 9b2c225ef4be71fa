//! Bad input gets one clear message, and no panic.

use crate::support::{Run, Scratch};

fn run_module(contents: impl AsRef<[u8]>) -> Run {
    Scratch::new().with("module", contents).run("module")
}

#[test]
fn a_missing_module_is_named() {
    Scratch::new().run("nothing-here.wasm").is_refused(&["nothing-here.wasm", "No such file"]);
    Scratch::new().run("--preload a=nothing-here.wasm echo.wat").is_refused(&["nothing-here.wasm"]);
}

#[test]
fn a_directory_is_no_module() {
    Scratch::new().with("folder/file", "").run("folder").is_refused(&["folder", "directory"]);
}

#[test]
fn a_truncated_module_gives_the_offset() {
    let binary = wat::parse_str(include_str!("../programs/echo.wat")).unwrap();
    for length in [6, 9, 40, 200, binary.len() - 1] {
        run_module(&binary[..length]).is_refused(&["module", "offset"]);
    }
}

#[test]
fn an_invalid_module_gives_the_offset() {
    let binary = wat::parse_str("(module (func (result i32) i64.const 0))").unwrap();
    run_module(binary).is_refused(&["type mismatch", "offset 0x1a"]);
}

#[test]
fn malformed_text_gives_the_line() {
    run_module("(module\n  (func i32.nonsense))").is_refused(&["module:2:9"]);
}

#[test]
fn other_files_are_refused() {
    for contents in [&b""[..], b"\x7fELF\x02\x01\x01\xff\xfe", b"print('hello')"] {
        run_module(contents).is_refused(&["module"]);
    }
}

#[test]
fn an_empty_component_is_no_command() {
    run_module(b"\0asm\x0d\0\x01\0").is_refused(&["wasi:cli/run", "it exports no function"]);
    run_module("(component)").is_refused(&["wasi:cli/run", "it exports no function"]);
}

#[test]
fn a_missing_import_is_named_with_its_type() {
    run_module(r#"(module (import "env" "absent" (func (param f32))))"#).is_refused(&["env", "absent", "f32"]);
}

#[test]
fn a_mistyped_import_gives_both_types() {
    run_module(r#"(module (import "wasi_snapshot_preview1" "fd_close" (func (param f64))))"#)
        .is_refused(&["fd_close", "f64", "i32"]);
    run_module(r#"(module (import "wasi_snapshot_preview1" "fd_close" (memory 1)))"#)
        .is_refused(&["fd_close", "memory", "func"]);
}

#[test]
fn a_directory_that_cannot_be_granted_is_named() {
    Scratch::new().run("--dir no-such-dir::/d echo.wat").is_refused(&["no-such-dir", "No such file"]);
    Scratch::new().run("--dir copy.wat echo.wat").is_refused(&["copy.wat", "Not a directory"]);
}

#[test]
fn without_an_entry_point_the_exports_are_listed() {
    run_module(r#"(module (func (export "add")) (memory (export "heap") 0))"#)
        .is_refused(&["_start", "`add`", "`heap`"]);
    run_module(r#"(module (memory (export "_start") 0))"#).is_refused(&["no function `_start`"]);
    run_module("(module)").is_refused(&["_start", "exports nothing"]);
    Scratch::new().run("--invoke summ functions.wat").is_refused(&["`summ`", "`sum`"]);
}

#[test]
fn a_long_list_of_exports_is_cut() {
    let functions: String = (0..100).map(|index| format!(r#"(func (export "f{index}"))"#)).collect();
    run_module(format!("(module {functions})")).is_refused(&["`f0`", "and 60 more"]);
}

#[test]
fn text_saved_on_windows_runs_like_any() {
    let text = include_str!("../programs/echo.wat");
    let crlf = text.replace('\n', "\r\n");
    for contents in [format!("\u{feff}{text}"), format!("\u{feff}{crlf}"), crlf] {
        run_module(contents).prints("module\0\n");
    }
}

#[test]
fn names_from_a_module_cannot_drive_the_terminal() {
    let name = r#""a\1b[2J\07\0d\u{9b}\u{202e}z""#;
    for module in [
        format!(r#"(module (import "env" {name} (func)))"#),
        format!("(module (func (export {name})))"),
        format!(r#"(module (func (@name {name}) (export "_start") unreachable))"#),
        "(module \x1b[2J)".to_owned(),
    ] {
        let stderr = run_module(module).stderr;
        assert!(stderr.contains("[2J"), "{stderr:?}");
        assert!(!stderr.contains(['\x1b', '\x07', '\r', '\u{9b}', '\u{202e}']), "{stderr:?}");
    }
}

#[test]
fn usage_errors_name_the_mistake() {
    let scratch = Scratch::new();
    for (line, word) in [
        ("run --no-such-option echo.wat", "--no-such-option"),
        ("run", "MODULE"),
        ("--trace", "MODULE"),
        ("wast", "FILE|DIR"),
        ("--tier fast echo.wat", "interpreter"),
        ("--speculate values,luck echo.wat", "luck"),
        ("--stress all echo.wat", "tier-up"),
        ("--dump ast echo.wat", "clif"),
        ("--compile-only 9-3 echo.wat", "ends before it starts"),
        ("--compile-only main echo.wat", "function index"),
        ("--timeout soon echo.wat", "--timeout"),
        ("--fuel lots echo.wat", "--fuel"),
        ("--max-memory 1parsec echo.wat", "--max-memory"),
        ("--preload functions.wat echo.wat", "NAME=MODULE"),
        ("completions teletype", "bash"),
    ] {
        assert_eq!(scratch.run(line).fails(2, &[word]).stdout, "");
    }
}

#[test]
fn an_unknown_command_is_called_that() {
    let scratch = Scratch::new().with("program", include_str!("../programs/echo.wat"));
    scratch.run("rnu echo.wat").fails(2, &["unknown command `rnu`", "did you mean `run`?"]);
    scratch.run("compil -o x echo.wat").fails(2, &["unknown command `compil`", "did you mean `compile`?"]);
    scratch.run("objdump echo.wat").fails(2, &["unknown command `objdump`", "run, serve, profile, wast"]);
    scratch.run("--trace run echo.wat").fails(2, &["`run` must come before its options"]);
    for line in ["run rnu", "./rnu", "--dir . rnu"] {
        scratch.run(line).is_refused(&["rnu", "No such file"]);
    }
    scratch.run("program a").prints("program\0a\0\n");
}

#[test]
fn no_arguments_show_the_usage() {
    let run = Scratch::new().run("");
    assert_eq!(run.status, Some(2));
    assert!(run.stderr.contains("Usage: wager"));
}

#[test]
fn statistics_that_cannot_be_written_are_an_error() {
    Scratch::new().run("--stats absent/stats.json endings.wat").fails(1, &["absent/stats.json"]);
}
