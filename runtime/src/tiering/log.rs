//! A module's compiles, deopts and regions, kept for its profile if the engine is told to.
//!
//! Only the first events are kept one by one, but every one is counted: by its time and function, and a deopt also by its
//! place. Those tables grow with the module's code, and not with the length of the run.

use super::timeline::{EventCounts, Timeline};
use crate::exec::Unit;
use crate::vm::lock;
use rustc_hash::FxHashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use wager_compiler::artifact::{Artifact, UnitKey};
use wager_compiler::deopt::Bet;

/// For compiles, for deopts and for regions, so that none crowds out another.
const MAX_RECORDS: usize = 10_000;

#[derive(Clone)]
pub(crate) struct LogRecord {
    pub time: Duration,
    pub key: UnitKey,
    /// An index into the regions. A region has the key of its loop's generic unit.
    pub region: Option<usize>,
    pub event: LoggedEvent,
}

#[derive(Clone)]
pub(crate) enum LoggedEvent {
    Compile { generation: u32, duration: Duration },
    FailedCompile(String),
    Deopt(Bet),
}

/// It outlasts the region's unit, and counts its exits even when their events are dropped.
#[derive(Clone)]
pub(crate) struct RegionRecord {
    pub key: UnitKey,
    pub generation: u32,
    pub positions: u32,
    pub bytes: usize,
    pub guards: usize,
    pub exits: FxHashMap<Bet, u64>,
}

#[derive(Clone, Copy)]
pub(crate) struct DeoptTally {
    pub count: u64,
    pub first: Duration,
    pub last: Duration,
}

/// What accounts for all the events.
#[derive(Clone, Default)]
pub(crate) struct LogSummary {
    /// The time at which it was read.
    pub age: Duration,
    pub timeline: Timeline,
    /// A region's are in its record.
    pub deopts: FxHashMap<(UnitKey, Bet), DeoptTally>,
}

impl LoggedEvent {
    fn counts(&self) -> EventCounts {
        let none = EventCounts::default();
        match *self {
            Self::Compile { generation, duration } => {
                EventCounts { compiles: 1, recompiles: (generation > 0).into(), compile_time: duration, ..none }
            }
            Self::FailedCompile(_) => EventCounts { failed_compiles: 1, ..none },
            Self::Deopt(_) => EventCounts { deopts: 1, ..none },
        }
    }
}

#[derive(Default)]
struct State {
    records: Vec<LogRecord>,
    summary: LogSummary,
    /// How many compiles and how many deopts there have been.
    counts: [usize; 2],
    regions: Vec<RegionRecord>,
    /// The latest region at each address.
    regions_by_start: FxHashMap<usize, usize>,
}

pub(crate) struct Log {
    pub origin: Instant,
    state: Mutex<State>,
}

impl Log {
    pub(super) fn new() -> Self {
        Self { origin: Instant::now(), state: Mutex::default() }
    }

    pub(super) fn add(&self, key: UnitKey, region: Option<usize>, event: LoggedEvent) {
        let state = &mut *lock(&self.state);
        let time = self.origin.elapsed();
        state.summary.timeline.add(time, key.func, event.counts());
        match (region, &event) {
            (Some(region), &LoggedEvent::Deopt(bet)) => *state.regions[region].exits.entry(bet).or_default() += 1,
            (None, &LoggedEvent::Deopt(bet)) => {
                let first = DeoptTally { count: 0, first: time, last: time };
                let tally = state.summary.deopts.entry((key, bet)).or_insert(first);
                tally.count += 1;
                tally.last = time;
            }
            _ => {}
        }
        let count = &mut state.counts[usize::from(matches!(event, LoggedEvent::Deopt(_)))];
        *count += 1;
        if *count <= MAX_RECORDS {
            state.records.push(LogRecord { time, key, region, event });
        }
    }

    pub(super) fn add_region(&self, unit: &Unit, artifact: &Artifact) {
        let state = &mut *lock(&self.state);
        if state.regions.len() == MAX_RECORDS {
            state.regions_by_start.remove(&unit.start);
            return;
        }
        state.regions_by_start.insert(unit.start, state.regions.len());
        state.regions.push(RegionRecord {
            key: unit.key,
            generation: unit.generation,
            positions: artifact.script_positions,
            bytes: unit.bytes,
            guards: artifact.exits.len(),
            exits: FxHashMap::default(),
        });
    }

    /// The index of the unit's record, if it is a region that has one.
    pub fn region_of(&self, unit: &Unit) -> Option<usize> {
        unit.artifact.is_region.then(|| lock(&self.state).regions_by_start.get(&unit.start).copied())?
    }

    /// The regions stay, since they may be in service.
    pub(super) fn clear(&self) {
        let state = &mut *lock(&self.state);
        (state.records, state.counts, state.summary) = Default::default();
        state.regions.iter_mut().for_each(|region| region.exits.clear());
    }

    /// The records, how many more there would be without a bound, and the summary of all.
    pub fn read(&self) -> (Vec<LogRecord>, u64, LogSummary) {
        let State { records, summary, counts: [compiles, deopts], .. } = &mut *lock(&self.state);
        summary.age = self.origin.elapsed();
        summary.timeline.reach(summary.age);
        (records.clone(), (*compiles + *deopts - records.len()) as u64, summary.clone())
    }

    pub fn regions(&self) -> Vec<RegionRecord> {
        lock(&self.state).regions.clone()
    }
}
