//! The first contents of a memory as a file that outlasts the process, which spares a later run the data section.
//!
//! ```text
//! | the image, in whole granules | its name | its address | where its data ends | its checksum | the trailer's |
//! ```
//!
//! It is copied and not mapped, and the copy is what is checked. So nothing that happens to the file reaches a guest.

use super::lock;
use crate::sys;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use twox_hash::XxHash3_64;
use wager_compiler::module::RunInParallel;

type Name = [u8; blake3::OUT_LEN];

const TRAILER_BYTES: usize = size_of::<Name>() + 4 * size_of::<u64>();

/// What has a checksum of its own. It stays in the processor's cache between being read and being hashed.
const PIECE_BYTES: usize = 64 << 10;
/// What a thread takes at a time: the pieces of one huge page.
const SHARE_BYTES: usize = sys::memory::HUGE_PAGE_BYTES;

#[derive(Debug)]
pub(crate) struct StoredImage {
    file: File,
    /// The addresses that it covers.
    pub range: Range<usize>,
    /// Where the last segment ends.
    pub data_end: usize,
    /// The sum of its pieces' checksums, so that any thread can take any piece.
    checksum: u64,
    has_shown_damage: AtomicBool,
}

fn checksum_of(piece: &[u8], offset: usize) -> u64 {
    XxHash3_64::oneshot_with_seed(offset as u64, piece)
}

/// Its own checksum also covers the image's length.
fn trailer(name: &Name, range: &Range<usize>, data_end: usize, checksum: u64) -> Vec<u8> {
    let fields = [range.start as u64, data_end as u64, checksum].map(u64::to_le_bytes);
    let checked = [name, fields.as_flattened()].concat();
    [&checked[..], &checksum_of(&checked, range.len()).to_le_bytes()].concat()
}

impl StoredImage {
    /// Checks only the trailer.
    pub fn open(file: File, name: &Name) -> Option<Self> {
        let len = usize::try_from(file.metadata().ok()?.len()).ok()?.checked_sub(TRAILER_BYTES)?;
        let found = sys::read_at(&file, len as u64, TRAILER_BYTES).ok()?;
        let [start, data_end, checksum] =
            found.strip_prefix(name)?.as_chunks().0.first_chunk()?.map(u64::from_le_bytes);
        let (range, data_end) = (start as usize..(start as usize).checked_add(len)?, data_end as usize);
        let is_intact = found == trailer(name, &range, data_end, checksum);
        is_intact.then(|| Self { file, range, data_end, checksum, has_shown_damage: false.into() })
    }

    /// `contents` are those of `range`, from their start.
    pub fn write(file: &File, name: &Name, contents: &File, range: &Range<usize>, data_end: usize) -> io::Result<()> {
        let (mut buffer, mut checksum) = (vec![0; PIECE_BYTES], 0u64);
        for offset in (0..range.len()).step_by(PIECE_BYTES) {
            let piece = &mut buffer[..PIECE_BYTES.min(range.len() - offset)];
            sys::read_exact_at(contents, piece, offset as u64)?;
            sys::write_at(file, piece, offset as u64)?;
            checksum = checksum.wrapping_add(checksum_of(piece, offset));
        }
        sys::write_at(file, &trailer(name, range, data_end, checksum), range.len() as u64)
    }

    /// Says whether the bytes, which are as many as the image has, now hold it.
    pub fn read_into(&self, bytes: &mut [u8], workers: RunInParallel) -> bool {
        let threads = bytes.len() / SHARE_BYTES;
        let to_boundary = bytes.as_ptr().addr().wrapping_neg() % SHARE_BYTES / PIECE_BYTES * PIECE_BYTES;
        let (first, rest) = bytes.split_at_mut(to_boundary.min(bytes.len()));
        let offsets = (first.len()..).step_by(SHARE_BYTES);
        let shares = Mutex::new([(first, 0)].into_iter().chain(rest.chunks_mut(SHARE_BYTES).zip(offsets)));
        let sum = AtomicU64::new(0);
        workers("wager-reader", threads, &|| {
            let mine = std::iter::from_fn(|| lock(&shares).next());
            for (piece, offset) in
                mine.flat_map(|(share, at)| share.chunks_mut(PIECE_BYTES).zip((at..).step_by(PIECE_BYTES)))
            {
                // What could not be read fails its checksum.
                _ = sys::read_exact_at(&self.file, piece, offset as u64);
                sum.fetch_add(checksum_of(piece, offset), Relaxed);
            }
        });
        let is_intact = sum.into_inner() == self.checksum;
        self.has_shown_damage.fetch_or(!is_intact, Relaxed);
        is_intact
    }

    pub fn has_shown_damage(&self) -> bool {
        self.has_shown_damage.load(Relaxed)
    }
}
