//! Orders the segments of a scope so that the graph built from them is reducible.
//!
//! A script's control flow need not be: a function that is called from two places closes cycles with several ways in.
//! So a region starts with a *dispatcher*, which picks an *entry* by its key. An entry is reached only from there, or by
//! its own loop's back edges. Any position that would spoil a loop is made one.

use super::{Recording, SegmentId};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// Each segment after all that lead to it, back edges aside.
    pub order: Vec<SegmentId>,
    pub entries: Vec<SegmentId>,
    /// The index in the order of each segment, and of its immediate dominator. An entry has none.
    ranks: FxHashMap<SegmentId, usize>,
    dominators: Vec<Option<usize>>,
    /// The runs of the back edges of each loop's header.
    back_runs: FxHashMap<SegmentId, u64>,
}

impl Layout {
    /// Lays out what can be reached from the entries, or names the segments that are in the way.
    pub(super) fn new(
        recording: &Recording,
        entries: &[SegmentId],
        is_included: &dyn Fn(SegmentId) -> bool,
    ) -> Result<Self, Vec<SegmentId>> {
        let order = reverse_postorder(recording, entries, is_included);
        let ranks: FxHashMap<_, _> = order.iter().copied().zip(0..).collect();
        let mut this =
            Self { dominators: vec![None; order.len()], order, entries: entries.into(), ranks, ..Self::default() };
        let mut is_reached = vec![false; this.order.len()];
        let mut retreating = Vec::new();
        for (at, &from) in this.order.iter().enumerate() {
            for successor in &recording.segments[from].successors {
                let Some(&to) = this.ranks.get(&successor.segment) else { continue };
                if to <= at {
                    retreating.push((from, *successor));
                } else if !entries.contains(&successor.segment) {
                    let is_first = !std::mem::replace(&mut is_reached[to], true);
                    this.dominators[to] = if is_first { Some(at) } else { this.common(Some(at), this.dominators[to]) };
                }
            }
        }
        let mut spoilers = Vec::new();
        for (from, successor) in retreating {
            if this.dominates(successor.segment, from) {
                *this.back_runs.entry(successor.segment).or_default() += u64::from(successor.runs);
            } else if !entries.contains(&successor.segment) && !spoilers.contains(&successor.segment) {
                spoilers.push(successor.segment);
            }
        }
        if spoilers.is_empty() { Ok(this) } else { Err(spoilers) }
    }

    fn common(&self, a: Option<usize>, b: Option<usize>) -> Option<usize> {
        let (mut a, mut b) = (a?, b?);
        while a != b {
            if a > b { a = self.dominators[a]? } else { b = self.dominators[b]? }
        }
        Some(a)
    }

    pub fn contains(&self, segment: SegmentId) -> bool {
        self.ranks.contains_key(&segment)
    }

    pub fn dominates(&self, a: SegmentId, b: SegmentId) -> bool {
        let a = self.ranks[&a];
        self.common(Some(a), Some(self.ranks[&b])) == Some(a)
    }

    /// How often the segment was reached by a back edge. Nothing, unless it is a loop's header.
    pub fn back_runs(&self, segment: SegmentId) -> Option<u64> {
        self.back_runs.get(&segment).copied()
    }
}

/// Hotter successors are visited first, so that a cold way into a cycle is the one that spoils it.
pub(super) fn reverse_postorder(
    recording: &Recording,
    entries: &[SegmentId],
    is_included: &dyn Fn(SegmentId) -> bool,
) -> Vec<SegmentId> {
    let successors = |segment: SegmentId| {
        let mut all = recording.segments[segment].successors.clone();
        all.sort_by_key(|successor| successor.runs);
        (segment, all)
    };
    let mut is_seen: FxHashSet<SegmentId> = entries.iter().copied().collect();
    let mut order = Vec::new();
    for &entry in entries {
        let mut stack = vec![successors(entry)];
        while let Some((segment, rest)) = stack.last_mut() {
            match rest.pop().map(|successor| successor.segment) {
                Some(next) if is_included(next) && is_seen.insert(next) => stack.push(successors(next)),
                Some(_) => {}
                None => {
                    order.push(*segment);
                    stack.pop();
                }
            }
        }
    }
    order.reverse();
    order
}
