//! The stacks on which a thread runs Wasm.
//!
//! They are Wager's own, so their size does not depend on the host's thread, and a guard region at a known place stands
//! in for a check in every compiled function.
//!
//! ```text
//! | guard | spare | reserve for Rust | native stack, growing down | interpreter slots, growing up | slack | spare |
//!                 ^ floor            ^ native limit               ^ origin                        ^ slot limit
//! ```
//!
//! Each stack has the size that the engine asks for. An interpreted frame, or a call that passes through the runtime,
//! can take far more than compiled code would. So that depth does not depend on the tier, a stack that is full of such
//! calls while it is not yet deep grows into its spare part. A host function that outgrows the reserve does too. Until
//! then the spare parts are inaccessible, and the lower one is part of the guard.

use crate::interpreter::{FRAME_HEADER_BYTES, FRAME_SLACK_BYTES};
use crate::sys::memory::{GRANULE, Mapping};
use crate::sys::{self, RUST_RESERVE_BYTES};
use std::cell::{Cell, RefCell};
use std::io;
use std::mem::ManuallyDrop;
use std::ops::Range;
use wager_compiler::abi::UNPROBED_FRAME_BYTES;

/// Neither a frame without probes nor a stub's probe after it can step over this.
const GUARD_BYTES: usize = (2 * UNPROBED_FRAME_BYTES + RUST_RESERVE_BYTES).next_multiple_of(GRANULE);

const SLACK_BYTES: usize = 2 * FRAME_SLACK_BYTES + FRAME_HEADER_BYTES;

/// What a host function is lent beyond the reserve: as much as a main thread has.
pub(super) const HOST_BYTES: usize = 8 << 20;

/// A stack is deep once it holds one call for every so many bytes of its size. For 8 MiB that is 32,768 calls, which is
/// the most that machine code can fit in the 512 KiB that Wasmtime gives a guest.
const BYTES_PER_CALL: usize = 256;

/// How many times its size a stack that is not deep can grow to.
const MAX_GROWTH: usize = 8;

/// More than a call through the runtime takes of the native stack, also in an unoptimized build.
const MAX_CROSSING_BYTES: usize = 4096;

/// What an idle thread keeps of each stack's pages.
const KEPT_BYTES: usize = 1 << 20;
const _: () = assert!(KEPT_BYTES <= RUST_RESERVE_BYTES);

/// Under a limit on address space, the part of what is left that the size may take, and each of the spare parts.
const LIMITED_SHARE: usize = 8;
const LIMITED_SPARE_SHARE: usize = 64;

#[derive(Clone, Copy)]
pub(crate) struct StackLimits {
    /// Wasm may not call into Rust with its stack pointer below this.
    pub native: usize,
    /// The middle of the native stack, at its first size.
    pub native_halfway: usize,
    /// No interpreter frame may end above this.
    pub slots: usize,
}

/// The addresses that do not change while the stacks exist.
#[derive(Clone, Copy)]
struct Layout {
    /// The size that was asked for, or zero while there are no stacks.
    asked: usize,
    size: usize,
    base: usize,
    lowest_native_limit: usize,
    origin: usize,
    highest_slot_limit: usize,
}

/// Has no destructor and needs no initializing, so a signal handler may use it.
pub(super) struct Stacks {
    mapping: RefCell<ManuallyDrop<Option<Mapping>>>,
    layout: Cell<Layout>,
    limits: Cell<StackLimits>,
    /// Whether the host has been lent stack below the floor.
    is_lent: Cell<bool>,
    /// Whether there are pages to give back, or limits to restore.
    has_been_deep: Cell<bool>,
}

thread_local! {
    static STACKS: Stacks = const {
        Stacks {
            mapping: RefCell::new(ManuallyDrop::new(None)),
            layout: Cell::new(Layout::NONE),
            limits: Cell::new(StackLimits { native: 0, native_halfway: 0, slots: 0 }),
            is_lent: Cell::new(false),
            has_been_deep: Cell::new(false),
        }
    };

    static OWNER: Owner = const { Owner };
}

/// Frees the stacks when the thread ends.
struct Owner;

impl Drop for Owner {
    fn drop(&mut self) {
        // `exit` in a host function runs this destructor on the very stack that it would unmap.
        if !super::entry::is_in_wasm() {
            // SAFETY: the thread runs no Wasm, as just checked.
            Stacks::with(|stacks| unsafe { stacks.free() });
        }
    }
}

