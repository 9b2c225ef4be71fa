//! Reads native frames: those that wait for Rust, and those that a fault has interrupted.
//!
//! Compiled code keeps a chain of frame pointers, which ends at its entry. The word before a unit's code names the
//! unit, and the unit records each call's frame size, handler and references. So a walk takes no lock.
//!
//! A walk follows the store's own chain of entries, whichever fibers they are on. It never reads another store's, whose
//! calls may be coming and going on another thread.

use super::backtrace::MAX_FRAMES;
use super::thread::Thread;
use super::{Entry, InterpretedFrames, Unit};
use crate::settings::StackSizes;
use crate::sys::{self, CodeBlock, FrameLink, Interrupted, Landing, SignalStack};
use crate::vm::{Instance, Store};
use rustc_hash::FxHashSet;
use std::ops::ControlFlow;
use wager_compiler::abi::{StoreCells, UNIT_PREFIX_BYTES};
use wager_compiler::artifact::CallSite;

/// What a block of quick code has in place of a unit's address.
pub(crate) const QUICK_PREFIX: usize = 1;

impl Unit {
    /// Gives nothing for a thunk, a stub or Rust's code.
    ///
    /// # Safety
    /// `pc` is where a native frame runs or will be returned to, and the code of that frame is kept for `'a`.
    unsafe fn containing<'a>(pc: usize) -> Option<&'a Self> {
        let prefix = CodeBlock::start_of(pc)? - UNIT_PREFIX_BYTES;
        // SAFETY: the block that holds a live `pc` is the one found. Its prefix is null, or the unit that owns it.
        unsafe { (*(prefix as *const *const Self)).as_ref() }
    }

    /// # Safety
    /// `start` is that of a unit which is kept for `'a`. One that has just been running is kept until its instance
    /// next [releases](release_replaced_code) code.
    #[inline]
    pub unsafe fn starting_at<'a>(start: usize) -> &'a Self {
        // SAFETY: the linker wrote the unit's address to the prefix.
        unsafe { &**((start - UNIT_PREFIX_BYTES) as *const *const Self) }
    }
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

    /// Where the frame catches an exception.
    fn handler(&self) -> Option<Landing> {
        let pc = self.unit.start + self.call.handler? as usize;
        Some(Landing { pc, stack_pointer: self.stack_pointer(), frame_pointer: self.frame_pointer })
    }
}

impl Entry {
    /// For each compiled frame above `link`: the address that it will be returned to at, and its frame pointer.
    ///
    /// # Safety
    /// `link` is this entry's own frame pointer, or that of a frame within it that outlives the iterator.
    unsafe fn frames_above(&self, mut link: *const FrameLink) -> impl Iterator<Item = (usize, usize)> {
        let end = self.frame_pointer();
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

    /// # Safety
    /// `exit` is where this entry's code has come back to Rust, and that frame outlives the iterator.
    unsafe fn compiled_frames(&self, exit: usize) -> impl Iterator<Item = CompiledFrame<'_>> {
        // SAFETY: an exit links to a frame within its entry.
        unsafe { self.frames_above(exit as *const FrameLink) }.map(|(return_address, frame_pointer)| {
            // SAFETY: an instance keeps the code that its store's frames are in.
            let Some(unit) = (unsafe { Unit::containing(return_address) }) else { unreachable!("unknown code") };
            CompiledFrame { unit, call: unit.call_returning_to(return_address), frame_pointer }
        })
    }

    /// The compiled frames of the store's innermost entry. Only `serve` may ask, once its work is done.
    pub(super) fn unwinding_frames(&self) -> impl Iterator<Item = CompiledFrame<'_>> {
        // SAFETY: the entry that `serve` runs for is the innermost again, and so has its exit in the cells.
        unsafe { self.compiled_frames((*self.cells()).exit) }
    }

    /// The nearest place where one of those frames catches an exception.
    pub(super) fn find_handler(&self) -> Option<Landing> {
        self.unwinding_frames().find_map(|frame| frame.handler())
    }

    /// As [`walk`], for the store of this entry, which need not be linked any more.
    pub(super) fn walk_store(&self, visit: impl FnMut(Waiting<'_>) -> ControlFlow<()>) {
        // SAFETY: the store is lent to the entry's call, whose own Rust code is asking.
        _ = unsafe { walk_from(self.cells(), visit) };
    }
}

