//! The address space for all machine code of the process, and its division into segments.

use super::STUB_VENEER_BYTES;
use super::segment::{Reservation, Segment};
use super::starts::Starts;
use crate::sys::fork::{self, Resume};
use crate::sys::memory::GRANULE;
use crate::sys::processor::{FAR_JUMP, stack_probe};
use crate::sys::{BLOCK_PREFIX_BYTES, unused_address_space};
use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

const ARENA_BYTES: usize = 1 << 30;

/// Under a limit on address space the arena takes one part in this many of what is left, and its views as much again.
const LIMITED_SHARE: usize = 16;

/// A segment costs a few system calls to make, and a copy if it is written after a fork.
const SEGMENT_BYTES: usize = 4 << 20;

pub(super) struct Arena {
    /// The address of the first stub's veneer. The others follow it.
    pub veneers: usize,
    pub alignment: usize,
    pub starts: &'static Starts,
    reservation: Arc<Reservation>,
    /// By their start.
    segments: BTreeMap<usize, Segment>,
}

static ARENA: Mutex<Option<Arena>> = Mutex::new(None);

/// The part of the arena that is read without its lock.
pub(super) static STARTS: OnceLock<Starts> = OnceLock::new();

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
    /// Makes the arena if there is none yet, and gives its `veneers`. If that fails, the next call tries again.
    pub fn ensure(stubs: &[usize], alignment: usize) -> io::Result<usize> {
        fork::pause_with(fork::Stage::Code, pause_for_fork);
        match &mut *lock() {
            Some(arena) => Ok(arena.veneers),
            vacant => Ok(vacant.insert(Self::new(stubs, alignment)?).veneers),
        }
    }

    /// Only after [`Self::ensure`] has succeeded.
    pub fn with<T>(action: impl FnOnce(&mut Self) -> T) -> T {
        action(lock().as_mut().unwrap_or_else(|| unreachable!("the first code space made the arena")))
    }

    fn new(stubs: &[usize], alignment: usize) -> io::Result<Self> {
        assert!(alignment.is_power_of_two() && (BLOCK_PREFIX_BYTES..=region::page::size()).contains(&alignment));
        let allowed = unused_address_space().map_or(ARENA_BYTES, |unused| unused / LIMITED_SHARE);
        let bytes = allowed.clamp(GRANULE, ARENA_BYTES).next_multiple_of(GRANULE);
        let reservation = Reservation::new(bytes)?;
        let mut segment = Segment::new(&reservation, bytes.min(SEGMENT_BYTES), SEGMENT_BYTES)?;
        let veneers = segment.take((STUB_VENEER_BYTES * stubs.len()).next_multiple_of(alignment));
        let veneers = veneers.ok_or(io::ErrorKind::OutOfMemory)?.start;
        for (index, &stub) in stubs.iter().enumerate() {
            let veneer = [&stack_probe()[..], &FAR_JUMP, &stub.to_ne_bytes()].concat();
            segment.write(veneers + STUB_VENEER_BYTES * index, &veneer)?;
        }
        let starts = Starts::new(reservation.addresses(), alignment)?;
        // Nothing fails from here on, so the static is never that of an arena that was given up.
        let starts = STARTS.get_or_init(|| starts);
        let segments = [(segment.start(), segment)].into();
        Ok(Self { veneers, alignment, starts, reservation, segments })
    }

    /// A chunk within one segment. It is as aligned as all the lengths that have been asked for.
    pub fn take(&mut self, bytes: usize) -> io::Result<Range<usize>> {
        if let Some(chunk) = self.segments.values_mut().find_map(|segment| segment.take(bytes)) {
            return Ok(chunk);
        }
        let segment = Segment::new(&self.reservation, bytes, SEGMENT_BYTES)?;
        // The chunks of the last segment are still being filled.
        self.segments.values_mut().rev().nth(1).into_iter().for_each(Segment::settle);
        self.segments.entry(segment.start()).or_insert(segment).take(bytes).ok_or(io::ErrorKind::OutOfMemory.into())
    }

    /// `address` must be in a chunk.
    pub fn segment_at(&mut self, address: usize) -> &mut Segment {
        let found = self.segments.range_mut(..=address).next_back();
        found.map(|(_, segment)| segment).unwrap_or_else(|| unreachable!("every chunk is in a segment"))
    }

    pub fn give_back(&mut self, chunk: Range<usize>) {
        let segment = self.segment_at(chunk.start);
        let start = segment.start();
        if segment.give_back(chunk) {
            self.segments.remove(&start);
        }
    }
}
