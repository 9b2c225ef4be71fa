//! The page's timeline, from loading to the end: what kind of code ran, and when each function was compiled or left.

use super::functions::{key, symbol_name};
use super::html::Text;
use super::names::shorten;
use super::summary::{self, counted, duration, percent};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use wager::profile::{FrameKind, Profile, Stacks, TimelineEntry};

/// For the hottest functions, and for those with the most deopts. The rest share one more lane.
const HOT_LANES: usize = 12;
const DEOPT_LANES: usize = 4;

const NAME_COLUMNS: usize = 34;
const AXIS_STEPS: u64 = 5;

/// The lane of samples has a column for every so many, up to a number that stays visible.
const SAMPLES_PER_COLUMN: u64 = 4;
const MAX_COLUMNS: u64 = 150;

/// From the bottom of a column up.
const KINDS: [FrameKind; 5] =
    [FrameKind::Interpreted, FrameKind::Compiled, FrameKind::Region, FrameKind::Host, FrameKind::Runtime];

pub struct Timeline<'a>(pub &'a Profile);

/// The events of one step, for some functions.
#[derive(Default)]
struct Step {
    compiles: u64,
    recompiles: u64,
    failures: u64,
    deopts: u64,
}

fn by_step<'a>(entries: impl IntoIterator<Item = &'a TimelineEntry>) -> BTreeMap<u64, Step> {
    let mut steps = BTreeMap::<_, Step>::new();
    for TimelineEntry { step, totals, .. } in entries {
        let step = steps.entry(*step).or_default();
        step.compiles += totals.compiles;
        step.recompiles += totals.recompiles;
        step.failures += totals.failed_compiles;
        step.deopts += totals.deopts;
    }
    steps
}

impl Display for Timeline<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Profile { functions, timeline, stacks, .. } = self.0;
        writeln!(f, "<div class=timeline>")?;
        if let Some(stacks) = stacks.as_ref().filter(|stacks| !stacks.samples.is_empty()) {
            self.samples(f, stacks)?;
        }
        let all = by_step(&timeline.entries);
        self.histogram(f, "compile", &all, |step| step.compiles)?;
        self.histogram(f, "deopt", &all, |step| step.deopts)?;

        let mut rest = BTreeMap::<_, Vec<_>>::new();
        timeline
            .entries
            .iter()
            .for_each(|entry| rest.entry((entry.module.as_deref(), entry.function)).or_default().push(entry));
        let mut lanes: Vec<_> = functions.iter().filter_map(|it| Some((it, rest.remove(&key(&it.symbol))?))).collect();
        let deopts = |entries: &[&TimelineEntry]| entries.iter().map(|entry| entry.totals.deopts).sum::<u64>();
        let hot = HOT_LANES.min(lanes.len());
        lanes[hot..].sort_by_key(|(_, entries)| Reverse(deopts(entries)));
        let others = lanes.split_off((HOT_LANES + DEOPT_LANES).min(lanes.len()));
        for (function, entries) in lanes {
            self.lane(f, &symbol_name(&function.symbol), &by_step(entries))?;
        }
        let others = by_step(others.into_iter().map(|(_, entries)| entries).chain(rest.into_values()).flatten());
        if !others.is_empty() {
            self.lane(f, "all other functions", &others)?;
        }

        write!(f, "<span></span><div class=axis>")?;
        (0..=AXIS_STEPS).try_for_each(|step| write!(f, "<span>{}</span>", duration(self.end() * step / AXIS_STEPS)))?;
        writeln!(
            f,
            "</div></div>\n<p class=legend><i class=compile></i> compile <i class=recompile></i> recompile \
             <i class=failure></i> failed compile <i class=deopt></i> deopt. The first lane has the flame graph's colours, \
             and gaps where the guest waited.</p>"
        )
    }
}

impl Timeline<'_> {
    fn end(&self) -> u64 {
        summary::run_microseconds(self.0)
    }

    /// The style that places a step, and the words for its time.
    fn place(&self, step: u64, length: u64) -> (String, String) {
        let start = (step * length).min(self.end().saturating_sub(length));
        let [left, width] = [start, length].map(|time| 100.0 * time as f64 / self.end() as f64);
        let time = format!("{} to {}", duration(step * length), duration((step + 1) * length));
        (format!("left: {left:.3}%; width: {width:.3}%"), time)
    }

    fn samples(&self, f: &mut Formatter<'_>, stacks: &Stacks) -> fmt::Result {
        let count = (self.end() / stacks.interval_microseconds / SAMPLES_PER_COLUMN).clamp(1, MAX_COLUMNS);
        let length = self.end().div_ceil(count);
        let mut columns = BTreeMap::<_, [u64; KINDS.len()]>::new();
        for sample in &stacks.samples {
            let kinds = stacks.frames(sample.node).map(|frame| frame.kind).find(|&kind| kind != FrameKind::Inlined);
            let kind = KINDS.iter().position(|&kind| Some(kind) == kinds).unwrap_or(KINDS.len() - 1);
            columns.entry(sample.microseconds / length).or_default()[kind] += 1;
        }
        writeln!(f, "<span>What ran</span><div class=\"lane tall\">")?;
        for (column, counts) in columns {
            let ((place, time), all) = (self.place(column, length), counts.iter().sum::<u64>());
            let seen = || KINDS.iter().zip(counts).filter(|&(_, count)| count > 0);
            let shares: Vec<_> = seen().map(|(kind, n)| format!("{} {kind}", percent(n as f64 / all as f64))).collect();
            write!(f, r#"<div style="{place}" data-tip="{time}: {}">"#, shares.join(", "))?;
            seen().try_for_each(|(kind, count)| write!(f, r#"<span class={kind} style="flex: {count}"></span>"#))?;
            writeln!(f, "</div>")?;
        }
        writeln!(f, "</div>")
    }

    fn histogram(
        &self,
        f: &mut Formatter<'_>,
        event: &str,
        steps: &BTreeMap<u64, Step>,
        count: fn(&Step) -> u64,
    ) -> fmt::Result {
        let Some(most) = steps.values().map(count).max().filter(|&most| most > 0) else { return Ok(()) };
        writeln!(f, "<span>{}</span><div class=\"lane tall\">", counted(steps.values().map(count).sum(), event))?;
        for (&index, count) in steps.iter().map(|(index, step)| (index, count(step))).filter(|&(_, count)| count > 0) {
            let (place, time) = self.place(index, self.0.timeline.step_microseconds);
            let (height, tip) = (percent(count as f64 / most as f64), counted(count, event));
            writeln!(f, r#"<i class={event} style="{place}; height: {height}" data-tip="{time}: {tip}"></i>"#)?;
        }
        writeln!(f, "</div>")
    }

    fn lane(&self, f: &mut Formatter<'_>, name: &str, steps: &BTreeMap<u64, Step>) -> fmt::Result {
        writeln!(f, r#"<code data-tip="{}">{}</code><div class=lane>"#, Text(name), Text(shorten(name, NAME_COLUMNS)))?;
        for (&index, &Step { compiles, recompiles, failures, deopts }) in steps {
            let (place, time) = self.place(index, self.0.timeline.step_microseconds);
            for (class, noun, count) in [
                ("compile", "first compile", compiles - recompiles),
                ("recompile", "recompile", recompiles),
                ("failure", "failed compile", failures),
                ("deopt", "deopt", deopts),
            ] {
                if count > 0 {
                    writeln!(
                        f,
                        r#"<i class={class} style="{place}" data-tip="{time}: {}"></i>"#,
                        counted(count, noun)
                    )?;
                }
            }
        }
        writeln!(f, "</div>")
    }
}
