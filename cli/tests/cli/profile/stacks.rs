//! What a profile says of the program: callers, the flame graph, and the file for the Firefox profiler.

use crate::support::{Run, Scratch, TRAPPED};
use serde_json::Value;
use std::collections::BTreeSet;
use std::fs;

/// Runs `$leaf` under `$middle` for 200 ms of the thread's processor time, and then does `ending`.
fn busy(leaf: &str, ending: &str) -> String {
    format!(
        r#"(module
          (import "wasi_snapshot_preview1" "clock_time_get" (func $time (param i32 i64 i32) (result i32)))
          (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
          (memory (export "memory") 1)
          (func $leaf (@name "{leaf}") (param $n i32) (loop $again
            (i32.store (i32.const 8) (i32.rem_u (i32.const 1000003) (local.get $n)))
            (br_if $again (local.tee $n (i32.sub (local.get $n) (i32.const 1))))))
          (func $middle (call $leaf (i32.const 20000)))
          (func $main (export "_start")
            (drop (call $time (i32.const 3) (i64.const 0) (i32.const 16)))
            (loop $again
              (call $middle)
              (drop (call $time (i32.const 3) (i64.const 0) (i32.const 0)))
              (br_if $again (i64.lt_u (i64.sub (i64.load (i32.const 0)) (i64.load (i32.const 16))) (i64.const 200000000))))
            {ending}))"#
    )
}

impl Scratch {
    fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&fs::read(self.path(name)).unwrap()).unwrap()
    }
}

/// The stacks of a thread's samples, written outermost first, as in `main > middle`.
pub fn firefox_stacks(thread: &Value) -> BTreeSet<String> {
    let at = |table: &str, column: &str, row: u64| thread[table][column][row as usize].as_u64();
    let name = |stack| {
        let func = at("frameTable", "func", at("stackTable", "frame", stack).unwrap()).unwrap();
        thread["stringArray"][at("funcTable", "name", func).unwrap() as usize].as_str().unwrap()
    };
    let path = |leaf: &Value| {
        let stacks = std::iter::successors(leaf.as_u64(), |&stack| at("stackTable", "prefix", stack));
        stacks.map(name).collect::<Vec<_>>().into_iter().rev().collect::<Vec<_>>().join(" > ")
    };
    thread["samples"]["stack"].as_array().unwrap().iter().map(path).collect()
}

#[track_caller]
pub fn assert_fits_a_screen(Run { stderr, .. }: &Run) {
    assert!(stderr.lines().count() < 24 && stderr.lines().all(|line| line.chars().count() <= 100), "{stderr}");
}

#[test]
#[cfg_attr(not(native), ignore = "the portable back end takes no samples")]
fn each_report_has_the_callers() {
    let scratch = Scratch::new().with("busy.wat", busy("leaf", ""));
    let run = scratch.run("profile --json p.json --html p.html --firefox f.json busy.wat");
    assert_eq!(run.status, Some(0), "{run:?}");
    let row =
        run.stderr.lines().map(|line| Vec::from_iter(line.split_whitespace())).find(|row| row.get(3) == Some(&"leaf"));
    assert_eq!(row.unwrap()[4..], ["middle"], "{run:?}");
    assert!(scratch.run("profile --verbose busy.wat").stderr.contains("100.0% from middle\n"));

    let stacks = &scratch.json("p.json")["stacks"];
    let leaf = &stacks["functions"][0];
    let caller = &stacks["functions"][leaf["callers"][0]["function"].as_u64().unwrap() as usize];
    assert_eq!([&leaf["name"], &caller["name"]], ["leaf", "middle"]);
    assert_eq!(leaf["callers"][0]["samples"], leaf["total_samples"]);

    // The widest callee of each box comes first.
    let page = fs::read_to_string(scratch.path("p.html")).unwrap();
    let boxes: Vec<_> = page.split("name=zoom>").skip(1).map(|rest| rest.split('<').next().unwrap()).collect();
    assert_eq!(boxes[..4], ["all", "main", "middle", "leaf"]);
    assert!(firefox_stacks(&scratch.json("f.json")["threads"][0]).contains("main > middle > leaf"));
}

