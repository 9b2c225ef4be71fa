//! One stay in the interpreter: the frames that it has for one instance, between two stretches of machine code.
//!
//! The layers below see an activation as [`InterpretedFrames`], through which they take backtraces and find GC roots.
//!
//! An activation is *running* if:
//!
//! 1. Its context is that of a live instance of its program, and that store is lent to this thread.
//! 2. Its fiber is the one that the thread runs on, and its bottom was the first free slot there.
//! 3. It has not moved since it got its first frame, whose return address points into it.

use super::code::{Encoding, ThreadedCode};
use super::machine::frame::{Frame, FrameChain, WaitingFrame};
use super::program::{Crossing, FunctionCell, Policy, Program};
use crate::exec::{self, Fiber, InterpretedFrames, SampleWalk};
use crate::sys::{Interrupted, stack_pointer};
use crate::vm::{Context, Unwind};
use std::cell::Cell;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use wager_compiler::abi::TrapCode;
use wager_compiler::bytecode::{Instr, Pc};
use wager_compiler::module::{Kind, Signature, slot_count};

/// The native stack is asked to grow once this little of it is left, which is before a stub's probe would trap.
const NATIVE_MARGIN_BYTES: usize = 8 << 10;

/// Calls that a deep activation interprets although they have machine code, before it lets one cross.
const CALLS_PER_DEEP_CROSSING: u32 = 1000;

/// A prime, so that a loop's calls take turns.
const CROSSINGS_PER_NOTE: u32 = 61;

pub(super) struct Activation<'a> {
    pub(super) module: &'a Program,
    pub(super) policy: &'a dyn Policy,
    pub(super) fiber: &'a Fiber,
    pub(super) context: Context,
    /// That of the function which the first frame returns from.
    pub(super) signature: &'a Signature,
    pub(super) chain: FrameChain,
    /// The first free slot, whenever the driver has called the host.
    pub(super) top: Cell<*mut u64>,
    /// The calls that [`Self::may_cross`] has kept in the interpreter.
    kept_calls: Cell<u32>,
    /// While handlers run: the address at which their machine has its frame. A signal handler reads it.
    running: AtomicUsize,
}

/// A waiting frame, with its position in the bytecode.
pub(super) struct Suspended<'a> {
    pub frame: WaitingFrame<'a>,
    pub encoding: &'a Encoding,
    pub pc: Pc,
}

impl<'a> Activation<'a> {
    /// `bottom` is the first free slot of the fiber's stack.
    #[inline]
    pub fn new(
        policy: &'a impl Policy,
        fiber: &'a Fiber,
        context: Context,
        bottom: *mut u64,
        signature: &'a Signature,
    ) -> Self {
        let result_slots = if signature.plain.is_some() { 1 } else { slot_count(&signature.results) };
        let chain = FrameChain::new(bottom, result_slots);
        Self {
            module: policy.program(),
            policy,
            fiber,
            context,
            signature,
            chain,
            top: Cell::new(bottom),
            kept_calls: Cell::new(0),
            running: AtomicUsize::new(0),
        }
    }

    /// Tells samples that handlers run, and where their machine has its frame.
    #[inline(always)]
    pub(super) fn running<T>(&self, frame_address: usize, run: impl FnOnce() -> T) -> T {
        self.running.store(frame_address, Relaxed);
        let outcome = run();
        self.running.store(0, Relaxed);
        outcome
    }

