//! What the terminal and the page both say: which parts of a profile are worth showing, and the words for them.

use super::names::shorten;
use std::cmp::Reverse;
use wager::profile::*;

/// A site is hot if it ran at least once for this many runs of its function's hottest.
const HOT_SITE_RATIO: u64 = 100;

const OUTCOMES_SHOWN: usize = 6;

pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// To the compiler, rare is not never, so rounding must not make it look so.
fn probability(value: f64) -> String {
    match value {
        0.0 | 1.0 => percent(value),
        ..0.001 => "<0.1%".into(),
        _ if value > 0.999 => ">99.9%".into(),
        _ => percent(value),
    }
}

pub fn duration(microseconds: u64) -> String {
    match microseconds {
        ..1_000_000 => format!("{:.1} ms", microseconds as f64 / 1e3),
        _ => format!("{:.2} s", microseconds as f64 / 1e6),
    }
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// From the loading of the module to the end of the sampling.
pub fn run_microseconds(profile: &Profile) -> u64 {
    let threads = profile.stacks.iter().flat_map(|stacks| &stacks.threads);
    threads.map(|thread| thread.end_microseconds).max().unwrap_or(profile.timeline.microseconds).max(1)
}

/// How much time there was.
pub fn time(profile: &Profile) -> String {
    if !cfg!(native) {
        return format!("A run of {}; this platform takes no samples", duration(run_microseconds(profile)));
    }
    let (microseconds, samples) = profile.time.as_ref().map_or((0, 0), |time| (time.microseconds, time.samples));
    let mut line = format!("{} of processor time", duration(microseconds));
    match profile.stacks.as_ref().map_or(0, |stacks| stacks.threads.len()) {
        0 | 1 => {}
        threads => line += &format!(" on {threads} threads"),
    }
    line += &format!(" in a run of {}", duration(run_microseconds(profile)));
    match samples {
        0 => line + ", too short to sample",
        _ => format!("{line}, in {}", counted(samples, "sample")),
    }
}

/// Says why functions are shown by their indices, if all are.
pub fn note_on_names(profile: &Profile) -> &'static str {
    let is_named = |Function { symbol, .. }: &Function| symbol.name != format!("func{}", symbol.index);
    if profile.functions.is_empty() || profile.functions.iter().any(is_named) {
        return "";
    }
    ". For their names, build the module without stripping it."
}

/// Which tiers had the time, and what the compiler did.
pub fn tiers(profile: &Profile) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(time) = profile.time.as_ref().filter(|time| time.samples > 0) {
        let [compiled, interpreted, other] = [time.compiled, time.interpreted, time.other].map(percent);
        let regions = match profile.regions.iter().filter_map(|region| region.samples).sum::<u64>() {
            0 => String::new(),
            samples => format!(" ({} in regions)", percent(samples as f64 / time.samples as f64)),
        };
        lines.push(format!("{compiled} compiled{regions}, {interpreted} interpreted, {other} host and runtime"));
    }
    let Totals { compiles, failed_compiles, deopts, compile_microseconds, .. } = profile.totals;
    let mut events = counted(compiles, "compile");
    events.extend((compiles > 0).then(|| format!(" in {}", duration(compile_microseconds))));
    events.extend((failed_compiles > 0).then(|| format!(", {}", counted(failed_compiles, "failed compile"))));
    events += &format!(", {}", counted(deopts, "deopt"));
    if deopts > 0 {
        let Timeline { step_microseconds, entries, .. } = &profile.timeline;
        let is_late = |entry: &&TimelineEntry| (entry.step + 1) * step_microseconds > run_microseconds(profile) / 4 * 3;
        let late: u64 = entries.iter().filter(is_late).map(|entry| entry.totals.deopts).sum();
        events += &format!(", of which {late} in the last quarter of the run");
    }
    lines.push(events);
    lines
}

/// In the order of the code. If there are too many, calls come before values, and values before branches.
pub fn hot_sites(function: &Function, limit: usize) -> Vec<&Site> {
    let most_runs = function.sites.iter().map(|site| site.runs).max().unwrap_or(0);
    // What is known at an entry serves all the iterations that follow it.
    let is_hot = |site: &&Site| site.has_deoptimized || site.local.is_some() || site.runs * HOT_SITE_RATIO >= most_runs;
    let mut sites: Vec<_> = function.sites.iter().filter(is_hot).collect();
    sites.sort_by_key(|site| {
        let is_constant_value = site.kind != SiteKind::Branch && site.state == State::Constant;
        Reverse((site.has_deoptimized, site.kind == SiteKind::Call, is_constant_value, site.runs))
    });
    sites.truncate(limit);
    sites.sort_by_key(|site| (site.offset, site.local));
    sites
}

