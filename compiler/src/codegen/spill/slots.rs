//! Lays out the spill area. Variables whose lives do not meet share a slot.

use super::variables::Variables;
use crate::graph::{Graph, Value};
use cranelift_entity::{EntitySet, SecondaryMap};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Gives the offset of each of these variables, and the area's size.
pub(super) fn assign(
    graph: &Graph<'_>,
    variables: &Variables,
    spilled: &EntitySet<Value>,
) -> (SecondaryMap<Value, Option<u32>>, u32) {
    let mut spilled: Vec<_> = spilled.iter().map(|variable| (variables.ranges[variable].hull(), variable)).collect();
    spilled.sort_by_key(|(life, _)| life.start);
    let (mut offsets, mut bytes) = (SecondaryMap::new(), 0);
    // For scalars and for vectors: each slot, with the point from which it is free.
    let mut slots: [BinaryHeap<Reverse<(u32, u32)>>; 2] = Default::default();
    for (life, variable) in spilled {
        let width = graph.kind(variable).slots();
        let slots = &mut slots[width as usize - 1];
        let offset = match slots.peek() {
            Some(&Reverse((free_from, offset))) if free_from <= life.start => {
                slots.pop();
                offset
            }
            _ => {
                bytes += 8 * width;
                bytes - 8 * width
            }
        };
        slots.push(Reverse((life.end, offset)));
        offsets[variable] = Some(offset);
    }
    (offsets, bytes)
}
