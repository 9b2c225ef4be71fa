//! Address space: reserving it, making parts of it accessible, and giving their pages back.
//!
//! [`mapping`] owns the system's pages. The other modules are policy on top of it: how to live under a limit on address
//! space, and when to ask for huge pages or to fault pages in early.

mod buffer;
mod claim;
mod huge_pages;
mod mapping;
mod prefault;
mod words;

pub(crate) use super::extras::{anonymous_file, private_pages};
pub(crate) use super::family::address_space_limit;
#[cfg(feature = "component-model")]
pub(crate) use super::family::pages::resident_bytes;
pub(crate) use buffer::SparseBuffer;
#[cfg(native)]
pub(super) use huge_pages::collapse_in_background;
pub(crate) use huge_pages::{DensityWatch, HUGE_PAGE_BYTES};
pub(super) use mapping::ZeroedArray;
pub(crate) use mapping::{Mapping, TwinRanges};
pub(crate) use prefault::Prefault;
pub(crate) use words::SparseWords;

use std::ops::Range;

/// Every range given to a [`Mapping`] is aligned to this, a multiple of the page size of each supported system.
pub(crate) const GRANULE: usize = 64 << 10;

/// The smallest page that any system has. It only tunes: whatever must be exact asks the system.
pub(crate) const PAGE_BYTES: usize = 4096;

/// How a range is going to be used.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Usage {
    /// In long runs, so that huge pages waste little.
    Dense,
    /// Perhaps only here and there, so that even a system that gives huge pages unasked should not.
    Sparse,
    /// All of it at once, so that one call can stand in for a fault on each page.
    WrittenNow,
    /// It is dense already, so its small pages can be replaced by huge ones now.
    Filled,
}

pub(crate) fn whole_granules(range: &Range<usize>) -> Range<usize> {
    range.start.next_multiple_of(GRANULE)..range.end / GRANULE * GRANULE
}

/// Whether at most a page of bytes are all zero. Reading a page that was never written does not make it take memory.
pub(crate) fn is_zero(bytes: &[u8]) -> bool {
    static ZEROS: [u8; PAGE_BYTES] = [0; PAGE_BYTES];
    *bytes == ZEROS[..bytes.len()]
}

/// The bytes that the process may still map, if there is a limit.
pub(crate) fn unused_address_space() -> Option<usize> {
    Some(address_space_limit()?.saturating_sub(super::extras::mapped_bytes().unwrap_or(0)))
}
