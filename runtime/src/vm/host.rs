//! Host functions: how they get a record in a store, and how Wasm code calls them.
//!
//! A [`HostFunc`] belongs to no store, so that one linker can serve many. Its body takes the store without the type of
//! the embedder's data, and its arguments as raw slots. The data's type and the engine are checked once, when the
//! function enters a store's [`HostFuncs`], so that a call checks nothing.

use super::entities::Stable;
use super::{CallHook, Context, Handle, RegisteredType, Store, Unwind};
use anyhow::{Error, Result, ensure};
use std::any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use wager_compiler::abi::FuncRecord;
use wager_compiler::module::Signature;

/// The error of an exception that no Wasm code caught. The exception itself stays
/// [in the store](crate::Store::take_pending_exception); a host function that passes this error on rethrows it.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("thrown Wasm exception")]
pub struct ThrownException;

/// Reads its arguments from the slots, rooting references before it can collect, and writes its results there.
pub(crate) trait HostBody:
    Fn(&mut Store, Option<Context>, &mut [u64]) -> Result<()> + Send + Sync + 'static
{
}

impl<B: Fn(&mut Store, Option<Context>, &mut [u64]) -> Result<()> + Send + Sync + 'static> HostBody for B {}

/// A host function that belongs to no store yet.
pub(crate) struct HostFunc {
    ty: RegisteredType,
    /// The type of the embedder's data that the body expects.
    data_type: any::TypeId,
    body: Box<dyn HostBody>,
    /// The stub that machine code calls.
    code: usize,
    /// Whether the body waits for a future.
    pub is_async: bool,
}

impl HostFunc {
    /// A function for stores whose data is a `T`. The body is called only in those, with arguments of type `ty`.
    ///
    /// # Safety
    /// - `code` is a stub for this type of body and for this signature.
    /// - If the body succeeds, it leaves values of its store in the slots, of the result types of `ty`.
    pub unsafe fn new<T: 'static>(ty: RegisteredType, body: impl HostBody, code: usize) -> Self {
        Self { ty, data_type: any::TypeId::of::<T>(), body: Box::new(body), code, is_async: false }
    }

    pub fn ty(&self) -> &RegisteredType {
        &self.ty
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
struct HostBatch {
    records: Stable<[HostRecord]>,
    /// The index that follows the last record's.
    end: u32,
    _funcs: Arc<[Arc<HostFunc>]>,
}

/// The host functions of one store.
pub(crate) struct HostFuncs {
    pub(super) data_type: any::TypeId,
    batches: Vec<HostBatch>,
    /// The stub for all of them, in place of each one's own.
    common_stub: Option<usize>,
}

// SAFETY: the raw pointers lead only to what this owns, and a body is `Send` and `Sync`.
unsafe impl Send for HostFuncs {}

impl HostFuncs {
    /// # Safety
    /// The store that is given this stays in one place, with data of type `T` where bodies for that type look for it.
    pub unsafe fn for_data<T: 'static>() -> Self {
        Self { data_type: any::TypeId::of::<T>(), batches: Vec::new(), common_stub: None }
    }

    /// Has machine code reach all the store's host functions through one stub, also those that are added later.
    ///
    /// # Safety
    /// The stub serves any signature and any body.
    pub unsafe fn route_through(store: &mut Store, stub: usize) {
        store.host_funcs.common_stub = Some(stub);
        for batch in &store.host_funcs.batches {
            // SAFETY: the batch owns its records, and no code reads them while the store is borrowed exclusively.
            unsafe { &mut *batch.records.pointer() }.iter_mut().for_each(|host| host.record.code = stub);
        }
    }

    /// Gives each function a record in the store, unless one is for another engine or another type of data.
    pub fn add(
        store: &mut Store,
        funcs: Arc<[Arc<HostFunc>]>,
    ) -> Result<impl Iterator<Item = Handle<FuncRecord>> + use<>> {
        for func in &*funcs {
            let fits = func.data_type == store.host_funcs.data_type && func.ty.is_of(store.engine.types());
            ensure!(fits, "the host function was made for another engine, or for another type of store");
            store.requires_async |= func.is_async;
        }
        let context = store.cells.host_context();
        if store.host_funcs.batches.is_empty() {
            // SAFETY: the cells own this header, and no record names it yet.
            unsafe { context.header().write(store.context_header(0)) };
        }
        let context = context.address();
        let HostFuncs { batches, common_stub, .. } = &mut store.host_funcs;
        let first = batches.last().map_or(0, |batch| batch.end);
        let records = funcs.iter().zip(first..).map(|(func, index)| HostRecord {
            record: FuncRecord { code: common_stub.unwrap_or(func.code), context, cell: 0, type_id: func.ty.id, index },
            func: Arc::as_ptr(func),
            body: &raw const *func.body,
        });
        let batch =
            HostBatch { records: Stable::new(records.collect()), end: first + funcs.len() as u32, _funcs: funcs };
        let records = batch.records.pointer();
        if !records.is_empty() {
            batches.push(batch);
        }
        let id = store.id;
        // SAFETY: the index is in bounds, a `HostRecord` starts with its `FuncRecord`, and the store keeps the batch.
        Ok((0..records.len()).map(move |i| unsafe { Handle::new(id, records.cast::<HostRecord>().add(i).cast()) }))
    }
}

