//! The report as one page. It has no script and loads nothing, and all that comes from a module passes [`Text`].

use super::summary::{self, milliseconds, percent};
use super::timeline::Timeline;
use std::fmt::{self, Display, Formatter, Write};
use wager::profile::{Function, Inlining, Profile};

const FUNCTIONS_SHOWN: usize = 200;
const FUNCTIONS_OPEN: usize = 3;
const SITES_SHOWN: usize = 40;
const REGIONS_SHOWN: usize = 200;
const EXITS_SHOWN: usize = 40;

/// Displays a string so that it is text, in an element or in a quoted attribute.
pub struct Text<T>(pub T);

impl<T: AsRef<str>> Display for Text<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.as_ref().chars().try_for_each(|character| match character {
            '<' | '>' | '&' | '"' | '\'' => write!(f, "&#{};", u32::from(character)),
            _ => f.write_char(character),
        })
    }
}

pub struct Page<'a> {
    pub title: &'a str,
    pub profile: &'a Profile,
}

impl Display for Page<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (title, profile) = (Text(crate::report::printable(self.title)), self.profile);
        writeln!(
            f,
            r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}: Wager profile</title>
<style>{}</style>
<h1>{title}</h1>"#,
            include_str!("page.css")
        )?;
        summary::overview(profile).iter().try_for_each(|line| writeln!(f, "<p>{}</p>", Text(line)))?;
        if !profile.events.is_empty() {
            writeln!(f, "<h2>Timeline</h2>\n{}", Timeline(profile))?;
        }
        let hottest = &profile.functions[..profile.functions.len().min(FUNCTIONS_SHOWN)];
        writeln!(f, "<h2>Hottest functions <small>{} of {}</small></h2>", hottest.len(), profile.functions.len())?;
        hottest.iter().enumerate().try_for_each(|(rank, hot)| function(f, hot, rank < FUNCTIONS_OPEN))?;
        regions(f, profile)?;
        deopts(f, profile)?;
        writeln!(f, "</html>")
    }
}

fn function(f: &mut Formatter<'_>, function: &Function, is_open: bool) -> fmt::Result {
    let (Function { symbol, tier, .. }, share) = (function, percent(function.share.unwrap_or(0.0)));
    writeln!(
        f,
        r#"<details{}><summary><span class="share" style="--share: {share}">{share}</span>
<span class="tier {tier}">{tier}</span> <code>{}</code></summary>"#,
        if is_open { " open" } else { "" },
        Text(&symbol.name)
    )?;
    let sites = summary::hot_sites(function, SITES_SHOWN);
    if sites.is_empty() {
        writeln!(f, "<p>No profiled sites.</p>")?;
    } else {
        writeln!(f, "<table><tr><th>Offset<th>Site<th>State<th class=number>Runs<th>Seen")?;
        for site in sites {
            let (kind, state, runs) = (Text(summary::site_kind(site)), site.state, site.runs);
            write!(f, "<tr><td><code>{:#x}</code><td>{kind}<td>{state}<td class=number>{runs}<td>", site.offset)?;
            summary::outcomes(site)
                .iter()
                .try_for_each(|seen| writeln!(f, "<code class=seen>{}</code>", Text(seen)))?;
        }
        writeln!(f, "</table>")?;
    }
    for code in &function.code {
        writeln!(f, "<h3>{}</h3>", Text(summary::code(code)))?;
        tree(f, &code.inlining)?;
    }
    writeln!(f, "</details>")
}

fn tree(f: &mut Formatter<'_>, calls: &[Inlining]) -> fmt::Result {
    if calls.is_empty() {
        return Ok(());
    }
    writeln!(f, "<ul>")?;
    for call in calls {
        let (name, verdict) = (Text(&call.callee.name), Text(summary::verdict(call)));
        let class = if call.refusal.is_some() { "refused" } else { "inlined" };
        writeln!(f, "<li><code>{:#x} {name}</code> <span class={class}>{verdict}</span>", call.offset)?;
        tree(f, &call.inlining)?;
    }
    writeln!(f, "</ul>")
}

fn regions(f: &mut Formatter<'_>, profile: &Profile) -> fmt::Result {
    let hottest = summary::hot_regions(profile, REGIONS_SHOWN);
    if !hottest.is_empty() {
        writeln!(f, "<h2>Regions <small>{} of {}</small></h2>", hottest.len(), profile.regions.len())?;
    }
    for (rank, (index, region)) in hottest.into_iter().enumerate() {
        let share = summary::region_share(profile, region);
        writeln!(
            f,
            r#"<details{}><summary><span class="share" style="--share: {share}">{share}</span>
<code>{}</code></summary>
<p>{}</p>"#,
            if rank < FUNCTIONS_OPEN { " open" } else { "" },
            Text(summary::region_name(index, region)),
            Text(summary::region_facts(region))
        )?;
        if !region.exits.is_empty() {
            writeln!(f, "<table><tr><th class=number>Exits<th>Reason and place")?;
            for (count, place) in summary::region_exits(region, EXITS_SHOWN) {
                writeln!(f, "<tr><td class=number>{count}<td><code>{}</code>", Text(place))?;
            }
            writeln!(f, "</table>")?;
        }
        writeln!(f, "</details>")?;
    }
    Ok(())
}

fn deopts(f: &mut Formatter<'_>, profile: &Profile) -> fmt::Result {
    let deopts = summary::deopts(profile);
    if deopts.is_empty() {
        return Ok(());
    }
    writeln!(f, "<h2>Deopts</h2>\n<table><tr><th class=number>First<th class=number>Times<th>Reason and place")?;
    for deopt in deopts {
        let (first, text) = (milliseconds(deopt.first_microseconds), Text(deopt.text));
        writeln!(f, "<tr><td class=number>{first}<td class=number>{}<td><code>{text}</code>", deopt.count)?;
    }
    writeln!(f, "</table>")
}
