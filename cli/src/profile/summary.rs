//! What the terminal and the page both say: which parts of a profile are worth showing, and the words for them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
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

pub fn milliseconds(microseconds: u64) -> String {
    format!("{:.1} ms", microseconds as f64 / 1000.0)
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Where the time went, and what the tiers did.
pub fn overview(profile: &Profile) -> Vec<String> {
    let time = profile.time.iter().map(|time| {
        let [compiled, interpreted, other] = [time.compiled, time.interpreted, time.other].map(percent);
        let (total, samples) = (milliseconds(time.microseconds), counted(time.samples, "sample"));
        match time.samples {
            0 => format!("{total} of processor time, too short to sample"),
            _ => format!(
                "{total} of processor time in {samples}: {compiled} compiled, {interpreted} interpreted, \
                 {other} host and runtime"
            ),
        }
    });
    let count = |noun, is_counted: fn(&EventKind) -> bool| {
        counted(profile.events.iter().filter(|event| is_counted(&event.kind)).count() as u64, noun)
    };
    let mut events = [
        count("compile", |kind| matches!(kind, EventKind::Compile { .. })),
        count("failed compile", |kind| matches!(kind, EventKind::FailedCompile { .. })),
        count("deopt", |kind| matches!(kind, EventKind::Deopt { .. })),
    ]
    .join(", ");
    if profile.dropped_events > 0 {
        events += &format!(", and {} not recorded", counted(profile.dropped_events, "later event"));
    }
    time.chain([events]).collect()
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

pub fn event(event: &Event) -> String {
    let mut code = event.function.name.clone();
    code.extend(event.loop_offset.map(|offset| format!(" (loop at {offset:#x})")));
    if let Some(index) = event.region {
        code = format!("region {index} of {code}");
    }
    match &event.kind {
        EventKind::Compile { generation, duration_microseconds, .. } => {
            let verb = if *generation == 0 { "compiled" } else { "recompiled" };
            format!("{verb} {code} in {}", milliseconds(*duration_microseconds))
        }
        EventKind::FailedCompile { reason, .. } => format!("could not compile {code}: {reason}"),
        EventKind::Deopt { reason, site_function, site_offset, .. } if *site_function == event.function => {
            format!("{reason} at {site_offset:#x} in {code}")
        }
        EventKind::Deopt { reason, site_function, site_offset, .. } => {
            format!("{reason} at {site_offset:#x} in {}, inlined into {code}", site_function.name)
        }
        _ => code,
    }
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
    pub count: u64,
    pub text: String,
}

/// Oldest first. A region's are shown with the region.
pub fn deopts(profile: &Profile) -> Vec<Deopt> {
    let mut places = BTreeMap::new();
    let is_shown = |event: &&Event| matches!(event.kind, EventKind::Deopt { .. }) && event.region.is_none();
    for deopt in profile.events.iter().filter(is_shown) {
        places.entry(event(deopt)).or_insert((deopt.microseconds, 0)).1 += 1;
    }
    let mut deopts: Vec<_> = places
        .into_iter()
        .map(|(text, (first_microseconds, count))| Deopt { first_microseconds, count, text })
        .collect();
    deopts.sort_by_key(|deopt| deopt.first_microseconds);
    deopts
}
