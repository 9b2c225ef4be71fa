//! Which pages have been touched. The answers are only hints: a page that was swapped out looks untouched.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

pub(crate) const PAGE_BYTES: usize = 4096;

/// The bytes of these pages that were read or written.
pub(super) fn resident_bytes(addresses: Range<usize>) -> usize {
    let mut states = [0u8; 512];
    let mut pages = 0;
    for start in addresses.clone().step_by(states.len() * PAGE_BYTES) {
        let count = ((addresses.end - start) / PAGE_BYTES).min(states.len());
        // SAFETY: the call writes one byte for each page, and does not touch the pages.
        if unsafe { libc::mincore(start as *mut _, count * PAGE_BYTES, states.as_mut_ptr()) } == 0 {
            pages += states[..count].iter().filter(|&&state| state & 1 == 1).count();
        }
    }
    pages * PAGE_BYTES
}

/// The bytes of these pages that were written, if the system tells. One that was only read is shared with others.
pub(super) fn written_bytes(addresses: Range<usize>) -> Option<usize> {
    const EXCLUSIVELY_MAPPED: u64 = 1 << 56;
    let mut entries = vec![[0; 8]; addresses.len() / PAGE_BYTES];
    let position = (addresses.start / PAGE_BYTES * 8) as u64;
    File::open("/proc/self/pagemap").ok()?.read_exact_at(entries.as_flattened_mut(), position).ok()?;
    Some(entries.into_iter().filter(|&entry| u64::from_ne_bytes(entry) & EXCLUSIVELY_MAPPED != 0).count() * PAGE_BYTES)
}

/// The page faults of the whole process so far.
pub(super) fn page_faults() -> u64 {
    // SAFETY: zeros are a valid `rusage`, and the call writes nothing else.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage.ru_minflt as u64
    }
}

/// Whether at most a page of bytes are all zero. Reading a page that was never written does not make it take memory.
pub(crate) fn is_zero(bytes: &[u8]) -> bool {
    static ZEROS: [u8; PAGE_BYTES] = [0; PAGE_BYTES];
    *bytes == ZEROS[..bytes.len()]
}
