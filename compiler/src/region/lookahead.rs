//! Runs ahead of a paused guest, on a copy of its state, and records where it goes.
//!
//! Nothing that happens here reaches the guest, so a mistake can only spoil a hint. The run ends at the first thing that
//! cannot be done on a copy: a call to the host, a trap, a throw, or the use of another memory, a table or an object.

use super::overlay::Overlay;
use super::{Recording, Seen, SegmentId, Term};
use crate::abi::{Builtin, WASM_PAGE_BYTES};
use crate::bytecode::ops::{BinaryOp, V128, Vector, VectorInputs, VectorVisitor, shuffle};
use crate::bytecode::{AtomicOp, Bytecode, Call, Callee, Gain, Instr, MemoryAccess, Operand, Pc, Slot, Span};
use crate::limits::{LARGE_REGION_CALLEE, MAX_LOOKAHEAD_BULK_BYTES, MAX_LOOKAHEAD_BYTES, MAX_LOOKAHEAD_SLOTS};
use crate::module::{FuncIndex, GlobalIndex, Kind, ModuleInfo, TableIndex};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// An instance that is paused.
pub trait Guest {
    fn module(&self) -> &ModuleInfo;
    /// Nothing if the function is not to be compiled.
    fn bytecode(&self, func: FuncIndex) -> Option<&Bytecode>;
    /// Of the first memory, and a multiple of a Wasm page.
    fn memory_bytes(&self) -> u64;
    fn read_memory(&self, address: usize, into: &mut [u8]);
    /// Only for a global that holds a scalar.
    fn global(&self, global: GlobalIndex) -> u64;
    /// Nothing, unless the element is a function that the instance defines.
    fn table_element(&self, table: TableIndex, index: u32) -> Option<FuncIndex>;
}

/// One frame of the paused guest.
pub struct Start {
    pub func: FuncIndex,
    /// The next instruction of the innermost frame, and in the others the call that is under way.
    pub pc: Pc,
    /// Without one, the frame is at the dispatch loop's header.
    pub segment: Option<SegmentId>,
    pub slots: Vec<u64>,
}

/// In simulated instructions.
#[derive(Clone, Copy)]
pub struct Budget {
    pub steps: u64,
    /// How long to go on without meeting a new segment.
    pub patience: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    pub steps: u64,
    /// Those in the dispatching function itself.
    pub own_steps: u64,
    pub dispatches: u64,
    pub new_segments: usize,
    pub new_positions: usize,
}

#[derive(Clone, Copy)]
struct Frame<'a> {
    func: FuncIndex,
    code: &'a Bytecode,
    /// Its first slot.
    base: usize,
    pc: Pc,
    /// Nothing while the frame is not being recorded.
    segment: Option<SegmentId>,
    has_dispatched: bool,
}

struct Lookahead<'a> {
    guest: &'a dyn Guest,
    recording: &'a mut Recording,
    memory: Overlay<'a>,
    globals: FxHashMap<GlobalIndex, u64>,
    bytecodes: FxHashMap<FuncIndex, &'a Bytecode>,
    slots: Vec<u64>,
    frame: Frame<'a>,
    callers: Vec<Frame<'a>>,
    outcome: Outcome,
}

impl Recording {
    /// `frames` are outermost first.
    pub fn look_ahead(&mut self, guest: &dyn Guest, frames: Vec<Start>, budget: Budget) -> Outcome {
        let (segments, positions) = (self.segments.len(), self.positions.len());
        let Some(mut lookahead) = Lookahead::new(guest, self, frames) else { return Outcome::default() };
        let Frame { func, code, segment, .. } = lookahead.frame;
        let is_large = code.instrs.len() >= LARGE_REGION_CALLEE;
        if lookahead.run(budget).is_none() {
            lookahead.mark_opaque();
        }
        let outcome = lookahead.outcome;
        self.round_steps += outcome.steps;
        let new_segments = self.segments.len() - segments;
        let is_first_new = |exited: SegmentId| {
            let first_new = self.segments.values().nth(segments);
            first_new.is_some_and(|new| new.scope == self.segments[exited].scope)
        };
        if segment.is_some_and(is_first_new) && is_large {
            *self.surprises.entry(func).or_default() += 1;
        }
        Outcome { new_segments, new_positions: self.positions.len() - positions, ..outcome }
    }
}

