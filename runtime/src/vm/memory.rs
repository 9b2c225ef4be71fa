//! Linear memories. Each sets aside all the address space that it can ever use, so its base never moves.
//!
//! Only the pages that a guest touches take memory, unless what it has touched so far is dense.
//!
//! ```text
//! | context, if it is an instance's first | guard | accessible bytes | room to grow | guard, unless code checks bounds |
//!                                                 ^ base             ^ length       ^ capacity
//! ```
//!
//! With pages of one byte, a little more than the length is accessible. Code checks bounds then, so that stays zero.

mod bytes;
mod wipe;

use super::footprint::Room;
use super::limits::Limiter;
use super::memory_image::MemoryImage;
use super::wait::Waiters;
use super::{Engine, MemoryType, checked_range, lock};
use crate::sys::memory::{DensityWatch, GRANULE, HUGE_PAGE_BYTES, Mapping, Prefault, Usage};
use anyhow::{Context as _, Result, ensure};
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex};
use wager_compiler::abi::{Binding, CONTEXT_GUARD_BYTES, MEMORY_GUARD_BYTES, MemoryRecord, TrapCode};

const FOUR_GIB: usize = 1 << 32;

/// Huge pages start this far into a memory, so that an instance which does little stays small.
const HUGE_PAGES_FROM: usize = 8 << 20;

/// Starts with its record: a `Binding` leads back to it.
#[repr(C)]
#[derive(Debug)]
pub(crate) struct Memory {
    record: MemoryRecord,
    ty: MemoryType,
    /// The most bytes that the memory can grow to.
    capacity: usize,
    /// Before the mapping, so that it ends first.
    density: DensityWatch,
    mapping: Mapping,
    /// Where in the mapping the memory starts. Before it are the guard and any context.
    start: usize,
    growing: Mutex<Prefault>,
    wipes: wipe::WipePolicy,
    /// Not if its first contents were copied in, which no wipe would bring back.
    can_be_reset: bool,
    pub(super) waiters: Waiters,
}

/// What bounds a memory's growth, beside its type and its engine's reservation.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bounds {
    /// The bytes that all the store's memories may hold.
    pub store_total: Option<usize>,
    /// The bytes that a memory of the engine's pool may hold, if this is one.
    pub pool: Option<usize>,
}

impl MemoryType {
    pub const USUAL_PAGE_SIZE_LOG2: u8 = 16;

    pub fn has_usual_pages(self) -> bool {
        self.page_size_log2 == Self::USUAL_PAGE_SIZE_LOG2
    }

    pub(super) fn bytes_of(self, pages: u64) -> usize {
        usize::try_from(pages).unwrap_or(usize::MAX).saturating_mul(1 << self.page_size_log2)
    }

    fn maximum_bytes(self) -> usize {
        // `memory.grow` gives the old size, or all ones if it fails.
        let addressable =
            if self.limits.is_64 { usize::MAX } else { FOUR_GIB.min(self.bytes_of(u64::from(u32::MAX) - 1)) };
        self.limits.maximum.map_or(usize::MAX, |pages| self.bytes_of(pages)).min(addressable)
    }
}

/// Agrees with [`ModuleInfo::memory_is_guarded`](wager_compiler::module::ModuleInfo::memory_is_guarded).
fn is_guarded(engine: &Engine, ty: MemoryType) -> bool {
    !ty.limits.is_64 && ty.has_usual_pages() && !engine.settings().code.bounds_checks
}

/// How far a memory should be able to grow.
fn wanted_capacity(engine: &Engine, ty: MemoryType, bounds: Bounds) -> usize {
    let reservations = engine.reservations();
    let reserved = if is_guarded(engine, ty) {
        reservations.memory_ceiling()
    } else {
        Some(reservations.for_memory(bounds.store_total))
    };
    let bytes = reserved.unwrap_or(u64::MAX).min(bounds.pool.unwrap_or(usize::MAX) as u64);
    ty.maximum_bytes().min(ty.bytes_of(bytes >> ty.page_size_log2)).max(ty.bytes_of(ty.limits.minimum))
}

