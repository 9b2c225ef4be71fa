//! The file of an entry, or the code of a serialized module: a header, which points to an index, which points to records.
//!
//! Each pointer carries the checksum of its target. A save appends its records and a new index, and only then writes
//! the header. So readers need no lock, a save that is cut short changes nothing, and one that is reordered by a crash
//! of the system fails its checksums.

use super::index::{Index, Part, Span, Summary};
use super::key::Key;
use crate::exec::encode;
use crate::sys;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

/// Room for a key and an encoded span.
const HEADER_BYTES: usize = 64;
/// How much is gathered for one write.
const BUFFER_BYTES: usize = 256 << 10;
/// Profiles are small and a run needs most of its neighbours', so they are read in aligned pieces of this size.
const PIECE_BYTES: u64 = 32 << 10;
/// How much is read at once of records that are asked for in their order, and how much may lie between two of those.
const WINDOW_BYTES: u64 = 64 << 10;
const MAX_GAP_BYTES: u64 = 16 << 10;

/// Where an archive is. Its offsets count from its own start.
pub(super) enum Medium {
    File { file: File, start: u64 },
    Memory(Vec<u8>),
}

pub(super) struct Archive {
    medium: Medium,
    header: Vec<u8>,
    pub len: u64,
    pub index: Index,
    pieces: Box<[OnceLock<Option<Vec<u8>>>]>,
    window: Mutex<Window>,
    has_shown_damage: AtomicBool,
}

/// What was last read of a file's threaded code.
#[derive(Default)]
struct Window {
    start: u64,
    bytes: Vec<u8>,
}

impl Window {
    /// The archive starts at `origin` in the file, and has `len` bytes.
    fn move_to(&mut self, span: Span, file: &File, origin: u64, len: u64) -> Option<&[u8]> {
        let end = self.start + self.bytes.len() as u64;
        if span.offset < self.start || span.offset + span.len > end {
            let is_next = (self.start..end + MAX_GAP_BYTES).contains(&span.offset);
            let wanted = if is_next { WINDOW_BYTES.min(len.checked_sub(span.offset)?) } else { span.len };
            self.start = span.offset;
            self.bytes.resize(wanted as usize, 0);
            sys::read_exact_at(file, &mut self.bytes, origin + span.offset).inspect_err(|_| self.bytes.clear()).ok()?;
        }
        self.bytes.get((span.offset - self.start) as usize..)?.get(..span.len as usize)
    }
}

impl Medium {
    pub fn len(&self) -> Option<u64> {
        match self {
            Self::File { file, start } => file.metadata().ok()?.len().checked_sub(*start),
            Self::Memory(bytes) => Some(bytes.len() as u64),
        }
    }

    /// That of an archive within this one's bytes.
    #[cfg(feature = "component-model")]
    pub fn part(&self, offset: u64, len: u64) -> Option<Self> {
        match self {
            Self::File { file, start } => Some(Self::File { file: file.try_clone().ok()?, start: start + offset }),
            Self::Memory(_) => Some(Self::Memory(self.read(offset, len.try_into().ok()?)?.into_owned())),
        }
    }

    pub fn read(&self, offset: u64, len: usize) -> Option<Cow<'_, [u8]>> {
        match self {
            Self::File { file, start } => sys::read_at(file, start + offset, len).ok().map(Cow::Owned),
            Self::Memory(bytes) => bytes.get(usize::try_from(offset).ok()?..)?.get(..len).map(Cow::Borrowed),
        }
    }

    /// `len` is the medium's. It may have been cut short, and no checksum covers the span in a header.
    fn read_checked(&self, span: Span, len: u64) -> Option<Cow<'_, [u8]>> {
        span.offset.checked_add(span.len).filter(|&end| end <= len)?;
        self.read(span.offset, span.len.try_into().ok()?).filter(|bytes| span.holds(bytes))
    }
}

impl Archive {
    pub fn open(medium: Medium, key: Key) -> Option<Self> {
        let header = medium.read(0, HEADER_BYTES)?.into_owned();
        let span = postcard::from_bytes(header.strip_prefix(key.0.as_bytes())?).ok()?;
        let len = medium.len()?;
        let index = Index::decode(medium.read_checked(span, len)?.into_owned())?;
        let pieces = (0..len.div_ceil(PIECE_BYTES)).map(|_| OnceLock::new()).collect();
        Some(Self { medium, header, len, index, pieces, window: Mutex::default(), has_shown_damage: false.into() })
    }

    /// Whether `file` has the index that this was opened with, and nothing beyond it.
    pub fn is_still_in(&self, file: &File) -> bool {
        let has_same_length = file.metadata().is_ok_and(|metadata| metadata.len() == self.len);
        has_same_length && sys::read_at(file, 0, HEADER_BYTES).is_ok_and(|header| header == self.header)
    }

