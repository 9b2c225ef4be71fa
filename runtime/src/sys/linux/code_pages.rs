//! Executable pages, each mapped twice: no address is both writable and executable.
//!
//! No mapping here ever gains the right to execute either, since systemd's `MemoryDenyWriteExecute` and the kernel's
//! `PR_SET_MDWE` refuse both.

use crate::sys::processor::constant_function;
use crate::sys::unix::pages::{self, READ_WRITE};
use crate::sys::without_file_size_signal;
use rustix::mm::{self, MapFlags, MremapFlags, ProtFlags};
use std::ffi::c_void;
use std::fs::File;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{io, mem, ptr};

const EXECUTABLE: ProtFlags = ProtFlags::READ.union(ProtFlags::EXEC);
const SHARED: MapFlags = MapFlags::SHARED.union(MapFlags::NORESERVE);

static IS_FOR_PERF: AtomicBool = AtomicBool::new(false);

/// Whether an emulator runs the process, which keeps its translation of code until the page is mapped afresh.
static NEEDS_REMAPPING: OnceLock<bool> = OnceLock::new();

/// Makes code memory of a kind for which `perf` reads the perf map. It has no effect on segments that exist already.
pub(crate) fn show_code_to_perf() {
    IS_FOR_PERF.store(true, Relaxed);
}

/// Makes every thread forget the instructions that it has fetched, which a flush of the cache does not.
pub(in crate::sys) fn synchronize_cores() -> io::Result<()> {
    wasmtime_jit_icache_coherence::pipeline_flush_mt()
}

/// Inaccessible addresses, for code.
pub(in crate::sys) struct CodeReservation(region::Allocation);

// SAFETY: an allocation is an address and a length, which never change, and any thread may unmap it.
unsafe impl Send for CodeReservation {}
// SAFETY: as above.
unsafe impl Sync for CodeReservation {}

impl CodeReservation {
    pub fn new(bytes: usize) -> io::Result<Self> {
        Ok(Self(region::alloc(bytes, region::Protection::NONE).map_err(region::Error::into_io_error)?))
    }

    pub fn addresses(&self) -> Range<usize> {
        self.0.as_range()
    }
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

/// Pages that are readable and executable for as long as this lives.
pub(in crate::sys) struct CodePages {
    range: Range<usize>,
    /// Nothing while another process may share the pages.
    writable: Option<View>,
    /// The file behind the pages, while it is needed for mapping them afresh.
    file: Option<File>,
}

impl CodePages {
    /// # Safety
    /// The range is whole pages of a reservation, and is the result's alone for as long as that lives.
    pub unsafe fn new(range: Range<usize>) -> io::Result<Self> {
        let mut this = Self { range, writable: None, file: None };
        this.view(&Vec::new)?;
        if NEEDS_REMAPPING.get().is_none() {
            let is_needed = this.find_need_for_remapping()?;
            this.file.take_if(|_| !NEEDS_REMAPPING.get_or_init(|| is_needed));
        }
        Ok(this)
    }

    /// Changes a function between two calls, to learn whether that is seen. QEMU and Valgrind do not see it.
    fn find_need_for_remapping(&mut self) -> io::Result<bool> {
        let mut is_missed = false;
        for value in [1, 2] {
            let (code, start) = (constant_function(value), self.range.start);
            // SAFETY: the pages are new, and have room for the function.
            self.write(start..start + code.len(), &Vec::new, |to| unsafe { to.copy_from(code.as_ptr(), code.len()) })?;
            // SAFETY: a whole C function of this type has just been written there, and `&mut self` keeps it there.
            is_missed = unsafe { mem::transmute::<usize, extern "C" fn() -> u32>(start)() } != u32::from(value);
        }
        Ok(is_missed)
    }

    /// Gives `store` the place at which the bytes can be written, and then flushes them. `in_use` lists all the bytes
    /// whose contents matter.
    pub fn write(
        &mut self,
        bytes: Range<usize>,
        in_use: &dyn Fn() -> Vec<Range<usize>>,
        store: impl FnOnce(*mut u8),
    ) -> io::Result<()> {
        assert!(self.range.start <= bytes.start && bytes.start <= bytes.end && bytes.end <= self.range.end);
        let offset = bytes.start - self.range.start;
        store(self.view(in_use)?.at(offset).cast());
        if NEEDS_REMAPPING.get() == Some(&true) {
            self.map_afresh(&bytes)?;
        }
        // SAFETY: the bytes are among the pages, and so are mapped.
        unsafe {
            wasmtime_jit_icache_coherence::clear_cache(bytes.start as *const c_void, bytes.len())?;
            // That call does nothing there.
            #[cfg(target_arch = "aarch64")]
            crate::sys::processor::flush_instruction_cache(bytes);
        }
        Ok(())
    }

