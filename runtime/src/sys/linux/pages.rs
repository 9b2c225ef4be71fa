//! What Linux can do with pages beyond mapping them.

use crate::sys::memory::{PAGE_BYTES, Usage};
use crate::sys::unix::pages::{PRIVATE, READ_WRITE};
use rustix::mm::{self, MapFlags, MremapFlags};
use std::fs::File;
use std::io;
use std::ops::Range;

/// The `libc` crate has it only for glibc.
const MADV_COLLAPSE: libc::c_int = 25;

/// Gives the pages back, and leaves their first contents: zeros, or those of a mapped file.
///
/// # Safety
/// The caller has committed the addresses, and no reference into them is live.
pub(in crate::sys) unsafe fn discard(addresses: Range<usize>) -> io::Result<()> {
    // SAFETY: the pages are the caller's, and no reference can see their contents change.
    Ok(unsafe { mm::madvise(addresses.start as *mut _, addresses.len(), mm::Advice::LinuxDontNeed) }?)
}

/// An empty file that lives in memory and has no name.
pub(crate) fn anonymous_file() -> io::Result<File> {
    Ok(rustix::fs::memfd_create("wager-data", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}

/// Replaces the pages by a copy-on-write view of the start of `file`.
///
/// # Safety
/// As for [`discard`]. The file is at least as long as the addresses, and never changes.
pub(in crate::sys) unsafe fn map_file(addresses: Range<usize>, file: &File) -> io::Result<()> {
    // SAFETY: only the caller's own pages go, and nothing refers to them.
    unsafe { mm::mmap(addresses.start as *mut _, addresses.len(), READ_WRITE, PRIVATE | MapFlags::FIXED, file, 0)? };
    Ok(())
}

/// Extends an allocation without copying it, and gives its new start.
///
/// # Safety
/// The addresses are all of one allocation, and no reference into them is live.
pub(in crate::sys) unsafe fn remap(addresses: Range<usize>, len: usize) -> Option<io::Result<usize>> {
    // SAFETY: the pages are the caller's, and no reference can see them move.
    let start = unsafe { mm::mremap(addresses.start as *mut _, addresses.len(), len, MremapFlags::MAYMOVE) };
    Some(start.map(|start| start as usize).map_err(Into::into))
}

/// With larger pages a huge one has 32 MiB or more, which would waste too much.
fn has_usual_pages() -> bool {
    region::page::size() == PAGE_BYTES
}

/// Collapsing would ignore a setting that turns them off.
pub(in crate::sys) fn has_huge_pages() -> bool {
    let mode = std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled");
    has_usual_pages() && !mode.is_ok_and(|mode| mode.contains("[never]"))
}

/// Passes on a hint about any addresses, mapped or not.
pub(in crate::sys) fn advise(addresses: Range<usize>, usage: Usage) {
    let advice = match usage {
        Usage::Dense | Usage::Filled if !has_usual_pages() => return,
        Usage::Dense => libc::MADV_HUGEPAGE,
        Usage::Sparse => libc::MADV_NOHUGEPAGE,
        Usage::WrittenNow => libc::MADV_POPULATE_WRITE,
        Usage::Filled => MADV_COLLAPSE,
    };
    // SAFETY: none of these changes any contents or rights, and all fail for addresses that are not mapped.
    unsafe { libc::madvise(addresses.start as *mut _, addresses.len(), advice) };
}
