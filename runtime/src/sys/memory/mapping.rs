//! The system calls that map and unmap data, behind two owning types.
//!
//! A [`Mapping`] hands out only a raw pointer, so its methods that destroy contents are unsafe. A [`ZeroedArray`] hands
//! out slices, and so can do the same safely through `&mut self`.
//!
//! Addresses are reserved with `MAP_NORESERVE`, which `region::alloc` does not offer. Without it the system counts all
//! that is committed against its memory, touched or not, and refuses a large sparse mapping.

use super::claim::{Claim, address_space_limit};
use super::{DISCARD_RESTORES, GRANULE, Usage, whole_granules};
use crate::sys::process;
use rustix::mm::{self, MapFlags, MremapFlags, ProtFlags};
use std::ffi::c_void;
use std::fs::File;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};
use std::sync::atomic::AtomicU64;
use std::{io, mem, ptr, slice};

const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);
const PRIVATE: MapFlags = MapFlags::PRIVATE.union(MapFlags::NORESERVE);

/// The `libc` crate has it only for glibc.
const MADV_COLLAPSE: libc::c_int = 25;

/// A range of addresses, inaccessible at first, and released on drop. Its methods take offsets, and check them.
#[derive(Debug)]
pub(crate) struct Mapping {
    start: usize,
    len: usize,
    /// If the range is not reserved, and only its parts in use are mapped. The claim owns those.
    claim: Option<Box<Claim>>,
}

impl Mapping {
    fn new(len: usize, rights: ProtFlags) -> io::Result<Self> {
        // SAFETY: the system chooses the address, so nothing is replaced.
        let start = unsafe { mm::mmap_anonymous(ptr::null_mut(), len, rights, PRIVATE)? };
        Ok(Self { start: start as usize, len, claim: None })
    }

    pub fn reserve(len: usize) -> io::Result<Self> {
        Self::new(len, ProtFlags::empty())
    }

    /// Fails if anything is mapped there.
    pub(super) fn reserve_at(addresses: Range<usize>) -> io::Result<Self> {
        let flags = PRIVATE | MapFlags::FIXED_NOREPLACE;
        let len = addresses.len();
        // SAFETY: these flags replace nothing.
        let start = unsafe { mm::mmap_anonymous(addresses.start as *mut _, len, ProtFlags::empty(), flags)? };
        let this = Self { start: start as usize, len, claim: None };
        // An old kernel or an emulator takes the address as a mere hint.
        if this.start == addresses.start { Ok(this) } else { Err(io::ErrorKind::AddrInUse.into()) }
    }

    /// For a range of which little may ever be committed. Where the process's address space is limited, only that
    /// counts against the limit, and the rest is not sure to be inaccessible, but for the first `guard` bytes.
    pub fn reserve_for_growth(len: usize, guard: usize) -> io::Result<Self> {
        let claimed = || {
            let claim = Box::new(address_space_limit().and_then(|_| Claim::new(len))?);
            claim.map(0..guard.max(GRANULE).min(len)).ok()?;
            Some(Self { start: claim.start, len, claim: Some(claim) })
        };
        claimed().map_or_else(|| Self::reserve(len), Ok)
    }

    /// Takes over the mapping that follows this one.
    pub(super) fn append(&mut self, next: Self) {
        assert!(self.addresses().end == next.start && self.claim.is_none() && next.claim.is_none());
        self.len += next.len;
        mem::forget(next);
    }

    pub fn base(&self) -> *mut u8 {
        self.start as *mut u8
    }

    pub fn addresses(&self) -> Range<usize> {
        self.start..self.start + self.len
    }

    fn start_of(&self, range: &Range<usize>) -> *mut c_void {
        assert!(range.start <= range.end && range.end <= self.len, "{range:?} is outside the mapping");
        self.base().wrapping_add(range.start).cast()
    }

