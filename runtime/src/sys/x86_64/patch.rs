//! The few instructions that the runtime writes itself, and the rule for changing code that may be running.

use super::RUST_RESERVE_BYTES;

/// Instructions are fetched in aligned blocks of 16 bytes, so a 32-bit field within one is seen as either old or new.
pub(crate) fn can_patch_while_running(field: usize) -> bool {
    field % 16 <= 12
}

/// The value of a relative field at `field` that leads to `target`. All code lies within 2 GiB.
pub(crate) fn displacement(field: usize, target: usize, addend: i32) -> i32 {
    (target.wrapping_sub(field) as i32).wrapping_add(addend)
}

/// A jump or call is relative to the end of its field.
pub(crate) const BRANCH_ADDEND: i32 = -4;

pub(crate) const VENEER_BYTES: usize = 32;

/// An instruction of one byte that stops the process.
pub(crate) const BREAKPOINT: u8 = 0xcc;

/// Code that checks for room on the stack and jumps to any address.
pub(crate) fn veneer(target: usize) -> Vec<u8> {
    let probe = [[0x85, 0x84, 0x24].as_slice(), &(-(RUST_RESERVE_BYTES as i32)).to_le_bytes()].concat();
    [probe.as_slice(), &[0xff, 0x25, 0, 0, 0, 0], &target.to_le_bytes()].concat()
}

/// A C function that returns `value`.
pub(crate) fn constant_function(value: u32) -> Vec<u8> {
    [[0xb8].as_slice(), &value.to_le_bytes(), &[0xc3]].concat()
}

pub(crate) const THUNK_BYTES: usize = 21;
/// The field of the jump with which a thunk starts. At first it leads to the next instruction.
pub(crate) const THUNK_JUMP_FIELD: usize = 1;

/// Code for `address` that stores `value` as a word at `offset` from its first argument, and jumps to `target`.
pub(crate) fn thunk(address: usize, offset: i32, value: i32, target: usize) -> Vec<u8> {
    let to_target = displacement(address + THUNK_BYTES - 4, target, BRANCH_ADDEND);
    let store = [[0x48, 0xc7, 0x87].as_slice(), &offset.to_le_bytes(), &value.to_le_bytes()].concat();
    [[0xe9, 0, 0, 0, 0].as_slice(), &store, &[0xe9], &to_target.to_le_bytes()].concat()
}
