//! Walks compiled frames by their frame pointers, to find GC roots and exception handlers.

use super::entry::{Entry, entries};
use crate::sys::{FrameLink, Landing};
use crate::tiering::Unit;

/// For each compiled frame above `link` in the entry: the address that it will be returned to at, and its frame pointer.
///
/// # Safety
/// `link` is the entry's own frame pointer or that of a live frame within it.
pub(super) unsafe fn return_addresses(
    entry: &Entry,
    mut link: *const FrameLink,
) -> impl Iterator<Item = (usize, usize)> {
    let end = entry.frame_pointer.get();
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

/// The nearest handler among the entry's compiled frames.
///
/// # Safety
/// The entry's code has come back to Rust through its `exit`.
pub(super) unsafe fn find_handler(entry: &Entry) -> Option<Landing> {
    // SAFETY: as the caller vouches.
    unsafe { return_addresses(entry, entry.exit.get()) }.find_map(|(return_address, frame_pointer)| {
        // SAFETY: the frame is live.
        let unit = unsafe { Unit::containing(return_address) }?;
        let call = unit.call_returning_to(return_address);
        let stack_pointer = frame_pointer - call.frame_bytes as usize;
        Some(Landing { pc: unit.start + call.handler? as usize, stack_pointer, frame_pointer })
    })
}

/// Visits each GC reference in the store's Wasm frames on this thread. It may be null or an i31.
///
/// # Safety
/// This runs within a builtin or a host function, or outside Wasm.
pub(crate) unsafe fn visit_stack_roots(store: usize, visit: &mut dyn FnMut(&mut u32)) {
    // SAFETY: each entry has come back to Rust, so its frames are suspended at calls, for which the compiler has
    // recorded which stack slots hold references.
    unsafe {
        for entry in entries().filter(|entry| entry.store == store) {
            if let Some(activation) = entry.activation.get().as_ref() {
                activation.visit_roots(visit);
            }
            for (return_address, frame_pointer) in return_addresses(entry, entry.exit.get()) {
                let Some(unit) = Unit::containing(return_address) else { unreachable!("a frame of unknown code") };
                let call = unit.call_returning_to(return_address);
                for &root in &call.roots {
                    visit(&mut *((frame_pointer - call.frame_bytes as usize + root as usize) as *mut u32));
                }
            }
        }
    }
}
