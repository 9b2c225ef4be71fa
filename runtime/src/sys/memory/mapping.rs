//! Mappings of data, as three owning types.
//!
//! A [`Mapping`] hands out only a raw pointer, so its methods that destroy contents are unsafe. A [`ZeroedArray`] and
//! [`TwinRanges`] hand out slices, and so can do the same safely through `&mut self`.

use super::claim::Claim;
use super::{GRANULE, PAGE_BYTES, Usage, address_space_limit, is_zero, whole_granules};
use crate::sys::extras;
use crate::sys::family::pages;
use std::fs::File;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};
use std::sync::atomic::AtomicU64;
use std::sync::{Mutex, MutexGuard};
use std::{io, mem, slice};

/// Large ranges that have been released, and are asked for again first. QEMU before version 8 would never choose one a
/// second time, and it keeps 40 MiB for every 4 GiB that it has seen. Nothing waits for the lock, so a fork does no harm.
static RELEASED: Mutex<Vec<Range<usize>>> = Mutex::new(Vec::new());

const MIN_REMEMBERED_BYTES: usize = 32 << 20;
const MAX_REMEMBERED: usize = 256;

/// A range of addresses, inaccessible at first, and released on drop. Its methods take offsets, and check them.
#[derive(Debug)]
pub(crate) struct Mapping {
    start: usize,
    len: usize,
    /// If the range is not reserved, and only its parts in use are mapped. The claim owns those.
    claim: Option<Box<Claim>>,
}

