//! Address space: reserving it, making parts of it accessible, and giving their pages back.

mod claim;
mod huge_pages;
mod prefault;
mod residency;
mod words;

pub(crate) use claim::address_space_limit;
pub(crate) use huge_pages::{DensityWatch, HUGE_PAGE_BYTES};
pub(crate) use prefault::Prefault;
pub(crate) use residency::{PAGE_BYTES, is_zero};
pub(crate) use words::SparseWords;

use claim::Claim;
use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::ptr::{self, NonNull};

/// Every range given to a [`Mapping`] is aligned to this, a multiple of the page size of each supported system.
pub(crate) const GRANULE: usize = 64 << 10;

/// Whether [`Mapping::discard`] restores the first contents: zeros, or those of a mapped file.
pub(crate) const DISCARD_RESTORES: bool = cfg!(target_os = "linux");

const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// A range of addresses, inaccessible at first, and released on drop.
#[derive(Debug)]
pub(crate) struct Mapping {
    base: NonNull<u8>,
    len: usize,
    /// If the range is not reserved, and only its parts in use are mapped.
    claim: Option<Box<Claim>>,
}

// SAFETY: a mapping hands out only a raw pointer, and the system calls on it are thread-safe.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub fn reserve(len: usize) -> io::Result<Self> {
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
        // SAFETY: the system chooses the address, so nothing is replaced.
        let base = unsafe { mm::mmap_anonymous(ptr::null_mut(), len, ProtFlags::empty(), flags)? };
        Ok(Self { base: NonNull::new(base.cast()).ok_or(io::ErrorKind::OutOfMemory)?, len, claim: None })
    }

    /// For a range of which little may ever be committed. Where the process's address space is limited, only that
    /// counts against the limit, and the rest is not sure to be inaccessible, but for the first `guard` bytes.
    pub fn reserve_for_growth(len: usize, guard: usize) -> io::Result<Self> {
        let claimed = || {
            let claim = Box::new(address_space_limit().and_then(|_| Claim::new(len))?);
            claim.map(0..guard.max(GRANULE).min(len)).ok()?;
            Some(Self { base: NonNull::new(claim.start as *mut u8)?, len, claim: Some(claim) })
        };
        claimed().map_or_else(|| Self::reserve(len), Ok)
    }

    pub fn base(&self) -> *mut u8 {
        self.base.as_ptr()
    }

    fn start_of(&self, range: &Range<usize>) -> *mut std::ffi::c_void {
        assert!(range.start <= range.end && range.end <= self.len, "{range:?} is outside the mapping");
        self.base().wrapping_add(range.start).cast()
    }

    /// Makes the range readable and writable. Pages that were never written hold zeros.
    pub fn commit(&self, range: Range<usize>) -> io::Result<()> {
        if !range.is_empty() {
            let start = self.start_of(&range);
            if let Some(claim) = &self.claim {
                claim.map(range.clone())?;
            }
            // SAFETY: the range is ours, and granting access invalidates nothing.
            unsafe { mm::mprotect(start, range.len(), MprotectFlags::READ | MprotectFlags::WRITE)? };
        }
        Ok(())
    }

    /// Makes the range inaccessible and forgets its contents.
    ///
    /// # Safety
    /// The range must be committed, and no reference into it may be live.
    pub unsafe fn decommit(&self, range: Range<usize>) -> io::Result<()> {
        if !range.is_empty() {
            let flags = MapFlags::PRIVATE | MapFlags::NORESERVE | MapFlags::FIXED;
            // SAFETY: the range is ours, and the caller no longer uses it.
            unsafe { mm::mmap_anonymous(self.start_of(&range), range.len(), ProtFlags::empty(), flags)? };
        }
        Ok(())
    }

    /// Gives the range's pages back and leaves it accessible; see [`DISCARD_RESTORES`].
    ///
    /// # Safety
    /// The range must be committed, and no reference into it may be live.
    pub unsafe fn discard(&self, range: Range<usize>) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        let advice = mm::Advice::LinuxDontNeed;
        #[cfg(not(target_os = "linux"))]
        let advice = mm::Advice::DontNeed;
        // SAFETY: the range is ours, and the caller no longer needs its contents.
        Ok(unsafe { mm::madvise(self.start_of(&range), range.len(), advice) }?)
    }

    /// Zeroes a range of any alignment, and gives back the pages that it can.
    ///
    /// # Safety
    /// The range must be committed and map no file, and no reference into it may be live.
    pub unsafe fn clear(&self, range: Range<usize>) {
        let inner = whole_granules(&range);
        // SAFETY: all parts lie in the range, which is writable and unused.
        unsafe {
            let zero = |part: Range<usize>| self.start_of(&part).cast::<u8>().write_bytes(0, part.len());
            if DISCARD_RESTORES && !inner.is_empty() && self.discard(inner.clone()).is_ok() {
                zero(range.start..inner.start);
                zero(inner.end..range.end);
            } else {
                zero(range);
            }
        }
    }

    /// How much of the range has been read or written. This is only a hint.
    pub fn resident_bytes(&self, range: Range<usize>) -> usize {
        let start = self.start_of(&range) as usize;
        residency::resident_bytes(start..start + range.len())
    }

    /// Replaces the range by a copy-on-write view of the start of `file`, which is at least that long.
    ///
    /// # Safety
    /// The range must be committed, no reference into it may be live, and the file must never change.
    pub unsafe fn map_private(&self, range: Range<usize>, file: &File) -> io::Result<()> {
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE | MapFlags::FIXED;
        // SAFETY: the range is ours, and the caller does not use its old contents.
        unsafe { mm::mmap(self.start_of(&range), range.len(), READ_WRITE, flags, file, 0)? };
        Ok(())
    }

    /// Passes on a hint, which the system is free to ignore.
    pub fn expect(&self, range: Range<usize>, usage: Usage) {
        let start = self.start_of(&range);
        #[cfg(target_os = "linux")]
        {
            let advice = match usage {
                Usage::Dense => mm::Advice::LinuxHugepage,
                Usage::Sparse => mm::Advice::LinuxNoHugepage,
                Usage::WrittenNow => mm::Advice::LinuxPopulateWrite,
            };
            // SAFETY: the range is ours, and no such advice changes its contents.
            let _ = unsafe { mm::madvise(start, range.len(), advice) };
        }
        #[cfg(not(target_os = "linux"))]
        let _ = (start, usage);
    }
}

