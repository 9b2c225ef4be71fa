//! Cranelift's output taken apart: instructions that name their targets, jump tables, and constants.

use super::decode::{Encoding, Flow, decode};
use crate::artifact::Relocation;
use std::ops::Range;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Target {
    /// By its index.
    Instruction(u32),
    /// By its first entry.
    Table(u32),
    /// By its offset in the old code.
    Constant(u32),
    /// The linker fills it in.
    Symbol,
}

#[derive(Clone, Copy)]
pub(super) struct Instruction {
    /// In the old code.
    pub start: u32,
    pub encoding: Encoding,
    pub target: Option<Target>,
    /// The condition code of a branch.
    pub condition: Option<u8>,
}

impl Instruction {
    /// A jump that the old code need not have had.
    pub fn jump(condition: Option<u8>, target: u32) -> Self {
        let (length, flow) = if condition.is_some() { (6, Flow::Conditional) } else { (5, Flow::Leave) };
        let encoding = Encoding { length, flow, relative_field: Some(length - 4), narrowable_opcode: None };
        Self { start: 0, encoding, target: Some(Target::Instruction(target)), condition }
    }
}

pub(super) struct Listing {
    pub instructions: Vec<Instruction>,
    /// Of all tables: the index of the table's first entry, and that of the instruction to jump to.
    pub entries: Vec<(u32, u32)>,
    /// Where the constants start in the old code. They run to its end.
    pub constants: u32,
    /// For each byte of the old code, the instruction that starts there.
    indices: Vec<u32>,
}

const NO_INSTRUCTION: u32 = u32::MAX;

fn distance(code: &[u8], field: u32) -> Option<i32> {
    Some(i32::from_le_bytes(*code.get(field as usize..)?.first_chunk()?))
}

impl Listing {
    /// Each of `switches` ends with a jump and its table. They ascend, as do the relocations.
    /// Gives nothing unless every byte is accounted for, and every jump leads to the start of an instruction.
    pub fn read(code: &[u8], relocations: &[Relocation], switches: &[Range<u32>]) -> Option<Self> {
        let (instructions, indices) = (Vec::with_capacity(code.len() / 4), vec![NO_INSTRUCTION; code.len()]);
        let mut this = Self { instructions, entries: Vec::new(), constants: code.len() as u32, indices };
        let (mut relocations, mut switches) = (relocations.iter().peekable(), switches.iter().peekable());
        // Jumps hold old offsets in place of indices, until all instructions are known.
        let (mut start, mut last_address) = (0, None);
        while start < this.constants {
            let encoding = decode(&code[start as usize..this.constants as usize])?;
            let mut end = start + u32::from(encoding.length);
            let target = encoding.relative_field.map(|field| start + u32::from(field));
            let target = match target {
                Some(field) if relocations.next_if(|it| it.offset == field).is_some() => Some(Target::Symbol),
                Some(field) => {
                    let offset = end.checked_add_signed(distance(code, field)?)?;
                    Some(if matches!(encoding.flow, Flow::Conditional | Flow::Leave) {
                        Target::Instruction(offset)
                    } else if switches.peek().is_some_and(|it| it.contains(&start) && it.contains(&offset)) {
                        last_address = Some(offset);
                        Target::Table(this.entries.len() as u32)
                    } else {
                        this.constants = this.constants.min(Some(offset).filter(|&offset| offset >= end)?);
                        Target::Constant(offset)
                    })
                }
                None => None,
            };
            this.indices[start as usize] = this.instructions.len() as u32;
            // The opcode's last byte comes right before the distance.
            let condition = (encoding.flow == Flow::Conditional).then(|| code[end as usize - 5] & 0x0f);
            this.instructions.push(Instruction { start, encoding, target, condition });
            if last_address.take_if(|table| *table == end).is_some() {
                end = this.read_table(code, end..switches.next()?.end)?;
            }
            let is_padding = || code[end as usize..this.constants as usize].iter().all(|&byte| byte == 0);
            let is_last = matches!(encoding.flow, Flow::Leave | Flow::Trap) && end <= this.constants && is_padding();
            start = if is_last { this.constants } else { end };
        }
        (relocations.next().is_none() && last_address.is_none()).then_some(())?;
        this.resolve_jumps().map(|()| this)
    }

    fn read_table(&mut self, code: &[u8], table: Range<u32>) -> Option<u32> {
        let first = self.entries.len() as u32;
        for field in table.clone().step_by(4) {
            self.entries.push((first, table.start.checked_add_signed(distance(code, field)?)?));
        }
        table.len().is_multiple_of(4).then_some(table.end)
    }

    fn jump_targets<'a>(
        instructions: &'a mut [Instruction],
        entries: &'a mut [(u32, u32)],
    ) -> impl Iterator<Item = &'a mut u32> {
        let in_code = instructions.iter_mut().filter_map(|instruction| match &mut instruction.target {
            Some(Target::Instruction(offset)) => Some(offset),
            _ => None,
        });
        in_code.chain(entries.iter_mut().map(|(_, offset)| offset))
    }

    fn resolve_jumps(&mut self) -> Option<()> {
        for offset in Self::jump_targets(&mut self.instructions, &mut self.entries) {
            *offset = self.indices.get(*offset as usize).copied().filter(|&index| index != NO_INSTRUCTION)?;
        }
        Some(())
    }

    /// `moved` has the new index for each old one. The new instructions still name their targets by the old.
    pub fn rearrange(&mut self, instructions: Vec<Instruction>, moved: &[u32]) {
        self.instructions = instructions;
        let starts = self.indices.iter_mut().filter(|index| **index != NO_INSTRUCTION);
        for index in Self::jump_targets(&mut self.instructions, &mut self.entries).chain(starts) {
            *index = moved[*index as usize];
        }
    }

    pub fn starting_at(&self, offset: u32) -> Option<usize> {
        self.indices.get(offset as usize).filter(|&&index| index != NO_INSTRUCTION).map(|&index| index as usize)
    }

    pub fn ending_at(&self, offset: u32) -> Option<usize> {
        let index = (0..offset).rev().find_map(|start| self.starting_at(start))?;
        let Instruction { start, encoding, .. } = self.instructions[index];
        (start + u32::from(encoding.length) == offset).then_some(index)
    }
}
