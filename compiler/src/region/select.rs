//! Chooses what of a recording goes into a region: its positions, its entries, the calls that it inlines and the values
//! that it bets on.

use super::layout::{Layout, reverse_postorder};
use super::{Recording, ScopeId, Script, Seen, SegmentId, Sources};
use crate::bytecode::{Bytecode, Instr, Pc, Slot};
use crate::limits::*;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;

pub struct Region {
    pub recording: Recording,
    /// For the root scope, and for each that is inlined.
    pub layouts: FxHashMap<ScopeId, Layout>,
    /// In instructions.
    pub size: u32,
    pub positions: usize,
    /// How many regions its hottest positions have been in before.
    pub generation: u32,
    /// The dispatches for each pass of an entry or of a loop's header in the root scope.
    pub dispatches_per_cycle: u64,
    /// The samples that a value needs.
    pub least_samples: u32,
    pub script: Script,
    /// The offsets from [`super::DispatchLoop::register_base`] of the registers that may be bet on.
    register_cells: FxHashSet<u32>,
    /// For each of the header's slots, whether it holds the instruction that has been fetched.
    word_slots: Vec<bool>,
    /// Whether its hot positions need more than the usual size.
    has_outgrown: bool,
}

/// Why a round of recording gave no region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoRegion {
    #[error("no position has run often enough")]
    NothingHot,
    #[error("the script's control flow needs too many entries")]
    Tangled,
    #[error("it would be left too soon each time")]
    ShortStays,
    #[error("its code would repeat too seldom")]
    FewRepeats,
    #[error("most of the work is in functions that it would call")]
    SmallShare,
}

struct Selector<'a> {
    recording: &'a Recording,
    least_samples: u32,
    /// The segments of each position in the root scope.
    members: FxHashMap<SegmentId, Vec<SegmentId>>,
    layouts: FxHashMap<ScopeId, Layout>,
}

/// Positions in the root scope, by their first segments.
type Chosen = FxHashMap<SegmentId, Weight>;

/// What some segments add up to, with the calls that they inline.
#[derive(Clone, Copy, Default)]
struct Weight {
    size: u32,
    steps: u64,
    dispatches: u64,
}

impl Recording {
    /// The region for what has run since the last one, unless it would not pay. With `trusts_any_profile`, any does.
    pub fn select(&self, sources: &dyn Sources, trusts_any_profile: bool) -> Result<Region, NoRegion> {
        let mut copy = self.clone();
        copy.graft_rare_ways(sources);
        copy.into_region(sources.bytecode(self.func), trusts_any_profile)
    }

    fn into_region(self, code: &Bytecode, trusts_any_profile: bool) -> Result<Region, NoRegion> {
        let least_samples = if trusts_any_profile { 1 } else { MIN_REGION_SAMPLES };
        let mut members = FxHashMap::<_, Vec<_>>::default();
        for (id, segment) in self.segments.iter().filter(|(_, segment)| segment.scope == Self::ROOT) {
            members.entry(segment.position.unwrap_or(id)).or_default().push(id);
        }
        let mut selector = Selector { recording: &self, least_samples, members, layouts: FxHashMap::default() };
        let (mut chosen, has_outgrown) = selector.choose_positions();
        let mut layout = selector.lay_out_root(&chosen)?;
        if !trusts_any_profile && selector.drop_short_functions(&layout, &mut chosen) {
            layout = selector.lay_out_root(&chosen).map_err(|_| NoRegion::ShortStays)?;
        }
        let mut weight = Weight::default();
        chosen.values().for_each(|&position| weight.add(position));
        if !trusts_any_profile {
            selector.judge(&layout, weight)?;
        }
        let hottest =
            chosen.keys().max_by_key(|&&first| (self.segments[first].runs, first)).ok_or(NoRegion::NothingHot)?;
        let generation = self.positions[hottest].generation;
        let closes_cycles = |first: &&SegmentId| layout.entries.contains(first) || layout.back_runs(**first).is_some();
        let cycles: u64 = chosen.keys().filter(closes_cycles).map(|&first| u64::from(self.segments[first].runs)).sum();
        let mut layouts = selector.layouts;
        layouts.insert(Self::ROOT, layout);
        Ok(Region {
            layouts,
            size: weight.size,
            positions: chosen.len(),
            generation,
            dispatches_per_cycle: (weight.dispatches / cycles.max(1)).max(1),
            least_samples,
            script: Script::new(&self, least_samples),
            register_cells: self.register_cells(code),
            word_slots: (0..self.header_slots.len()).map(|at| self.holds_words(at)).collect(),
            has_outgrown,
            recording: self,
        })
    }