impl<'a> Lookahead<'a> {
    fn new(guest: &'a dyn Guest, recording: &'a mut Recording, frames: Vec<Start>) -> Option<Self> {
        let (mut all_slots, mut callers) = (Vec::new(), Vec::new());
        for Start { func, pc, segment, slots } in frames {
            let (code, base) = (guest.bytecode(func)?, all_slots.len());
            all_slots.extend(slots);
            all_slots.resize(base + code.frame_slots as usize + 1, 0);
            callers.push(Frame { func, code, base, pc, segment, has_dispatched: true });
        }
        let root_position = callers.first()?.segment.and_then(|segment| recording.segments[segment].position);
        if let Some(position) = root_position.and_then(|first| recording.positions.get_mut(&first)) {
            position.round = recording.round;
        }
        let frame = callers.pop()?;
        let (globals, bytecodes, outcome) = Default::default();
        let memory = Overlay::new(guest);
        Some(Self { guest, recording, memory, globals, bytecodes, slots: all_slots, frame, callers, outcome })
    }

    /// Gives nothing if it has met what it cannot do.
    fn run(&mut self, budget: Budget) -> Option<()> {
        if self.frame.segment.is_none() {
            self.go_to(self.recording.header)?;
        }
        let (mut known, mut due) = (self.recording.segments.len(), budget.patience);
        while self.outcome.steps < budget.steps.min(due) && self.memory.copied_bytes() < MAX_LOOKAHEAD_BYTES {
            match self.run_straight()? {
                Instr::Call { call, .. } => self.call(&self.frame.code.calls[*call])?,
                Instr::Return(_) if self.callers.is_empty() => break,
                &Instr::Return(values) => self.leave(values)?,
                instr => {
                    let destination = self.destination(instr)?;
                    self.go_to(destination)?;
                }
            }
            if self.recording.segments.len() > known {
                (known, due) = (self.recording.segments.len(), self.outcome.steps + budget.patience);
                if self.recording.is_full() {
                    break;
                }
            }
        }
        Some(())
    }

    /// A region calls these frames' functions, so that it need not know what follows in them.
    fn mark_opaque(&mut self) {
        for segment in self.callers.iter().chain([&self.frame]).filter_map(|frame| frame.segment) {
            let scope = &mut self.recording.scopes[self.recording.segments[segment].scope];
            scope.is_opaque |= scope.caller.is_some();
        }
    }

