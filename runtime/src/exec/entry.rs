//! Calls from Rust into machine code, and the frames that they lead to.
//!
//! A fiber links its entries, innermost first. A store knows the fiber that last entered its code, and that fiber's
//! entry knows the one before. So a walk finds all of a store's frames, also those of fibers that are suspended or
//! blocked on another thread, and needs no thread-local and no lock.

use super::backtrace::Frame;
use super::thread::Thread;
use super::{Fiber, Unit};
use crate::sys::{self, FrameLink, Landing, Registers};
use crate::vm::{Context, Store, Unwind};
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::ControlFlow;
use std::ptr;
use wager_compiler::abi::{FuncRecord, StoreCells, TrapCode};
use wager_compiler::artifact::CallSite;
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
    pub(super) cells: *mut StoreCells,
    /// If this is the store's first entry on its fiber: the fiber that the store was on before, or zero.
    outer_fiber: usize,
    /// The frame of the entry itself, where the chain of compiled frames ends.
    pub(super) frame_pointer: Cell<usize>,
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

/// A part of a store's stack that is waiting for Rust.
pub(super) enum Waiting<'a> {
    Interpreted(&'a dyn InterpretedFrames),
    Compiled(CompiledFrame<'a>),
}

/// A frame of machine code that waits at a call.
pub(super) struct CompiledFrame<'a> {
    pub unit: &'a Unit,
    pub call: &'a CallSite,
    frame_pointer: usize,
}

impl CompiledFrame<'_> {
    fn stack_pointer(&self) -> usize {
        self.frame_pointer - self.call.frame_bytes as usize
    }

    fn handler(&self) -> Option<Landing> {
        let pc = self.unit.start + self.call.handler? as usize;
        Some(Landing { pc, stack_pointer: self.stack_pointer(), frame_pointer: self.frame_pointer })
    }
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
    let mut registers = Registers::default();
    // SAFETY: the record and the slots are as the caller vouches.
    let code = unsafe { super::prepare_call(record, signature, None, slots.as_ptr(), &mut registers) };
    let cells = store.cells();
    let sizes = store.stack_sizes;
    // The thread is not borrowed during this call, since the fiber may be async and move to another.
    if let Some(fiber) = Thread::with(|thread| thread.fiber_underfoot().map(ptr::from_ref)) {
        // SAFETY: the fiber outlives all that runs on its stack. The registers suit the code, as prepared above.
        unsafe { (*fiber).call_within(cells, code, &mut registers) }?;
    } else {
        Thread::with(|thread| {
            let _signal_stack = thread.prepare().map_err(|error| Failure::early(error.into()))?;
            let fiber = thread.take_fiber(sizes).map_err(Failure::early)?;
            let origin = fiber.stacks.origin();
            // SAFETY: the fiber was idle, so both its stacks are empty. The registers suit the code.
            let outcome =
                thread.run(&fiber, || unsafe { fiber.call(cells, code, &mut registers, origin as _, origin) });
            thread.release(fiber);
            outcome
        })?;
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

    fn interpreter(&self) -> Option<&dyn InterpretedFrames> {
        // SAFETY: `interpret` keeps the frames borrowed for as long as the pointer is set.
        self.interpreter.get().map(|frames| unsafe { &*frames })
    }

    pub(super) fn interpreted_depth(&self) -> usize {
        self.interpreter().map_or(0, |frames| frames.depth())
    }

    /// For each compiled frame above `link`: the address that it will be returned to at, and its frame pointer.
    ///
    /// # Safety
    /// `link` is this entry's own frame pointer, or that of a frame within it that outlives the iterator.
    pub(super) unsafe fn frames_above(&self, mut link: *const FrameLink) -> impl Iterator<Item = (usize, usize)> {
        let end = self.frame_pointer.get();
        std::iter::from_fn(move || {
            if link as usize == end {
                return None;
            }
            // SAFETY: compiled code and the stubs keep the chain, and it leads to the entry.
            let FrameLink { caller, return_address } = unsafe { link.read() };
            link = caller;
            (caller as usize != end).then_some((return_address, caller as usize))
        })
    }

    fn compiled_frames(&self) -> impl Iterator<Item = CompiledFrame<'_>> {
        // SAFETY: Rust has an entry in hand only once its code has come back through `serve`, which set the exit.
        unsafe { self.frames_above(self.exit.get()) }.map(|(return_address, frame_pointer)| {
            // SAFETY: a store keeps the code of its frames.
            let Some(unit) = (unsafe { Unit::containing(return_address) }) else { unreachable!("unknown code") };
            CompiledFrame { unit, call: unit.call_returning_to(return_address), frame_pointer }
        })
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

    /// As [`walk`], for the store of this entry, which need not be linked any more.
    pub(super) fn walk_store(&self, visit: impl FnMut(Waiting<'_>) -> ControlFlow<()>) {
        // SAFETY: the store is lent to the entry's call, whose own Rust code is asking.
        _ = unsafe { walk_from(self.cells, visit) };
    }
}

/// Visits the store's frames on all its fibers, innermost first.
pub(super) fn walk(store: &Store, visit: impl FnMut(Waiting<'_>) -> ControlFlow<()>) {
    // SAFETY: the store is borrowed, so none of its code is running.
    _ = unsafe { walk_from(store.cells(), visit) };
}

/// # Safety
/// The cells are those of a live store, none of whose code runs during this call.
unsafe fn walk_from(cells: *mut StoreCells, mut visit: impl FnMut(Waiting<'_>) -> ControlFlow<()>) -> ControlFlow<()> {
    // SAFETY: the store is live.
    let mut next = unsafe { (*cells).fiber };
    // SAFETY: a fiber is named only while a call waits on it. One whose future was leaked is leaked too.
    while let Some(fiber) = unsafe { (std::mem::take(&mut next) as *const Fiber).as_ref() } {
        for entry in fiber.entries().filter(|entry| entry.cells == cells) {
            entry.interpreter().map_or(ControlFlow::Continue(()), |frames| visit(Waiting::Interpreted(frames)))?;
            entry.compiled_frames().map(Waiting::Compiled).try_for_each(&mut visit)?;
            next = entry.outer_fiber;
        }
    }
    ControlFlow::Continue(())
}

/// Visits each GC reference in the store's Wasm frames. It may be null or an i31.
pub(crate) fn visit_stack_roots(store: &mut Store, visit: &mut dyn FnMut(&mut u32)) {
    walk(store, |waiting| {
        match waiting {
            Waiting::Interpreted(frames) => frames.visit_roots(visit),
            Waiting::Compiled(frame) => {
                for &root in &frame.call.roots {
                    // SAFETY: the frame waits at a call, for which the compiler has recorded where its references are.
                    visit(unsafe { &mut *((frame.stack_pointer() + root as usize) as *mut u32) });
                }
            }
        }
        ControlFlow::Continue(())
    });
}
