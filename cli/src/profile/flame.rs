//! The page's flame graph: a box for each call, as wide as its share of the samples, with its callees beneath it.
//!
//! Each box is an element that holds its callees and a radio button. The style sheet widens the chosen one and hides
//! what lies beside it, so zooming needs no script, and the browser's own search finds the names.

use super::functions;
use super::html::Text;
use super::names::{clip, last_part_first};
use super::summary::{counted, duration, percent};
use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt::{self, Display, Formatter};
use wager::profile::{FrameKind, Stacks};

/// The narrowest are left out until no more than these remain, so that the page stays quick.
const MAX_BOXES: usize = 8000;

/// Browsers flatten elements that are nested more than 512 deep.
const MAX_DEPTH: usize = 300;

const LABEL_COLUMNS: usize = 80;
const TIP_COLUMNS: usize = 300;

/// One function under one chain of callers, however it ran. Its calls to itself are part of it.
#[derive(Default)]
struct Call {
    /// Nothing for the root.
    function: Option<usize>,
    depth: usize,
    samples: u64,
    self_samples: u64,
    kinds: Vec<(FrameKind, u64)>,
    callees: Vec<usize>,
}

pub struct FlameGraph<'a> {
    stacks: &'a Stacks,
    calls: Vec<Call>,
    /// A box needs more samples than these.
    too_few: u64,
}

impl<'a> FlameGraph<'a> {
    pub fn new(stacks: &'a Stacks) -> Self {
        let mut own = vec![0; stacks.nodes.len()];
        stacks.samples.iter().for_each(|sample| own[sample.node] += 1);
        let mut totals = own.clone();
        for (index, node) in stacks.nodes.iter().enumerate().rev() {
            if let Some(parent) = node.parent {
                totals[parent] += totals[index];
            }
        }

        let mut calls = vec![Call { samples: stacks.samples.len() as u64, ..Call::default() }];
        let (mut by_node, mut by_caller) = (Vec::<usize>::new(), HashMap::new());
        for (index, node) in stacks.nodes.iter().enumerate() {
            let caller = node.parent.map_or(0, |parent| by_node[parent]);
            let mut call = caller;
            if calls[caller].function != Some(node.function) {
                call = *by_caller.entry((caller, node.function)).or_insert_with(|| {
                    let (new, depth) = (calls.len(), calls[caller].depth + 1);
                    calls.push(Call { function: Some(node.function), depth, ..Call::default() });
                    calls[caller].callees.push(new);
                    new
                });
                calls[call].add(node.kind, totals[index]);
            }
            calls[call].self_samples += own[index];
            by_node.push(call);
        }

        let mut widths: Vec<_> = calls.iter().filter(|call| call.depth <= MAX_DEPTH).map(|call| call.samples).collect();
        widths.sort_unstable_by_key(|&samples| Reverse(samples));
        Self { stacks, calls, too_few: widths.get(MAX_BOXES).copied().unwrap_or(0) }
    }

    fn is_shown(&self, call: &Call) -> bool {
        call.samples > self.too_few && call.depth <= MAX_DEPTH
    }

    fn tip(&self, call: &Call, name: &str) -> String {
        let share = |samples: u64| percent(samples as f64 / self.stacks.samples.len() as f64);
        let time = duration(call.samples.saturating_mul(self.stacks.interval_microseconds));
        let mut tip = format!("{}\n{} of the time", clip(name, TIP_COLUMNS), share(call.samples));
        tip += &format!(" ({time}, {}), {} itself", counted(call.samples, "sample"), share(call.self_samples));
        for (index, &(kind, samples)) in call.kinds.iter().enumerate() {
            tip += if index == 0 { "; " } else { ", " };
            tip += &format!("{} {kind}", percent(samples as f64 / call.samples as f64));
        }
        tip
    }

    fn draw(&self, f: &mut Formatter<'_>, call: &Call, width: f64) -> fmt::Result {
        let name = call.function.map_or("all".into(), |function| functions::name(&self.stacks.functions[function]));
        let kind = call.kinds.first().map_or(FrameKind::Omitted, |&(kind, _)| kind);
        // Rounded down, so that a row never wraps.
        let width = (width * 1e5).floor() / 1e3;
        write!(f, r#"<div style="width: {width}%"><label class={kind} data-tip="{}">"#, Text(self.tip(call, &name)))?;
        // A narrow box shows only the start of its label, and many functions share their scopes.
        let (last, scopes) = last_part_first(&name);
        write!(f, "<input type=radio name=zoom>{}", Text(clip(&last, LABEL_COLUMNS)))?;
        if !scopes.is_empty() {
            write!(f, "<span>{}</span>", Text(clip(&scopes, LABEL_COLUMNS)))?;
        }
        writeln!(f, "</label>")?;
        let mut callees: Vec<_> = call.callees.iter().map(|&index| &self.calls[index]).collect();
        callees.sort_by_key(|callee| (Reverse(callee.samples), callee.function));
        for callee in callees.into_iter().filter(|callee| self.is_shown(callee)) {
            self.draw(f, callee, callee.samples as f64 / call.samples as f64)?;
        }
        write!(f, "</div>")
    }
}

impl Call {
    fn add(&mut self, kind: FrameKind, samples: u64) {
        self.samples += samples;
        match self.kinds.iter_mut().find(|(known, _)| *known == kind) {
            Some((_, count)) => *count += samples,
            None => self.kinds.push((kind, samples)),
        }
        self.kinds.sort_by_key(|&(_, count)| Reverse(count));
    }
}

impl Display for FlameGraph<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "<p class=note>A box is as wide as its share of the time, and has its callees beneath it. ")?;
        write!(f, "Click one to zoom in, and one above it to zoom out.")?;
        match self.calls.iter().filter(|call| !self.is_shown(call)).count() {
            0 => {}
            hidden => write!(f, " The narrowest and deepest, {hidden} of {}, are left out.", self.calls.len())?,
        }
        write!(f, "</p>\n<div class=flame>")?;
        self.draw(f, &self.calls[0], 1.0)?;
        write!(f, "</div>\n<p class=legend>")?;
        use FrameKind::{Compiled, Host, Inlined, Interpreted, Region, Runtime};
        for kind in [Interpreted, Compiled, Inlined, Region, Host, Runtime] {
            write!(f, "<i class={kind}></i> {kind} ")?;
        }
        writeln!(f, "</p>")
    }
}
