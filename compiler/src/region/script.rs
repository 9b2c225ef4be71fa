//! The bytes of the script that a region has seen loaded, so that one guard can cover several words.

use super::Recording;
use crate::abi::WASM_PAGE_BYTES;
use crate::limits::MAX_PC_STEP;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

pub struct Script {
    keys: BTreeSet<u32>,
    /// Nothing for a byte that has not settled.
    bytes: FxHashMap<u32, Option<u8>>,
}

impl Script {
    pub(super) fn new(recording: &Recording, least_samples: u32) -> Self {
        let keys = recording.positions.values().map(|position| position.key).collect();
        let mut this = Self { keys, bytes: FxHashMap::default() };
        let segments = recording.segments.values().filter(|segment| segment.position.is_some());
        for seen in segments.flat_map(|segment| &segment.values).filter(|seen| seen.bytes > 0) {
            if !this.is_near(seen.address) || seen.streak < least_samples && seen.changes == 0 {
                continue;
            }
            for at in 0..usize::from(seen.bytes) {
                let byte = seen.settled(least_samples).map(|bits| bits.to_le_bytes()[at]);
                let known = this.bytes.entry(seen.address.wrapping_add(at as u32)).or_insert(byte);
                *known = known.filter(|&known| byte == Some(known));
            }
        }
        this
    }

    /// Whether the address is so near a position that it may be part of the script.
    pub fn is_near(&self, address: u32) -> bool {
        self.keys.range(address.saturating_sub(MAX_PC_STEP)..=address.saturating_add(MAX_PC_STEP)).next().is_some()
    }

    /// The bits of this many bytes, if all have settled. They lie in one page, so that a load of all of them traps only
    /// if a load of the first does.
    pub fn word(&self, address: u32, bytes: u8) -> Option<u64> {
        let last = address.checked_add(u32::from(bytes) - 1)?;
        let is_in_one_page = u64::from(address) / WASM_PAGE_BYTES == u64::from(last) / WASM_PAGE_BYTES;
        let bits = (address..=last).rev().try_fold(0, |bits, at| Some(bits << 8 | u64::from((*self.bytes.get(&at)?)?)));
        bits.filter(|_| is_in_one_page)
    }
}
