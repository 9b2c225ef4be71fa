//! A part of the arena that has memory behind it, and the one way to write to it.
//!
//! No mapping here ever gains the right to execute, or has it along with the right to write, since systemd's
//! `MemoryDenyWriteExecute` and the kernel's `PR_SET_MDWE` refuse both.

use super::density::Density;
use super::free_ranges::FreeRanges;
use crate::sys::memory::{GRANULE, HUGE_PAGE_BYTES};
use crate::sys::{can_patch_while_running, constant_function, store_at_once, without_file_size_signal};
use rustix::mm::{self, MapFlags, MremapFlags, ProtFlags};
use std::ffi::c_void;
use std::fs::File;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{io, mem, ptr, slice};

const EXECUTABLE: ProtFlags = ProtFlags::READ.union(ProtFlags::EXEC);
const WRITABLE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);
const SHARED: MapFlags = MapFlags::SHARED.union(MapFlags::NORESERVE);

/// A smaller reservation does not give up its first addresses so that its segments can have huge pages.
const MIN_ALIGNED_BYTES: usize = 16 * HUGE_PAGE_BYTES;

static IS_FOR_PERF: AtomicBool = AtomicBool::new(false);

/// Makes code memory of a kind for which `perf` reads the perf map. It has no effect on segments that exist already.
pub(crate) fn show_code_to_perf() {
    IS_FOR_PERF.store(true, Relaxed);
}

/// A mapping outside the arena, which is removed on drop.
struct View(Range<usize>);

impl View {
    fn new(start: *mut c_void, bytes: usize) -> Self {
        Self(start as usize..start as usize + bytes)
    }

    fn at(&self, offset: usize) -> *mut c_void {
        (self.0.start + offset) as *mut c_void
    }
}

impl Drop for View {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own, and no pointer into it outlives a borrow of the value.
        _ = unsafe { mm::munmap(self.at(0), self.0.len()) };
    }
}

/// Inaccessible addresses, from which segments are cut. Each segment keeps it alive.
pub(super) struct Reservation {
    addresses: region::Allocation,
    /// What is in no segment.
    unused: Mutex<FreeRanges>,
}

// SAFETY: an allocation is an address and a length, which never change, and any thread may unmap it.
unsafe impl Send for Reservation {}
// SAFETY: as above.
unsafe impl Sync for Reservation {}

impl Reservation {
    pub fn new(bytes: usize) -> io::Result<Arc<Self>> {
        let addresses = region::alloc(bytes, region::Protection::NONE).map_err(region::Error::into_io_error)?;
        let Range { start, end } = addresses.as_range();
        let skipped = if bytes < MIN_ALIGNED_BYTES { 0 } else { start.next_multiple_of(HUGE_PAGE_BYTES) - start };
        Ok(Arc::new(Self { unused: Mutex::new(FreeRanges::new(start + skipped..end)), addresses }))
    }

    pub fn addresses(&self) -> Range<usize> {
        self.addresses.as_range()
    }

    fn unused(&self) -> MutexGuard<'_, FreeRanges> {
        self.unused.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Whole pages of a reservation, which are this value's alone, and readable and executable for as long as it lives.
///
/// Its methods are safe because no Rust reference ever points into the pages. It is running them that is unsafe: whoever
/// does must know that the code there is right, and stays.
pub(super) struct Segment {
    reservation: Arc<Reservation>,
    range: Range<usize>,
    free: FreeRanges,
    pub density: Density,
    /// Nothing while another process may share the pages.
    writable: Option<View>,
    /// An emulator keeps its translation of code until the page is mapped afresh.
    needs_remapping: bool,
    /// The file behind the pages, while it is needed for that.
    file: Option<File>,
}

impl Segment {
    /// It has `wanted` bytes if there is room for them, and else `least`.
    pub fn new(reservation: &Arc<Reservation>, least: usize, wanted: usize, needs_remapping: bool) -> io::Result<Self> {
        let take = |bytes: usize| reservation.unused().take(bytes.next_multiple_of(GRANULE));
        let full = || io::Error::new(io::ErrorKind::OutOfMemory, "the space for machine code is full");
        let range = take(wanted.max(least)).or_else(|| take(least)).ok_or_else(full)?;
        let free = FreeRanges::new(range.clone());
        let density = Density::new(&range);
        let mut this = Self {
            reservation: reservation.clone(),
            range,
            free,
            density,
            writable: None,
            needs_remapping,
            file: None,
        };
        this.writable(this.range.start)?;
        Ok(this)
    }