    /// Tells the policy of one crossing in many, and only then asks for the interpreted function.
    #[inline(always)]
    pub(super) fn note_crossing<'f>(&self, crossing: Crossing, function: impl FnOnce() -> &'f FunctionCell) {
        let count = self.fiber.crossings.get() + 1;
        self.fiber.crossings.set(if count == CROSSINGS_PER_NOTE { 0 } else { count });
        if count == CROSSINGS_PER_NOTE {
            self.policy.on_crossings(function(), crossing, count);
        }
    }

    /// Innermost first.
    pub(super) fn frames(&self) -> impl Iterator<Item = Suspended<'_>> {
        self.chain.iter().map(|frame| {
            let code = frame.function().code();
            let encoding = code.encoding(self.module);
            Suspended { frame, encoding, pc: code.pc_before(encoding, frame.ip()) }
        })
    }

    /// Grows the stacks until the frame has room for this many slots, or else traps.
    #[inline]
    pub(super) fn check_room(&self, frame: Frame, slots: usize) -> Result<(), Unwind> {
        let end = frame.0 as usize + 8 * slots;
        let limits = self.fiber.limits();
        let is_tight = end > limits.slots || stack_pointer() < limits.native + NATIVE_MARGIN_BYTES;
        if is_tight { self.make_room(end) } else { Ok(()) }
    }

    #[cold]
    fn make_room(&self, slots_end: usize) -> Result<(), Unwind> {
        if stack_pointer() < self.fiber.limits().native + NATIVE_MARGIN_BYTES {
            self.fiber.grow_native_stack();
        }
        while slots_end > self.fiber.limits().slots && self.fiber.grow_slot_stack() {}
        let limits = self.fiber.limits();
        let has_room = slots_end <= limits.slots && stack_pointer() >= limits.native;
        if has_room { Ok(()) } else { Err(exec::raise(TrapCode::StackOverflow)) }
    }

    /// Whether a call should go to machine code. A call that crosses tiers and back takes many times the stack of one
    /// that does not, so a deep recursion stays in the interpreter, which has a stack of its own.
    #[inline(always)]
    pub(super) fn may_cross(&self, frame: Frame) -> bool {
        stack_pointer() > self.fiber.limits().native_halfway || frame == self.chain.first_frame() || self.is_busy()
    }

    /// Whether a deep activation has made so many calls that one crossing adds little to the stack that they take. That
    /// is hot work beneath a recursion, which is to run compiled. The last of the stack is never risked for it.
    #[cold]
    fn is_busy(&self) -> bool {
        let limits = self.fiber.limits();
        self.kept_calls.set(self.kept_calls.get().saturating_add(1));
        self.kept_calls.get() > CALLS_PER_DEEP_CROSSING
            && stack_pointer() > limits.native + (limits.native_halfway - limits.native) / 4
    }

    /// Protects the frame from Wasm that a builtin may come to run, through a host value's destructor or a limiter.
    #[inline]
    pub(super) fn reserve<'f>(&self, function: &'f FunctionCell, frame: Frame) -> &'f ThreadedCode {
        let code = function.code();
        self.top.set(frame.0.wrapping_add(code.frame_slots as usize));
        code
    }
}

impl InterpretedFrames for Activation<'_> {
    fn top(&self) -> *mut u64 {
        self.top.get()
    }

    fn depth(&self) -> usize {
        self.chain.iter().count()
    }

    fn push_frames(&self, frames: &mut Vec<exec::Frame>, most: usize) {
        let place = |Suspended { frame, encoding, pc }| {
            exec::Frame::new(self.module.source(), frame.function().func, encoding.bytecode.offsets[pc])
        };
        frames.extend(self.frames().take(most).map(place));
    }

    fn last_stop(&self) -> usize {
        self.chain.innermost().0 as usize
    }

    fn runs_handlers(&self) -> bool {
        self.running.load(Relaxed) != 0
    }

    fn sample(&self, walk: &mut SampleWalk<'_>, running: Option<&Interrupted<'_>>) -> ControlFlow<()> {
        self.sample_frames(walk, running.map(|interrupted| (interrupted, self.running.load(Relaxed))))
    }

    fn visit_roots(&self, visit: &mut dyn FnMut(&mut u32)) {
        for Suspended { frame, encoding: Encoding { bytecode, .. }, pc } in self.frames() {
            let (Instr::Call { stack, .. }
            | Instr::Builtin { stack, .. }
            | Instr::New { stack, .. }
            | Instr::Poll { stack, .. }) = bytecode.instrs[pc]
            else {
                unreachable!("only calls, allocations and polls can reach the collector")
            };
            let slots = frame.slots();
            for (slot, _) in bytecode.occupied_slots(stack).filter(|&(_, kind)| kind == Kind::Gc) {
                let slot = &slots[slot.as_u32() as usize];
                let mut reference = slot.get() as u32;
                visit(&mut reference);
                slot.set(reference.into());
            }
        }
    }
}