    /// Notes that the region is being compiled, and starts a new round.
    pub fn commit(&mut self, region: &Region) {
        for first in &region.layouts[&Self::ROOT].order {
            if let Some(position) = self.positions.get_mut(first) {
                position.generation += 1;
            }
        }
        self.has_outgrown = region.has_outgrown;
        self.start_round();
    }

    /// Forgets that regions with these segments have been compiled before, since the last one has served well.
    pub fn forgive(&mut self, segments: &[SegmentId]) {
        for first in segments {
            if let Some(position) = self.positions.get_mut(first) {
                position.generation = position.generation.min(1);
            }
        }
    }

    /// Counts a region's positions as recent. It has been running them, where no lookahead comes by.
    pub fn renew(&mut self, segments: &[SegmentId]) {
        for first in segments {
            if let Some(position) = self.positions.get_mut(first) {
                position.round = position.round.max(self.round.saturating_sub(1));
            }
        }
    }

    pub fn start_round(&mut self) {
        self.round += 1;
        self.round_steps = 0;
    }

    /// Whether a slot of the header is fixed at each position, with values too far apart to be places on a stack.
    fn holds_words(&self, slot: usize) -> bool {
        let all = || self.positions.values().map(|position| position.slots[slot]);
        let spread = all().map(|seen| seen.bits).max().zip(all().map(|seen| seen.bits).min());
        all().all(|seen| seen.changes == 0) && spread.is_some_and(|(most, least)| most - least > MAX_STACK_SPREAD)
    }

    /// The cells that some handler reads before it writes them. Others are the temporaries of unoptimized code.
    fn register_cells(&self, code: &Bytecode) -> FxHashSet<u32> {
        let Some(base) = self.dispatch.register_base() else { return FxHashSet::default() };
        let mut written = FxHashSet::default();
        let mut registers = FxHashSet::default();
        let is_dispatching = |scope: ScopeId| self.scopes[scope].func == self.func;
        // Segments were added as they first ran.
        for segment in self.segments.values().filter(|it| it.position.is_some() && is_dispatching(it.scope)) {
            for instr in &code.instrs[segment.start.as_u32() as usize..][..segment.values.len()] {
                let Some(offset) = cell_offset(instr, base) else { continue };
                if matches!(instr, Instr::Store { .. }) {
                    written.insert((segment.position, offset));
                } else if !written.contains(&(segment.position, offset)) {
                    registers.insert(offset);
                }
            }
        }
        registers
    }
}

/// The offset of a load or a store from a slot, or from zero.
fn cell_offset(instr: &Instr, base: Option<Slot>) -> Option<u32> {
    let (Instr::Load { place, address, .. } | Instr::Store { place, address, .. }) = *instr else { return None };
    let start = if let crate::bytecode::Operand::Const(bits) = address { bits as u32 } else { 0 };
    (address.slot() == base).then(|| start.wrapping_add(place.offset as u32))
}