#[test]
#[cfg_attr(not(native), ignore = "the portable back end takes no samples")]
fn sampled_names_stay_text() {
    let scratch = Scratch::new().with("busy.wat", busy(r#"\"></div><script>\1b[2J\0a"#, ""));
    let text = scratch.run("profile --html p.html busy.wat").stderr;
    let page = fs::read_to_string(scratch.path("p.html")).unwrap();
    assert!(text.contains(r#""></div><script>\u{1b}[2J\n"#), "{text}");
    let escaped = r"&#34;&#62;&#60;/div&#62;&#60;script&#62;\u{1b}[2J\n";
    assert!(page.contains(&format!("name=zoom>{escaped}<")) && page.contains(&format!("data-tip=\"{escaped}\n")));
    assert!(!page.contains("<script") && !(text + &page).contains('\x1b'));
}

#[test]
#[cfg_attr(not(native), ignore = "the portable back end takes no samples")]
fn a_module_without_names_is_pointed_out() {
    let stripped = busy("leaf", "").replace(r#"(@name "leaf")"#, "").replace("$leaf", "2").replace("$middle", "3");
    let stripped = stripped.replace("(func 2", "(func").replace("(func 3", "(func").replace("$main", "");
    let scratch = Scratch::new().with("named.wat", busy("leaf", "")).with("stripped.wat", stripped);
    for (module, is_noted) in [("named.wat", false), ("stripped.wat", true)] {
        let run = scratch.run(&format!("profile {module}"));
        assert_eq!((run.status, run.stderr.contains("without stripping")), (Some(0), is_noted), "{run:?}");
    }
}

#[test]
#[cfg_attr(not(native), ignore = "the portable back end takes no samples")]
fn many_functions_with_long_names_fit_a_screen_unless_more_is_asked_for() {
    let name = |index| format!("{}{index}", "very_long::".repeat(30));
    let functions: String = (0..40)
        .map(|index| format!(r#"(func (@name "{}") (if (global.get 0) (then (call {}))))"#, name(index), index + 1))
        .collect();
    let text = format!(
        r#"(module (global (mut i32) (i32.const 1)) {functions} (func) (func (export "_start") (local i32)
          (loop (call 0) (br_if 0 (i32.ne (local.tee 0 (i32.add (local.get 0) (i32.const 1))) (i32.const 200000))))))"#
    );
    let scratch = Scratch::new().with("many.wat", text);
    let run = scratch.run("profile --tier interpreter many.wat");
    assert_fits_a_screen(&run);
    assert!(run.stderr.contains("  very_long::very_long::") && run.stderr.contains("--verbose"), "{run:?}");
    let verbose = scratch.run("profile --tier interpreter --verbose many.wat").stderr;
    assert!(verbose.lines().count() > 24 && verbose.contains(&name(0)[..330]), "{verbose}");
}

#[test]
#[cfg_attr(not(native), ignore = "the portable back end takes no samples")]
fn the_guest_profile_is_written_however_the_guest_ends() {
    for (ending, options, status) in [
        ("", "", 0),
        ("(call $exit (i32.const 7))", "", 7),
        ("unreachable", "", TRAPPED),
        ("(loop (call $middle) (br 0))", "--timeout 1s", TRAPPED),
    ] {
        let scratch = Scratch::new().with("busy.wat", busy("leaf", ending));
        let run = scratch.run(&format!("run --profile guest {options} busy.wat"));
        assert!(run.status == Some(status) && run.stderr.contains("`wasmtime-guest-profile.json`"), "{run:?}");
        let file = scratch.json("wasmtime-guest-profile.json");
        assert_eq!(file["meta"]["interval"], 10.0);
        assert!(firefox_stacks(&file["threads"][0]).contains("main > middle > leaf"), "{file}");
    }
}

#[test]
#[cfg_attr(not(native), ignore = "the portable back end takes no samples")]
fn the_guest_profile_takes_a_path_and_an_interval_and_names_preloads() {
    let main = r#"(module (import "lib" "_start" (func $lib)) (func $outer (export "_start") (call $lib)))"#;
    let scratch = Scratch::new().with("busy.wat", busy("leaf", "")).with("main.wat", main);
    assert_eq!(scratch.run("--profile=guest,out.json,20ms --preload lib=busy.wat main.wat").status, Some(0));
    let file = scratch.json("out.json");
    assert_eq!(file["meta"]["interval"], 20.0);
    assert!(firefox_stacks(&file["threads"][0]).contains("outer > main (lib) > middle (lib) > leaf (lib)"), "{file}");
}

#[test]
fn a_strategy_that_cannot_be_had_is_refused_by_name() {
    let scratch = Scratch::new().with("m.wat", r#"(module (func (export "_start")))"#);
    for (strategy, words) in [
        ("jitdump", "no `jitdump`"),
        ("vtune", "no `vtune`"),
        ("pulley", "no `pulley`"),
        ("gust", "expected `guest"),
        ("guest,p.json,soon", "INTERVAL"),
        ("guest,", "PATH is empty"),
    ] {
        scratch.run(&format!("run --profile {strategy} m.wat")).fails(2, &[words]);
    }
    scratch.run("run --profile guest,missing/p.json m.wat").fails(1, &["cannot write the profile to `missing/p.json`"]);
}

#[cfg(compiles)]
#[test]
fn perfmap_writes_the_perf_map() {
    let scratch = Scratch::new();
    let child = scratch.command("--tier compiler --profile perfmap --invoke sum functions.wat 10 7").spawn().unwrap();
    let path = format!("/tmp/perf-{}.map", child.id());
    assert!(crate::support::finish(child).status.success());
    let map = fs::read_to_string(&path).unwrap();
    fs::remove_file(path).unwrap();
    assert!(map.contains(" func"), "{map}");
}

#[cfg(compiles)]
#[test]
fn sampling_leaves_the_tiering_as_it_is() {
    let scratch = Scratch::new();
    let counts = |command: &str| {
        let run = scratch.run(&format!("{command} --no-cache --blocking-compile --stats stats.json remainders.wat"));
        assert_eq!(run.status, Some(0), "{run:?}");
        ["compilations", "deopts", "osr_entries", "inlined_calls", "code_bytes"].map(|key| scratch.stat(key))
    };
    let plain = counts("run");
    assert!(!plain.contains(&0));
    assert_eq!([counts("run --profile guest"), counts("profile")], [plain; 2]);
}

#[cfg(compiles)]
#[test]
fn totals_and_the_timeline_go_beyond_the_listed_events() {
    let text = r#"(module (func $count (param i32) (loop (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))))
      (func (export "_start") (local i32) (loop (call $count (i32.const 100))
        (br_if 0 (i32.ne (local.tee 0 (i32.add (local.get 0) (i32.const 1))) (i32.const 20000))))))"#;
    let scratch = Scratch::new().with("m.wat", text);
    let run = scratch.run("profile --stress tier-up,deopt --stats stats.json --html p.html m.wat");
    let deopts = scratch.stat("deopts");
    assert!(deopts > 20_000 && run.stderr.contains(&format!(", {deopts} deopts, of which ")), "{deopts}: {run:?}");
    assert!(!run.stderr.contains("of which 0 "), "{run:?}");
    assert_fits_a_screen(&run);

    let page = fs::read_to_string(scratch.path("p.html")).unwrap();
    let lane = page.split(&format!("<span>{deopts} deopts</span>")).nth(1).unwrap().split("</div>").next().unwrap();
    let count = |bar: &str| bar.rsplit(": ").next().unwrap().split(' ').next().unwrap().parse::<u64>().unwrap();
    assert_eq!(lane.lines().filter(|line| line.starts_with("<i class=deopt")).map(count).sum::<u64>(), deopts);
}