    pub fn read(&self, part: Part) -> Option<Cow<'_, [u8]>> {
        let span = self.index.span(part)?;
        let nearby = matches!(part, Part::Profile(_)).then(|| self.read_in_piece(span)).flatten();
        let bytes = nearby.map(Cow::Borrowed).or_else(|| self.medium.read_checked(span, self.len));
        if bytes.is_none() {
            self.has_shown_damage.store(true, Relaxed);
        }
        bytes
    }

    /// As [`Self::read`], for records that a run mostly needs in the order in which they were written.
    pub fn read_in_order<R>(&self, part: Part, decode: impl FnOnce(&[u8]) -> Option<R>) -> Option<R> {
        let span = self.index.span(part)?;
        if let Medium::File { file, start } = &self.medium
            && span.len <= WINDOW_BYTES
            && let Ok(mut window) = self.window.try_lock()
            && let Some(bytes) = window.move_to(span, file, *start, self.len).filter(|bytes| span.holds(bytes))
        {
            return decode(bytes);
        }
        decode(&self.read(part)?)
    }

    fn read_in_piece(&self, span: Span) -> Option<&[u8]> {
        let start = span.offset / PIECE_BYTES * PIECE_BYTES;
        let piece = self.pieces.get(usize::try_from(span.offset / PIECE_BYTES).ok()?)?;
        let piece = piece
            .get_or_init(|| self.medium.read(start, PIECE_BYTES.min(self.len - start) as usize).map(Cow::into_owned));
        piece
            .as_ref()?
            .get((span.offset - start) as usize..)?
            .get(..span.len as usize)
            .filter(|bytes| span.holds(bytes))
    }

    pub fn has_shown_damage(&self) -> bool {
        self.has_shown_damage.load(Relaxed)
    }
}

fn header(key: Key, index: Span) -> Vec<u8> {
    let mut header = [key.0.as_bytes(), &encode(&index)[..]].concat();
    header.resize(HEADER_BYTES, 0);
    header
}

/// Writes a whole archive at the end of `out`.
pub(super) fn append(out: &mut Vec<u8>, key: Key, summary: &Summary, records: &BTreeMap<Part, Vec<u8>>) {
    let mut offset = HEADER_BYTES as u64;
    let place = |(&part, bytes): (&Part, &Vec<u8>)| {
        let span = Span::of(offset, bytes);
        offset += span.len;
        (part, span)
    };
    let index = Index::encode(summary, records.iter().map(place));
    out.reserve_exact(offset as usize + index.len());
    out.extend(header(key, Span::of(offset, &index)));
    records.values().chain([&index]).for_each(|bytes| out.extend_from_slice(bytes));
}

/// Adds to a file that no one else is writing.
pub(super) struct Writer<'a> {
    file: &'a File,
    /// Where the buffer's contents belong.
    offset: u64,
    buffer: Vec<u8>,
}

impl<'a> Writer<'a> {
    pub fn new(file: &'a File, len: u64) -> Self {
        Self { file, offset: len.max(HEADER_BYTES as u64), buffer: Vec::new() }
    }

    pub fn add(&mut self, bytes: &[u8]) -> io::Result<Span> {
        if self.buffer.len() + bytes.len() > BUFFER_BYTES {
            self.flush()?;
        }
        let offset = self.offset + self.buffer.len() as u64;
        self.buffer.extend_from_slice(bytes);
        Ok(Span::of(offset, bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        sys::write_at(self.file, &self.buffer, self.offset)?;
        self.offset += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }

    /// Makes this the file's index, and gives the file's length.
    pub fn commit(mut self, key: Key, encoded_index: &[u8]) -> io::Result<u64> {
        let span = self.add(encoded_index)?;
        self.flush()?;
        sys::write_at(self.file, &header(key, span), 0)?;
        Ok(self.offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;
    use wager_compiler::module::FuncIndex;

    #[test]
    fn the_window_gives_each_record_or_nothing_in_any_order() {
        let part = |index: usize| Part::Threaded(FuncIndex::from_u32(index as u32));
        let record = |index: usize| vec![index as u8 + 1; [1, 700, 9_000, 40_000, 70_000][index % 5]];
        let (key, mut bytes) = (Key(blake3::hash(b"")), vec![0; 5]);
        append(&mut bytes, key, &Summary::default(), &(0..40).map(|index| (part(index), record(index))).collect());
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&bytes).unwrap();
        let archive = Archive::open(Medium::File { file: file.try_clone().unwrap(), start: 5 }, key).unwrap();
        let read = |index| archive.read_in_order(part(index), |bytes| Some(bytes.to_vec()));
        for step in [1, 2, 7, 39] {
            (0..40).map(|turn| turn * step % 40).for_each(|index| assert_eq!(read(index), Some(record(index))));
        }
        assert!(!archive.has_shown_damage());

        file.set_len(5 + archive.index.span(part(22)).unwrap().offset + 1).unwrap();
        (0..40).for_each(|index| assert_eq!(read(index), (index < 22).then(|| record(index))));
        assert!(archive.has_shown_damage());
    }
}
