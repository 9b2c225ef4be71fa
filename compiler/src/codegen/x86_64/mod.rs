//! What the back end knows of x86-64.

mod pack;
mod quick;

use super::side_tables::{self, Names};
use super::spill::RegisterCounts;
use super::{Processor, internal};
use crate::artifact::{Artifact, Relocation, Symbol};
use crate::request::CompileError;
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::{CompiledCode, FinalizedMachReloc};

pub(super) static PROCESSOR: Processor = Processor {
    // A call preserves `rbx` and `r12` to `r15`.
    registers: RegisterCounts { integer: 12, vector: 15, callee_saved: 5 },
    loads_float_constants: true,
    truncates_to_unsigned: false,
    tears_stores: false,
    relocate,
    pack: Some(pack),
    quick: Some(quick::backend),
};

/// The linker takes each distance to count from the end of its field.
fn relocate(reloc: &FinalizedMachReloc, symbol: Symbol, artifact: &mut Artifact) -> Result<(), CompileError> {
    if !matches!(reloc.kind, Reloc::X86PCRel4 | Reloc::X86CallPCRel4) || reloc.addend != -4 {
        return Err(internal(reloc));
    }
    artifact.relocations.push(Relocation { offset: reloc.offset, symbol });
    Ok(())
}

fn pack(compiled: &CompiledCode, names: &Names, artifact: &mut Artifact) -> bool {
    pack::pack(artifact, &side_tables::switches(compiled), &side_tables::frequencies(compiled, names)).is_some()
}

/// Instructions are fetched in aligned blocks of 16 bytes, so a 32-bit field within one is seen as either old or new.
fn can_patch_while_running(field: usize) -> bool {
    field % 16 <= 12
}
