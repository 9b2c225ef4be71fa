//! Packs Cranelift's x86-64 code, without changing what any instruction does.
//!
//! The blocks are put in the [`order`] of their frequencies.
//!
//! Cranelift gives every jump, and many constants, 32 bits, and puts jump tables among the instructions. Here they get
//! a byte if that is enough, and tables go to the end. Branches are then moved off the 32-byte boundaries: Intel's
//! Skylake family decodes a block that such a branch touches anew each time, which can cost a tight loop a quarter.

mod decode;
mod listing;
mod order;
mod place;
#[cfg(test)]
mod tests;

use crate::artifact::{Artifact, BodyStart};
use crate::codegen::side_tables::Frequency;
use listing::{Instruction, Listing, Target};
use place::{NARROWED_BYTES, Place};
use std::ops::Range;

/// Selects the code segment, which means nothing in 64-bit code.
const IDLE_PREFIX: u8 = 0x2e;
/// The most that any constant needs.
const CONSTANT_ALIGNMENT: u32 = 16;

/// By length.
const NOPS: [&[u8]; 9] = [
    &[],
    &[0x90],
    &[0x66, 0x90],
    &[0x0f, 0x1f, 0],
    &[0x0f, 0x1f, 0x40, 0],
    &[0x0f, 0x1f, 0x44, 0, 0],
    &[0x66, 0x0f, 0x1f, 0x44, 0, 0],
    &[0x0f, 0x1f, 0x80, 0, 0, 0, 0],
    &[0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
];

struct Packing<'a> {
    old: &'a [u8],
    listing: Listing,
    places: Vec<Place>,
    /// Where each starts in the new code.
    tables: u32,
    constants: u32,
}

/// `switches` are the ranges of the code that end with a jump table. If the code cannot be taken apart, this gives
/// nothing and leaves the artifact as it was.
pub(super) fn pack(
    artifact: &mut Artifact,
    switches: &[Range<u32>],
    frequencies: &[(Range<u32>, Frequency)],
) -> Option<()> {
    let mut listing = Listing::read(&artifact.code, &artifact.relocations, switches)?;
    if !frequencies.is_empty() {
        order::reorder(&mut listing, frequencies);
    }
    let places = place::place(&listing.instructions);
    let start = |offset: u32| Some(places[listing.starting_at(offset)?].start);
    let end = |offset: u32| Some(places[listing.ending_at(offset)?].end());
    let traps: Vec<u32> = artifact.traps.iter().map(|trap| start(trap.offset)).collect::<Option<_>>()?;
    let returns: Vec<u32> = artifact.calls.iter().map(|call| end(call.offset)).collect::<Option<_>>()?;
    let handlers: Vec<u32> = artifact.calls.iter().filter_map(|call| call.handler).map(start).collect::<Option<_>>()?;
    let fields: Vec<u32> =
        artifact.relocations.iter().map(|field| Some(end(field.offset + 4)? - 4)).collect::<Option<_>>()?;

    // A jump that the old code did not have has no offset there, and goes with the instruction before it.
    let moved =
        listing.instructions.iter().zip(&places).filter(|(old, _)| old.start > 0 && !artifact.bodies.is_empty());
    let bodies = BodyStart::list(moved.map(|(old, place)| (place.start, artifact.body_at(old.start))));

    let tables = places.last()?.end().next_multiple_of(4);
    let data_end = tables + 4 * listing.entries.len() as u32;
    let has_constants = (listing.constants as usize) < artifact.code.len();
    let skew = if has_constants { listing.constants.wrapping_sub(data_end) % CONSTANT_ALIGNMENT } else { 0 };
    artifact.code = Packing { old: &artifact.code, listing, places, tables, constants: data_end + skew }.write();
    artifact.bodies = bodies;
    artifact.traps.iter_mut().zip(traps).for_each(|(trap, offset)| trap.offset = offset);
    artifact.calls.iter_mut().zip(returns).for_each(|(call, offset)| call.offset = offset);
    artifact.calls.iter_mut().filter_map(|call| call.handler.as_mut()).zip(handlers).for_each(|(old, new)| *old = new);
    artifact.relocations.iter_mut().zip(fields).for_each(|(field, offset)| field.offset = offset);
    artifact.traps.sort_by_key(|trap| trap.offset);
    artifact.calls.sort_by_key(|call| call.offset);
    artifact.relocations.sort_by_key(|field| field.offset);
    Some(())
}

impl Packing<'_> {
    fn write(&self) -> Vec<u8> {
        let constants = &self.old[self.listing.constants as usize..];
        let mut code = Vec::with_capacity(self.constants as usize + constants.len());
        for (&instruction, &place) in self.listing.instructions.iter().zip(&self.places) {
            while code.len() < place.start as usize {
                code.extend_from_slice(NOPS[(place.start as usize - code.len()).min(NOPS.len() - 1)]);
            }
            code.extend(std::iter::repeat_n(IDLE_PREFIX, place.prefixes.into()));
            self.write_instruction(instruction, place, &mut code);
            assert_eq!(code.len(), place.end() as usize);
        }
        code.resize(self.tables as usize, 0);
        for &(first, target) in &self.listing.entries {
            code.extend(self.places[target as usize].start.wrapping_sub(self.tables + 4 * first).to_le_bytes());
        }
        code.resize(self.constants as usize, 0);
        code.extend_from_slice(constants);
        code
    }

    fn write_instruction(
        &self,
        Instruction { start, encoding, target, condition }: Instruction,
        place: Place,
        code: &mut Vec<u8>,
    ) {
        let address = match target {
            Some(Target::Instruction(index)) => Some(self.places[index as usize].start),
            Some(Target::Table(first)) => Some(self.tables + 4 * first),
            Some(Target::Constant(offset)) => Some(self.constants + offset - self.listing.constants),
            Some(Target::Symbol) | None => None,
        };
        let (at, distance) = (code.len(), address.map(|address| address.wrapping_sub(place.end()) as i32));
        if let Some(distance) = distance.filter(|_| place.is_short_jump) {
            return code.extend([condition.map_or(0xeb, |condition| 0x70 + condition), distance as u8]);
        }
        match (target, condition) {
            (Some(Target::Instruction(_)), Some(condition)) => code.extend([0x0f, 0x80 + condition, 0, 0, 0, 0]),
            (Some(Target::Instruction(_)), None) => code.extend([0xe9, 0, 0, 0, 0]),
            _ => code.extend_from_slice(&self.old[start as usize..][..encoding.length.into()]),
        }
        if let Some(opcode) = encoding.narrowable_opcode {
            code[at + usize::from(opcode)] += 2;
            code.truncate(code.len() - usize::from(NARROWED_BYTES));
        }
        if let Some((field, distance)) = encoding.relative_field.zip(distance) {
            code[at + usize::from(field)..][..4].copy_from_slice(&distance.to_le_bytes());
        }
    }
}
