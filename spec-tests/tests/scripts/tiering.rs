//! Scripts that warm a function and then break what it seemed to promise.
//!
//! A right result proves little if the code never left the interpreter, so each script also names what tiering must
//! have done for it at the usual thresholds.

use Event::*;
use std::fs;
use std::path::{Path, PathBuf};
use wager::{Engine, Stats};
use wager_spec_tests::{Mode, run_paths};

const DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tiering");

#[derive(Clone, Copy, Debug)]
enum Event {
    Osr,
    Inline,
    InlineForeign,
    Vectorize,
    Deopt,
    ValueGuard,
    CallGuard,
    BranchGuard,
    TypeGuard,
}

impl Event {
    fn count(self, stats: &Stats) -> u64 {
        match self {
            Osr => stats.osr_entries,
            Inline => stats.inlined_calls,
            InlineForeign => stats.inlined_foreign_calls,
            Vectorize => stats.vectorized_loops,
            Deopt => stats.deopts,
            ValueGuard => stats.guards.values,
            CallGuard => stats.guards.calls,
            BranchGuard => stats.guards.branches,
            TypeGuard => stats.guards.types,
        }
    }
}

fn path_of(script: &str) -> PathBuf {
    Path::new(DIRECTORY).join(script).with_extension("wast")
}

fn run(script: &str, mode: Mode) -> Stats {
    let engine = Engine::new(&mode.config()).unwrap();
    let mut report = Vec::new();
    let summary = run_paths(&engine, &[path_of(script)], &mut report);
    assert!(summary.failed == 0 && summary.passed > 0, "{mode:?}: {summary}\n{}", String::from_utf8_lossy(&report));
    let stats = engine.stats();
    assert_eq!(stats.failed_compilations, 0, "{mode:?}");
    assert_eq!(stats.compilations > 0, mode.compiles(), "{mode:?}: {stats:?}");
    stats
}

fn check(script: &str, events: &[Event]) {
    let stats = run(script, Mode::Tiered);
    for event in events {
        assert!(event.count(&stats) > 0, "no {event:?} took place: {stats:?}");
    }
    for mode in [Mode::Interpreter, Mode::Compiler, Mode::TierUp, Mode::Deopt] {
        run(script, mode);
    }
    if cfg!(quick_code) {
        assert!(stats.quick_compilations > 0 && run(script, Mode::Quick).quick_compilations > 0);
    }
    // Where nothing is allocated, this would repeat the slowest mode.
    let text = fs::read_to_string(path_of(script)).unwrap();
    if ["struct.new", "array.new", "throw"].iter().any(|operator| text.contains(operator)) {
        run(script, Mode::Gc);
    }
}

macro_rules! scripts {
    ($($test:ident: $script:literal, $events:expr;)*) => {
        const SCRIPTS: &[&str] = &[$($script),*];
        $(
            #[test]
            fn $test() {
                check($script, &$events);
            }
        )*
    };
}

#[test]
fn every_script_has_a_test() {
    for entry in Path::new(DIRECTORY).read_dir().unwrap() {
        let path = entry.unwrap().path();
        assert!(SCRIPTS.iter().any(|script| path.file_stem().unwrap() == *script), "{}", path.display());
    }
}

scripts! {
    address_wraps: "address-wraps", [ValueGuard, Deopt];
    call_indirect_mono_poly_mega: "call-indirect-mono-poly-mega", [Osr, CallGuard, Inline, Deopt];
    call_indirect_null_entry: "call-indirect-null-entry", [Osr, CallGuard, Inline, Deopt];
    call_indirect_signature_mismatch: "call-indirect-signature-mismatch", [Osr, CallGuard, Inline, Deopt];
    call_ref_target_change: "call-ref-target-change", [Osr, CallGuard, Inline, Deopt];
    cast_type_change: "cast-type-change", [Osr, TypeGuard, Inline, Deopt];
    deopt_three_frames_deep: "deopt-three-frames-deep", [Osr, Inline, Deopt];
    div_s_constant_divisor: "div-s-constant-divisor", [Osr, ValueGuard, Deopt];
    exception_from_inlined_callee: "exception-from-inlined-callee", [Osr, Inline, Deopt];
    float_negative_zero: "float-negative-zero", [Osr, ValueGuard, Deopt];
    gc_refs_across_deopt: "gc-refs-across-deopt", [Osr, BranchGuard, Inline, Deopt];
    foreign_aliases: "foreign-aliases", [Osr, InlineForeign];
    foreign_calls: "foreign-calls", [Osr, CallGuard, InlineForeign, Deopt];
    foreign_exceptions_and_objects: "foreign-exceptions-and-objects", [Osr, InlineForeign, Deopt];
    foreign_table_slots: "foreign-table-slots", [Osr, CallGuard, InlineForeign, Deopt];
    i32_argument_change: "i32-argument-change", [Osr, ValueGuard, Inline, Deopt];
    i64_argument_change: "i64-argument-change", [Osr, ValueGuard, Deopt];
    memory_grow_in_callee: "memory-grow-in-callee", [Osr, Inline, Deopt];
    multi_memory: "multi-memory", [Osr];
    multi_value: "multi-value", [Osr, CallGuard, Deopt];
    mutable_global_change: "mutable-global-change", [Osr, ValueGuard, Deopt];
    negated_float_comparison: "negated-float-comparison", [Osr];
    never_taken_branch: "never-taken-branch", [Osr, BranchGuard, Deopt];
    operand_stack_across_deopt: "operand-stack-across-deopt", [Osr, CallGuard, Deopt];
    dispatch_loop: "dispatch-loop", [Deopt];
    osr_nested_loop: "osr-nested-loop", [Osr];
    second_instance_same_module: "second-instance-same-module", [Osr, CallGuard, Inline, Deopt];
    side_effects_exactly_once: "side-effects-exactly-once", [Osr, CallGuard, Inline, Deopt];
    small_switches: "small-switches", [Osr];
    stack_exhaustion_then_continue: "stack-exhaustion-then-continue", [Osr, Inline];
    table_fill_under_caller: "table-fill-under-caller", [Osr, CallGuard, Inline, Deopt];
    table_grow_under_caller: "table-grow-under-caller", [Osr, CallGuard, Inline, Deopt];
    table_set_under_caller: "table-set-under-caller", [Osr, CallGuard, Inline, Deopt];
    tail_call_mutual_deep: "tail-call-mutual-deep", [BranchGuard, Inline, Deopt];
    vectorized_loops: "vectorized-loops", [Vectorize];
    unused_out_of_bounds_load: "unused-out-of-bounds-load", [Osr];
}
