//! The report as one page. It has no script and loads nothing, and all that comes from a module passes [`Text`].

use super::flame::FlameGraph;
use super::functions::{self, HotFunction, Neighbour};
use super::names::shorten;
use super::summary::{self, Deopt, counted, duration, percent};
use super::timeline::Timeline;
use std::cmp::Reverse;
use std::fmt::{self, Display, Formatter, Write};
use wager::profile::{Function, Inlining, Profile, Region, Stacks};

const ROWS_UNFOLDED: usize = 15;
const FUNCTIONS_SHOWN: usize = 200;
const NEIGHBOURS_SHOWN: usize = 8;
const NAME_COLUMNS: usize = 60;
const CALLER_COLUMNS: usize = 44;
const DEOPTS_SHOWN: usize = 500;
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
        writeln!(f, "<p>{}</p>", summary::time(profile))?;
        if let Some(stacks) = profile.stacks.as_ref().filter(|stacks| !stacks.samples.is_empty()) {
            writeln!(f, "<h2>Flame graph</h2>\n{}", FlameGraph::new(stacks))?;
            threads(f, stacks)?;
        }
        hot_functions(f, profile)?;
        writeln!(f, "<h2>Tiers</h2>")?;
        summary::tiers(profile).iter().try_for_each(|line| writeln!(f, "<p>{line}</p>"))?;
        write!(f, "{}", Timeline(profile))?;
        regions(f, profile)?;
        deopts(f, profile)?;
        writeln!(f, "</html>")
    }
}

/// Writes the first items, and the rest behind a line that unfolds them.
fn folded<T>(
    f: &mut Formatter<'_>,
    items: &[T],
    mut write: impl FnMut(&mut Formatter<'_>, &[T]) -> fmt::Result,
) -> fmt::Result {
    let (first, rest) = items.split_at(items.len().min(ROWS_UNFOLDED));
    write(f, first)?;
    if !rest.is_empty() {
        writeln!(f, "<details class=more><summary>{} more</summary>", rest.len())?;
        write(f, rest)?;
        writeln!(f, "</details>")?;
    }
    Ok(())
}

/// A share, on a bar of that length.
struct Bar(String);

impl Display for Bar {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, r#"<span class=share style="--share: {0}">{0}</span>"#, self.0)
    }
}

fn threads(f: &mut Formatter<'_>, stacks: &Stacks) -> fmt::Result {
    if stacks.threads.len() == 1 {
        return Ok(());
    }
    let mut threads: Vec<_> = stacks.threads.iter().collect();
    threads.sort_by_key(|thread| Reverse(thread.microseconds));
    let all = threads.iter().map(|thread| thread.microseconds).sum::<u64>().max(1);
    writeln!(f, "<h2>Threads</h2>")?;
    folded(f, &threads, |f, threads| {
        threads.iter().try_for_each(|thread| {
            let (share, name) = (Bar(percent(thread.microseconds as f64 / all as f64)), Text(&thread.name));
            let [time, start, end] =
                [thread.microseconds, thread.start_microseconds, thread.end_microseconds].map(duration);
            writeln!(f, "<p>{share} {name}: {time} of processor time, from {start} to {end}</p>")
        })
    })
}

fn hot_functions(f: &mut Formatter<'_>, profile: &Profile) -> fmt::Result {
    let all = functions::hottest(profile);
    let shown = &all[..all.len().min(FUNCTIONS_SHOWN)];
    let note = summary::note_on_names(profile);
    writeln!(f, "<h2>Hottest functions <small>{} of {}{note}</small></h2>", shown.len(), all.len())?;
    writeln!(f, "<div class=\"row headings\"><span>Self</span><span>Total</span><span>Tier</span>")?;
    writeln!(f, "<span>Function</span><span>Mostly called from</span></div>")?;
    folded(f, shown, |f, functions| functions.iter().try_for_each(|hot| hot_function(f, hot)))
}

