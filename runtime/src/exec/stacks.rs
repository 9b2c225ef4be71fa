//! The stacks on which a thread runs Wasm.
//!
//! They are Wager's own, so their size does not depend on the host's thread, and a guard page at a known place stands
//! in for a check in every compiled function.
//!
//! ```text
//! | guard | reserve for Rust | native stack, growing down | interpreter slots, growing up | slack |
//! ```

use crate::interpreter::{FRAME_HEADER_BYTES, FRAME_SLACK_BYTES};
use crate::sys::memory::{GRANULE, Mapping};
use crate::sys::{RUST_RESERVE_BYTES, SignalStack, install_fault_handler};
use std::io;
use std::ops::Range;
use wager_compiler::abi::UNPROBED_FRAME_BYTES;

/// Neither a frame without probes nor a stub's probe after it can step over this.
const GUARD_BYTES: usize = (2 * UNPROBED_FRAME_BYTES + RUST_RESERVE_BYTES).next_multiple_of(GRANULE);

#[derive(Clone, Copy, Default)]
pub(crate) struct StackLimits {
    /// Wasm may not call into Rust with its stack pointer below this.
    pub native: usize,
    /// No interpreter frame may end above this.
    pub slots: usize,
}

impl StackLimits {
    /// The middle of the native stack. The two stacks are of one size, and lie back to back.
    #[inline]
    pub fn native_halfway(self) -> usize {
        self.native + (self.slots - self.native) / 4
    }
}

pub(super) struct Stacks {
    mapping: Mapping,
    /// As it was asked for.
    size: usize,
    _signal_stack: Option<SignalStack>,
}

impl Stacks {
    pub fn new(size: usize) -> io::Result<Self> {
        install_fault_handler();
        let fixed = GUARD_BYTES + RUST_RESERVE_BYTES + 2 * FRAME_SLACK_BYTES + FRAME_HEADER_BYTES;
        let total = size.checked_mul(2).and_then(|both| both.checked_add(fixed)?.checked_next_multiple_of(GRANULE));
        let total = total.ok_or(io::ErrorKind::OutOfMemory)?;
        let mapping = Mapping::reserve(total)?;
        mapping.commit(GUARD_BYTES..total)?;
        Ok(Self { mapping, size, _signal_stack: SignalStack::install()? })
    }

    pub fn guard(&self) -> Range<usize> {
        self.mapping.base() as usize..self.mapping.base() as usize + GUARD_BYTES
    }

    /// Where both stacks start.
    pub fn origin(&self) -> usize {
        self.guard().end + RUST_RESERVE_BYTES + self.size / 16 * 16
    }

    pub fn limits(&self) -> StackLimits {
        StackLimits { native: self.guard().end + RUST_RESERVE_BYTES, slots: self.origin() + self.size }
    }
}
