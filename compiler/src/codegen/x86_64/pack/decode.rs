//! As much of the x86-64 encoding as moving an instruction takes: its length, and any field that depends on its address.

/// How an instruction bears on the flow of control.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flow {
    Plain,
    /// The processor fuses it with a conditional jump that follows.
    Fusible,
    Conditional,
    Call,
    /// A jump or a return: nothing falls through it.
    Leave,
    Trap,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Encoding {
    pub length: u8,
    pub flow: Flow,
    /// Where it has a 32-bit distance from its own end.
    pub relative_field: Option<u8>,
    /// Where its opcode is, if it ends in a 32-bit immediate that would fit in a byte. That form's opcode is two more.
    pub narrowable_opcode: Option<u8>,
}

const MAX_LENGTH: usize = 15;

/// What follows an opcode: whether there is a ModRM byte, and the bytes of the immediate.
type Operands = (bool, usize);

/// `full` is the size of an immediate that is not a byte, and `extension` the middle field of the next byte.
fn one_byte_operands(opcode: u8, full: usize, is_wide: bool, extension: u8) -> Option<Operands> {
    Some(match opcode {
        0x00..=0x3f => {
            *[(true, 0), (true, 0), (true, 0), (true, 0), (false, 1), (false, full)].get(opcode as usize % 8)?
        }
        0x50..=0x5f | 0x90..=0x99 | 0xc3 | 0xc9 => (false, 0),
        0x63 | 0x84..=0x8b | 0x8d | 0xd0..=0xd3 | 0xfe | 0xff => (true, 0),
        0x6b | 0x80 | 0x83 | 0xc0 | 0xc1 | 0xc6 => (true, 1),
        0x69 | 0x81 | 0xc7 => (true, full),
        0xa8 | 0xb0..=0xb7 => (false, 1),
        0xb8..=0xbf if is_wide => (false, 8),
        0xa9 | 0xb8..=0xbf => (false, full),
        0xc2 => (false, 2),
        0xe8 | 0xe9 => (false, 4),
        0xf6 | 0xf7 if extension >= 2 => (true, 0),
        0xf6 => (true, 1),
        0xf7 => (true, full),
        _ => return None,
    })
}

/// For the maps that the escapes `0f`, `0f 38` and `0f 3a` select, or a VEX or EVEX prefix.
fn escaped_operands(map: u8, opcode: u8) -> Option<Operands> {
    Some(match (map, opcode) {
        (1, 0x0b | 0xc8..=0xcf) => (false, 0),
        (1, 0x80..=0x8f) => (false, 4),
        (1, 0x70..=0x73 | 0xa4 | 0xac | 0xba | 0xc2 | 0xc4..=0xc6) | (3, _) => (true, 1),
        (1, 0x10..=0x1f | 0x28..=0x2f | 0x40..=0x76 | 0x78..=0x7f | 0x90..=0x9f | 0xa3 | 0xa5 | 0xab)
        | (1, 0xad..=0xc7 | 0xd0..=0xfe)
        | (2, _) => (true, 0),
        _ => return None,
    })
}

fn flow(map: u8, opcode: u8, extension: u8) -> Flow {
    match (map, opcode, extension) {
        (0, 0xe8, _) | (0, 0xff, 2) => Flow::Call,
        (0, 0xc2 | 0xc3 | 0xe9, _) | (0, 0xff, 4) => Flow::Leave,
        (1, 0x80..=0x8f, _) => Flow::Conditional,
        (1, 0x0b, _) => Flow::Trap,
        (0, 0x00..=0x05 | 0x20..=0x2d | 0x38..=0x3d | 0x80..=0x85 | 0xa8 | 0xa9, _) | (0, 0xf6 | 0xf7, 0) => {
            Flow::Fusible
        }
        _ => Flow::Plain,
    }
}

/// The instruction that the bytes start with, if it is of a kind that Cranelift emits.
pub(super) fn decode(bytes: &[u8]) -> Option<Encoding> {
    let byte = |at: usize| bytes.get(at).copied();
    let mut at = bytes.iter().position(|prefix| !matches!(prefix, 0x66 | 0xf0 | 0xf2 | 0xf3))?;
    let is_wide = bytes[at] & 0xf8 == 0x48;
    let full = if bytes[..at].contains(&0x66) && !is_wide { 2 } else { 4 };
    at += usize::from(bytes[at] & 0xf0 == 0x40);
    let (map, escape_length) = match (byte(at)?, byte(at + 1)) {
        (0x0f, Some(0x38)) => (2, 2),
        (0x0f, Some(0x3a)) => (3, 2),
        (0x0f, _) => (1, 1),
        (0xc5, _) => (1, 2),
        (0xc4, second) => (second? & 0x1f, 3),
        (0x62, second) => (second? & 0x07, 4),
        _ => (0, 0),
    };
    let opcode_at = at + escape_length;
    let (opcode, next) = (byte(opcode_at)?, byte(opcode_at + 1).unwrap_or(0));
    let (mode, extension, base) = (next >> 6, next >> 3 & 7, next & 7);
    let (has_modrm, immediate) = if escape_length == 0 {
        one_byte_operands(opcode, full, is_wide, extension)
    } else {
        escaped_operands(map, opcode)
    }?;

    at = opcode_at + 1 + usize::from(has_modrm);
    let is_direct_branch = matches!((map, opcode), (0, 0xe8 | 0xe9) | (1, 0x80..=0x8f));
    let relative_field = (is_direct_branch || has_modrm && (mode, base) == (0, 5)).then_some(at as u8);
    if has_modrm && mode != 3 {
        let has_index = base == 4;
        let base = if has_index { byte(at)? & 7 } else { base };
        at += usize::from(has_index) + [if base == 5 { 4 } else { 0 }, 1, 4][usize::from(mode)];
    }
    let value = bytes.get(at..at + immediate).filter(|_| at + immediate <= MAX_LENGTH)?;
    let is_small = value.try_into().is_ok_and(|value| i8::try_from(i32::from_le_bytes(value)).is_ok());
    let narrowable_opcode = (is_small && matches!((map, opcode), (0, 0x69 | 0x81))).then_some(opcode_at as u8);
    Some(Encoding {
        length: (at + immediate) as u8,
        flow: flow(map, opcode, extension),
        relative_field,
        narrowable_opcode,
    })
}
