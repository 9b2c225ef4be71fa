//! Address space: reserving it, making parts of it accessible, and giving their pages back.
//!
//! [`mapping`] makes the system calls. The other modules are policy on top of it: how to live under a limit on address
//! space, and when to ask for huge pages or to fault pages in early.

mod buffer;
mod claim;
mod huge_pages;
mod mapping;
mod prefault;
mod words;

#[cfg(feature = "component-model")]
pub(crate) use super::process::resident_bytes;
pub(crate) use super::process::{PAGE_BYTES, private_pages};
pub(crate) use buffer::SparseBuffer;
pub(crate) use claim::address_space_limit;
pub(super) use huge_pages::collapse_in_background;
pub(crate) use huge_pages::{DensityWatch, HUGE_PAGE_BYTES};
pub(super) use mapping::ZeroedArray;
pub(crate) use mapping::{Mapping, TwinRanges};
pub(crate) use prefault::Prefault;
pub(crate) use words::SparseWords;

use std::fs::File;
use std::io;
use std::ops::Range;

/// Every range given to a [`Mapping`] is aligned to this, a multiple of the page size of each supported system.
pub(crate) const GRANULE: usize = 64 << 10;

/// Whether [`Mapping::discard`] restores the first contents: zeros, or those of a mapped file.
pub(crate) const DISCARD_RESTORES: bool = cfg!(target_os = "linux");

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

/// An empty file that lives in memory and has no name.
pub(crate) fn anonymous_file() -> io::Result<File> {
    Ok(rustix::fs::memfd_create("wager-data", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}