/// # Safety
/// `record` is that of a host function, in a store that lives for `'a`.
#[inline]
unsafe fn host_func<'a>(record: *const FuncRecord) -> &'a HostFunc {
    // SAFETY: such a record is the start of a `HostRecord`, whose batch keeps the function.
    unsafe { &*(*record.cast::<HostRecord>()).func }
}

/// # Safety
/// `record` is that of a host function, in a store that lives for `'a`.
#[inline]
pub(crate) unsafe fn host_signature<'a>(record: *const FuncRecord) -> &'a Signature {
    // SAFETY: `host_func` has the same conditions.
    unsafe { &host_func(record).ty.signature }
}

/// Runs a host function on the arguments in `slots`, and leaves its results there.
///
/// # Safety
/// - `record` is that of a host function, whose store has been lent to the code that is calling.
/// - `caller` is a context of that store.
/// - `slots` hold arguments of the function's type, and have room for its results.
#[inline]
pub(crate) unsafe fn call_host(
    record: *const FuncRecord,
    caller: Option<Context>,
    slots: &mut [u64],
) -> Result<(), Unwind> {
    // SAFETY: the record is a host function's, so it leads to that function's body and to the context of its store,
    // which is lent to the code that waits here.
    let (func, store) = unsafe { (host_func(record), Context::from_address((*record).context).store()) };
    // SAFETY: the body is of this store, and a hook leaves in the slots the values that it found there.
    unsafe {
        if store.hook.is_some() {
            return run_host(
                &|store, caller, slots| run_between_hooks(func, store, caller, slots),
                store,
                caller,
                slots,
            );
        }
        run_host(&*func.body, store, caller, slots)
    }
}

#[cold]
fn run_between_hooks(func: &HostFunc, store: &mut Store, caller: Option<Context>, slots: &mut [u64]) -> Result<()> {
    let Signature { params, results, .. } = &func.ty.signature;
    store.run_hook(CallHook::CallingHost, params, slots)?;
    let outcome = (func.body)(store, caller, slots);
    store.run_hook(CallHook::ReturningFromHost, if outcome.is_ok() { results } else { &[] }, slots)?;
    outcome
}

/// The same without the call hook, for a caller that has found the body and the store.
///
/// # Safety
/// The body is that of a host function of this store, and `caller` and `slots` are as for [`call_host`].
#[inline(always)]
pub(crate) unsafe fn run_host(
    body: &(impl Fn(&mut Store, Option<Context>, &mut [u64]) -> Result<()> + ?Sized),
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
    *store.cells.exception_mut() = std::mem::take(&mut store.pending_exception);
    Unwind::Exception
}
