//! The index of an archive: which records it has, and where.
//!
//! A large program's has tens of thousands, and each run reads it and looks most of them up. So its rows have one size,
//! are used as they were read, and are in the order of their functions.

use crate::exec::encode;
use crate::sys::FileIdentity;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;
use wager_compiler::bytecode::LoopId;
use wager_compiler::module::FuncIndex;

/// A lookup starts at the first row of a bucket of this many functions.
const BUCKET_FUNCTIONS: usize = 8;

/// What a record holds. New records are written in this order, so that profiles lie together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Part {
    Outline,
    /// The [needs](super::Need) of the latest run, in order.
    Order,
    Profile(FuncIndex),
    Threaded(FuncIndex),
    Unit(FuncIndex, Option<LoopId>),
}

impl Part {
    /// The high half is its function's index plus one, or zero.
    fn code(self) -> u64 {
        let (func, kind) = match self {
            Self::Outline => (None, 0),
            Self::Order => (None, 1),
            Self::Profile(func) => (Some(func), 0),
            Self::Threaded(func) => (Some(func), 1),
            Self::Unit(func, osr) => (Some(func), osr.map_or(2, |id| 3 + id.as_u32())),
        };
        func.map_or(0, |func| u64::from(func.as_u32()) + 1) << 32 | u64::from(kind)
    }

    fn with_code(code: u64) -> Self {
        match (((code >> 32) as u32).checked_sub(1).map(FuncIndex::from_u32), code as u32) {
            (None, 0) => Self::Outline,
            (None, _) => Self::Order,
            (Some(func), 0) => Self::Profile(func),
            (Some(func), 1) => Self::Threaded(func),
            (Some(func), kind) => Self::Unit(func, kind.checked_sub(3).map(LoopId::from_u32)),
        }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Span {
    pub offset: u64,
    pub len: u64,
    #[serde(with = "postcard::fixint::le")]
    checksum: u64,
}

impl Span {
    pub fn of(offset: u64, bytes: &[u8]) -> Self {
        Self { offset, len: bytes.len() as u64, checksum: XxHash3_64::oneshot(bytes) }
    }

    pub fn holds(&self, bytes: &[u8]) -> bool {
        self.len == bytes.len() as u64 && self.checksum == XxHash3_64::oneshot(bytes)
    }
}

/// What the index says of the module as a whole.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Summary {
    /// The files that are known to hold the module, the latest last.
    pub identities: Vec<FileIdentity>,
    /// What validation found.
    pub code_changes_tables: bool,
}

/// A part's code, and its span.
type Row = [[u8; 8]; 4];

fn code_of(row: &Row) -> u64 {
    u64::from_le_bytes(row[0])
}

fn record_of(row: &Row) -> (Part, Span) {
    let [code, offset, len, checksum] = row.map(u64::from_le_bytes);
    (Part::with_code(code), Span { offset, len, checksum })
}

pub(super) struct Index {
    pub summary: Summary,
    encoded: Vec<u8>,
    rows_start: usize,
    /// The first row of each bucket, and then the number of rows.
    buckets: Vec<u32>,
}

impl Index {
    /// Of two records for one part, the earlier stays.
    pub fn encode(summary: &Summary, records: impl Iterator<Item = (Part, Span)>) -> Vec<u8> {
        let row =
            |(part, span): (Part, Span)| [part.code(), span.offset, span.len, span.checksum].map(u64::to_le_bytes);
        let mut rows: Vec<Row> = records.map(row).collect();
        rows.sort_by_key(code_of);
        rows.dedup_by_key(|row| row[0]);
        [&encode(summary), rows.as_flattened().as_flattened()].concat()
    }

    /// The bytes have passed their checksum.
    pub fn decode(encoded: Vec<u8>) -> Option<Self> {
        let (summary, rows) = postcard::take_from_bytes(&encoded).ok()?;
        let mut this = Self { summary, rows_start: encoded.len() - rows.len(), encoded, buckets: Vec::new() };
        let mut buckets = Vec::new();
        for (row, position) in this.rows().iter().zip(0..) {
            buckets.resize(buckets.len().max(bucket_of(code_of(row)) + 1), position);
        }
        buckets.push(this.rows().len() as u32);
        this.buckets = buckets;
        Some(this)
    }

    fn rows(&self) -> &[Row] {
        self.encoded[self.rows_start..].as_chunks().0.as_chunks().0
    }

    pub fn records(&self) -> impl Iterator<Item = (Part, Span)> {
        self.rows().iter().map(record_of)
    }

    /// Those of the part's bucket, from where the part is or would be.
    fn records_from(&self, part: Part) -> impl Iterator<Item = (Part, Span)> {
        let code = part.code();
        let bounds = self.buckets.get(bucket_of(code)..).and_then(<[u32]>::first_chunk);
        let rows = bounds.map_or(&[][..], |&[start, end]| &self.rows()[start as usize..end as usize]);
        rows[rows.partition_point(|row| code_of(row) < code)..].iter().map(record_of)
    }

    pub fn span(&self, part: Part) -> Option<Span> {
        self.records_from(part).next().filter(|(found, _)| *found == part).map(|(_, span)| span)
    }

    /// Where the function's stored units start.
    pub fn units_of(&self, func: FuncIndex) -> impl Iterator<Item = Option<LoopId>> {
        self.records_from(Part::Unit(func, None)).map_while(move |(part, _)| match part {
            Part::Unit(owner, osr) if owner == func => Some(osr),
            _ => None,
        })
    }
}

fn bucket_of(code: u64) -> usize {
    (code >> 32) as usize / BUCKET_FUNCTIONS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_record_is_found_and_no_other() {
        let parts_of = |index| {
            let func = FuncIndex::from_u32(index);
            let unit = |osr: Option<u32>| Part::Unit(func, osr.map(LoopId::from_u32));
            [unit(Some(5)), Part::Threaded(func), unit(None), Part::Profile(func), unit(Some(0))]
        };
        let stored = [100, 0, 6, 7, 8];
        let parts: Vec<_> = stored.into_iter().flat_map(parts_of).chain([Part::Order, Part::Outline]).collect();
        let records = parts.iter().chain(&parts).zip(0..).map(|(&part, offset)| (part, Span::of(offset, b"")));
        let index = Index::decode(Index::encode(&Summary::default(), records)).unwrap();
        assert_eq!(index.records().count(), parts.len());
        for part in (0..120).flat_map(parts_of).chain([Part::Order, Part::Outline]) {
            let position = parts.iter().position(|&it| it == part);
            assert_eq!(index.span(part).map(|span| span.offset as usize), position, "{part:?}");
        }
        for func in 0..120 {
            let loops = index.units_of(FuncIndex::from_u32(func)).map(|osr| osr.map(LoopId::as_u32));
            assert_eq!(Vec::from_iter(loops), if stored.contains(&func) { &[None, Some(0), Some(5)][..] } else { &[] });
        }
    }
}
