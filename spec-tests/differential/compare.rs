//! Runs a case in the interpreter and in each other configuration, and finds the first difference.

use crate::observe::{Fuel, Outcome, Step, Transcript, observe};
use crate::smith::REFILL;
use crate::speculation::CHANGE;
use anyhow::Result;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::ops::AddAssign;
use tempfile::TempDir;
use wager::{Engine, Stats, Trap};
use wager_spec_tests::Mode;

/// A configuration that must behave as the plain interpreter does.
#[derive(Clone, Copy, Debug)]
pub struct Variant {
    pub name: &'static str,
    mode: Mode,
    fuel: Fuel,
    guard_pages: bool,
    /// Whether the case runs twice, the second time on what the first left in a cache.
    is_cached: bool,
}

impl Variant {
    const fn new(name: &'static str, mode: Mode, fuel: Fuel) -> Self {
        Self { name, mode, fuel, guard_pages: true, is_cached: false }
    }

    fn observe(self, case: &str, cache: Option<&TempDir>) -> Result<(Transcript, Stats)> {
        let mut config = self.mode.config();
        config.epoch_interruption(matches!(self.fuel, Fuel::Yielding | Fuel::Timed));
        if let Some(cache) = cache {
            config.cache_dir(cache.path());
        }
        let engine = Engine::new(config.consume_fuel(self.fuel >= Fuel::Ample).guard_pages(self.guard_pages))?;
        Ok((observe(&engine, self.fuel, case)?, engine.stats()))
    }
}

pub const VARIANTS: &[Variant] = &[
    Variant::new("interpreter", Mode::Interpreter, Fuel::Off),
    Variant::new("interpreter-gc", Mode::InterpreterGc, Fuel::Off),
    Variant::new("compiler", Mode::Compiler, Fuel::Off),
    Variant::new("tiered", Mode::Tiered, Fuel::Off),
    Variant::new("quick", Mode::Quick, Fuel::Off),
    Variant::new("quick-fuel", Mode::Quick, Fuel::Scarce),
    Variant::new("tier-up", Mode::TierUp, Fuel::Off),
    Variant::new("deopt", Mode::Deopt, Fuel::Off),
    Variant::new("gc", Mode::Gc, Fuel::Off),
    Variant { guard_pages: false, ..Variant::new("bounds-checks", Mode::TierUp, Fuel::Off) },
    Variant { is_cached: true, ..Variant::new("cached", Mode::TierUp, Fuel::Off) },
    Variant::new("compiler-fuel", Mode::Compiler, Fuel::Scarce),
    Variant::new("deopt-fuel", Mode::Deopt, Fuel::Scarce),
    Variant::new("yield", Mode::Deopt, Fuel::Yielding),
];

/// Those that bet, some twice, and quick code: a sampled run takes them in turn.
pub const SAMPLED: &[&str] =
    &["tier-up", "deopt", "gc", "bounds-checks", "tier-up", "deopt-fuel", "cached", "yield", "quick"];

/// What the cases made the engine do: evidence that they test something. All but `calls*` count cases.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Coverage {
    pub cases: u64,
    pub calls: u64,
    pub calls_returned: u64,
    pub inlined: u64,
    pub inlined_foreign: u64,
    pub entered_loop: u64,
    pub vectorized: u64,
    /// A guard failed by itself, under `--stress tier-up` alone.
    pub deoptimized: u64,
    /// It did so after training had ended.
    pub deoptimized_after_training: u64,
    /// A guard failed, by itself or under `--stress deopt`.
    pub any_deopt: u64,
    pub compiled_region: u64,
    /// Entries are not counted, since that would change the code. An exit proves one, so this is a lower bound.
    pub entered_region: u64,
    pub checked_by_oracle: u64,
}

