//! Calls from Rust into machine code, and what a thread remembers of them.

use super::fault::Fault;
use super::host::{CALL_PLACES, is_check_due, switch_to_guest, switch_to_host};
use super::stacks::{StackLimits, Stacks};
use crate::interpreter::Activation;
use crate::sys::{self, FloatMode, FrameLink, Landing, Registers};
use crate::vm::{Context, Unwind};
use std::cell::{Cell, UnsafeCell};
use std::ptr;
use wager_compiler::abi::{FuncRecord, TrapCode};
use wager_compiler::module::Signature;

/// One call into machine code that has yet to return.
pub(super) struct Entry {
    pub previous: *const Entry,
    /// The store whose code runs.
    pub store: usize,
    /// The frame of the entry itself, where the chain of compiled frames ends.
    pub frame_pointer: Cell<usize>,
    /// The link to the frame from which the code last came back to Rust.
    pub exit: Cell<*const FrameLink>,
    /// The interpreter, while it runs for that frame.
    pub activation: Cell<*const Activation<'static>>,
    /// The first free slot of the interpreter's stack.
    pub slots: *mut u64,
    pub landing: Cell<Landing>,
    /// Why the code was left without returning, unless it faulted.
    pub failure: Cell<Option<Unwind>>,
}

/// Has no destructor and needs no initializing, so a signal handler may read it.
pub(super) struct Thread {
    pub entry: Cell<*const Entry>,
    /// The mode to give back to the host, while the guest runs in the standard one.
    pub host_floats: Cell<Option<FloatMode>>,
    pub checked_calls: [Cell<u8>; CALL_PLACES],
    pub fault: UnsafeCell<Fault>,
}

thread_local! {
    pub(super) static THREAD: Thread = const {
        Thread {
            entry: Cell::new(ptr::null()),
            host_floats: Cell::new(None),
            checked_calls: [const { Cell::new(0) }; _],
            fault: UnsafeCell::new(Fault::NONE),
        }
    };
}

pub(super) fn is_in_wasm() -> bool {
    !THREAD.with(|thread| thread.entry.get()).is_null()
}

/// The thread's entries, innermost first.
///
/// # Safety
/// None of them may return while the iterator or its items are in use.
#[inline]
pub(super) unsafe fn entries<'a>() -> impl Iterator<Item = &'a Entry> {
    // SAFETY: an entry is linked only while its frame is live.
    unsafe { std::iter::successors(THREAD.with(|thread| thread.entry.get()).as_ref(), |entry| entry.previous.as_ref()) }
}

#[inline]
pub(crate) fn stack_limits() -> StackLimits {
    Stacks::with(Stacks::limits)
}

/// Raises the slot limit, unless the guest has had all that it may. Every interpreted frame must be suspended.
#[cold]
pub(crate) fn grow_slot_stack() -> bool {
    // SAFETY: the entries are only read here, within them, and an activation is linked only while it is live.
    let calls =
        || unsafe { entries().filter_map(|entry| entry.activation.get().as_ref()).map(Activation::depth).sum() };
    Stacks::with(|stacks| stacks.grow_slots(calls))
}

/// Whether the interpreter's stack has grown beyond the size that was asked for.
pub(crate) fn has_outgrown_slot_stack() -> bool {
    Stacks::with(Stacks::has_outgrown_slots)
}

/// Lowers the native limit, unless the guest has had all that it may.
#[cold]
pub(crate) fn grow_native_stack() {
    // SAFETY: the entries are only counted here, within them.
    Stacks::with(|stacks| stacks.grow_native(|| unsafe { entries() }.count()));
}

/// Calls a function of Wasm or of the host. Arguments are in `slots`, and results replace them.
///
/// # Safety
/// `record` is a function of a store that this thread may use, and `signature` is its own. `slots` suit that, and number
/// at least [`wager_compiler::abi::INT_ARGUMENTS`].
#[inline]
pub(crate) unsafe fn call(record: *const FuncRecord, signature: &Signature, slots: &mut [u64]) -> Result<(), Unwind> {
    let mut registers = Registers::default();
    // SAFETY: as the caller vouches. An entry or an activation is linked only while it is live.
    unsafe {
        let code = super::prepare_call(record, signature, None, slots.as_ptr(), &mut registers);
        let innermost = entries().next();
        if innermost.is_some() && sys::stack_pointer() < stack_limits().native {
            return Err(super::raise(TrapCode::StackOverflow));
        }
        switch_to_guest();
        let outcome = match innermost {
            Some(entry) => {
                enter(code, &mut registers, entry.activation.get().as_ref().map_or(entry.slots, Activation::top))
            }
            None => enter_outermost(code, &mut registers),
        };
        switch_to_host();
        outcome?;
        registers.take_results(signature, slots.as_mut_ptr());
    }
    Ok(())
}

