//! A private copy of a module's bytes, without the parts that loading does not need.
//!
//! Large modules are mostly debug information and data. When one comes from a file, large custom sections and large
//! active data segments are left as holes of zeros, so every offset stays what it is in the file. The file is never
//! mapped and no byte is read twice: what was validated is what runs, whatever happens to the file.
//!
//! The code and the data section are holes at first too, since the cache may make it needless to read them.

use super::lock;
use crate::sys::memory::SparseBuffer;
use crate::sys::{self, FileIdentity, FileReader};
use anyhow::Result;
use std::borrow::Cow;
use std::fs::{File, Metadata};
use std::io::{self, Read, Take, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;
use wager_compiler::module::{BRANCH_HINT_SECTION, DecodeError, FEATURES, MAX_MODULE_BYTES, RunInParallel};
use wasmparser::{BinaryReader, Data, DataKind, Parser};

/// Files smaller than this are read whole.
const SPARSE_FILE_BYTES: u64 = 256 << 10;
/// The least that one read fetches, and the least that is worth skipping.
const CHUNK_BYTES: usize = 32 << 10;
/// What one of several threads reads at a time. With less, two would often wait for the same huge page.
const SHARED_READ_BYTES: usize = 4 << 20;
/// If data segments are smaller than this on average, walking them costs more than reading them all.
const SMALL_SEGMENT_BYTES: usize = 512;
/// Covers the header of a section, and that of a data segment with any usual offset expression.
const HEADER_BYTES: usize = 64;

const PREAMBLE_BYTES: usize = 8;
const CUSTOM_SECTION: u8 = 0;
const CODE_SECTION: u8 = 10;
const DATA_SECTION: u8 = 11;

#[derive(Debug)]
pub(crate) enum ModuleBytes {
    Whole(Vec<u8>),
    Sparse(SparseFile),
}

/// A regular file that holds a module, or all those of a component.
#[derive(Debug)]
pub(crate) struct ModuleFile {
    file: File,
    len: u64,
    modified: Option<SystemTime>,
    /// Taken before any of the contents were read.
    identity: Option<FileIdentity>,
    cursor: Mutex<()>,
}

impl ModuleFile {
    pub fn new(file: File, metadata: &Metadata) -> Arc<Self> {
        let identity = FileIdentity::of(&file);
        Arc::new(Self {
            file,
            len: metadata.len(),
            modified: metadata.modified().ok(),
            identity,
            cursor: Mutex::default(),
        })
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn with_cursor_at<R>(
        &self,
        offset: u64,
        read: impl FnOnce(Take<FileReader<'_>>) -> io::Result<R>,
    ) -> io::Result<R> {
        let _alone = lock(&self.cursor);
        read(sys::reader_at(&self.file, offset)?.take(self.len() - offset))
    }
}

#[derive(Debug)]
pub(crate) struct SparseFile {
    buffer: SparseBuffer,
    file: Arc<ModuleFile>,
    /// Where in the file the module is. All other offsets count from there.
    start: u64,
    /// The contents of the code section, until they are read.
    unread_code: Option<Range<usize>>,
    /// Likewise for the data section.
    unread_data: Option<Range<usize>>,
    /// Ascending. Each is the end of a section or of a data segment.
    holes: Vec<Range<usize>>,
    /// What has been freed after it was used.
    released: Vec<Range<usize>>,
    /// What is being gone through. All else has been read or is a hole.
    ahead: Range<usize>,
}

impl ModuleBytes {
    /// Reads a file, which need not be a binary module nor a regular file.
    pub fn read(mut file: File) -> Result<Self> {
        let metadata = file.metadata()?;
        if metadata.len() > MAX_MODULE_BYTES {
            return Err(DecodeError::TooLarge(metadata.len()).into());
        }
        let mut header = [0; PREAMBLE_BYTES];
        let is_large = metadata.is_file() && metadata.len() >= SPARSE_FILE_BYTES;
        if is_large && sys::read_exact_at(&file, &mut header, 0).is_ok() && Parser::is_core_wasm(&header) {
            return Ok(Self::read_part(&ModuleFile::new(file, &metadata), 0..metadata.len())?);
        }
        let mut bytes = Vec::with_capacity(metadata.len() as usize);
        (&mut file).take(header.len() as u64).read_to_end(&mut bytes)?;
        // What is neither text nor a module may be an endless device, and its start is enough to refuse it.
        if bytes.first() != Some(&0) || Parser::is_core_wasm(&bytes) || Parser::is_component(&bytes) {
            file.take(MAX_MODULE_BYTES).read_to_end(&mut bytes)?;
        }
        Ok(Self::Whole(bytes))
    }

    /// Reads the module that is this part of the file.
    pub fn read_part(file: &Arc<ModuleFile>, part: Range<u64>) -> io::Result<Self> {
        let len = part.end - part.start;
        if len < SPARSE_FILE_BYTES {
            return sys::read_at(&file.file, part.start, len as usize).map(Self::Whole);
        }
        let mut sparse = SparseFile {
            buffer: SparseBuffer::new(len as usize)?,
            file: file.clone(),
            start: part.start,
            unread_code: None,
            unread_data: None,
            holes: Vec::new(),
            released: Vec::new(),
            ahead: 0..len as usize,
        };
        sparse.read_sections()?;
        Ok(Self::Sparse(sparse))
    }

    /// All the bytes, with zeros in the holes.
    pub fn all(&self) -> &[u8] {
        match self {
            Self::Whole(bytes) => bytes,
            Self::Sparse(sparse) => &sparse.buffer,
        }
    }

    /// The contents of a section or a segment, unless they have a hole.
    pub fn present(&self, range: &Range<u32>) -> Option<&[u8]> {
        let has_hole = matches!(self, Self::Sparse(sparse) if sparse.hole_in(range).is_some());
        (!has_hole).then(|| &self.all()[widen(range)])
    }

    /// Writes out the contents of a section or a segment, from the file if they have a hole.
    pub fn copy_to(&self, range: &Range<u32>, out: &mut impl Write) -> io::Result<()> {
        let Self::Sparse(sparse) = self else { return out.write_all(&self.all()[widen(range)]) };
        let Some(hole) = sparse.hole_in(range) else { return out.write_all(&sparse.buffer[widen(range)]) };
        let hole = &sparse.holes[hole];
        out.write_all(&sparse.buffer[range.start as usize..hole.start])?;
        let copy = |file: Take<FileReader<'_>>| io::copy(&mut file.take(hole.len() as u64), out);
        let copied = sparse.file.with_cursor_at(sparse.start + hole.start as u64, copy)?;
        sparse.ensure_unchanged(copied == hole.len() as u64)
    }

    /// All the bytes, from the file where they are missing.
    pub(super) fn whole(&self) -> io::Result<Cow<'_, [u8]>> {
        let Self::Sparse(sparse) = self else { return Ok(self.all().into()) };
        let mut bytes = sparse.buffer.to_vec();
        let mut missing = sparse.holes.iter().chain(&sparse.released);
        let read = missing.try_for_each(|it| {
            sys::read_exact_at(&sparse.file.file, &mut bytes[it.clone()], sparse.start + it.start as u64)
        });
        sparse.ensure_unchanged(!read.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::UnexpectedEof))?;
        read.map(|()| bytes.into())
    }

    fn sparse(&self) -> Option<&SparseFile> {
        if let Self::Sparse(sparse) = self { Some(sparse) } else { None }
    }

    pub fn identity(&self) -> Option<FileIdentity> {
        let sparse = self.sparse()?;
        Some(sparse.file.identity?.at(sparse.start))
    }

    pub fn unread_code(&self) -> Option<Range<usize>> {
        self.sparse()?.unread_code.clone()
    }

    pub fn read_code(&mut self, workers: RunInParallel) -> io::Result<()> {
        let Self::Sparse(sparse) = self else { return Ok(()) };
        let hole = sparse.unread_code.take().and_then(|code| sparse.hole_in(&(code.start as u32..code.end as u32)));
        let Some(hole) = hole.map(|index| sparse.holes.remove(index)) else { return Ok(()) };
        if hole.len() < 2 * SHARED_READ_BYTES { sparse.read(hole) } else { sparse.read_in_parallel(hole, workers) }
    }

    /// Whether the data section is large, and has yet to be read.
    pub fn has_unread_data(&self) -> bool {
        let is_hole = |data: &Range<usize>| self.present(&(data.start as u32..data.end as u32)).is_none();
        self.sparse().and_then(|sparse| sparse.unread_data.as_ref()).is_some_and(is_hole)
    }

    /// Reads the data section, but for the contents of large active segments.
    pub fn read_data(&mut self) -> io::Result<()> {
        let Self::Sparse(sparse) = self else { return Ok(()) };
        let Some(data) = sparse.unread_data.take() else { return Ok(()) };
        let Some(hole) = sparse.hole_in(&(data.start as u32..data.end as u32)) else { return Ok(()) };
        let later_holes = sparse.holes.split_off(hole + 1);
        sparse.ahead = sparse.holes.remove(hole);
        sparse.skim_data_section(data)?;
        sparse.read_to(sparse.ahead.end)?;
        sparse.holes.extend(later_holes);
        Ok(())
    }

    /// What the file holds now, which may be anything.
    pub(super) fn read_again(&self, range: &Range<u32>) -> Option<Vec<u8>> {
        let sparse = self.sparse()?;
        sys::read_at(&sparse.file.file, sparse.start + u64::from(range.start), range.len()).ok()
    }

    /// Reads what is missing of a section or a data segment.
    pub fn fill(&mut self, range: &Range<u32>) -> io::Result<()> {
        if let Self::Sparse(sparse) = self
            && let Some(hole) = sparse.hole_in(range)
        {
            let hole = sparse.holes.remove(hole);
            sparse.read(hole)?;
        }
        Ok(())
    }

    /// Frees bytes that will not be looked at again.
    pub fn release(&mut self, range: &Range<u32>) {
        if let Self::Sparse(sparse) = self {
            sparse.buffer.release(widen(range));
            sparse.released.push(widen(range));
        }
    }
}

impl SparseFile {
    fn read(&mut self, range: Range<usize>) -> io::Result<()> {
        let offset = self.start + range.start as u64;
        sys::read_exact_at(&self.file.file, self.buffer.range_to_fill(range), offset)
    }

    fn read_in_parallel(&mut self, range: Range<usize>, workers: RunInParallel) -> io::Result<()> {
        let (file, outcome) = (&self.file.file, Mutex::new(Ok(())));
        let offsets = (self.start + range.start as u64..).step_by(SHARED_READ_BYTES);
        let threads = range.len() / SHARED_READ_BYTES;
        let pieces = Mutex::new(self.buffer.range_to_share(range).chunks_mut(SHARED_READ_BYTES).zip(offsets));
        workers("wager-reader", threads, &|| {
            let mut mine = std::iter::from_fn(|| lock(&pieces).next());
            if let Err(error) = mine.try_for_each(|(piece, offset)| sys::read_exact_at(file, piece, offset)) {
                *lock(&outcome) = Err(error);
            }
        });
        outcome.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    fn ensure_unchanged(&self, looks_the_same: bool) -> io::Result<()> {
        if !looks_the_same || self.file.file.metadata()?.modified().ok() != self.file.modified {
            return Err(io::Error::other("the file changed after it was opened"));
        }
        Ok(())
    }

    fn hole_in(&self, range: &Range<u32>) -> Option<usize> {
        let found = self.holes.binary_search_by_key(&(range.end as usize), |hole| hole.end).ok();
        found.filter(|&hole| self.holes[hole].start >= range.start as usize)
    }

    /// At anything malformed this reads the rest, and leaves the complaint to the decoder.
    fn read_sections(&mut self) -> io::Result<()> {
        let mut next = PREAMBLE_BYTES;
        while next < self.buffer.len() {
            self.read_to(next + HEADER_BYTES)?;
            let mut reader = self.reader(next..self.buffer.len());
            let (Ok(id), Ok(contents)) = (reader.read_u8(), reader.read_reader()) else { break };
            let contents = contents.range().start as usize..contents.range().end as usize;
            next = contents.end;
            match id {
                CUSTOM_SECTION => self.skim_custom_section(contents),
                CODE_SECTION if self.unread_code.is_none() => {
                    self.skip_to(contents.end);
                    self.unread_code = Some(contents);
                }
                DATA_SECTION if self.unread_data.is_none() => {
                    self.skip_to(contents.end);
                    self.unread_data = Some(contents);
                }
                _ => {}
            }
        }
        self.read_to(self.buffer.len())
    }

    fn skim_custom_section(&mut self, contents: Range<usize>) {
        let name = self.reader(contents.start..contents.end.min(self.ahead.start)).read_string();
        if name.is_ok_and(|name| name != BRANCH_HINT_SECTION) {
            self.skip_to(contents.end);
        }
    }

    fn skim_data_section(&mut self, contents: Range<usize>) -> io::Result<()> {
        let mut reader = self.reader(contents.clone());
        let count = reader.read_var_u32().unwrap_or(0);
        let mut next = reader.original_position() as usize;
        if count as usize > contents.len() / SMALL_SEGMENT_BYTES {
            return Ok(());
        }
        for _ in 0..count {
            self.read_to(next + HEADER_BYTES)?;
            let Ok(segment) = self.reader(next..contents.end).read::<Data<'_>>() else { break };
            next = segment.range.end as usize;
            if next - segment.data.len() > self.ahead.start {
                break; // The header reaches into what has not been read.
            }
            if matches!(segment.kind, DataKind::Active { .. }) {
                self.skip_to(next);
            }
        }
        Ok(())
    }

    fn reader(&self, range: Range<usize>) -> BinaryReader<'_> {
        BinaryReader::new_features(&self.buffer[range.clone()], range.start as u64, FEATURES)
    }

    fn read_to(&mut self, end: usize) -> io::Result<()> {
        if end > self.ahead.start {
            let range = self.ahead.start..end.max(self.ahead.start + CHUNK_BYTES).min(self.ahead.end);
            self.read(range.clone())?;
            self.ahead.start = range.end;
        }
        Ok(())
    }

    fn skip_to(&mut self, end: usize) {
        if end >= self.ahead.start + CHUNK_BYTES {
            self.holes.push(self.ahead.start..end);
            self.ahead.start = end;
        }
    }
}

pub(super) fn widen(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}