impl AddAssign for Coverage {
    fn add_assign(&mut self, other: Self) {
        self.cases += other.cases;
        self.calls += other.calls;
        self.calls_returned += other.calls_returned;
        self.inlined += other.inlined;
        self.inlined_foreign += other.inlined_foreign;
        self.entered_loop += other.entered_loop;
        self.vectorized += other.vectorized;
        self.deoptimized += other.deoptimized;
        self.deoptimized_after_training += other.deoptimized_after_training;
        self.any_deopt += other.any_deopt;
        self.compiled_region += other.compiled_region;
        self.entered_region += other.entered_region;
        self.checked_by_oracle += other.checked_by_oracle;
    }
}

/// The interpreter's run of a case, against which all others are held.
pub struct Reference<'a> {
    case: &'a str,
    /// Whether it ran without fuel, since it could not pay for some bulk work.
    is_timed: bool,
    pub transcript: Transcript,
    pub coverage: Coverage,
}

impl<'a> Reference<'a> {
    /// Fails if the case is invalid or does not end.
    pub fn new(case: &'a str) -> Result<Self> {
        let run = |fuel| Variant::new("reference", Mode::Interpreter, fuel).observe(case, None);
        let with_fuel = run(Fuel::Ample);
        let is_timed = with_fuel.as_ref().is_err_and(|error| error.downcast_ref() == Some(&wager::Trap::OutOfFuel));
        let (transcript, _) = if is_timed { run(Fuel::Timed) } else { with_fuel }?;
        let calls = || transcript.steps.iter().filter(|step| step.called.as_ref().is_some_and(|name| name != REFILL));
        let coverage = Coverage {
            cases: 1,
            calls: calls().count() as u64,
            calls_returned: calls().filter(|step| matches!(step.outcome, Outcome::Returned(_))).count() as u64,
            ..Coverage::default()
        };
        Ok(Self { case, is_timed, transcript, coverage })
    }

    /// Says how `variant` differs, if it does.
    pub fn difference(&mut self, variant: Variant) -> Result<Option<String>> {
        if !variant.is_cached {
            return self.difference_in_run(variant, None);
        }
        let cache = TempDir::new()?;
        (0..2).find_map(|_| self.difference_in_run(variant, Some(&cache)).transpose()).transpose()
    }

    fn difference_in_run(&mut self, variant: Variant, cache: Option<&TempDir>) -> Result<Option<String>> {
        let (actual, stats) = variant.observe(self.case, cache)?;
        if stats.failed_compilations > 0 {
            return Ok(Some("a compilation failed".to_owned()));
        }
        if variant.mode == Mode::TierUp && variant.guard_pages && !variant.is_cached {
            let trained = actual.steps.iter().find(|step| step.called.as_deref() == Some(CHANGE));
            self.coverage.inlined = (stats.inlined_calls > 0).into();
            self.coverage.inlined_foreign = (stats.inlined_foreign_calls > 0).into();
            self.coverage.entered_loop = (stats.osr_entries > 0).into();
            self.coverage.vectorized = (stats.vectorized_loops > 0).into();
            self.coverage.deoptimized = (stats.deopts > 0).into();
            self.coverage.deoptimized_after_training = trained.is_some_and(|step| stats.deopts > step.deopts).into();
        }
        self.coverage.any_deopt |= u64::from(stats.deopts > 0);
        self.coverage.compiled_region |= u64::from(stats.regions.compilations > 0);
        self.coverage.entered_region |= u64::from(stats.regions.exits > 0);
        if variant.fuel == Fuel::Scarce || self.is_timed && variant.fuel != Fuel::Off {
            let (expected, _) = Variant { mode: Mode::Interpreter, ..variant }.observe(self.case, None)?;
            return Ok(first_difference(self.case, &expected, &actual));
        }
        Ok(first_difference(self.case, &self.transcript, &actual))
    }
}

