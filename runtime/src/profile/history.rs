//! The part of a profile that accounts for every compile and deopt of a run, however many there were.

use super::Symbol;
use super::gather::{loop_offset, offset, symbol};
use crate::tiering::{EventCounts, LogSummary, ModuleCode};
use serde::Serialize;
use std::collections::BTreeMap;

/// How many compiles and deopts there were.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Totals {
    /// Those that put machine code into service.
    pub compiles: u64,
    /// Those of them that took the place of code which had lost bets.
    pub recompiles: u64,
    /// Those that did not.
    pub failed_compiles: u64,
    /// With the exits of regions.
    pub deopts: u64,
    /// What the compiles took, on whichever thread.
    pub compile_microseconds: u64,
}

/// All the deopts for one reason from one place in one function's or loop's code.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DeoptPlace {
    /// The function whose machine code was left.
    pub function: Symbol,
    /// The offset of the loop at which that code is entered, unless that is the function's start.
    pub loop_offset: Option<u32>,
    /// In words, such as `value changed`.
    pub reason: String,
    /// The function whose site was bet on, which may have been inlined.
    pub site_function: Symbol,
    /// The site's offset.
    pub site_offset: u32,
    /// How many there were.
    pub count: u64,
    /// From the loading of the module to the first.
    pub first_microseconds: u64,
    /// And to the last.
    pub last_microseconds: u64,
}

/// When the compiles and deopts took place, in at most 256 equal steps.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Timeline {
    /// From the loading of the module to the reading of the profile.
    pub microseconds: u64,
    /// The length of a step.
    pub step_microseconds: u64,
    /// By step, and then by function. A step in which nothing happened has none.
    pub entries: Vec<TimelineEntry>,
}

/// What happened to one function's machine code in one step of a [`Timeline`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TimelineEntry {
    /// From 0.
    pub step: u64,
    /// In a component's profile, the function's core module.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
    /// The function's index.
    pub function: u32,
    /// A compile counts for the step in which it ended.
    #[serde(flatten)]
    pub totals: Totals,
}

fn totals_of(counts: EventCounts) -> Totals {
    let EventCounts { compiles, recompiles, failed_compiles, deopts, compile_time } = counts;
    Totals { compiles, recompiles, failed_compiles, deopts, compile_microseconds: compile_time.as_micros() as u64 }
}

pub(super) fn totals(log: &LogSummary) -> Totals {
    let mut sum = EventCounts::default();
    log.timeline.counts.values().for_each(|&counts| sum += counts);
    totals_of(sum)
}

pub(super) fn timeline(log: &LogSummary) -> Timeline {
    let mut entries = Vec::new();
    for (&(step, func), &counts) in &log.timeline.counts {
        entries.push(TimelineEntry { step, module: None, function: func.as_u32(), totals: totals_of(counts) });
    }
    entries.sort_by_key(|entry| (entry.step, entry.function));
    Timeline { microseconds: log.age.as_micros() as u64, step_microseconds: log.timeline.step_microseconds(), entries }
}

pub(super) fn deopts(module: &ModuleCode, log: &LogSummary) -> Vec<DeoptPlace> {
    // Several instructions of bytecode can have one offset.
    let mut places = BTreeMap::new();
    for (&(key, bet), tally) in &log.deopts {
        let (loop_offset, site_offset) = (loop_offset(module, key), offset(module, bet.func, bet.site));
        let place = places.entry((key.func, loop_offset, site_offset, bet.reason.to_string())).or_insert(DeoptPlace {
            function: symbol(module, key.func),
            loop_offset,
            reason: bet.reason.to_string(),
            site_function: symbol(module, bet.func),
            site_offset,
            count: 0,
            first_microseconds: u64::MAX,
            last_microseconds: 0,
        });
        place.count += tally.count;
        place.first_microseconds = place.first_microseconds.min(tally.first.as_micros() as u64);
        place.last_microseconds = place.last_microseconds.max(tally.last.as_micros() as u64);
    }
    let mut places: Vec<_> = places.into_values().collect();
    places.sort_by_key(|place| place.first_microseconds);
    places
}
