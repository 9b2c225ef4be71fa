//! Interpreter frames, and the chain that they form.
//!
//! Frames lie on the fiber's slot stack, which grows upward. A callee's frame starts where its caller's ends:
//!
//! ```text
//! | header | parameters, locals, operands | header | parameters, locals, operands | slack ...
//!          ^ the caller's `Frame`                  ^ the callee's `Frame`
//!          |<----------- frame_distance ---------->|
//! ```
//!
//! A header does not point to the caller's frame. It has the return address, and a copy of the words before that address,
//! which say how far below the caller's frame is, and which of its slots take the results.

use super::Machine;
use super::dispatch::{Handler, handler_of};
use crate::interpreter::FunctionCell;
use crate::interpreter::steps::control::Finished;
use std::cell::Cell;
use wager_compiler::abi::TRANSFER_SLOTS;
use wager_compiler::bytecode::Slot;

/// A position in threaded code.
pub(in crate::interpreter) type Ip = *const u32;

#[repr(C)]
pub(in crate::interpreter) struct FrameHeader {
    /// The instruction after the call. The [`ReturnTrailer`] precedes it.
    pub return_ip: Ip,
    /// Quick code has no other reason to read that part of the threaded code, so it would miss the cache.
    pub trailer: ReturnTrailer,
    /// The function that runs in this frame. While a call leaves the instance, it is the callee's record instead.
    pub function: *const FunctionCell,
    /// Work done in this frame's loops, in ticks.
    pub loop_ticks: u64,
    /// Always zero, so that an [`Argument`] can be a constant.
    pub zero: u64,
}

pub(in crate::interpreter) const FRAME_HEADER_BYTES: usize = size_of::<FrameHeader>();

/// What code may touch past the end of its frame: a callee's header, and its arguments or results.
const FRAME_SLACK_BYTES: usize = FRAME_HEADER_BYTES + 8 * TRANSFER_SLOTS;

// An activation's results and its first frame may both start beyond the limit.
const _: () = assert!(2 * FRAME_SLACK_BYTES + FRAME_HEADER_BYTES <= crate::exec::SLACK_BYTES);

/// The last operands of every call instruction.
#[repr(C)]
#[derive(Clone, Copy)]
pub(in crate::interpreter) struct ReturnTrailer {
    pub results: SlotOffset,
    /// From the caller's frame to the callee's.
    pub frame_distance: u32,
}

/// A slot's distance from its frame, in bytes.
#[repr(transparent)]
#[derive(Clone, Copy, Debug)]
pub(in crate::interpreter) struct SlotOffset(pub i32);

impl SlotOffset {
    pub const ZERO_CELL: Self = Self(std::mem::offset_of!(FrameHeader, zero) as i32 - FRAME_HEADER_BYTES as i32);
}

impl From<Slot> for SlotOffset {
    fn from(slot: Slot) -> Self {
        Self(8 * slot.as_u32() as i32)
    }
}

/// One slot's worth of an argument or result: a slot plus a constant, of which one is zero. No branch is needed.
#[repr(C)]
#[derive(Clone, Copy)]
pub(in crate::interpreter) struct Argument {
    pub slot: SlotOffset,
    pub addend: u32,
}

/// The address of slot 0.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::interpreter) struct Frame(pub *mut u64);

impl Frame {
    #[inline(always)]
    pub fn header(self) -> *mut FrameHeader {
        self.0.cast::<FrameHeader>().wrapping_sub(1)
    }

    #[inline(always)]
    pub fn slot(self, slot: impl Into<SlotOffset>) -> *mut u64 {
        self.0.wrapping_byte_offset(slot.into().0 as isize)
    }

    #[inline(always)]
    pub fn above(self, bytes: usize) -> Self {
        Self(self.0.wrapping_byte_add(bytes))
    }

    /// # Safety
    /// The header's bytes are on the slot stack, and no other frame uses them. The address follows a [`ReturnTrailer`].
    #[inline(always)]
    pub unsafe fn begin(self, return_ip: Ip, function: *const FunctionCell) {
        // SAFETY: the trailer is there. The bytes are free, and slots are aligned as a header is.
        unsafe {
            let trailer = *return_ip.cast::<ReturnTrailer>().sub(1);
            self.header().write(FrameHeader { return_ip, trailer, function, loop_ticks: 0, zero: 0 });
        }
    }

