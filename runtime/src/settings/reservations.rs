//! How much address space an engine takes for memories, GC heaps and stacks.

/// For a memory without guard pages, if neither the engine nor a limit says how much.
const DEFAULT_MEMORY_RESERVATION: u64 = 64 << 30;
/// The most that a limit makes a memory reserve, so that the hundred memories of one module fit in a process.
const MAX_DERIVED_RESERVATION: u64 = 1 << 40;
/// With less address space than this, a few hundred memories with guard pages would use it up.
const MIN_SPACE_FOR_GUARD_PAGES: usize = 1 << 40;

/// Bytes of address space, which bound growth because nothing ever moves.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reservations {
    /// For a memory without guard pages. No 32-bit memory takes more than 4 GiB of it.
    pub memory: Option<u64>,
    /// For both halves of a store's GC heap.
    pub gc_heap: u64,
    /// What the whole process may map, as it was when the engine was made.
    pub process_limit: Option<usize>,
}

impl Default for Reservations {
    fn default() -> Self {
        Self { memory: None, gc_heap: 4 << 30, process_limit: None }
    }
}

impl Reservations {
    pub fn allow_guard_pages(self) -> bool {
        self.process_limit.is_none_or(|limit| limit >= MIN_SPACE_FOR_GUARD_PAGES)
    }

    /// For a memory without guard pages, in a store whose memories may hold `limit` bytes.
    pub fn for_memory(self, limit: Option<usize>) -> u64 {
        let unasked = if limit.is_some() { MAX_DERIVED_RESERVATION } else { DEFAULT_MEMORY_RESERVATION };
        let limits = [limit, self.process_limit].into_iter().flatten();
        limits.fold(self.memory.unwrap_or(unasked), |bytes, limit| bytes.min(limit as u64))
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
