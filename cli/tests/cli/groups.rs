//! Wasmtime's groups of options: how they are spelled, and that each key is honoured, declared idle, or refused.

use crate::support::{Run, Scratch, TRAPPED};

const PROGRAM: &str = r#"(module
  (memory 1) (table 1 funcref)
  (func (export "_start"))
  (func (export "spin") (loop (br 0)))
  (func (export "count") (param i32) (loop (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))))
  (func (export "grow") (result i32 i32) (memory.grow (i32.const 1)) (table.grow (ref.null func) (i32.const 1)))
  (func $down (export "down") (param i32)
    (if (local.get 0) (then (call $down (i32.sub (local.get 0) (i32.const 1))))))
  (func $inner unreachable)
  (func $outer (export "trap") (call $inner))
  (func (export "nan") (param i32) (result i32)
    (i32.reinterpret_f32 (f32.add (f32.reinterpret_i32 (local.get 0)) (f32.const 1)))))"#;

fn scratch() -> Scratch {
    let script = r#"(module (func (export "f") (result i32) (i32x4.extract_lane 0 (v128.const i32x4 7 0 0 0))))
      (assert_return (invoke "f") (i32.const 7))"#;
    let vectors = r#"(module (func (export "_start") (drop (v128.const i64x2 0 0))))"#;
    Scratch::new().with("m.wat", PROGRAM).with("simd.wat", vectors).with("simd.wast", script)
}

#[test]
fn every_spelling_means_the_same_and_the_last_wins() {
    let scratch = scratch();
    for off in [
        "-Wsimd=n",
        "-W simd=no",
        "-W=simd=false",
        "--wasm simd=n",
        "--wasm=simd=n",
        "-Wgc,simd=n,threads",
        "-W simd -W simd=n",
        "-Wall-proposals=n",
    ] {
        for command in ["", "run", "profile", "compile"] {
            scratch.run(&format!("{command} {off} simd.wat")).is_refused(&["simd proposal", "switched off"]);
        }
        let run = scratch.run(&format!("wast {off} simd.wast"));
        assert!(run.status == Some(1) && run.stdout.contains("simd proposal"), "{run:?}");
    }
    for on in [
        "-Wsimd=n,simd",
        "-W simd=n --wasm simd=y",
        "-Wsimd=yes,all-proposals=n",
        "-Wsimd=true",
        "-W wmemcheck,wmemcheck=n",
    ] {
        scratch.run(&format!("{on} simd.wat")).prints("");
        scratch.run(&format!("wast {on} simd.wast")).prints("1 passed, 0 failed\n");
    }
}

/// Each line of the help, as its section, its key and what may follow that.
fn listed_keys(scratch: &Scratch, group: &str) -> Vec<(String, String, String)> {
    let help = scratch.run(&format!("-{group} help"));
    assert_eq!((help.status, &help.stdout), (Some(0), &scratch.run(&format!("wast -{group}help-long")).stdout));
    let mut keys = Vec::new();
    for section in help.stdout.split("\n\n").skip(1) {
        let (title, lines) = section.split_once(":\n").unwrap();
        for synopsis in lines.lines().filter_map(|line| line[2..].split(' ').next()).filter(|word| !word.is_empty()) {
            let (name, value) = synopsis.split_at(synopsis.find(['[', '=']).unwrap());
            keys.push((title.to_owned(), name.to_owned(), value.to_owned()));
        }
    }
    keys
}

#[test]
fn each_key_does_as_the_help_says() {
    let scratch = scratch().with("FILE", "[cache]");
    // As many as Wasmtime 48 has.
    for (group, count) in [("W", 51), ("S", 34), ("C", 11), ("O", 46), ("D", 13), ("R", 3)] {
        let keys = listed_keys(&scratch, group);
        assert_eq!(keys.len(), count, "-{group}");
        for (section, name, value) in keys {
            let option = match &*value {
                "[=VALUE]" => format!("-{group} cranelift-opt-level=speed"),
                "=N" | "=DURATION" => format!("-{group} {name}=16777216"),
                value if value.starts_with('[') => format!("-{group} {name}"),
                value => format!("-{group} {name}{}", value.split('|').next().unwrap()),
            };
            let mut command = scratch.command(&format!("{option} m.wat"));
            let run = Run::from(command.env("XDG_CACHE_HOME", scratch.path("home")).output().unwrap());
            if section == "Keys that are refused" {
                run.fails(2, &[&format!("`{option}` is not supported")]);
            } else {
                assert_eq!((run.status, &*run.stderr), (Some(0), ""), "{option}");
            }
        }
    }
}

