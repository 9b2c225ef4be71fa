//! Calls without machine code. The code of a function is the handler of a forwarding stub, and [`enter`] is the stub.

use crate::sys::{Forwarded, FrameLink, Landing, NativeStack, RETURN, Registers};
use std::ops::Range;
use std::ptr;

type Handler = unsafe extern "C" fn(&mut Registers, *const FrameLink) -> usize;

/// What a handler gives to leave its entry. No other frame could catch.
const UNWIND: usize = 1;

/// Calls `code`, on `stack` unless that is empty. Before that it stores in `frame` where the chain of frames ends.
/// Returns whether `code` returned; if so, its results are in `registers`.
///
/// # Safety
/// `code` is from [`forwarding_stub`], and `registers` hold its arguments. A stack suits [`NativeStack::new`].
#[inline(always)]
pub(crate) unsafe fn enter(code: usize, registers: &mut Registers, frame: *mut usize, stack: Range<usize>) -> bool {
    let mut run = move || {
        let exit = FrameLink { caller: frame.cast(), return_address: 0 };
        let mut next = code;
        // SAFETY: `frame` is writable. Each handler gets its arguments, and gives the code that takes the next ones.
        unsafe {
            *frame = frame as usize;
            while !matches!(next, RETURN | UNWIND) {
                next = std::mem::transmute::<usize, Handler>(next)(registers, ptr::from_ref(&exit));
            }
        }
        next == RETURN
    };
    // SAFETY: the caller has vouched for the stack.
    if stack.is_empty() { run() } else { corosensei::on_stack(unsafe { NativeStack::new(stack) }, run) }
}

pub(crate) fn forwarding_stub<H: Forwarded>() -> usize {
    H::serve as Handler as usize
}

/// The only landing is the entry, which needs no description.
pub(crate) fn landing_of(_: usize) -> Landing {
    Landing::default()
}

/// What a handler gives to go to the landing.
pub(crate) fn unwind_to(_: *const Landing, _: &mut Registers) -> usize {
    UNWIND
}
