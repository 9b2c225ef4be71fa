//! The files that no grant reaches, because through them a guest could run as the host or read its secrets.
//!
//! The checks look at what a file is, not at its path, so no link or rename gets around them.

use super::failure::Outcome;
use crate::is_cache_entry;
use rustix::fd::BorrowedFd;
use rustix::fs::{FileType, Mode, Stat};
use rustix::io::Errno;

/// Refuses an entry of a cache, which holds machine code.
pub(super) fn refuse_cache_entry(mode: u32) -> Outcome {
    if is_cache_entry(mode) { Err(Errno::ACCESS.into()) } else { Ok(()) }
}

/// Checks a file that has just been opened, before anything is done to it.
pub(super) fn check_opened(fd: BorrowedFd<'_>, stat: &Stat) -> Outcome {
    refuse_cache_entry(stat.st_mode)?;
    // What procfs keeps for the owner is a process's memory, its environment and the like.
    let is_private = FileType::from_raw_mode(stat.st_mode) == FileType::RegularFile
        && !Mode::from_raw_mode(stat.st_mode).contains(Mode::ROTH);
    if is_private && rustix::fs::fstatfs(fd)?.f_type == rustix::fs::PROC_SUPER_MAGIC {
        return Err(Errno::ACCESS.into());
    }
    Ok(())
}
