//! The files that no grant reaches, because through them a guest could run as the host or read its secrets.
//!
//! The checks look at what a file is, not at its path, so no link or rename gets around them.

use super::abi::FileStat;
use super::failure::Outcome;
use super::sys::{self, Errno};
use crate::is_cache_entry;
use std::fs::File;

/// Refuses an entry of a cache, which holds machine code.
pub(super) fn refuse_cache_entry(stat: &FileStat) -> Outcome {
    if is_cache_entry(stat.mode) { Err(Errno::ACCESS.into()) } else { Ok(()) }
}

/// Checks a file that has just been opened, before anything is done to it.
pub(super) fn check_opened(file: &File, stat: &FileStat) -> Outcome {
    refuse_cache_entry(stat)?;
    if sys::files::exposes_a_process(file, stat)? { Err(Errno::ACCESS.into()) } else { Ok(()) }
}
