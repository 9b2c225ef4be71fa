//! The system calls that map and unmap data, behind three owning types.
//!
//! A [`Mapping`] hands out only a raw pointer, so its methods that destroy contents are unsafe. A [`ZeroedArray`] and
//! [`TwinRanges`] hand out slices, and so can do the same safely through `&mut self`.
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

/// A guard and then two ranges of one capacity, each accessible from its start to the same extent.
///
/// Methods take offsets from the start of the guard, and panic unless those are accessible. Whoever goes through the
/// mapping's raw base instead must not do so while a slice is lent.
#[derive(Debug)]
pub(crate) struct TwinRanges {
    mapping: Mapping,
    guard: usize,
    capacity: usize,
    committed: usize,
}

impl TwinRanges {
    /// # Panics
    /// Unless `guard` is whole pages and `capacity` whole granules.
    pub fn reserve(guard: usize, capacity: usize) -> io::Result<Self> {
        assert!(guard.is_multiple_of(super::PAGE_BYTES) && capacity.is_multiple_of(GRANULE));
        let len = capacity.checked_mul(2).and_then(|both| both.checked_add(guard)).ok_or(io::ErrorKind::OutOfMemory)?;
        Ok(Self { mapping: Mapping::reserve_for_growth(len, guard)?, guard, capacity, committed: 0 })
    }

    #[inline]
    pub fn mapping(&self) -> &Mapping {
        &self.mapping
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The accessible bytes of each range.
    pub fn committed(&self) -> usize {
        self.committed
    }

    #[inline]
    pub fn starts(&self) -> [usize; 2] {
        [self.guard, self.guard + self.capacity]
    }

    /// Makes `size` bytes of each range accessible, which must be whole granules. Only growing can fail.
    pub fn resize(&mut self, size: usize) -> io::Result<()> {
        assert!(size <= self.capacity && size.is_multiple_of(GRANULE));
        for start in self.starts() {
            if size >= self.committed {
                self.mapping.commit(start + self.committed..start + size)?;
            } else {
                // SAFETY: the bytes are committed, and `&mut self` rules out any slice. On failure they merely stay.
                _ = unsafe { self.mapping.decommit(start + size..start + self.committed) };
            }
        }
        self.committed = size;
        Ok(())
    }

    /// How many bytes are accessible from the offset on, within its range.
    #[inline]
    fn accessible_from(&self, offset: usize) -> usize {
        let [first, second] = self.starts();
        let within = offset.wrapping_sub(if offset < second { first } else { second });
        self.committed.checked_sub(within).expect("the offset is accessible")
    }

    /// All that is accessible from the offset on, within its range.
    #[inline]
    pub fn tail(&self, offset: usize) -> &[u8] {
        // SAFETY: that many bytes are committed there, and they stay so while the slice borrows `self`.
        unsafe { slice::from_raw_parts(self.mapping.base().wrapping_add(offset), self.accessible_from(offset)) }
    }

    #[inline]
    pub fn tail_mut(&mut self, offset: usize) -> &mut [u8] {
        // SAFETY: that many bytes are committed there, and the slice borrows `self` exclusively.
        unsafe { slice::from_raw_parts_mut(self.mapping.base().wrapping_add(offset), self.accessible_from(offset)) }
    }

    /// The two may overlap, or be in different ranges.
    #[inline]
    pub fn copy(&mut self, to: usize, from: usize, len: usize) {
        assert!(len <= self.accessible_from(to) && len <= self.accessible_from(from));
        // SAFETY: both are accessible, as just checked, and `&mut self` rules out any slice.
        unsafe { self.mapping.base().add(to).copy_from(self.mapping.base().add(from), len) };
    }

    /// Zeroes the bytes, and gives back the pages that it can.
    pub fn clear(&mut self, offsets: Range<usize>) {
        assert!(offsets.len() <= self.accessible_from(offsets.start));
        // SAFETY: the bytes are committed and anonymous, and `&mut self` rules out any slice.
        unsafe { self.mapping.clear(offsets) };
    }

    /// Gives back the memory of the whole granules among the bytes. Each then holds its old value or zero.
    pub fn release(&mut self, offsets: Range<usize>) {
        assert!(offsets.len() <= self.accessible_from(offsets.start));
        let inner = whole_granules(&offsets);
        if !inner.is_empty() {
            // SAFETY: the bytes are committed, and `&mut self` rules out any slice.
            _ = unsafe { self.mapping.discard(inner) };
        }
    }
}
