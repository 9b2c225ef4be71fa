//! Host functions: how they get a record in a store, and how Wasm code calls them.

use super::context::ContextAllocation;
use super::store::Stable;
use super::{Context, Handle, RegisteredType, Store, Unwind};
use anyhow::{Error, Result};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use wager_compiler::abi::{FIXED_CONTEXT_BYTES, FuncRecord};
use wager_compiler::module::Signature;

/// The error of an exception that no Wasm code caught. The exception itself stays
/// [in the store](crate::Store::take_pending_exception); a host function that passes this error on rethrows it.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("thrown Wasm exception")]
#[non_exhaustive]
pub struct ThrownException;

/// Reads its arguments from the slots, rooting references before it can collect, and writes its results there.
pub(crate) trait HostBody:
    Fn(&mut Store, Option<Context>, &mut [u64]) -> Result<()> + Send + Sync + 'static
{
}

impl<B: Fn(&mut Store, Option<Context>, &mut [u64]) -> Result<()> + Send + Sync + 'static> HostBody for B {}

/// A host function that belongs to no store yet.
pub(crate) struct HostFunc {
    pub(crate) ty: RegisteredType,
    body: Box<dyn HostBody>,
    /// The stub that machine code calls.
    code: usize,
    /// Whether the body waits for a future.
    pub is_async: bool,
}

impl HostFunc {
    /// `code` is a stub for this type of body.
    pub(crate) fn new(ty: RegisteredType, body: impl HostBody, code: usize) -> Self {
        Self { ty, body: Box::new(body), code, is_async: false }
    }
}

/// Starts with its record, so that a function reference leads back to it.
#[repr(C)]
pub(crate) struct HostRecord {
    record: FuncRecord,
    func: *const HostFunc,
    /// A copy from the function, which saves a call a load.
    pub body: *const dyn HostBody,
}

/// Functions that entered a store together, at the cost of one allocation and one reference count.
pub(super) struct HostBatch {
    records: Stable<[HostRecord]>,
    /// The index that follows the last record's.
    end: u32,
    _funcs: Arc<[Arc<HostFunc>]>,
}

impl Store {
    /// Gives each function a record.
    ///
    /// # Safety
    /// The functions must be of this store's engine, and expect its type of embedder's data.
    pub(crate) unsafe fn add_host_funcs(
        &mut self,
        funcs: Arc<[Arc<HostFunc>]>,
    ) -> Result<impl Iterator<Item = Handle<FuncRecord>> + use<>> {
        let context = if funcs.is_empty() { 0 } else { self.host_context()?.address() };
        self.requires_async |= funcs.iter().any(|func| func.is_async);
        let first = self.host_funcs.last().map_or(0, |batch| batch.end);
        let records = funcs.iter().zip(first..).map(|(func, index)| HostRecord {
            record: FuncRecord { code: func.code, context, cell: 0, type_id: func.ty.id, index },
            func: Arc::as_ptr(func),
            body: &raw const *func.body,
        });
        let batch =
            HostBatch { records: Stable::new(records.collect()), end: first + funcs.len() as u32, _funcs: funcs };
        let (store, records) = (self.id, batch.records.pointer());
        if !records.is_empty() {
            self.host_funcs.push(batch);
        }
        // SAFETY: the index is in bounds, and `self.host_funcs` keeps the records.
        Ok((0..records.len()).map(move |i| unsafe { Handle::new(store, records.cast::<HostRecord>().add(i).cast()) }))
    }

    fn host_context(&mut self) -> Result<Context> {
        if let Some(allocation) = &self.host_context {
            return Ok(allocation.context());
        }
        let context = self.host_context.insert(ContextAllocation::new(FIXED_CONTEXT_BYTES)?).context();
        // SAFETY: the allocation ends with room for a header.
        unsafe { context.header().write(self.context_header(0)) };
        Ok(context)
    }
}

/// # Safety
/// `record` must be that of a host function, in a store that lives for `'a`.
#[inline]
unsafe fn host_func<'a>(record: *const FuncRecord) -> &'a HostFunc {
    // SAFETY: such a record is the start of a `HostRecord`, whose batch keeps the function.
    unsafe { &*(*record.cast::<HostRecord>()).func }
}

/// # Safety
/// `record` must be that of a host function, in a store that lives for `'a`.
#[inline]
pub(crate) unsafe fn host_signature<'a>(record: *const FuncRecord) -> &'a Signature {
    // SAFETY: the caller's promise.
    unsafe { &host_func(record).ty.signature }
}

/// Runs a host function on the arguments in `slots`, and leaves its results there.
///
/// # Safety
/// `record` must be that of a host function of the running store, `caller` a context of that store, and `slots` must
/// hold arguments of the function's type and have room for its results.
#[inline]
pub(crate) unsafe fn call_host(
    record: *const FuncRecord,
    caller: Option<Context>,
    slots: &mut [u64],
) -> Result<(), Unwind> {
    // SAFETY: the record is a host function's, and the store is lent to the code that is calling.
    let (func, store) = unsafe { (host_func(record), Context::from_address((*record).context).store()) };
    run_host(&*func.body, store, caller, slots)
}

#[inline(always)]
pub(crate) fn run_host(
    body: &(impl HostBody + ?Sized),
    store: &mut Store,
    caller: Option<Context>,
    slots: &mut [u64],
) -> Result<(), Unwind> {
    let scope = store.roots.scope();
    let outcome = catch_unwind(AssertUnwindSafe(|| body(store, caller, slots)));
    store.roots.close(scope);
    match outcome {
        Ok(Ok(())) => Ok(()),
        Ok(Err(error)) => Err(host_failure(store, error)),
        Err(panic) => Err(Unwind::Panic(panic)),
    }
}

#[cold]
fn host_failure(store: &mut Store, error: Error) -> Unwind {
    if store.pending_exception == 0 || !error.is::<ThrownException>() {
        return Unwind::Host(error);
    }
    // SAFETY: the cells are the store's, which is borrowed exclusively.
    unsafe { (*store.cells()).exception = std::mem::take(&mut store.pending_exception) };
    Unwind::Exception
}
