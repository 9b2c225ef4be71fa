//! How much a unit speculates, and which of the code that never ran it prunes.
//!
//! A failed guard leads to a recompile. Recompiling a large function is expensive, so it speculates less. But compiling
//! a large region that never ran is expensive too, so such a region is still replaced by exits where they are smaller.
//! An exit is about as large as [`EXIT_SIZE`] instructions.

use super::function::is_code;
use crate::bytecode::{Bytecode, Instr, Label, Pc};
use crate::limits::{
    EXIT_SIZE, GENERIC_GENERATION, MAX_CHEAP_SIZE, MAX_PRUNED_COST, MAX_SEPARATE_LOOPS, MIN_BRANCH_SAMPLES,
    MIN_ENTRY_SAMPLES,
};
use crate::profile::FunctionProfile;
use crate::request::Request;
use cranelift_entity::EntitySet;

#[derive(Clone, Copy, Default)]
pub struct SpeculationPolicy {
    pub is_cheap_to_recompile: bool,
    /// Whether large regions that never ran become exits.
    pub prunes_regions: bool,
    /// How often a branch must have gone one way for its other edge to become an exit, however little lies behind
    /// that. Nothing, if only large regions are pruned.
    pub samples_to_prune: Option<u32>,
}

impl SpeculationPolicy {
    /// `profile` and `counts` are those of the unit's own function.
    pub fn new(request: &Request<'_>, profile: &FunctionProfile, counts: &[f32]) -> Self {
        let generation = u64::from(request.generation);
        let may_bet = request.generation < GENERIC_GENERATION;
        let executed = counts.iter().filter(|&&count| count > 0.0).count() as u64;
        let is_cheap_to_recompile = may_bet && executed << (2 * generation) <= MAX_CHEAP_SIZE;
        // All the pruned generations together are to cost less than one whole.
        let saves_time = (executed * (generation + 1)) as f64 <= MAX_PRUNED_COST * counts.len() as f64;
        if profile.compiled_loops.len() >= MAX_SEPARATE_LOOPS && profile.calls() <= MIN_ENTRY_SAMPLES {
            return Self { is_cheap_to_recompile, prunes_regions: false, samples_to_prune: None };
        }
        Self {
            is_cheap_to_recompile,
            prunes_regions: request.bets.branches && may_bet && (is_cheap_to_recompile || saves_time),
            samples_to_prune: (request.bets.branches && is_cheap_to_recompile)
                .then(|| MIN_BRANCH_SAMPLES.max(executed as u32)),
        }
    }
}

#[derive(Default)]
struct Region {
    size: u32,
    /// The instructions that have run and can lead into it.
    entries: u32,
    last_entry: Option<Pc>,
}

/// For each instruction, whether it lies in a stretch that never ran and is larger than the exits that would replace it.
pub fn large_unseen_regions(code: &Bytecode, counts: &[f32]) -> Vec<bool> {
    let mut regions = Vec::<Region>::new();
    let mut region_of = Vec::with_capacity(counts.len());
    for (instr, &count) in code.instrs.iter().zip(counts) {
        if count == 0.0 && region_of.last().is_none_or(Option::is_none) {
            regions.push(Region::default());
        }
        region_of.push((count == 0.0).then(|| regions.len() as u32 - 1));
        if count == 0.0
            && is_code(instr)
            && let Some(region) = regions.last_mut()
        {
            region.size += 1;
        }
    }
    let mut handlers = EntitySet::<Label>::new();
    for (pc, instr) in code.iter().filter(|&(pc, _)| region_of[pc].is_none()) {
        let mut enter = |destination: Pc| {
            if let Some(region) = region_of[destination].map(|index| &mut regions[index as usize]) {
                region.entries += u32::from(region.last_entry.replace(pc) != Some(pc));
            }
        };
        code.for_each_target(instr, |label| {
            // A handler has one exit, however many calls it serves.
            if !matches!(instr, Instr::Call { .. }) || handlers.insert(label) {
                enter(code.labels[label]);
            }
        });
        if let Instr::Branch { .. } = instr {
            enter(pc.next());
        }
    }
    let is_large = |index: u32| regions[index as usize].size > EXIT_SIZE * regions[index as usize].entries;
    region_of.into_iter().map(|region| region.is_some_and(is_large)).collect()
}
