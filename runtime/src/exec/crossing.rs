//! The ways from machine code back to Rust that do not lead to the interpreter: host functions and builtins.

use super::suspension::{StoreKey, yield_now};
use super::{Fiber, Unit, raise, transfer_area};
use crate::sys::{self, FrameLink, Landing, Registers};
use crate::vm::{self, CallHook, Context, HostBody, HostRecord, Store, Unwind, UpdateDeadline};
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use wager_compiler::abi::{Builtin, FuncRecord, TrapCode};
use wager_compiler::module::{FuncIndex, Signature, slot_count};

/// How a stub's caller is served in the end.
pub(crate) enum Next {
    /// The registers hold the results.
    Return,
    /// The registers hold the arguments for this machine code, which takes the stub's place.
    Jump(usize),
}

impl Next {
    /// What the handler of a forwarding stub gives for this outcome.
    #[inline(always)]
    pub fn conclude(outcome: Result<Self, *const Landing>, registers: &mut Registers) -> usize {
        match outcome {
            Ok(Self::Return) => sys::RETURN,
            Ok(Self::Jump(code)) => code,
            Err(landing) => sys::unwind_to(landing, registers),
        }
    }
}

/// # Safety
/// `record` is live.
#[inline]
pub(crate) unsafe fn signature<'a>(record: *const FuncRecord) -> &'a Signature {
    // SAFETY: a record's context is live while the record is.
    unsafe {
        match Context::from_address((*record).context).instance() {
            Some(instance) => instance.module().info().func_signature(FuncIndex::from_u32((*record).index)),
            None => vm::host_signature(record),
        }
    }
}

/// Does what compiled code does before it calls through a record, and gives the code to call.
///
/// # Safety
/// `record` is live, and `slots` hold arguments for its signature, as [`Registers::put_arguments`] requires.
#[inline]
pub(crate) unsafe fn prepare_call(
    record: *const FuncRecord,
    signature: &Signature,
    caller: Option<Context>,
    slots: *const u64,
    registers: &mut Registers,
) -> usize {
    // SAFETY: as the caller vouches.
    unsafe {
        let context = Context::from_address((*record).context);
        (*context.header()).callee = record as usize;
        (*context.header()).caller = caller.map_or(0, Context::address);
        registers.put_arguments(context, signature, slots);
        (*record).code
    }
}

/// # Safety
/// As for [`vm::run_builtin`], and the context's code runs on `fiber`.
#[inline]
pub(crate) unsafe fn run_builtin(
    fiber: &Fiber,
    context: Context,
    builtin: Builtin,
    slots: &mut [u64; 6],
) -> Result<(), Unwind> {
    let needed_fuel = slots[0];
    // SAFETY: the builtin and its operands are the caller's, and the store is lent to the code that is calling.
    let (mut run, store) = unsafe { (|| vm::run_builtin(context, builtin, slots), || context.store()) };
    // SAFETY: the context is live, and this borrows only an atomic field.
    let is_in_host = unsafe { &(*context.cells()).is_in_host };
    let outcome = match builtin {
        Builtin::Refuel => fiber.as_host(is_in_host, || catching(|| refuel(store(), needed_fuel))),
        Builtin::Deadline => fiber.as_host(is_in_host, || catching(|| meet_deadline(store()))),
        // These can run a limiter, or the destructor of a host value.
        Builtin::MemoryGrow(_)
        | Builtin::TableGrow(_)
        | Builtin::Allocate
        | Builtin::ArrayNew(_)
        | Builtin::ArrayNewData(..)
        | Builtin::ArrayNewElem(..) => fiber.as_host(is_in_host, || fiber.suspension.during_builtin(run)),
        _ => run(),
    };
    outcome.map_err(raise)
}

/// A callback or a waker can panic.
fn catching(run: impl FnOnce() -> Result<(), Unwind>) -> Result<(), Unwind> {
    catch_unwind(AssertUnwindSafe(run)).map_err(Unwind::Panic)?
}

fn refuel(store: &mut Store, needed: u64) -> Result<(), Unwind> {
    if store.refuel(needed)? {
        yield_now(StoreKey::of(store))?;
    }
    Ok(())
}

fn meet_deadline(store: &mut Store) -> Result<(), Unwind> {
    store.run_hook(CallHook::CallingHost, &[], &mut [])?;
    let outcome = update_deadline(store);
    store.run_hook(CallHook::ReturningFromHost, &[], &mut [])?;
    outcome
}

fn update_deadline(store: &mut Store) -> Result<(), Unwind> {
    let ticks = match store.on_deadline()? {
        UpdateDeadline::Interrupt => return Err(TrapCode::Interrupt.into()),
        UpdateDeadline::Continue(ticks) => ticks,
        #[cfg(feature = "async")]
        UpdateDeadline::Yield(ticks) => yield_now(StoreKey::of(store)).map(|()| ticks)?,
        #[cfg(feature = "async")]
        UpdateDeadline::YieldCustom(ticks, future) => {
            super::block_for_guest(StoreKey::of(store), "a yield", future).map(|()| ticks)?
        }
    };
    store.deadlines.set_epoch(store.engine.epochs(), ticks);
    Ok(())
}

