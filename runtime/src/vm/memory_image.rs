//! The first contents of memory 0 as an in-memory file, which each instance maps copy-on-write.

use super::{ModuleBytes, StoredImage};
use crate::sys::memory::{GRANULE, anonymous_file};
use crate::sys::{read_exact_at, without_file_size_signal};
use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::ops::Range;
use wager_compiler::module::{ElementMode, MemoryIndex, ModuleInfo};

/// With less data than this, copying it is cheaper than the page faults of a mapping.
const MIN_DATA_BYTES: usize = 128 << 10;

/// Gaps between segments up to this size are written as zeros, which costs less than a seek.
const ZEROS: [u8; 4096] = [0; 4096];

#[derive(Debug)]
pub(crate) struct MemoryImage {
    file: File,
    range: Range<usize>,
    /// Where the last segment ends.
    data_end: usize,
}

impl MemoryImage {
    /// An image that stands for all active segments of memory 0, if it is worthwhile and nothing can tell the difference.
    pub(super) fn new(info: &ModuleInfo, bytes: &ModuleBytes) -> Option<Self> {
        let segments = placements(info)?;
        if segments.iter().map(|(_, contents)| contents.len()).sum::<usize>() < MIN_DATA_BYTES {
            return None;
        }
        let (first, (last, last_contents)) = (segments.first()?.0, segments.last()?);
        let range = first / GRANULE * GRANULE..(last + last_contents.len()).checked_next_multiple_of(GRANULE)?;
        // Without an image the segments are copied, so a lack of descriptors or a limit on file size is no error.
        let file = without_file_size_signal(|| write(&segments, &range, bytes)).ok()?;
        Some(Self { file, range, data_end: last + last_contents.len() })
    }

    /// A copy of what has been read of a stored image.
    pub(super) fn with_contents(contents: &[u8], stored: &StoredImage) -> Option<Self> {
        let mut file = anonymous_file().ok()?;
        without_file_size_signal(|| file.write_all(contents)).ok()?;
        Some(Self { file, range: stored.range.clone(), data_end: stored.data_end })
    }

    pub fn data_end(&self) -> usize {
        self.data_end
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Gives a part of a memory its first contents: those of the image if it has one, and zeros around that.
    pub fn write_over(image: Option<&Self>, memory: &mut [u8], part: Range<usize>) -> io::Result<()> {
        let covered = image.map_or(0..0, |image| image.range.clone());
        let [start, end] = [covered.start, covered.end].map(|address| address.clamp(part.start, part.end));
        memory[part.start..start].fill(0);
        memory[end..part.end].fill(0);
        let Some(image) = image.filter(|_| start < end) else { return Ok(()) };
        read_exact_at(&image.file, &mut memory[start..end], (start - covered.start) as u64)
    }

    /// The addresses in the memory that the file covers.
    pub fn range(&self) -> &Range<usize> {
        &self.range
    }
}

/// The address and contents of each active segment of memory 0, if they are constant, in bounds and ascending.
fn placements(info: &ModuleInfo) -> Option<Vec<(usize, &Range<u32>)>> {
    let memory = MemoryIndex::from_u32(0);
    // If an element segment traps, functions that reached an imported table must find the memory still empty.
    let functions_leave_early = info.elements.values().any(
        |segment| matches!(segment.mode, ElementMode::Active { table, .. } if table.as_u32() < info.imported.tables),
    );
    if info.imported.memories > 0 || functions_leave_early {
        return None;
    }
    let size = usize::try_from(info.memories.get(memory)?.initial.checked_mul(info.page_bytes(memory))?).ok()?;
    let mut placements = Vec::new();
    let mut end = 0;
    for segment in info.data.values() {
        let Some((_, offset)) = segment.destination.as_ref().filter(|(target, _)| *target == memory) else { continue };
        let address = usize::try_from(offset.literal()?).ok().filter(|&address| address >= end)?;
        end = address.checked_add(segment.contents.len()).filter(|&end| end <= size)?;
        placements.push((address, &segment.contents));
    }
    Some(placements)
}

fn write(segments: &[(usize, &Range<u32>)], range: &Range<usize>, bytes: &ModuleBytes) -> io::Result<File> {
    let file = anonymous_file()?;
    file.set_len(range.len() as u64)?;
    let mut out = BufWriter::with_capacity(GRANULE, file);
    let mut end = range.start;
    for &(address, contents) in segments {
        match ZEROS.get(..address - end) {
            Some(gap) => out.write_all(gap)?,
            None => _ = out.seek(SeekFrom::Start((address - range.start) as u64))?,
        }
        bytes.copy_to(contents, &mut out)?;
        end = address + contents.len();
    }
    Ok(out.into_inner()?)
}