    /// Makes the range readable and writable. Pages that were never written hold zeros.
    pub fn commit(&self, range: Range<usize>) -> io::Result<()> {
        if range.is_empty() {
            return Ok(());
        }
        let start = self.start_of(&range);
        if let Some(claim) = &self.claim {
            claim.map(range.clone())?;
        }
        // SAFETY: the range was checked to be in this mapping, is mapped by now, and loses no right.
        unsafe { region::protect(start, range.len(), region::Protection::READ_WRITE) }
            .map_err(region::Error::into_io_error)
    }

    /// Makes the range inaccessible and forgets its contents.
    ///
    /// # Safety
    /// The range is committed, and no reference into it is live.
    pub unsafe fn decommit(&self, range: Range<usize>) -> io::Result<()> {
        if !range.is_empty() {
            let flags = PRIVATE | MapFlags::FIXED;
            // SAFETY: a committed range is mapped by this value, so only its own pages go, and nothing refers to them.
            unsafe { mm::mmap_anonymous(self.start_of(&range), range.len(), ProtFlags::empty(), flags)? };
        }
        Ok(())
    }

    /// Gives the range's pages back and leaves it accessible; see [`DISCARD_RESTORES`].
    ///
    /// # Safety
    /// The range is committed, and no reference into it is live.
    pub unsafe fn discard(&self, range: Range<usize>) -> io::Result<()> {
        // SAFETY: a committed range is mapped by this value, and no reference can see its contents change.
        Ok(unsafe { mm::madvise(self.start_of(&range), range.len(), mm::Advice::LinuxDontNeed) }?)
    }

    /// Zeroes a range of any alignment, and gives back the pages that it can.
    ///
    /// # Safety
    /// The range is committed and maps no file, and no reference into it is live.
    pub unsafe fn clear(&self, range: Range<usize>) {
        let inner = whole_granules(&range);
        // SAFETY: `inner` is part of the range, so it is committed and unreferenced too.
        let is_discarded = DISCARD_RESTORES && !inner.is_empty() && unsafe { self.discard(inner.clone()) }.is_ok();
        let rest = if is_discarded { [range.start..inner.start, inner.end..range.end] } else { [range, 0..0] };
        for part in rest {
            // SAFETY: the part is empty, or lies in the range, which is writable and unreferenced.
            unsafe { self.start_of(&part).cast::<u8>().write_bytes(0, part.len()) };
        }
    }

    /// How much of the range has been read or written. This is only a hint.
    pub fn resident_bytes(&self, range: Range<usize>) -> usize {
        let start = self.start_of(&range) as usize;
        process::resident_bytes(start..start + range.len())
    }

    /// Replaces the range by a copy-on-write view of the start of `file`.
    ///
    /// # Safety
    /// - The range is committed, and no reference into it is live.
    /// - The file is at least as long as the range, and never changes.
    pub unsafe fn map_private(&self, range: Range<usize>, file: &File) -> io::Result<()> {
        // SAFETY: a committed range is mapped by this value, so only its own pages go, and nothing refers to them.
        unsafe { mm::mmap(self.start_of(&range), range.len(), READ_WRITE, PRIVATE | MapFlags::FIXED, file, 0)? };
        Ok(())
    }

    /// Passes on a hint, which the system is free to ignore.
    pub fn expect(&self, range: Range<usize>, usage: Usage) {
        let start = self.start_of(&range) as usize;
        advise(start..start + range.len(), usage);
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if self.claim.is_none() {
            // SAFETY: this value mapped the whole range. A slice of it borrows the value, and so is gone.
            _ = unsafe { mm::munmap(self.base().cast(), self.len) };
        }
    }
}

/// Passes on a hint about any addresses, mapped or not.
pub(super) fn advise(addresses: Range<usize>, usage: Usage) {
    let advice = match usage {
        Usage::Dense => libc::MADV_HUGEPAGE,
        Usage::Sparse => libc::MADV_NOHUGEPAGE,
        Usage::WrittenNow => libc::MADV_POPULATE_WRITE,
        Usage::Filled => MADV_COLLAPSE,
    };
    // SAFETY: none of these changes any contents or rights, and all fail for addresses that are not mapped.
    unsafe { libc::madvise(addresses.start as *mut _, addresses.len(), advice) };
}

