//! The stacks on which a fiber runs Wasm.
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
//! then the spare parts are inaccessible, and the lower one is part of the guard. The portable back end would not notice
//! such a host function, so there its share is part of the reserve.

use crate::settings::StackSizes;
use crate::sys::memory::{GRANULE, Mapping, Usage};
use crate::sys::{self, RUST_RESERVE_BYTES};
use std::cell::Cell;
use std::io;
use std::ops::Range;
use wager_compiler::abi::{TRANSFER_SLOTS, UNPROBED_FRAME_BYTES};

/// Neither a frame without probes nor a stub's probe after it can step over this.
const GUARD_BYTES: usize = (2 * UNPROBED_FRAME_BYTES + RUST_RESERVE_BYTES).next_multiple_of(GRANULE);

/// What the interpreter may touch beyond the slot limit.
pub(crate) const SLACK_BYTES: usize = 3 * 8 * TRANSFER_SLOTS;

/// A stack is deep once it holds one call for every so many bytes of its size. For 8 MiB that is 32,768 calls, which is
/// the most that machine code can fit in the 512 KiB that Wasmtime gives a guest.
const BYTES_PER_CALL: usize = 256;

/// How many times its size a stack that is not deep can grow to.
const MAX_GROWTH: usize = 8;

/// The same for the native stack, of which a call through the runtime takes far more in an unoptimized build.
const MAX_NATIVE_GROWTH: usize = if cfg!(threaded_dispatch) { MAX_GROWTH } else { 4 * MAX_GROWTH };

/// More than such a call takes.
const MAX_CROSSING_BYTES: usize = 2 * MAX_NATIVE_GROWTH * BYTES_PER_CALL;

/// What an idle fiber keeps of each stack's pages.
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
    asked: StackSizes,
    size: usize,
    base: usize,
    /// What is accessible below the native limit.
    reserve: usize,
    lowest_native_limit: usize,
    origin: usize,
    highest_slot_limit: usize,
}

pub(super) struct Stacks {
    mapping: Mapping,
    layout: Layout,
    limits: Cell<StackLimits>,
    /// Whether the host has been lent stack below the floor.
    is_lent: Cell<bool>,
    /// Whether there are pages to give back, or limits to restore.
    has_been_deep: Cell<bool>,
}

/// Reads a fiber's stacks at addresses that nothing vouches for. Safe to use in a signal handler.
#[derive(Clone, Copy)]
pub(crate) struct StackView<'a>(&'a Stacks);

impl StackView<'_> {
    /// Nothing, unless the word lies in the part of the stacks that frames can be in.
    #[inline]
    pub fn read(self, address: usize) -> Option<usize> {
        let StackLimits { native, slots, .. } = self.0.limits();
        let frames = (native - RUST_RESERVE_BYTES).next_multiple_of(GRANULE)..slots + SLACK_BYTES;
        let is_readable = frames.contains(&address) && address.is_multiple_of(size_of::<usize>());
        // SAFETY: each limit moves only once the pages up to it are accessible, and they stay so while the stacks are
        // borrowed. The system gives them contents.
        is_readable.then(|| unsafe { (address as *const usize).read_volatile() })
    }
}

impl Layout {
    fn reserve(sizes: StackSizes) -> io::Result<(Self, Mapping)> {
        let asked = sizes.guest;
        let unused = sys::unused_address_space().unwrap_or(usize::MAX);
        // A size that does not fit shrinks, so that the guest's memory still has room.
        let size = if asked > unused / LIMITED_SHARE && unused < usize::MAX { unused / LIMITED_SHARE } else { asked };
        let spare = |wanted: usize| wanted.min(unused / LIMITED_SPARE_SHARE) / GRANULE * GRANULE;
        let grown = |times: usize| {
            let grown = size.checked_add(spare(size.saturating_mul(times - 1)));
            grown.filter(|&grown| grown < usize::MAX / 4).ok_or(io::ErrorKind::OutOfMemory)
        };
        let native = grown(MAX_NATIVE_GROWTH)?;
        let slots = grown(MAX_GROWTH)?;
        let growth = slots - size;
        let host = spare(sizes.host.min(usize::MAX / 4));
        let reserve = RUST_RESERVE_BYTES + if sys::IS_NATIVE { 0 } else { host };
        let fixed = GUARD_BYTES + host + RUST_RESERVE_BYTES;
        let mapping = Mapping::reserve((fixed + native + slots + SLACK_BYTES).next_multiple_of(GRANULE))?;
        let base = mapping.base() as usize;
        let origin = base + fixed + native / 16 * 16;
        let size = size / 16 * 16;
        let highest_slot_limit = origin + size + growth;
        Ok((
            Self { asked: sizes, size, base, reserve, lowest_native_limit: base + fixed, origin, highest_slot_limit },
            mapping,
        ))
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
        self.offset(limits.native - self.reserve)..self.offset(limits.slots + SLACK_BYTES)
    }

    /// The offsets that a host function is lent under these limits.
    fn loan(self, limits: StackLimits) -> Range<usize> {
        let floor = self.accessible(limits).start;
        floor.saturating_sub(self.asked.host.min(floor).next_multiple_of(GRANULE)).max(GUARD_BYTES)..floor
    }

