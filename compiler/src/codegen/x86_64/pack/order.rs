//! Orders the blocks of the machine code so that the most frequent edges fall through.
//!
//! Cranelift puts every block after all that lead to it. So a loop jumps back from its end, and the usual path jumps
//! over each rarer arm and each block of moves. Here the edges are taken by frequency, and each joins two chains of
//! blocks if it can, after Pettis and Hansen. A loop's chain is cut at a test, which rotates the loop.

use super::decode::Flow;
use super::listing::{Instruction, Listing, Target};
use crate::codegen::side_tables::Frequency;
use crate::limits::{BACK_JUMP_WEIGHT, COLD_FREQUENCY, FALLTHROUGH_WEIGHT};
use std::ops::Range;

struct Block {
    /// Without a direct jump or branch at the end.
    body: Range<usize>,
    /// The condition code of that branch, and its target.
    branch: Option<(u8, usize)>,
    /// Where it goes on otherwise.
    next: Option<usize>,
    /// Unknown for a block that has only the allocator's moves.
    frequency: Option<f32>,
    jumps: f32,
    /// How many edges lead here, from jump tables too.
    ways_in: u32,
}

struct Edge {
    from: usize,
    to: usize,
    weight: f32,
}

/// `frequencies` are for ascending ranges of the old code.
pub(super) fn reorder(listing: &mut Listing, frequencies: &[(Range<u32>, Frequency)]) {
    let mut blocks = find_blocks(listing, frequencies);
    let edges = weigh_edges(&mut blocks);
    let order = chain(&blocks, edges);

    let old = std::mem::take(&mut listing.instructions);
    let mut new = Vec::with_capacity(old.len());
    let mut moved = vec![0; old.len()];
    for (at, &index) in order.iter().enumerate() {
        let Block { ref body, mut branch, mut next, frequency, jumps, .. } = blocks[index];
        // If the block is just a jump and that is dropped, it stands for what follows.
        moved[body.start] = new.len() as u32;
        for position in body.clone() {
            moved[position] = new.len() as u32;
            new.push(old[position]);
        }
        let following = order.get(at + 1).copied();
        // If neither way falls through, the usual one gets the branch, and the other a jump after it.
        if let (Some((condition, target)), Some(other)) = (branch, next)
            && (Some(target) == following || next != following && Some(2.0 * jumps) < frequency)
        {
            // Opposite conditions differ in their lowest bit.
            (branch, next) = (Some((condition ^ 1, other)), Some(target));
        }
        let start_of = |block: usize| blocks[block].body.start as u32;
        new.extend(branch.map(|(condition, target)| Instruction::jump(Some(condition), start_of(target))));
        new.extend(next.filter(|_| next != following).map(|target| Instruction::jump(None, start_of(target))));
    }
    listing.rearrange(new, &moved);
}

fn find_blocks(listing: &Listing, frequencies: &[(Range<u32>, Frequency)]) -> Vec<Block> {
    let instructions = &listing.instructions;
    let mut is_start = vec![false; instructions.len() + 1];
    listing.entries.iter().for_each(|&(_, target)| is_start[target as usize] = true);
    for (index, instruction) in instructions.iter().enumerate() {
        if let Some(Target::Instruction(target)) = instruction.target {
            is_start[target as usize] = true;
        }
        is_start[index + 1] |= matches!(instruction.encoding.flow, Flow::Conditional | Flow::Leave | Flow::Trap);
    }
    let starts: Vec<usize> = (0..instructions.len()).filter(|&index| index == 0 || is_start[index]).collect();
    let mut numbers = vec![0; instructions.len()];
    starts.iter().zip(0u32..).for_each(|(&start, number)| numbers[start] = number);
    let block_at = |target: u32| numbers[target as usize] as usize;
    let mut frequencies = frequencies.iter().peekable();
    let block = |(index, &start): (usize, &usize)| {
        let end = starts.get(index + 1).copied().unwrap_or(instructions.len());
        let mut frequency = None;
        for instruction in &instructions[start..end] {
            while frequencies.next_if(|(range, _)| range.end <= instruction.start).is_some() {}
            let here = frequencies.peek().filter(|(range, _)| range.contains(&instruction.start));
            frequency = here.map(|&&(_, frequency)| frequency).or(frequency);
        }
        let last = instructions[end - 1];
        let following = Some(index + 1).filter(|&next| next < starts.len());
        let (end, branch, next) = match (last.target, last.encoding.flow) {
            (Some(Target::Instruction(target)), _) => match last.condition {
                Some(condition) => (end - 1, Some((condition, block_at(target))), following),
                None => (end - 1, None, Some(block_at(target))),
            },
            (_, Flow::Trap) => {
                frequency = Some(Frequency::default());
                (end, None, None)
            }
            (_, Flow::Leave) => (end, None, None),
            _ => (end, None, following),
        };
        let jumps = frequency.unwrap_or_default().jumps;
        Block { body: start..end, branch, next, frequency: frequency.map(|it| it.runs), jumps, ways_in: 0 }
    };
    let mut blocks: Vec<Block> = starts.iter().enumerate().map(block).collect();
    listing.entries.iter().for_each(|&(_, target)| blocks[block_at(target)].ways_in += 1);
    for from in 0..blocks.len() {
        for to in blocks[from].next.into_iter().chain(blocks[from].branch.map(|(_, target)| target)) {
            blocks[to].ways_in += 1;
        }
    }
    blocks
}

