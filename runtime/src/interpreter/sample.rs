//! Finds an activation's frames for a sample, which may have interrupted a handler or the driver anywhere.
//!
//! Handlers keep the innermost frame in a register, and pay nothing to tell a sampler. So it is guessed from the
//! registers, and nothing that the stack holds is followed as a pointer. A word counts as a frame's function only if it
//! is the address of one of the program's cells. A frame's caller is the one below it whose function has a frame of just
//! that size, and code that holds the return address.

use super::FunctionCell;
use super::activation::Activation;
use super::machine::frame::{FRAME_HEADER_BYTES, FrameHeader};
use crate::exec::{SampleWalk, Sampled, StackView};
use crate::sys::Interrupted;
use std::mem::offset_of;
use std::ops::ControlFlow;

/// How far a search for a frame goes. That is more than Wasm's 50,000 locals take.
const MAX_FRAME_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
struct Found<'a> {
    address: usize,
    function: &'a FunctionCell,
}

struct Search<'a> {
    stack: StackView<'a>,
    cells: &'a [FunctionCell],
    first_frame: usize,
}

impl<'a> Search<'a> {
    fn field(&self, frame: usize, offset: usize) -> Option<usize> {
        self.stack.read(frame.checked_sub(FRAME_HEADER_BYTES - offset)?)
    }

    fn frame_at(&self, address: usize) -> Option<Found<'a>> {
        let cell = self.field(address, offset_of!(FrameHeader, function)).filter(|_| address >= self.first_frame)?;
        let function = FunctionCell::at_address(self.cells, cell)?;
        (self.field(address, offset_of!(FrameHeader, zero))? == 0).then_some(Found { address, function })
    }

    /// What looks like a frame at or below the address, nearest first.
    fn frames_from(&self, address: usize) -> impl Iterator<Item = Found<'a>> {
        let lowest = self.first_frame.max(address.saturating_sub(MAX_FRAME_BYTES));
        (lowest..=address).rev().step_by(size_of::<u64>()).filter_map(|address| self.frame_at(address))
    }

    fn caller(&self, callee: Found<'a>) -> Option<Found<'a>> {
        let return_ip = self.field(callee.address, offset_of!(FrameHeader, return_ip))?;
        let end = callee.address - FRAME_HEADER_BYTES;
        self.frames_from(end).find(|frame| {
            let code = frame.function.function().map(|function| &function.code);
            code.is_some_and(|code| frame.address + 8 * code.frame_slots as usize == end && code.holds(return_ip))
        })
    }

    fn is_linked(&self, frame: &Found<'a>) -> bool {
        frame.address == self.first_frame || self.caller(*frame).is_some()
    }
}

impl Activation<'_> {
    /// If handlers are running, `running` has their registers, and the address at which their machine has its frame.
    pub(super) fn sample_frames(
        &self,
        walk: &mut SampleWalk<'_>,
        running: Option<(&Interrupted<'_>, usize)>,
    ) -> ControlFlow<()> {
        let first_frame = self.chain.first_frame().0 as usize;
        let search = Search { stack: walk.stack, cells: self.module.cells(), first_frame };
        // With threaded dispatch, the machine in memory is as it was at the last stop.
        let in_registers = running.filter(|_| cfg!(threaded_dispatch)).and_then(|(interrupted, _)| {
            interrupted.registers().filter_map(|word| search.frame_at(word)).find(|frame| search.is_linked(frame))
        });
        let in_memory = match running {
            Some((_, machine)) => search.stack.read(machine).unwrap_or(0),
            None => self.chain.innermost().1.0 as usize,
        };
        // The frame for a call that leaves the instance has no cell, so that search may have to go on to its caller.
        let innermost = in_registers.or_else(|| search.frames_from(in_memory).find(|frame| search.is_linked(frame)));
        let Some(mut frame) = innermost else {
            return if running.is_some() { walk.push(Sampled::Runtime(0)) } else { ControlFlow::Continue(()) };
        };
        loop {
            walk.push(Sampled::Interpreted(std::ptr::from_ref(frame.function) as usize))?;
            if frame.address == first_frame {
                return ControlFlow::Continue(());
            }
            let Some(caller) = search.caller(frame) else { return walk.push(Sampled::Unknown) };
            frame = caller;
        }
    }
}
