//! Reads an artifact's code and side tables out of what Cranelift emitted.

use super::{Processor, internal};
use crate::abi::TrapCode;
use crate::artifact::{Artifact, BodyStart, CallSite, PositionId, Symbol, TrapSite};
use crate::request::CompileError;
use cranelift_codegen::{CompiledCode, Final, FinalizedMachExceptionHandler, FinalizedRelocTarget, MachSrcLoc, ir};
use std::ops::Range;

/// The source location of a `br_table`, which stands for no position but tells where the jump table is.
pub(super) const SWITCH_MARK: u32 = u32::MAX - 1;

/// How often some instructions run.
#[derive(Clone, Copy, Default)]
pub(super) struct Frequency {
    pub runs: f32,
    /// How often a branch among them jumps, unless Cranelift has inverted it.
    pub jumps: f32,
}

/// What another source location stands for.
#[derive(Clone, Copy, Default)]
pub(super) struct Origin {
    pub position: Option<PositionId>,
    pub body: Option<PositionId>,
    pub frequency: Frequency,
}

/// What the numbers in the IR stand for.
#[derive(Default)]
pub(super) struct Names {
    /// In the order in which they were declared.
    pub symbols: Vec<Symbol>,
    /// By source location.
    pub origins: Vec<Origin>,
}

pub(super) fn frequencies(compiled: &CompiledCode, names: &Names) -> Vec<(Range<u32>, Frequency)> {
    let ranges = compiled.buffer.get_srclocs_sorted().iter();
    ranges.filter_map(|it| Some((it.start..it.end, names.origins.get(it.loc.bits() as usize)?.frequency))).collect()
}

pub(super) fn switches(compiled: &CompiledCode) -> Vec<Range<u32>> {
    let marked = compiled.buffer.get_srclocs_sorted().iter().filter(|range| range.loc.bits() == SWITCH_MARK);
    marked.map(|range| range.start..range.end).collect()
}

pub(super) fn to_cranelift(trap: TrapCode) -> ir::TrapCode {
    ir::TrapCode::unwrap_user(trap as u8)
}

fn from_cranelift(trap: ir::TrapCode) -> Option<TrapCode> {
    match trap {
        ir::TrapCode::INTEGER_OVERFLOW => Some(TrapCode::IntegerOverflow),
        ir::TrapCode::INTEGER_DIVISION_BY_ZERO => Some(TrapCode::IntegerDivisionByZero),
        ir::TrapCode::BAD_CONVERSION_TO_INTEGER => Some(TrapCode::BadConversionToInteger),
        user => TrapCode::from_u8(user.as_raw().get()),
    }
}

pub(super) fn read(
    processor: &Processor,
    compiled: &CompiledCode,
    names: &Names,
    artifact: &mut Artifact,
) -> Result<(), CompileError> {
    let buffer = &compiled.buffer;
    artifact.code = buffer.data().to_vec();
    for reloc in buffer.relocs() {
        let FinalizedRelocTarget::ExternalName(ir::ExternalName::User(name)) = &reloc.target else {
            // A library call stands in for an instruction that the processor lacks.
            return Err(CompileError::Unavailable);
        };
        (processor.relocate)(reloc, names.symbols[name.as_u32() as usize], artifact)?;
    }

    let ranges = buffer.get_srclocs_sorted();
    let body_of = |range: &MachSrcLoc<Final>| Some((range.start, names.origins.get(range.loc.bits() as usize)?.body));
    artifact.bodies = BodyStart::list(ranges.iter().filter_map(body_of));
    let position_at = |offset: u32| {
        let range = ranges.get(ranges.partition_point(|range| range.end <= offset))?;
        names.origins.get(range.loc.bits() as usize).filter(|_| range.start <= offset)?.position
    };
    for trap in buffer.traps() {
        let code = from_cranelift(trap.code).ok_or_else(|| internal(trap.code))?;
        artifact.traps.push(TrapSite { offset: trap.offset, code, position: position_at(trap.offset) });
    }
    artifact.traps.sort_by_key(|trap| trap.offset);

    let frame_bytes = buffer.frame_layout().ok_or_else(|| internal("no frame layout"))?.frame_to_fp_offset;
    for call in buffer.call_sites() {
        let handler = call.exception_handlers.iter().find_map(|handler| match *handler {
            FinalizedMachExceptionHandler::Default(offset) => Some(offset),
            _ => None,
        });
        let (offset, frame_bytes) = (call.ret_addr, call.frame_offset.unwrap_or(frame_bytes));
        artifact.calls.push(CallSite {
            offset,
            position: position_at(offset - 1),
            frame_bytes,
            handler,
            roots: Vec::new(),
        });
    }
    artifact.calls.sort_by_key(|call| call.offset);
    for (offset, _, map) in buffer.user_stack_maps() {
        let index = artifact
            .calls
            .binary_search_by_key(offset, |call| call.offset)
            .map_err(|_| internal("a stack map at no call"))?;
        artifact.calls[index].roots = map.entries().map(|(_, offset)| offset).collect();
    }
    Ok(())
}
