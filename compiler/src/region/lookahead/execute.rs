//! What each instruction that stays within its segment does to a lookahead's state, and what is noted of it.

use super::{Frame, Lookahead};
use crate::abi::{Builtin, WASM_PAGE_BYTES};
use crate::bytecode::ops::{BinaryOp, V128, Vector, VectorInputs, VectorVisitor, shuffle};
use crate::bytecode::{AtomicOp, Gain, Instr, MemoryAccess, Operand, Pc, Slot, Span};
use crate::limits::MAX_LOOKAHEAD_BULK_BYTES;
use crate::module::{GlobalIndex, Kind};
use smallvec::SmallVec;

impl<'a> Lookahead<'a> {
    #[inline]
    pub(super) fn get(&self, operand: Operand) -> u64 {
        match operand {
            Operand::Slot(slot) | Operand::Last(slot) => self.slots[self.frame.base + slot.as_u32() as usize],
            Operand::Const(bits) => bits,
        }
    }

    /// The upper half of a vector.
    fn get_high(&self, operand: Operand) -> u64 {
        operand.slot().map_or(0, |slot| self.get(Operand::Slot(slot.plus(1))))
    }

    #[inline]
    pub(super) fn set(&mut self, slot: Slot, bits: u64) {
        self.slots[self.frame.base + slot.as_u32() as usize] = bits;
    }

    fn copy(&mut self, dst: Slot, src: Operand, kind: Kind) {
        let high = (kind == Kind::V128).then(|| self.get_high(src));
        self.set(dst, self.get(src));
        if let Some(high) = high {
            self.set(dst.plus(1), high);
        }
    }

    fn vector(&self, slot: Slot) -> V128 {
        let operand = Operand::Slot(slot);
        V128((u128::from(self.get(operand)) | u128::from(self.get_high(operand)) << 64).to_le_bytes())
    }

    fn set_vector(&mut self, dst: Slot, kind: Kind, V128(bytes): V128) {
        let bits = u128::from_le_bytes(bytes);
        (0..kind.slots()).for_each(|half| self.set(dst.plus(half), (bits >> (64 * half)) as u64));
    }

    pub(super) fn operands(&self, span: Span) -> SmallVec<[u64; 8]> {
        let mut slots = SmallVec::new();
        for &(operand, kind) in self.frame.code.operands(span) {
            slots.push(self.get(operand));
            if kind == Kind::V128 {
                slots.push(self.get_high(operand));
            }
        }
        slots
    }

    #[inline]
    pub(super) fn note(&mut self, bits: u64, kind: Kind) {
        if let Some(segment) = self.frame.segment.map(|id| &mut self.recording.segments[id])
            && let Some(seen) = segment.values.get_mut((self.frame.pc.as_u32() - segment.start.as_u32()) as usize)
        {
            seen.note(if kind.bytes() == 4 { u64::from(bits as u32) } else { bits });
        }
    }

    #[inline]
    fn address(&self, place: MemoryAccess, operand: Operand) -> Option<u64> {
        (place.memory.as_u32() == 0).then(|| u64::from(self.get(operand) as u32) + place.offset)
    }

    pub(super) fn global(&self, global: GlobalIndex) -> u64 {
        let (key, bits) = self.guest.global(self.frame.instance, global);
        self.globals.get(&key).copied().unwrap_or(bits)
    }