impl Mapping {
    pub fn reserve(len: usize) -> io::Result<Self> {
        let take = |mut released: MutexGuard<'_, Vec<Range<usize>>>| {
            released.iter().rposition(|range| range.len() == len).map(|position| released.remove(position))
        };
        let wanted = RELEASED.try_lock().ok().and_then(take);
        let again = wanted.and_then(|range| pages::reserve(range.start, len).ok());
        Ok(Self { start: again.map_or_else(|| pages::reserve(0, len), Ok)?, len, claim: None })
    }

    /// Fails if anything is mapped there.
    pub(super) fn reserve_at(addresses: Range<usize>) -> io::Result<Self> {
        let len = addresses.len();
        let this = Self { start: pages::reserve(addresses.start, len)?, len, claim: None };
        // Most systems take the address as a mere hint.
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

    fn addresses_of(&self, range: &Range<usize>) -> Range<usize> {
        assert!(range.start <= range.end && range.end <= self.len, "{range:?} is outside the mapping");
        self.start + range.start..self.start + range.end
    }

    /// Makes the range readable and writable. Pages that were never written hold zeros.
    pub fn commit(&self, range: Range<usize>) -> io::Result<()> {
        if range.is_empty() {
            return Ok(());
        }
        let addresses = self.addresses_of(&range);
        if let Some(claim) = &self.claim {
            claim.map(range.clone())?;
        }
        // SAFETY: the range was checked to be in this mapping, and is mapped by now.
        unsafe { pages::commit(addresses) }
    }

    /// Makes the range inaccessible and forgets its contents.
    ///
    /// # Safety
    /// The range is committed, and no reference into it is live.
    pub unsafe fn decommit(&self, range: Range<usize>) -> io::Result<()> {
        // SAFETY: a committed range is mapped by this value, so only its own pages go, and nothing refers to them.
        if range.is_empty() { Ok(()) } else { unsafe { pages::decommit(self.addresses_of(&range)) } }
    }

    /// Gives the range's pages back and leaves its first contents: zeros, or those of a mapped file.
    ///
    /// # Safety
    /// The range is committed, and no reference into it is live.
    pub unsafe fn discard(&self, range: Range<usize>) -> io::Result<()> {
        // SAFETY: a committed range is mapped by this value, and no reference can see its contents change.
        if range.is_empty() { Ok(()) } else { unsafe { extras::discard(self.addresses_of(&range)) } }
    }

    /// Zeroes a range of any alignment, and gives back the pages that it can.
    ///
    /// # Safety
    /// The range is committed and maps no file, and no reference into it is live.
    pub unsafe fn clear(&self, range: Range<usize>) {
        let inner = whole_granules(&range);
        // SAFETY: `inner` is part of the range, so it is committed and unreferenced too.
        let is_discarded = !inner.is_empty() && unsafe { self.discard(inner.clone()) }.is_ok();
        let rest = if is_discarded { [range.start..inner.start, inner.end..range.end] } else { [range, 0..0] };
        for part in rest {
            // SAFETY: the part is empty, or lies in the range, which is writable and unreferenced.
            unsafe { (self.addresses_of(&part).start as *mut u8).write_bytes(0, part.len()) };
        }
    }

    /// How much of the range has been read or written. This is only a hint.
    pub fn resident_bytes(&self, range: Range<usize>) -> usize {
        pages::resident_bytes(self.addresses_of(&range))
    }

    /// Replaces the range by a copy-on-write view of the start of `file`.
    ///
    /// # Safety
    /// - The range is committed, and no reference into it is live.
    /// - The file is at least as long as the range, and never changes.
    pub unsafe fn map_private(&self, range: Range<usize>, file: &File) -> io::Result<()> {
        // SAFETY: a committed range is mapped by this value, so only its own pages go, and nothing refers to them.
        unsafe { extras::map_file(self.addresses_of(&range), file) }
    }

    /// Passes on a hint, which the system is free to ignore.
    pub fn expect(&self, range: Range<usize>, usage: Usage) {
        extras::advise(self.addresses_of(&range), usage);
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if self.claim.is_none() {
            // SAFETY: this value mapped the whole range. A slice of it borrows the value, and so is gone.
            unsafe { pages::release(self.addresses()) };
            if self.len >= MIN_REMEMBERED_BYTES
                && let Ok(mut released) = RELEASED.try_lock()
            {
                if released.len() == MAX_REMEMBERED {
                    released.remove(0);
                }
                released.push(self.addresses());
            }
        }
    }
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
        let len = Self::bytes_for(len)?;
        Ok(Self(Mapping { start: pages::allocate(len)?, len, claim: None }, PhantomData))
    }

    /// Appends zeros until there are at least `len` elements. They may move.
    pub fn grow(&mut self, len: usize) -> io::Result<()> {
        let bytes = Self::bytes_for(len)?;
        if bytes <= self.0.len {
            return Ok(());
        }
        // SAFETY: these are the bounds of the array's own mapping, and `&mut self` rules out any reference into it.
        let Some(start) = (unsafe { extras::remap(self.0.addresses(), bytes) }) else {
            return self.copy_to_larger(len);
        };
        self.0.start = start?;
        self.0.len = bytes;
        Ok(())
    }

    /// It doubles, so that growing by small steps takes linear time. Pages of zeros are left untouched.
    fn copy_to_larger(&mut self, len: usize) -> io::Result<()> {
        let larger = Self::new(len.max(2 * self.len())).or_else(|_| Self::new(len))?;
        // SAFETY: both mappings are committed, the second is no shorter, and nothing else refers to either.
        let (old, new) = unsafe {
            (slice::from_raw_parts(self.0.base(), self.0.len), slice::from_raw_parts_mut(larger.0.base(), self.0.len))
        };
        let pages = old.chunks(PAGE_BYTES).zip(new.chunks_mut(PAGE_BYTES));
        pages.filter(|(old, _)| !is_zero(old)).for_each(|(old, new)| new.copy_from_slice(old));
        *self = larger;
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
    /// Unless `guard` and `capacity` are whole granules.
    pub fn reserve(guard: usize, capacity: usize) -> io::Result<Self> {
        assert!(guard.is_multiple_of(GRANULE) && capacity.is_multiple_of(GRANULE));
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
