//! Calls from Rust into machine code. A fiber links its entries, innermost first. So does a store, which also knows
//! where its code last came back to Rust. That is all that [`super::frames`] needs to find every frame.

use super::backtrace::Frame;
use super::thread::Thread;
use super::{Fiber, SampleWalk};
use crate::sys::{self, FrameLink, Interrupted, Landing, Registers};
use crate::vm::{Context, Store, Unwind};
use std::cell::Cell;
use std::ops::{ControlFlow, Range};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst, compiler_fence};
use wager_compiler::abi::{FuncRecord, StoreCells, TrapCode};
use wager_compiler::module::Signature;

/// The interpreter's frames between two stretches of machine code.
pub(crate) trait InterpretedFrames {
    /// The first slot that they leave free.
    fn top(&self) -> *mut u64;
    fn depth(&self) -> usize;
    /// Adds at most `most` of them, innermost first.
    fn push_frames(&self, frames: &mut Vec<Frame>, most: usize);
    fn visit_roots(&self, visit: &mut dyn FnMut(&mut u32));
    /// The position in threaded code at which handlers last stopped. Safe to call in a signal handler.
    fn last_stop(&self) -> usize;
    /// Whether the interpreter's handlers or quick code are running in them. Safe to call in a signal handler.
    fn runs_handlers(&self) -> bool;
    /// Adds them to a sample, from a signal handler. If it has interrupted the handlers, `running` has the registers.
    fn sample(&self, walk: &mut SampleWalk<'_>, running: Option<&Interrupted<'_>>) -> ControlFlow<()>;
}

/// One call into machine code that has yet to return.
pub(crate) struct Entry {
    /// The entry before it on its fiber, or zero.
    previous: usize,
    /// Those of the store whose code runs.
    cells: *mut StoreCells,
    /// The store's entry before it, on any fiber, or zero.
    outer: usize,
    /// The frame of the entry itself, where the chain of compiled frames ends.
    frame_pointer: Cell<usize>,
    /// Where the store's code had come back to Rust before this entry. Its own exit is in the cells.
    outer_exit: usize,
    /// The interpreter, while it runs for the frame that came back, or null. It is one word, so that a signal
    /// never finds it half written.
    interpreter: Cell<*const *const dyn InterpretedFrames>,
    /// Whether the host has made the call, and not the interpreter.
    pub(super) is_from_host: bool,
    /// The first free slot of the interpreter's stack.
    pub slots: *mut u64,
}

/// Why a call from the host did not return.
pub(crate) struct Failure {
    pub unwind: Unwind,
    /// Where the unwinding started.
    pub frames: Vec<Frame>,
}

/// Calls a function of Wasm or of the host. Arguments are in `slots`, and results replace them.
///
/// # Safety
/// - `record` is a function of `store`, and `signature` is its own. `caller` is a context of that store.
/// - `slots` hold arguments for it, have room for its results, and number at least [`wager_compiler::abi::INT_ARGUMENTS`].
#[inline(never)]
pub(crate) unsafe fn call(
    store: &mut Store,
    record: *const FuncRecord,
    signature: &Signature,
    caller: Option<Context>,
    slots: &mut [u64],
) -> Result<(), Box<Failure>> {
    let cells = store.cells();
    if store.retirement_mark.is_behind() {
        release_if_idle(store);
    }
    let mut registers = Registers::default();
    // SAFETY: the record and the slots are as the caller vouches.
    let prepare =
        |registers: &mut _| unsafe { super::prepare_call(record, signature, caller, slots.as_ptr(), registers) };
    let sizes = store.stack_sizes;
    // SAFETY: this function is never inlined, so the address is the running thread's. A call on its present fiber may be suspended and move to another, but does
    // not use it again. A call on a new fiber is not async, and so stays.
    let thread = unsafe { &*Thread::locate() };
    if let Some(fiber) = thread.fiber_underfoot() {
        let code = prepare(&mut registers);
        // SAFETY: the fiber outlives all that runs on its stack, and the registers suit the code.
        unsafe { fiber.call_within(cells, code, &mut registers) }?;
    } else {
        // SAFETY: the record is live.
        let callee = unsafe { (*record).index };
        let _signal_stack = thread.prepare(callee).map_err(|error| Failure::early(error.into()))?;
        let fiber = thread.take_fiber(sizes).map_err(Failure::early)?;
        let origin = fiber.stacks.origin();
        let code = prepare(&mut registers);
        // SAFETY: the fiber was idle, so both its stacks are empty. The registers suit the code.
        let outcome = thread
            .run(&fiber, || unsafe { fiber.call(cells, code, &mut registers, origin as _, fiber.stacks.native()) });
        thread.release(fiber);
        outcome?;
    }
    // SAFETY: the function has returned its results in these registers, and the slots have room for them.
    unsafe { registers.take_results(signature, slots.as_mut_ptr()) };
    Ok(())
}

