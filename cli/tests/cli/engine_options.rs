//! The options that steer and show tiering. None changes a result.

use crate::support::{Run, Scratch, TRAPPED};

/// Runs a hot loop, checks its result, and leaves its statistics.
fn sum(scratch: &Scratch, options: &str) -> Run {
    let run = scratch.run(&format!("--no-cache --stats stats.json {options} --invoke sum functions.wat 280000 7"));
    assert_eq!((run.status, &*run.stdout), (Some(0), "840000\n"), "{run:?}");
    assert_eq!(scratch.stat("failed_compilations"), 0);
    run
}

#[test]
fn the_sample_compiles_enters_its_loop_and_deoptimizes() {
    let scratch = Scratch::new();
    let run = scratch.run("--blocking-compile --trace --stats stats.json remainders.wat");
    let expected: u64 = (0..20_000_000).map(|n| n % if n < 10_000_000 { 7 } else { 13 }).sum();
    assert_eq!(run.stdout, format!("{expected}\n"));
    for (word, name) in [("compile", "compilations"), ("osr", "osr_entries"), ("deopt", "deopts")] {
        assert!(run.stderr.to_lowercase().contains(word) && scratch.stat(name) > 0, "no {word} in {run:?}");
    }
}

#[test]
fn the_interpreter_tier_compiles_nothing() {
    let scratch = Scratch::new();
    assert_eq!(sum(&scratch, "--tier interpreter --blocking-compile --trace").stderr, "");
    let counts = ["compilations", "osr_entries", "deopts", "inlined_calls", "cached_functions"];
    for name in counts.into_iter().chain(["guards/values", "guards/calls", "guards/branches", "guards/types"]) {
        assert_eq!(scratch.stat(name), 0, "{name}");
    }
}

#[test]
fn cold_code_is_compiled_only_on_request() {
    let scratch = Scratch::new();
    for (options, compiles) in
        [("--tier tiered --blocking-compile", false), ("--tier compiler", true), ("--stress tier-up", true)]
    {
        scratch.run(&format!("--no-cache {options} --stats stats.json --invoke sum functions.wat 10 7")).prints("27\n");
        assert_eq!(scratch.stat("compilations") > 0, compiles, "{options}");
    }
}

#[test]
fn speculate_chooses_the_bets() {
    let scratch = Scratch::new();
    for (list, values, calls) in
        [("all", true, true), ("none", false, false), ("values", true, false), ("calls,branches,types", false, true)]
    {
        sum(&scratch, &format!("--blocking-compile --speculate {list}"));
        assert!(scratch.stat("compilations") > 0);
        assert_eq!((scratch.stat("guards/values") > 0, scratch.stat("guards/calls") > 0), (values, calls), "{list}");
    }
}

#[test]
fn stress_makes_guards_fail_that_hold() {
    let scratch = Scratch::new();
    sum(&scratch, "--blocking-compile --speculate values,calls");
    assert_eq!(scratch.stat("deopts"), 0);
    sum(&scratch, "--stress tier-up,deopt,gc --speculate values,calls");
    assert!(scratch.stat("deopts") > 0);
}

#[test]
fn compile_only_filters_by_index() {
    let scratch = Scratch::new();
    for (ranges, compilations) in [("2,5-100", 0), ("1", 1), ("0,1", 2), ("0-1", 2)] {
        sum(&scratch, &format!("--tier compiler --compile-only {ranges}"));
        assert_eq!(scratch.stat("compilations"), compilations, "{ranges}");
    }
}

#[test]
fn each_stage_has_a_dump_of_its_own() {
    let scratch = Scratch::new();
    let dump = |stages| sum(&scratch, &format!("--tier compiler --dump {stages}")).stderr;
    let stages = ["bytecode", "graph", "clif", "assembly"].map(dump);
    assert!(stages[2].contains("urem"), "{}", stages[2]);
    let all = dump("bytecode,graph,clif,assembly");
    for (index, stage) in stages.iter().enumerate() {
        assert!(!stage.is_empty() && stage.len() < all.len() && !stages[..index].contains(stage));
    }
}

#[test]
fn the_perf_map_names_compiled_functions() {
    let scratch = Scratch::new();
    let child = scratch.command("--tier compiler --perf-map --invoke sum functions.wat 10 7").spawn().unwrap();
    let path = format!("/tmp/perf-{}.map", child.id());
    Run::from(child.wait_with_output().unwrap()).prints("27\n");
    let map = std::fs::read_to_string(&path).unwrap();
    std::fs::remove_file(path).unwrap();
    assert!(map.contains("sum") && map.contains("increment"), "{map}");
}

#[test]
fn accesses_are_checked_without_guard_pages() {
    let scratch = Scratch::new();
    for tier in ["interpreter", "compiler"] {
        let load =
            |address| scratch.run(&format!("--no-guard-pages --tier {tier} --invoke load functions.wat {address}"));
        load(65532).prints("0\n");
        load(65533).fails(TRAPPED, &["out of bounds"]);
    }
}
