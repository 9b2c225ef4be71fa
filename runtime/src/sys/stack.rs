//! A stack of Wager's own, as the library that switches stacks wants it described.

use corosensei::stack::{Stack, StackPointer};
use std::ops::Range;

pub(crate) struct NativeStack {
    top: StackPointer,
    bottom: StackPointer,
}

impl NativeStack {
    /// # Safety
    /// The addresses are aligned to 16 bytes, and start with a guard region. The rest stay writable, and are used for
    /// nothing else, for as long as anything runs on the result.
    pub unsafe fn new(addresses: Range<usize>) -> Self {
        let address = |address| StackPointer::new(address).unwrap_or_else(|| unreachable!("nothing is mapped at zero"));
        Self { top: address(addresses.end), bottom: address(addresses.start) }
    }
}

// SAFETY: these are the conditions of `new`.
unsafe impl Stack for NativeStack {
    fn base(&self) -> StackPointer {
        self.top
    }

    fn limit(&self) -> StackPointer {
        self.bottom
    }

    /// All that may be used is committed already. So Windows is told of no part that it would have to grow into.
    #[cfg(windows)]
    fn teb_fields(&self) -> corosensei::stack::StackTebFields {
        corosensei::stack::StackTebFields {
            StackBase: self.top.get(),
            StackLimit: self.bottom.get(),
            DeallocationStack: self.bottom.get(),
            GuaranteedStackBytes: 0,
        }
    }

    #[cfg(windows)]
    fn update_teb_fields(&mut self, _: usize, _: usize) {}
}
