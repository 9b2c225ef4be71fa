//! What the back end knows of aarch64.

use super::spill::RegisterCounts;
use super::{Processor, internal};
use crate::artifact::{Artifact, Relocation, Symbol};
use crate::request::CompileError;
use cranelift_codegen::FinalizedMachReloc;
use cranelift_codegen::binemit::Reloc;

pub(super) static PROCESSOR: Processor = Processor {
    // Cranelift allocates `x0` to `x15`, and `x19` to `x28`, which a call preserves. Addresses take more temporaries
    // than on x86-64.
    registers: RegisterCounts { integer: 22, vector: 30, callee_saved: 10 },
    loads_float_constants: false,
    truncates_to_unsigned: true,
    // The architecture lets an unaligned store be done byte by byte.
    tears_stores: true,
    relocate,
    pack: None,
    quick: None,
};

/// A call is left to the linker, and so only branches are.
fn relocate(reloc: &FinalizedMachReloc, symbol: Symbol, artifact: &mut Artifact) -> Result<(), CompileError> {
    match (reloc.kind, symbol, reloc.addend) {
        (Reloc::Arm64Call, _, 0) => artifact.relocations.push(Relocation { offset: reloc.offset, symbol }),
        (Reloc::Aarch64AdrPrelPgHi21, Symbol::Start, 0) => {
            let pair = &mut artifact.code[reloc.offset as usize..][..8];
            let instructions = address_of_start(u32::from(pair[0] % 32), reloc.offset)
                .ok_or(CompileError::OverBudget("machine code"))?;
            pair.copy_from_slice(instructions.map(u32::to_le_bytes).as_flattened());
        }
        // The second of that pair.
        (Reloc::Aarch64AddAbsLo12Nc, Symbol::Start, 0) => {}
        _ => return Err(internal(reloc)),
    }
    Ok(())
}

/// An `adr` and a `sub` for this offset, which put the unit's start in a register. Cranelift's `adrp` and `add` would
/// depend on where in a page the unit is placed.
fn address_of_start(register: u32, offset: u32) -> Option<[u32; 2]> {
    let (pages, back) = (offset >> 12, (offset & 0xfff).wrapping_neg());
    let adr = 0x1000_0000 | (back >> 2 & 0x7_ffff) << 5 | register;
    (pages <= 0xfff).then_some([adr, 0xd140_0000 | pages << 10 | register << 5 | register])
}

#[cfg(test)]
mod tests {
    use super::address_of_start;

    #[test]
    fn the_start_is_reached_from_any_offset_below_16_mib() {
        // `adr x3, .` and `sub x3, x3, #0, lsl #12`
        assert_eq!(address_of_start(3, 0), Some([0x1000_0003, 0xd140_0063]));
        // `adr x19, .-0xffc` and `sub x19, x19, #0xfff, lsl #12`
        assert_eq!(address_of_start(19, 0xff_fffc), Some([0x10ff_8033, 0xd17f_fe73]));
        assert_eq!(address_of_start(0, 0x100_0000), None);
    }
}
