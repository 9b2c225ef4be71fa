//! The files that no grant reaches, because through them a guest could run as the host or read its secrets.
//!
//! The checks look at what a file is, not at its path, so no link or rename gets around them.

use super::abi::FileStat;
use super::failure::Outcome;
use super::sys::{self, Errno};
use crate::is_cache_entry;
use cap_std::fs::Dir;
use std::fs::File;
use std::io;

/// Refuses an entry of a cache, which holds machine code.
pub(super) fn refuse_cache_entry(stat: &FileStat) -> Outcome {
    if is_cache_entry(stat.mode) { Err(Errno::ACCESS.into()) } else { Ok(()) }
}

/// Checks a directory that is about to be granted.
pub(super) fn check_grant(directory: Dir) -> io::Result<Dir> {
    if sys::files::leads_to_open_files(&directory)? {
        return Err(io::Error::other("through `/dev/fd` it leads to the host's open files: grant those within it"));
    }
    Ok(directory)
}

/// Checks a file that has just been opened, before anything is done to it.
pub(super) fn check_opened(file: &File, stat: &FileStat) -> Outcome {
    refuse_cache_entry(stat)?;
    if sys::files::exposes_a_process(file, stat)? { Err(Errno::ACCESS.into()) } else { Ok(()) }
}
