//! A part of the arena that has memory behind it, and the one way to write to it.

use super::density::Density;
use super::free_ranges::FreeRanges;
use crate::sys::memory::{GRANULE, HUGE_PAGE_BYTES};
use crate::sys::processor::{can_patch_while_running, store_at_once};
use crate::sys::system::{CodePages, CodeReservation};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{io, slice};

/// A smaller reservation does not give up its first addresses so that its segments can have huge pages.
const MIN_ALIGNED_BYTES: usize = 16 * HUGE_PAGE_BYTES;

/// Addresses from which segments are cut. Each segment keeps it alive.
pub(super) struct Reservation {
    whole: CodeReservation,
    /// What is in no segment.
    unused: Mutex<FreeRanges>,
}

impl Reservation {
    pub fn new(bytes: usize) -> io::Result<Arc<Self>> {
        let whole = CodeReservation::new(bytes)?;
        let Range { start, end } = whole.addresses();
        let skipped = if bytes < MIN_ALIGNED_BYTES { 0 } else { start.next_multiple_of(HUGE_PAGE_BYTES) - start };
        Ok(Arc::new(Self { unused: Mutex::new(FreeRanges::new(start + skipped..end)), whole }))
    }

    pub fn addresses(&self) -> Range<usize> {
        self.whole.addresses()
    }

    fn unused(&self) -> MutexGuard<'_, FreeRanges> {
        self.unused.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Addresses that go back to their reservation on drop.
struct Lease {
    reservation: Arc<Reservation>,
    range: Range<usize>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.reservation.unused().give_back(self.range.clone());
    }
}

/// Whole pages of a reservation, which are this value's alone, and readable and executable for as long as it lives.
///
/// Its methods are safe because no Rust reference ever points into the pages. It is running them that is unsafe: whoever
/// does must know that the code there is right, and stays. Each write is flushed, but a core may have fetched the old
/// bytes already: see [`crate::sys::system::synchronize_cores`].
pub(super) struct Segment {
    /// Before the lease, so that they go first.
    pages: CodePages,
    lease: Lease,
    free: FreeRanges,
    pub density: Density,
}

impl Segment {
    /// It has `wanted` bytes if there is room for them, and else `least`.
    pub fn new(reservation: &Arc<Reservation>, least: usize, wanted: usize) -> io::Result<Self> {
        let take = |bytes: usize| reservation.unused().take(bytes.next_multiple_of(GRANULE));
        let full = || io::Error::new(io::ErrorKind::OutOfMemory, "the space for machine code is full");
        let range = take(wanted.max(least)).or_else(|| take(least)).ok_or_else(full)?;
        let lease = Lease { reservation: reservation.clone(), range: range.clone() };
        // SAFETY: the range has been taken from the reservation, and the lease outlives the pages.
        let pages = unsafe { CodePages::new(range.clone()) }?;
        Ok(Self { pages, lease, density: Density::new(&range), free: FreeRanges::new(range) })
    }

    pub fn start(&self) -> usize {
        self.lease.range.start
    }

    fn check(&self, bytes: &Range<usize>) {
        assert!(self.start() <= bytes.start && bytes.start <= bytes.end && bytes.end <= self.lease.range.end);
    }

    pub fn take(&mut self, bytes: usize) -> Option<Range<usize>> {
        self.free.take(bytes)
    }

    /// Says whether the chunk was the last, so that the segment is to be dropped. If not, this frees the chunk's pages.
    pub fn give_back(&mut self, chunk: Range<usize>) -> bool {
        self.check(&chunk);
        let free = self.free.give_back(chunk.clone());
        if free == self.lease.range {
            return true;
        }
        let page = region::page::size();
        let start = (chunk.start / page * page).max(free.start.next_multiple_of(page));
        let end = chunk.end.next_multiple_of(page).min(free.end / page * page);
        if start < end {
            self.pages.release(start..end);
        }
        false
    }

    /// Tells that it has been filled.
    pub fn settle(&mut self) {
        self.pages.settle();
    }

    /// Before a fork, after which neither process may see what the other writes.
    pub fn freeze(&mut self) {
        self.pages.freeze();
    }

    pub fn read(&self, bytes: Range<usize>) -> Vec<u8> {
        self.check(&bytes);
        // SAFETY: the bytes are in the segment, and so readable. Every write to them needs `&mut self`.
        unsafe { slice::from_raw_parts(bytes.start as *const u8, bytes.len()) }.to_vec()
    }

    pub fn read_field(&self, field: usize) -> u32 {
        self.check(&(field..field.saturating_add(size_of::<u32>())));
        // SAFETY: as in `read`.
        unsafe { (field as *const u32).read_unaligned() }
    }

    fn store(&mut self, address: usize, len: usize, store: impl FnOnce(*mut u8)) -> io::Result<()> {
        let bytes = address..address.saturating_add(len);
        self.check(&bytes);
        self.pages.write(bytes, &|| self.free.taken(self.lease.range.clone()).collect(), store)
    }

    /// For bytes that no thread is running.
    pub fn write(&mut self, address: usize, bytes: &[u8]) -> io::Result<()> {
        // SAFETY: `store` gives a place with room for that many bytes.
        self.store(address, bytes.len(), |to| unsafe { to.copy_from(bytes.as_ptr(), bytes.len()) })
    }

    /// Changes a field so that a thread which is running it sees the old value or the new.
    pub fn patch(&mut self, field: usize, value: u32) -> io::Result<()> {
        assert!(can_patch_while_running(field));
        // SAFETY: `store` gives a place with room for the value, which is as aligned as the field.
        self.store(field, size_of::<u32>(), |to| unsafe { store_at_once(to, value) })
    }

    /// The same for an address that code loads.
    pub fn patch_address(&mut self, place: usize, value: usize) -> io::Result<()> {
        assert!(place.is_multiple_of(size_of::<usize>()));
        // SAFETY: `store` gives a place with room for the value, which is aligned, as just checked.
        self.store(place, size_of::<usize>(), |to| unsafe { AtomicUsize::from_ptr(to.cast()) }.store(value, Relaxed))
    }
}
