//! What a region's builder knows of the contents of the first memory and of the globals.
//!
//! An interpreter keeps its registers, its operands and its script in memory, so the builder must see through stores and
//! loads to find its constants. A fact that a call or a store may have overwritten is dropped, unless it was a constant:
//! that stays as a hint, which a guard can turn into a fact again.

use super::{Builder, Built};
use crate::bytecode::ops::{BinaryOp, UnaryOp};
use crate::bytecode::{Access, Instr, MemoryAccess, Operand, Slot};
use crate::graph::{Area, BlockId, Graph, Op, Value, Writes};
use crate::limits::MAX_REGION_FACTS;
use crate::module::{GlobalIndex, Kind, MemoryIndex};
use std::rc::Rc;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Root {
    /// The address is a constant.
    Zero,
    Pointer(Value),
    Global(GlobalIndex),
}

/// Some bytes at a distance from a root, modulo 2³².
#[derive(Clone, Copy, PartialEq, Eq)]
struct Extent {
    root: Root,
    start: u32,
    bytes: u32,
    /// The part of `start` that is the access's static offset, and so does not wrap.
    offset: u32,
}

impl Extent {
    fn of(graph: &Graph<'_>, place: MemoryAccess, address: Value) -> Option<Self> {
        let (bytes, offset) = (place.access.bytes.into(), u32::try_from(place.offset).ok()?);
        if place.memory.as_u32() != 0 {
            return None;
        } else if let Some(address) = graph.bits(address) {
            return Some(Self { root: Root::Zero, start: (address as u32).checked_add(offset)?, bytes, offset: 0 });
        }
        let (root, addend) = graph.split_offset(address);
        Some(Self { root: Root::Pointer(root), start: offset.wrapping_add(addend as u32), bytes, offset })
    }

    fn of_global(global: GlobalIndex, kind: Kind) -> Self {
        Self { root: Root::Global(global), start: 0, bytes: kind.bytes(), offset: 0 }
    }

    /// How far into these bytes the others start, if they lie within them and an access to them cannot trap either.
    /// With a larger static offset, the same distance from the root may have wrapped only before adding it.
    fn distance_to(self, inner: Self) -> Option<u32> {
        let distance = inner.start.wrapping_sub(self.start);
        let is_within = self.root == inner.root && distance < self.bytes && inner.bytes <= self.bytes - distance;
        (is_within && u64::from(inner.offset) <= u64::from(self.offset) + u64::from(distance)).then_some(distance)
    }

