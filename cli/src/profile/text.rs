//! The report for the terminal. A profile's names come with their control characters escaped.

use super::summary::{self, counted, milliseconds, percent};
use std::fmt::{self, Display, Formatter};
use wager::profile::{Function, Inlining, Profile};

const FUNCTIONS_SHOWN: usize = 15;
/// Past the first few functions, one that has less of the time than this and no machine code is only listed.
const LEAST_DETAILED_SHARE: f64 = 0.01;
const ALWAYS_DETAILED: usize = 3;
const SITES_SHOWN: usize = 12;
const CALLS_SHOWN: usize = 16;
const REGIONS_SHOWN: usize = 15;
const EXITS_SHOWN: usize = 5;

pub struct Report<'a>(pub &'a Profile);

impl Display for Report<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let profile = self.0;
        summary::overview(profile).iter().try_for_each(|line| writeln!(f, "{line}"))?;
        let hottest = &profile.functions[..profile.functions.len().min(FUNCTIONS_SHOWN)];
        writeln!(f, "\nHottest functions ({} of {})", hottest.len(), profile.functions.len())?;
        for Function { share, tier, symbol, .. } in hottest {
            writeln!(f, "  {:>6}  {tier:<11}  {}", percent(share.unwrap_or(0.0)), symbol.name)?;
        }
        for (rank, function) in hottest.iter().enumerate() {
            if rank < ALWAYS_DETAILED || function.share >= Some(LEAST_DETAILED_SHARE) || !function.code.is_empty() {
                details(f, function)?;
            }
        }
        regions(f, profile)?;
        let deopts = summary::deopts(profile);
        if !deopts.is_empty() {
            writeln!(f, "\nDeopts")?;
        }
        deopts.iter().try_for_each(|deopt| {
            let (first, count) = (milliseconds(deopt.first_microseconds), counted(deopt.count, "time"));
            writeln!(f, "  {first:>10}  {count:>10}  {}", deopt.text)
        })
    }
}

fn details(f: &mut Formatter<'_>, function: &Function) -> fmt::Result {
    let sites = summary::hot_sites(function, SITES_SHOWN);
    if sites.is_empty() && function.code.is_empty() {
        return Ok(());
    }
    writeln!(f, "\n{}", function.symbol.name)?;
    for site in sites {
        let (kind, runs) = (summary::site_kind(site), counted(site.runs, "run"));
        let outcomes = summary::outcomes(site).join(", ");
        let line = format!("  {:>#8x}  {kind:<22}  {:<11}  {runs:>13}  {outcomes}", site.offset, site.state);
        writeln!(f, "{}", line.trim_end())?;
    }
    function.code.iter().try_for_each(|code| {
        writeln!(f, "  {}", summary::code(code))?;
        tree(f, &code.inlining, 4)
    })
}

fn regions(f: &mut Formatter<'_>, profile: &Profile) -> fmt::Result {
    let hottest = summary::hot_regions(profile, REGIONS_SHOWN);
    if !hottest.is_empty() {
        writeln!(f, "\nRegions ({} of {})", hottest.len(), profile.regions.len())?;
    }
    for (index, region) in hottest {
        let (share, name) = (summary::region_share(profile, region), summary::region_name(index, region));
        writeln!(f, "  {share:>6}  {name}: {}", summary::region_facts(region))?;
        for (count, place) in summary::region_exits(region, EXITS_SHOWN) {
            writeln!(f, "  {:>18}  {place}", counted(count, "time"))?;
        }
    }
    Ok(())
}

fn tree(f: &mut Formatter<'_>, calls: &[Inlining], indent: usize) -> fmt::Result {
    for call in calls.iter().take(CALLS_SHOWN) {
        writeln!(f, "{:indent$}{:#x} {}: {}", "", call.offset, call.callee.name, summary::verdict(call))?;
        tree(f, &call.inlining, indent + 2)?;
    }
    match calls.len().saturating_sub(CALLS_SHOWN) {
        0 => Ok(()),
        rest => writeln!(f, "{:indent$}and {rest} more", ""),
    }
}
