//! How a memory gets its first contents back for the next instance.
//!
//! Discarding its pages is one call, but the next guest then pays a fault for each that it writes, and in a server that
//! is most of a request's time. So the pages that a guest has written are overwritten instead, and stay.

use crate::sys::memory::{PAGE_BYTES, private_pages};
use std::ops::Range;

/// The most that an idle memory keeps.
const MAX_KEPT_BYTES: usize = 4 << 20;

/// Fewer pages than these fault in less time than it takes to find them.
const MIN_KEPT_BYTES: usize = 6 * PAGE_BYTES;

/// After a search that was no use, so many wipes do without.
const PAUSE: u16 = 64;

/// After so many wipes that kept pages, all are discarded, since some may no longer be used.
const MAX_STREAK: u16 = 256;

#[derive(Debug)]
pub(super) struct WipePolicy {
    pause: u16,
    streak: u16,
}

impl Default for WipePolicy {
    /// A memory that is used only once keeps nothing.
    fn default() -> Self {
        Self { pause: 1, streak: 0 }
    }
}

impl WipePolicy {
    /// The pages to overwrite, which are all that differ from their first contents. Otherwise all are to be discarded.
    pub fn choose(&mut self, addresses: Range<usize>) -> Option<Vec<Range<usize>>> {
        let streak = std::mem::take(&mut self.streak);
        if self.pause > 0 || streak == MAX_STREAK {
            self.pause = self.pause.saturating_sub(1);
            return None;
        }
        let is_enough = |runs: &Vec<Range<usize>>| runs.iter().map(Range::len).sum::<usize>() >= MIN_KEPT_BYTES;
        let runs = private_pages(addresses, MAX_KEPT_BYTES).filter(is_enough);
        match runs {
            Some(_) => self.streak = streak + 1,
            None => self.pause = PAUSE,
        }
        runs
    }
}
