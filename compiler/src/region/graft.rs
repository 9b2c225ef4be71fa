//! Adds the rare ways that a recording has missed in one context, but that are known from others.
//!
//! A handler that polls a counter, or collects garbage now and then, does so at every position sooner or later. Each copy
//! would have to find that out by an exit and a recompile. So where such a way is short, it is added unseen.

use super::{Recording, Segment, SegmentId, Successor};
use crate::bytecode::{Bytecode, Instr, Pc};
use crate::limits::{MAX_GRAFT_SIZE, MAX_RARE_EDGE_SHARE};
use crate::module::FuncIndex;
use crate::profile::FunctionProfile;
use rustc_hash::FxHashMap;

/// The functions that a recording has been through.
pub trait Sources {
    fn bytecode(&self, func: FuncIndex) -> &Bytecode;
    fn profile(&self, func: FuncIndex) -> FunctionProfile;
}

/// Where the instruction that ends a segment can lead. Nothing, if that is too many places.
fn destinations(code: &Bytecode, last: Pc) -> Option<Vec<Pc>> {
    match code.instrs[last] {
        Instr::Label(_) => Some(vec![last]),
        Instr::Jump(target) => Some(vec![code.labels[target]]),
        Instr::Branch { target, .. } => Some(vec![code.labels[target], last.next()]),
        Instr::Switch { .. } => None,
        _ => Some(Vec::new()),
    }
}

impl Recording {
    /// A graft has never run. The recording that goes on growing may give its number to another segment, so
    /// an exit names it by one that no recording has.
    pub fn name_in_exits(&self, id: SegmentId) -> SegmentId {
        if self.segments[id].runs == 0 { SegmentId::from_u32(u32::MAX - 1) } else { id }
    }

    pub(super) fn graft_rare_ways(&mut self, sources: &dyn Sources) {
        let mut profiles = FxHashMap::default();
        for id in self.segments.keys() {
            let segment = &self.segments[id];
            let scope = &self.scopes[segment.scope];
            if scope.is_opaque || segment.successors.len() > 1 {
                continue;
            }
            let (func, last) = (scope.func, segment.last());
            let code = sources.bytecode(func);
            for destination in destinations(code, last).unwrap_or_default() {
                let successors = &self.segments[id].successors;
                if successors.iter().any(|known| known.destination == destination) {
                    continue;
                }
                let mut is_rare_everywhere = || {
                    let (taken, not_taken) = profiles.entry(func).or_insert_with(|| sources.profile(func)).branch(last);
                    let runs = if destination == last.next() { not_taken } else { taken };
                    runs > 0 && f64::from(runs) <= MAX_RARE_EDGE_SHARE * (f64::from(taken) + f64::from(not_taken))
                };
                // A segment with no successor is one that a lookahead has ended in.
                if successors.is_empty() || self.missed_branches.contains(&(func, last)) || is_rare_everywhere() {
                    self.graft(code, id, destination);
                }
            }
        }
    }

    /// Adds all the ways on from `destination`, up to known segments, a return or the dispatch, if they are short.
    fn graft(&mut self, code: &Bytecode, from: SegmentId, destination: Pc) -> Option<()> {
        let Segment { scope, position, lap, .. } = self.segments[from];
        let is_dispatching = self.scopes[scope].func == self.func;
        let is_header = |pc: Pc| is_dispatching && pc == self.header;
        let (mut new, mut work, mut size) = (Vec::new(), vec![(self.segments[from].last(), destination)], 0);
        while let Some((last, start)) = work.pop() {
            if is_header(start) {
                continue;
            } else if start < last {
                return None;
            } else if self.by_start.contains_key(&(scope, position, lap, start)) || new.contains(&start) {
                continue;
            }
            let segment = Segment::new(code, scope, position, lap, start);
            size = Some(size + segment.size).filter(|&size| size <= MAX_GRAFT_SIZE)?;
            work.extend(destinations(code, segment.last())?.into_iter().map(|next| (segment.last(), next)));
            new.push(start);
        }
        let mut edges = vec![(from, destination)];
        for start in new {
            let id = self.segments.push(Segment::new(code, scope, position, lap, start));
            self.by_start.insert((scope, position, lap, start), id);
            edges.extend(destinations(code, self.segments[id].last())?.into_iter().map(|next| (id, next)));
        }
        for (from, destination) in edges {
            match self.by_start.get(&(scope, position, lap, destination)) {
                Some(&segment) => {
                    self.segments[from].successors.push(Successor { destination, key: 0, segment, runs: 0 })
                }
                None => self.segments[from].leads_anywhere = true,
            }
        }
        Some(())
    }
}
