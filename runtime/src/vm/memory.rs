//! Linear memories. Each reserves all the address space that it can ever use, so its base never moves.

use super::limits::Limiter;
use super::memory_image::MemoryImage;
use super::wait::Waiters;
use super::{Limits, MemoryType, checked_range, lock};
use crate::Engine;
use crate::sys::memory::{DISCARD_RESTORES, GRANULE, Mapping, Usage};
use anyhow::{Context as _, Result, anyhow, ensure};
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex};
use wager_compiler::abi::{MEMORY_GUARD_BYTES, MemoryRecord, TrapCode, WASM_PAGE_BYTES};

const PAGE: usize = WASM_PAGE_BYTES as usize;
const FOUR_GIB: usize = 1 << 32;

/// Huge pages start this far into a memory, so that an instance which does little stays small.
const HUGE_PAGES_FROM: usize = 8 << 20;
/// An allocator that grows by no more than this is about to use it all, and one call beats a fault on each page.
const PREFAULTED_GROWTH: usize = 256 << 10;

/// Always in an `Arc`, and starts with its record: a `Binding` leads back to it.
#[repr(C)]
#[derive(Debug)]
pub(crate) struct Memory {
    pub record: MemoryRecord,
    ty: MemoryType,
    /// The most bytes that the memory can grow to.
    capacity: usize,
    mapping: Mapping,
    /// Where in the mapping the memory starts. What comes before is its instance's context.
    start: usize,
    growing: Mutex<()>,
    pub(super) waiters: Waiters,
}

fn bytes_of(pages: u64) -> usize {
    usize::try_from(pages).unwrap_or(usize::MAX).saturating_mul(PAGE)
}

impl Memory {
    /// Asks the limiter for a memory's first pages.
    pub fn admit(ty: MemoryType, limiter: Limiter<'_>) -> Result<()> {
        if let Some(limiter) = limiter {
            let allowed = limiter.memory_growing(0, bytes_of(ty.limits.minimum), ty.limits.maximum.map(bytes_of))?;
            ensure!(allowed, "a memory of {} pages exceeds the store's memory limit", ty.limits.minimum);
        }
        Ok(())
    }

    /// A zeroed memory with at least `context_bytes` accessible before its base.
    pub fn new(engine: &Engine, ty: MemoryType, context_bytes: usize) -> Result<Arc<Self>> {
        ensure!(!ty.shared || engine.config().allows_shared_memory, "`Config::shared_memory` is switched off");
        let Limits { minimum, maximum, is_64 } = ty.limits;
        let initial = bytes_of(minimum);
        let maximum = maximum.map_or(usize::MAX, bytes_of).min(if is_64 { usize::MAX } else { FOUR_GIB });
        ensure!(initial <= maximum, "a memory's minimum of {minimum} pages exceeds its maximum");

        let guarded = !is_64 && !engine.settings().code.bounds_checks;
        let (capacity, span) = if guarded {
            (maximum, FOUR_GIB + MEMORY_GUARD_BYTES as usize)
        } else {
            let capacity = maximum.min(bytes_of(engine.reservations().memory / WASM_PAGE_BYTES)).max(initial);
            (capacity, capacity)
        };
        let start = context_bytes.next_multiple_of(GRANULE);
        // The last granule catches a wide access that starts at the end of the span.
        let mapping = Mapping::reserve(span.saturating_add(start + GRANULE)).with_context(|| {
            let remedy = if guarded { "without guard pages" } else { "with a smaller memory reservation" };
            format!("cannot reserve {span} bytes of address space for a memory; an engine {remedy} needs less")
        })?;
        mapping.commit(0..start + initial).with_context(|| format!("cannot allocate a memory of {minimum} pages"))?;
        let record = MemoryRecord { base: mapping.base() as usize + start, length: initial.into() };
        let (growing, waiters) = Default::default();
        let memory = Self { record, ty, capacity, mapping, start, growing, waiters };
        if initial > HUGE_PAGES_FROM {
            memory.prefer_huge_pages(0);
        }
        Ok(Arc::new(memory))
    }

    /// Covers all that the memory can grow to, since each range with advice of its own costs the process a mapping.
    fn prefer_huge_pages(&self, from: usize) {
        self.mapping.expect(self.start + from.max(HUGE_PAGES_FROM)..self.start + self.capacity, Usage::Dense);
    }

