//! Interpreter frames: a header, and then the slots. A callee's frame starts where its caller's ends.

use super::program::FunctionCell;
use wager_compiler::abi::TRANSFER_SLOTS;
use wager_compiler::bytecode::Slot;

/// A position in threaded code.
pub(super) type Ip = *const u32;

#[repr(C)]
pub(super) struct FrameHeader {
    /// The instruction after the call. The [`ReturnTrailer`] precedes it.
    pub return_ip: Ip,
    /// The function that runs in this frame. While a call leaves the instance, it is the callee's record instead.
    pub function: *const FunctionCell,
    /// Work done in this frame's loops, in ticks.
    pub loop_ticks: u64,
    /// Always zero, so that an [`Argument`] can be a constant.
    pub zero: u64,
}

pub(super) const FRAME_HEADER_BYTES: usize = size_of::<FrameHeader>();

/// What code may touch past the end of its frame: a callee's header, and its arguments or results.
const FRAME_SLACK_BYTES: usize = FRAME_HEADER_BYTES + 8 * TRANSFER_SLOTS;

// An activation's results and its first frame may both start beyond the limit.
const _: () = assert!(2 * FRAME_SLACK_BYTES + FRAME_HEADER_BYTES <= crate::exec::SLACK_BYTES);

/// The last operands of every call instruction.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct ReturnTrailer {
    pub results: SlotOffset,
    /// From the caller's frame to the callee's.
    pub frame_distance: u32,
}

/// A slot's distance from its frame, in bytes.
#[repr(transparent)]
#[derive(Clone, Copy, Debug)]
pub(super) struct SlotOffset(pub i32);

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
pub(super) struct Argument {
    pub slot: SlotOffset,
    pub addend: u32,
}

/// The address of slot 0. All methods require that the frame is on the interpreter's stack and the slot within it.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Frame(pub *mut u64);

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

    #[inline(always)]
    pub unsafe fn begin(self, return_ip: Ip, function: *const FunctionCell) {
        // SAFETY: the caller vouches for the frame.
        unsafe { self.header().write(FrameHeader { return_ip, function, loop_ticks: 0, zero: 0 }) }
    }

    /// Where the caller goes on, its frame, and where it wants the results.
    #[inline(always)]
    pub unsafe fn caller(self) -> (Ip, Self, *mut u64) {
        // SAFETY: the frame has begun, and every return address follows a trailer.
        let (ip, trailer) = unsafe {
            let ip = (*self.header()).return_ip;
            (ip, ip.cast::<ReturnTrailer>().sub(1).read())
        };
        let caller = Self(self.0.wrapping_byte_sub(trailer.frame_distance as usize));
        (ip, caller, caller.slot(trailer.results))
    }
}
