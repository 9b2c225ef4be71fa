//! What a region's builder knows of the contents of the first memory and of the globals.
//!
//! An interpreter keeps its registers, its operands and its script in memory, so the builder must see through stores and
//! loads to find its constants. A fact that a call or a store may have overwritten is dropped, unless it was a constant:
//! that stays as a hint, which a guard can turn into a fact again.

use crate::bytecode::{Access, MemoryAccess};
use crate::graph::build::imports::global_bits;
use crate::graph::{Graph, Value};
use crate::limits::{MAX_HEAP_ADDEND, MAX_HEAP_SUBTRAHEND, MAX_REGION_FACTS};
use crate::module::{DataSegment, GlobalIndex, Kind};
use crate::request::Request;
use std::rc::Rc;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Root {
    /// The address is a constant.
    Zero,
    Pointer(Value),
    /// A pointer that a guard has found to be above the module's static data and its stack, and far from wrapping.
    Heap(Value),
    Global(GlobalIndex),
}

/// Some bytes at a distance from a root, modulo 2³².
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Extent {
    pub root: Root,
    pub start: u32,
    pub bytes: u32,
    /// The part of `start` that is the access's static offset, and so does not wrap.
    pub offset: u32,
}

impl Extent {
    pub fn of(graph: &Graph<'_>, place: MemoryAccess, address: Value) -> Option<Self> {
        let (bytes, offset) = (place.access.bytes.into(), u32::try_from(place.offset).ok()?);
        if place.memory.as_u32() != 0 {
            return None;
        } else if let Some(address) = graph.bits(address) {
            return Some(Self { root: Root::Zero, start: (address as u32).checked_add(offset)?, bytes, offset: 0 });
        }
        let (root, addend) = graph.split_offset(address);
        Some(Self { root: Root::Pointer(root), start: offset.wrapping_add(addend as u32), bytes, offset })
    }

    pub fn of_global(global: GlobalIndex, kind: Kind) -> Self {
        Self { root: Root::Global(global), start: 0, bytes: kind.bytes(), offset: 0 }
    }

    /// How far into these bytes the others start, if they lie within them and an access to them cannot trap either.
    /// With a larger static offset, the same distance from the root may have wrapped only before adding it.
    pub fn distance_to(self, inner: Self) -> Option<u32> {
        let distance = inner.start.wrapping_sub(self.start);
        let is_within = self.root == inner.root && distance < self.bytes && inner.bytes <= self.bytes - distance;
        (is_within && u64::from(inner.offset) <= u64::from(self.offset) + u64::from(distance)).then_some(distance)
    }

    pub fn may_overlap(self, other: Self, heap_start: u32) -> bool {
        let is_static = |extent: Self| extent.start < heap_start && extent.bytes <= heap_start - extent.start;
        match (self.root, other.root) {
            (Root::Zero, Root::Heap(_)) => !is_static(self),
            (Root::Heap(_), Root::Zero) => !is_static(other),
            (a, b) if a == b => {
                other.start.wrapping_sub(self.start) < self.bytes || self.start.wrapping_sub(other.start) < other.bytes
            }
            (Root::Global(_), _) | (_, Root::Global(_)) => false,
            _ => true,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Fact {
    pub extent: Extent,
    /// Its low bytes are the contents.
    pub value: Value,
    /// The access that gives exactly the value, if one is known to.
    pub loaded_by: Option<Access>,
    pub is_hint: bool,
}

/// Oldest first.
#[derive(Clone, Default)]
pub struct Contents {
    pub facts: Rc<Vec<Fact>>,
    pub heap_pointers: Rc<Vec<Value>>,
}

impl Contents {
    /// Stops relying on the facts that may have been overwritten.
    pub fn doubt(&mut self, graph: &Graph<'_>, is_affected: impl Fn(Extent) -> bool) {
        if self.facts.iter().any(|fact| !fact.is_hint && is_affected(fact.extent)) {
            Rc::make_mut(&mut self.facts).retain_mut(|fact| {
                fact.is_hint |= is_affected(fact.extent);
                !fact.is_hint || graph.bits(fact.value).is_some()
            });
        }
    }

    pub fn doubt_all(&mut self, graph: &Graph<'_>) {
        self.doubt(graph, |_| true);
    }

    pub fn doubt_memory(&mut self, graph: &Graph<'_>) {
        self.doubt(graph, |extent| !matches!(extent.root, Root::Global(_)));
    }

    pub fn intersect(&mut self, other: &Self) {
        if !Rc::ptr_eq(&self.heap_pointers, &other.heap_pointers) {
            Rc::make_mut(&mut self.heap_pointers).retain(|pointer| other.heap_pointers.contains(pointer));
        }
        if !Rc::ptr_eq(&self.facts, &other.facts) {
            Rc::make_mut(&mut self.facts).retain_mut(|fact| {
                let same = other.facts.iter().find(|it| it.extent == fact.extent && it.value == fact.value);
                fact.is_hint |= same.is_some_and(|same| same.is_hint);
                fact.loaded_by = fact.loaded_by.filter(|&access| same.is_some_and(|it| it.loaded_by == Some(access)));
                same.is_some()
            });
        }
    }

    pub fn add(&mut self, fact: Fact) {
        let facts = Rc::make_mut(&mut self.facts);
        facts.retain(|old| old.extent != fact.extent);
        if facts.len() == MAX_REGION_FACTS {
            facts.remove(0);
        }
        facts.push(fact);
    }

    /// The best of the facts that cover the extent, and how far into it that starts.
    pub fn find(&self, extent: Extent) -> Option<(Fact, u32)> {
        let covering = self.facts.iter().filter_map(|&fact| Some((fact, fact.extent.distance_to(extent)?)));
        covering.max_by_key(|(fact, _)| !fact.is_hint)
    }
}

/// Whether a pointer into the heap stays there, and does not wrap, with this addend and then this offset.
pub fn is_small(addend: u32, offset: u32) -> bool {
    addend.wrapping_add(MAX_HEAP_SUBTRAHEND) <= MAX_HEAP_ADDEND && offset <= MAX_HEAP_ADDEND
}

/// Where toolchains start the heap: above the data segments, and above the stack, whose pointer is a global. Being
/// wrong costs only speed.
pub fn heap_start(request: &Request<'_>) -> u32 {
    let (module, imports) = (request.module, request.imported_constants);
    let segment_end = |segment: &DataSegment| {
        let start = segment.destination.as_ref()?.1.evaluate(|global| global_bits(module, imports, global))?;
        Some(u128::from(start) + segment.contents.len() as u128)
    };
    let defined = module.globals.values().skip(module.imported.globals as usize).zip(&module.global_initializers);
    let stack_tops = defined.filter(|(global, _)| global.mutable).filter_map(|(_, initializer)| initializer.literal());
    // Position-independent code has globals for the addresses of its data, even if that has no segments left.
    let derived = module.global_initializers.iter().filter(|initializer| initializer.literal().is_none());
    let addresses = derived.filter_map(|it| it.evaluate(|global| global_bits(module, imports, global)).map(u128::from));
    let ends = module
        .data
        .values()
        .filter_map(segment_end)
        .chain([module.skipped_data_end.into()])
        .chain(stack_tops)
        .chain(addresses);
    ends.filter(|&end| end < 1 << 30).max().unwrap_or(0) as u32
}