    /// Runs up to the next instruction that leads elsewhere, and gives that.
    #[inline(always)]
    pub(super) fn run_straight(&mut self) -> Option<&'a Instr> {
        let first = self.frame.pc;
        let instr = loop {
            let instr = self.run_common()?;
            match *instr {
                Instr::Label(_) | Instr::Jump(_) | Instr::Branch { .. } | Instr::Switch { .. } => break instr,
                Instr::Call { .. } | Instr::Return(_) => break instr,
                _ => self.execute_rare(instr)?,
            }
            self.frame.pc = self.frame.pc.next();
        };
        let steps = u64::from(self.frame.pc.as_u32() - first.as_u32()) + 1;
        self.outcome.steps += steps;
        self.outcome.own_steps += if self.is_dispatching() { steps } else { 0 };
        Some(instr)
    }

    /// Runs the usual instructions, with all that they need at hand, and gives the first other one.
    #[inline(always)]
    fn run_common(&mut self) -> Option<&'a Instr> {
        let Frame { code, base, pc, segment, .. } = self.frame;
        let slots = &mut self.slots[base..];
        let (start, values) = segment.map_or((0, &mut [][..]), |id| {
            let segment = &mut self.recording.segments[id];
            (segment.start.as_u32() as usize, &mut segment.values[..])
        });
        for (instr, pc) in code.instrs[pc.as_u32() as usize..].iter().zip(pc.as_u32() as usize..) {
            let get = |operand: Operand| match operand {
                Operand::Slot(slot) | Operand::Last(slot) => slots[slot.as_u32() as usize],
                Operand::Const(bits) => bits,
            };
            let (dst, bits) = match *instr {
                Instr::Binary { dst, op: BinaryOp::I32Add, a, b } => (dst, get(a).wrapping_add(get(b))),
                Instr::Binary { dst, op, a, b } => (dst, op.evaluate(get(a), get(b)).ok()?),
                Instr::Unary { dst, op, a } => (dst, op.evaluate(get(a)).ok()?),
                Instr::Copy { dst, src, kind } if kind != Kind::V128 => (dst, get(src)),
                Instr::Load { dst, place, address } if is_scalar_in_first(place) => {
                    let address = u64::from(get(address) as u32) + place.offset;
                    let bits = place.access.extend(self.memory.read(address, place.access.bytes)?);
                    if let Some(seen) = values.get_mut(pc.wrapping_sub(start)) {
                        seen.note(bits);
                        (seen.address, seen.bytes) = (address as u32, place.access.bytes);
                    }
                    (dst, bits)
                }
                Instr::Store { place, address, value } if is_scalar_in_first(place) => {
                    let address = u64::from(get(address) as u32) + place.offset;
                    self.memory.write(address, place.access.bytes, get(value))?;
                    if let Some(seen) = values.get_mut(pc.wrapping_sub(start)) {
                        seen.note_address(address as u32);
                    }
                    continue;
                }
                Instr::Observe { gain, .. } if gain != Gain::Large => continue,
                Instr::Enter | Instr::Loop(_) | Instr::LoopEnd(_) | Instr::Fuel(_) | Instr::Poll { .. } => continue,
                _ => {
                    self.frame.pc = Pc::from_u32(pc as u32);
                    return Some(instr);
                }
            };
            slots[dst.as_u32() as usize] = bits;
        }
        None
    }

    fn execute_rare(&mut self, instr: &Instr) -> Option<()> {
        match *instr {
            Instr::Observe { slot, kind, .. } => self.note(self.get(Operand::Slot(slot)), kind),
            Instr::Fence | Instr::FuelPerUnit { .. } => {}
            Instr::Copy { dst, src, kind } => self.copy(dst, src, kind),
            Instr::Select { dst, kind, condition, a, b } => {
                self.copy(dst, if self.get(condition) as u32 != 0 { a } else { b }, kind);
            }
            Instr::Load { dst, place, address } => {
                let address = self.address(place, address)?;
                let low = self.memory.read(address, place.access.bytes.min(8))?;
                let high = if place.access.is_whole() { self.memory.read(address + 8, 8)? } else { 0 };
                self.set(dst, low);
                self.set(dst.plus(1), high);
            }
            Instr::Store { place, address, value } => {
                let address = self.address(place, address)?;
                self.memory.write(address, place.access.bytes.min(8), self.get(value))?;
                if place.access.is_whole() {
                    self.memory.write(address + 8, 8, self.get_high(value))?;
                }
            }
            Instr::GlobalGet { dst, global, kind: kind @ (Kind::I32 | Kind::I64 | Kind::F32 | Kind::F64) } => {
                let bits = self.global(global);
                self.set(dst, bits);
                self.note(bits, kind);
            }
            Instr::GlobalSet { global, value, .. } => {
                self.globals.insert(self.guest.global(self.frame.instance, global).0, self.get(value));
            }
            Instr::VectorConst { dst, bytes } => self.set_vector(dst, Kind::V128, V128(bytes)),
            Instr::Vector { dst, op, lane, args } => {
                let arg = |at| if at < op.inputs().len() { self.vector(args[at]) } else { V128::default() };
                let result = op.visit(Apply(VectorInputs { args: std::array::from_fn(arg), lane }));
                self.set_vector(dst, op.output(), result);
            }
            Instr::Shuffle { dst, a, b, lanes } => {
                self.set_vector(dst, Kind::V128, shuffle(self.vector(a), self.vector(b), V128(lanes)));
            }
            Instr::MemorySize { dst, memory } if memory.as_u32() == 0 => {
                self.set(dst, self.memory.bytes / WASM_PAGE_BYTES);
            }
            Instr::Atomic { dst, op, place, args } => self.atomic(dst, op, place, args)?,
            Instr::Builtin { builtin: Builtin::MemoryCopy { dst, src }, args, .. }
                if dst == src && dst.as_u32() == 0 =>
            {
                let [to, from, length] = self.bulk_operands(args)?;
                let bytes: Option<Vec<u64>> = (from..from + length).map(|at| self.memory.read(at, 1)).collect();
                (to..).zip(bytes?).try_for_each(|(at, byte)| self.memory.write(at, 1, byte))?;
            }
            Instr::Builtin { builtin: Builtin::MemoryFill(memory), args, .. } if memory.as_u32() == 0 => {
                let [to, byte, length] = self.bulk_operands(args)?;
                (to..to + length).try_for_each(|at| self.memory.write(at, 1, byte))?;
            }
            _ => return None,
        }
        Some(())
    }

    fn bulk_operands(&mut self, args: Span) -> Option<[u64; 3]> {
        let operands = self.operands(args).first_chunk::<3>()?.map(|bits| u64::from(bits as u32));
        self.outcome.steps += operands[2].min(MAX_LOOKAHEAD_BULK_BYTES) / 2;
        (operands[2] <= MAX_LOOKAHEAD_BULK_BYTES).then_some(operands)
    }

    fn atomic(&mut self, dst: Slot, op: AtomicOp, place: MemoryAccess, args: Span) -> Option<()> {
        let (args, bytes) = (self.operands(args), place.access.bytes);
        let address = self.address(place, Operand::Const(args[0]))?;
        let old = self.memory.read(address, bytes)?;
        let new = match op {
            AtomicOp::Load => old,
            AtomicOp::Store => return self.memory.write(address, bytes, args[1]),
            AtomicOp::Add => old.wrapping_add(args[1]),
            AtomicOp::Sub => old.wrapping_sub(args[1]),
            AtomicOp::And => old & args[1],
            AtomicOp::Or => old | args[1],
            AtomicOp::Xor => old ^ args[1],
            AtomicOp::Exchange => args[1],
            AtomicOp::CompareExchange if (old ^ args[1]) << (64 - 8 * bytes) == 0 => args[2],
            AtomicOp::CompareExchange => old,
        };
        self.set(dst, old);
        self.memory.write(address, bytes, new)
    }
}

fn is_scalar_in_first(place: MemoryAccess) -> bool {
    place.memory.as_u32() == 0 && place.access.kind != Kind::V128
}

struct Apply(VectorInputs);

impl VectorVisitor for Apply {
    type Output = V128;

    fn visit<Row: Vector>(self) -> V128 {
        Row::apply(self.0)
    }
}
