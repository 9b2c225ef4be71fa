//! The few instructions that the runtime writes itself, and the rule for changing code that may be running.
//!
//! They use only `x16` and `x17`, in which Cranelift keeps nothing across a call.

use crate::sys::RUST_RESERVE_BYTES;

const BRANCH: u32 = 0x1400_0000;
const BRANCH_DISTANCE: u32 = (1 << 26) - 1;

/// Arm lets one `b` or `bl` replace another while a thread runs it, which then sees either. Every field is such a one.
pub(crate) fn can_patch_while_running(field: usize) -> bool {
    field.is_multiple_of(4)
}

/// The branch `old`, made to lead from this address to `target`.
pub(in crate::sys) fn aim(old: u32, field: usize, target: usize) -> u32 {
    let distance = target.wrapping_sub(field) as isize;
    assert!(distance.unsigned_abs() < 128 << 20, "a branch cannot reach its target");
    old & !BRANCH_DISTANCE | (distance >> 2) as u32 & BRANCH_DISTANCE
}

/// A target this far away is reached through a veneer. With debug assertions that is soon, so that tests take both ways.
pub(in crate::sys) const REACH: Option<usize> = Some(if cfg!(debug_assertions) { 16 << 10 } else { 128 << 20 });

/// Eight bytes of code that jump to the address in the next eight: `ldr x16, .+8` and `br x16`.
pub(in crate::sys) const FAR_JUMP: [u8; 8] = 0xd61f_0200_5800_0050_u64.to_le_bytes();

/// Code made of this byte stops the process.
pub(in crate::sys) const BREAKPOINT: u8 = 0;

fn code(instructions: &[u32]) -> Vec<u8> {
    instructions.iter().flat_map(|instruction| instruction.to_le_bytes()).collect()
}

/// The probe's distance is this many times 4 KiB, less the offset.
pub(super) const PROBE_PAGES: usize = RUST_RESERVE_BYTES.div_ceil(4096);
pub(super) const PROBE_OFFSET: usize = PROBE_PAGES * 4096 - RUST_RESERVE_BYTES;

/// Code that faults unless the stack has room for Rust: `sub x16, sp, #pages, lsl #12` and `ldr wzr, [x16, #offset]`.
pub(in crate::sys) fn stack_probe() -> Vec<u8> {
    code(&[0xd140_03f0 | (PROBE_PAGES as u32) << 10, 0xb940_021f | (PROBE_OFFSET as u32 / 4) << 10])
}

/// `movz` and `movk`, which set the lower half of a register and clear the upper.
fn constant(register: u32, value: u32) -> [u32; 2] {
    [0x5280_0000 | (value & 0xffff) << 5 | register, 0x72a0_0000 | value >> 16 << 5 | register]
}

/// A C function that returns `value`.
#[cfg(target_os = "linux")]
pub(in crate::sys) fn constant_function(value: u16) -> Vec<u8> {
    const RETURN: u32 = 0xd65f_03c0;
    code(&[constant(0, value.into())[0], RETURN])
}

/// The fields of the jumps with which a thunk starts and ends.
pub(in crate::sys) const THUNK_FIELDS: [u32; 2] = [0, 24];

/// Code that jumps to its second instruction, stores `value` as a word at `offset` from its first argument, and jumps.
pub(in crate::sys) fn thunk(offset: i32, value: i32) -> Vec<u8> {
    /// `str x16, [x2, w17, sxtw]`
    const STORE: u32 = 0xf831_c850;
    let ([a, b], [c, d]) = (constant(16, value as u32), constant(17, offset as u32));
    code(&[BRANCH | 1, a, b, c, d, STORE, BRANCH])
}

#[cfg(test)]
mod tests {
    use super::aim;

    #[test]
    fn a_call_reaches_128_mib_either_way() {
        let (call, here, reach) = (0x9400_0007, 1 << 30, (128 << 20) - 4);
        assert_eq!([here + reach, here - reach].map(|target| aim(call, here, target)), [0x95ff_ffff, 0x9600_0001]);
    }
}
