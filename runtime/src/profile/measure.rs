//! Turns a recording's samples into a call tree, and into the shares of a module's profile.

use super::resolve::{Callee, Frame, OUTSIDE, Resolver};
use super::{FrameKind, Profile, Sample, SampledFunction, SampledThread, StackNode, Stacks, Time};
use crate::Module;
use crate::exec::Sampled;
use crate::sys::{RawSample, Recording, ThreadRecord};
use crate::tiering::ModuleCode;
use rustc_hash::FxHashMap;
use std::time::Duration;

/// The samples at one moment.
pub(super) struct Measurement {
    pub stacks: Stacks,
    innermost: Innermost,
}

/// The samples by the code that was running, as far as that is the profile's own module's.
#[derive(Default)]
struct Innermost {
    compiled: u64,
    interpreted: u64,
    /// Each with what was inlined into it.
    by_function: FxHashMap<u32, u64>,
    by_region: FxHashMap<usize, u64>,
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
    /// The first module is the profile's own.
    pub fn of(recording: &Recording, modules: &[(String, Module)]) -> Self {
        let (raw, threads) = recording.read();
        let resolver = Resolver::new(modules.iter().map(|(name, module)| (&**name, module.code())).collect());
        let (mut tree, mut innermost, mut samples) = (Tree::default(), Innermost::default(), Vec::new());
        for RawSample { time, thread, frames, .. } in raw.iter() {
            let node = tree.add_stack(&resolver, frames);
            samples.push(Sample { microseconds: microseconds(time), thread: thread as usize, node });
            if let Some(&frame) = frames.first() {
                innermost.add(&resolver, modules[0].1.code(), Sampled::from_word(frame));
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

    pub fn into_profile(self, module: &Module) -> Profile {
        let Self { stacks, innermost } = self;
        let samples = stacks.samples.len() as u64;
        let share = |count: u64| count as f64 / samples.max(1) as f64;
        let sampled: FxHashMap<_, _> = stacks.functions.iter().filter_map(|it| Some((it.index?, it))).collect();
        let mut profile = module.gather_profile(|func| sampled.contains_key(&func.as_u32()));
        for function in &mut profile.functions {
            let sampled = sampled.get(&function.symbol.index);
            function.share = Some(share(*innermost.by_function.get(&function.symbol.index).unwrap_or(&0)));
            function.self_share = Some(share(sampled.map_or(0, |it| it.self_samples)));
            function.total_share = Some(share(sampled.map_or(0, |it| it.total_samples)));
        }
        profile.functions.sort_by(|a, b| b.share.unwrap_or(0.0).total_cmp(&a.share.unwrap_or(0.0)));
        for (index, region) in profile.regions.iter_mut().enumerate() {
            region.samples = Some(*innermost.by_region.get(&index).unwrap_or(&0));
        }
        profile.time = Some(Time {
            microseconds: stacks.threads.iter().map(|thread| thread.microseconds).sum(),
            samples,
            compiled: share(innermost.compiled),
            interpreted: share(innermost.interpreted),
            other: share(samples - innermost.compiled - innermost.interpreted),
        });
        profile.stacks = Some(stacks);
        profile
    }
}

impl Innermost {
    fn add(&mut self, resolver: &Resolver<'_>, module: &ModuleCode, frame: Sampled) {
        let func = if let Sampled::Running(pc) = frame
            && let Some((0, unit)) = resolver.unit_at(pc)
        {
            self.compiled += 1;
            if let Some(region) = module.reporter.log.region_of(unit) {
                *self.by_region.entry(region).or_default() += 1;
            }
            unit.key.func
        } else if let Sampled::Interpreted(cell) = frame
            && let Some((0, func)) = resolver.function_at(cell)
        {
            self.interpreted += 1;
            func
        } else {
            return;
        };
        *self.by_function.entry(func.as_u32()).or_default() += 1;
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