    /// # Safety
    /// The frame has begun.
    #[inline(always)]
    pub unsafe fn caller(self) -> Caller {
        // SAFETY: a frame that has begun has a header.
        let (ip, trailer) = unsafe { ((*self.header()).return_ip, (*self.header()).trailer) };
        let frame = Self(self.0.wrapping_byte_sub(trailer.frame_distance as usize));
        Caller { ip, frame, results: frame.slot(trailer.results) }
    }
}

/// Where a frame returns to.
pub(in crate::interpreter) struct Caller {
    pub ip: Ip,
    pub frame: Frame,
    pub results: *mut u64,
}

/// The end of a call instruction and a stop, for the first frame to return to.
#[repr(C)]
struct FinalReturn {
    trailer: ReturnTrailer,
    stop: Handler,
}

/// The frames of one activation, as they are while the driver works or has called out.
pub(in crate::interpreter) struct FrameChain {
    /// Takes the first frame's results.
    pub bottom: Frame,
    final_return: FinalReturn,
    /// The innermost frame and its position. The position is null until there is one.
    innermost: Cell<(Ip, Frame)>,
}

/// A frame that is waiting for the driver or for a callee.
#[derive(Clone, Copy)]
pub(in crate::interpreter) struct WaitingFrame<'a> {
    ip: Ip,
    frame: Frame,
    function: &'a FunctionCell,
}

impl FrameChain {
    /// `bottom` is the first free slot of the fiber's stack.
    #[inline]
    pub fn new(bottom: *mut u64, result_slots: u32) -> Self {
        let frame_distance = 8 * result_slots + FRAME_HEADER_BYTES as u32;
        let trailer = ReturnTrailer { results: SlotOffset(0), frame_distance };
        Self {
            bottom: Frame(bottom),
            final_return: FinalReturn { trailer, stop: handler_of::<Finished>() },
            innermost: Cell::new((std::ptr::null(), Frame(bottom))),
        }
    }

    #[inline]
    pub fn first_frame(&self) -> Frame {
        self.bottom.above(self.final_return.trailer.frame_distance as usize)
    }

    /// The first frame's return address.
    #[inline]
    pub fn final_ip(&self) -> Ip {
        std::ptr::from_ref(&self.final_return).wrapping_byte_add(size_of::<ReturnTrailer>()).cast()
    }

    /// # Safety
    /// Whenever the chain is walked, until this is called again, `ip` is [`Self::final_ip`] or all of these hold:
    /// - The machine's frame has begun for a defined function, and its callers lead to that return address.
    /// - Each of those frames has room for its slots, if they are asked for.
    /// - No handler runs in them.
    #[inline]
    pub unsafe fn pause_at(&self, machine: &Machine) {
        self.innermost.set((machine.ip, machine.frame));
    }

    /// Where the machine last paused. It may have gone on since.
    pub fn innermost(&self) -> (Ip, Frame) {
        self.innermost.get()
    }

    /// Innermost first.
    pub fn iter(&self) -> impl Iterator<Item = WaitingFrame<'_>> {
        let mut next = self.innermost.get();
        std::iter::from_fn(move || {
            let (ip, frame) = next;
            if ip.is_null() || ip == self.final_ip() {
                return None;
            }
            // SAFETY: by the conditions of `pause_at`, the frame has begun for a defined function.
            let (function, caller) = unsafe { (&*(*frame.header()).function, frame.caller()) };
            next = (caller.ip, caller.frame);
            Some(WaitingFrame { ip, frame, function })
        })
    }
}

impl<'a> WaitingFrame<'a> {
    /// Within the instruction that it waits in, or just past it.
    pub fn ip(self) -> Ip {
        self.ip
    }

    pub fn frame(self) -> Frame {
        self.frame
    }

    pub fn function(self) -> &'a FunctionCell {
        self.function
    }

    pub fn slots(self) -> &'a [Cell<u64>] {
        // SAFETY: by the conditions of `pause_at`, the frame has room for these slots, and no handler is using them.
        unsafe { std::slice::from_raw_parts(self.frame.0.cast(), self.function.code().frame_slots as usize) }
    }
}
