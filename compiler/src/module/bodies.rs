//! Validation of function bodies, which is most of the time that a large module takes to load.
//!
//! Bodies are independent, so any number of threads can take batches of them from one counter. The caller supplies the
//! threads, since this crate starts none.

use super::plain_code::{Buffers, Declarations};
use super::traffic::{MAX_OPERAND_TRAFFIC, most_values_per_byte, validate_counting};
use super::{DecodeError, FuncIndex, Function, ModuleInfo};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use wasmparser::{
    BinaryReader, FuncToValidate, FuncValidatorAllocations, FunctionBody, ValidatorResources, WasmFeatures,
};

/// Bytes of code that pay for starting a thread: about a millisecond of work.
const BYTES_PER_THREAD: usize = 256 << 10;

/// Functions that a thread claims at a time: few enough to even out the load, enough to keep the counter cold.
const BATCH: u32 = 32;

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
    let plain = Declarations::new(info, features);
    let errors = Mutex::new(Vec::new());
    let work = || {
        let mut checker = Checker {
            bytes,
            info,
            resources,
            features,
            harmless_bytes,
            plain: plain.as_ref(),
            buffers: Buffers::default(),
            allocations: FuncValidatorAllocations::default(),
            changes_tables: false,
        };
        loop {
            let first = next.fetch_add(BATCH, Relaxed);
            if first >= end {
                changes_tables.fetch_or(checker.changes_tables, Relaxed);
                return;
            }
            if let Err(error) = (first..end.min(first + BATCH)).try_for_each(|index| checker.check(index)) {
                // Every earlier batch is claimed already, and its thread finishes it.
                next.store(end, Relaxed);
                errors.lock().unwrap_or_else(PoisonError::into_inner).push((first, error));
                return;
            }
        }
    };

    run_in_parallel("wager-validator", (info.code_section.len() / BYTES_PER_THREAD).max(1), &work);
    let errors = errors.into_inner().unwrap_or_else(PoisonError::into_inner);
    let first_error = errors.into_iter().min_by_key(|&(batch, _)| batch);
    first_error.map_or(Ok(Effects { changes_tables: changes_tables.into_inner() }), |(_, error)| Err(error))
}

/// One thread's share of the work.
struct Checker<'a> {
    bytes: &'a [u8],
    info: &'a ModuleInfo,
    resources: &'a ValidatorResources,
    features: WasmFeatures,
    /// A body up to this size cannot move too many values.
    harmless_bytes: u64,
    plain: Option<&'a Declarations<'a>>,
    buffers: Buffers,
    allocations: FuncValidatorAllocations,
    changes_tables: bool,
}

impl Checker<'_> {
    fn check(&mut self, index: u32) -> Result<(), DecodeError> {
        let Self { bytes, info, resources, features, .. } = *self;
        let func = FuncIndex::from_u32(index);
        let Function { ty, body, .. } = &info.funcs[func];
        let (onward, is_harmless) = (&bytes[body.start as usize..], body.len() as u64 <= self.harmless_bytes);
        if is_harmless && self.plain.is_some_and(|it| it.vouch_for(func, onward, body.len(), &mut self.buffers)) {
            return Ok(());
        }
        let body = FunctionBody::new(BinaryReader::new_features(&onward[..body.len()], body.start.into(), features));
        let mut validator = FuncToValidate { resources, index, ty: ty.as_u32(), features }
            .into_validator(std::mem::take(&mut self.allocations));
        let mut look_at = |offset: u64| self.changes_tables |= changes_a_table(&bytes[offset as usize..]);
        if is_harmless {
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
        self.allocations = validator.into_allocations();
        Ok(())
    }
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
