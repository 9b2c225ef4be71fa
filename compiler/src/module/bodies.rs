//! Validation of function bodies, which is most of the time that a large module takes to load.
//!
//! Bodies are independent, so any number of threads can take batches of them from one counter, and one that is needed
//! early can be checked out of turn. The caller supplies the threads, since this crate starts none.

use super::plain_code::{Buffers, Declarations};
use super::traffic::{MAX_OPERAND_TRAFFIC, most_values_per_byte, validate_counting};
use super::{DecodeError, FuncIndex, Function, ModuleInfo};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, OnceLock, PoisonError};
use wasmparser::{
    BinaryReader, FuncToValidate, FuncValidatorAllocations, FunctionBody, Parser, ValidPayload, Validator,
    ValidatorResources, WasmFeatures,
};

/// Bytes of code that pay for starting a thread: about a millisecond of work.
const BYTES_PER_THREAD: usize = 256 << 10;

/// Functions that a thread claims at a time: few enough to even out the load, enough to keep the counter cold.
const BATCH: u32 = 32;

/// Calls `work` on at least one and at most `most_threads` threads at once, and returns when every call has. `name`
/// is for any thread that it starts.
pub type RunInParallel = fn(name: &str, most_threads: usize, work: &(dyn Fn() + Sync));

/// The validation of one module's bodies. Each method is given that module's bytes and declarations.
pub struct Validation {
    resources: ValidatorResources,
    /// Set if `resources` lack the items of the element section, and so refuse `ref.func` of them.
    full_resources: Option<OnceLock<Option<ValidatorResources>>>,
    features: WasmFeatures,
    /// A body up to this size cannot move too many values.
    harmless_bytes: u64,
    plain: Option<Declarations>,
    next: AtomicU32,
    /// The functions of the batches that have passed.
    passed: AtomicU32,
    /// For each function, whether it has been found valid out of turn.
    is_cleared: Box<[AtomicBool]>,
    changes_tables: AtomicBool,
    /// Each with the first function of its batch.
    errors: Mutex<Vec<(u32, DecodeError)>>,
}

/// What one thread reuses from body to body.
#[derive(Default)]
struct Scratch {
    buffers: Buffers,
    allocations: FuncValidatorAllocations,
}

impl Validation {
    pub(super) fn new(
        info: &ModuleInfo,
        resources: ValidatorResources,
        has_hidden_items: bool,
        features: WasmFeatures,
    ) -> Self {
        Self {
            resources,
            full_resources: has_hidden_items.then(OnceLock::new),
            features,
            harmless_bytes: MAX_OPERAND_TRAFFIC / most_values_per_byte(info),
            plain: Declarations::new(info, features),
            next: info.imported.funcs.into(),
            passed: 0.into(),
            is_cleared: info.funcs.keys().map(|_| false.into()).collect(),
            changes_tables: false.into(),
            errors: Mutex::default(),
        }
    }

    pub fn useful_threads(info: &ModuleInfo) -> usize {
        (info.code_section.len() / BYTES_PER_THREAD).max(1)
    }

    /// Does all that is left, and concludes.
    pub fn run(&self, bytes: &[u8], info: &ModuleInfo, run_in_parallel: RunInParallel) -> Result<(), DecodeError> {
        run_in_parallel("wager-validator", Self::useful_threads(info), &|| self.take_batches(bytes, info));
        self.conclude(info)
    }

    /// Validates bodies until none is unclaimed.
    pub fn take_batches(&self, bytes: &[u8], info: &ModuleInfo) {
        let (end, mut scratch) = (info.funcs.len() as u32, Scratch::default());
        while let Ok(first) = self.next.fetch_update(Relaxed, Relaxed, |first| (first < end).then_some(first + BATCH)) {
            let batch = first..end.min(first + BATCH);
            let mut unchecked = batch.clone().filter(|&it| !self.is_cleared[it as usize].load(Acquire));
            match unchecked.try_for_each(|it| self.check(bytes, info, FuncIndex::from_u32(it), &mut scratch)) {
                Ok(()) => _ = self.passed.fetch_add(batch.len() as u32, Relaxed),
                Err(error) => {
                    // Every earlier batch is claimed already, and its thread finishes it.
                    self.next.store(end, Relaxed);
                    self.errors.lock().unwrap_or_else(PoisonError::into_inner).push((first, error));
                }
            }
        }
    }

