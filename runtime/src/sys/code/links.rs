//! Makes a block's calls lead to their targets, however far away those are.
//!
//! Where a branch cannot span the arena, each block ends in a *veneer* for each of its targets: a jump to an address that
//! is kept beside it. A call goes straight to its target if it can, and otherwise to the veneer. So redirecting a call
//! needs no memory, and always works.

use crate::sys::Link;
use crate::sys::processor::{FAR_JUMP, REACH, aim};
use std::collections::BTreeMap;

const VENEER_BYTES: usize = FAR_JUMP.len() + size_of::<usize>();

/// Where a block has its veneers.
pub(super) struct Veneers {
    /// The offset of each link's field and of its veneer, in the order of the fields.
    by_field: Box<[(u32, u32)]>,
    /// The length of the code with them.
    pub end: usize,
}

impl Veneers {
    /// Links that have one target share a veneer, and so must be redirected together.
    pub fn after(code_bytes: usize, links: &[Link]) -> Self {
        if REACH.is_none() {
            return Self { by_field: Box::default(), end: code_bytes };
        }
        let first = code_bytes.next_multiple_of(size_of::<usize>());
        let mut by_target = BTreeMap::new();
        let place = |link: &Link| {
            let next = first + VENEER_BYTES * by_target.len();
            (link.field, *by_target.entry(link.target).or_insert(next as u32))
        };
        let mut by_field: Box<[_]> = links.iter().map(place).collect();
        by_field.sort_unstable();
        Self { by_field, end: first + VENEER_BYTES * by_target.len() }
    }

    fn of(&self, field: u32) -> Option<usize> {
        Some(self.by_field[self.by_field.binary_search_by_key(&field, |&(field, _)| field).ok()?].1 as usize)
    }

    /// The new value of a field that has `old`, in code at `start`. If it leads to a veneer, this also gives the offset at
    /// which that must have the target first.
    pub fn route(&self, start: usize, field: u32, old: u32, target: usize) -> (u32, Option<usize>) {
        let address = start + field as usize;
        match REACH.filter(|&reach| address.abs_diff(target) >= reach).and_then(|_| self.of(field)) {
            Some(veneer) => (aim(old, address, start + veneer), Some(veneer + FAR_JUMP.len())),
            None => (aim(old, address, target), None),
        }
    }

    /// Completes code that is to be placed at `start`, and has room for the veneers.
    pub fn link(&self, code: &mut [u8], start: usize, links: &[Link]) {
        for &(_, veneer) in &self.by_field {
            code[veneer as usize..][..FAR_JUMP.len()].copy_from_slice(&FAR_JUMP);
        }
        for &Link { field, target } in links {
            let target = target.unwrap_or(start);
            let Some(bytes) = code[field as usize..].first_chunk_mut() else { unreachable!("a field is in its code") };
            let (value, place) = self.route(start, field, u32::from_le_bytes(*bytes), target);
            *bytes = value.to_le_bytes();
            if let Some(place) = place {
                code[place..][..size_of::<usize>()].copy_from_slice(&target.to_ne_bytes());
            }
        }
    }
}