#[test]
fn a_mistake_is_named() {
    let scratch = scratch();
    for (option, words) in [
        ("-W nonsense", "unknown key `nonsense`"),
        ("-W max_wasm_stack=1", "did you mean `max-wasm-stack`?"),
        ("-W inherit-env", "a key of -S"),
        ("-W simd,", "unknown key ``"),
        ("-W simd=maybe,simd", "`simd` is y or n, not `maybe`"),
        ("-W fuel", "`fuel` needs a value"),
        ("-W fuel=-1", "`fuel` is a whole number"),
        ("-W fuel=18446744073709551616", "`fuel` is a whole number"),
        ("-W timeout=soon", "`timeout` is a time"),
        ("-O pooling-total-tables=0x100000000", "at most 4294967295"),
        ("-O opt-level=3", "`opt-level` is one of 0, 1, 2, s"),
        ("-C cranelift-", "unknown key"),
        ("--target pdp11", "not a target triple"),
    ] {
        for command in ["run", "compile", "wast"] {
            scratch.run(&format!("{command} {option} m.wat")).fails(2, &[words]);
        }
    }
    scratch.run("-C cranelift-enable-pinned-reg m.wat").is_refused(&["enable_pinned_reg", "not supported"]);
    scratch.run("-O pooling-pagemap-scan=auto,signals-based-traps -S http=n m.wat").prints("");
}

#[test]
fn fuel_time_and_stack_are_limited() {
    let scratch = scratch();
    for enough in
        ["-W fuel=10_000", "-W fuel=0x27_10", "-W fuel=1 --fuel 10000", "-W epoch-interruption", "-W timeout=3600"]
    {
        scratch.run(&format!("{enough} --invoke count m.wat 1000")).prints("");
    }
    scratch.run("-W fuel=1000 --invoke count m.wat 1000").fails(TRAPPED, &["fuel"]);
    for time in ["0", "20ms", "20000us", "20000μs", "20000000ns", "1h --timeout 20ms"] {
        scratch.run(&format!("-W timeout={time} --invoke spin m.wat")).fails(TRAPPED, &["interrupt"]);
    }
    scratch.run("-W max-wasm-stack=0x1000_0000 --invoke down m.wat 1000000").prints("");
    scratch.run("-W max-wasm-stack=16384 --invoke down m.wat 1000000").fails(TRAPPED, &["stack"]);
}

#[test]
fn sizes_and_counts_are_limited() {
    let scratch = scratch();
    let grow = |options: &str| scratch.run(&format!("{options} --invoke grow m.wat"));
    grow("-W max-memory-size=131072,max-table-elements=2").prints("1\n1\n");
    grow("-W max-memory-size=131071").prints("-1\n1\n");
    grow("-W max-table-elements=1").prints("1\n-1\n");
    grow("-W max-table-elements=1,trap-on-grow-failure").fails(TRAPPED, &["table"]);
    grow("-O pooling-max-memory-size=65536,pooling-table-elements=1").prints("1\n1\n");
    grow("-O pooling-max-memory-size=65536,pooling-table-elements=1,pooling-allocator").prints("-1\n-1\n");
    grow("-O memory-reservation=65536,memory-may-move=n").prints("-1\n1\n");
    for (key, what) in [("max-instances", "instance"), ("max-tables", "table"), ("max-memories", "memor")] {
        grow(&format!("-W {key}=0")).is_refused(&[what]);
    }
}