    pub fn start(&self) -> usize {
        self.range.start
    }

    fn check(&self, bytes: &Range<usize>) {
        assert!(self.range.start <= bytes.start && bytes.start <= bytes.end && bytes.end <= self.range.end);
    }

    pub fn take(&mut self, bytes: usize) -> Option<Range<usize>> {
        self.free.take(bytes)
    }

    /// Says whether the chunk was the last, so that the segment is to be dropped. If not, this frees the chunk's pages.
    pub fn give_back(&mut self, chunk: Range<usize>) -> bool {
        self.check(&chunk);
        let free = self.free.give_back(chunk.clone());
        if free == self.range {
            return true;
        }
        let touched = pages_of(&chunk);
        let start = touched.start.max(region::page::ceil(free.start as *const u8) as usize);
        let end = touched.end.min(region::page::floor(free.end as *const u8) as usize);
        if let Some(view) = self.writable.as_ref().filter(|_| start < end) {
            // SAFETY: the pages are in the view, since the chunk is in the segment. If this fails, they merely stay.
            _ = unsafe { mm::madvise(view.at(start - self.range.start), end - start, mm::Advice::LinuxRemove) };
        }
        false
    }

    /// Leaves the present pages as they are for good. The next write moves the segment to a copy of them.
    pub fn freeze(&mut self) {
        self.writable = None;
        self.file = None;
    }

    pub fn read(&self, bytes: Range<usize>) -> Vec<u8> {
        self.check(&bytes);
        // SAFETY: the bytes are in the segment, and so readable. Every write to them needs `&mut self`.
        unsafe { slice::from_raw_parts(bytes.start as *const u8, bytes.len()) }.to_vec()
    }

    /// Writes the parts one after the other.
    pub fn write(&mut self, address: usize, parts: &[&[u8]]) -> io::Result<()> {
        let bytes = address..address.saturating_add(parts.iter().map(|part| part.len()).sum());
        self.check(&bytes);
        let mut to = self.writable(address)?;
        for part in parts {
            // SAFETY: the parts together fit in the segment, all of which the view covers.
            unsafe { to.copy_from(part.as_ptr(), part.len()) };
            to = to.wrapping_add(part.len());
        }
        self.publish(bytes)
    }

    /// Changes a field so that a thread which is running it sees the old value or the new.
    pub fn patch(&mut self, field: usize, value: i32) -> io::Result<()> {
        let bytes = field..field.saturating_add(size_of::<i32>());
        self.check(&bytes);
        assert!(can_patch_while_running(field));
        // SAFETY: the field is in the segment, all of which the view covers.
        unsafe { store_at_once(self.writable(field)?, value) };
        self.publish(bytes)
    }

    /// Changes a function between two calls, to learn whether that is seen. QEMU and Valgrind do not see it.
    pub fn find_need_for_remapping(&mut self) -> io::Result<bool> {
        let scratch = self.free.take(constant_function(0).len()).ok_or(io::ErrorKind::OutOfMemory)?;
        self.needs_remapping = false;
        for value in [1, 2] {
            self.write(scratch.start, &[&constant_function(value)])?;
            // SAFETY: a whole C function of this type has just been written there, and `&mut self` keeps it there.
            let seen = unsafe { mem::transmute::<usize, extern "C" fn() -> u32>(scratch.start)() };
            self.needs_remapping = seen != value;
        }
        self.free.give_back(scratch);
        self.file.take_if(|_| !self.needs_remapping);
        Ok(self.needs_remapping)
    }

