//! Calls from Rust into machine code. A fiber links these entries, innermost first, and each knows where its code
//! last came back to Rust. That is all that [`super::frames`] needs to find every frame.

use super::Fiber;
use super::backtrace::Frame;
use super::thread::Thread;
use crate::sys::{self, FrameLink, Landing, Registers};
use crate::vm::{Context, Store, Unwind};
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr;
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
}

/// One call into machine code that has yet to return.
pub(crate) struct Entry {
    previous: usize,
    /// Those of the store whose code runs.
    cells: *mut StoreCells,
    /// If this is the store's first entry on its fiber: the fiber that the store was on before, or zero.
    outer_fiber: usize,
    /// The frame of the entry itself, where the chain of compiled frames ends.
    frame_pointer: Cell<usize>,
    /// The link to the frame from which the code last came back to Rust.
    exit: Cell<*const FrameLink>,
    /// The interpreter, while it runs for that frame.
    interpreter: Cell<Option<*const dyn InterpretedFrames>>,
    /// The first free slot of the interpreter's stack.
    pub slots: *mut u64,
    landing: Cell<Landing>,
    /// Why the code was left without returning, unless it faulted.
    failure: Cell<Option<Unwind>>,
}

/// Why a call from the host did not return.
pub(crate) struct Failure {
    pub unwind: Unwind,
    /// Where the unwinding started. Empty for an exception.
    pub frames: Vec<Frame>,
}

/// Calls a function of Wasm or of the host. Arguments are in `slots`, and results replace them.
///
/// # Safety
/// - `record` is a function of `store`, and `signature` is its own.
/// - `slots` hold arguments for it, have room for its results, and number at least [`wager_compiler::abi::INT_ARGUMENTS`].
#[inline]
pub(crate) unsafe fn call(
    store: &mut Store,
    record: *const FuncRecord,
    signature: &Signature,
    slots: &mut [u64],
) -> Result<(), Box<Failure>> {
    let cells = store.cells();
    // SAFETY: the record's context is the store's, and the store is borrowed, so none of its code runs. Without a
    // fiber it has no frame either, so no caller has any of its code in hand.
    unsafe {
        let instance = Context::from_address((*record).context).instance();
        if let Some(instance) = instance.filter(|instance| instance.keeps_replaced_code() && (*cells).fiber == 0) {
            super::release_replaced_code(instance);
        }
    }
    let mut registers = Registers::default();
    // SAFETY: the record and the slots are as the caller vouches.
    let code = unsafe { super::prepare_call(record, signature, None, slots.as_ptr(), &mut registers) };
    let sizes = store.stack_sizes;
    // SAFETY: this is the running thread's. A call on its present fiber may be suspended and move to another, but does
    // not use it again. A call on a new fiber is not async, and so stays.
    let thread = unsafe { &*Thread::locate() };
    if let Some(fiber) = thread.fiber_underfoot() {
        // SAFETY: the fiber outlives all that runs on its stack. The registers suit the code, as prepared above.
        unsafe { fiber.call_within(cells, code, &mut registers) }?;
    } else {
        let _signal_stack = thread.prepare().map_err(|error| Failure::early(error.into()))?;
        let fiber = thread.take_fiber(sizes).map_err(Failure::early)?;
        let origin = fiber.stacks.origin();
        // SAFETY: the fiber was idle, so both its stacks are empty. The registers suit the code.
        let outcome = thread.run(&fiber, || unsafe { fiber.call(cells, code, &mut registers, origin as _, origin) });
        thread.release(fiber);
        outcome?;
    }
    // SAFETY: the function has returned its results in these registers, and the slots have room for them.
    unsafe { registers.take_results(signature, slots.as_mut_ptr()) };
    Ok(())
}

impl Failure {
    #[cold]
    fn early(unwind: Unwind) -> Box<Self> {
        Box::new(Self { unwind, frames: Vec::new() })
    }
}

impl Fiber {
    /// The fiber that runs this context's code.
    ///
    /// # Safety
    /// The caller runs on behalf of that code, which has come back to Rust.
    #[inline(always)]
    pub(crate) unsafe fn of<'a>(context: Context) -> &'a Self {
        // SAFETY: `call` names the fiber in the store's cells for as long as the store's code runs on it.
        unsafe { &*((*context.cells()).fiber as *const Self) }
    }