#[test]
fn a_script_has_fuel_and_a_timeout_and_refuses_the_other_limits() {
    let scratch = scratch().with("spin.wast", r#"(module (func (export "f") (loop (br 0)))) (invoke "f")"#);
    for (key, word) in [("fuel=1000", "fuel"), ("timeout=20ms", "interrupt")] {
        let run = scratch.run(&format!("wast -W {key} spin.wast"));
        assert!(run.status == Some(1) && run.stdout.contains(word), "{run:?}");
    }
    scratch.run("wast -W epoch-interruption -S inherit-env simd.wast").prints("1 passed, 0 failed\n");
    scratch.run("wast -W max-memory-size=1 simd.wast").fails(2, &["`-W max-memory-size=1` is not supported"]);
}

#[test]
fn unknown_imports_trap_or_give_zero() {
    let text = r#"(module (import "env" "f" (func $f (result i32))) (func (export "_start")) (func (export "f") (result i32) (call $f)))"#;
    let scratch = Scratch::new().with("m.wat", text);
    scratch.run("m.wat").is_refused(&["env"]);
    scratch.run("-W unknown-imports-trap m.wat").prints("");
    scratch.run("-W unknown-imports-trap --invoke f m.wat").fails(TRAPPED, &["env"]);
    scratch.run("-W unknown-imports-default --invoke f m.wat").prints("0\n");
}

#[test]
fn nans_are_made_canonical() {
    scratch().run("--invoke nan m.wat 0x7fc00001").prints("2143289345\n");
    scratch().run("-W nan-canonicalization --invoke nan m.wat 0x7fc00001").prints("2143289344\n");
}

#[test]
#[cfg_attr(emulated, ignore = "QEMU needs variables of its own")]
fn wasi_is_shaped() {
    let old = r#"(module (import "wasi_unstable" "sched_yield" (func (result i32))) (func (export "_start")))"#;
    let scratch = Scratch::new().with("old.wat", old).with("input", "text");
    let mut command = scratch.command("-S inherit-env --no-cache --env B=3 echo.wat");
    Run::from(command.env_clear().envs([("A", "1"), ("B", "2")]).output().unwrap()).prints("echo.wat\0\nA=1\0B=3\0");
    scratch.run("-S inherit-stdout=n echo.wat").prints("");
    for (option, copied) in [("", "text"), ("-S inherit-stdin=n", "")] {
        let input = std::fs::File::open(scratch.path("input")).unwrap();
        Run::from(scratch.command(&format!("{option} --dir . copy.wat")).stdin(input).output().unwrap()).prints(copied);
    }
    scratch.run("-S cli=n echo.wat").is_refused(&["wasi_snapshot_preview1"]);
    scratch.run("old.wat").prints("");
    scratch.run("-S preview0=n old.wat").is_refused(&["wasi_unstable"]);
}

#[test]
fn the_cache_backtraces_and_core_dumps_follow_their_keys() {
    let scratch = scratch();
    let run = scratch.run("-C cache=n -D max-backtrace=1,coredump=core --invoke trap m.wat");
    assert!(!run.fails(TRAPPED, &["inner"]).stderr.contains("outer"), "{run:?}");
    assert!(scratch.path("core").exists() && !scratch.path("cache").exists());
    let settings = format!("[cache]\ndirectory = {:?}\n", scratch.path("elsewhere"));
    let scratch = scratch.with("cache.toml", settings);
    scratch.run("-C cache-config=cache.toml m.wat").prints("");
    assert!(scratch.path("elsewhere").read_dir().unwrap().count() == 1 && !scratch.path("cache").exists());
}

#[test]
fn a_file_gives_keys_that_the_command_line_overrides() {
    let file = "\u{feff}[wasm]\r\nfuel = 1_000\r\nsimd = false\r\n[optimize]\r\nopt-level = 2\r\n";
    let scratch = scratch().with("ok.toml", file);
    scratch.run("--config ok.toml --invoke count m.wat 1000").fails(TRAPPED, &["fuel"]);
    scratch.run("--config ok.toml simd.wat").is_refused(&["simd"]);
    scratch.run("-W simd --config ok.toml simd.wat").prints("");
    for (text, words) in [
        ("[wasm]\nfule = 1", "did you mean `fuel`?"),
        ("[wasi]\ntcplisten = ['localhost:0']", "-S tcplisten"),
        ("fuel = 1", "`fuel` is not a table"),
        ("[wasm]\nfuel = 1.5", "not a float"),
        ("[wasm", "line 1"),
    ] {
        Scratch::new().with("bad.toml", text).run("--config bad.toml echo.wat").fails(2, &[words]);
    }
    scratch.run("--config absent.toml m.wat").fails(2, &["absent.toml", "No such file"]);
    scratch.run("--config /dev/zero m.wat").fails(2, &["more than"]);
}
