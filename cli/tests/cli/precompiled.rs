//! `wager compile` writes serialized modules, and `--allow-precompiled` runs them.

use crate::support::{Run, Scratch};
use std::fs::{self, File};

const HAS_CODE: bool = cfg!(compiles);

impl Scratch {
    /// Runs `echo`, and says whether it had code from the start.
    #[track_caller]
    fn starts_warm(&self, options: &str, name: &str) -> bool {
        let run = self.run(&format!("--allow-precompiled --no-cache --stats stats.json {options} {name} a"));
        run.prints(&format!("{name}\0a\0\n"));
        self.stat("cached_functions") > 0
    }
}

#[test]
fn an_artifact_runs_only_with_the_flag() {
    let scratch = Scratch::new();
    scratch.run("compile -o out.bin echo.wat").prints("");
    assert!(!scratch.path("cache").exists() && !scratch.path("echo.cwasm").exists());
    assert_eq!(scratch.starts_warm("", "out.bin"), HAS_CODE);
    for line in ["out.bin", "run out.bin", "profile out.bin", "compile out.bin", "--preload a=out.bin echo.wat"] {
        scratch.run(line).is_refused(&["out.bin", "serialized module", "--allow-precompiled"]);
    }
    scratch.run("--allow-precompiled --preload a=out.bin echo.wat").prints("echo.wat\0\n");
    assert_eq!(scratch.run("profile --allow-precompiled out.bin").stdout, "out.bin\0\n");
}

#[test]
fn an_artifact_comes_through_standard_input_too() {
    let scratch = Scratch::new();
    scratch.run("compile --output out.cwasm echo.wat").prints("");
    let run =
        |line| Run::from(scratch.command(line).stdin(File::open(scratch.path("out.cwasm")).unwrap()).output().unwrap());
    run("--allow-precompiled - a").prints("-\0a\0\n");
    run("- a").is_refused(&["standard input", "--allow-precompiled"]);
    scratch.run("--allow-precompiled /dev/zero").is_refused(&["/dev/zero", "not a WebAssembly module"]);
    scratch.run("--allow-precompiled absent.cwasm").is_refused(&["absent.cwasm", "No such file"]);
}

#[test]
fn the_default_name_is_the_modules_in_the_current_directory() {
    let scratch = Scratch::new().with("deep/app.v2.wat", include_str!("../programs/echo.wat"));
    for options in ["", "", "--no-cache", "-C cache=n"] {
        scratch.run(&format!("compile {options} deep/app.v2.wat")).prints("");
        assert_eq!(scratch.starts_warm("", "app.v2.cwasm"), HAS_CODE);
        fs::remove_file(scratch.path("app.v2.cwasm")).unwrap();
    }
}

#[test]
fn an_output_that_cannot_be_written_is_an_error_unless_the_cache_was_filled() {
    let scratch = Scratch::new().with("echo.cwasm/file", "");
    scratch.run("compile -o absent/out.cwasm echo.wat").is_refused(&["absent/out.cwasm"]);
    scratch.run("compile --no-cache echo.wat").is_refused(&["echo.cwasm"]);
    let run = scratch.run("compile echo.wat");
    assert!(run.status == Some(0) && run.stderr.starts_with("warning: cannot write"), "{run:?}");
    assert!(scratch.path("cache").exists());
}

#[test]
fn other_options_start_cold_until_it_is_compiled_for_them() {
    let scratch = Scratch::new();
    scratch.run("compile -o plain.cwasm echo.wat").prints("");
    for (compile, run) in
        [("--fuel 1", "-W fuel=100000"), ("-W epoch-interruption", "--timeout 1h"), ("-W simd=n", "-W simd=n")]
    {
        assert!(!scratch.starts_warm(run, "plain.cwasm"));
        scratch.run(&format!("compile --allow-precompiled {compile} -o new.cwasm plain.cwasm")).prints("");
        assert_eq!(scratch.starts_warm(run, "new.cwasm"), HAS_CODE, "{compile}");
    }
    scratch.run("compile --target riscv64gc-unknown-linux-gnu -o foreign.cwasm echo.wat").prints("");
    assert!(!scratch.starts_warm("", "foreign.cwasm"));
}

#[test]
fn damage_is_an_error_or_a_cold_start() {
    let scratch = Scratch::new();
    scratch.run("compile -o whole.cwasm echo.wat").prints("");
    let bytes = fs::read(scratch.path("whole.cwasm")).unwrap();
    let scratch = scratch.with("short.cwasm", &bytes[..50]).with("codeless.cwasm", &bytes[..bytes.len() - 1]);
    scratch.run("--allow-precompiled short.cwasm").is_refused(&["short.cwasm", "truncated"]);
    assert!(!scratch.starts_warm("", "codeless.cwasm"));
}

#[cfg(compiles)]
#[test]
fn an_artifact_takes_what_the_cache_has_learned() {
    let text = r#"(module (func $double (param i32) (result i32) (i32.shl (local.get 0) (i32.const 1)))
      (func (export "_start") (local $i i32)
        (loop (drop (call $double (local.get $i)))
          (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 100000))))))"#;
    let scratch = Scratch::new().with("m.wat", text);
    let compilations = |name: &str| {
        scratch.run(&format!("compile -o {name} m.wat")).prints("");
        scratch.run(&format!("--allow-precompiled --blocking-compile --no-cache --stats stats.json {name}")).prints("");
        assert!(scratch.stat("cached_functions") > 0);
        scratch.stat("compilations")
    };
    assert!(compilations("cold.cwasm") > 0);
    (0..3).for_each(|_| scratch.run("--blocking-compile m.wat").prints(""));
    assert_eq!(compilations("warm.cwasm"), 0);
    // The cache's own code for functions that have never run would not be replaced.
    scratch.run("cache clear").prints("");
    scratch.run("compile m.wat").prints("");
    assert!(compilations("filled.cwasm") > 0);
}
