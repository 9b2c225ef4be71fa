//! Room to grow in a process that may map only so much, as under `ulimit -v`.
//!
//! Such a limit counts reserved addresses too, and nobody knows beforehand which memory will need how many. So nothing
//! is reserved. Each mapping *claims* a range in a part of the address space that the system does not reach when it
//! chooses addresses, and maps only what it uses. Should something else be there after all, growth fails.

use super::{GRANULE, Mapping, Usage, address_space_limit};
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex, PoisonError};

/// Above the addresses that allocators ask for, and below executables, libraries and stacks.
const WINDOW: Range<usize> = 32 << 40..80 << 40;

const MAX_HEADROOM_BYTES: usize = 256 << 20;

/// Where this process's claims start, so that their addresses cannot be guessed.
static FIRST_ADDRESS: LazyLock<usize> =
    LazyLock::new(|| WINDOW.start + RandomState::new().hash_one(()) as usize % (WINDOW.len() / 4) / GRANULE * GRANULE);

/// The end of each claim, by its start.
static CLAIMS: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

/// The sum of all [`Share`]s.
static TAKEN: AtomicUsize = AtomicUsize::new(0);

/// What one mapping has taken of a limited address space.
#[derive(Debug, Default)]
pub(super) struct Share(usize);

impl Share {
    /// Fails if `bytes` more would leave the host too little for its own allocations, whose failure ends the process.
    /// It keeps an eighth of the limit, but no more than the shares have, so that small guests run in a tight process.
    pub fn grow(&mut self, bytes: usize) -> io::Result<()> {
        let Some(limit) = address_space_limit() else { return Ok(()) };
        let headroom = (limit / 8).min(MAX_HEADROOM_BYTES).min(TAKEN.load(Relaxed).saturating_add(bytes));
        drop(Mapping::reserve(bytes.saturating_add(headroom))?);
        TAKEN.fetch_add(bytes, Relaxed);
        self.0 += bytes;
        Ok(())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        TAKEN.fetch_sub(self.0, Relaxed);
    }
}

#[derive(Debug)]
pub(super) struct Claim {
    pub start: usize,
    mapped: Mutex<Mapped>,
}

#[derive(Debug, Default)]
struct Mapped {
    /// In no order.
    parts: Vec<Mapping>,
    share: Share,
}

impl Claim {
    pub fn new(len: usize) -> Option<Self> {
        let mut claims = CLAIMS.lock().unwrap_or_else(PoisonError::into_inner);
        let mut start = *FIRST_ADDRESS;
        for (&taken, &end) in claims.iter() {
            if taken - start >= len {
                break;
            }
            start = end;
        }
        claims.insert(start, start.checked_add(len).filter(|&end| end <= WINDOW.end)?);
        Some(Self { start, mapped: Mutex::default() })
    }

    /// Maps what is not yet mapped of these offsets, without access.
    pub fn map(&self, offsets: Range<usize>) -> io::Result<()> {
        let Mapped { parts, share } = &mut *self.mapped.lock().unwrap_or_else(PoisonError::into_inner);
        let mut next = self.start + offsets.start;
        while next < self.start + offsets.end {
            if let Some(part) = parts.iter().map(Mapping::addresses).find(|part| part.contains(&next)) {
                next = part.end;
                continue;
            }
            let later_starts = parts.iter().map(|part| part.addresses().start).filter(|&start| start > next);
            let end = later_starts.fold(self.start + offsets.end, usize::min);
            share.grow(end - next)?;
            let added = Mapping::reserve_at(next..end)?;
            added.expect(0..end - next, Usage::Sparse);
            match parts.iter_mut().find(|part| part.addresses().end == next) {
                Some(part) => part.append(added),
                None => parts.push(added),
            }
            next = end;
        }
        Ok(())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // The parts go before another claim can have their addresses.
        self.mapped.get_mut().unwrap_or_else(PoisonError::into_inner).parts.clear();
        CLAIMS.lock().unwrap_or_else(PoisonError::into_inner).remove(&self.start);
    }
}