impl Layout {
    const NONE: Self = Self { asked: 0, size: 0, base: 0, lowest_native_limit: 0, origin: 0, highest_slot_limit: 0 };

    fn reserve(asked: usize) -> io::Result<(Self, Mapping)> {
        let unused = sys::unused_address_space().unwrap_or(usize::MAX);
        // A size that does not fit shrinks, so that the guest's memory still has room.
        let size = if asked > unused / LIMITED_SHARE && unused < usize::MAX { unused / LIMITED_SHARE } else { asked };
        let spare = |wanted: usize| wanted.min(unused / LIMITED_SPARE_SHARE) / GRANULE * GRANULE;
        let growth = spare(size.saturating_mul(MAX_GROWTH - 1));
        let fixed = GUARD_BYTES + spare(HOST_BYTES) + RUST_RESERVE_BYTES;
        let each = size.checked_add(growth).filter(|&each| each < usize::MAX / 4).ok_or(io::ErrorKind::OutOfMemory)?;
        let mapping = Mapping::reserve((fixed + 2 * each + SLACK_BYTES).next_multiple_of(GRANULE))?;
        let base = mapping.base() as usize;
        let origin = base + fixed + each / 16 * 16;
        let size = size / 16 * 16;
        let highest_slot_limit = origin + size + growth;
        Ok((Self { asked, size, base, lowest_native_limit: base + fixed, origin, highest_slot_limit }, mapping))
    }

    /// The slot limit starts low, so that passing it tells that there are pages to give back.
    fn first_limits(self) -> StackLimits {
        let Self { origin, size, .. } = self;
        StackLimits { native: origin - size, native_halfway: origin - size / 2, slots: origin + size.min(KEPT_BYTES) }
    }

    /// The offset in the mapping of the first granule that starts at or after this address.
    fn offset(self, address: usize) -> usize {
        (address - self.base).next_multiple_of(GRANULE)
    }

    /// The offsets that must be accessible under these limits.
    fn accessible(self, limits: StackLimits) -> Range<usize> {
        self.offset(limits.native - RUST_RESERVE_BYTES)..self.offset(limits.slots + SLACK_BYTES)
    }

    /// The offsets that a host function is lent under these limits.
    fn loan(self, limits: StackLimits) -> Range<usize> {
        let floor = self.accessible(limits).start;
        floor.saturating_sub(HOST_BYTES).max(GUARD_BYTES)..floor
    }

    fn is_deep(self, calls: usize) -> bool {
        calls > self.size / BYTES_PER_CALL + 1
    }
}

impl Stacks {
    #[inline(always)]
    pub fn with<T>(action: impl FnOnce(&Self) -> T) -> T {
        STACKS.with(action)
    }

    #[inline]
    pub fn limits(&self) -> StackLimits {
        self.limits.get()
    }

    /// Where both stacks start, if there are any and this size was asked for.
    #[inline]
    pub fn origin_for(&self, size: usize) -> Option<usize> {
        let layout = self.layout.get();
        (layout.asked == size).then_some(layout.origin)
    }

    /// Makes new stacks, and gives their origin.
    ///
    /// # Safety
    /// The thread runs no Wasm.
    pub unsafe fn replace(&self, size: usize) -> io::Result<usize> {
        // SAFETY: the thread runs no Wasm.
        unsafe { self.free() };
        let (layout, mapping) = Layout::reserve(size)?;
        mapping.commit(layout.accessible(layout.first_limits()))?;
        **self.mapping.borrow_mut() = Some(mapping);
        self.layout.set(layout);
        self.limits.set(layout.first_limits());
        Ok(layout.origin)
    }

    /// # Safety
    /// The thread runs no Wasm.
    unsafe fn free(&self) {
        self.layout.set(Layout::NONE);
        self.mapping.borrow_mut().take();
    }

    /// Leaves the stacks to the end of the thread, or frees them if that has come.
    ///
    /// # Safety
    /// The thread runs no Wasm.
    pub unsafe fn keep(&self) {
        if OWNER.try_with(|_| ()).is_err() {
            // SAFETY: the thread runs no Wasm.
            unsafe { self.free() };
        }
    }

    /// Whether there are stacks, and the system did as it was asked.
    fn change(&self, action: impl FnOnce(&Mapping) -> io::Result<()>) -> bool {
        self.mapping.try_borrow().is_ok_and(|mapping| mapping.as_ref().is_some_and(|mapping| action(mapping).is_ok()))
    }

