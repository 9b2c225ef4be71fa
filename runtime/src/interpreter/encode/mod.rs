//! Encodes bytecode as threaded code: picks each instruction's handler, and keeps results in accumulators.
//!
//! A result always goes to its accumulator and, at first, to its slot too. If the very next instruction is the last to
//! read it and takes it from the accumulator, the producer is rewritten to skip the slot.

mod access;
mod control;
pub(super) mod forms;
mod numeric;

use super::code::{CellKind, SlowInstr};
use super::machine::dispatch::{Handler, Instruction, handler_of};
use super::machine::frame::{Argument, FRAME_HEADER_BYTES, SlotOffset};
use super::machine::operand::{Immediate, InAccumulator};
use super::program::FunctionCell;
use super::steps::{control::Slow, numeric::Move, numeric::VectorConst};
use crate::exec::Position;
use crate::settings::{Settings, Speculation, Tier};
use crate::vm::ModuleSource;
use wager_compiler::bytecode::{Bytecode, Instr, Label, Operand, Pc, Slot};
use wager_compiler::module::Kind;

/// Which profiles the code is to keep.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Profiling {
    pub counters: bool,
    pub branches: bool,
    pub calls: bool,
    pub types: bool,
}

impl Profiling {
    /// Branch counts also tell the inliner and the block layout what is hot, so they do not depend on betting.
    pub fn of(settings: &Settings) -> Self {
        let is_tiered = settings.tier == Tier::Tiered;
        let (calls, types) = (settings.speculates(Speculation::Calls), settings.speculates(Speculation::Types));
        Self { counters: is_tiered, branches: is_tiered, calls, types }
    }
}

/// What encoding makes. The buffers are reused from one function to the next.
#[derive(Default)]
pub(super) struct Output {
    pub words: Vec<u32>,
    pub slow: Vec<SlowInstr>,
    pub positions: Vec<Position>,
    /// Each profile: its instruction, its kind and its first word.
    pub cells: Vec<(Pc, CellKind, u32)>,
    /// The words at which the address of a handler starts, and that of a function's cell.
    pub handlers: Vec<u32>,
    pub callees: Vec<u32>,
    /// Words that are to hold the distance to a label.
    jumps: Vec<(u32, Label)>,
}

impl Output {
    /// The words, and then a bit for each of them, which is set where a handler starts.
    pub fn words_and_starts(&self) -> Vec<u32> {
        let len = self.words.len();
        let mut all = Vec::with_capacity(len + len.div_ceil(32));
        all.extend_from_slice(&self.words);
        all.resize(len + len.div_ceil(32), 0);
        self.handlers.iter().for_each(|&at| all[len + at as usize / 32] |= 1 << (at % 32));
        all
    }
}

/// An operand, as the handler is to read it.
#[derive(Clone, Copy, Debug)]
enum Input {
    Slot(Slot),
    Accumulator,
    Immediate(u64, Kind),
}

/// Evaluates `$body` with `$name` as the [`super::machine::operand::Source`] type of an [`Input`].
macro_rules! with_source {
    ($input:expr, $name:ident => $body:expr) => {
        match $input {
            Input::Slot(_) => with_source!(@as InSlot, $name => $body),
            Input::Accumulator => with_source!(@as InAccumulator, $name => $body),
            Input::Immediate(..) => with_source!(@as Immediate, $name => $body),
        }
    };
    (@as $source:ty, $name:ident => $body:expr) => {{
        type $name = $source;
        $body
    }};
}
use with_source;

/// The two handlers of an instruction with a result.
#[derive(Clone, Copy)]
struct Producer {
    to_slot: Handler,
    to_accumulator: Handler,
}

/// Makes a [`Producer`] from a step whose sink is written as `$name`.
macro_rules! producer {
    ($name:ident => $step:ty) => {
        Producer {
            to_slot: with_source!(@as InSlot, $name => handler_of::<$step>()),
            to_accumulator: with_source!(@as InAccumulator, $name => handler_of::<$step>()),
        }
    };
}
use producer;

fn accumulator_of(kind: Kind) -> usize {
    match kind {
        Kind::F32 => 1,
        Kind::F64 => 2,
        _ => 0,
    }
}

pub(super) struct Encoder<'a> {
    source: &'a ModuleSource,
    functions: &'a [FunctionCell],
    code: &'a Bytecode,
    profiling: Profiling,
    is_interruptible: bool,
    out: &'a mut Output,
    pc: Pc,
    /// The slot whose value each accumulator holds.
    accumulators: [Option<Slot>; 3],
    /// The last instruction, if it may skip its slot: the word of its handler, and the handler that does.
    elidable: Option<(usize, Handler, Slot)>,
}

