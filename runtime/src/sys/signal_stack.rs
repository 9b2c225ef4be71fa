//! The stack that a thread's signal handlers run on, since a stack overflow leaves no room on the other.

use super::memory::{GRANULE, Mapping};
use std::cell::Cell;
use std::{io, ptr};

/// A smaller stack is replaced. The system's own frame can take 11 KiB, and an earlier handler runs here too.
const LEAST_BYTES: usize = GRANULE;
const BYTES: usize = 4 * GRANULE;

/// A guard, and then the stack.
pub(crate) struct SignalStack(Mapping);

thread_local! {
    static OWN: Cell<Option<SignalStack>> = const { Cell::new(None) };
}

fn exchange(new: Option<&libc::stack_t>) -> libc::stack_t {
    let mut old = libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: `new` is disabled, or a mapping that `SignalStack` keeps until it has disabled it.
    unsafe { libc::sigaltstack(new.map_or(ptr::null(), ptr::from_ref), &mut old) };
    old
}

impl SignalStack {
    /// Sees to it that the thread has one that is large enough. A thread that is ending can keep nothing, so the caller
    /// is given the stack to hold for as long as it needs it.
    pub fn ensure() -> io::Result<Option<Self>> {
        let present = exchange(None);
        if present.ss_flags & libc::SS_DISABLE == 0 && present.ss_size >= LEAST_BYTES {
            return Ok(None);
        }
        let this = OWN.try_with(Cell::take).ok().flatten().map_or_else(Self::new, Ok)?;
        exchange(Some(&libc::stack_t { ss_sp: this.start(), ss_flags: 0, ss_size: BYTES }));
        let mut unowned = Some(this);
        _ = OWN.try_with(|own| own.set(unowned.take()));
        Ok(unowned)
    }

    fn new() -> io::Result<Self> {
        let mapping = Mapping::reserve(GRANULE + BYTES)?;
        mapping.commit(GRANULE..GRANULE + BYTES)?;
        Ok(Self(mapping))
    }

    fn start(&self) -> *mut libc::c_void {
        self.0.base().wrapping_add(GRANULE).cast()
    }
}

impl Drop for SignalStack {
    fn drop(&mut self) {
        if exchange(None).ss_sp == self.start() {
            exchange(Some(&libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 }));
        }
    }
}
