//! Executable pages, as Apple's "Porting just-in-time compilers to Apple silicon" prescribes.
//!
//! There is one mapping with `MAP_JIT`, which is all that the hardened runtime allows. On Apple silicon each thread may
//! either write to it or run it, and switches between the two. On Intel it is writable and executable at once.

use crate::sys::unix::pages;
use std::ops::Range;
use std::{io, ptr};

unsafe extern "C" {
    fn sys_icache_invalidate(start: *mut libc::c_void, len: usize);
}

/// There is no `perf`.
pub(crate) fn show_code_to_perf() {}

/// macOS has no call for this, and asks only for the flush.
pub(in crate::sys) fn synchronize_cores() -> io::Result<()> {
    Ok(())
}

/// Addresses for code. They take memory only where they are written.
pub(in crate::sys) struct CodeReservation(Range<usize>);

impl CodeReservation {
    pub fn new(bytes: usize) -> io::Result<Self> {
        let rights = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_JIT;
        // SAFETY: the system chooses the address, so nothing is replaced.
        match unsafe { libc::mmap(ptr::null_mut(), bytes, rights, flags, -1, 0) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(Self(start as usize..start as usize + bytes)),
        }
    }

    pub fn addresses(&self) -> Range<usize> {
        self.0.clone()
    }
}

impl Drop for CodeReservation {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own, and outlives all pages that were cut from it.
        unsafe { pages::release(self.addresses()) };
    }
}

/// Pages that are readable and executable for as long as this lives.
pub(in crate::sys) struct CodePages(Range<usize>);

impl CodePages {
    /// # Safety
    /// The range is whole pages of a reservation, and is the result's alone for as long as that lives.
    pub unsafe fn new(range: Range<usize>) -> io::Result<Self> {
        Ok(Self(range))
    }

    /// Gives `store` the place at which the bytes can be written, and then flushes them.
    pub fn write(&mut self, bytes: Range<usize>, _: &dyn Fn() -> Vec<Range<usize>>, store: impl FnOnce(*mut u8)) -> io::Result<()> {
        assert!(self.0.start <= bytes.start && bytes.start <= bytes.end && bytes.end <= self.0.end);
        protect_from_writes(false);
        store(bytes.start as *mut u8);
        protect_from_writes(true);
        // SAFETY: the bytes are among the pages, and so are mapped.
        unsafe { sys_icache_invalidate(bytes.start as *mut _, bytes.len()) };
        Ok(())
    }

    /// Gives back the memory of pages whose contents no longer matter.
    pub fn release(&mut self, pages: Range<usize>) {
        assert!(self.0.start <= pages.start && pages.end <= self.0.end);
        // SAFETY: the pages are this value's, and no reference points into them. If this fails, they merely stay.
        unsafe { libc::madvise(pages.start as *mut _, pages.len(), libc::MADV_FREE) };
    }

    /// There is only one view.
    pub fn settle(&mut self) {}

    /// The mapping is private, so a fork needs no care.
    pub fn freeze(&mut self) {}
}

impl Drop for CodePages {
    fn drop(&mut self) {
        self.release(self.0.clone());
    }
}

fn protect_from_writes(is_on: bool) {
    if cfg!(target_arch = "aarch64") {
        // SAFETY: this affects only the calling thread, which runs no generated code while the protection is off.
        unsafe { libc::pthread_jit_write_protect_np(is_on.into()) };
    }
}