impl<'a> Encoder<'a> {
    /// `functions` are the cells of the module's defined functions.
    pub fn encode(
        source: &'a ModuleSource,
        functions: &'a [FunctionCell],
        code: &'a Bytecode,
        settings: &Settings,
        out: &'a mut Output,
    ) {
        out.words.clear();
        out.slow.clear();
        out.positions.clear();
        out.cells.clear();
        out.handlers.clear();
        out.callees.clear();
        out.jumps.clear();
        let pc = Pc::from_u32(0);
        let mut this = Self {
            source,
            functions,
            code,
            profiling: Profiling::of(settings),
            is_interruptible: settings.code.interruption,
            out,
            pc,
            accumulators: [None; 3],
            elidable: None,
        };
        for (pc, instr) in code.iter() {
            this.pc = pc;
            this.out.positions.push(Position::new(this.out.words.len(), this.accumulators));
            this.instr(instr);
        }
        let out = this.out;
        for &(word, label) in &out.jumps {
            out.words[word as usize] = out.positions[code.labels[label]].word.wrapping_sub(word).wrapping_mul(4);
        }
    }

    #[inline]
    fn instr(&mut self, instr: &Instr) {
        match *instr {
            Instr::Copy { dst, src, kind } => self.copy(dst, src, kind),
            Instr::Select { dst, kind, condition, a, b } => self.select(dst, kind, condition, [a, b]),
            Instr::Unary { dst, op, a } => self.unary(dst, op, a),
            Instr::Binary { dst, op, a, b } => self.binary(dst, op, a, b),
            Instr::VectorConst { dst, bytes } => self.vector_const(dst, u128::from_le_bytes(bytes)),
            Instr::Vector { dst, op, lane, args } => self.vector(dst, op, lane, args),
            Instr::Shuffle { dst, a, b, lanes } => self.shuffle(dst, a, b, lanes),
            Instr::Observe { slot, kind, .. } => self.observe(slot, kind),
            _ if self.access(instr) || self.control(instr) => {}
            _ => self.slow(instr),
        }
    }

    fn slow(&mut self, instr: &Instr) {
        let args = match *instr {
            Instr::Atomic { args, .. } | Instr::Builtin { args, .. } => self.code.operands(args).into(),
            _ => Box::default(),
        };
        self.begin::<Slow>();
        self.word(self.out.slow.len() as u32);
        self.out.slow.push(SlowInstr { instr: *instr, args });
        self.accumulators = [None; 3];
    }

    #[inline]
    fn word(&mut self, word: u32) {
        self.out.words.push(word);
    }

    #[inline]
    fn double_word(&mut self, bits: u64) {
        self.out.words.extend_from_slice(&[bits as u32, (bits >> 32) as u32]);
    }

    fn quad_word(&mut self, bits: u128) {
        self.double_word(bits as u64);
        self.double_word((bits >> 64) as u64);
    }

    /// The offset of a field of the context.
    fn field(&mut self, offset: i32) {
        self.word(offset as u32);
    }

    #[inline]
    fn slot(&mut self, slot: Slot) {
        self.word(SlotOffset::from(slot).0 as u32);
    }

    fn cell<T>(&mut self, kind: CellKind) {
        self.out.cells.push((self.pc, kind, self.out.words.len() as u32));
        self.out.words.resize(self.out.words.len() + size_of::<T>() / 4, 0);
    }

    #[inline]
    fn begin_with(&mut self, handler: Handler) {
        self.elidable = None;
        self.out.handlers.push(self.out.words.len() as u32);
        self.double_word(handler as usize as u64);
    }

    fn begin<I: Instruction>(&mut self) {
        self.begin_with(handler_of::<I>());
    }

    /// Decides how the next instruction reads an operand. It must then read it that way.
    #[inline]
    fn input(&mut self, operand: Operand, kind: Kind) -> Input {
        match operand {
            Operand::Const(bits) => Input::Immediate(bits, kind),
            Operand::Slot(slot) | Operand::Last(slot) if self.accumulators[accumulator_of(kind)] != Some(slot) => {
                Input::Slot(slot)
            }
            Operand::Slot(_) => Input::Accumulator,
            Operand::Last(slot) => {
                self.skip_slot(slot);
                Input::Accumulator
            }
        }
    }

