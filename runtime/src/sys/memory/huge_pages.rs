//! Huge pages for those parts of a mapping that turn out to be used densely.
//!
//! One touch makes a whole huge page resident, and when a guest takes a large piece of memory, nothing tells whether it
//! will fill it or scatter a few keys over it. So the piece starts with small pages, and a thread watches its *blocks*,
//! each the size of a huge page. A block that is more than half written is collapsed into one. Since memory is mostly
//! filled upwards, the untouched blocks after it get huge pages from their first fault: one at first, and more as the
//! streak goes on. The block after those has small pages again, and so is the next evidence.
//!
//! All of this is advice to the system, which changes no contents.

use super::{Mapping, Usage};
use crate::sys::extras::{self, has_huge_pages, page_faults, written_bytes};
use crate::sys::family::pages::resident_bytes;
use crate::sys::fork::without_fork;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

pub(crate) const HUGE_PAGE_BYTES: usize = 2 << 20;

/// The most blocks that get huge pages ahead of their use, which bounds the waste where dense use ends.
const MAX_BLOCKS_AHEAD: usize = 8;
/// Bounds the work and the memory that it takes to watch one mapping.
const MAX_WATCHED_BLOCKS: usize = 8192;

/// Fewer page faults than this cannot have changed much, so they cause no survey.
const MIN_FAULTS: u64 = 64;
/// About the time that a guest takes to fill a block.
const MIN_PAUSE: Duration = Duration::from_millis(1);
const MAX_PAUSE: Duration = Duration::from_secs(1);
/// The pause is this many times as long as a survey that found nothing.
const PAUSE_FACTOR: u32 = 20;

static WATCHED: Mutex<Vec<Weak<Mutex<Blocks>>>> = Mutex::new(Vec::new());

/// Without the thread, all pages stay small.
static WATCHER: LazyLock<Option<Thread>> = LazyLock::new(|| {
    if !has_huge_pages() {
        return None;
    }
    Some(crate::sys::threads::spawn("wager-pages", keep_watch).ok()?.thread().clone())
});

/// Asks for one huge page in place of a block's small ones. The system may take long to find it, so no one waits.
#[cfg(native)]
pub(in crate::sys) fn collapse_in_background(block: usize) {
    _ = crate::sys::threads::spawn("wager-pages", move || {
        crate::sys::leave_signals_to_the_host();
        if without_fork(has_huge_pages) {
            advise(block, Usage::Filled);
        }
    });
}

/// The watch over one mapping. It must be [ended](Self::end) or dropped before the mapping is put to another use.
#[derive(Debug, Default)]
pub(crate) struct DensityWatch(OnceLock<Arc<Mutex<Blocks>>>);

#[derive(Debug, Default)]
struct Blocks {
    /// The addresses of those that have small pages.
    small: BTreeSet<usize>,
    /// The addresses that the latest dense block vouches for.
    ahead: Range<usize>,
}

impl DensityWatch {
    /// Adds the blocks that lie within these offsets, which must be committed and advised as sparse.
    pub fn add(&self, mapping: &Mapping, offsets: Range<usize>) {
        let base = mapping.base() as usize;
        let first = (base + offsets.start).next_multiple_of(HUGE_PAGE_BYTES);
        let end = (base + offsets.end) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
        if first >= end {
            return;
        }
        let Some(watcher) = &*WATCHER else { return };
        let mut blocks = lock(self.0.get_or_init(|| {
            let blocks = Arc::default();
            lock(&WATCHED).push(Arc::downgrade(&blocks));
            blocks
        }));
        let room = MAX_WATCHED_BLOCKS - blocks.small.len();
        blocks.small.extend((first..end).step_by(HUGE_PAGE_BYTES).take(room));
        blocks.advise_ahead();
        watcher.unpark();
    }

    /// Forgets all blocks. The advice that was given for them stays.
    pub fn end(&self) {
        if let Some(blocks) = self.0.get() {
            *lock(blocks) = Blocks::default();
        }
    }
}

impl Drop for DensityWatch {
    fn drop(&mut self) {
        self.end();
    }
}

impl Blocks {
    fn promote(&mut self, dense: usize) {
        if !self.small.remove(&dense) {
            return;
        }
        let is_streak = (self.ahead.start..=self.ahead.end).contains(&dense);
        let blocks = if is_streak { (2 * self.ahead.len() / HUGE_PAGE_BYTES).min(MAX_BLOCKS_AHEAD) } else { 1 };
        self.ahead = dense + HUGE_PAGE_BYTES..dense + (1 + blocks) * HUGE_PAGE_BYTES;
        self.advise_ahead();
        advise(dense, Usage::Dense);
        // Before Linux 6.1 this fails, and the system collapses the block in its own time.
        advise(dense, Usage::Filled);
    }

    fn advise_ahead(&mut self) {
        for block in self.ahead.clone().step_by(HUGE_PAGE_BYTES) {
            if self.small.contains(&block) && resident_bytes(block..block + HUGE_PAGE_BYTES) == 0 {
                self.small.remove(&block);
                advise(block, Usage::Dense);
            }
        }
    }
}

fn advise(block: usize, usage: Usage) {
    extras::advise(block..block + HUGE_PAGE_BYTES, usage);
}

fn is_dense(block: usize) -> bool {
    let addresses = block..block + HUGE_PAGE_BYTES;
    let is_most = |bytes: usize| 2 * bytes > HUGE_PAGE_BYTES;
    is_most(resident_bytes(addresses.clone())) && written_bytes(addresses).is_none_or(is_most)
}

/// Promotes the dense blocks, and returns whether there were any.
fn survey(blocks: &Mutex<Blocks>) -> bool {
    let mut has_found = false;
    let first_from = |address: usize| lock(blocks).small.range(address..).next().copied();
    let mut next = first_from(0);
    while let Some(block) = next {
        if is_dense(block) {
            lock(blocks).promote(block);
            has_found = true;
        }
        next = first_from(block + HUGE_PAGE_BYTES);
    }
    has_found
}

fn keep_watch() {
    crate::sys::leave_signals_to_the_host();
    let mut surveyed_faults = 0;
    let mut last_activity = Instant::now();
    loop {
        thread::sleep(MIN_PAUSE);
        let watched: Vec<_> = without_fork(|| {
            let mut all = lock(&WATCHED);
            all.retain(|blocks| blocks.strong_count() > 0);
            all.iter().filter_map(Weak::upgrade).collect()
        });
        let faults = page_faults();
        if faults.saturating_sub(surveyed_faults) >= MIN_FAULTS {
            surveyed_faults = faults;
            last_activity = Instant::now();
            if watched.iter().filter(|blocks| without_fork(|| survey(blocks))).count() == 0 {
                thread::sleep((PAUSE_FACTOR * last_activity.elapsed()).min(MAX_PAUSE));
            }
        } else if without_fork(|| watched.iter().all(|blocks| lock(blocks).small.is_empty())) {
            drop(watched);
            thread::park();
        } else {
            drop(watched);
            thread::park_timeout((last_activity.elapsed() / 8).min(MAX_PAUSE));
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