    #[inline]
    fn get(&self, operand: Operand) -> u64 {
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
    fn set(&mut self, slot: Slot, bits: u64) {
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

    fn operands(&self, span: Span) -> SmallVec<[u64; 8]> {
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
    fn note(&mut self, bits: u64, kind: Kind) -> Seen {
        if let Some(segment) = self.frame.segment.map(|id| &mut self.recording.segments[id])
            && let Some(seen) = segment.values.get_mut((self.frame.pc.as_u32() - segment.start.as_u32()) as usize)
        {
            seen.note(if kind.bytes() == 4 { u64::from(bits as u32) } else { bits });
            return *seen;
        }
        Seen::default()
    }

    #[inline]
    fn address(&self, place: MemoryAccess, operand: Operand) -> Option<u64> {
        (place.memory.as_u32() == 0).then(|| u64::from(self.get(operand) as u32) + place.offset)
    }

    fn global(&mut self, global: GlobalIndex) -> u64 {
        *self.globals.entry(global).or_insert_with(|| self.guest.global(global))
    }

    /// Runs up to the next instruction that leads elsewhere, and gives that.
    #[inline(always)]
    fn run_straight(&mut self) -> Option<&'a Instr> {
        let Frame { func, pc: first, .. } = self.frame;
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
        self.outcome.own_steps += if func == self.recording.func { steps } else { 0 };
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
                    let bits = self.memory.read(u64::from(get(address) as u32) + place.offset, place.access.bytes)?;
                    let bits = place.access.extend(bits);
                    if let Some(seen) = values.get_mut(pc.wrapping_sub(start)) {
                        seen.note(bits);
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
            Instr::Observe { slot, kind, .. } => _ = self.note(self.get(Operand::Slot(slot)), kind),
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
                self.recording.globals_vary |= self.note(bits, kind).changes > 0;
            }
            Instr::GlobalSet { global, value, .. } => _ = self.globals.insert(global, self.get(value)),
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

    #[inline(always)]
    fn destination(&mut self, instr: &Instr) -> Option<Pc> {
        let Frame { code, pc, .. } = self.frame;
        Some(match *instr {
            Instr::Jump(target) => code.labels[target],
            Instr::Branch { condition, target, .. } => {
                let result = condition.op.evaluate(self.get(condition.a), self.get(condition.b)).ok()?;
                if (result as u32 != 0) != condition.negated { code.labels[target] } else { pc.next() }
            }
            Instr::Switch { index, targets } => {
                let labels = targets.of(&code.switch_targets);
                self.note(self.get(index), Kind::I32);
                code.labels[labels[(self.get(index) as u32 as usize).min(labels.len() - 1)]]
            }
            _ => pc,
        })
    }

    /// Starts a segment, and passes its label.
    #[inline(always)]
    fn go_to(&mut self, destination: Pc) -> Option<()> {
        let Frame { func, code, segment, .. } = self.frame;
        self.frame.segment = if destination == self.recording.header && func == self.recording.func {
            self.arrive()?
        } else {
            segment.and_then(|from| self.recording.go_on(code, from, destination))
        };
        let is_label = matches!(code.instrs.get(destination.as_u32() as usize)?, Instr::Label(_));
        self.frame.pc = if is_label { destination.next() } else { destination };
        Some(())
    }

    fn arrive(&mut self) -> Option<Option<SegmentId>> {
        let mut key = 0u32;
        for index in 0..self.recording.dispatch.terms.len() {
            let (term, factor) = self.recording.dispatch.terms[index];
            let bits = match term {
                Term::Slot(slot) => self.get(Operand::Slot(slot)),
                Term::Global(global) => self.global(global),
                Term::Cell { base, offset } => {
                    let base = base.map_or(0, |slot| self.get(Operand::Slot(slot)) as u32);
                    self.memory.read(base.wrapping_add(offset).into(), 4)?
                }
            };
            key = key.wrapping_add((bits as u32).wrapping_mul(factor));
        }
        self.outcome.dispatches += 1;
        let Frame { code, base, segment, has_dispatched, .. } = self.frame;
        let first = self.recording.arrive(code, segment, key, &self.slots[base..]);
        if let Some(position) = first.filter(|_| !has_dispatched).and_then(|id| self.recording.positions.get_mut(&id)) {
            position.starts = position.starts.saturating_add(1);
        }
        self.frame.has_dispatched = true;
        Some(first)
    }

    fn call(&mut self, call: &Call) -> Option<()> {
        let module = self.guest.module();
        let func = match call.callee {
            Callee::Direct(func) if !module.is_imported(func) => func,
            Callee::Table { table, ty, index } => {
                let func = self.guest.table_element(table, self.get(index) as u32)?;
                module.is_subtype(module.funcs[func].ty, ty).then_some(func)?
            }
            _ => return None,
        };
        let code = match self.bytecodes.get(&func) {
            Some(&known) => known,
            None => *self.bytecodes.entry(func).or_insert(self.guest.bytecode(func)?),
        };
        let args = self.operands(call.args);
        let mut segment = None;
        if call.is_tail {
            self.slots.truncate(self.frame.base);
        } else {
            segment = self.frame.segment.and_then(|from| self.recording.call(code, from, self.frame.pc, func));
            self.callers.push(self.frame);
        }
        let base = Some(self.slots.len()).filter(|&base| base < MAX_LOOKAHEAD_SLOTS)?;
        self.slots.extend(args);
        // One more, so that any slot can be read as a vector.
        self.slots.resize(base + code.frame_slots as usize + 1, 0);
        self.frame = Frame { func, code, base, pc: Pc::from_u32(0), segment, has_dispatched: false };
        Some(())
    }

    fn leave(&mut self, values: Span) -> Option<()> {
        let results = self.operands(values);
        self.slots.truncate(self.frame.base);
        self.frame = self.callers.pop()?;
        let Instr::Call { dst, .. } = self.frame.code.instrs[self.frame.pc] else { return None };
        (0..).zip(results).for_each(|(at, bits)| self.set(dst.plus(at), bits));
        self.frame.pc = self.frame.pc.next();
        Some(())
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