/// The bytes that are accessible in a memory of this length.
fn committed(length: usize) -> usize {
    length.next_multiple_of(GRANULE)
}

/// Settles for a smaller `capacity`, down to the `initial` size, if the system has no room for it.
fn reserve_unguarded(start: usize, initial: usize, capacity: &mut usize) -> std::io::Result<Mapping> {
    loop {
        match Mapping::reserve_for_growth(capacity.saturating_add(start + GRANULE), 0) {
            Err(_) if *capacity > initial => *capacity = (*capacity / 2 / GRANULE * GRANULE).max(initial),
            reserved => return reserved,
        }
    }
}

impl Memory {
    /// Asks the limiter for a memory's first pages.
    pub(super) fn admit(ty: MemoryType, limiter: Limiter<'_>) -> Result<()> {
        if let Some(limiter) = limiter {
            let maximum = ty.limits.maximum.map(|pages| ty.bytes_of(pages));
            let allowed = limiter.memory_growing(0, ty.bytes_of(ty.limits.minimum), maximum)?;
            ensure!(allowed, "a memory of {} pages exceeds the store's memory limit", ty.limits.minimum);
        }
        Ok(())
    }

    /// A zeroed memory with at least `context_bytes` accessible before its guard.
    pub fn new(engine: &Engine, ty: MemoryType, context_bytes: usize, bounds: Bounds) -> Result<Self> {
        ensure!(!ty.shared || engine.config().allows_shared_memory, "`Config::shared_memory` is switched off");
        let minimum = ty.limits.minimum;
        let initial = ty.bytes_of(minimum);
        ensure!(initial <= ty.maximum_bytes(), "a memory's minimum of {minimum} pages exceeds its maximum");

        let context_end = context_bytes.next_multiple_of(GRANULE);
        let start = context_end + CONTEXT_GUARD_BYTES;
        let mut capacity = wanted_capacity(engine, ty, bounds);
        let mapping = if is_guarded(engine, ty) {
            // The last granule catches a wide access that starts at the end of the guard.
            let span = start + FOUR_GIB + MEMORY_GUARD_BYTES as usize + GRANULE;
            let mapping = Mapping::reserve(span).context(
                "cannot reserve 4 GiB of address space for a memory; it needs less with `Config::guard_pages(false)`",
            )?;
            mapping.expect(0..span, Usage::Sparse);
            mapping
        } else {
            let mapping = reserve_unguarded(start, initial, &mut capacity)
                .with_context(|| format!("cannot reserve address space for a memory of {minimum} pages"))?;
            mapping.expect(0..start + capacity, Usage::Sparse);
            mapping
        };
        mapping.commit(0..context_end).context("out of memory for an instance")?;
        mapping
            .commit(start..start + committed(initial))
            .with_context(|| format!("cannot allocate a memory of {minimum} pages"))?;
        let memory = Self {
            record: MemoryRecord { base: mapping.base() as usize + start, length: initial.into() },
            ty,
            capacity,
            density: DensityWatch::default(),
            mapping,
            start,
            growing: Mutex::default(),
            wipes: wipe::WipePolicy::default(),
            can_be_reset: true,
            waiters: Waiters::default(),
        };
        memory.watch_density(0..initial);
        Ok(memory)
    }

    /// Prepares one that was [reset](Self::reset) for another store, if its reservation suits these bounds.
    pub(super) fn reuse(self: Arc<Self>, engine: &Engine, bounds: Bounds) -> Option<Arc<Self>> {
        (self.capacity == wanted_capacity(engine, self.ty, bounds)).then(|| {
            self.watch_density(0..self.len());
            self
        })
    }

    /// Lets new bytes have huge pages if they come to be used densely.
    fn watch_density(&self, bytes: Range<usize>) {
        if bytes.end > HUGE_PAGES_FROM {
            // The bytes also complete the huge page that they start in.
            let from = bytes.start.saturating_sub(HUGE_PAGE_BYTES - 1).max(HUGE_PAGES_FROM);
            self.density.add(&self.mapping, self.start + from..self.start + committed(bytes.end));
        }
    }

