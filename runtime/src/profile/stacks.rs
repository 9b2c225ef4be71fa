//! The call stacks that a sampler has seen, as a tree, and what they say of each function.

use rustc_hash::FxHashMap;
use serde::Serialize;
use std::cmp::Reverse;

/// Sampled call stacks. They are the guest's own: an inlined function has a frame like any other.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Stacks {
    /// The processor time that each sample stands for. It doubles whenever a long run's samples are thinned out.
    pub interval_microseconds: u64,
    /// In the order in which their sampling began.
    pub threads: Vec<SampledThread>,
    /// All that any stack has, by their own samples and then by their total.
    pub functions: Vec<SampledFunction>,
    /// The call tree. A node comes after its parent.
    pub nodes: Vec<StackNode>,
    /// Oldest first.
    pub samples: Vec<Sample>,
}

/// A thread that was sampled.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SampledThread {
    /// As the sampler was told.
    pub name: String,
    /// From the loading of the module to the start of its sampling.
    pub start_microseconds: u64,
    /// And to the end.
    pub end_microseconds: u64,
    /// Its processor time in between.
    pub microseconds: u64,
}

/// A function of the guest's or of the host's, or some work of the runtime's.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SampledFunction {
    /// As for a [`Symbol`](super::Symbol). What is no function has a name in brackets, such as `[memory.copy]`.
    pub name: String,
    /// Its index, if the profile's own module defines it, or one of its component's.
    pub index: Option<u32>,
    /// The module that a host function is imported from, or the name of one of several modules that defines it.
    pub module: Option<String>,
    /// The samples in its own code, wherever that was inlined, and without what was inlined into it.
    pub self_samples: u64,
    /// The samples with it anywhere on the stack. A recursion counts once.
    pub total_samples: u64,
    /// The functions that called it, with the most samples first.
    pub callers: Vec<CallerSamples>,
}

/// How much of a function's time it spent for one caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CallerSamples {
    /// An index into [`Stacks::functions`].
    pub function: usize,
    /// The samples with that call anywhere on the stack.
    pub samples: u64,
}

/// A frame, which with its ancestors is a call stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct StackNode {
    /// Its caller, as an index into [`Stacks::nodes`].
    pub parent: Option<usize>,
    /// An index into [`Stacks::functions`].
    pub function: usize,
    /// How it ran.
    pub kind: FrameKind,
}

/// What kind of code a frame ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FrameKind {
    /// Bytecode.
    Interpreted,
    /// Its function's machine code.
    Compiled,
    /// A copy in the machine code of a caller.
    Inlined,
    /// A [region](super::Region).
    Region,
    /// The host's.
    Host,
    /// The runtime's.
    Runtime,
    /// It stands for frames that are not shown: a deep recursion's, or those of a module that the sampler does not know.
    Omitted,
}

/// One look at one thread.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Sample {
    /// From the loading of the module.
    pub microseconds: u64,
    /// An index into [`Stacks::threads`].
    pub thread: usize,
    /// The innermost frame, as an index into [`Stacks::nodes`].
    pub node: usize,
}

impl Stacks {
    /// The frames of the stack that ends in this node, innermost first.
    ///
    /// # Panics
    /// If there is no such node.
    pub fn frames(&self, node: usize) -> impl Iterator<Item = &StackNode> {
        std::iter::successors(Some(&self.nodes[node]), |node| node.parent.map(|parent| &self.nodes[parent]))
    }

    /// Counts each function's samples and callers, and puts the hottest first.
    pub(super) fn tally(&mut self) {
        let mut by_node = vec![0; self.nodes.len()];
        self.samples.iter().for_each(|sample| by_node[sample.node] += 1);
        // Each count is beside the last stack that added to it, so that a recursion adds once.
        let add_once = |(count, last): &mut (u64, Option<usize>), leaf| {
            *count += if last.replace(leaf) == Some(leaf) { 0 } else { by_node[leaf] };
        };
        let mut totals = vec![(0, None); self.functions.len()];
        let mut calls = FxHashMap::default();
        for leaf in (0..self.nodes.len()).filter(|&node| by_node[node] > 0) {
            self.functions[self.nodes[leaf].function].self_samples += by_node[leaf];
            for frame in self.frames(leaf) {
                add_once(&mut totals[frame.function], leaf);
                if let Some(parent) = frame.parent {
                    add_once(calls.entry((frame.function, self.nodes[parent].function)).or_default(), leaf);
                }
            }
        }

        let mut functions: Vec<_> = std::mem::take(&mut self.functions).into_iter().enumerate().collect();
        functions.sort_by_key(|(index, function)| Reverse((function.self_samples, totals[*index].0)));
        let mut ranks = vec![0; functions.len()];
        for (index, function) in functions {
            ranks[index] = self.functions.len();
            self.functions.push(SampledFunction { total_samples: totals[index].0, ..function });
        }
        self.nodes.iter_mut().for_each(|node| node.function = ranks[node.function]);
        for ((callee, caller), (samples, _)) in calls {
            self.functions[ranks[callee]].callers.push(CallerSamples { function: ranks[caller], samples });
        }
        for function in &mut self.functions {
            function.callers.sort_by_key(|caller| (Reverse(caller.samples), caller.function));
        }
    }
}
