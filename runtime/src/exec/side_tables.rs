//! A unit's artifact without its code. It stays encoded, in a fifth of the space, until a trap, an exit or a walk needs
//! it. Few of a unit's exits are ever taken, so each is decoded on its own.

use serde::{Deserialize, Serialize};
use std::sync::OnceLock;
use wager_compiler::artifact::Artifact;
use wager_compiler::bytecode::Slot;
use wager_compiler::deopt::{Exit, ExitId};

/// Where a bytecode instruction starts in threaded code, and the slots that it expects in the accumulators.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Position {
    pub word: u32,
    /// One more than each slot, or zero.
    accumulators: [u32; 3],
}

impl Position {
    #[inline]
    pub fn new(word: usize, accumulators: [Option<Slot>; 3]) -> Self {
        Self { word: word as u32, accumulators: accumulators.map(|slot| slot.map_or(0, |slot| slot.as_u32() + 1)) }
    }

    pub fn accumulators(self) -> [Option<Slot>; 3] {
        self.accumulators.map(|slot| slot.checked_sub(1).map(Slot::from_u32))
    }
}

/// An exit, with where each of its frames goes on in threaded code. So a deopt needs no bytecode.
#[derive(Deserialize)]
pub(crate) struct PlacedExit {
    pub exit: Exit,
    pub positions: Vec<Position>,
}

/// Dereferences to the artifact, less its exits.
pub(crate) struct SideTables {
    /// The length of each exit, the exits, and the rest of the artifact.
    pub encoded: Box<[u8]>,
    exits: OnceLock<Box<[StoredExit]>>,
    rest: OnceLock<Box<Artifact>>,
    pub has_exits: bool,
    pub is_region: bool,
}

struct StoredExit {
    start: usize,
    decoded: OnceLock<Box<PlacedExit>>,
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).unwrap_or_else(|error| unreachable!("plain data failed to encode: {error}"))
}

fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> (T, &'a [u8]) {
    let failed = |error| unreachable!("this build encoded the tables, and their checksum held: {error}");
    postcard::take_from_bytes(bytes).unwrap_or_else(failed)
}

impl SideTables {
    pub fn encoded(bytes: &[u8], has_exits: bool) -> Self {
        Self { encoded: bytes.into(), exits: OnceLock::new(), rest: OnceLock::new(), has_exits, is_region: false }
    }

    /// Leaves the artifact as it was.
    pub fn of(artifact: &mut Artifact, place: impl Fn(&Exit) -> Vec<Position>) -> Self {
        let exits = std::mem::take(&mut artifact.exits);
        let mut parts: Vec<_> = exits.values().map(|exit| encode(&(exit, place(exit)))).collect();
        parts.insert(0, encode(&parts.iter().map(Vec::len).collect::<Vec<_>>()));
        parts.push(encode(artifact));
        artifact.exits = exits;
        Self { is_region: artifact.script_positions > 0, ..Self::encoded(&parts.concat(), !artifact.exits.is_empty()) }
    }

    fn exits(&self) -> &[StoredExit] {
        self.exits.get_or_init(|| {
            let (lengths, rest) = decode::<Vec<usize>>(&self.encoded);
            let mut next = self.encoded.len() - rest.len();
            let stored = |length| {
                next += length;
                StoredExit { start: next - length, decoded: OnceLock::new() }
            };
            lengths.into_iter().map(stored).collect()
        })
    }

    pub fn exit_count(&self) -> usize {
        self.exits().len()
    }

    #[inline]
    pub fn exit(&self, id: ExitId) -> &PlacedExit {
        let StoredExit { start, decoded } = &self.exits()[id.as_u32() as usize];
        decoded.get_or_init(|| decode(&self.encoded[*start..]).0)
    }
}

impl std::ops::Deref for SideTables {
    type Target = Artifact;

    #[inline]
    fn deref(&self) -> &Artifact {
        self.rest.get_or_init(|| {
            let (lengths, rest) = decode::<Vec<usize>>(&self.encoded);
            decode(&rest[lengths.into_iter().sum()..]).0
        })
    }
}