impl Selector<'_> {
    fn runs(&self, segment: SegmentId) -> u32 {
        self.recording.segments[segment].runs
    }

    /// The hottest of what recent positions lead to, up to the largest size, and whether they exceed the usual one.
    fn choose_positions(&mut self) -> (Chosen, bool) {
        let recording = self.recording;
        let is_eligible = |first: SegmentId| {
            self.runs(first) >= self.least_samples && recording.positions[&first].generation < MAX_REGION_GENERATIONS
        };
        let is_recent = |first: &SegmentId| recording.positions[first].round == recording.round && is_eligible(*first);
        let recent: Vec<_> = self.members.keys().copied().filter(is_recent).collect();
        let is_current = |round: u32| recording.round - round <= MAX_POSITION_AGE;
        let is_followed =
            |id: SegmentId| recording.positions.get(&id).is_none_or(|it| is_current(it.round) && is_eligible(id));
        let mut candidates = reverse_postorder(recording, &recent, &is_followed);
        candidates.retain(|id| recording.positions.contains_key(id));
        candidates.sort_by_key(|&first| (Reverse(self.runs(first)), first));
        let hottest = candidates.first().map_or(0, |&first| self.runs(first));
        let most = if recording.has_outgrown { MAX_GROWN_REGION_SIZE } else { MAX_REGION_SIZE };
        let (mut chosen, mut size) = (Chosen::default(), 0);
        for first in candidates {
            let weight = self.weigh(&self.members[&first].clone(), hottest);
            size += weight.size;
            if size > most {
                break;
            }
            chosen.insert(first, weight);
        }
        (chosen, size > MAX_REGION_SIZE)
    }

    /// Also decides which of their calls are inlined.
    fn weigh(&mut self, segments: &[SegmentId], hottest: u32) -> Weight {
        let mut weight = Weight::default();
        for &id in segments {
            let segment = &self.recording.segments[id];
            let dispatches = if segment.position == Some(id) { segment.runs.into() } else { 0 };
            let steps = u64::from(segment.runs) * u64::from(segment.size);
            weight.add(Weight { size: segment.size, steps, dispatches });
            for scope in segment.calls.iter().filter_map(|call| call.scope) {
                weight.add(self.inline(scope, hottest).unwrap_or_default());
            }
        }
        weight
    }

    fn inline(&mut self, id: ScopeId, hottest: u32) -> Option<Weight> {
        let scope = &self.recording.scopes[id];
        let entry = scope.entry.filter(|&entry| !scope.is_opaque && self.runs(entry) >= self.least_samples)?;
        let layout = Layout::new(self.recording, &[entry], &|_| true).ok()?;
        let own_size: u32 = layout.order.iter().map(|&segment| self.recording.segments[segment].size).sum();
        let share = f64::from(self.runs(entry)) / f64::from(hottest.max(1));
        let is_script = scope.func == self.recording.func;
        let most = if is_script { MAX_NESTED_SCRIPT_SIZE } else { MAX_REGION_CALLEE };
        if own_size > ((share * REGION_CALLEE_PER_SHARE) as u32).clamp(TINY_REGION_CALLEE, most) {
            return None;
        }
        let surprises = self.recording.surprises.get(&scope.func).copied().unwrap_or(0);
        if !is_script && surprises > MAX_CALLEE_SURPRISES {
            return None;
        }
        let weight = self.weigh(&layout.order, hottest);
        self.layouts.insert(id, layout);
        Some(weight)
    }

    /// Entries are where functions start, where nothing else leads, and at loops that run for long.
    fn lay_out_root(&self, chosen: &Chosen) -> Result<Layout, NoRegion> {
        let recording = self.recording;
        let is_included =
            &|id: SegmentId| recording.segments[id].position.is_some_and(|first| chosen.contains_key(&first));
        let hottest = chosen.keys().map(|&first| self.runs(first)).max().ok_or(NoRegion::NothingHot)?;
        let mut seeds: Vec<_> = chosen.keys().copied().collect();
        let is_start = |first: &SegmentId| recording.positions[first].starts > 0;
        seeds.sort_by_key(|&first| {
            (!is_start(&first), self.runs(first) < hottest / LONG_LOOP_TRIPS, recording.key_of(first))
        });
        let (mut entries, mut reached) = (Vec::new(), FxHashSet::default());
        for seed in seeds {
            if is_start(&seed) || !reached.contains(&seed) {
                entries.push(seed);
                let found = reverse_postorder(recording, &[seed], &|id| is_included(id) && !reached.contains(&id));
                reached.extend(found);
            }
        }
        while entries.len() <= MAX_REGION_ENTRIES {
            let more = match Layout::new(recording, &entries, is_included) {
                Err(spoilers) => spoilers,
                Ok(layout) => {
                    let is_long = |&first: &SegmentId| {
                        let runs = u64::from(self.runs(first));
                        let repeats = layout.back_runs(first).unwrap_or(0).min(runs);
                        repeats > (runs - repeats) * u64::from(LONG_LOOP_TRIPS)
                    };
                    let inner =
                        layout.order.iter().copied().filter(|id| chosen.contains_key(id) && !entries.contains(id));
                    let long: Vec<_> = inner.filter(is_long).collect();
                    if long.is_empty() {
                        return Ok(layout);
                    }
                    long
                }
            };
            if more.iter().any(|id| !chosen.contains_key(id)) {
                break;
            }
            entries.extend(more);
        }
        Err(NoRegion::Tangled)
    }

    /// The dispatches that make up for handing a frame over, which copies each live slot twice.
    fn least_stay(&self) -> u64 {
        MIN_REGION_STAY + self.recording.header_slots.len() as u64 / SLOTS_PER_DISPATCH
    }

    /// Leaves to generic code the functions that return too soon. Returns whether there were any.
    fn drop_short_functions(&self, layout: &Layout, chosen: &mut Chosen) -> bool {
        let before = chosen.len();
        for &entry in &layout.entries {
            let starts = u64::from(self.recording.positions[&entry].starts);
            let own = chosen.iter().filter(|&(&first, _)| layout.dominates(entry, first));
            if own.map(|(_, weight)| weight.dispatches).sum::<u64>() < self.least_stay() * starts {
                chosen.retain(|&first, _| !layout.dominates(entry, first));
            }
        }
        chosen.len() < before
    }

    /// Whether the region would do enough of the work, and for long enough at a time.
    fn judge(&self, layout: &Layout, weight: Weight) -> Result<(), NoRegion> {
        let recording = self.recording;
        let successors = layout.order.iter().flat_map(|&id| &recording.segments[id].successors);
        let leaves: u64 =
            successors.filter(|next| !layout.contains(next.segment)).map(|next| u64::from(next.runs)).sum();
        let starts: u64 = layout.entries.iter().map(|first| u64::from(recording.positions[first].starts)).sum();
        let require = |condition: bool, refusal| if condition { Ok(()) } else { Err(refusal) };
        require(weight.dispatches >= self.least_stay() * (leaves + starts), NoRegion::ShortStays)?;
        require(weight.steps >= MIN_REGION_REPEATS * u64::from(weight.size), NoRegion::FewRepeats)?;
        require(weight.steps as f64 >= MIN_REGION_SHARE * recording.round_steps as f64, NoRegion::SmallShare)
    }
}

