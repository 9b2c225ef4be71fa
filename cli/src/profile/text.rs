//! The reports for the terminal: one screen, or all that is worth reading there. A profile's names come with their control
//! characters escaped.

use super::functions::{self, HotFunction};
use super::names::{clip, shorten, width};
use super::summary::{self, counted, duration, percent};
use wager::profile::{Function, Inlining, Profile};

/// A screen, less a line for the prompt.
const SCREEN_LINES: usize = 23;
const SCREEN_COLUMNS: usize = 100;
/// What the shares and the tier leave of a row, for a name and its caller's.
const NAMES_COLUMNS: usize = SCREEN_COLUMNS - 29;
const MAX_NAME_COLUMNS: usize = 38;
const SCREEN_FUNCTIONS: usize = 12;
const SCREEN_DEOPTS: usize = 2;

const FUNCTIONS_SHOWN: usize = 30;
const CALLERS_SHOWN: usize = 4;
const FUNCTIONS_DETAILED: usize = 15;
/// Past the first few functions, one that has less of the time than this and no machine code is only listed.
const LEAST_DETAILED_SHARE: f64 = 0.01;
const ALWAYS_DETAILED: usize = 3;
const SITES_SHOWN: usize = 12;
const CALLS_SHOWN: usize = 16;
const REGIONS_SHOWN: usize = 15;
const EXITS_SHOWN: usize = 5;
const DEOPTS_SHOWN: usize = 50;

const HEADINGS: &str = "  Self   Total  Tier         ";

/// The program first, and then the compiler. A small program's sites and code fill the room that is left.
pub fn screen(profile: &Profile) -> String {
    let functions = functions::hottest(profile);
    let shown = &functions[..functions.len().min(SCREEN_FUNCTIONS)];
    let mut lines = heading(profile, shown.len(), functions.len());
    let columns = shown.iter().map(|hot| width(&hot.name)).max().unwrap_or(0).clamp("Function".len(), MAX_NAME_COLUMNS);
    lines.push(format!("{HEADINGS}{:columns$}  Called from", "Function"));
    for hot in shown {
        let name = shorten(&hot.name, columns);
        let caller = hot.callers.first().map_or(String::new(), |caller| {
            let share = if caller.share < 0.995 { format!(" {:.0}%", 100.0 * caller.share) } else { String::new() };
            shorten(&caller.name, NAMES_COLUMNS - columns - 2 - share.len()) + &share
        });
        lines.push(format!("{}{name}{:2$}  {caller}", shares(hot), "", columns - width(&name)));
    }

    lines.push(String::new());
    lines.extend(summary::tiers(profile));
    let deopts = summary::deopts(profile, MAX_NAME_COLUMNS);
    lines.extend(deopts.iter().take(SCREEN_DEOPTS).map(|it| format!("{:>14}  {}", counted(it.count, "time"), it.text)));
    if functions.len() == shown.len() {
        for details in detailed(profile).map(details) {
            if lines.len() + details.len() < SCREEN_LINES {
                lines.extend(details);
            }
        }
    }
    lines.push("For more, use --verbose, or --html FILE for a flame graph.".into());
    lines.iter().map(|line| clip(line.trim_end(), SCREEN_COLUMNS) + "\n").collect()
}

pub fn verbose(profile: &Profile) -> String {
    let functions = functions::hottest(profile);
    let shown = &functions[..functions.len().min(FUNCTIONS_SHOWN)];
    let mut lines = heading(profile, shown.len(), functions.len());
    lines.push(format!("{HEADINGS}Function, and its callers"));
    for hot in shown {
        lines.push(shares(hot) + &hot.name);
        let callers = hot.callers.iter().take(CALLERS_SHOWN);
        lines.extend(callers.map(|caller| format!("{:>37} from {}", percent(caller.share), caller.name)));
    }
    lines.push(String::new());
    lines.extend(summary::tiers(profile));
    lines.extend(detailed(profile).flat_map(details));
    regions(&mut lines, profile);
    let deopts = summary::deopts(profile, usize::MAX);
    if !deopts.is_empty() {
        lines.push(format!(
            "\nDeopts ({} of {})",
            deopts.len().min(DEOPTS_SHOWN),
            counted(deopts.len() as u64, "place")
        ));
    }
    for deopt in deopts.iter().take(DEOPTS_SHOWN) {
        let [first, last] = [deopt.first_microseconds, deopt.last_microseconds].map(duration);
        lines.push(format!("{:>14}  {first:>8} to {last:<8}  {}", counted(deopt.count, "time"), deopt.text));
    }
    lines.iter().map(|line| format!("{}\n", line.trim_end())).collect()
}

fn heading(profile: &Profile, shown: usize, all: usize) -> Vec<String> {
    let title = format!("Hottest functions ({shown} of {all}){}", summary::note_on_names(profile));
    vec![summary::time(profile), String::new(), title]
}

fn shares(hot: &HotFunction<'_>) -> String {
    format!("{:>6}  {:>6}  {:<11}  ", percent(hot.self_share), percent(hot.total_share), hot.tier)
}

fn detailed(profile: &Profile) -> impl Iterator<Item = &Function> {
    let is_detailed = |(rank, function): &(usize, &Function)| {
        *rank < ALWAYS_DETAILED || function.share >= Some(LEAST_DETAILED_SHARE) || !function.code.is_empty()
    };
    profile.functions.iter().take(FUNCTIONS_DETAILED).enumerate().filter(is_detailed).map(|(_, function)| function)
}

fn details(function: &Function) -> Vec<String> {
    let sites = summary::hot_sites(function, SITES_SHOWN);
    if sites.is_empty() && function.code.is_empty() {
        return Vec::new();
    }
    let mut lines = vec![String::new(), functions::symbol_name(&function.symbol)];
    for site in sites {
        let (kind, runs) = (summary::site_kind(site), counted(site.runs, "run"));
        let outcomes = summary::outcomes(site).join(", ");
        lines.push(format!("  {:>#6x}  {kind:<12}  {:<11}  {runs:>11}  {outcomes}", site.offset, site.state));
    }
    for code in &function.code {
        lines.push(format!("  {}", summary::code(code)));
        tree(&mut lines, &code.inlining, 4);
    }
    lines
}

fn regions(lines: &mut Vec<String>, profile: &Profile) {
    let hottest = summary::hot_regions(profile, REGIONS_SHOWN);
    if !hottest.is_empty() {
        lines.push(format!("\nRegions ({} of {})", hottest.len(), profile.regions.len()));
    }
    for (index, region) in hottest {
        let (share, name) = (summary::region_share(profile, region), summary::region_name(index, region));
        lines.push(format!("  {share:>6}  {name}: {}", summary::region_facts(region)));
        for (count, place) in summary::region_exits(region, EXITS_SHOWN) {
            lines.push(format!("  {:>18}  {place}", counted(count, "time")));
        }
    }
}

fn tree(lines: &mut Vec<String>, calls: &[Inlining], indent: usize) {
    for call in calls.iter().take(CALLS_SHOWN) {
        lines.push(format!("{:indent$}{:#x} {}: {}", "", call.offset, call.callee.name, summary::verdict(call)));
        tree(lines, &call.inlining, indent + 2);
    }
    if calls.len() > CALLS_SHOWN {
        lines.push(format!("{:indent$}and {} more", "", calls.len() - CALLS_SHOWN));
    }
}