/// # Safety
/// As for [`enter`], on a thread that runs no Wasm.
#[inline]
unsafe fn enter_outermost(code: usize, registers: &mut Registers) -> Result<(), Unwind> {
    // SAFETY: the registers hold a live context.
    let size = unsafe { (*Context::from_address(registers.context).cells()).max_stack };
    // SAFETY: the thread runs no Wasm, so its stacks are empty, and the code and registers are the caller's.
    unsafe {
        match Stacks::with(|stacks| stacks.origin_for(size)) {
            Some(origin) if !is_check_due() => enter_at_origin(code, registers, origin),
            _ => prepare_and_enter(code, registers, size),
        }
    }
}

/// # Safety
/// As for [`enter_outermost`].
#[cold]
unsafe fn prepare_and_enter(code: usize, registers: &mut Registers, size: usize) -> Result<(), Unwind> {
    super::take_trap_backtrace();
    let failed =
        |error| Unwind::Host(anyhow::Error::new(error).context(format!("cannot reserve a Wasm stack of {size} bytes")));
    crate::vm::resume_timeouts()?;
    // SAFETY: `on_fault` asks only to be called for a fault of its own thread, and takes no lock and allocates nothing.
    let _signal_stack: Option<sys::SignalStack> =
        unsafe { sys::catch_faults(super::fault::on_fault) }.map_err(failed)?;
    // SAFETY: the thread runs no Wasm before the call or after it, and the code and registers are the caller's.
    Stacks::with(|stacks| unsafe {
        let origin = stacks.origin_for(size).map_or_else(|| stacks.replace(size), Ok).map_err(failed)?;
        let outcome = enter_at_origin(code, registers, origin);
        stacks.keep();
        outcome
    })
}

/// # Safety
/// As for [`enter_outermost`], and `origin` is that of the thread's stacks.
#[inline(always)]
unsafe fn enter_at_origin(code: usize, registers: &mut Registers, origin: usize) -> Result<(), Unwind> {
    // SAFETY: both stacks are empty before the call, and again after it.
    unsafe {
        let outcome = enter_on(code, registers, origin as *mut u64, origin);
        Stacks::with(|stacks| stacks.trim());
        outcome
    }
}

/// Calls machine code from within Wasm. `slots` is the first free slot of the interpreter's stack.
///
/// # Safety
/// `code` follows the Wasm convention, and `registers` hold its arguments.
#[inline]
pub(crate) unsafe fn enter(code: usize, registers: &mut Registers, slots: *mut u64) -> Result<(), Unwind> {
    // SAFETY: as the caller vouches.
    unsafe { enter_on(code, registers, slots, 0) }
}

/// # Safety
/// As for [`enter`]. `stack` is the top of an unused Wasm stack, or zero to stay on this one.
#[inline]
unsafe fn enter_on(code: usize, registers: &mut Registers, slots: *mut u64, stack: usize) -> Result<(), Unwind> {
    let entry = std::mem::ManuallyDrop::new(Entry {
        previous: THREAD.with(|thread| thread.entry.get()),
        // SAFETY: the registers hold a live context.
        store: unsafe { (*Context::from_address(registers.context).header()).store },
        frame_pointer: Cell::new(0),
        exit: Cell::new(ptr::null()),
        activation: Cell::new(ptr::null()),
        slots,
        landing: Cell::default(),
        failure: Cell::new(None),
    });
    THREAD.with(|thread| thread.entry.set(&*entry));
    // SAFETY: as the caller vouches. The entry stays linked for exactly this call.
    let has_returned = unsafe { sys::enter(code, registers, entry.frame_pointer.as_ptr(), stack) };
    THREAD.with(|thread| thread.entry.set(entry.previous));
    if has_returned { Ok(()) } else { Err(entry.failure.take().unwrap_or_else(|| super::fault::trap(entry.store))) }
}
