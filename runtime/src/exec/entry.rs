//! Calls from Rust into machine code, and what a thread remembers of them.

use super::fault::Fault;
use super::stacks::{StackLimits, Stacks};
use crate::interpreter::Activation;
use crate::sys::{self, FrameLink, Landing, Registers};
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
    /// The size that was asked for, and where the stacks start, while there are any.
    stacks: Cell<Option<(usize, usize)>>,
    pub limits: Cell<StackLimits>,
    pub guard: Cell<(usize, usize)>,
    pub fault: UnsafeCell<Fault>,
}

thread_local! {
    pub(super) static THREAD: Thread = const {
        Thread {
            entry: Cell::new(ptr::null()),
            stacks: Cell::new(None),
            limits: Cell::new(StackLimits { native: 0, slots: 0 }),
            guard: Cell::new((0, 0)),
            fault: UnsafeCell::new(Fault::NONE),
        }
    };

    static OWN_STACKS: Cell<Option<StacksInUse>> = const { Cell::new(None) };
}

/// Owns the stacks that [`THREAD`] describes.
struct StacksInUse(Option<Stacks>);

impl Drop for StacksInUse {
    fn drop(&mut self) {
        THREAD.with(|thread| thread.stacks.set(None));
        // `exit` in a host function runs this destructor on the very stack that it would unmap.
        if !THREAD.with(|thread| thread.entry.get()).is_null() {
            std::mem::forget(self.0.take());
        }
    }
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
    THREAD.with(|thread| thread.limits.get())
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
        match entries().next() {
            Some(_) if sys::stack_pointer() < stack_limits().native => Err(super::raise(TrapCode::StackOverflow)),
            Some(entry) => {
                enter(code, &mut registers, entry.activation.get().as_ref().map_or(entry.slots, Activation::top))
            }
            None => enter_outermost(code, &mut registers),
        }?;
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
    let origin = match THREAD.with(|thread| thread.stacks.get()) {
        Some((current, origin)) if current == size => origin,
        // SAFETY: as the caller vouches.
        _ => return unsafe { enter_on_new_stacks(code, registers, size) },
    };
    // SAFETY: as the caller vouches, and both stacks are empty.
    unsafe { enter_on(code, registers, origin as *mut u64, origin) }
}

/// # Safety
/// As for [`enter_outermost`].
#[cold]
unsafe fn enter_on_new_stacks(code: usize, registers: &mut Registers, size: usize) -> Result<(), Unwind> {
    super::take_trap_backtrace();
    drop(OWN_STACKS.try_with(Cell::take));
    let failed = |error| anyhow::Error::new(error).context(format!("cannot reserve a Wasm stack of {size} bytes"));
    let stacks = Stacks::new(size).map_err(|error| Unwind::Host(failed(error)))?;
    let origin = stacks.origin();
    THREAD.with(|thread| {
        thread.stacks.set(Some((size, origin)));
        thread.limits.set(stacks.limits());
        thread.guard.set((stacks.guard().start, stacks.guard().end));
    });
    let stacks = StacksInUse(Some(stacks));
    // SAFETY: as the caller vouches, and both stacks are empty.
    let outcome = unsafe { enter_on(code, registers, origin as *mut u64, origin) };
    // On a thread that is ending, they are dropped here.
    _ = OWN_STACKS.try_with(|own| own.set(Some(stacks)));
    outcome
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