    fn map_afresh(&self, bytes: &Range<usize>) -> io::Result<()> {
        let start = region::page::floor(bytes.start as *const c_void).cast_mut();
        let len = region::page::ceil(bytes.end as *const u8) as usize - start as usize;
        let offset = (start as usize - self.range.start) as u64;
        // SAFETY: the pages are this value's, and keep both their contents and their rights.
        unsafe {
            match &self.file {
                Some(file) => _ = mm::mmap(start, len, EXECUTABLE, SHARED | MapFlags::FIXED, file, offset)?,
                None => protect(start, len, region::Protection::READ_EXECUTE)?,
            }
        }
        Ok(())
    }

    /// Gives back the memory of pages whose contents no longer matter.
    pub fn release(&mut self, pages: Range<usize>) {
        assert!(self.range.start <= pages.start && pages.end <= self.range.end);
        if let Some(view) = &self.writable {
            // SAFETY: the pages are in the view. If this fails, they merely stay.
            _ = unsafe { mm::madvise(view.at(pages.start - self.range.start), pages.len(), mm::Advice::LinuxRemove) };
        }
    }

    /// Few writes are to come. A page that both views have touched counts twice in the process's resident size.
    pub fn settle(&mut self) {
        if let Some(view) = &self.writable {
            // SAFETY: the view is shared, so its pages keep their contents, and come back at the next write.
            _ = unsafe { mm::madvise(view.at(0), view.0.len(), mm::Advice::LinuxDontNeed) };
        }
    }

    /// Before a fork. It leaves the present pages as they are for good, and the next write moves to a copy of them.
    pub fn freeze(&mut self) {
        self.writable = None;
        self.file = None;
    }

    fn view(&mut self, in_use: &dyn Fn() -> Vec<Range<usize>>) -> io::Result<&View> {
        let view = match self.writable.take() {
            Some(view) => view,
            // Debuggers and emulators understand only a file, but a sandbox or a limit may refuse one.
            None if IS_FOR_PERF.load(Relaxed) => self.move_to_anonymous(&in_use()).or_else(|_| self.move_to_file(&in_use()))?,
            None => self.move_to_file(&in_use()).or_else(|_| self.move_to_anonymous(&in_use()))?,
        };
        Ok(self.writable.insert(view))
    }

    fn move_to_file(&mut self, in_use: &[Range<usize>]) -> io::Result<View> {
        let bytes = self.range.len();
        let file = File::from(rustix::fs::memfd_create("wager-code", rustix::fs::MemfdFlags::CLOEXEC)?);
        without_file_size_signal(|| file.set_len(bytes as u64))?;
        // SAFETY: the system chooses the address, so nothing is replaced.
        let view = View::new(unsafe { mm::mmap(ptr::null_mut(), bytes, READ_WRITE, SHARED, &file, 0) }?, bytes);
        self.copy_to(&view, in_use);
        // SAFETY: the range is this value's. The new pages hold the same code, and replace the old in one step.
        unsafe { mm::mmap(self.range.start as *mut _, bytes, EXECUTABLE, SHARED | MapFlags::FIXED, &file, 0) }?;
        self.file = (NEEDS_REMAPPING.get() != Some(&false)).then_some(file);
        Ok(view)
    }

    fn move_to_anonymous(&mut self, in_use: &[Range<usize>]) -> io::Result<View> {
        let bytes = self.range.len();
        // SAFETY: the system chooses the address, so nothing is replaced.
        let code = View::new(unsafe { mm::mmap_anonymous(ptr::null_mut(), bytes, EXECUTABLE, SHARED) }?, bytes);
        // SAFETY: remapping zero bytes of a shared mapping leaves it alone, and makes a second view of it.
        let view = View::new(unsafe { mm::mremap(code.at(0), 0, bytes, MremapFlags::MAYMOVE) }?, bytes);
        // SAFETY: the view is new and unused.
        unsafe { protect(view.at(0), bytes, region::Protection::READ_WRITE) }?;
        self.copy_to(&view, in_use);
        // SAFETY: the range is this value's. The new pages hold the same code, and replace the old in one step.
        unsafe { mm::mremap_fixed(code.at(0), bytes, bytes, MremapFlags::MAYMOVE, self.range.start as *mut _) }?;
        mem::forget(code);
        Ok(view)
    }

    /// On Arm the kernel flushes a page when it is first mapped as code, which for the copy is after this.
    fn copy_to(&self, view: &View, in_use: &[Range<usize>]) {
        for bytes in in_use {
            assert!(self.range.start <= bytes.start && bytes.end <= self.range.start + view.0.len());
            // SAFETY: the bytes are mapped, and the view is another mapping of the same length.
            unsafe { view.at(bytes.start - self.range.start).copy_from(bytes.start as *const _, bytes.len()) };
        }
    }
}

impl Drop for CodePages {
    fn drop(&mut self) {
        // SAFETY: the range is this value's own. If this fails, the pages stay until others replace them.
        _ = unsafe { pages::decommit(self.range.clone()) };
    }
}

/// # Safety
/// The pages are the caller's, and nothing relies on a right that they lose.
unsafe fn protect(start: *mut c_void, bytes: usize, rights: region::Protection) -> io::Result<()> {
    // SAFETY: only these pages change, and nothing relies on their old rights.
    unsafe { region::protect(start, bytes, rights) }.map_err(region::Error::into_io_error)
}
