//! How much address space an engine takes for memories, GC heaps and stacks.
//!
//! Nothing ever moves, so what is reserved bounds growth. Where Wasmtime would move a memory or a heap that outgrows a
//! small reservation, Wager reserves its default from the start.

use super::Config;

/// For a memory without guard pages, if neither the engine nor a limit says how much.
const DEFAULT_MEMORY_RESERVATION: u64 = 64 << 30;
/// The most that a limit makes a memory reserve, so that the hundred memories of one module fit in a process.
const MAX_DERIVED_RESERVATION: u64 = 1 << 40;
/// References into a heap have 32 bits.
const MAX_GC_HEAP_RESERVATION: u64 = 4 << 30;
/// With less address space than this, a few hundred memories with guard pages would use it up.
const MIN_SPACE_FOR_GUARD_PAGES: usize = 1 << 40;

/// What the host has said of one kind of reservation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Reservation {
    pub bytes: Option<u64>,
    pub may_move: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reservations {
    pub memory: Reservation,
    /// For both halves of a store's GC heap.
    pub gc_heap: Reservation,
    pub gc_heap_growth: Option<u64>,
    /// Whether the host has done without guard pages, and so wants to save address space.
    saves_space: bool,
    /// What the whole process may map, as it was when the engine was made.
    pub process_limit: Option<usize>,
}

impl Reservations {
    pub fn allow_guard_pages(self) -> bool {
        self.process_limit.is_none_or(|limit| limit >= MIN_SPACE_FOR_GUARD_PAGES)
    }

    pub fn memory_may_move(self) -> bool {
        self.memory.may_move.unwrap_or(!self.saves_space)
    }

    /// The size beyond which no memory grows, if the host has set one.
    pub fn memory_ceiling(self) -> Option<u64> {
        self.memory.bytes.filter(|_| !self.memory_may_move())
    }

    /// For a memory without guard pages, in a store whose memories may hold `limit` bytes.
    pub fn for_memory(self, limit: Option<usize>) -> u64 {
        let unasked = if limit.is_some() { MAX_DERIVED_RESERVATION } else { DEFAULT_MEMORY_RESERVATION };
        let wanted = self.memory_ceiling().unwrap_or(unasked.max(self.memory.bytes.unwrap_or(0)));
        [limit, self.process_limit].into_iter().flatten().fold(wanted, |bytes, limit| bytes.min(limit as u64))
    }

    /// A heap with no settings of its own is bound where memories were told not to move, as in Wasmtime.
    fn gc_heap_or_inherited(self) -> Reservation {
        let is_unset = self.gc_heap == Reservation::default() && self.gc_heap_growth.is_none();
        if is_unset && self.memory.may_move == Some(false) { self.memory } else { self.gc_heap }
    }

    pub fn gc_heap_may_move(self) -> bool {
        let Reservation { bytes, may_move } = self.gc_heap_or_inherited();
        may_move.unwrap_or(self.gc_heap_growth.is_some() || bytes.is_none_or(|bytes| bytes == 0))
    }

    pub fn for_gc_heap(self) -> u64 {
        let ceiling = self.gc_heap_or_inherited().bytes.filter(|_| !self.gc_heap_may_move());
        ceiling.map_or(MAX_GC_HEAP_RESERVATION, |bytes| bytes.min(MAX_GC_HEAP_RESERVATION))
    }
}

impl Config {
    /// Whether each 32-bit memory reserves 4 GiB of address space and guard pages, so that code need not check its
    /// accesses. That is the default; without it, memories take only their [reservation](Self::memory_reservation).
    ///
    /// In a process that may map less than 1 TiB, as under `ulimit -v`, an engine does without guard pages in any case.
    pub fn guard_pages(&mut self, enable: bool) -> &mut Self {
        self.settings.code.bounds_checks = !enable;
        self.reservations.saves_space = !enable;
        self
    }

    /// The address space for a memory that has no guard pages. By default it is the store's
    /// [total size](crate::StoreLimitsBuilder::total_size), up to 1 TiB, or 64 GiB without such a limit. A memory takes
    /// no more than its maximum size or that limit, and no less than its minimum.
    ///
    /// If memories [may not move](Self::memory_may_move), none grows beyond this. If they may, it only raises the default.
    pub fn memory_reservation(&mut self, bytes: u64) -> &mut Self {
        self.reservations.memory.bytes = Some(bytes);
        self
    }

    /// Whether a memory can outgrow its [reservation](Self::memory_reservation). By default it can, unless
    /// [guard pages](Self::guard_pages) are switched off. It keeps its address either way, by reserving more at first.
    pub fn memory_may_move(&mut self, enable: bool) -> &mut Self {
        self.reservations.memory.may_move = Some(enable);
        self
    }

    /// The address space for a store's GC heap, of which live objects can fill half. 4 GiB is the default and the most.
    /// A heap takes no more than its store's [limit](crate::StoreLimitsBuilder::gc_heap_size).
    ///
    /// This has no effect if the heap [may move](Self::gc_heap_may_move).
    pub fn gc_heap_reservation(&mut self, bytes: u64) -> &mut Self {
        self.reservations.gc_heap.bytes = Some(bytes);
        self
    }

    /// Whether a GC heap can outgrow its [reservation](Self::gc_heap_reservation). By default it can only if that is
    /// zero, or there is a [reservation for growth](Self::gc_heap_reservation_for_growth).
    pub fn gc_heap_may_move(&mut self, enable: bool) -> &mut Self {
        self.reservations.gc_heap.may_move = Some(enable);
        self
    }

    /// Any amount says that a GC heap [may move](Self::gc_heap_may_move), unless that is set too.
    pub fn gc_heap_reservation_for_growth(&mut self, bytes: u64) -> &mut Self {
        self.reservations.gc_heap_growth = Some(bytes);
        self
    }
}

/// The bytes of stack for one chain of calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StackSizes {
    /// For Wasm code, in each tier.
    pub guest: usize,
    /// For a host function, however much the guest has used.
    pub host: usize,
}

impl StackSizes {
    /// What a main thread has.
    pub const USUAL: usize = 8 << 20;
}

impl Default for StackSizes {
    fn default() -> Self {
        Self { guest: Self::USUAL, host: Self::USUAL }
    }
}
