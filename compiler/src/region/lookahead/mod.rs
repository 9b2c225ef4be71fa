//! Runs ahead of a paused guest, on a copy of its state, and records where it goes.
//!
//! Nothing that happens here reaches the guest, so a mistake can only spoil a hint. The run ends at the first thing that
//! cannot be done on a copy: a call to the host, a trap, a throw, or the use of another memory, a table or an object.

mod execute;
mod overlay;

use super::{Recording, SegmentId, Term};
use crate::bytecode::{Bytecode, Call, Callee, Instr, Operand, Pc, Span};
use crate::limits::{LARGE_REGION_CALLEE, MAX_LOOKAHEAD_BYTES, MAX_LOOKAHEAD_SLOTS};
use crate::module::{FuncIndex, GlobalIndex, Kind, ModuleInfo, TableIndex, TypeIndex};
use overlay::Overlay;
use rustc_hash::FxHashMap;

crate::index_type! {
    /// An instance that a lookahead has come to. None has another first memory than the paused one.
    InstanceId = "instance";
}

impl InstanceId {
    pub const PAUSED: Self = Self(0);
}

/// An instance that is paused, and those that it calls.
pub trait Guest {
    fn module(&self, instance: InstanceId) -> &ModuleInfo;
    /// Nothing if the function is not to be compiled.
    fn bytecode(&self, instance: InstanceId, func: FuncIndex) -> Option<&Bytecode>;
    /// Of the first memory, and a multiple of a Wasm page.
    fn memory_bytes(&self) -> u64;
    fn read_memory(&self, address: usize, into: &mut [u8]);
    /// A number that is the same for all who import the global, and its bits if it holds a scalar.
    fn global(&self, instance: InstanceId, global: GlobalIndex) -> (usize, u64);
    /// Nothing for a function of the host, or of an instance with another memory.
    fn import(&self, instance: InstanceId, func: FuncIndex) -> Option<(InstanceId, FuncIndex)>;
    /// The same for an element, and nothing if that is null or not of this type.
    fn table_element(
        &self,
        instance: InstanceId,
        table: TableIndex,
        index: u32,
        ty: TypeIndex,
    ) -> Option<(InstanceId, FuncIndex)>;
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
    /// Those of the dispatching function. What is new in a helper mostly keeps that from being inlined.
    pub new_segments: usize,
    pub new_positions: usize,
}

#[derive(Clone, Copy)]
struct Frame<'a> {
    instance: InstanceId,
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
    /// Those that have been written.
    globals: FxHashMap<usize, u64>,
    bytecodes: FxHashMap<(InstanceId, FuncIndex), &'a Bytecode>,
    slots: Vec<u64>,
    frame: Frame<'a>,
    callers: Vec<Frame<'a>>,
    outcome: Outcome,
}

impl Recording {
    /// `frames` are outermost first.
    pub fn look_ahead(&mut self, guest: &dyn Guest, frames: Vec<Start>, budget: Budget) -> Outcome {
        // An exit from a grafted way has no place in this recording.
        if frames.iter().filter_map(|frame| frame.segment).any(|segment| !self.segments.is_valid(segment)) {
            return Outcome::default();
        }
        let (segments, positions) = (self.segments.len(), self.positions.len());
        let own_segments = self.own_segments;
        let Some(mut lookahead) = Lookahead::new(guest, self, frames) else { return Outcome::default() };
        let Frame { func, code, segment, pc, .. } = lookahead.frame;
        if segment.is_some() {
            lookahead.recording.missed_branches.insert((func, pc));
        }
        let is_large = code.instrs.len() >= LARGE_REGION_CALLEE;
        if lookahead.run(budget).is_none() {
            lookahead.mark_opaque();
        }
        let outcome = lookahead.outcome;
        self.round_steps += outcome.steps;
        let new_segments = self.own_segments - own_segments;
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
            let (code, base) = (guest.bytecode(InstanceId::PAUSED, func)?, all_slots.len());
            all_slots.extend(slots);
            all_slots.resize(base + code.frame_slots as usize + 1, 0);
            callers.push(Frame { instance: InstanceId::PAUSED, func, code, base, pc, segment, has_dispatched: true });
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

    #[inline(always)]
    fn is_dispatching(&self) -> bool {
        self.frame.func == self.recording.func && self.frame.instance == InstanceId::PAUSED
    }

    /// Starts a segment, and passes its label.
    #[inline(always)]
    fn go_to(&mut self, destination: Pc) -> Option<()> {
        let Frame { code, segment, .. } = self.frame;
        self.frame.segment = if destination == self.recording.header && self.is_dispatching() {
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
        let stack_pointer = self.recording.stack_pointer.map_or(0, |global| self.global(global) as u32);
        let first = self.recording.arrive(code, segment, key, &self.slots[base..], stack_pointer);
        if let Some(position) = first.filter(|_| !has_dispatched).and_then(|id| self.recording.positions.get_mut(&id)) {
            position.starts = position.starts.saturating_add(1);
        }
        self.frame.has_dispatched = true;
        Some(first)
    }

    fn call(&mut self, call: &Call) -> Option<()> {
        let caller = self.frame.instance;
        let callee @ (instance, func) = match call.callee {
            Callee::Direct(func) if self.guest.module(caller).is_imported(func) => self.guest.import(caller, func)?,
            Callee::Direct(func) => (caller, func),
            Callee::Table { table, ty, index } => {
                self.guest.table_element(caller, table, self.get(index) as u32, ty)?
            }
            Callee::Reference { .. } => return None,
        };
        let code = match self.bytecodes.get(&callee) {
            Some(&known) => known,
            None => *self.bytecodes.entry(callee).or_insert(self.guest.bytecode(instance, func)?),
        };
        let args = self.operands(call.args);
        let mut segment = None;
        if call.is_tail {
            self.slots.truncate(self.frame.base);
        } else {
            // Another instance's function is simulated but not recorded, so a region calls it.
            let from = self.frame.segment.filter(|_| instance == InstanceId::PAUSED);
            segment = from.and_then(|from| self.recording.call(code, from, self.frame.pc, func));
            self.callers.push(self.frame);
        }
        let base = Some(self.slots.len()).filter(|&base| base < MAX_LOOKAHEAD_SLOTS)?;
        self.slots.extend(args);
        // One more, so that any slot can be read as a vector.
        self.slots.resize(base + code.frame_slots as usize + 1, 0);
        self.frame = Frame { instance, func, code, base, pc: Pc::from_u32(0), segment, has_dispatched: false };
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
