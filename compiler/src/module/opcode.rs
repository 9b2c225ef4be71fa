//! Sorts opcodes into the classes that the two loops over all of a module's operators tell apart.
//!
//! Those loops spend most of their time on mispredicted branches. With a class from a table, an operator takes one.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Unreachable,
    Nop,
    /// `block`, `loop` and `if`.
    Open,
    Else,
    End,
    Br,
    BrIf,
    BrTable,
    Return,
    Call,
    /// Indirect calls and tail calls.
    OtherCall,
    Drop,
    Select,
    LocalGet,
    /// `local.set` and `local.tee`.
    LocalSet,
    GlobalGet,
    GlobalSet,
    /// Loads and stores.
    Access,
    /// `memory.size` and `memory.grow`.
    MemorySize,
    I32Const,
    I64Const,
    F32Const,
    F64Const,
    Numeric,
    /// The prefix of the saturating truncations and the bulk operators.
    Prefix,
    Other,
}

pub(crate) const BLOCK: u8 = 0x02;
pub(crate) const LOOP: u8 = 0x03;
pub(crate) const IF: u8 = 0x04;
pub(crate) const CALL_INDIRECT: u8 = 0x11;
pub(crate) const RETURN_CALL: u8 = 0x12;
pub(crate) const LOCAL_SET: u8 = 0x21;
pub(crate) const MEMORY_GROW: u8 = 0x40;

/// The type of a block without parameters or results.
pub(crate) const EMPTY_BLOCK: u8 = 0x40;

static CLASSES: [Class; 256] = {
    let mut classes = [Class::Other; 256];
    let mut opcode = 0;
    while opcode < classes.len() {
        classes[opcode] = Class::find(opcode as u8);
        opcode += 1;
    }
    classes
};

impl Class {
    #[inline(always)]
    pub fn of(opcode: u8) -> Self {
        CLASSES[usize::from(opcode)]
    }

    const fn find(opcode: u8) -> Self {
        match opcode {
            0x00 => Self::Unreachable,
            0x01 => Self::Nop,
            BLOCK | LOOP | IF => Self::Open,
            0x05 => Self::Else,
            0x0b => Self::End,
            0x0c => Self::Br,
            0x0d => Self::BrIf,
            0x0e => Self::BrTable,
            0x0f => Self::Return,
            0x10 => Self::Call,
            0x11..=0x13 => Self::OtherCall,
            0x1a => Self::Drop,
            0x1b => Self::Select,
            0x20 => Self::LocalGet,
            0x21 | 0x22 => Self::LocalSet,
            0x23 => Self::GlobalGet,
            0x24 => Self::GlobalSet,
            0x28..=0x3e => Self::Access,
            0x3f | 0x40 => Self::MemorySize,
            0x41 => Self::I32Const,
            0x42 => Self::I64Const,
            0x43 => Self::F32Const,
            0x44 => Self::F64Const,
            0x45..=0xc4 => Self::Numeric,
            0xfc => Self::Prefix,
            _ => Self::Other,
        }
    }
}