    /// Another owner of a memory that is borrowed.
    pub fn share(&self) -> Arc<Self> {
        // SAFETY: `new` is the only way to make a memory, and it puts it in an `Arc`.
        unsafe {
            Arc::increment_strong_count(self);
            Arc::from_raw(self)
        }
    }

    /// Announces that the whole context is about to be written.
    pub(super) fn prepare_context(&self) {
        if self.start > GRANULE {
            self.mapping.expect(0..self.start, Usage::WrittenNow);
        }
    }

    /// # Safety
    /// Nothing may have used the memory yet.
    pub(super) unsafe fn map_image(&self, image: &MemoryImage) -> Result<()> {
        let range = self.start + image.range.start..self.start + image.range.end;
        // SAFETY: the memory is unused, and an image is never written after it is made.
        unsafe { self.mapping.map_private(range, &image.file) }.context("cannot map a module's data segments")
    }

    /// Returns to the first size and contents, and says whether that worked.
    pub(super) fn reset(&mut self) -> bool {
        let initial = bytes_of(self.ty.limits.minimum);
        let length = std::mem::replace(self.record.length.get_mut(), initial);
        let grown = self.start + initial..self.start + length;
        // SAFETY: slices of the memory borrow it, and `self` is exclusive.
        DISCARD_RESTORES
            && unsafe { self.mapping.discard(self.start..grown.start).and(self.mapping.decommit(grown)) }.is_ok()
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
        (self.len() / PAGE) as u64
    }

    /// Returns the old size in pages, or `None` if the memory cannot or may not grow.
    pub fn grow(&self, delta: u64, mut limiter: Limiter<'_>) -> Result<Option<u64>> {
        let _alone = lock(&self.growing);
        let old = self.len();
        let new = old.saturating_add(bytes_of(delta));
        if new > old {
            if let Some(limiter) = &mut limiter
                && !limiter.memory_growing(old, new, self.ty.limits.maximum.map(bytes_of))?
            {
                return Ok(None);
            }
            let grown = if new > self.capacity {
                Err(anyhow!("the memory cannot grow beyond {} bytes", self.capacity))
            } else {
                self.mapping.commit(self.start + old..self.start + new).context("cannot allocate more memory")
            };
            if let Err(error) = grown {
                return limiter.map_or(Ok(()), |limiter| limiter.memory_grow_failed(error)).map(|()| None);
            }
            if new > HUGE_PAGES_FROM && old <= HUGE_PAGES_FROM.max(bytes_of(self.ty.limits.minimum)) {
                self.prefer_huge_pages(old);
            }
            if new - old <= PREFAULTED_GROWTH {
                self.mapping.expect(self.start + old..self.start + new, Usage::WrittenNow);
            }
            self.record.length.store(new, Release);
        }
        Ok(Some((old / PAGE) as u64))
    }

    /// The address of `count` bytes that are in bounds.
    #[inline]
    pub fn checked(&self, address: u64, count: u64) -> Result<*mut u8, TrapCode> {
        let range = checked_range(address, count, self.len()).ok_or(TrapCode::MemoryOutOfBounds)?;
        Ok(self.base().wrapping_add(range.start))
    }

    #[inline]
    pub(super) fn fill(&self, address: u64, byte: u8, count: u64) -> Result<(), TrapCode> {
        // SAFETY: the range is in bounds, and no slice of a memory is borrowed while its store runs. A shared memory
        // may be raced on, as Wasm allows, but no reference to its bytes is ever made.
        unsafe { self.checked(address, count)?.write_bytes(byte, count as usize) };
        Ok(())
    }

    #[inline]
    pub(super) fn copy(&self, to: u64, source: &Self, from: u64, count: u64) -> Result<(), TrapCode> {
        // SAFETY: as in `fill`, for both ranges.
        unsafe { self.checked(to, count)?.copy_from(source.checked(from, count)?, count as usize) };
        Ok(())
    }

    pub(super) fn write(&self, address: u64, bytes: &[u8]) -> Result<(), TrapCode> {
        // SAFETY: as in `fill`.
        unsafe { self.checked(address, bytes.len() as u64)?.copy_from(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }
}
