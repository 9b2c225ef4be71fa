//! What happens when machine code comes back to Rust through a stub.

use super::entry::{Entry, entries};
use super::host::as_host;
use super::{raise, transfer_area};
use crate::interpreter::Activation;
use crate::sys::{self, FrameLink, Landing, Registers};
use crate::tiering::{FunctionCell, PlacedExit, Unit};
use crate::vm::{self, Context, HostBody, HostRecord, Unwind};
use wager_compiler::abi::{Builtin, FuncRecord};
use wager_compiler::artifact::Stub;
use wager_compiler::deopt::ExitId;
use wager_compiler::module::{FuncIndex, Signature, slot_count};

/// How a stub's caller is served in the end.
pub(crate) enum Next {
    /// The registers hold the results.
    Return,
    /// The registers hold the arguments for this machine code, which takes the stub's place.
    Jump(usize),
}

/// The code of a function that has none of its own.
pub(crate) fn entry_stub() -> usize {
    sys::stub_address(Stub::Entry)
}

/// What a function's thunk leaves in the context's `callee`. Being odd, it is not the address of a record.
pub(crate) fn callee_by_index(func: FuncIndex) -> i32 {
    2 * func.as_u32() as i32 + 1
}

/// # Safety
/// `record` is live.
#[inline]
pub(crate) unsafe fn signature<'a>(record: *const FuncRecord) -> &'a Signature {
    // SAFETY: a record's context is live while the record is.
    unsafe {
        match Context::from_address((*record).context).code() {
            Some(module) => module.source().info.func_signature(FuncIndex::from_u32((*record).index)),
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
/// As for [`vm::run_builtin`].
#[inline]
pub(crate) unsafe fn run_builtin(context: Context, builtin: Builtin, slots: &mut [u64; 6]) -> Result<(), Unwind> {
    // SAFETY: as the caller vouches.
    let mut run = || unsafe { vm::run_builtin(context, builtin, slots) };
    // These can run a limiter, or the destructor of a host value.
    let may_run_host = matches!(
        builtin,
        Builtin::MemoryGrow(_)
            | Builtin::TableGrow(_)
            | Builtin::Allocate
            | Builtin::ArrayNew(_)
            | Builtin::ArrayNewData(..)
            | Builtin::ArrayNewElem(..)
    );
    if may_run_host { as_host(run) } else { run() }.map_err(raise)
}

/// # Safety
/// As for [`vm::call_host`].
#[inline]
pub(crate) unsafe fn call_host(
    record: *const FuncRecord,
    caller: Option<Context>,
    slots: &mut [u64],
) -> Result<(), Unwind> {
    // SAFETY: as the caller vouches.
    as_host(|| unsafe { vm::call_host(record, caller, slots) }).map_err(raise)
}

impl Entry {
    /// Runs `serve` for the stub with this frame. Gives its result, or the place to unwind to.
    ///
    /// # Safety
    /// `exit` links to the frame that called the stub.
    #[inline(always)]
    unsafe fn serve<T>(
        exit: *const FrameLink,
        serve: impl FnOnce(&Entry) -> Result<T, Unwind>,
    ) -> Result<T, *const Landing> {
        // SAFETY: machine code runs only within an entry, which outlives the stub.
        let entry = unsafe { entries().next().unwrap_unchecked() };
        entry.exit.set(exit);
        // SAFETY: `exit` was just set.
        serve(entry).map_err(|unwind| unsafe { entry.landing_for(unwind) })
    }

    /// # Safety
    /// The entry's code has come back to Rust through its `exit`.
    #[cold]
    unsafe fn landing_for(&self, unwind: Unwind) -> *const Landing {
        // SAFETY: as the caller vouches.
        let handler = matches!(unwind, Unwind::Exception).then(|| unsafe { super::walk::find_handler(self) }).flatten();
        self.landing.set(handler.unwrap_or_else(|| {
            self.failure.set(Some(unwind));
            sys::landing_of(self.frame_pointer.get())
        }));
        self.landing.as_ptr()
    }

    #[inline(always)]
    fn interpret(
        &self,
        activation: &Activation<'_>,
        run: impl FnOnce() -> Result<Next, Unwind>,
    ) -> Result<Next, Unwind> {
        self.activation.set(std::ptr::from_ref(activation).cast());
        let outcome = run();
        self.activation.set(std::ptr::null());
        outcome
    }
}

#[inline(always)]
fn conclude(outcome: Result<Next, *const Landing>, registers: &mut Registers) -> usize {
    match outcome {
        Ok(Next::Return) => sys::RETURN,
        Ok(Next::Jump(code)) => code,
        Err(landing) => sys::unwind_to(landing, registers),
    }
}

/// A call has reached a function without machine code: the host's, or one that is interpreted.
///
/// # Safety
/// Only for the entry stub.
pub(crate) unsafe extern "C" fn on_entry(registers: &mut Registers, exit: *const FrameLink) -> usize {
    // SAFETY: the caller has passed the callee's context and arguments, and has named the callee in that context.
    let outcome = unsafe {
        Entry::serve(exit, |entry| {
            let context = Context::from_address(registers.context);
            let callee = (*context.header()).callee;
            let Some(module) = context.code() else {
                return call_host_from_code(context, callee as *const _, registers);
            };
            let record = callee.is_multiple_of(2).then_some(callee as *mut FuncRecord);
            let function = match record {
                Some(record) => &*((*record).cell as *const FunctionCell),
                None => module.cell(FuncIndex::from_u32(callee as u32 / 2)),
            };
            if let Some(code) = function.machine_code() {
                record.inspect(|&record| (*record).code = code);
                return Ok(Next::Jump(code));
            }
            let activation = Activation::new(module, context, entry.slots, module.signature(function));
            entry.interpret(&activation, || activation.call(function, registers))
        })
    };
    conclude(outcome, registers)
}

/// # Safety
/// `registers` hold the arguments for `record`, a host function with this context.
#[inline(always)]
unsafe fn call_host_from_code(
    context: Context,
    record: *const FuncRecord,
    registers: &mut Registers,
) -> Result<Next, Unwind> {
    // SAFETY: as the caller vouches; the slots have room for the arguments and for the results.
    unsafe {
        let signature @ Signature { params, results, .. } = vm::host_signature(record);
        let (mut few, mut many) = ([0; 8], Vec::new());
        let slots = if signature.plain.is_some() || params.len().max(results.len()) <= few.len() / 2 {
            &mut few[..]
        } else {
            many.resize((slot_count(params).max(slot_count(results)) as usize).max(few.len()), 0);
            &mut many
        };
        registers.take_arguments(signature, slots.as_mut_ptr());
        let caller = (*context.header()).caller;
        call_host(record, (caller != 0).then(|| Context::from_address(caller)), slots)?;
        registers.put_results(context, signature, slots.as_ptr());
    }
    Ok(Next::Return)
}

/// Calls a host function with a plain signature, whose arguments stay in their registers.
///
/// # Safety
/// Only for the host stub, and a record whose body is a `B`.
pub(crate) unsafe extern "C" fn on_host<B: HostBody>(
    context: usize,
    a: u64,
    b: u64,
    c: u64,
    d: u64,
    e: u64,
    frame_pointer: f64,
    return_address: f64,
) -> u64 {
    let link =
        FrameLink { caller: frame_pointer.to_bits() as *const _, return_address: return_address.to_bits() as usize };
    // SAFETY: the caller has passed the callee's context, and has named both functions there. The store is lent to it.
    let outcome = unsafe {
        Entry::serve(&link, |_| {
            let (context, mut slots) = (Context::from_address(context), [a, b, c, d, e]);
            let record = (*context.header()).callee as *const HostRecord;
            let caller = Some((*context.header()).caller).filter(|&caller| caller != 0);
            let (body, caller) = (&*(*record).body.cast::<B>(), caller.map(|caller| Context::from_address(caller)));
            as_host(|| vm::run_host(body, context.store(), caller, &mut slots)).map(|()| slots[0]).map_err(raise)
        })
    };
    // SAFETY: the landing is the entry's, and this frame, the only one of Rust below it, has nothing to drop.
    outcome.unwrap_or_else(|landing| unsafe { sys::unwind(landing) })
}

/// A guard has failed. The compiled frame is gone, and its live values are in the transfer area.
///
/// # Safety
/// Only for the deopt stub.
pub(crate) unsafe extern "C" fn on_deopt(registers: &mut Registers, exit: *const FrameLink) -> usize {
    // SAFETY: the code has passed its instance's context, its own start, and one of its exits.
    let outcome = unsafe {
        Entry::serve(exit, |entry| {
            let (context, unit) =
                (Context::from_address(registers.context), Unit::starting_at(registers.ints[0] as usize));
            let placed @ PlacedExit { exit, .. } = unit.artifact.exit(ExitId::from_u32(registers.ints[1] as u32));
            let Some(instance) = context.instance() else { unreachable!("compiled code runs for an instance") };
            let module = &instance.module().code;
            // Code from the cache has run without the bodies that the interpreter needs now.
            let mut funcs = exit.frames.iter().map(|frame| frame.func).chain([unit.key.func, exit.bet.func]);
            funcs.try_for_each(|func| module.source().fetch_body(func)).map_err(super::raise_between_frames)?;
            module.on_deopt(unit, exit, instance);
            // A record is not told of newer code, so this is where it finds out.
            let source = module.source();
            let newer = module.cell(unit.key.func).machine_code().filter(|&code| code != unit.start);
            if let (Some(code), None) = (newer, unit.key.osr) {
                source.records_of(unit.key.func).for_each(|offset| (*context.at::<FuncRecord>(offset)).code = code);
            }
            let activation = Activation::new(module, context, entry.slots, source.info.func_signature(unit.key.func));
            entry.interpret(&activation, || activation.resume(placed, registers))
        })
    };
    conclude(outcome, registers)
}

/// # Safety
/// Only for the builtin stub.
pub(crate) unsafe extern "C" fn on_builtin(context: usize, exit: *const FrameLink) -> *const Landing {
    // SAFETY: the code has passed its instance's context, and has named itself and the builtin there.
    let outcome = unsafe {
        Entry::serve(exit, |_| {
            let context = Context::from_address(context);
            let builtin = Unit::starting_at((*context.header()).callee).artifact.builtins[(*context.header()).request];
            let mut slots: [u64; 6] = std::array::from_fn(|index| transfer_area(context)[index]);
            run_builtin(context, builtin, &mut slots)?;
            transfer_area(context)[0] = slots[0];
            Ok(())
        })
    };
    outcome.err().unwrap_or(std::ptr::null())
}