    #[inline]
    fn skip_slot(&mut self, slot: Slot) {
        let Some((at, handler, _)) = self.elidable.take_if(|&mut (.., written)| written == slot) else { return };
        let handler = handler as usize as u64;
        self.out.words[at..at + 2].copy_from_slice(&[handler as u32, (handler >> 32) as u32]);
        let end = self.out.words.len() as u32;
        self.out.words.pop();
        self.out
            .positions
            .iter_mut()
            .rev()
            .take_while(|position| position.word == end)
            .for_each(|moved| moved.word -= 1);
    }

    #[inline]
    fn operand(&mut self, input: Input) {
        match input {
            Input::Slot(slot) => self.slot(slot),
            Input::Accumulator => {}
            Input::Immediate(bits, kind) if kind.bytes() == 4 => self.word(bits as u32),
            Input::Immediate(bits, _) => self.double_word(bits),
        }
    }

    /// Emits an instruction whose scalar result is `dst`.
    #[inline]
    fn produce(&mut self, handlers: Producer, dst: Slot, kind: Kind, operands: impl FnOnce(&mut Self)) {
        let at = self.out.words.len();
        self.begin_with(handlers.to_slot);
        operands(self);
        self.result_slot(dst, kind);
        self.accumulators[accumulator_of(kind)] = Some(dst);
        self.elidable = Some((at, handlers.to_accumulator, dst));
    }

    /// Names a slot that is written without its accumulator.
    #[inline]
    fn result_slot(&mut self, dst: Slot, kind: Kind) {
        self.slot(dst);
        for held in &mut self.accumulators {
            held.take_if(|held| *held == dst || kind == Kind::V128 && *held == dst.plus(1));
        }
    }

    /// The bytes from this frame to a callee's.
    fn frame_distance(&self) -> u32 {
        8 * self.code.frame_slots + FRAME_HEADER_BYTES as u32
    }

    /// A slot of the callee's frame, which is free between calls.
    fn scratch(&self, index: u32) -> Slot {
        Slot::from_u32(self.frame_distance() / 8 + index)
    }

    /// The slot of an operand, for a handler that reads only slots. A constant goes to scratch slots from `scratch`.
    /// No accumulator changes.
    fn in_slot(&mut self, operand: Operand, scratch: u32) -> Slot {
        match operand {
            Operand::Slot(slot) | Operand::Last(slot) => slot,
            Operand::Const(bits) => {
                self.vector_const(self.scratch(scratch), bits.into());
                self.scratch(scratch)
            }
        }
    }

    fn vector_const(&mut self, dst: Slot, bits: u128) {
        self.begin::<VectorConst>();
        self.quad_word(bits);
        self.result_slot(dst, Kind::V128);
    }

    /// Lists values slot by slot. A constant that is too wide is first put where a call would copy it to.
    fn arguments(&mut self, values: &[(Operand, Kind)]) -> smallvec::SmallVec<[Argument; 8]> {
        let mut list = smallvec::SmallVec::new();
        let constant = |addend| Argument { slot: SlotOffset::ZERO_CELL, addend };
        for &(operand, kind) in values {
            match operand {
                Operand::Const(bits) if bits >> 32 == 0 => {
                    list.extend([constant(bits as u32), constant(0)].into_iter().take(kind.slots() as usize));
                }
                _ => {
                    let slot = self.in_slot(operand, list.len() as u32);
                    list.extend((0..kind.slots()).map(|half| Argument { slot: slot.plus(half).into(), addend: 0 }));
                }
            }
        }
        list
    }

    fn argument_words(&mut self, list: &[Argument]) {
        self.out.words.extend(list.iter().flat_map(|argument| [argument.slot.0 as u32, argument.addend]));
    }

    /// Loads the accumulator of `kind` with a constant, for an instruction that has no handler for one.
    fn accumulate(&mut self, bits: u64, kind: Kind) -> Input {
        self.begin_with(match kind {
            Kind::F32 => handler_of::<Move<f32, Immediate, InAccumulator>>(),
            Kind::F64 => handler_of::<Move<f64, Immediate, InAccumulator>>(),
            Kind::I32 | Kind::Gc => handler_of::<Move<u32, Immediate, InAccumulator>>(),
            _ => handler_of::<Move<u64, Immediate, InAccumulator>>(),
        });
        self.operand(Input::Immediate(bits, kind));
        self.accumulators[accumulator_of(kind)] = None;
        Input::Accumulator
    }
}
