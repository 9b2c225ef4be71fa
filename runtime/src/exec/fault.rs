//! Traps that arrive as signals.
//!
//! The signal handler takes no lock and allocates nothing. It notes the return addresses, which are about to be
//! overwritten, and makes the innermost entry return. The trap's kind is looked up after that.

use super::backtrace::{self, MAX_FRAMES};
use super::entry::{THREAD, entries};
use super::stacks::{HOST_BYTES, Stacks};
use super::walk::return_addresses;
use crate::sys::{self, Interrupted};
use crate::tiering::Unit;
use crate::vm::Unwind;
use wager_compiler::abi::TrapCode;

pub(super) struct Fault {
    pc: usize,
    is_stack_overflow: bool,
    callers: [usize; MAX_FRAMES],
    depth: usize,
}

impl Fault {
    pub const NONE: Self = Self { pc: 0, is_stack_overflow: false, callers: [0; MAX_FRAMES], depth: 0 };
}

/// Returns whether the fault has been dealt with: it was Wasm's and the thread has been redirected, or a host function
/// has been given more stack.
///
/// # Safety
/// Only for the handler of a fault that this thread has just caused at `address`.
pub(super) unsafe fn on_fault(mut interrupted: Interrupted<'_>, address: usize) -> bool {
    let pc = interrupted.pc();
    // Rust that overflows the stack faults next to its stack pointer, not this far from it.
    let is_probe = address.wrapping_add(sys::RUST_RESERVE_BYTES) == interrupted.stack_pointer();
    if !is_probe && !sys::is_generated_code(pc) {
        // In a shared library, a thread's first use of its locals may allocate. So the address is tested before any.
        let is_on_the_stack = address.abs_diff(interrupted.stack_pointer()) < HOST_BYTES;
        return is_on_the_stack && Stacks::with(|stacks| stacks.is_overflow(address) && stacks.lend_to_host());
    }
    let is_stack_overflow = Stacks::with(|stacks| stacks.is_overflow(address));
    if is_probe && !is_stack_overflow {
        return false;
    }
    // SAFETY: the thread was running Wasm code, so its innermost entry is live, the frame pointer starts a chain that
    // ends there, and no Rust code is using the fault record. A probe comes first in a stub, so the return address is
    // on top of the stack.
    unsafe {
        let Some(entry) = entries().next() else { return false };
        THREAD.with(|thread| {
            let fault = &mut *thread.fault.get();
            (fault.pc, fault.is_stack_overflow, fault.depth) = (pc, is_stack_overflow, 0);
            let innermost = is_probe.then(|| *(interrupted.stack_pointer() as *const usize));
            let outer = return_addresses(entry, interrupted.frame_pointer()).map(|(caller, _)| caller);
            for caller in innermost.into_iter().chain(outer).take(MAX_FRAMES) {
                fault.callers[fault.depth] = caller;
                fault.depth += 1;
            }
        });
        interrupted.redirect(sys::landing_of(entry.frame_pointer.get()));
    }
    true
}

/// The trap that the thread's last fault stands for. The entry that it happened in has been unlinked.
#[cold]
pub(super) fn trap(store: usize) -> Unwind {
    // SAFETY: the record is written only while the thread runs Wasm code.
    let fault = THREAD.with(|thread| unsafe { thread.fault.get().read() });
    // SAFETY: the thread was running this code for the store, which keeps its modules.
    let unit = unsafe { Unit::containing(fault.pc) };
    let site = unit.and_then(|unit| unit.artifact.trap_at(unit.offset_of(fault.pc)));
    let code = match site {
        _ if fault.is_stack_overflow => TrapCode::StackOverflow,
        Some(site) => site.code,
        None => {
            eprintln!("wager: compiled code faulted at {:#x}, where no trap is expected", fault.pc);
            std::process::abort()
        }
    };
    let mut frames = Vec::new();
    if let Some(unit) = unit {
        backtrace::push_compiled(&mut frames, unit, site.and_then(|site| site.position));
    }
    for &caller in &fault.callers[..fault.depth] {
        // SAFETY: the callers ran for the same store.
        unsafe { backtrace::push_call(&mut frames, caller) };
    }
    backtrace::remember(frames, store);
    Unwind::Trap(code)
}
