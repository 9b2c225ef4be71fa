//! One stay in the interpreter: the frames that it has for one instance, between two stretches of machine code.

use super::code::{Encoding, ThreadedCode};
use super::dispatch::{Handler, handler_of};
use super::frame::{FRAME_HEADER_BYTES, Frame, Ip, ReturnTrailer, SlotOffset};
use super::program::{FunctionCell, Policy, Program};
use super::steps::call::Finished;
use crate::exec::{self, Fiber, InterpretedFrames};
use crate::vm::Context;
use std::cell::Cell;
use wager_compiler::bytecode::{Instr, Pc};
use wager_compiler::module::{FuncIndex, Kind, Signature, slot_count};

/// The end of a call instruction and a stop, for the first frame to return to.
#[repr(C)]
struct FinalReturn {
    trailer: ReturnTrailer,
    stop: Handler,
}

/// Must not move once it has a frame.
pub(super) struct Activation<'a> {
    pub(super) module: &'a Program,
    pub(super) policy: &'a dyn Policy,
    pub(super) fiber: &'a Fiber,
    pub(super) context: Context,
    /// Takes the first frame's results.
    pub(super) bottom: Frame,
    /// That of the function which the first frame returns from.
    pub(super) signature: &'a Signature,
    final_return: FinalReturn,
    /// The innermost frame and its position, whenever the driver has called out.
    pub(super) position: Cell<(Ip, Frame)>,
    /// The first free slot, whenever the driver has called the host.
    pub(super) top: Cell<*mut u64>,
}

/// A frame that is waiting for the driver or for a callee.
pub(super) struct Suspended<'a> {
    pub frame: Frame,
    pub func: FuncIndex,
    pub code: &'a ThreadedCode,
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
        let frame_distance = 8 * result_slots + FRAME_HEADER_BYTES as u32;
        let trailer = ReturnTrailer { results: SlotOffset(0), frame_distance };
        Self {
            module: policy.program(),
            policy,
            fiber,
            context,
            bottom: Frame(bottom),
            signature,
            final_return: FinalReturn { trailer, stop: handler_of::<Finished>() },
            position: Cell::new((std::ptr::null(), Frame(bottom))),
            top: Cell::new(bottom),
        }
    }

    pub(super) fn first_frame(&self) -> Frame {
        self.bottom.above(self.final_return.trailer.frame_distance as usize)
    }

    pub(super) fn final_ip(&self) -> Ip {
        std::ptr::from_ref(&self.final_return).wrapping_byte_add(size_of::<ReturnTrailer>()).cast()
    }

    /// Each frame with its position and its function, innermost first.
    pub(super) fn calls(&self) -> impl Iterator<Item = (Ip, Frame, &'a FunctionCell)> {
        let mut position = self.position.get();
        std::iter::from_fn(move || {
            let (ip, frame) = position;
            if ip.is_null() || ip == self.final_ip() {
                return None;
            }
            // SAFETY: the driver keeps `position` at a live frame of a translated function, as are all its callers.
            let (function, (caller_ip, caller, _)) = unsafe { (&*(*frame.header()).function, frame.caller()) };
            position = (caller_ip, caller);
            Some((ip, frame, function))
        })
    }

    /// Innermost first.
    pub(super) fn frames(&self) -> impl Iterator<Item = Suspended<'a>> {
        self.calls().map(|(ip, frame, function)| {
            let code = function.code();
            let encoding = code.encoding(self.module);
            Suspended { frame, func: function.func, code, encoding, pc: code.pc_before(encoding, ip) }
        })
    }
}

impl InterpretedFrames for Activation<'_> {
    fn top(&self) -> *mut u64 {
        self.top.get()
    }

    fn depth(&self) -> usize {
        self.calls().count()
    }

    fn push_frames(&self, frames: &mut Vec<exec::Frame>, most: usize) {
        let place = |frame: Suspended<'_>| {
            exec::Frame::new(self.module.source(), frame.func, frame.encoding.bytecode.offsets[frame.pc])
        };
        frames.extend(self.frames().take(most).map(place));
    }

    fn visit_roots(&self, visit: &mut dyn FnMut(&mut u32)) {
        for Suspended { frame, encoding: Encoding { bytecode, .. }, pc, .. } in self.frames() {
            let (Instr::Call { stack, .. }
            | Instr::Builtin { stack, .. }
            | Instr::New { stack, .. }
            | Instr::Poll { stack, .. }) = bytecode.instrs[pc]
            else {
                unreachable!("only calls, allocations and polls can reach the collector")
            };
            for (slot, _) in bytecode.occupied_slots(stack).filter(|&(_, kind)| kind == Kind::Gc) {
                // SAFETY: the slot is in the frame, and nothing else touches it while the frame is suspended.
                let slot = unsafe { &mut *frame.slot(slot) };
                let mut reference = *slot as u32;
                visit(&mut reference);
                *slot = reference.into();
            }
        }
    }
}