    /// Whether a defined function is valid. This does not wait for its turn.
    pub fn clear(&self, bytes: &[u8], info: &ModuleInfo, func: FuncIndex) -> bool {
        let is_cleared = &self.is_cleared[func.as_u32() as usize];
        is_cleared.load(Acquire)
            || self.check(bytes, info, func, &mut Scratch::default()).map(|()| is_cleared.store(true, Release)).is_ok()
    }

    /// Comes after a call of [`Self::take_batches`], once all of them have returned. Of several errors, the first in the
    /// module is reported, however many threads ran.
    pub fn conclude(&self, info: &ModuleInfo) -> Result<(), DecodeError> {
        let errors = self.errors.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, error)) = errors.iter().min_by_key(|(batch, _)| batch) {
            return Err(error.clone());
        } else if info.imported.funcs + self.passed.load(Relaxed) != info.funcs.len() as u32 {
            // A thread has panicked in its batch.
            return Err(DecodeError::unexpected("failure of the validator", info.code_section.start.into()));
        }
        info.code_changes_tables.get_or_init(|| self.changes_tables.load(Relaxed));
        Ok(())
    }

    fn check(
        &self,
        bytes: &[u8],
        info: &ModuleInfo,
        func: FuncIndex,
        scratch: &mut Scratch,
    ) -> Result<(), DecodeError> {
        let body = &info.funcs[func].body;
        let plain = self.plain.as_ref().filter(|_| body.len() as u64 <= self.harmless_bytes);
        if plain
            .is_some_and(|it| it.vouch_for(info, func, &bytes[body.start as usize..], body.len(), &mut scratch.buffers))
        {
            return Ok(());
        }
        let mut check_with = |resources| self.check_generally(bytes, info, func, resources, &mut scratch.allocations);
        check_with(&self.resources).or_else(|error| {
            let full = self.full_resources.as_ref().map(|it| it.get_or_init(|| resources_of(bytes, self.features)));
            full.and_then(Option::as_ref).map_or(Err(error), check_with)
        })
    }

    fn check_generally(
        &self,
        bytes: &[u8],
        info: &ModuleInfo,
        func: FuncIndex,
        resources: &ValidatorResources,
        allocations: &mut FuncValidatorAllocations,
    ) -> Result<(), DecodeError> {
        let (Function { ty, body: range, .. }, features) = (&info.funcs[func], self.features);
        let contents = &bytes[range.start as usize..range.end as usize];
        let body = FunctionBody::new(BinaryReader::new_features(contents, range.start.into(), features));
        let mut validator = FuncToValidate { resources, index: func.as_u32(), ty: ty.as_u32(), features }
            .into_validator(std::mem::take(allocations));
        let mut changes_tables = false;
        let mut look_at = |offset: u64| changes_tables |= changes_a_table(&bytes[offset as usize..]);
        if range.len() as u64 <= self.harmless_bytes {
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
        if changes_tables {
            self.changes_tables.store(true, Relaxed);
        }
        *allocations = validator.into_allocations();
        Ok(())
    }
}

/// What the validator learns from all the sections before the code.
#[cold]
fn resources_of(bytes: &[u8], features: WasmFeatures) -> Option<ValidatorResources> {
    let (mut parser, mut validator) = (Parser::new(0), Validator::new_with_features(features));
    parser.set_features(features);
    let mut validated = parser.parse_all(bytes).map_while(|payload| validator.payload(&payload.ok()?).ok());
    validated.find_map(|payload| if let ValidPayload::Func(func, _) = payload { Some(func.resources) } else { None })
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
