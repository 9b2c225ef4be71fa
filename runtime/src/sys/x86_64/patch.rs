//! The few instructions that the runtime writes itself, and the rule for changing code that may be running.

use crate::sys::RUST_RESERVE_BYTES;

/// Instructions are fetched in aligned blocks of 16 bytes, so a 32-bit field within one is seen as either old or new.
pub(crate) fn can_patch_while_running(field: usize) -> bool {
    field % 16 <= 12
}

/// The value that makes the field at this address lead to `target`. It counts from the field's end.
pub(in crate::sys) fn aim(_old: u32, field: usize, target: usize) -> u32 {
    target.wrapping_sub(field + size_of::<u32>()) as u32
}

/// All code lies within 2 GiB, so no block needs a veneer.
pub(in crate::sys) const REACH: Option<usize> = None;

/// Eight bytes of code that jump to the address in the next eight.
pub(in crate::sys) const FAR_JUMP: [u8; 8] = [0xff, 0x25, 2, 0, 0, 0, BREAKPOINT, BREAKPOINT];

/// Code made of this byte stops the process.
pub(in crate::sys) const BREAKPOINT: u8 = 0xcc;

/// Code that faults unless the stack has room for Rust.
pub(in crate::sys) fn stack_probe() -> Vec<u8> {
    [[0x85, 0x84, 0x24].as_slice(), &(-(RUST_RESERVE_BYTES as i32)).to_le_bytes()].concat()
}

/// A C function that returns `value`.
#[cfg(target_os = "linux")]
pub(in crate::sys) fn constant_function(value: u16) -> Vec<u8> {
    [[0xb8].as_slice(), &u32::from(value).to_le_bytes(), &[0xc3]].concat()
}

/// The fields of the jumps with which a thunk starts and ends.
pub(in crate::sys) const THUNK_FIELDS: [u32; 2] = [1, 17];

/// Code that jumps to its second instruction, stores `value` as a word at `offset` from its first argument, and jumps.
pub(in crate::sys) fn thunk(offset: i32, value: i32) -> Vec<u8> {
    const JUMP: &[u8] = &[0xe9, 0, 0, 0, 0];
    [JUMP, &[0x48, 0xc7, 0x87], &offset.to_le_bytes(), &value.to_le_bytes(), JUMP].concat()
}