impl Weight {
    fn add(&mut self, other: Self) {
        self.size += other.size;
        self.steps += other.steps;
        self.dispatches += other.dispatches;
    }
}

impl Region {
    /// An estimate of how often it is entered, in the unit of its segments' runs.
    pub fn entry_runs(&self) -> f32 {
        1.0 + self.root().entries.iter().map(|first| self.recording.positions[first].starts as f32).sum::<f32>()
    }

    /// Whether it has code for this position in the root scope.
    pub fn covers(&self, key: u32) -> bool {
        self.recording.by_key.get(&(Recording::ROOT, key)).is_some_and(|&first| self.root().contains(first))
    }

    pub fn root(&self) -> &Layout {
        &self.layouts[&Recording::ROOT]
    }

    /// Whether its bets have been lost so often that it makes only those that it needs.
    pub fn is_wary(&self) -> bool {
        self.generation >= WARY_REGION_GENERATION
    }

    /// Whether to bet, in this segment, on where frames and stacks are.
    pub fn may_fix_frames(&self, segment: SegmentId) -> bool {
        !self.is_wary() && !self.recording.has_moving_frame(segment)
    }

    /// Whether to bet that one of the interpreter's registers keeps a value that it always had.
    pub fn may_fix_register(&self, segment: SegmentId, bits: u64) -> bool {
        u128::from(bits) <= MAX_FLAG_VALUE || self.script.is_near(bits as u32) || self.may_fix_frames(segment)
    }

    /// The slots that always had one value at this position.
    pub fn fixed_slots(&self, position: SegmentId) -> impl Iterator<Item = (Slot, u64)> {
        let seen = self.recording.positions[&position].slots.iter().zip(&self.word_slots);
        let constant = move |(seen, &is_word): (&Seen, &bool)| {
            seen.constant(self.least_samples).filter(|&bits| is_word || self.may_fix_register(position, bits))
        };
        self.recording.header_slots.iter().zip(seen.map(constant)).filter_map(|(&slot, bits)| Some((slot, bits?)))
    }

    /// Whether this instruction of the dispatching function loads one of the interpreter's registers.
    pub fn loads_register(&self, code: &Bytecode, pc: Pc) -> bool {
        let offset = self.recording.dispatch.register_base().and_then(|base| cell_offset(&code.instrs[pc], base));
        offset.is_some_and(|offset| self.register_cells.contains(&offset))
    }
}