    /// Innermost first. They must not be kept beyond the caller's own work, since each ends with its call.
    #[inline]
    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        // SAFETY: `enter_on` links an entry only while its frame is live.
        let at = |address: usize| unsafe { (address as *const Entry).as_ref() };
        std::iter::successors(at(self.entry.get()), move |entry| at(entry.previous))
    }

    /// A call from code of the host's that runs on this fiber.
    ///
    /// # Safety
    /// As for [`Self::enter`], and the cells are those of the code's store.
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
        self.suspension.during_call(cells, || unsafe { self.call(cells, code, registers, slots, 0) })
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
        stack: usize,
    ) -> Result<(), Box<Failure>> {
        let this = ptr::from_ref(self) as usize;
        self.switch_to_guest();
        // SAFETY: the store is lent to this call, so nothing else uses its cells.
        let outcome = unsafe {
            let before = ptr::replace(&raw mut (*cells).fiber, this);
            let outcome = self.enter_on(code, registers, slots, stack, if before == this { 0 } else { before });
            (*cells).fiber = before;
            outcome
        };
        self.switch_to_host();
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
        // SAFETY: these are the caller's conditions, and it stays on its stack.
        unsafe { self.enter_on(code, registers, slots, 0, 0) }
    }

    /// # Safety
    /// As for [`Self::enter`], but if `stack` is not zero, it is the top of this fiber's native stack, which is empty.
    #[inline(always)]
    unsafe fn enter_on(
        &self,
        code: usize,
        registers: &mut Registers,
        slots: *mut u64,
        stack: usize,
        outer_fiber: usize,
    ) -> Result<(), Unwind> {
        let entry = ManuallyDrop::new(Entry {
            previous: self.entry.get(),
            // SAFETY: the registers hold a live context.
            cells: unsafe { Context::from_address(registers.context) }.cells(),
            outer_fiber,
            frame_pointer: Cell::new(0),
            exit: Cell::new(ptr::null()),
            interpreter: Cell::new(None),
            slots,
            landing: Cell::default(),
            failure: Cell::new(None),
        });
        self.entry.set(ptr::from_ref(&*entry) as usize);
        // SAFETY: the caller vouches for the code and the stack. The entry stays linked for exactly this call.
        let has_returned = unsafe { sys::enter(code, registers, entry.frame_pointer.as_ptr(), stack) };
        self.entry.set(entry.previous);
        if has_returned { Ok(()) } else { Err(entry.failure.take().unwrap_or_else(|| self.trap_of_fault(&entry))) }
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

    /// Runs `serve` for a stub that this context's code has called. Gives its result, or the place to unwind to.
    ///
    /// # Safety
    /// `exit` links to the frame that called the stub, and that frame lasts until this returns.
    #[inline(always)]
    pub(crate) unsafe fn serve<T>(
        context: Context,
        exit: *const FrameLink,
        serve: impl FnOnce(&Self, &Entry) -> Result<T, Unwind>,
    ) -> Result<T, *const Landing> {
        // SAFETY: machine code runs only within an entry, which outlives the stub.
        let (fiber, entry) = unsafe {
            let fiber = Self::of(context);
            (fiber, &*(fiber.entry.get() as *const Entry))
        };
        entry.exit.set(exit);
        serve(fiber, entry).map_err(|unwind| entry.landing_for(unwind))
    }
}

impl Entry {
    /// Shows the interpreter's frames to every walk while `run` runs.
    #[inline(always)]
    pub fn interpret<T>(&self, frames: &dyn InterpretedFrames, run: impl FnOnce() -> T) -> T {
        // SAFETY: this only forgets the lifetime, and the pointer is removed before that ends. `run` does not unwind.
        let frames = unsafe { std::mem::transmute::<&dyn InterpretedFrames, *const dyn InterpretedFrames>(frames) };
        self.interpreter.set(Some(frames));
        let outcome = run();
        self.interpreter.set(None);
        outcome
    }

    pub(super) fn cells(&self) -> *mut StoreCells {
        self.cells
    }

    pub(super) fn outer_fiber(&self) -> usize {
        self.outer_fiber
    }

    pub(super) fn frame_pointer(&self) -> usize {
        self.frame_pointer.get()
    }

    pub(super) fn exit(&self) -> *const FrameLink {
        self.exit.get()
    }

    pub(super) fn interpreter(&self) -> Option<&dyn InterpretedFrames> {
        // SAFETY: `interpret` keeps the frames borrowed for as long as the pointer is set.
        self.interpreter.get().map(|frames| unsafe { &*frames })
    }

    pub(super) fn interpreted_depth(&self) -> usize {
        self.interpreter().map_or(0, |frames| frames.depth())
    }

    /// The nearest handler among the compiled frames for an exception, and otherwise the entry itself.
    #[cold]
    fn landing_for(&self, unwind: Unwind) -> *const Landing {
        let is_exception = matches!(unwind, Unwind::Exception);
        let handler = is_exception.then(|| self.compiled_frames().find_map(|frame| frame.handler())).flatten();
        self.landing.set(handler.unwrap_or_else(|| {
            self.failure.set(Some(unwind));
            sys::landing_of(self.frame_pointer.get())
        }));
        self.landing.as_ptr()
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