/// Runs code of the host's that comes before or after a call, with the right to wait that the guest has during it.
pub(crate) fn as_guest<T>(store: &mut Store, run: impl FnOnce(&mut Store) -> T) -> T {
    let fiber = Thread::with(|thread| thread.fiber_underfoot().map(ptr::from_ref));
    // SAFETY: a fiber outlives all that runs on its stack.
    match fiber.map(|fiber| unsafe { &*fiber }) {
        Some(fiber) => fiber.suspension.during_call(store.cells(), || run(store)),
        None => run(store),
    }
}

/// Runs the runtime's own work in a host function, with the right to wait that the guest has: so its calls may yield.
/// No frame between the guest and the end of `run` may hold anything that is not `Send`.
#[cfg(feature = "component-model")]
#[inline]
pub(crate) fn as_runtime<T>(store: &mut Store, run: impl FnOnce(&mut Store) -> T + Send) -> T {
    // The callback of a deadline may ask for a yield.
    let may_wait = store.requires_async || store.deadlines.is_interruptible;
    let fiber = may_wait.then(|| Thread::with(|thread| thread.fiber_underfoot().map(ptr::from_ref)));
    // SAFETY: a fiber outlives all that runs on its stack.
    match fiber.flatten().map(|fiber| unsafe { &*fiber }) {
        Some(fiber) => fiber.suspension.during_builtin(|| run(store)),
        None => run(store),
    }
}

/// Runs code of the host's that the runtime has called, without the right to wait.
#[cfg(feature = "component-model")]
pub(crate) fn as_foreign<T>(run: impl FnOnce() -> T) -> T {
    let fiber = Thread::with(|thread| thread.fiber_underfoot().map(ptr::from_ref));
    // SAFETY: a fiber outlives all that runs on its stack.
    match fiber.map(|fiber| unsafe { &*fiber }) {
        Some(fiber) => fiber.suspension.with_right(super::suspension::Right::Nobody, run),
        None => run(),
    }
}

/// The same for code that cannot be handed the store, such as a future, and that finds it with [`with_lent`].
#[cfg(feature = "component-model")]
pub(crate) fn lend<T>(store: &mut Store, run: impl FnOnce() -> T) -> T {
    as_foreign(|| Thread::with(|thread| thread.with_lent(store, |_| run())))
}

/// Gives nothing outside [`lend`], and within another use of this.
#[cfg(feature = "component-model")]
pub(crate) fn with_lent<T>(run: impl FnOnce(Option<&mut Store>) -> T) -> T {
    // SAFETY: `lend` borrows the store exclusively while the pointer is set, and it is taken out for as long as the
    // reference lasts. No fiber can be suspended meanwhile.
    as_foreign(|| Thread::with(|thread| thread.with_lent(ptr::null_mut(), |store| run(unsafe { store.as_mut() }))))
}

/// Has all the store's instances let go of their replaced code, unless a call is under way.
#[cold]
fn release_if_idle(store: &mut Store) {
    // SAFETY: the store is borrowed, so none of its code runs. Without a fiber, its only frames are those of other tasks,
    // which wait in the runtime. So no caller has any of its code in hand.
    unsafe {
        if (*store.cells()).fiber == 0 {
            store.retirement_mark.advance();
            store.instances_with_replaced_code().for_each(|instance| super::release_replaced_code(instance));
        }
    }
}

impl Failure {
    #[cold]
    fn early(unwind: Unwind) -> Box<Self> {
        Box::new(Self { unwind, frames: Vec::new() })
    }
}

