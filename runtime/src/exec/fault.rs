//! Traps that arrive as signals.
//!
//! The signal handler takes no lock and allocates nothing. It notes the return addresses, which are about to be
//! overwritten, and makes the innermost entry return. The trap's kind is looked up after that.

use super::backtrace::{self, MAX_FRAMES};
use super::thread::Thread;
use super::{Entry, Fiber, Unit};
use crate::settings::StackSizes;
use crate::sys::{self, Interrupted};
use crate::vm::Unwind;
use wager_compiler::abi::TrapCode;

#[derive(Clone, Copy)]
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
        let Some(entry) = fiber.entries().next().filter(|_| is_stack_overflow || !is_probe) else { return false };
        // SAFETY: the thread was running the entry's code, so the frame pointer starts a chain that ends at the entry.
        // A probe comes first in a stub, so the return address is on top of the stack.
        let (innermost, outer) = unsafe {
            (
                is_probe.then(|| *(interrupted.stack_pointer() as *const usize)),
                entry.frames_above(interrupted.frame_pointer()),
            )
        };
        let mut fault = Fault { pc, is_stack_overflow, ..Fault::NONE };
        for caller in innermost.into_iter().chain(outer.map(|(caller, _)| caller)).take(MAX_FRAMES) {
            fault.callers[fault.depth] = caller;
            fault.depth += 1;
        }
        fiber.fault.set(fault);
        // SAFETY: only frames of generated code, which have nothing to drop, lie between the fault and the entry.
        unsafe { interrupted.redirect(sys::landing_of(entry.frame_pointer.get())) };
        true
    })
}

impl Fiber {
    /// The trap that the last fault stands for. The entry that it happened in has been unlinked.
    #[cold]
    pub(super) fn trap_of_fault(&self, entry: &Entry) -> Unwind {
        let fault = self.fault.get();
        // SAFETY: these frames ran for the entry's store, which has not let go of any code since.
        let unit_of = |pc: usize| unsafe { Unit::containing(pc) };
        let unit = unit_of(fault.pc);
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
        for (unit, caller) in fault.callers[..fault.depth].iter().filter_map(|&pc| Some((unit_of(pc)?, pc))) {
            backtrace::push_compiled(&mut frames, unit, unit.call_returning_to(caller).position);
        }
        self.remember(frames, entry);
        Unwind::Trap(code)
    }
}