fn hot_function(f: &mut Formatter<'_>, hot: &HotFunction<'_>) -> fmt::Result {
    let ([own, total], tier) = ([hot.self_share, hot.total_share].map(|share| Bar(percent(share))), &hot.tier);
    let name = shorten(&hot.name, NAME_COLUMNS);
    let caller = hot.callers.first().map_or(String::new(), |caller| shorten(&caller.name, CALLER_COLUMNS));
    writeln!(f, r#"<details><summary class=row>{own}{total}<span class="tier {tier}">{tier}</span>"#)?;
    writeln!(f, "<code>{}</code><code class=note>{}</code></summary>", Text(&name), Text(caller))?;
    if name != hot.name {
        writeln!(f, "<p><code>{}</code></p>", Text(&hot.name))?;
    }
    writeln!(f, "<div class=neighbours>")?;
    neighbours(f, "Called from", &hot.callers)?;
    neighbours(f, "Calls", &hot.callees)?;
    writeln!(f, "</div>")?;
    hot.function.map_or(Ok(()), |function| sites_and_code(f, function))?;
    writeln!(f, "</details>")
}

fn neighbours(f: &mut Formatter<'_>, title: &str, all: &[Neighbour]) -> fmt::Result {
    if all.is_empty() {
        return Ok(());
    }
    writeln!(f, "<div><h3>{title} <small>by share of its total</small></h3>")?;
    for Neighbour { name, share } in all.iter().take(NEIGHBOURS_SHOWN) {
        writeln!(f, "<p>{} <code>{}</code></p>", Bar(percent(*share)), Text(shorten(name, NAME_COLUMNS)))?;
    }
    if all.len() > NEIGHBOURS_SHOWN {
        writeln!(f, "<p class=note>and {} more</p>", all.len() - NEIGHBOURS_SHOWN)?;
    }
    writeln!(f, "</div>")
}

fn sites_and_code(f: &mut Formatter<'_>, function: &Function) -> fmt::Result {
    let sites = summary::hot_sites(function, SITES_SHOWN);
    if sites.is_empty() && function.code.is_empty() {
        return Ok(());
    }
    writeln!(f, "<details class=compiler><summary>What the interpreter saw, and the compiler made of it</summary>")?;
    if !sites.is_empty() {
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
        let class = if call.refusal.is_some() { "note" } else { "accepted" };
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
    folded(f, &hottest, |f, regions| regions.iter().try_for_each(|&(index, it)| region(f, profile, index, it)))
}

fn region(f: &mut Formatter<'_>, profile: &Profile, index: usize, region: &Region) -> fmt::Result {
    let (share, name) = (Bar(summary::region_share(profile, region)), Text(summary::region_name(index, region)));
    let facts = Text(summary::region_facts(region));
    writeln!(f, "<details><summary>{share} <code>{name}</code> <span class=note>{facts}</span></summary>")?;
    if !region.exits.is_empty() {
        writeln!(f, "<table><tr><th class=number>Exits<th>Reason and place")?;
        for (count, place) in summary::region_exits(region, EXITS_SHOWN) {
            writeln!(f, "<tr><td class=number>{count}<td><code>{}</code>", Text(place))?;
        }
        writeln!(f, "</table>")?;
    }
    writeln!(f, "</details>")
}

fn deopts(f: &mut Formatter<'_>, profile: &Profile) -> fmt::Result {
    let all = summary::deopts(profile, NAME_COLUMNS);
    let shown = &all[..all.len().min(DEOPTS_SHOWN)];
    if shown.is_empty() {
        return Ok(());
    }
    writeln!(f, "<h2>Deopts <small>{} of {}</small></h2>", shown.len(), counted(all.len() as u64, "place"))?;
    folded(f, shown, |f, deopts| {
        writeln!(
            f,
            "<table><tr><th class=number>Times<th class=number>First<th class=number>Last<th>Reason and place"
        )?;
        for Deopt { count, first_microseconds, last_microseconds, text } in deopts {
            let [first, last] = [*first_microseconds, *last_microseconds].map(duration);
            write!(f, "<tr><td class=number>{count}<td class=number>{first}<td class=number>{last}")?;
            writeln!(f, "<td><code>{}</code>", Text(text))?;
        }
        writeln!(f, "</table>")
    })
}