impl Fiber {
    /// Innermost first. They must not be kept beyond the caller's own work, since each ends with its call.
    #[inline]
    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        // SAFETY: `enter_on` links an entry only while its frame is live.
        let at = |address: usize| unsafe { (address as *const Entry).as_ref() };
        std::iter::successors(at(self.entry.get()), move |entry| at(entry.previous))
    }

    /// The fiber that waits for this one, which is running.
    pub(super) fn outer(&self) -> Option<&Self> {
        // SAFETY: `Thread::run` has named the fiber that an outer `run` is borrowing, if there is one.
        unsafe { (self.outer.get() as *const Self).as_ref() }
    }

    /// A call from code of the host's that runs on this fiber.
    ///
    /// # Safety
    /// As for [`Self::enter`], and the cells are those of the code's store.
    #[inline(never)]
    unsafe fn call_within(
        &self,
        cells: *mut StoreCells,
        code: usize,
        registers: &mut Registers,
    ) -> Result<(), Box<Failure>> {
        if sys::stack_pointer() < self.limits().native {
            let unwind = super::raise(TrapCode::StackOverflow);
            return Err(Box::new(Failure { unwind, frames: self.backtrace.take() }));
        }
        let top = |entry: &Entry| entry.interpreter().map_or(entry.slots, |frames| frames.top());
        let slots = self.entries().next().map_or(self.stacks.origin() as *mut u64, top);
        // SAFETY: the caller vouches for the call, and no frame uses the slots above the innermost entry's.
        self.suspension.during_call(cells, || unsafe { self.call(cells, code, registers, slots, 0..0) })
    }

    /// # Safety
    /// As for [`Self::enter_on`], and the cells are those of the code's store.
    #[inline(always)]
    unsafe fn call(
        &self,
        cells: *mut StoreCells,
        code: usize,
        registers: &mut Registers,
        slots: *mut u64,
        stack: Range<usize>,
    ) -> Result<(), Box<Failure>> {
        let this = ptr::from_ref(self) as usize;
        // SAFETY: the store is lent to this call, so nothing else uses its cells.
        let outcome = unsafe {
            let before = ptr::replace(&raw mut (*cells).fiber, this);
            let outcome = self.enter_on::<true>(cells, code, registers, slots, stack);
            (*cells).fiber = before;
            outcome
        };
        outcome.map_err(|unwind| Box::new(Failure { unwind, frames: self.backtrace.take() }))
    }

    /// Calls machine code from within Wasm.
    ///
    /// # Safety
    /// - The caller runs on this fiber, as does the code's store.
    /// - `code` follows the Wasm convention, and `registers` hold its context and its arguments.
    /// - No frame uses the interpreter's stack from `slots` on.
    #[inline]
    pub(crate) unsafe fn enter(&self, code: usize, registers: &mut Registers, slots: *mut u64) -> Result<(), Unwind> {
        // SAFETY: these are the caller's conditions, and it stays on its stack. The registers hold a live context.
        unsafe {
            self.enter_on::<false>(Context::from_address(registers.context).cells(), code, registers, slots, 0..0)
        }
    }

    /// # Safety
    /// As for [`Self::enter`], but if `stack` is not `0..0`, it is this fiber's native stack, which is empty.
    /// The cells are those of the code's store.
    #[inline(always)]
    unsafe fn enter_on<const IS_FROM_HOST: bool>(
        &self,
        cells: *mut StoreCells,
        code: usize,
        registers: &mut Registers,
        slots: *mut u64,
        stack: Range<usize>,
    ) -> Result<(), Unwind> {
        let previous = self.entry.get();
        // SAFETY: the store is lent to this call, and the reference is to an atomic field.
        let (outer, outer_exit, is_in_host) = unsafe { ((*cells).entry, (*cells).exit, &(*cells).is_in_host) };
        let entry = Entry {
            previous,
            cells,
            outer,
            frame_pointer: Cell::new(0),
            outer_exit,
            interpreter: Cell::new(ptr::null()),
            is_from_host: IS_FROM_HOST,
            slots,
        };
        // A sample can come between any two instructions, so an entry is whole for as long as it is linked.
        compiler_fence(SeqCst);
        self.entry.set(ptr::from_ref(&entry) as usize);
        // SAFETY: the store is lent to this call.
        unsafe { (*cells).entry = ptr::from_ref(&entry) as usize };
        if IS_FROM_HOST {
            self.switch_to_guest(is_in_host, ());
        }
        // SAFETY: the caller vouches for the code and the stack. The entry stays linked for exactly this call, and the
        // store lent to it.
        let has_returned = unsafe {
            let has_returned = sys::enter(code, registers, entry.frame_pointer.as_ptr(), stack);
            (*cells).entry = entry.outer;
            (*cells).exit = entry.outer_exit;
            has_returned
        };
        if IS_FROM_HOST {
            self.switch_to_host(is_in_host);
        }
        self.entry.set(entry.previous);
        compiler_fence(SeqCst);
        if has_returned { Ok(()) } else { Err(self.failure.take().unwrap_or_else(|| self.trap_of_fault(&entry))) }
    }

    /// For an entry that a fault has just ended.
    #[cold]
    fn trap_of_fault(&self, entry: &Entry) -> Unwind {
        let fault = self.fault.get();
        // SAFETY: since the fault, the thread has only returned to here.
        let (unit, callers) = unsafe { fault.units() };
        let (code, frames) = super::backtrace::of_fault(&fault, unit, callers);
        self.remember(frames, entry);
        Unwind::Trap(code)
    }

    /// Runs `serve` for a stub that a store's code has called. Gives its result, or the place to unwind to.
    ///
    /// # Safety
    /// - The cells are that store's.
    /// - `exit` links to the frame that called the stub, and that frame lasts until this returns.
    #[inline(always)]
    pub(crate) unsafe fn serve<T>(
        cells: *mut StoreCells,
        exit: *const FrameLink,
        serve: impl FnOnce(&Self, &Entry) -> Result<T, Unwind>,
    ) -> Result<T, *const Landing> {
        // SAFETY: `call` names the fiber in the cells for as long as the store's code runs on it. Machine code runs only
        // within an entry, which outlives the stub.
        let (fiber, entry) = unsafe {
            let fiber = &*((*cells).fiber as *const Self);
            let entry = &*((*cells).entry as *const Entry);
            (*cells).exit = exit as usize;
            (fiber, entry)
        };
        serve(fiber, entry).map_err(|unwind| entry.landing_for(fiber, unwind))
    }
}