pub fn site_kind(site: &Site) -> String {
    let kind = site.kind.to_string().replace('_', " ");
    match site.local {
        Some(local) if site.kind == SiteKind::Parameter => format!("{kind} {local}"),
        Some(local) => format!("local {local} at {kind}"),
        None => kind,
    }
}

/// Each outcome with its probability, and then the rest.
pub fn outcomes(site: &Site) -> Vec<String> {
    let (shown, hidden) = site.outcomes.split_at(site.outcomes.len().min(OUTCOMES_SHOWN));
    let mut parts: Vec<_> =
        shown.iter().map(|seen| format!("{} {}", seen.value, probability(seen.probability))).collect();
    if !hidden.is_empty() {
        parts.push(format!("{} more {}", hidden.len(), probability(hidden.iter().map(|seen| seen.probability).sum())));
    }
    if site.state == State::Megamorphic {
        parts.push(format!("unrecorded {}", probability(site.unrecorded)));
    }
    parts.extend(site.has_deoptimized.then(|| "a bet failed here".into()));
    parts
}

pub fn code(code: &Code) -> String {
    let entry = code.loop_offset.map_or("its start".into(), |offset| format!("the loop at {offset:#x}"));
    let verb = if code.generation == 0 { "compiled" } else { "recompiled" };
    format!("{verb} from {entry}: {}, {}", counted(code.bytes, "byte"), counted(code.guards, "guard"))
}

pub fn verdict(call: &Inlining) -> String {
    call.refusal.as_ref().map_or("inlined".into(), |refusal| format!("not inlined: {refusal}"))
}

/// Each with its index: those with the most samples first, and then those with the most exits.
pub fn hot_regions(profile: &Profile, limit: usize) -> Vec<(usize, &Region)> {
    let mut regions: Vec<_> = profile.regions.iter().enumerate().collect();
    regions.sort_by_key(|&(_, region)| Reverse((region.samples, exit_count(region))));
    regions.truncate(limit);
    regions
}

fn exit_count(region: &Region) -> u64 {
    region.exits.iter().map(|exit| exit.count).sum()
}

pub fn region_share(profile: &Profile, region: &Region) -> String {
    let all = profile.time.as_ref().map_or(0, |time| time.samples);
    percent(region.samples.unwrap_or(0) as f64 / all.max(1) as f64)
}

pub fn region_name(index: usize, region: &Region) -> String {
    format!("region {index} of {} (loop at {:#x})", region.function.name, region.loop_offset)
}

pub fn region_facts(region: &Region) -> String {
    let mut facts = vec![
        counted(region.positions.into(), "position"),
        counted(region.bytes, "byte"),
        counted(region.guards, "guard"),
        format!("generation {}", region.generation),
        counted(region.samples.unwrap_or(0), "sample"),
        counted(exit_count(region), "exit"),
    ];
    facts.extend((!region.is_in_service).then(|| "retired".into()));
    facts.join(", ")
}

/// The most frequent, each with its count, and then the rest as one.
pub fn region_exits(region: &Region, limit: usize) -> Vec<(u64, String)> {
    let (shown, hidden) = region.exits.split_at(region.exits.len().min(limit));
    let line = |RegionExit { reason, site_function, site_offset, count, .. }: &RegionExit| {
        (*count, format!("{reason} at {site_offset:#x} in {}", site_function.name))
    };
    let mut lines: Vec<_> = shown.iter().map(line).collect();
    if !hidden.is_empty() {
        let count = hidden.iter().map(|exit| exit.count).sum();
        lines.push((count, format!("at {}", counted(hidden.len() as u64, "other place"))));
    }
    lines
}

/// Deopts for one reason from one place in one piece of code.
pub struct Deopt {
    pub first_microseconds: u64,
    pub last_microseconds: u64,
    pub count: u64,
    pub text: String,
}

/// The most frequent first, with each name in so many columns. A region's are shown with the region.
pub fn deopts(profile: &Profile, name_columns: usize) -> Vec<Deopt> {
    let deopt = |place: &DeoptPlace| {
        let &DeoptPlace { ref reason, site_offset, count, first_microseconds, last_microseconds, .. } = place;
        let mut text = format!("{reason} at {site_offset:#x} in {}", shorten(&place.site_function.name, name_columns));
        if place.site_function != place.function {
            text += &format!(", inlined into {}", shorten(&place.function.name, name_columns));
        }
        text.extend(place.loop_offset.map(|offset| format!(" (loop at {offset:#x})")));
        Deopt { first_microseconds, last_microseconds, count, text }
    };
    let mut deopts: Vec<_> = profile.deopts.iter().map(deopt).collect();
    deopts.sort_by_key(|deopt| Reverse(deopt.count));
    deopts
}