/// # Safety
/// As for [`vm::call_host`], and the store's code runs on `fiber`.
#[inline]
pub(crate) unsafe fn call_host(
    fiber: &Fiber,
    record: *const FuncRecord,
    caller: Option<Context>,
    slots: &mut [u64],
) -> Result<(), Unwind> {
    // SAFETY: the record and so its context are live, and this borrows only an atomic field.
    let is_in_host = unsafe { &(*Context::from_address((*record).context).cells()).is_in_host };
    // SAFETY: these are the caller's conditions.
    fiber.as_host(is_in_host, || unsafe { vm::call_host(record, caller, slots) }).map_err(raise)
}

/// The code of a host function with this body. If the signature is `plain`, and the body ignores the upper half of a
/// 32-bit argument's slot, the arguments can stay in their registers.
pub(crate) fn host_stub<B: HostBody>(_: &B, is_direct: bool) -> usize {
    is_direct.then(sys::direct_stub::<DirectHostCall<B>>).flatten().unwrap_or_else(general_host_stub)
}

/// The code that serves any host function, and runs the call hook.
pub(crate) fn general_host_stub() -> usize {
    sys::forwarding_stub::<HostCall>()
}

pub(crate) fn builtin_stub() -> usize {
    sys::preserving_stub::<BuiltinCall>()
}

/// # Safety
/// Machine code has just called through a record with this context.
#[inline(always)]
unsafe fn callee_and_caller(context: Context) -> (*const HostRecord, Option<Context>) {
    // SAFETY: before such a call, code names the record and its own context in the callee's.
    unsafe {
        let header = &*context.header();
        (header.callee as *const HostRecord, (header.caller != 0).then(|| Context::from_address(header.caller)))
    }
}

/// A call to a host function of any signature.
struct HostCall;

impl sys::Forwarded for HostCall {
    unsafe extern "C" fn serve(registers: &mut Registers, exit: *const FrameLink) -> usize {
        // SAFETY: this stub is the code only of host functions' records, so the registers hold such a function's
        // context and arguments. The slots have room for the arguments and for the results.
        let outcome = unsafe {
            let context = Context::from_address(registers.context);
            Fiber::serve(context.cells(), exit, |fiber, _| {
                let (record, caller) = callee_and_caller(context);
                let signature @ Signature { params, results, .. } = vm::host_signature(record.cast());
                let mut few = [0; 8];
                let mut many = Vec::new();
                let slots = if signature.plain.is_some() || params.len().max(results.len()) <= few.len() / 2 {
                    &mut few[..]
                } else {
                    many.resize((slot_count(params).max(slot_count(results)) as usize).max(few.len()), 0);
                    &mut many
                };
                registers.take_arguments(signature, slots.as_mut_ptr());
                call_host(fiber, record.cast(), caller, slots)?;
                registers.put_results(context, signature, slots.as_ptr());
                Ok(Next::Return)
            })
        };
        Next::conclude(outcome, registers)
    }
}

/// A call to a host function whose body is a `B`, and whose arguments stay in their registers.
struct DirectHostCall<B>(PhantomData<B>);

impl<B: HostBody> sys::Direct for DirectHostCall<B> {
    unsafe extern "C" fn serve(context: usize, a: u64, b: u64, c: u64, d: u64, e: u64, frame: f64, pc: f64) -> u64 {
        let link = FrameLink { caller: frame.to_bits() as *const _, return_address: pc.to_bits() as usize };
        // SAFETY: `host_stub` gives this stub only for a body of type `B`, whose record names a host context.
        // The store is lent to the calling code.
        let outcome = unsafe {
            let context = Context::from_address(context);
            let cells = context.host_cells();
            Fiber::serve(cells, &link, |fiber, _| {
                let mut slots = [a, b, c, d, e];
                let (record, caller) = callee_and_caller(context);
                let body = &*(*record).body.cast::<B>();
                let is_in_host = &(*cells).is_in_host;
                fiber.switch_to_host(is_in_host);
                match vm::run_host(body, context.store(), caller, &mut slots) {
                    Ok(()) => Ok(fiber.switch_to_guest(is_in_host, slots[0])),
                    Err(unwind) => Err(raise(fiber.switch_to_guest(is_in_host, unwind))),
                }
            })
        };
        // SAFETY: the landing is the entry's, and this frame, the only one of Rust below it, has nothing to drop.
        outcome.unwrap_or_else(|landing| unsafe { sys::unwind(landing) })
    }
}

struct BuiltinCall;

impl sys::Preserved for BuiltinCall {
    unsafe extern "C" fn serve(context: usize, exit: *const FrameLink) -> *const Landing {
        // SAFETY: the code has passed its instance's context, and has named itself and the builtin there. The operands
        // in the transfer area are those of a validated operator.
        let outcome = unsafe {
            let context = Context::from_address(context);
            Fiber::serve(context.cells(), exit, |fiber, _| {
                let unit = Unit::starting_at((*context.header()).callee);
                let builtin = unit.artifact.builtins[(*context.header()).request];
                if builtin == Builtin::SampleDispatch {
                    let mut paused = vm::pause(context);
                    let stays = paused.instance.module().code.on_sample(unit, &mut paused);
                    transfer_area(context)[0] = stays.into();
                    return Ok(());
                }
                let mut slots: [u64; 6] = std::array::from_fn(|index| transfer_area(context)[index]);
                run_builtin(fiber, context, builtin, &mut slots)?;
                transfer_area(context)[0] = slots[0];
                Ok(())
            })
        };
        outcome.err().unwrap_or(std::ptr::null())
    }
}
