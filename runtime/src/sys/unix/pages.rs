//! The system calls that map and unmap data. All addresses are whole pages.
//!
//! They are reserved with `MAP_NORESERVE`, which `region::alloc` does not offer. Without it Linux counts all that is
//! committed against its memory, touched or not, and refuses a large sparse mapping.

use rustix::mm::{self, MapFlags, ProtFlags};
use std::io;
use std::ops::Range;

pub(in crate::sys) const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

#[cfg(target_os = "linux")]
pub(in crate::sys) const PRIVATE: MapFlags = MapFlags::PRIVATE.union(MapFlags::NORESERVE);
#[cfg(not(target_os = "linux"))]
const PRIVATE: MapFlags = MapFlags::PRIVATE;

/// Inaccessible addresses, which start at `wanted` if that is not zero and the system agrees.
pub(in crate::sys) fn reserve(wanted: usize, len: usize) -> io::Result<usize> {
    // Linux would take a bare address as less than a wish, and may align it.
    #[cfg(target_os = "linux")]
    let flags = if wanted == 0 { PRIVATE } else { PRIVATE | MapFlags::FIXED_NOREPLACE };
    #[cfg(not(target_os = "linux"))]
    let flags = PRIVATE;
    // SAFETY: these flags replace nothing.
    Ok(unsafe { mm::mmap_anonymous(wanted as *mut _, len, ProtFlags::empty(), flags) }? as usize)
}

/// Addresses that are committed already.
pub(in crate::sys) fn allocate(len: usize) -> io::Result<usize> {
    // SAFETY: the system chooses the address, so nothing is replaced.
    Ok(unsafe { mm::mmap_anonymous(std::ptr::null_mut(), len, READ_WRITE, PRIVATE) }? as usize)
}

/// # Safety
/// The caller has reserved the addresses.
pub(in crate::sys) unsafe fn commit(addresses: Range<usize>) -> io::Result<()> {
    // SAFETY: the pages are the caller's, and lose no right.
    unsafe { region::protect(addresses.start as *const u8, addresses.len(), region::Protection::READ_WRITE) }
        .map_err(region::Error::into_io_error)
}

/// # Safety
/// The caller has reserved the addresses, and no reference into them is live.
pub(in crate::sys) unsafe fn decommit(addresses: Range<usize>) -> io::Result<()> {
    // SAFETY: its conditions are the same.
    unsafe { replace(addresses, ProtFlags::empty()) }
}

/// Gives the pages back, and leaves zeros.
///
/// # Safety
/// As for [`decommit`].
#[cfg(not(all(native, target_os = "linux")))]
pub(in crate::sys) unsafe fn discard(addresses: Range<usize>) -> io::Result<()> {
    // SAFETY: its conditions are the same.
    unsafe { replace(addresses, READ_WRITE) }
}

/// # Safety
/// As for [`decommit`].
unsafe fn replace(addresses: Range<usize>, rights: ProtFlags) -> io::Result<()> {
    // SAFETY: only the caller's own pages go, and nothing refers to them.
    unsafe { mm::mmap_anonymous(addresses.start as *mut _, addresses.len(), rights, PRIVATE | MapFlags::FIXED) }?;
    Ok(())
}

/// # Safety
/// The addresses are all of one or more reservations, which are not used again.
pub(in crate::sys) unsafe fn release(addresses: Range<usize>) {
    // SAFETY: nothing refers to them.
    _ = unsafe { mm::munmap(addresses.start as *mut _, addresses.len()) };
}

/// The bytes of these pages that were read or written. This is only a hint: one that was swapped out looks untouched.
pub(crate) fn resident_bytes(addresses: Range<usize>) -> usize {
    const STEP: usize = 2 << 20;
    let page = region::page::size();
    let mut states = [0u8; STEP / crate::sys::memory::PAGE_BYTES];
    let mut pages = 0;
    for start in addresses.clone().step_by(STEP) {
        let count = (addresses.end - start).min(STEP) / page;
        // SAFETY: the call writes a byte for each page, for which `states` has room, and does not touch the pages.
        if unsafe { libc::mincore(start as *mut _, count * page, states.as_mut_ptr().cast()) } == 0 {
            pages += states[..count].iter().filter(|&&state| state & 1 == 1).count();
        }
    }
    pages * page
}
