//! One profile for a component, out of those of its core modules.

use super::{EventKind, Profile, Symbol, Timeline, TimelineEntry, Totals};
use std::collections::BTreeMap;

impl Profile {
    /// Marks each function as this module's, and counts times from so long before it was loaded.
    pub(super) fn place(&mut self, module: &str, delay: u64) {
        let mark = |function: &mut Symbol, site: Option<&mut Symbol>| {
            let site = site.filter(|site| **site == *function);
            site.into_iter().chain([function]).for_each(|symbol| symbol.module = Some(module.into()));
        };
        self.functions.iter_mut().for_each(|function| mark(&mut function.symbol, None));
        self.regions.iter_mut().for_each(|region| mark(&mut region.function, None));
        for event in &mut self.events {
            let site =
                if let EventKind::Deopt { site_function, .. } = &mut event.kind { Some(site_function) } else { None };
            mark(&mut event.function, site);
            event.microseconds += delay;
        }
        for place in &mut self.deopts {
            mark(&mut place.function, Some(&mut place.site_function));
            place.first_microseconds += delay;
            place.last_microseconds += delay;
        }
        self.timeline.microseconds += delay;
        for entry in &mut self.timeline.entries {
            entry.module = Some(module.into());
            entry.step += delay / self.timeline.step_microseconds;
        }
    }

    /// Adds another module's, whose times count from the same moment.
    pub(super) fn merge(&mut self, mut other: Self) {
        for region in other.events.iter_mut().filter_map(|event| event.region.as_mut()) {
            *region += self.regions.len();
        }
        self.functions.extend(other.functions);
        self.regions.extend(other.regions);
        self.events.extend(other.events);
        self.events.sort_by_key(|event| event.microseconds);
        self.deopts.extend(other.deopts);
        self.deopts.sort_by_key(|place| place.first_microseconds);
        self.dropped_events += other.dropped_events;
        self.totals.add(other.totals);
        self.timeline.merge(other.timeline);
    }
}

impl Timeline {
    fn merge(&mut self, other: Self) {
        let microseconds = self.microseconds.max(other.microseconds);
        let mut step_microseconds = self.step_microseconds.max(other.step_microseconds);
        while microseconds / step_microseconds >= crate::tiering::MAX_STEPS {
            step_microseconds *= 2;
        }
        let mut sums = BTreeMap::<_, Totals>::new();
        for timeline in [&*self, &other] {
            for TimelineEntry { step, module, function, totals } in &timeline.entries {
                let step = step * timeline.step_microseconds / step_microseconds;
                sums.entry((step, module.clone(), *function)).or_default().add(*totals);
            }
        }
        let entry = |((step, module, function), totals)| TimelineEntry { step, module, function, totals };
        *self = Self { microseconds, step_microseconds, entries: sums.into_iter().map(entry).collect() };
    }
}

impl Totals {
    fn add(&mut self, other: Self) {
        self.compiles += other.compiles;
        self.recompiles += other.recompiles;
        self.failed_compiles += other.failed_compiles;
        self.deopts += other.deopts;
        self.compile_microseconds += other.compile_microseconds;
    }
}
