//! The system calls that map and unmap data. All addresses are whole pages.
//!
//! Windows counts all that is committed against its page file, touched or not.

use std::ffi::c_void;
use std::io;
use std::ops::Range;
use windows_sys::Win32::System::Memory::{
    MEM_COMMIT, MEM_DECOMMIT, MEM_RELEASE, MEM_RESERVE, PAGE_READWRITE, VirtualAlloc, VirtualFree,
};

fn checked(start: *mut c_void) -> io::Result<usize> {
    if start.is_null() { Err(io::Error::last_os_error()) } else { Ok(start as usize) }
}

/// Inaccessible addresses, which start at `wanted` if that is not zero.
pub(in crate::sys) fn reserve(wanted: usize, len: usize) -> io::Result<usize> {
    // SAFETY: reserving fails rather than replace anything.
    checked(unsafe { VirtualAlloc(wanted as *const _, len, MEM_RESERVE, PAGE_READWRITE) })
}

/// Addresses that are committed already.
pub(in crate::sys) fn allocate(len: usize) -> io::Result<usize> {
    // SAFETY: the system chooses the address, so nothing is replaced.
    checked(unsafe { VirtualAlloc(std::ptr::null(), len, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE) })
}

/// # Safety
/// The caller has reserved the addresses.
pub(in crate::sys) unsafe fn commit(addresses: Range<usize>) -> io::Result<()> {
    // SAFETY: the pages are the caller's, and those that are committed already keep their contents.
    checked(unsafe { VirtualAlloc(addresses.start as *const _, addresses.len(), MEM_COMMIT, PAGE_READWRITE) }).map(drop)
}

/// # Safety
/// The caller has reserved the addresses, which are not empty, and no reference into them is live.
pub(in crate::sys) unsafe fn decommit(addresses: Range<usize>) -> io::Result<()> {
    // SAFETY: only the caller's own pages go, and nothing refers to them.
    match unsafe { VirtualFree(addresses.start as *mut _, addresses.len(), MEM_DECOMMIT) } {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// Gives the pages back, and leaves zeros.
///
/// # Safety
/// As for [`decommit`].
pub(in crate::sys) unsafe fn discard(addresses: Range<usize>) -> io::Result<()> {
    // SAFETY: its conditions are the same.
    unsafe { decommit(addresses.clone()) }?;
    // Another process may have taken what was just given up. The caller relies on the pages, as on any allocation.
    // SAFETY: the addresses are still reserved.
    if unsafe { commit(addresses) }.is_err() {
        std::alloc::handle_alloc_error(std::alloc::Layout::new::<[u8; crate::sys::memory::GRANULE]>());
    }
    Ok(())
}

/// # Safety
/// The addresses are all of one reservation, which is not used again.
pub(in crate::sys) unsafe fn release(addresses: Range<usize>) {
    // SAFETY: nothing refers to them. The length must be zero, which stands for the whole reservation.
    unsafe { VirtualFree(addresses.start as *mut _, 0, MEM_RELEASE) };
}

/// All of these pages, since each is paid for.
pub(crate) fn resident_bytes(addresses: Range<usize>) -> usize {
    addresses.len()
}