    /// Makes what was written to these bytes the code that every thread runs.
    fn publish(&self, code: Range<usize>) -> io::Result<()> {
        self.check(&code);
        if self.needs_remapping {
            let pages = pages_of(&code);
            let offset = (pages.start - self.range.start) as u64;
            let start = pages.start as *mut c_void;
            // SAFETY: the pages are the segment's, and keep both their contents and their rights.
            unsafe {
                match &self.file {
                    Some(file) => _ = mm::mmap(start, pages.len(), EXECUTABLE, SHARED | MapFlags::FIXED, file, offset)?,
                    None => protect(start, pages.len(), region::Protection::READ_EXECUTE)?,
                }
            }
        }
        // SAFETY: the bytes are mapped, as part of the segment.
        unsafe { wasmtime_jit_icache_coherence::clear_cache(code.start as *const c_void, code.len()) }?;
        wasmtime_jit_icache_coherence::pipeline_flush_mt()
    }

    /// Where the byte at `address` can be written.
    fn writable(&mut self, address: usize) -> io::Result<*mut u8> {
        let view = match self.writable.take() {
            Some(view) => view,
            // Debuggers and emulators understand only a file, but a sandbox or a limit may refuse one.
            None if IS_FOR_PERF.load(Relaxed) => self.move_to_anonymous().or_else(|_| self.move_to_file())?,
            None => self.move_to_file().or_else(|_| self.move_to_anonymous())?,
        };
        Ok(self.writable.insert(view).at(address - self.range.start).cast())
    }

    fn move_to_file(&mut self) -> io::Result<View> {
        let bytes = self.range.len();
        let file = File::from(rustix::fs::memfd_create("wager-code", rustix::fs::MemfdFlags::CLOEXEC)?);
        without_file_size_signal(|| file.set_len(bytes as u64))?;
        // SAFETY: the system chooses the address, so nothing is replaced.
        let view = View::new(unsafe { mm::mmap(ptr::null_mut(), bytes, WRITABLE, SHARED, &file, 0) }?, bytes);
        self.copy_to(&view);
        // SAFETY: the range is the segment's. The new pages hold the same code, and replace the old in one step.
        unsafe { mm::mmap(self.range.start as *mut _, bytes, EXECUTABLE, SHARED | MapFlags::FIXED, &file, 0) }?;
        self.file = self.needs_remapping.then_some(file);
        Ok(view)
    }

    fn move_to_anonymous(&mut self) -> io::Result<View> {
        let bytes = self.range.len();
        // SAFETY: the system chooses the address, so nothing is replaced.
        let code = View::new(unsafe { mm::mmap_anonymous(ptr::null_mut(), bytes, EXECUTABLE, SHARED) }?, bytes);
        // SAFETY: remapping zero bytes of a shared mapping leaves it alone, and makes a second view of it.
        let view = View::new(unsafe { mm::mremap(code.at(0), 0, bytes, MremapFlags::MAYMOVE) }?, bytes);
        // SAFETY: the view is new and unused.
        unsafe { protect(view.at(0), bytes, region::Protection::READ_WRITE) }?;
        self.copy_to(&view);
        // SAFETY: the range is the segment's. The new pages hold the same code, and replace the old in one step.
        unsafe { mm::mremap_fixed(code.at(0), bytes, bytes, MremapFlags::MAYMOVE, self.range.start as *mut _) }?;
        mem::forget(code);
        Ok(view)
    }

    fn copy_to(&self, view: &View) {
        assert_eq!(view.0.len(), self.range.len());
        for chunks in self.free.taken(self.range.clone()) {
            // SAFETY: what has been taken is mapped, and the view is another mapping of the segment's length.
            unsafe { view.at(chunks.start - self.range.start).copy_from(chunks.start as *const _, chunks.len()) };
        }
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE | MapFlags::FIXED;
        // SAFETY: the range is the segment's own. If this fails, the pages stay until the next segment replaces them.
        _ = unsafe { mm::mmap_anonymous(self.range.start as *mut _, self.range.len(), ProtFlags::empty(), flags) };
        self.reservation.unused().give_back(self.range.clone());
    }
}

fn pages_of(bytes: &Range<usize>) -> Range<usize> {
    region::page::floor(bytes.start as *const u8) as usize..region::page::ceil(bytes.end as *const u8) as usize
}

/// # Safety
/// The pages are the caller's, and nothing relies on a right that they lose.
unsafe fn protect(start: *mut c_void, bytes: usize, rights: region::Protection) -> io::Result<()> {
    // SAFETY: only these pages change, and nothing relies on their old rights.
    unsafe { region::protect(start, bytes, rights) }.map_err(region::Error::into_io_error)
}
