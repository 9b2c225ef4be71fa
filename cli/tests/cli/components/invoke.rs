//! `--invoke` in WAVE, and the options of `run` on such a call.

use crate::support::{MODES, Run, Scratch, TRAPPED};
use std::fs::File;

fn invoke(options: &str, call: &str) -> Run {
    Scratch::new().command(options).args(["--invoke", call, "shapes.wat"]).output().unwrap().into()
}

#[test]
fn values_are_read_and_printed() {
    for mode in MODES {
        invoke(mode, "sum(1000, 7)").prints("3003\n");
    }
    invoke("", "area(circle(2))").prints("12\n");
    invoke("", " area ( square(1.5) ) ").prints("2.25\n");
    invoke("", r#"echo("(é\u{1b})")"#).prints("\"(é\\u{1b})\"\n");
    invoke("", "nothing()").prints("()\n");
    invoke("", "nothing").prints("()\n");
    invoke("", "[constructor]pen()").prints("<resource>\n");
}

#[test]
fn a_function_is_found_by_any_name_that_is_only_its_own() {
    for name in [
        "geometry.area",
        "demo:shapes/geometry.area",
        "demo:shapes/geometry.area@1.2.0",
        "demo:shapes/geometry#area",
        "demo:shapes/geometry@1.0.0#area",
    ] {
        invoke("", &format!("{name}(square(3))")).prints("9\n");
    }
    invoke("", "demo:other/arithmetic.remainder(7, 4)").prints("3\n");
    let both = ["`demo:shapes/arithmetic#remainder`", "`demo:other/arithmetic#remainder`"];
    invoke("", "remainder(7, 4)").is_refused(&both);
    for name in ["rea", "metry.area", "demo:shapes/geometry@2.0.0#area", ""] {
        invoke("", &format!("{name}()")).is_refused(&["no function", "`demo:shapes/geometry@1.2.0#area`"]);
    }
    Scratch::new().run("shapes.wat").is_refused(&["wasi:cli/run", "--invoke", "`sum`"]);
}

#[test]
fn bad_arguments_are_quoted_with_the_functions_type() {
    invoke("", "area(oval(2))").is_refused(&["func(shape: ", "oval"]);
    invoke("", "sum(1, -1)").is_refused(&["count: u32", "at `-1`"]);
    for call in ["sum", "sum(1)", "sum(1, 2, 3)", "sum(1, 2", "sum(1, 2) x"] {
        invoke("", call).is_refused(&["cannot call `sum: func("]);
    }
}

#[test]
fn a_trap_has_the_frames_of_each_module() {
    for mode in MODES {
        invoke(mode, "sum(1, 0)").fails(TRAPPED, &["divide by zero", "arithmetic!remainder", "geometry!sum"]);
    }
    invoke("", "garbage()").fails(TRAPPED, &["invalid utf-8"]);
    let scratch = Scratch::new();
    scratch.run("--coredump dump --invoke sum(1,0) shapes.wat").fails(TRAPPED, &[]);
    assert!(std::fs::read(scratch.path("dump")).unwrap().starts_with(b"\0asm"));
}

#[test]
fn limits_hold() {
    invoke("--fuel 1000", "spin()").fails(TRAPPED, &["fuel"]);
    invoke("--timeout 20ms", "spin()").fails(TRAPPED, &["interrupt"]);
    invoke("", "grow(100)").prints("1\n");
    invoke("--max-memory 1MiB", "grow(100)").prints("-1\n");
    invoke("-W max-instances=2", "nothing()").is_refused(&["cannot instantiate", "instance"]);
    invoke("-S hostcall-fuel=200", r#"echo("a")"#).prints("\"a\"\n");
    invoke("-S hostcall-fuel=200", &format!("echo({:?})", "a".repeat(300))).fails(TRAPPED, &["limit of 200 bytes"]);
    invoke("-S max-component-handles=0", "[constructor]pen()").fails(TRAPPED, &["at most 0 handles"]);
}

#[test]
fn options_that_cannot_apply_are_refused() {
    invoke("-W component-model=n", "nothing()").is_refused(&["switched off"]);
    invoke("--preload a=functions.wat", "nothing()").is_refused(&["--preload"]);
    invoke("-W unknown-imports-default", "nothing()").is_refused(&["unknown-imports-trap"]);
    let scratch = Scratch::new().with("map.wat", "(component (type (map u8 u8)))");
    scratch.run("-W component-model-map=n map.wat").is_refused(&["invalid component"]);
    scratch.run("map.wat").is_refused(&["it exports no function"]);
}

#[test]
fn a_binary_runs_from_a_file_and_from_a_stream() {
    let scratch = Scratch::new();
    let binary = wat::parse_file(scratch.path("shapes.wat")).unwrap();
    let scratch = scratch.with("shapes.wasm", &binary).with("cut.wasm", &binary[..100]);
    scratch.run("--invoke sum(10,3) shapes.wasm").prints("10\n");
    scratch.run("cut.wasm").is_refused(&["cannot load `cut.wasm`", "malformed component"]);
    for name in ["shapes.wasm", "shapes.wat"] {
        let mut command = scratch.command("--invoke sum(10,3) -");
        Run::from(command.stdin(File::open(scratch.path(name)).unwrap()).output().unwrap()).prints("10\n");
    }
}