    fn extend_to(&self, limits: StackLimits) -> bool {
        let has_grown = self.change(|mapping| mapping.commit(self.layout.get().accessible(limits)));
        if has_grown {
            self.limits.set(limits);
            self.has_been_deep.set(true);
        }
        has_grown
    }

    /// Raises the slot limit if it may be raised. `calls` counts the interpreted frames.
    pub fn grow_slots(&self, calls: impl FnOnce() -> usize) -> bool {
        let layout = self.layout.get();
        let limits = self.limits();
        let usual = layout.origin + layout.size;
        let slots = if limits.slots < usual {
            usual
        } else if layout.is_deep(calls()) {
            return false;
        } else {
            layout.highest_slot_limit.min(limits.slots + layout.size)
        };
        slots > limits.slots && self.extend_to(StackLimits { slots, ..limits })
    }

    pub fn has_outgrown_slots(&self) -> bool {
        self.limits().slots > self.layout.get().origin + self.layout.get().size
    }

    /// Lowers the native limit if it is the entries, which `entries` counts, that fill the stack.
    pub fn grow_native(&self, entries: impl FnOnce() -> usize) {
        let layout = self.layout.get();
        let limits = self.limits();
        let step = layout.size.next_multiple_of(GRANULE);
        let native = layout.lowest_native_limit.max(limits.native.saturating_sub(step));
        if native == limits.native || self.is_lent.get() {
            return;
        }
        let entries = entries();
        if entries * MAX_CROSSING_BYTES >= layout.origin - limits.native && !layout.is_deep(entries) {
            self.extend_to(StackLimits { native, ..limits });
        }
    }

    /// Whether a fault at this address means that the native stack is exhausted. Safe to call in a signal handler.
    pub fn is_overflow(&self, address: usize) -> bool {
        let layout = self.layout.get();
        let is_overflow = layout.asked != 0 && (layout.base..self.limits().native).contains(&address);
        self.has_been_deep.set(self.has_been_deep.get() | is_overflow);
        is_overflow
    }

    /// Gives more stack to a host function that has used up the reserve, once. Safe to call in a signal handler.
    pub fn lend_to_host(&self) -> bool {
        !self.is_lent.replace(true) && self.change(|mapping| mapping.commit(self.layout.get().loan(self.limits())))
    }

    /// Makes what the host was lent part of the guard again, so that the next host function has all of it.
    #[inline(always)]
    pub fn take_back_from_host(&self) {
        if self.is_lent.get() {
            self.end_loan();
        }
    }

    #[cold]
    fn end_loan(&self) {
        if !(self.layout.get().base..self.limits().native - RUST_RESERVE_BYTES / 2).contains(&sys::stack_pointer()) {
            // SAFETY: the loan lies below the reserve, and so below the stack pointer, as just checked.
            let is_back = self.change(|mapping| unsafe { mapping.decommit(self.layout.get().loan(self.limits())) });
            self.is_lent.set(!is_back);
        }
    }

    /// Gives back the pages of a deep recursion.
    ///
    /// # Safety
    /// The thread has stacks, and runs no Wasm.
    #[inline(always)]
    pub unsafe fn trim(&self) {
        // Compiled code does not tell how deep it went, but it leaves return addresses where there were zeros.
        // SAFETY: the reserve alone reaches this far below the origin, and no frame is there now.
        let traces = unsafe { ((self.layout.get().origin - KEPT_BYTES) as *const [u64; 16]).read() };
        if self.has_been_deep.get() || traces.into_iter().fold(0, |any, word| any | word) != 0 {
            // SAFETY: the thread runs no Wasm.
            unsafe { self.reset() };
        }
    }

    /// # Safety
    /// As for [`Self::trim`].
    #[cold]
    unsafe fn reset(&self) {
        self.take_back_from_host();
        let layout = self.layout.get();
        let grown = layout.accessible(self.limits());
        let first = layout.accessible(layout.first_limits());
        // SAFETY: both stacks are empty, so nothing refers to any part of them.
        let is_reset = self.change(|mapping| unsafe {
            mapping.discard(first.start..layout.offset(layout.origin - KEPT_BYTES + GRANULE))?;
            mapping.decommit(grown.start..first.start)?;
            mapping.decommit(first.end..grown.end)
        });
        self.has_been_deep.set(false);
        self.limits.set(layout.first_limits());
        if !is_reset {
            // What is accessible is no longer known, so the next call makes new stacks.
            self.layout.set(Layout::NONE);
        }
    }
}
