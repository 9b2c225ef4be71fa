//! What a system gets in place of Linux's extras. Nothing relies on them, so each of these goes without.

pub(super) use super::family::pages::discard;

use super::memory::Usage;
use std::fs::File;
use std::io;
use std::ops::Range;

/// Bytes that differ between builds of different sources.
pub(crate) fn build_fingerprint() -> Vec<&'static [u8]> {
    vec![env!("WAGER_SOURCE_HASH").as_bytes(), if super::IS_NATIVE { b"native" } else { b"portable" }]
}

/// The system alone places threads.
#[derive(Clone, Copy)]
pub(crate) struct Core;

impl Core {
    pub fn current() -> Self {
        Self
    }

    pub fn leave(self) {}
}

/// Without one, each instance copies its data segments.
pub(crate) fn anonymous_file() -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

/// # Safety
/// It has no conditions here.
pub(super) unsafe fn map_file(_: Range<usize>, _: &File) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// # Safety
/// It has no conditions here.
pub(super) unsafe fn remap(_: Range<usize>, _: usize) -> Option<io::Result<usize>> {
    None
}

pub(super) fn advise(_: Range<usize>, _: Usage) {}

pub(super) fn has_huge_pages() -> bool {
    false
}

pub(crate) fn private_pages(_: Range<usize>, _: usize) -> Option<Vec<Range<usize>>> {
    None
}

pub(super) fn written_bytes(_: Range<usize>) -> Option<usize> {
    None
}

pub(super) fn mapped_bytes() -> Option<usize> {
    None
}

pub(super) fn page_faults() -> u64 {
    0
}
