//! A region's loads and stores, which its builder sees through by the [facts](super::facts) that it keeps.

use super::facts::{Contents, Extent, Fact, Root, is_small};
use crate::bytecode::ops::{BinaryOp, UnaryOp};
use crate::bytecode::{Access, Instr, MemoryAccess, Operand, Slot};
use crate::deopt::ExitReason;
use crate::graph::build::{Builder, Built};
use crate::graph::{Area, BlockId, Op, Value, Writes};
use crate::limits::MAX_HEAP_SUBTRAHEND;
use crate::module::{GlobalIndex, Kind, MemoryIndex};
use std::rc::Rc;

impl Builder<'_, '_> {
    /// A block starts with no facts, unless it is given some.
    pub fn inherit_contents(&mut self, from: Option<BlockId>, block: BlockId) {
        if let (Some(from), Some(_)) = (from, self.request.region) {
            self.contents[block] = self.contents[from].clone();
        }
    }

    pub fn doubt_contents(&mut self, block: BlockId, writes: Writes) {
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
        Some(access.extend(bits >> (8 * distance)))
    }

    /// What is probably at this address.
    pub fn likely_word(&mut self, address: Value) -> Option<Value> {
        let place = MemoryAccess { access: Access::whole(Kind::I32), memory: MemoryIndex::from_u32(0), offset: 0 };
        let found = self.fact_for(self.locate(place, address).2)?;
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
    pub fn substitute(&mut self, value: Value, constant: Value) {
        let Some(block) = self.block else { return };
        self.body.slots.iter_mut().filter(|slot| **slot == value).for_each(|slot| *slot = constant);
        if self.contents[block].facts.iter().any(|fact| fact.value == value) {
            let facts = Rc::make_mut(&mut self.contents[block].facts).iter_mut();
            facts.filter(|fact| fact.value == value).for_each(|fact| fact.value = constant);
        }
    }

    /// Returns whether the instruction is one that reads or writes contents.
    pub fn access_contents(&mut self, instr: &Instr) -> Built<bool> {
        let module = self.module;
        let is_imported = |global: GlobalIndex| module.is_imported_global(global);
        match *instr {
            Instr::Load { dst, place, address } if place.memory.as_u32() == 0 => self.load(dst, place, address)?,
            Instr::Store { place, address, value } if place.memory.as_u32() == 0 => {
                self.store(place, address, value)?
            }
            Instr::GlobalGet { dst, global, kind: Kind::I32 } if module.globals[global].mutable => {
                let extent = Some(Extent::of_global(global, Kind::I32));
                let known = self.fact_for(extent).filter(|(fact, _)| !fact.is_hint).map(|(fact, _)| fact.value);
                let value = known.unwrap_or_else(|| self.read_global(global, Kind::I32));
                self.note(extent, value, None);
                let value = self.bet_on_bits(value, self.expected_global(global))?;
                self.set(dst, value);
            }
            Instr::GlobalSet { global, kind: Kind::I32, value } => {
                self.state_access(instr)?;
                if let Some(block) = self.block.filter(|_| is_imported(global)) {
                    // Two imports may be one global.
                    let may_be_same = |extent: Extent| matches!(extent.root, Root::Global(other) if is_imported(other));
                    self.contents[block].doubt(&self.graph, may_be_same);
                }
                let value = self.get(value, Kind::I32);
                self.note(Some(Extent::of_global(global, Kind::I32)), value, None);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn load(&mut self, dst: Slot, place @ MemoryAccess { access, .. }: MemoryAccess, address: Operand) -> Built {
        let address = self.get(address, Kind::I32);
        let (place, address, extent) = self.locate(place, address);
        self.guard_script_words(extent)?;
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

    /// Before a word of the script is loaded, guards it together with those that follow it.
    fn guard_script_words(&mut self, word: Option<Extent>) -> Built {
        let region = self.visit().region;
        let Some(word @ Extent { root: Root::Zero, start, .. }) = word.filter(|_| !region.is_wary()) else {
            return Ok(());
        };
        if self.fact_for(Some(word)).is_some_and(|(fact, _)| !fact.is_hint) {
            return Ok(());
        }
        let mut wider =
            [Access::whole(Kind::I64), Access::whole(Kind::I32), Access::unsigned(Kind::I32, 2)].into_iter();
        let known = |access: Access| Some((access, region.script.word(start, access.bytes)?));
        let Some((access, bits)) = wider.find_map(known).filter(|(access, _)| u32::from(access.bytes) > word.bytes)
        else {
            return Ok(());
        };
        let address = self.graph.constant(start.into(), Kind::I32);
        let place = MemoryAccess { access, memory: MemoryIndex::from_u32(0), offset: 0 };
        let value = self.value(Op::Load(place), &[address], access.kind);
        let value = self.bet_on_bits(value, Some(bits))?;
        self.note(Some(Extent { bytes: access.bytes.into(), ..word }), value, Some(access));
        Ok(())
    }

    fn store(&mut self, place @ MemoryAccess { access, .. }: MemoryAccess, address: Operand, value: Operand) -> Built {
        let (address, value) = (self.get(address, Kind::I32), self.get(value, access.kind));
        let (.., extent) = self.locate(place, address);
        let is_there = |found @ (fact, distance): (Fact, u32)| {
            let bits = self.graph.bits(value).filter(|_| access.kind != Kind::V128).map(|bits| access.extend(bits));
            !fact.is_hint
                && (fact.value == value && distance == 0 || bits.is_some() && self.constant_in(found, access) == bits)
        };
        // Another thread may have stored there since.
        if !self.module.memories[place.memory].shared && self.fact_for(extent).is_some_and(is_there) {
            return Ok(());
        }
        self.bet_on_heap(extent)?;
        let (place, address, extent) = self.locate(place, address);
        let (Some(block), heap_start) = (self.block, self.heap_start) else { return Ok(()) };
        let mut contents = std::mem::take(&mut self.contents[block]);
        self.effect(Op::Store(place), &[address, value]);
        match extent {
            Some(written) => {
                Rc::make_mut(&mut contents.facts)
                    .retain(|fact| fact.extent.root != written.root || !fact.extent.may_overlap(written, heap_start));
                contents.doubt(&self.graph, |extent| extent.may_overlap(written, heap_start));
            }
            None => contents.doubt_memory(&self.graph),
        }
        self.contents[block] = contents;
        self.note(extent, value, None);
        Ok(())
    }

    /// A store through a pointer could overwrite anything. If it always went to the heap, one comparison spares what is
    /// known of static data and of the stack: jump tables, and the variables of unoptimized code.
    fn bet_on_heap(&mut self, written: Option<Extent>) -> Built {
        let (Some(block), Some(Extent { root: Root::Pointer(pointer), start, offset, .. })) = (self.block, written)
        else {
            return Ok(());
        };
        let least = i64::from(self.heap_start) + i64::from(MAX_HEAP_SUBTRAHEND);
        let was_in_heap =
            self.lowest_address().is_some_and(|lowest| i64::from(lowest) - i64::from(start as i32) >= least);
        let is_spared =
            |fact: &Fact| !fact.is_hint && fact.extent.root == Root::Zero && fact.extent.start < self.heap_start;
        if !was_in_heap
            || !is_small(start.wrapping_sub(offset), offset)
            || !self.contents[block].facts.iter().any(is_spared)
        {
            return Ok(());
        }
        // As a signed number, it is also far from the top of the address space.
        let is_in_heap = self.binary_with(BinaryOp::I32GeS, pointer, least as u64);
        let (bet, state) = self.exit_point(ExitReason::ValueChanged)?;
        self.guard(is_in_heap, bet, state);
        let Contents { facts, heap_pointers } = &mut self.contents[block];
        Rc::make_mut(heap_pointers).push(pointer);
        for Fact { extent, .. } in
            Rc::make_mut(facts).iter_mut().filter(|fact| fact.extent.root == Root::Pointer(pointer))
        {
            if is_small(extent.start.wrapping_sub(extent.offset), extent.offset) {
                (extent.root, extent.offset) = (Root::Heap(pointer), 0);
            }
        }
        Ok(())
    }

    /// The access in its simplest form, and its extent.
    fn locate(&self, place: MemoryAccess, address: Value) -> (MemoryAccess, Value, Option<Extent>) {
        match (self.block, Extent::of(&self.graph, place, address)) {
            (Some(block), Some(extent @ Extent { root: Root::Pointer(pointer), start, offset, .. }))
                if self.contents[block].heap_pointers.contains(&pointer)
                    && is_small(start.wrapping_sub(offset), offset) =>
            {
                let extent = Some(Extent { root: Root::Heap(pointer), offset: 0, ..extent });
                if start as i32 >= 0 {
                    (MemoryAccess { offset: start.into(), ..place }, pointer, extent)
                } else {
                    (place, address, extent)
                }
            }
            (_, extent) => (place, address, extent),
        }
    }
}
