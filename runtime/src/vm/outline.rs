//! Where a validated module's function bodies are, and their hashes.
//!
//! With this a module can be loaded again without reading its code. Bodies are fetched from the file when they are
//! needed, a few neighbours at a time, and are used only if they are the bytes that were validated. The hash is
//! cryptographic because whoever writes the file may want unvalidated code to run.

use super::bytes::{ModuleBytes, widen};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::sync::OnceLock;
use wager_compiler::module::{BRANCH_HINT_SECTION, ModuleInfo};

/// The least that is fetched at once. With less, the hash function cannot fill its vector lanes.
const GROUP_BYTES: usize = 8 << 10;

type Hash = [u8; blake3::OUT_LEN];

#[derive(Serialize, Deserialize)]
pub(crate) struct Outline {
    /// For each defined function, its distance from the one before, and its length.
    bodies: Vec<(u32, u32)>,
    /// Ascending. No body lies in two.
    groups: Vec<(Range<u32>, Hash)>,
    /// Branch hints shape code, and may come after it in the file.
    hints: Hash,
}

impl Outline {
    /// The code must have been read.
    pub fn of(info: &ModuleInfo, bytes: &[u8]) -> Self {
        let mut bodies = Vec::new();
        let mut groups = Vec::<Range<u32>>::new();
        let mut end = 0;
        for body in info.funcs.values().skip(info.imported.funcs as usize).map(|func| &func.body) {
            bodies.push((body.start - end, body.end - body.start));
            end = body.end;
            match groups.last_mut().filter(|group| group.len() < GROUP_BYTES) {
                Some(group) => group.end = end,
                None => groups.push(body.clone()),
            }
        }
        let groups = groups.into_iter().map(|group| (group.clone(), blake3::hash(&bytes[widen(&group)]).into()));
        Self { bodies, groups: groups.collect(), hints: hash_hints(info, bytes) }
    }

    /// Completes declarations that were decoded without the code, if they are those that this was made from.
    pub fn place_bodies(self, info: &mut ModuleInfo, bytes: &[u8]) -> Option<UnreadBodies> {
        let imported = info.imported.funcs as usize;
        if self.bodies.len() != info.funcs.len() - imported || self.hints != hash_hints(info, bytes) {
            return None;
        }
        let mut end = 0;
        for (func, (gap, len)) in info.funcs.values_mut().skip(imported).zip(self.bodies) {
            func.body = end + gap..end + gap + len;
            end = func.body.end;
        }
        Some(UnreadBodies { fetched: self.groups.iter().map(|_| OnceLock::new()).collect(), groups: self.groups })
    }
}

fn hash_hints(info: &ModuleInfo, bytes: &[u8]) -> Hash {
    let section = info.custom_sections.iter().rfind(|section| &*section.name == BRANCH_HINT_SECTION);
    blake3::hash(section.map_or(&[], |section| &bytes[widen(&section.contents)])).into()
}

#[derive(Debug)]
pub(crate) struct UnreadBodies {
    groups: Vec<(Range<u32>, Hash)>,
    /// For each group. A failure is kept too, so a body never changes.
    fetched: Box<[OnceLock<Option<Vec<u8>>>]>,
}

impl UnreadBodies {
    /// Nothing, if the file no longer holds what was validated.
    pub fn get(&self, body: &Range<u32>, bytes: &ModuleBytes) -> Option<&[u8]> {
        let index = self.groups.partition_point(|(group, _)| group.end < body.end);
        let (group, hash) = self.groups.get(index)?;
        let fetch = || bytes.read_again(group).filter(|contents| blake3::hash(contents) == *hash);
        let contents = self.fetched[index].get_or_init(fetch).as_ref()?;
        Some(&contents[(body.start - group.start) as usize..][..body.len()])
    }

    pub fn have_changed(&self) -> bool {
        self.fetched.iter().any(|group| matches!(group.get(), Some(None)))
    }
}
