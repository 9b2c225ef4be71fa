//! A part of the arena that has memory behind it, and the one way to write to it.
//!
//! No mapping here ever gains the right to execute, or has it along with the right to write, since systemd's
//! `MemoryDenyWriteExecute` and the kernel's `PR_SET_MDWE` refuse both.

use super::free_ranges::FreeRanges;
use crate::sys::{constant_function, without_file_size_signal};
use rustix::mm::{self, MapFlags, MremapFlags, ProtFlags};
use std::ffi::c_void;
use std::fs::File;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{io, mem, ptr};

const EXECUTABLE: ProtFlags = ProtFlags::READ.union(ProtFlags::EXEC);
const WRITABLE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);
const SHARED: MapFlags = MapFlags::SHARED.union(MapFlags::NORESERVE);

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

pub(super) struct Segment {
    range: Range<usize>,
    free: FreeRanges,
    /// Nothing while another process may share the pages.
    writable: Option<View>,
    /// An emulator keeps its translation of code until the page is mapped afresh.
    needs_remapping: bool,
    /// The file behind the pages, while it is needed for that.
    file: Option<File>,
}

impl Segment {
    /// # Safety
    /// The range is whole pages, which are reserved for the segment and unused.
    pub unsafe fn new(range: Range<usize>, needs_remapping: bool) -> io::Result<Self> {
        let mut this =
            Self { free: FreeRanges::new(range.clone()), range, writable: None, needs_remapping, file: None };
        this.writable(this.range.start)?;
        Ok(this)
    }

    pub fn take(&mut self, bytes: usize) -> Option<Range<usize>> {
        self.free.take(bytes)
    }

    /// Frees the chunk's pages. If it was the last, this gives the segment's range, which is then merely reserved.
    ///
    /// # Safety
    /// The chunk came from [`Self::take`], and nothing will run or read it again.
    pub unsafe fn give_back(&mut self, chunk: Range<usize>) -> Option<Range<usize>> {
        let free = self.free.give_back(chunk.clone());
        let reserve = MapFlags::PRIVATE | MapFlags::NORESERVE | MapFlags::FIXED;
        // SAFETY: the range is the segment's own, and all of it is free.
        let unmap = || unsafe { mm::mmap_anonymous(free.start as *mut _, free.len(), ProtFlags::empty(), reserve) };
        if free == self.range && unmap().is_ok() {
            return Some(free);
        }
        let touched = pages_of(&chunk);
        let start = touched.start.max(region::page::ceil(free.start as *const u8) as usize);
        let end = touched.end.min(region::page::floor(free.end as *const u8) as usize);
        if let Some(view) = self.writable.as_ref().filter(|_| start < end) {
            // SAFETY: the pages are wholly free, and no other process has them. If this fails, they merely stay.
            _ = unsafe { mm::madvise(view.at(start - self.range.start), end - start, mm::Advice::LinuxRemove) };
        }
        None
    }

    /// Leaves the present pages as they are for good. The next write moves the segment to a copy of them.
    pub fn freeze(&mut self) {
        self.writable = None;
        self.file = None;
    }

    /// # Safety
    /// The bytes at `address` are in a chunk of this segment, and no thread is running or reading them.
    pub unsafe fn write(&mut self, address: usize, code: &[u8]) -> io::Result<()> {
        // SAFETY: the view covers the whole segment, and nothing else uses these bytes.
        unsafe { self.writable(address)?.copy_from(code.as_ptr(), code.len()) };
        self.publish(address..address + code.len())
    }

    /// # Safety
    /// The field is in a chunk of this segment, and [`crate::sys::can_patch_while_running`] holds for it.
    pub unsafe fn patch(&mut self, field: usize, value: i32) -> io::Result<()> {
        // SAFETY: the view covers the whole segment, and is as aligned as the segment is.
        unsafe { crate::sys::patch(self.writable(field)?, value) };
        self.publish(field..field + size_of::<i32>())
    }

    /// Changes a function between two calls, to learn whether that is seen. QEMU and Valgrind do not see it.
    ///
    /// # Safety
    /// As for [`Self::write`], for the bytes of a [`constant_function`].
    pub unsafe fn find_need_for_remapping(&mut self, address: usize) -> io::Result<bool> {
        self.needs_remapping = false;
        for value in [1, 2] {
            // SAFETY: the bytes are the caller's to give, and a whole function is there before it is called.
            let seen = unsafe {
                self.write(address, &constant_function(value))?;
                mem::transmute::<usize, extern "C" fn() -> u32>(address)()
            };
            self.needs_remapping = seen != value;
        }
        self.file.take_if(|_| !self.needs_remapping);
        Ok(self.needs_remapping)
    }

    /// Makes what was written to these bytes the code that every thread runs.
    fn publish(&self, code: Range<usize>) -> io::Result<()> {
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

fn pages_of(bytes: &Range<usize>) -> Range<usize> {
    region::page::floor(bytes.start as *const u8) as usize..region::page::ceil(bytes.end as *const u8) as usize
}

/// # Safety
/// The pages are the caller's, and nothing relies on a right that they lose.
unsafe fn protect(start: *mut c_void, bytes: usize, rights: region::Protection) -> io::Result<()> {
    // SAFETY: these are the conditions of `region::protect`.
    unsafe { region::protect(start, bytes, rights) }.map_err(region::Error::into_io_error)
}
