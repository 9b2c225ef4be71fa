//! Encodes the few dozen instructions that quick code is made of.

/// An integer register or a vector register, as the instruction says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Reg(pub u8);

pub(super) const RAX: Reg = Reg(0);
pub(super) const RCX: Reg = Reg(1);
pub(super) const RDX: Reg = Reg(2);
pub(super) const RSI: Reg = Reg(6);
pub(super) const RDI: Reg = Reg(7);
pub(super) const R8: Reg = Reg(8);
pub(super) const R9: Reg = Reg(9);
pub(super) const R10: Reg = Reg(10);
pub(super) const R11: Reg = Reg(11);

/// A register or a place in memory. No base is `rsp`, `rbp`, `r12` or `r13`, which have encodings of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rm {
    Reg(Reg),
    At(Reg, i32),
    /// The base, plus the index shifted left, plus the displacement.
    Indexed(Reg, Reg, u8, i32),
}

impl From<Reg> for Rm {
    fn from(reg: Reg) -> Self {
        Self::Reg(reg)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Width {
    W32,
    W64,
}

/// A mandatory prefix or zero, whether 0x0f follows it, and the last byte.
#[derive(Clone, Copy)]
pub(super) struct Opcode(u8, bool, u8);

impl Opcode {
    pub const fn plain(byte: u8) -> Self {
        Self(0, false, byte)
    }

    pub const fn escaped(byte: u8) -> Self {
        Self(0, true, byte)
    }

    pub const fn prefixed(self, prefix: u8) -> Self {
        Self(prefix, self.1, self.2)
    }
}

pub(super) const LOAD: Opcode = Opcode::plain(0x8b);
pub(super) const STORE: Opcode = Opcode::plain(0x89);
pub(super) const LEA: Opcode = Opcode::plain(0x8d);
pub(super) const TEST: Opcode = Opcode::plain(0x85);
pub(super) const MOVSXD: Opcode = Opcode::plain(0x63);
pub(super) const MOVAPS: Opcode = Opcode::escaped(0x28);
pub(super) const MOVUPS_STORE: Opcode = Opcode::escaped(0x11);
pub(super) const XORPS: Opcode = Opcode::escaped(0x57);
/// `movd` or `movq`, into a vector register and out of one.
pub(super) const TO_VECTOR: Opcode = Opcode::escaped(0x6e).prefixed(0x66);
pub(super) const FROM_VECTOR: Opcode = Opcode::escaped(0x7e).prefixed(0x66);

/// The operations that share their encodings, by their number there.
#[derive(Clone, Copy)]
pub(super) enum Alu {
    Add = 0,
    Or = 1,
    And = 4,
    Sub = 5,
    Xor = 6,
    Cmp = 7,
}

/// A condition on the flags, by its number in `jcc`, `setcc` and `cmovcc`.
#[derive(Clone, Copy)]
pub(super) struct Cc(u8);

impl Cc {
    pub const OVERFLOW: Self = Self(0);
    pub const BELOW: Self = Self(2);
    pub const NOT_BELOW: Self = Self(3);
    pub const EQUAL: Self = Self(4);
    pub const NOT_EQUAL: Self = Self(5);
    pub const NOT_ABOVE: Self = Self(6);
    pub const ABOVE: Self = Self(7);
    pub const SIGN: Self = Self(8);
    pub const LESS: Self = Self(12);
    pub const NOT_LESS: Self = Self(13);
    pub const NOT_GREATER: Self = Self(14);
    pub const GREATER: Self = Self(15);

    pub fn inverted_if(self, is_inverted: bool) -> Self {
        Self(self.0 ^ u8::from(is_inverted))
    }

    pub fn cmov(self) -> Opcode {
        Opcode::escaped(0x40 + self.0)
    }

    pub fn set(self) -> Opcode {
        Opcode::escaped(0x90 + self.0)
    }
}

/// The offset just past a 32-bit distance that has yet to be filled in.
#[derive(Clone, Copy)]
#[must_use]
pub(super) struct Field(u32);

/// The bytes of one instruction, the first in the low bits. Gathering them in a register spares a check for each.
#[derive(Clone, Copy, Default)]
struct Bytes {
    bits: u128,
    len: u32,
}

impl Bytes {
    #[inline(always)]
    fn and(self, bits: u64, len: u32) -> Self {
        Self { bits: self.bits | u128::from(bits) << (8 * self.len), len: self.len + len }
    }

    #[inline(always)]
    fn and_byte_if(self, byte: u8, is_present: bool) -> Self {
        if is_present { self.and(byte.into(), 1) } else { self }
    }
}

#[derive(Default)]
pub(super) struct Assembler {
    pub code: Vec<u8>,
}

impl Assembler {
    #[inline]
    pub fn offset(&self) -> u32 {
        self.code.len() as u32
    }

    #[inline(always)]
    fn put(&mut self, Bytes { bits, len }: Bytes) {
        let end = self.code.len() + len as usize;
        self.code.extend_from_slice(&bits.to_le_bytes());
        self.code.truncate(end);
    }

    pub fn byte(&mut self, byte: u8) {
        self.code.push(byte);
    }

    pub fn word(&mut self, word: u32) {
        self.code.extend_from_slice(&word.to_le_bytes());
    }

    /// Of the byte registers, only those of `rax` and `rcx` may be named.
    #[inline]
    pub fn op(&mut self, Opcode(prefix, is_escaped, opcode): Opcode, width: Width, reg: Reg, rm: impl Into<Rm>) {
        let (base, index, displacement) = match rm.into() {
            Rm::Reg(base) => (base, None, None),
            Rm::At(base, displacement) => (base, None, Some(displacement)),
            Rm::Indexed(base, index, shift, displacement) => (base, Some((index, shift)), Some(displacement)),
        };
        let (mode, displacement) = match displacement {
            None => (3, (0, 0)),
            Some(0) => (0, (0, 0)),
            Some(short @ -128..=127) => (1, (u64::from(short as u8), 1)),
            Some(long) => (2, (u64::from(long as u32), 4)),
        };
        let high_index = index.map_or(0, |(index, _)| index.0 >> 3);
        let rex = u8::from(width == Width::W64) << 3 | reg.0 >> 3 << 2 | high_index << 1 | base.0 >> 3;
        let scaled = index.map_or(0, |(index, shift)| shift << 6 | (index.0 & 7) << 3 | base.0 & 7);
        let mod_rm = mode << 6 | (reg.0 & 7) << 3 | if index.is_some() { 4 } else { base.0 & 7 };
        let start = Bytes::default().and_byte_if(prefix, prefix != 0).and_byte_if(0x40 | rex, rex != 0);
        let whole = start.and_byte_if(0x0f, is_escaped).and(u16::from_le_bytes([opcode, mod_rm]).into(), 2);
        self.put(whole.and_byte_if(scaled, index.is_some()).and(displacement.0, displacement.1));
    }

    /// An instruction whose operation has its number where others name a register.
    #[inline]
    pub fn grouped(&mut self, opcode: Opcode, number: u8, width: Width, rm: impl Into<Rm>) {
        self.op(opcode, width, Reg(number), rm);
    }

    pub fn alu(&mut self, op: Alu, width: Width, reg: Reg, rm: impl Into<Rm>) {
        self.op(Opcode::plain(8 * op as u8 + 3), width, reg, rm);
    }

    pub fn alu_immediate(&mut self, op: Alu, width: Width, rm: impl Into<Rm>, value: i32) {
        let short = i8::try_from(value);
        self.grouped(Opcode::plain(if short.is_ok() { 0x83 } else { 0x81 }), op as u8, width, rm);
        if short.is_ok() { self.byte(value as u8) } else { self.word(value as u32) }
    }

    pub fn increment(&mut self, rm: Rm) {
        self.grouped(Opcode::plain(0xff), 0, Width::W32, rm);
    }

    /// Leaves the flags alone.
    pub fn constant(&mut self, reg: Reg, bits: u64) {
        let is_wide = bits >> 32 != 0;
        let rex = u8::from(is_wide) << 3 | reg.0 >> 3;
        let start = Bytes::default().and_byte_if(0x40 | rex, rex != 0).and((0xb8 + (reg.0 & 7)).into(), 1);
        self.put(start.and(bits, if is_wide { 8 } else { 4 }));
    }

    pub fn store_immediate(&mut self, width: Width, rm: Rm, value: i32) {
        self.grouped(Opcode::plain(0xc7), 0, width, rm);
        self.word(value as u32);
    }

    pub fn jump_to(&mut self, rm: impl Into<Rm>) {
        self.grouped(Opcode::plain(0xff), 4, Width::W32, rm);
    }

    pub fn jump(&mut self) -> Field {
        self.put(Bytes::default().and(0xe9, 5));
        Field(self.offset())
    }

    pub fn jump_if(&mut self, Cc(cc): Cc) -> Field {
        self.put(Bytes::default().and(u16::from_le_bytes([0x0f, 0x80 + cc]).into(), 6));
        Field(self.offset())
    }

    /// Skips what `body` emits, which must be short, if the condition holds.
    pub fn skip_if<T>(&mut self, Cc(cc): Cc, body: impl FnOnce(&mut Self) -> T) -> T {
        self.code.extend([0x70 + cc, 0]);
        let start = self.code.len();
        let result = body(self);
        self.code[start - 1] = (self.code.len() - start) as u8;
        result
    }

    /// `lea`, of an address in the code.
    pub fn address(&mut self, reg: Reg) -> Field {
        self.code.extend([0x48 | reg.0 >> 3 << 2, 0x8d, (reg.0 & 7) << 3 | 5, 0, 0, 0, 0]);
        Field(self.offset())
    }

    /// A distance on its own, which like any other counts from its end.
    pub fn distance(&mut self) -> Field {
        self.word(0);
        Field(self.offset())
    }

    pub fn aim(&mut self, Field(end): Field, target: u32) {
        self.code[end as usize - 4..end as usize].copy_from_slice(&target.wrapping_sub(end).to_le_bytes());
    }

    pub fn aim_here(&mut self, field: Field) {
        self.aim(field, self.offset());
    }
}