    /// Announces that the whole context is about to be written.
    pub(super) fn prepare_context(&self) {
        let context_end = self.start - CONTEXT_GUARD_BYTES;
        if context_end >= 2 * HUGE_PAGE_BYTES {
            self.mapping.expect(0..context_end, Usage::Dense);
        }
        if context_end > GRANULE {
            self.mapping.expect(0..context_end, Usage::WrittenNow);
        }
    }

    /// Returns to the first size and contents, and says whether that worked. `image` is the one that it has mapped.
    pub(super) fn reset(&mut self, image: Option<&MemoryImage>) -> bool {
        if !self.can_be_reset {
            return false;
        }
        let initial = self.ty.bytes_of(self.ty.limits.minimum);
        let length = self.len();
        self.density.end();
        self.growing = Mutex::default();
        let is_reset = self.restore(initial, image);
        if length > initial.min(HUGE_PAGES_FROM) {
            self.mapping.expect(self.start..self.start + length, Usage::Sparse);
        }
        is_reset
    }

    /// How a context refers to it, for as long as it does not move.
    pub(super) fn binding(&self) -> Binding {
        Binding { record: std::ptr::from_ref(self) as usize, base: self.record.base }
    }

    /// The type as it was declared.
    pub fn ty(&self) -> MemoryType {
        self.ty
    }

    #[inline]
    pub fn base(&self) -> *mut u8 {
        self.record.base as *mut u8
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.record.length.load(Acquire)
    }

    pub fn pages(&self) -> u64 {
        (self.len() >> self.ty.page_size_log2) as u64
    }

    /// Returns the old size in pages, or `None` if the memory cannot or may not grow.
    pub fn grow(&self, delta: u64, mut limiter: Limiter<'_>, room: Room) -> Result<Option<u64>> {
        let old = self.len();
        let new = old.saturating_add(self.ty.bytes_of(delta));
        if new > old {
            if let Some(limiter) = &mut limiter
                && !limiter.memory_growing(old, new, self.ty.limits.maximum.map(|pages| self.ty.bytes_of(pages)))?
            {
                return Ok(None);
            }
            // The limiter may have waited for a future, so the lock is taken only now.
            let mut prefault = lock(&self.growing);
            if self.len() != old {
                drop(prefault);
                return self.grow(delta, limiter, room);
            }
            let grown = room.and_then(|()| {
                ensure!(new <= self.capacity, "the memory cannot grow beyond {} bytes", self.capacity);
                let added = self.start + committed(old)..self.start + committed(new);
                if !added.is_empty() {
                    self.mapping.commit(added.clone()).context("cannot allocate more memory")?;
                    prefault.grown(&self.mapping, added);
                }
                Ok(())
            });
            if let Err(error) = grown {
                return limiter.map_or(Ok(()), |limiter| limiter.memory_grow_failed(error)).map(|()| None);
            }
            // After small steps, the pages are all there before a huge one could be.
            if new - old > Prefault::MAX_STEP_BYTES {
                self.watch_density(committed(old)..new);
            }
            // Machine code loads this with no order. The system call has already made the pages accessible to all
            // threads, and one that the guest has told of the growth through an atomic also sees the length.
            self.record.length.store(new, Release);
        }
        Ok(Some((old >> self.ty.page_size_log2) as u64))
    }

    /// The address of `count` bytes that are in bounds.
    #[inline]
    pub fn checked(&self, address: u64, count: u64) -> Result<*mut u8, TrapCode> {
        let range = checked_range(address, count, self.len()).ok_or(TrapCode::MemoryOutOfBounds)?;
        Ok(self.base().wrapping_add(range.start))
    }

    /// The same for an atomic access, which must be aligned too.
    pub(super) fn atomic_address(&self, address: u64, bytes: u64) -> Result<*mut u8, TrapCode> {
        if !address.is_multiple_of(bytes) {
            return Err(TrapCode::HeapMisaligned);
        }
        self.checked(address, bytes)
    }
}