    fn may_overlap(self, other: Self) -> bool {
        match (self.root, other.root) {
            (a, b) if a == b => {
                other.start.wrapping_sub(self.start) < self.bytes || self.start.wrapping_sub(other.start) < other.bytes
            }
            (Root::Global(_), _) | (_, Root::Global(_)) => false,
            _ => true,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Fact {
    extent: Extent,
    /// Its low bytes are the contents.
    value: Value,
    /// The access that gives exactly the value, if one is known to.
    loaded_by: Option<Access>,
    is_hint: bool,
}

/// Oldest first.
#[derive(Clone, Default)]
pub(super) struct Contents(Rc<Vec<Fact>>);

impl Contents {
    /// Stops relying on the facts that may have been overwritten.
    fn doubt(&mut self, graph: &Graph<'_>, is_affected: impl Fn(Extent) -> bool) {
        if self.0.iter().any(|fact| !fact.is_hint && is_affected(fact.extent)) {
            Rc::make_mut(&mut self.0).retain_mut(|fact| {
                fact.is_hint |= is_affected(fact.extent);
                !fact.is_hint || graph.bits(fact.value).is_some()
            });
        }
    }

    pub fn doubt_all(&mut self, graph: &Graph<'_>) {
        self.doubt(graph, |_| true);
    }

    fn doubt_memory(&mut self, graph: &Graph<'_>) {
        self.doubt(graph, |extent| !matches!(extent.root, Root::Global(_)));
    }

    pub fn intersect(&mut self, other: &Self) {
        if !Rc::ptr_eq(&self.0, &other.0) {
            Rc::make_mut(&mut self.0).retain_mut(|fact| {
                let same = other.0.iter().find(|it| it.extent == fact.extent && it.value == fact.value);
                fact.is_hint |= same.is_some_and(|same| same.is_hint);
                fact.loaded_by = fact.loaded_by.filter(|&access| same.is_some_and(|it| it.loaded_by == Some(access)));
                same.is_some()
            });
        }
    }

    fn add(&mut self, fact: Fact) {
        let facts = Rc::make_mut(&mut self.0);
        facts.retain(|old| old.extent != fact.extent);
        if facts.len() == MAX_REGION_FACTS {
            facts.remove(0);
        }
        facts.push(fact);
    }

    /// The best of the facts that cover the extent, and how far into it that starts.
    fn find(&self, extent: Extent) -> Option<(Fact, u32)> {
        let covering = self.0.iter().filter_map(|&fact| Some((fact, fact.extent.distance_to(extent)?)));
        covering.max_by_key(|(fact, _)| !fact.is_hint)
    }
}

/// What the access gives where the contents are these bits.
fn extend(bits: u64, access: Access) -> u64 {
    let unused = 64 - 8 * u32::from(access.bytes);
    let wide = if access.signed { ((bits << unused) as i64 >> unused) as u64 } else { bits << unused >> unused };
    if access.kind.bytes() == 4 { u64::from(wide as u32) } else { wide }
}

impl Builder<'_, '_> {
    /// A block starts with no facts, unless it is given some.
    pub(super) fn inherit_contents(&mut self, from: Option<BlockId>, block: BlockId) {
        if let (Some(from), Some(_)) = (from, self.request.region) {
            self.contents[block] = self.contents[from].clone();
        }
    }

    pub(super) fn doubt_contents(&mut self, block: BlockId, writes: Writes) {
        match writes {
            _ if self.request.region.is_none() => {}
            Writes::Anything => self.contents[block].doubt_all(&self.graph),
            Writes::Only(Area::Memories) => self.contents[block].doubt_memory(&self.graph),
            Writes::Only(_) | Writes::Nothing => {}
        }
    }

    fn fact_for(&self, extent: Option<Extent>) -> Option<(Fact, u32)> {
        self.contents[self.block?].find(extent?)
    }

    fn note(&mut self, extent: Option<Extent>, value: Value, loaded_by: Option<Access>) {
        if let (Some(block), Some(extent)) = (self.block, extent) {
            self.contents[block].add(Fact { extent, value, loaded_by, is_hint: false });
        }
    }

    fn constant_in(&self, (fact, distance): (Fact, u32), access: Access) -> Option<u64> {
        let bits = self.graph.bits(fact.value).filter(|_| fact.extent.bytes <= 8 && access.kind != Kind::V128)?;
        Some(extend(bits >> (8 * distance), access))
    }

    /// What is probably at this address.
    pub(super) fn likely_word(&mut self, address: Value) -> Option<Value> {
        let place = MemoryAccess { access: Access::whole(Kind::I32), memory: MemoryIndex::from_u32(0), offset: 0 };
        let found = self.fact_for(Extent::of(&self.graph, place, address))?;
        self.extract(found, place.access)
    }

    fn extract(&mut self, found @ (fact, distance): (Fact, u32), access: Access) -> Option<Value> {
        use {BinaryOp::*, UnaryOp::*};
        let (mut value, from) = (fact.value, self.graph.kind(fact.value));
        let is_same = from == access.kind && access.is_whole() || fact.loaded_by == Some(access);
        if let Some(bits) = self.constant_in(found, access) {
            return Some(self.graph.constant(bits, access.kind));
        } else if is_same && distance == 0 {
            return Some(value);
        } else if from.is_float_or_vector() || access.kind.is_float_or_vector() {
            return None;
        }
        value = self.binary_with(if from == Kind::I32 { I32ShrU } else { I64ShrU }, value, (8 * distance).into());
        let mut apply = |op: UnaryOp| value = self.value(Op::Unary(op), &[value], op.output());
        if from == Kind::I64 {
            apply(I32WrapI64);
        }
        match (access.bytes, access.signed) {
            (1, true) => apply(I32Extend8S),
            (2, true) => apply(I32Extend16S),
            (1 | 2, false) => value = self.binary_with(I32And, value, (1 << (8 * access.bytes)) - 1),
            _ => {}
        }
        let widen = if access.signed { I64ExtendI32S } else { I64ExtendI32U };
        Some(if access.kind == Kind::I64 { self.value(Op::Unary(widen), &[value], Kind::I64) } else { value })
    }

    /// Puts a constant in the place of a value that a guard has compared with it.
    pub(super) fn substitute(&mut self, value: Value, constant: Value) {
        let Some(block) = self.block else { return };
        self.body.slots.iter_mut().filter(|slot| **slot == value).for_each(|slot| *slot = constant);
        if self.contents[block].0.iter().any(|fact| fact.value == value) {
            let facts = Rc::make_mut(&mut self.contents[block].0).iter_mut();
            facts.filter(|fact| fact.value == value).for_each(|fact| fact.value = constant);
        }
    }

    /// Returns whether the instruction is one that reads or writes contents.
    pub(super) fn access_contents(&mut self, instr: &Instr) -> Built<bool> {
        let is_own = |global: GlobalIndex| global.as_u32() >= self.module.imported.globals;
        match *instr {
            Instr::Load { dst, place, address } if place.memory.as_u32() == 0 => self.load(dst, place, address)?,
            Instr::Store { place, address, value } if place.memory.as_u32() == 0 => self.store(place, address, value),
            Instr::GlobalGet { dst, global, kind: Kind::I32 }
                if is_own(global) && self.module.globals[global].mutable =>
            {
                let extent = Some(Extent::of_global(global, Kind::I32));
                let known = self.fact_for(extent).filter(|(fact, _)| !fact.is_hint).map(|(fact, _)| fact.value);
                let value = known.unwrap_or_else(|| self.read_global(global, Kind::I32));
                self.note(extent, value, None);
                let value = self.bet_on_bits(value, self.steady_register())?;
                self.set(dst, value);
            }
            Instr::GlobalSet { global, kind: Kind::I32, value } if is_own(global) => {
                self.state_access(instr)?;
                let value = self.get(value, Kind::I32);
                self.note(Some(Extent::of_global(global, Kind::I32)), value, None);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn load(&mut self, dst: Slot, place @ MemoryAccess { access, .. }: MemoryAccess, address: Operand) -> Built {
        let address = self.get(address, Kind::I32);
        let extent = Extent::of(&self.graph, place, address);
        let found = self.fact_for(extent);
        let known = found.filter(|(fact, _)| !fact.is_hint).and_then(|found| self.extract(found, access));
        let value = known.unwrap_or_else(|| self.value(Op::Load(place), &[address], access.kind));
        self.note(extent, value, Some(access));
        let hint = found.and_then(|found| self.constant_in(found, access));
        let fixed_address = extent.filter(|extent| extent.root == Root::Zero).map(|extent| extent.start);
        let expected = self.expected_load(fixed_address, hint).filter(|_| !access.kind.is_float_or_vector());
        let value = self.bet_on_bits(value, expected)?;
        self.set(dst, value);
        Ok(())
    }

    fn store(&mut self, place @ MemoryAccess { access, .. }: MemoryAccess, address: Operand, value: Operand) {
        let (address, value) = (self.get(address, Kind::I32), self.get(value, access.kind));
        let extent = Extent::of(&self.graph, place, address);
        let is_there = |found @ (fact, distance): (Fact, u32)| {
            let bits = self.graph.bits(value).filter(|_| access.kind != Kind::V128).map(|bits| extend(bits, access));
            !fact.is_hint
                && (fact.value == value && distance == 0 || bits.is_some() && self.constant_in(found, access) == bits)
        };
        // Another thread may have stored there since.
        if !self.module.memories[place.memory].shared && self.fact_for(extent).is_some_and(is_there) {
            return;
        }
        let Some(block) = self.block else { return };
        let mut contents = std::mem::take(&mut self.contents[block]);
        self.effect(Op::Store(place), &[address, value]);
        match extent {
            Some(written) => {
                Rc::make_mut(&mut contents.0)
                    .retain(|fact| fact.extent.root != written.root || !fact.extent.may_overlap(written));
                contents.doubt(&self.graph, |extent| extent.may_overlap(written));
            }
            None => contents.doubt_memory(&self.graph),
        }
        self.contents[block] = contents;
        self.note(extent, value, None);
    }
}
