//! Turns a recording's samples into a call tree, and into the shares of a module's profile.

use super::gather::printable_name;
use super::resolve::{Callee, Frame, OUTSIDE, Resolver};
use super::{FrameKind, Profile, Sample, SampledFunction, SampledThread, StackNode, Stacks, Time};
use crate::Module;
use crate::exec::Sampled;
use crate::sys::{RawSample, Recording, ThreadRecord};
use rustc_hash::FxHashMap;
use std::time::Duration;

/// The samples at one moment.
pub(super) struct Measurement {
    pub stacks: Stacks,
    innermost: Innermost,
}

/// The samples by the code that was running, as far as that is of the profile's own modules.
#[derive(Default)]
struct Innermost {
    compiled: u64,
    interpreted: u64,
    /// By module and index, each with what was inlined into it.
    by_function: FxHashMap<(usize, u32), u64>,
    by_region: FxHashMap<(usize, usize), u64>,
}

#[derive(Default)]
struct Tree {
    functions: Vec<SampledFunction>,
    nodes: Vec<StackNode>,
    function_indices: FxHashMap<Callee, usize>,
    node_indices: FxHashMap<StackNode, usize>,
    resolved: FxHashMap<(Sampled, Option<Sampled>), Vec<Frame>>,
}

fn microseconds(time: Duration) -> u64 {
    time.as_micros().try_into().unwrap_or(u64::MAX)
}

impl Measurement {
    /// The first `own` modules are the profile's.
    pub fn of(recording: &Recording, modules: &[(String, Module)], own: usize) -> Self {
        let (raw, threads) = recording.read();
        let resolver = Resolver::new(modules.iter().map(|(name, module)| (&**name, module.code())).collect(), own);
        let (mut tree, mut innermost, mut samples) = (Tree::default(), Innermost::default(), Vec::new());
        for RawSample { time, thread, frames, .. } in raw.iter() {
            let node = tree.add_stack(&resolver, frames);
            samples.push(Sample { microseconds: microseconds(time), thread: thread as usize, node });
            if let Some(&frame) = frames.first() {
                innermost.add(&resolver, modules, Sampled::from_word(frame));
            }
        }
        samples.sort_by_key(|sample| sample.microseconds);
        let thread = |ThreadRecord { name, start, end, processor_time }| SampledThread {
            name,
            start_microseconds: microseconds(start),
            end_microseconds: microseconds(end),
            microseconds: microseconds(processor_time),
        };
        let mut stacks = Stacks {
            interval_microseconds: microseconds(recording.interval).saturating_mul(raw.stride),
            threads: threads.into_iter().map(thread).collect(),
            functions: tree.functions,
            nodes: tree.nodes,
            samples,
        };
        stacks.tally();
        Self { stacks, innermost }
    }

    fn share(&self, count: u64) -> f64 {
        count as f64 / self.stacks.samples.len().max(1) as f64
    }

    /// That of the module at this position among the own ones.
    fn part(&self, position: usize, name: Option<&str>, module: &Module) -> Profile {
        let functions = self.stacks.functions.iter().filter(|function| function.module.as_deref() == name);
        let sampled: FxHashMap<_, _> = functions.filter_map(|it| Some((it.index?, it))).collect();
        let mut profile = module.gather_profile(|func| sampled.contains_key(&func.as_u32()));
        for function in &mut profile.functions {
            let index = function.symbol.index;
            let sampled = sampled.get(&index);
            function.share = Some(self.share(*self.innermost.by_function.get(&(position, index)).unwrap_or(&0)));
            function.self_share = Some(self.share(sampled.map_or(0, |it| it.self_samples)));
            function.total_share = Some(self.share(sampled.map_or(0, |it| it.total_samples)));
        }
        for (index, region) in profile.regions.iter_mut().enumerate() {
            region.samples = Some(*self.innermost.by_region.get(&(position, index)).unwrap_or(&0));
        }
        profile
    }

    /// There is at least one module. It has no name unless it is a component's.
    pub fn into_profile(self, own: &[(String, Module)]) -> Profile {
        let origin = |module: &Module| module.code().reporter.log.origin;
        let part = |position: usize| {
            let (name, module) = &own[position];
            let name = (!name.is_empty()).then(|| printable_name(name));
            let mut profile = self.part(position, name.as_deref(), module);
            if let Some(name) = &name {
                profile.place(name, microseconds(origin(module) - origin(&own[0].1)));
            }
            profile
        };
        let mut profile = part(0);
        (1..own.len()).for_each(|position| profile.merge(part(position)));
        profile.functions.sort_by(|a, b| b.share.unwrap_or(0.0).total_cmp(&a.share.unwrap_or(0.0)));

        let (stacks, innermost) = (&self.stacks, &self.innermost);
        let samples = stacks.samples.len() as u64;
        profile.time = Some(Time {
            microseconds: stacks.threads.iter().map(|thread| thread.microseconds).sum(),
            samples,
            compiled: self.share(innermost.compiled),
            interpreted: self.share(innermost.interpreted),
            other: self.share(samples - innermost.compiled - innermost.interpreted),
        });
        profile.stacks = Some(self.stacks);
        profile
    }
}

impl Innermost {
    fn add(&mut self, resolver: &Resolver<'_>, modules: &[(String, Module)], frame: Sampled) {
        let (module, func) = if let Sampled::Running(pc) = frame
            && let Some((module, unit)) = resolver.unit_at(pc)
            && module < resolver.own
        {
            self.compiled += 1;
            if let Some(region) = modules[module].1.code().reporter.log.region_of(unit) {
                *self.by_region.entry((module, region)).or_default() += 1;
            }
            (module, unit.key.func)
        } else if let Sampled::Interpreted(cell) = frame
            && let Some((module, func)) = resolver.function_at(cell)
            && module < resolver.own
        {
            self.interpreted += 1;
            (module, func)
        } else {
            return;
        };
        *self.by_function.entry((module, func.as_u32())).or_default() += 1;
    }
}

impl Tree {
    /// Gives the node of the innermost frame, which comes first.
    fn add_stack(&mut self, resolver: &Resolver<'_>, words: &[usize]) -> usize {
        let mut resolved = std::mem::take(&mut self.resolved);
        let (mut node, mut caller) = (None, None);
        for frame in words.iter().rev().map(|&word| Sampled::from_word(word)) {
            for &frame in &*resolved.entry((frame, caller)).or_insert_with(|| resolver.frames(frame, caller)) {
                node = Some(self.add_frame(resolver, node, frame));
            }
            caller = Some(frame);
        }
        self.resolved = resolved;
        node.unwrap_or_else(|| self.add_frame(resolver, None, OUTSIDE))
    }

    fn add_frame(&mut self, resolver: &Resolver<'_>, parent: Option<usize>, (callee, kind): Frame) -> usize {
        let function = *self.function_indices.entry(callee).or_insert_with(|| {
            self.functions.push(resolver.describe(callee));
            self.functions.len() - 1
        });
        // One such frame stands for any number.
        if let Some(parent) = parent.filter(|&it| kind == FrameKind::Omitted && self.nodes[it].function == function) {
            return parent;
        }
        let node = StackNode { parent, function, kind };
        *self.node_indices.entry(node).or_insert_with(|| {
            self.nodes.push(node);
            self.nodes.len() - 1
        })
    }
}
