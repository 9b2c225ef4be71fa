//! Validation of function bodies, which is most of the time that a large module takes to load.
//!
//! Bodies are independent, so any number of threads can take batches of them from one counter. The caller supplies the
//! threads, since this crate starts none.

use super::traffic::{MAX_OPERAND_TRAFFIC, most_values_per_byte, validate_counting};
use super::{DecodeError, FuncIndex, ModuleInfo};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use wasmparser::{
    BinaryReader, FuncToValidate, FuncValidatorAllocations, FunctionBody, ValidatorResources, WasmFeatures,
};

/// Bytes of code that pay for starting a thread: about a millisecond of work.
const BYTES_PER_THREAD: usize = 128 << 10;

/// Functions that a thread claims at a time: few enough to even out the load, enough to keep the counter cold.
const BATCH: u32 = 16;

/// Calls `work` on at least one and at most `most_threads` threads at once, and returns when every call has. `name`
/// is for any thread that it starts.
pub type RunInParallel = fn(name: &str, most_threads: usize, work: &(dyn Fn() + Sync));

/// What validation learns of all the bodies.
pub(super) struct Effects {
    pub changes_tables: bool,
}

/// Validates every body. Of several errors, the first in the module is reported, however many threads ran.
pub(super) fn validate(
    bytes: &[u8],
    info: &ModuleInfo,
    resources: &ValidatorResources,
    features: WasmFeatures,
    run_in_parallel: RunInParallel,
) -> Result<Effects, DecodeError> {
    let changes_tables = AtomicBool::new(false);
    let end = info.funcs.len() as u32;
    let next = AtomicU32::new(info.imported.funcs);
    let harmless_bytes = MAX_OPERAND_TRAFFIC / most_values_per_byte(info);
    let errors = Mutex::new(Vec::new());
    let work = || {
        let mut allocations = FuncValidatorAllocations::default();
        loop {
            let first = next.fetch_add(BATCH, Relaxed);
            if first >= end {
                return;
            }
            match validate_batch(
                bytes,
                info,
                resources,
                features,
                first..end.min(first + BATCH),
                harmless_bytes,
                allocations,
            ) {
                Ok((reused, found)) => {
                    allocations = reused;
                    if found {
                        changes_tables.store(true, Relaxed);
                    }
                }
                Err(error) => {
                    // Every earlier batch is claimed already, and its thread finishes it.
                    next.store(end, Relaxed);
                    errors.lock().unwrap_or_else(PoisonError::into_inner).push((first, error));
                    return;
                }
            }
        }
    };

    run_in_parallel("wager-validator", (info.code_section.len() / BYTES_PER_THREAD).max(1), &work);
    let errors = errors.into_inner().unwrap_or_else(PoisonError::into_inner);
    let first_error = errors.into_iter().min_by_key(|&(batch, _)| batch);
    first_error.map_or(Ok(Effects { changes_tables: changes_tables.into_inner() }), |(_, error)| Err(error))
}

fn validate_batch(
    bytes: &[u8],
    info: &ModuleInfo,
    resources: &ValidatorResources,
    features: WasmFeatures,
    funcs: Range<u32>,
    harmless_bytes: u64,
    mut allocations: FuncValidatorAllocations,
) -> Result<(FuncValidatorAllocations, bool), DecodeError> {
    let mut changes_tables = false;
    for index in funcs {
        let func = &info.funcs[FuncIndex::from_u32(index)];
        let body = &bytes[func.body.start as usize..func.body.end as usize];
        let body = FunctionBody::new(BinaryReader::new_features(body, func.body.start.into(), features));
        let mut validator =
            FuncToValidate { resources, index, ty: func.ty.as_u32(), features }.into_validator(allocations);
        let mut look_at = |offset: u64| changes_tables |= changes_a_table(&bytes[offset as usize..]);
        if func.body.len() as u64 <= harmless_bytes {
            let mut reader = body.get_binary_reader();
            validator.read_locals(&mut reader)?;
            while !reader.eof() {
                look_at(reader.original_position());
                reader.visit_operator(&mut validator.visitor(reader.original_position()))??;
            }
            reader.finish_expression(&validator.visitor(reader.original_position()))?;
        } else {
            validate_counting(info, &mut validator, &body, look_at)?;
        }
        allocations = validator.into_allocations();
    }
    Ok((allocations, changes_tables))
}

/// Whether the operator that these bytes start with is `table.set`, `table.init`, `table.copy`, `table.grow` or
/// `table.fill`. The number after a prefix may be padded, which leaves its low bits in its first byte.
#[inline(always)]
fn changes_a_table(operator: &[u8]) -> bool {
    match *operator {
        [0x26, ..] => true,
        [0xfc, number, ..] => matches!(number & 0x7f, 12 | 14 | 15 | 17),
        _ => false,
    }
}