/// An element of a [`ZeroedArray`].
///
/// # Safety
/// Any bytes are a valid value, the size divides that of a page, and there is nothing to drop.
pub(in crate::sys) unsafe trait Plain {}

// SAFETY: an integer.
unsafe impl Plain for u8 {}
// SAFETY: an integer.
unsafe impl Plain for u64 {}
// SAFETY: it is represented as a `u64` is.
unsafe impl Plain for AtomicU64 {}

/// A slice that starts as zeros and takes memory only where it is written. Its length is whole granules.
///
/// The mapping is anonymous and all committed, from first to last, and nothing else has its address.
#[derive(Debug)]
pub(in crate::sys) struct ZeroedArray<T>(Mapping, PhantomData<T>);

impl<T: Plain> ZeroedArray<T> {
    /// What an array of at least `len` elements takes of the address space.
    pub fn bytes_for(len: usize) -> io::Result<usize> {
        let bytes = len.max(1).checked_mul(size_of::<T>()).and_then(|bytes| bytes.checked_next_multiple_of(GRANULE));
        bytes.ok_or(io::ErrorKind::OutOfMemory.into())
    }

    /// At least `len` elements.
    pub fn new(len: usize) -> io::Result<Self> {
        Ok(Self(Mapping::new(Self::bytes_for(len)?, READ_WRITE)?, PhantomData))
    }

    /// Appends zeros until there are at least `len` elements. They may move, but are not copied.
    pub fn grow(&mut self, len: usize) -> io::Result<()> {
        let bytes = Self::bytes_for(len)?;
        if bytes > self.0.len {
            // SAFETY: these are the bounds of the array's own mapping, and `&mut self` rules out any reference into it.
            let start = unsafe { mm::mremap(self.0.base().cast(), self.0.len, bytes, MremapFlags::MAYMOVE)? };
            self.0.start = start as usize;
            self.0.len = bytes;
        }
        Ok(())
    }

    fn offsets(&self, elements: Range<usize>) -> Range<usize> {
        assert!(elements.start <= elements.end && elements.end <= self.len(), "{elements:?} is outside the array");
        elements.start * size_of::<T>()..elements.end * size_of::<T>()
    }

    /// Zeroes the elements, and gives their memory back.
    pub fn clear(&mut self, elements: Range<usize>) {
        // SAFETY: the mapping is committed and anonymous, and `&mut self` rules out any reference into it.
        unsafe { self.0.clear(self.offsets(elements)) };
    }

    /// Gives back the memory of the whole granules among the elements. Each then holds its old value or zero.
    pub fn release(&mut self, elements: Range<usize>) {
        let inner = whole_granules(&self.offsets(elements));
        if !inner.is_empty() {
            // SAFETY: the mapping is committed, and `&mut self` rules out any reference into it.
            _ = unsafe { self.0.discard(inner) };
        }
    }

    /// Passes on a hint about the whole granules among the elements.
    pub fn expect(&self, elements: Range<usize>, usage: Usage) {
        let inner = whole_granules(&self.offsets(elements));
        if !inner.is_empty() {
            self.0.expect(inner, usage);
        }
    }
}

impl<T: Plain> Deref for ZeroedArray<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the mapping is committed and starts at a page, any bytes are a `T`, and the slice borrows the array.
        unsafe { slice::from_raw_parts(self.0.base().cast(), self.0.len / size_of::<T>()) }
    }
}

impl<T: Plain> DerefMut for ZeroedArray<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and this borrow is exclusive.
        unsafe { slice::from_raw_parts_mut(self.0.base().cast(), self.0.len / size_of::<T>()) }
    }
}
