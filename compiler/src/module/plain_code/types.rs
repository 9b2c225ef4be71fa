//! A stack of types in one word, and what each operator on numbers does to it.

use crate::module::Kind;

/// The types of a block's operands, three bits each, with the top in the lowest bits. No type is zero.
pub(super) type Types = u64;

pub(super) const NONE: Types = 0;
pub(super) const I32: Types = 1;
pub(super) const I64: Types = 2;
pub(super) const F32: Types = 3;
pub(super) const F64: Types = 4;
pub(super) const TYPE_BITS: u32 = 3;
pub(super) const TOP: Types = (1 << TYPE_BITS) - 1;

/// One more fits, and no operator adds more than one. So none is lost before the excess shows.
pub(super) const MAX_OPERANDS: u32 = 20;

/// What an operator does to the operands.
#[derive(Clone, Copy)]
pub(super) struct Effect {
    takes: Types,
    taken_bits: u8,
    pub gives: u8,
    given_bits: u8,
    /// For an access to memory: the highest alignment.
    pub align: u8,
}

impl Effect {
    pub const fn new(operands: &[Types], result: Types) -> Self {
        let (mut takes, mut index) = (0, 0);
        while index < operands.len() {
            takes = takes << TYPE_BITS | operands[index];
            index += 1;
        }
        let taken_bits = (operands.len() as u32 * TYPE_BITS) as u8;
        Self { takes, taken_bits, gives: result as u8, given_bits: bits_of(result) as u8, align: 0 }
    }

    const fn access(operands: &[Types], result: Types, align: u8) -> Self {
        Self { align, ..Self::new(operands, result) }
    }

    #[inline(always)]
    pub fn apply(&self, stack: Types) -> Option<Types> {
        let rest = stack >> self.taken_bits;
        (rest << self.taken_bits | self.takes == stack).then_some(rest << self.given_bits | Types::from(self.gives))
    }
}

#[inline(always)]
pub(super) const fn bits_of(ty: Types) -> u32 {
    if ty == NONE { 0 } else { TYPE_BITS }
}

#[inline(always)]
pub(super) fn push(stack: Types, ty: Types) -> Types {
    stack << TYPE_BITS | ty
}

#[inline(always)]
pub(super) fn pop(stack: Types, ty: Types) -> Option<Types> {
    (stack & TOP == ty).then_some(stack >> TYPE_BITS)
}

/// Whether the operands suit a branch that carries this type, or nothing.
#[inline(always)]
pub(super) fn carries(stack: Types, ty: Types) -> Option<()> {
    (stack & ((1 << bits_of(ty)) - 1) == ty).then_some(())
}

/// Of the loads, stores and numeric operators, by opcode.
pub(super) static EFFECTS: [Effect; 256] = {
    let mut effects = [Effect::new(&[], NONE); 256];
    let mut opcode = 0;
    while opcode < 256 {
        effects[opcode] = effect_of(opcode as u8);
        opcode += 1;
    }
    effects
};

pub(super) const fn effect_of(opcode: u8) -> Effect {
    match opcode {
        0x28 => Effect::access(&[I32], I32, 2),
        0x29 => Effect::access(&[I32], I64, 3),
        0x2a => Effect::access(&[I32], F32, 2),
        0x2b => Effect::access(&[I32], F64, 3),
        0x2c..=0x2f => Effect::access(&[I32], I32, (opcode - 0x2c) / 2),
        0x30..=0x35 => Effect::access(&[I32], I64, (opcode - 0x30) / 2),
        0x36 => Effect::access(&[I32, I32], NONE, 2),
        0x37 => Effect::access(&[I32, I64], NONE, 3),
        0x38 => Effect::access(&[I32, F32], NONE, 2),
        0x39 => Effect::access(&[I32, F64], NONE, 3),
        0x3a..=0x3b => Effect::access(&[I32, I32], NONE, opcode - 0x3a),
        0x3c..=0x3e => Effect::access(&[I32, I64], NONE, opcode - 0x3c),
        0x45 | 0x67..=0x69 | 0xc0 | 0xc1 => Effect::new(&[I32], I32),
        0x46..=0x4f | 0x6a..=0x78 => Effect::new(&[I32, I32], I32),
        0x50 | 0xa7 => Effect::new(&[I64], I32),
        0x51..=0x5a => Effect::new(&[I64, I64], I32),
        0x5b..=0x60 => Effect::new(&[F32, F32], I32),
        0x61..=0x66 => Effect::new(&[F64, F64], I32),
        0x79..=0x7b | 0xc2..=0xc4 => Effect::new(&[I64], I64),
        0x7c..=0x8a => Effect::new(&[I64, I64], I64),
        0x8b..=0x91 => Effect::new(&[F32], F32),
        0x92..=0x98 => Effect::new(&[F32, F32], F32),
        0x99..=0x9f => Effect::new(&[F64], F64),
        0xa0..=0xa6 => Effect::new(&[F64, F64], F64),
        0xa8 | 0xa9 | 0xbc => Effect::new(&[F32], I32),
        0xaa | 0xab => Effect::new(&[F64], I32),
        0xac | 0xad => Effect::new(&[I32], I64),
        0xae | 0xaf => Effect::new(&[F32], I64),
        0xb0 | 0xb1 | 0xbd => Effect::new(&[F64], I64),
        0xb2 | 0xb3 | 0xbe => Effect::new(&[I32], F32),
        0xb4 | 0xb5 => Effect::new(&[I64], F32),
        0xb6 => Effect::new(&[F64], F32),
        0xb7 | 0xb8 => Effect::new(&[I32], F64),
        0xb9 | 0xba | 0xbf => Effect::new(&[I64], F64),
        0xbb => Effect::new(&[F32], F64),
        _ => Effect::new(&[], NONE),
    }
}

pub(super) fn type_of(kind: Kind) -> Option<Types> {
    match kind {
        Kind::I32 => Some(I32),
        Kind::I64 => Some(I64),
        Kind::F32 => Some(F32),
        Kind::F64 => Some(F64),
        Kind::V128 | Kind::Func | Kind::Gc => None,
    }
}

#[inline(always)]
pub(super) fn type_with_code(code: u8) -> Option<Types> {
    (0x7c..=0x7f).contains(&code).then(|| Types::from(0x80 - code))
}
