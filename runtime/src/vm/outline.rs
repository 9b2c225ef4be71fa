//! Where a validated module's function bodies are, and their hashes.
//!
//! With this a module can be loaded again without reading its code. Bodies are fetched from the file when they are
//! needed, a few neighbours at a time, and are used only if they are the bytes that were validated. The hash is
//! cryptographic because whoever writes the file may want unvalidated code to run.

use super::bytes::{ModuleBytes, widen};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::sync::OnceLock;
use wager_compiler::module::{BRANCH_HINT_SECTION, DataSegment, ModuleInfo};
use wasmparser::BinaryReader;

/// The least that is fetched at once. With less, the hash function cannot fill its vector lanes.
const GROUP_BYTES: usize = 8 << 10;

type Hash = [u8; blake3::OUT_LEN];

/// The start and the end of some bodies, and their hash.
type Group = [u8; 2 * size_of::<u32>() + blake3::OUT_LEN];

fn range_of(group: &Group) -> Range<u32> {
    let bound = |index: usize| u32::from_le_bytes(group.as_chunks().0[index]);
    bound(0)..bound(1)
}

/// Its lists are plain bytes, which are quick to read.
#[derive(Serialize, Deserialize)]
pub(crate) struct Outline<'a> {
    /// For each defined function, its distance from the one before and its length, as LEB128 numbers.
    bodies: &'a [u8],
    /// Each a [`Group`], ascending. No body lies in two.
    groups: &'a [u8],
    /// Branch hints shape code, and may come after it in the file.
    hints: Hash,
    /// So do the first and the last passive data segment, through the layout of the context.
    passive_data: Option<(usize, usize)>,
}

impl Outline<'_> {
    /// The code must have been read.
    pub fn encode(info: &ModuleInfo, bytes: &[u8]) -> Vec<u8> {
        let mut bodies = Vec::new();
        let mut ranges = Vec::<Range<u32>>::new();
        let mut end = 0;
        for body in info.funcs.values().skip(info.imported.funcs as usize).map(|func| &func.body) {
            bodies = append(&(body.start - end, body.end - body.start), bodies);
            end = body.end;
            match ranges.last_mut().filter(|range| range.len() < GROUP_BYTES) {
                Some(range) => range.end = end,
                None => ranges.push(body.clone()),
            }
        }
        let mut groups = Vec::with_capacity(ranges.len() * size_of::<Group>());
        for range in ranges {
            groups.extend([range.start, range.end].map(u32::to_le_bytes).as_flattened());
            groups.extend(blake3::hash(&bytes[widen(&range)]).as_bytes());
        }
        let (hints, passive_data) = (hash_hints(info, bytes), passive_data(info));
        append(&Outline { bodies: &bodies, groups: &groups, hints, passive_data }, Vec::new())
    }

    /// Completes declarations that were decoded without the code, if they are those that this was made from.
    pub fn place_bodies(self, info: &mut ModuleInfo, bytes: &[u8]) -> Option<UnreadBodies> {
        let (mut numbers, mut end) = (BinaryReader::new(self.bodies, 0), 0);
        for func in info.funcs.values_mut().skip(info.imported.funcs as usize) {
            let start = end + numbers.read_var_u32().ok()?;
            end = start + numbers.read_var_u32().ok()?;
            func.body = start..end;
        }
        let groups: Box<[Group]> = self.groups.as_chunks().0.into();
        (numbers.eof() && self.hints == hash_hints(info, bytes) && self.passive_data == passive_data(info))
            .then(|| UnreadBodies { fetched: groups.iter().map(|_| OnceLock::new()).collect(), groups })
    }
}

fn append(value: &impl Serialize, bytes: Vec<u8>) -> Vec<u8> {
    postcard::to_extend(value, bytes).unwrap_or_else(|error| unreachable!("a vector takes any amount: {error}"))
}

fn passive_data(info: &ModuleInfo) -> Option<(usize, usize)> {
    let (segments, is_passive) = (info.data.as_values_slice(), |segment: &DataSegment| segment.destination.is_none());
    segments.iter().position(is_passive).zip(segments.iter().rposition(is_passive))
}

fn hash_hints(info: &ModuleInfo, bytes: &[u8]) -> Hash {
    let section = info.custom_sections.iter().rfind(|section| &*section.name == BRANCH_HINT_SECTION);
    blake3::hash(section.map_or(&[], |section| &bytes[widen(&section.contents)])).into()
}

#[derive(Debug)]
pub(crate) struct UnreadBodies {
    groups: Box<[Group]>,
    /// For each group. A failure is kept too, so a body never changes.
    fetched: Box<[OnceLock<Option<Vec<u8>>>]>,
}

impl UnreadBodies {
    /// Nothing, if the file no longer holds what was validated.
    pub fn get(&self, body: &Range<u32>, bytes: &ModuleBytes) -> Option<&[u8]> {
        let index = self.groups.partition_point(|group| range_of(group).end < body.end);
        let (group, hash) =
            self.groups.get(index).and_then(|it| Some((range_of(it), it.last_chunk::<{ blake3::OUT_LEN }>()?)))?;
        let fetch = || bytes.read_again(&group).filter(|contents| blake3::hash(contents) == *hash);
        let contents = self.fetched[index].get_or_init(fetch).as_ref()?;
        Some(&contents[(body.start - group.start) as usize..][..body.len()])
    }

    pub fn have_changed(&self) -> bool {
        self.fetched.iter().any(|group| matches!(group.get(), Some(None)))
    }
}
