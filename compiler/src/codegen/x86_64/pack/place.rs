//! Gives each instruction its size and its offset.

use super::decode::Flow;
use super::listing::{Instruction, Target};
use crate::abi::CODE_ALIGNMENT;
use crate::codegen::x86_64::can_patch_while_running;

const SHORT_JUMP_BYTES: u8 = 2;
/// What a 32-bit immediate loses as a byte.
pub(super) const NARROWED_BYTES: u8 = 3;

/// Padding goes into prefixes, which cost nothing to run: this many for each of this many instructions before a branch.
/// More would slow some decoders. No instruction may be longer than 15 bytes.
const PREFIXES_EACH: u8 = 3;
const PREFIXED_INSTRUCTIONS: usize = 6;
const MAX_PREFIXED_LENGTH: u8 = 12;

/// Each round lengthens the jumps that do not reach. After this many, so are those that only just do.
const EXACT_ROUNDS: u32 = 3;
const SLACK_PER_ROUND: i64 = 16;

#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    /// Of the first prefix.
    pub start: u32,
    /// No-ops before `start`.
    pub gap: u8,
    pub prefixes: u8,
    /// Without the added prefixes.
    pub length: u8,
    pub is_short_jump: bool,
}

impl Place {
    pub fn end(self) -> u32 {
        self.start + u32::from(self.prefixes + self.length)
    }
}

pub(super) fn place(instructions: &[Instruction]) -> Vec<Place> {
    let smallest = |instruction: &Instruction| {
        let is_short_jump = matches!(instruction.target, Some(Target::Instruction(_)));
        let saved = instruction.encoding.narrowable_opcode.map_or(0, |_| NARROWED_BYTES);
        let length = if is_short_jump { SHORT_JUMP_BYTES } else { instruction.encoding.length - saved };
        Place { length, is_short_jump, ..Place::default() }
    };
    let mut places: Vec<Place> = instructions.iter().map(smallest).collect();
    for round in 0u32.. {
        lay_out(instructions, &mut places);
        let beyond = |places: &[Place], index: usize, reach: i64| match instructions[index].target {
            Some(Target::Instruction(target)) if places[index].is_short_jump => {
                (i64::from(places[target as usize].start) - i64::from(places[index].end())).abs() > reach
            }
            _ => false,
        };
        let Some(first) = (0..places.len()).find(|&index| beyond(&places, index, i8::MAX.into())) else { break };
        let reach = i64::from(i8::MAX) - SLACK_PER_ROUND * i64::from(round.saturating_sub(EXACT_ROUNDS));
        for index in first..places.len() {
            if beyond(&places, index, reach) {
                (places[index].is_short_jump, places[index].length) = (false, instructions[index].encoding.length);
            }
        }
    }
    places
}

fn lay_out(instructions: &[Instruction], places: &mut [Place]) {
    let mut offset = 0;
    for (index, instruction) in instructions.iter().enumerate() {
        places[index] = Place { start: offset, gap: 0, prefixes: 0, ..places[index] };
        let flow = instruction.encoding.flow;
        if matches!(flow, Flow::Conditional | Flow::Call | Flow::Leave) {
            let follows_test = index > 0 && instructions[index - 1].encoding.flow == Flow::Fusible;
            let first = index - usize::from(flow == Flow::Conditional && follows_test);
            let (start, end) = (places[first].start, places[index].end());
            let is_redirected = instruction.target == Some(Target::Symbol);
            let fits = |shift: &u32| {
                (start + shift) / CODE_ALIGNMENT == (end + shift) / CODE_ALIGNMENT
                    && (!is_redirected || can_patch_while_running((end + shift - 4) as usize))
            };
            if let Some(shift @ 1..) = (0..CODE_ALIGNMENT).find(fits) {
                pad(&instructions[..first], &mut places[..=index], shift as u8);
            }
        }
        offset = places[index].end();
    }
}

/// Moves what follows `before` this many bytes on. No branch among those moves, so each stays where it fits.
fn pad(before: &[Instruction], places: &mut [Place], mut bytes: u8) {
    let is_straight = |instruction: &&Instruction| matches!(instruction.encoding.flow, Flow::Plain | Flow::Fusible);
    let first = before.len() - before.iter().rev().take(PREFIXED_INSTRUCTIONS).take_while(is_straight).count();
    let mut offset = places[first].start;
    for place in places[first..before.len()].iter_mut().filter(|place| place.length <= MAX_PREFIXED_LENGTH) {
        place.prefixes = bytes.min(PREFIXES_EACH);
        bytes -= place.prefixes;
    }
    places[before.len()].gap = bytes;
    for place in &mut places[first..] {
        place.start = offset + u32::from(place.gap);
        offset = place.end();
    }
}
