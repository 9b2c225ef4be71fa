//! The address space for all machine code of the process, and its division into segments.

use super::free_ranges::FreeRanges;
use super::segment::Segment;
use crate::sys::fork::{self, Resume};
use crate::sys::memory::GRANULE;
use crate::sys::{VENEER_BYTES, stub_address, unused_address_space, veneer};
use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use wager_compiler::artifact::Stub;

const ARENA_BYTES: usize = 1 << 30;

/// Under a limit on address space the arena takes one part in this many of what is left, and its views as much again.
const LIMITED_SHARE: usize = 16;

/// A segment costs a few system calls to make, and a copy if it is written after a fork.
const SEGMENT_BYTES: usize = 4 << 20;

pub(super) struct Arena {
    /// The address of the first stub's veneer. The others follow it.
    pub veneers: usize,
    unmapped: FreeRanges,
    /// By their start.
    segments: BTreeMap<usize, Segment>,
    /// Whether an emulator runs the process, which does not see code change.
    needs_remapping: bool,
}

static ARENA: Mutex<Option<Arena>> = Mutex::new(None);
static BOUNDS: OnceLock<Range<usize>> = OnceLock::new();

/// Safe to call in a signal handler.
pub(crate) fn is_wasm_code(pc: usize) -> bool {
    BOUNDS.get().is_some_and(|bounds| bounds.contains(&pc))
}

fn lock() -> MutexGuard<'static, Option<Arena>> {
    ARENA.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Parent and child go on running the same pages, and each copies a segment before it next writes to it.
fn pause_for_fork() -> Resume {
    let mut arena = lock();
    arena.iter_mut().flat_map(|arena| arena.segments.values_mut()).for_each(Segment::freeze);
    Box::new(move |_| drop(arena))
}

impl Arena {
    /// Makes the arena if there is none yet. If that fails, the next call tries again.
    pub fn with<T>(action: impl FnOnce(&mut Self) -> io::Result<T>) -> io::Result<T> {
        fork::pause_with(fork::Stage::Code, pause_for_fork);
        match &mut *lock() {
            Some(arena) => action(arena),
            vacant => action(vacant.insert(Self::new()?)),
        }
    }

    fn new() -> io::Result<Self> {
        let allowed = unused_address_space().map_or(ARENA_BYTES, |unused| unused / LIMITED_SHARE);
        let bytes = allowed.clamp(GRANULE, ARENA_BYTES).next_multiple_of(GRANULE);
        let reservation = region::alloc(bytes, region::Protection::NONE).map_err(region::Error::into_io_error)?;
        let bounds = reservation.as_range();
        let first = bounds.start..bounds.start + bytes.min(SEGMENT_BYTES);
        // SAFETY: the range is in the reservation, which is new, and which is kept for good if this function succeeds.
        let mut segment = unsafe { Segment::new(first.clone(), true) }?;
        let veneers = segment.take(VENEER_BYTES * Stub::ALL.len()).ok_or(io::ErrorKind::OutOfMemory)?.start;
        // SAFETY: the veneers' range was just taken, and nothing runs it yet.
        let needs_remapping = unsafe { segment.find_need_for_remapping(veneers) }?;
        for stub in Stub::ALL {
            // SAFETY: as above.
            unsafe { segment.write(veneers + VENEER_BYTES * stub as usize, &veneer(stub_address(stub))) }?;
        }
        std::mem::forget(reservation);
        let unmapped = FreeRanges::new(first.end..bounds.end);
        BOUNDS.get_or_init(|| bounds);
        Ok(Self { veneers, unmapped, segments: [(first.start, segment)].into(), needs_remapping })
    }

    /// A chunk within one segment. It is as aligned as all the lengths that have been asked for.
    pub fn take(&mut self, bytes: usize) -> io::Result<Range<usize>> {
        if let Some(chunk) = self.segments.values_mut().find_map(|segment| segment.take(bytes)) {
            return Ok(chunk);
        }
        let full = || io::Error::new(io::ErrorKind::OutOfMemory, "the space for machine code is full");
        let least = bytes.next_multiple_of(GRANULE);
        let range = self.unmapped.take(least.max(SEGMENT_BYTES)).or_else(|| self.unmapped.take(least));
        let range = range.ok_or_else(full)?;
        // SAFETY: the range is in the reservation, and was in no segment.
        let segment = unsafe { Segment::new(range.clone(), self.needs_remapping) };
        let segment = segment.inspect_err(|_| _ = self.unmapped.give_back(range.clone()))?;
        self.segments.entry(range.start).or_insert(segment).take(bytes).ok_or_else(full)
    }

    /// `address` must be in a chunk.
    pub fn segment_at(&mut self, address: usize) -> &mut Segment {
        let found = self.segments.range_mut(..=address).next_back();
        found.map(|(_, segment)| segment).unwrap_or_else(|| unreachable!("every chunk is in a segment"))
    }

    /// # Safety
    /// The chunk came from [`Self::take`], and nothing will run or read it again.
    pub unsafe fn give_back(&mut self, chunk: Range<usize>) {
        let segment = self.segment_at(chunk.start);
        // SAFETY: the chunk is this segment's, and is no longer used.
        if let Some(range) = unsafe { segment.give_back(chunk) } {
            self.segments.remove(&range.start);
            self.unmapped.give_back(range);
        }
    }
}
