//! What the C library and the kernel tell of this process: its pages, and the object that holds this code.
//!
//! The counts of pages are only hints: one that was swapped out looks untouched.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::{mem, slice};

/// The bytes of these pages that were written, if the system tells. One that was only read is shared with others.
pub(in crate::sys) fn written_bytes(addresses: Range<usize>) -> Option<usize> {
    const EXCLUSIVELY_MAPPED: u64 = 1 << 56;
    let page = region::page::size();
    let mut entries = vec![[0; 8]; addresses.len() / page];
    let position = (addresses.start / page * 8) as u64;
    File::open("/proc/self/pagemap").ok()?.read_exact_at(entries.as_flattened_mut(), position).ok()?;
    Some(entries.into_iter().filter(|&entry| u64::from_ne_bytes(entry) & EXCLUSIVELY_MAPPED != 0).count() * page)
}

/// All of these pages that have contents of their own, in memory or in swap, and so are neither a file's nor untouched.
/// Nothing if they are more than `most_bytes`, or if the system cannot tell, as before Linux 6.7 or under an emulator.
pub(crate) fn private_pages(addresses: Range<usize>, most_bytes: usize) -> Option<Vec<Range<usize>>> {
    const PAGEMAP_SCAN: u32 = 0xc060_6610;
    const FILE: u64 = 1 << 2;
    const PRESENT: u64 = 1 << 3;
    const SWAPPED: u64 = 1 << 4;
    const ZERO_PAGE: u64 = 1 << 5;

    /// The kernel's `pm_scan_arg`.
    #[repr(C)]
    #[derive(Default)]
    struct Scan {
        size: u64,
        flags: u64,
        start: u64,
        end: u64,
        walk_end: u64,
        vec: u64,
        vec_len: u64,
        max_pages: u64,
        category_inverted: u64,
        category_mask: u64,
        category_anyof_mask: u64,
        return_mask: u64,
    }

    let most_pages = most_bytes / region::page::size();
    // Each is a start, an end and categories.
    let mut runs = vec![[0u64; 3]; most_pages];
    let mut scan = Scan {
        size: size_of::<Scan>() as u64,
        start: addresses.start as u64,
        end: addresses.end as u64,
        vec: runs.as_mut_ptr() as u64,
        vec_len: runs.len() as u64,
        max_pages: most_pages as u64,
        category_inverted: FILE | ZERO_PAGE,
        category_mask: FILE | ZERO_PAGE,
        category_anyof_mask: PRESENT | SWAPPED,
        return_mask: PRESENT,
        ..Scan::default()
    };
    // One that was kept open would still be the parent's after a fork.
    let file = File::open("/proc/self/pagemap").ok()?;
    // SAFETY: the call writes only `scan` and at most `vec_len` runs. Without flags it changes no page.
    let count = usize::try_from(unsafe { libc::ioctl(file.as_raw_fd(), PAGEMAP_SCAN as _, &raw mut scan) }).ok()?;
    let runs = runs.get(..count)?.iter().map(|&[start, end, _]| start as usize..end as usize);
    let is_whole = scan.walk_end == scan.end && runs.clone().map(|run| run.len()).sum::<usize>() < most_bytes;
    is_whole.then(|| runs.collect())
}

/// All that the process has mapped.
pub(in crate::sys) fn mapped_bytes() -> Option<usize> {
    Some(std::fs::read_to_string("/proc/self/statm").ok()?.split(' ').next()?.parse::<usize>().ok()? * region::page::size())
}

/// The page faults of the whole process so far.
pub(in crate::sys) fn page_faults() -> u64 {
    // SAFETY: an `rusage` is integers, so zeros are a valid one.
    let mut usage: libc::rusage = unsafe { mem::zeroed() };
    // SAFETY: the call writes only `usage`.
    unsafe { libc::getrusage(libc::RUSAGE_SELF, &mut usage) };
    usage.ru_minflt as u64
}

/// The read-only parts of the executable or library that holds this code.
#[derive(Default)]
pub(super) struct OwnObject {
    /// Its machine code and constants.
    pub segments: Vec<&'static [u8]>,
    /// Its ELF notes, each run with its alignment.
    pub notes: Vec<(&'static [u8], usize)>,
}

impl OwnObject {
    /// It is empty if the loader does not know the object.
    pub fn find() -> Self {
        let mut found = Self::default();
        // SAFETY: the loader calls `visit` only during this call, with its own description and this pointer.
        unsafe { libc::dl_iterate_phdr(Some(Self::visit), (&raw mut found).cast()) };
        found
    }

    /// # Safety
    /// - `object` is the loader's description of a loaded object.
    /// - `found` points to an `OwnObject` that nothing else uses.
    unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
        // SAFETY: the loader's description is valid for this call.
        let object = unsafe { &*object };
        // SAFETY: it has this many headers.
        let headers = unsafe { slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
        let read_only = |kind| {
            let is_read_only = |flags| flags & (libc::PF_R | libc::PF_W) == libc::PF_R;
            headers.iter().filter(move |header| header.p_type == kind && is_read_only(header.p_flags))
        };
        let addresses = |header: &libc::Elf64_Phdr| {
            let start = object.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
            start..start.saturating_add(header.p_memsz as usize)
        };
        let is_loaded = |part: &Range<usize>| {
            read_only(libc::PT_LOAD).map(addresses).any(|whole| whole.start <= part.start && part.end <= whole.end)
        };
        let here = Self::find as *const () as usize;
        if !is_loaded(&(here..here + 1)) {
            return 0;
        }
        let bytes = |header| {
            let part = Some(addresses(header)).filter(is_loaded)?;
            // SAFETY: the part lies in a read-only segment of the running object, which stays mapped while its code does.
            Some(unsafe { slice::from_raw_parts(part.start as *const u8, part.len()) })
        };
        let segments = read_only(libc::PT_LOAD).filter_map(bytes).collect();
        let notes = read_only(libc::PT_NOTE).filter_map(|header| Some((bytes(header)?, header.p_align as usize)));
        // SAFETY: `found` points to an `OwnObject`, and this is its only use.
        unsafe { *found.cast() = Self { segments, notes: notes.collect() } };
        1
    }
}