fn first_difference(case: &str, expected: &Transcript, actual: &Transcript) -> Option<String> {
    for (expected, actual) in expected.steps.iter().zip(&actual.steps) {
        // The reference has the last word on whether the case is too deep: others may not run out by themselves.
        if expected.ran_out() {
            return None;
        }
        if let Some(difference) = step_difference(expected, actual) {
            return Some(format!("line {}: {difference}", case[..expected.offset].matches('\n').count() + 1));
        }
    }
    let (name, (expected, actual)) = paired(&expected.memories, &actual.memories)?;
    let at = expected.bytes.iter().zip(&actual.bytes).position(|(a, b)| a != b);
    Some(match at {
        Some(at) => format!("memory {name:?} at {at}: expected {}, got {}", expected.bytes[at], actual.bytes[at]),
        None => format!("memory {name:?}: expected {} bytes, got {}", expected.bytes.len(), actual.bytes.len()),
    })
}

fn step_difference(expected: &Step, actual: &Step) -> Option<String> {
    if expected.outcome != actual.outcome {
        return Some(format!("outcome: expected {:?}, got {:?}", expected.outcome, actual.outcome));
    }
    if let Some((name, (expected, actual))) = paired(&expected.globals, &actual.globals) {
        return Some(format!("global {name:?}: expected {expected}, got {actual}"));
    }
    let is_comparable = !matches!(expected.outcome, Outcome::Trapped(trap) if trap != Trap::OutOfFuel);
    match (expected.fuel_used, actual.fuel_used) {
        (Some(expected), Some(actual)) if is_comparable && expected != actual => {
            Some(format!("fuel: expected {expected} used, got {actual}"))
        }
        _ => None,
    }
}

/// The first key under which two maps with the same keys differ.
fn paired<'m, K: Debug, V: PartialEq>(a: &'m BTreeMap<K, V>, b: &'m BTreeMap<K, V>) -> Option<(&'m K, (&'m V, &'m V))> {
    a.keys().zip(a.values().zip(b.values())).find(|(_, (a, b))| a != b)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Compares a case with itself after `from` has become `to`, as a faulty tier would have it.
    fn difference_after(from: &str, to: &str) -> Option<String> {
        let case = r#"(module $m
            (memory (export "memory") 1)
            (global $g (export "global") (mut f32) (f32.const 1))
            (func (export "run") (result i32)
              (i32.store8 (i32.const 5) (i32.const 11))
              (global.set $g (f32.const 0))
              (i32.const 22))
            (func (export "trap") (unreachable)))
            (invoke "run")
            (invoke "trap")"#;
        let run = |case: &str| Reference::new(case).unwrap().transcript;
        first_difference(case, &run(case), &run(&case.replace(from, to)))
    }

    #[test]
    fn a_huge_count_is_told_from_an_endless_loop() {
        let case = |body: &str| format!(r#"(module (memory 1) (func (export "f") {body})) (invoke "f")"#);
        let fill = case("(memory.fill (i32.const 0) (i32.const 0) (i32.const -1))");
        let outcome = Reference::new(&fill).unwrap().transcript.steps.pop().unwrap().outcome;
        assert_eq!(outcome, Outcome::Trapped(wager::Trap::MemoryOutOfBounds));
        let error = Reference::new(&case("(loop (br 0))")).err().unwrap();
        assert!(error.to_string().contains("does not end"), "{error}");
    }

    #[test]
    fn each_kind_of_difference_is_noticed() {
        assert_eq!(difference_after("$g", "$renamed"), None);
        for (from, to, expected) in [
            ("const 22", "const 23", "line 9: outcome"),
            ("(unreachable)", "(drop (i32.load (i32.const -1)))", "line 10: outcome"),
            ("f32.const 0", "f32.const -0", "line 9: global"),
            ("const 11", "const 12", "at 5: expected 11, got 12"),
            (r#""memory") 1"#, r#""memory") 2"#, "expected 65536 bytes, got 131072"),
            ("(i32.const 22)", "(i32.add (i32.const 20) (i32.const 2))", "line 9: fuel"),
        ] {
            let difference = difference_after(from, to).unwrap_or_default();
            assert!(difference.contains(expected), "{to}: {difference}");
        }
    }
}