/// Visits the store's frames on all its fibers, innermost first.
pub(super) fn walk(store: &Store, visit: impl FnMut(Waiting<'_>) -> ControlFlow<()>) {
    // SAFETY: the store is borrowed, so none of its code is running.
    _ = unsafe { walk_from(store.cells(), visit) };
}

/// The same, and then those of its tasks that are not running.
fn walk_all(store: &Store, mut visit: impl FnMut(Waiting<'_>) -> ControlFlow<()>) {
    walk(store, &mut visit);
    for chain in store.chains.iter() {
        // SAFETY: the store is borrowed, and a chain that it has set aside stays as it is until it is taken up again.
        _ = unsafe { walk_chain(chain.entry, chain.exit, &mut visit) };
    }
}

/// # Safety
/// The cells are those of a live store, none of whose code runs during this call.
unsafe fn walk_from(cells: *mut StoreCells, visit: impl FnMut(Waiting<'_>) -> ControlFlow<()>) -> ControlFlow<()> {
    // SAFETY: the store is live and at rest, and its cells name its innermost call.
    unsafe { walk_chain((*cells).entry, (*cells).exit, visit) }
}

/// # Safety
/// `next` is zero, or an entry whose code has come back to Rust at `exit`. It and those outside it wait during this call.
unsafe fn walk_chain(
    mut next: usize,
    mut exit: usize,
    mut visit: impl FnMut(Waiting<'_>) -> ControlFlow<()>,
) -> ControlFlow<()> {
    // SAFETY: an entry is linked only while its call waits for the one who has the store.
    while let Some(entry) = unsafe { (next as *const Entry).as_ref() } {
        entry.interpreter().map_or(ControlFlow::Continue(()), |frames| visit(Waiting::Interpreted(frames)))?;
        // SAFETY: the cells have the exit of the store's innermost entry, and each entry that of the one before.
        unsafe { entry.compiled_frames(exit) }.map(Waiting::Compiled).try_for_each(&mut visit)?;
        next = entry.outer();
        exit = entry.outer_exit();
    }
    ControlFlow::Continue(())
}

/// Visits each GC reference in the store's Wasm frames. It may be null or an i31.
pub(crate) fn visit_stack_roots(store: &mut Store, visit: &mut dyn FnMut(&mut u32)) {
    walk_all(store, |waiting| {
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

/// Lets go of the instance's replaced code, except what its store's frames are in.
///
/// # Safety
/// - None of the store's code runs during this call.
/// - The caller uses no unit and no address of code afterwards that it has obtained before.
#[cold]
pub(crate) unsafe fn release_replaced_code(instance: &Instance) {
    let mut running = FxHashSet::default();
    let note = |waiting: Waiting<'_>| {
        if let Waiting::Compiled(frame) = waiting {
            running.insert(frame.unit.start);
        }
        ControlFlow::Continue(())
    };
    // SAFETY: the store outlives its instance, and is at rest. The walk finds all its frames. Compiled code loads a
    // record's address of code just before it calls it, so no frame holds one in a register.
    unsafe {
        walk_all(instance.context().store(), note);
        instance.release_replaced_code(|start| running.contains(&start));
    }
}

/// What the signal handler notes of a fault. The return addresses are about to be overwritten.
#[derive(Clone, Copy)]
pub(super) struct Fault {
    pub pc: usize,
    pub is_stack_overflow: bool,
    callers: [usize; MAX_FRAMES],
    depth: usize,
}

impl Fault {
    pub const NONE: Self = Self { pc: 0, is_stack_overflow: false, callers: [0; MAX_FRAMES], depth: 0 };

    /// The unit that faulted, and then each caller with its return address.
    ///
    /// # Safety
    /// The store whose code faulted has released no code since, and releases none while the result is in use.
    pub unsafe fn units(&self) -> (Option<&Unit>, impl Iterator<Item = (&Unit, usize)>) {
        // SAFETY: each address is that of a frame of that store.
        let unit_of = |pc: usize| unsafe { Unit::containing(pc) };
        (unit_of(self.pc), self.callers[..self.depth].iter().filter_map(move |&pc| Some((unit_of(pc)?, pc))))
    }
}

// SAFETY: the walk takes no lock and allocates nothing. The fibers and entries that it follows are linked only while they
// are whole, and it checks every other address before it reads there.
pub(crate) const SAMPLE_WALKER: sys::Walker = unsafe { sys::Walker::new(super::sample::walk) };

/// Makes this thread's faults in Wasm end in traps, for as long as the result is kept.
pub(super) fn catch_faults() -> std::io::Result<Option<SignalStack>> {
    // SAFETY: `on_fault` asks only to be called for a fault of its own thread. It takes no lock and allocates nothing.
    unsafe { sys::catch_faults(on_fault) }
}

/// Returns whether the fault has been dealt with: it was Wasm's and the innermost entry is going to return or the
/// interpreter to stop, a host function has been given more stack, or the guest's arithmetic goes on with exceptions masked.
///
/// # Safety
/// Only for the handler of a fault that this thread has just caused at `address`.
unsafe fn on_fault(mut interrupted: Interrupted<'_>, address: usize) -> bool {
    if interrupted.is_float_exception() {
        return Thread::with(|thread| {
            thread.fiber().is_some_and(|fiber| fiber.mask_float_exceptions(&mut interrupted))
        });
    }
    let pc = interrupted.pc();
    // Rust that overflows the stack faults next to its stack pointer, not this far from it.
    let is_probe = address.wrapping_add(sys::RUST_RESERVE_BYTES) == interrupted.stack_pointer();
    let is_wasms = is_probe || sys::is_generated_code(pc);
    // In a shared library, a thread's first use of its locals may allocate. So the address is tested before any.
    if !is_wasms && address.abs_diff(interrupted.stack_pointer()) >= StackSizes::USUAL {
        return false;
    }
    Thread::with(|thread| {
        let Some(fiber) = thread.fiber() else { return false };
        let is_stack_overflow = fiber.stacks.is_overflow(address);
        if !is_wasms {
            return is_stack_overflow && fiber.stacks.lend_to_host();
        }
        // SAFETY: the thread is running the block that holds `pc`, which has a prefix.
        let is_quick = |&start: &usize| unsafe { *((start - UNIT_PREFIX_BYTES) as *const usize) } == QUICK_PREFIX;
        if let Some(start) = CodeBlock::start_of(pc).filter(is_quick) {
            fiber.fault.set(Fault { pc, ..Fault::NONE });
            let (stack_pointer, frame_pointer) = (interrupted.stack_pointer(), interrupted.frame_pointer() as usize);
            // SAFETY: quick code goes on at its start after a fault, and no frame is left.
            unsafe { interrupted.redirect(Landing { pc: start, stack_pointer, frame_pointer }) };
            return true;
        }
        let Some(entry) = fiber.entries().next().filter(|_| is_stack_overflow || !is_probe) else { return false };
        // SAFETY: a probe comes first in a stub, so only what its call has just pushed is read.
        let innermost =
            is_probe.then(|| interrupted.return_address(|top| Some(unsafe { *(top as *const usize) }))).flatten();
        // SAFETY: the thread was running the entry's code, so the frame pointer starts a chain that ends at the entry.
        let outer = unsafe { entry.frames_above(interrupted.frame_pointer()) };
        let mut fault = Fault { pc, is_stack_overflow, ..Fault::NONE };
        for caller in innermost.into_iter().chain(outer.map(|(caller, _)| caller)).take(MAX_FRAMES) {
            fault.callers[fault.depth] = caller;
            fault.depth += 1;
        }
        fiber.fault.set(fault);
        // SAFETY: only frames of generated code, which have nothing to drop, lie between the fault and the entry.
        unsafe { interrupted.redirect(sys::landing_of(entry.frame_pointer())) };
        true
    })
}
