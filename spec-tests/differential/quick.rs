//! The seeded run that is part of `cargo test`.

use crate::Generator;
use crate::assertions::with_assertions;
use crate::compare::{Coverage, Reference};
use crate::worker::{Stages, Verdict, judge};
use wager::Engine;
use wager_spec_tests::{Mode, run_text};

fn agree(generator: Generator, cases: u64) -> Coverage {
    let mut total = Coverage::default();
    for seed in 0..cases {
        let announce = |stage: &str| println!("{generator:?} seed {seed}: {stage}");
        match judge(&generator.generate(seed).unwrap(), Stages::All, None, &announce).unwrap() {
            Verdict::Agreed(coverage) => total += coverage,
            Verdict::Failed(finding) => panic!("{generator:?} seed {seed}: {finding:?}"),
        }
    }
    total
}

#[test]
fn tiers_agree_on_arbitrary_modules() {
    let total = agree(Generator::Smith, 40);
    assert!(total.calls_returned * 4 > total.calls, "nearly all calls trap: {total:?}");
}

#[test]
fn the_nan_of_a_relaxed_operator_is_no_mismatch() {
    let case = Generator::Smith.generate(450).unwrap();
    assert!(case.contains("(call $f64x2.relaxed_min"), "the seed no longer makes such a case");
    assert!(matches!(judge(&case, Stages::All, None, &|_| ()).unwrap(), Verdict::Agreed(_)));
}

#[test]
fn wasmtime_is_not_asked_about_a_start_function_that_throws() {
    for (body, expected) in [("(throw 0)", false), ("(unreachable)", true)] {
        let case = format!("(module $m (tag) (func {body}) (start 0))");
        assert_eq!(crate::oracle::can_judge(&case, &Reference::new(&case).unwrap().transcript), expected);
    }
}

#[test]
fn tiers_agree_when_bets_fail() {
    let total = agree(Generator::Speculation, 16);
    for count in [total.inlined, total.entered_loop, total.deoptimized_after_training] {
        assert!(count * 2 > total.cases, "the cases miss what they aim at: {total:?}");
    }
}

#[test]
fn tiers_agree_on_linked_modules() {
    let total = agree(Generator::Linked, 10);
    for count in [total.inlined_foreign, total.deoptimized_after_training] {
        assert!(count * 2 > total.cases, "the cases miss what they aim at: {total:?}");
    }
}

#[test]
fn tiers_agree_on_vectorized_loops() {
    let total = agree(Generator::Loops, 6);
    assert!(total.vectorized * 2 > total.cases, "the cases miss what they aim at: {total:?}");
    assert!(total.calls_returned < total.calls, "no loop reaches outside the memory: {total:?}");
}

#[test]
fn tiers_agree_on_small_cases() {
    assert!(agree(Generator::SmallSmith, 40).calls_returned > 0);
    let total = agree(Generator::SmallSpeculation, 30);
    assert!(total.deoptimized_after_training * 2 > total.cases, "the cases miss what they aim at: {total:?}");
}

#[test]
fn tiers_agree_on_interpreters_whose_scripts_change() {
    let total = agree(Generator::Interpreters, 16);
    assert!(total.entered_region * 2 > total.cases, "the cases miss what they aim at: {total:?}");
}

#[test]
fn an_exit_from_a_way_that_was_grafted_onto_a_region_spoils_nothing() {
    for seed in [10147, 10519, 11058] {
        match judge(&Generator::Interpreters.generate(seed).unwrap(), Stages::Only("tier-up"), None, &|_| ()).unwrap() {
            Verdict::Agreed(coverage) => assert_eq!(coverage.entered_region, 1, "seed {seed}"),
            Verdict::Failed(finding) => panic!("seed {seed}: {finding:?}"),
        }
    }
}

#[test]
fn written_assertions_hold_for_their_case() {
    let engine = Engine::new(&Mode::Interpreter.config()).unwrap();
    for (generator, seed) in (0..8).flat_map(|seed| [(Generator::Smith, seed), (Generator::Speculation, seed)]) {
        let case = generator.generate(seed).unwrap();
        let script = with_assertions(&case, &Reference::new(&case).unwrap().transcript);
        let mut report = Vec::new();
        let summary = run_text(&engine, "case", &script, &mut report);
        let report = String::from_utf8_lossy(&report);
        assert!(summary.failed == 0 && summary.passed > 0, "{generator:?} seed {seed}: {summary}\n{report}");
    }
}