/// Gives the edges that are worth falling through, and every block a frequency.
fn weigh_edges(blocks: &mut [Block]) -> Vec<Edge> {
    let mut edges = Vec::with_capacity(2 * blocks.len());
    // For each block, the number and the frequency of the edges that have been seen to lead there.
    let mut arrivals = vec![(0, 0.0); blocks.len()];
    for from in 0..blocks.len() {
        // All the blocks that one operator expands to were given its frequency, so the edges know better.
        let runs = match (arrivals[from], blocks[from].frequency) {
            ((edges, _), Some(given)) if edges == 0 || edges < blocks[from].ways_in => given,
            ((_, arriving), given) => given.map_or(arriving, |given| given.min(arriving)),
        };
        blocks[from].frequency = Some(runs);
        let at_most = |to: usize| {
            let known = blocks[to].frequency.or_else(|| blocks[blocks[to].next?].frequency);
            known.map_or(runs, |frequency| frequency.min(runs))
        };
        let outgoing = match (blocks[from].next, blocks[from].branch) {
            (Some(next), Some((_, target))) => {
                let jumps = blocks[from].jumps.min(runs);
                let is_inverted = at_most(next) < at_most(target) && at_most(next) < runs / 2.0;
                let taken = if is_inverted { runs - jumps } else { jumps };
                blocks[from].jumps = taken;
                [Some((next, runs - taken)), Some((target, taken))]
            }
            (next, _) => [next.map(|next| (next, runs)), None],
        };
        for (to, frequency) in outgoing.into_iter().flatten() {
            arrivals[to] = (arrivals[to].0 + 1, arrivals[to].1 + frequency);
            let busier = runs.max(blocks[to].frequency.unwrap_or(0.0));
            // Cranelift has put the cold blocks last, and there they stay.
            if to != 0 && (to == from + 1 || frequency > COLD_FREQUENCY * busier) {
                let weight = match blocks[from].branch {
                    _ if to == from + 1 => FALLTHROUGH_WEIGHT,
                    None if to <= from && frequency > 0.5 * busier => BACK_JUMP_WEIGHT,
                    _ => 1.0,
                };
                edges.push(Edge { from, to, weight: weight * frequency });
            }
        }
    }
    edges
}

/// The chain of the entry comes first, and each other where its most frequent block was.
fn chain(blocks: &[Block], mut edges: Vec<Edge>) -> Vec<usize> {
    edges.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    let mut followers = vec![None; blocks.len()];
    let mut is_first = vec![true; blocks.len()];
    // For the block at each end of a chain, the one at the other.
    let mut far_ends: Vec<usize> = (0..blocks.len()).collect();
    for Edge { from, to, .. } in edges {
        if followers[from].is_none() && is_first[to] && far_ends[to] != from {
            followers[from] = Some(to);
            is_first[to] = false;
            let (first, last) = (far_ends[from], far_ends[to]);
            far_ends[first] = last;
            far_ends[last] = first;
        }
    }
    let members = |first: usize| std::iter::successors(Some(first), |&block| followers[block]);
    let frequency = |&block: &usize| blocks[block].frequency.unwrap_or(0.0);
    let busiest = |first: usize| members(first).max_by(|a, b| frequency(a).total_cmp(&frequency(b)));
    let mut firsts: Vec<usize> = (0..blocks.len()).filter(|&block| is_first[block]).collect();
    firsts[1..].sort_by_cached_key(|&first| busiest(first));
    firsts.into_iter().flat_map(members).collect()
}