    fn is_deep(self, calls: usize) -> bool {
        calls > self.size / BYTES_PER_CALL + 1
    }
}

impl Stacks {
    pub fn new(sizes: StackSizes) -> io::Result<Self> {
        let (layout, mapping) = Layout::reserve(sizes)?;
        // Memories are marked alike. So the system can merge their guards with those of a stack next to them, which
        // matters because it limits the number of mappings.
        mapping.expect(0..mapping.addresses().len(), Usage::Sparse);
        mapping.commit(layout.accessible(layout.first_limits()))?;
        Ok(Self {
            mapping,
            layout,
            limits: layout.first_limits().into(),
            is_lent: false.into(),
            has_been_deep: false.into(),
        })
    }

    #[inline]
    pub fn has(&self, sizes: StackSizes) -> bool {
        self.layout.asked == sizes
    }

    #[inline]
    pub fn limits(&self) -> StackLimits {
        self.limits.get()
    }

    /// Where both stacks start.
    #[inline]
    pub fn origin(&self) -> usize {
        self.layout.origin
    }

    /// The native stack, with its guard.
    #[inline]
    pub fn native(&self) -> Range<usize> {
        self.base()..self.origin()
    }

    /// The lowest address, that of the guard.
    #[inline]
    fn base(&self) -> usize {
        self.layout.base
    }

    /// Whether this is an address in the native stack.
    #[inline]
    pub fn holds(&self, address: usize) -> bool {
        self.native().contains(&address)
    }

    #[cfg(feature = "component-model")]
    pub fn resident_bytes(&self) -> usize {
        let Range { start, end } = self.layout.accessible(self.limits());
        sys::memory::resident_bytes(self.base() + start..self.base() + end)
    }

    pub fn view(&self) -> StackView<'_> {
        StackView(self)
    }

    fn extend_to(&self, limits: StackLimits) -> bool {
        let has_grown = self.mapping.commit(self.layout.accessible(limits)).is_ok();
        if has_grown {
            self.limits.set(limits);
            self.has_been_deep.set(true);
        }
        has_grown
    }

    /// Raises the slot limit if it may be raised. `calls` counts the interpreted frames.
    pub fn grow_slots(&self, calls: impl FnOnce() -> usize) -> bool {
        let layout = self.layout;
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
        self.limits().slots > self.layout.origin + self.layout.size
    }

    /// Lowers the native limit if it is the entries, which `entries` counts, that fill the stack.
    pub fn grow_native(&self, entries: impl FnOnce() -> usize) {
        let layout = self.layout;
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
        let is_overflow = (self.base()..self.limits().native).contains(&address);
        self.has_been_deep.set(self.has_been_deep.get() | is_overflow);
        is_overflow
    }

    /// Gives more stack to a host function that has used up the reserve, once. Safe to call in a signal handler.
    pub fn lend_to_host(&self) -> bool {
        !self.is_lent.replace(true) && self.mapping.commit(self.layout.loan(self.limits())).is_ok()
    }

    #[inline(always)]
    pub fn is_lent(&self) -> bool {
        self.is_lent.get()
    }

    /// Makes what the host was lent part of the guard again, so that the next host function has all of it.
    pub fn take_back_from_host(&self) {
        if self.is_lent()
            && !(self.layout.base..self.limits().native - RUST_RESERVE_BYTES / 2).contains(&sys::stack_pointer())
        {
            // SAFETY: the loan lies below the reserve, and so below the stack pointer, as just checked.
            let is_back = unsafe { self.mapping.decommit(self.layout.loan(self.limits())) }.is_ok();
            self.is_lent.set(!is_back);
        }
    }

    /// Gives back the pages of a deep recursion. Returns `false` if the system refused, and the stacks must go.
    #[inline(always)]
    pub fn trim(&mut self) -> bool {
        // Compiled code does not tell how deep it went, but it leaves return addresses where there were zeros. Each is in
        // the upper half of 16 aligned bytes. Vector loads would take longer to give their answer.
        let traces = (self.origin() - KEPT_BYTES) as *const u64;
        // SAFETY: the reserve alone reaches this far below the origin, and `&mut self` means that no frame is there.
        let trace = |pair: usize| unsafe { traces.add(2 * pair + 1).read_volatile() };
        let is_shallow = !self.has_been_deep.get() && (0..8).fold(0, |any, pair| any | trace(pair)) == 0;
        is_shallow || self.reset().is_ok()
    }

    #[cold]
    fn reset(&mut self) -> io::Result<()> {
        let layout = self.layout;
        let grown = layout.accessible(self.limits());
        let first = layout.accessible(layout.first_limits());
        // SAFETY: whoever runs on the stacks borrows them, so nothing refers to any part of them now.
        unsafe {
            self.mapping.discard(first.start..layout.offset(layout.origin - KEPT_BYTES + GRANULE))?;
            self.mapping.decommit(GUARD_BYTES..first.start)?;
            self.mapping.decommit(first.end..grown.end)?;
        }
        self.is_lent.set(false);
        self.has_been_deep.set(false);
        self.limits.set(layout.first_limits());
        Ok(())
    }
}