impl Entry {
    /// Shows the interpreter's frames to every walk while `run` runs.
    #[inline(always)]
    pub fn interpret<T>(&self, frames: &dyn InterpretedFrames, run: impl FnOnce() -> T) -> T {
        // SAFETY: this only forgets the lifetime, and the pointer is removed before that ends. `run` does not unwind.
        let frames = unsafe { std::mem::transmute::<&dyn InterpretedFrames, *const dyn InterpretedFrames>(frames) };
        // As for the entry itself, a sample must find the frames whole.
        compiler_fence(SeqCst);
        self.interpreter.set(&raw const frames);
        let outcome = run();
        self.interpreter.set(ptr::null());
        compiler_fence(SeqCst);
        outcome
    }

    pub(super) fn cells(&self) -> *mut StoreCells {
        self.cells
    }

    pub(super) fn outer(&self) -> usize {
        self.outer
    }

    pub(super) fn frame_pointer(&self) -> usize {
        self.frame_pointer.get()
    }

    pub(super) fn outer_exit(&self) -> usize {
        self.outer_exit
    }

    /// Where the store's code last came back to Rust. That frame may be gone.
    pub(super) fn last_exit_of_store(&self) -> usize {
        // SAFETY: the store outlives its entries, and this reads one aligned word.
        unsafe { (&raw const (*self.cells).exit).read_volatile() }
    }

    #[inline(always)]
    pub(super) fn is_in_host(&self) -> &AtomicBool {
        // SAFETY: the store outlives its entries, and this borrows only an atomic field.
        unsafe { &(*self.cells).is_in_host }
    }

    pub(super) fn interpreter(&self) -> Option<&dyn InterpretedFrames> {
        // SAFETY: `interpret` keeps the frames borrowed for as long as the pointer is set.
        unsafe { self.interpreter.get().as_ref().map(|frames| &**frames) }
    }

    pub(super) fn interpreted_depth(&self) -> usize {
        self.interpreter().map_or(0, |frames| frames.depth())
    }

    /// The nearest handler among the compiled frames for an exception, and otherwise the entry itself.
    #[cold]
    fn landing_for(&self, fiber: &Fiber, unwind: Unwind) -> *const Landing {
        let is_exception = matches!(unwind, Unwind::Exception);
        let handler = if is_exception { self.find_handler() } else { None };
        if is_exception {
            fiber.follow_exception(handler.is_some(), |frames| self.push_compiled_frames(frames));
        }
        fiber.landing.set(handler.unwrap_or_else(|| {
            fiber.failure.set(Some(unwind));
            sys::landing_of(self.frame_pointer.get())
        }));
        fiber.landing.as_ptr()
    }
}

impl Thread {
    /// The innermost fiber that this thread has entered. A host function may since have moved to a stack of its own.
    #[inline(always)]
    pub(super) fn fiber(&self) -> Option<&Fiber> {
        // SAFETY: `run` sets the pointer only while it borrows the fiber, and whoever asks runs within that.
        unsafe { self.running().as_ref() }
    }
}