/// How a range is going to be used.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Usage {
    /// In long runs, so that huge pages waste little.
    Dense,
    /// Perhaps only here and there, so that even a system that gives huge pages unasked should not.
    Sparse,
    /// All of it at once, so that one call can stand in for a fault on each page.
    WrittenNow,
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if self.claim.is_none() {
            // SAFETY: the range is ours, and those who use its address keep the mapping alive.
            let _ = unsafe { mm::munmap(self.base().cast(), self.len) };
        }
    }
}

/// Zeroed bytes that take memory only where they are written.
#[derive(Debug)]
pub(crate) struct SparseBuffer {
    mapping: Mapping,
    len: usize,
}

impl SparseBuffer {
    pub fn new(len: usize) -> io::Result<Self> {
        let reserved = len.max(1).next_multiple_of(GRANULE);
        let mapping = Mapping::reserve(reserved)?;
        mapping.commit(0..reserved)?;
        Ok(Self { mapping, len })
    }

    /// The range, prepared for being overwritten as a whole.
    pub fn range_to_fill(&mut self, range: Range<usize>) -> &mut [u8] {
        let inner = whole_granules(&range);
        if !inner.is_empty() {
            self.mapping.expect(inner.clone(), Usage::Dense);
            self.mapping.expect(inner, Usage::WrittenNow);
        }
        // SAFETY: `new` committed `len` bytes, which `&mut self` borrows exclusively.
        unsafe { &mut std::slice::from_raw_parts_mut(self.mapping.base(), self.len)[range] }
    }

    /// Gives back the memory of a range, which then holds a mix of its old bytes and zeros.
    pub fn release(&mut self, range: Range<usize>) {
        let inner = whole_granules(&range);
        if !inner.is_empty() {
            // SAFETY: `&mut self` rules out any reference into the buffer. If this fails, the pages merely stay.
            _ = unsafe { self.mapping.discard(inner) };
        }
    }
}

pub(crate) fn whole_granules(range: &Range<usize>) -> Range<usize> {
    range.start.next_multiple_of(GRANULE)..range.end / GRANULE * GRANULE
}

impl std::ops::Deref for SparseBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: `new` committed `len` bytes, which change only through `&mut self`.
        unsafe { std::slice::from_raw_parts(self.mapping.base(), self.len) }
    }
}

/// An empty file that lives in memory and has no name.
pub(crate) fn anonymous_file() -> io::Result<File> {
    #[cfg(target_os = "linux")]
    return Ok(rustix::fs::memfd_create("wager-data", rustix::fs::MemfdFlags::CLOEXEC)?.into());
    #[cfg(not(target_os = "linux"))]
    Err(io::ErrorKind::Unsupported.into())
}
