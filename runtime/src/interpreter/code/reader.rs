//! Reads one threaded instruction back, with its operands in the order in which its step declares them.

use crate::interpreter::Program;
use crate::interpreter::encode::forms::{Form, Mode, PlaceForm};
use crate::interpreter::machine::call::PADDING_BYTES;
use crate::interpreter::machine::frame::SlotOffset;
use crate::interpreter::machine::operand::ProfileCell;
use std::mem::offset_of;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use wager_compiler::abi::{BINDING_RECORD, MEMORY_GUARD_BYTES, StoreCells};
use wager_compiler::module::{Kind, MemoryIndex};
use wager_compiler::profile::{CallCell, ValueCell};
use wager_compiler::quick::{Callee, Op, Place, Source};

/// The lists that instructions refer to.
#[derive(Default)]
pub(super) struct Lists {
    args: Vec<Source>,
    targets: Vec<u32>,
}

pub(super) struct Reader<'a> {
    words: &'a [AtomicU32],
    /// The next word.
    at: usize,
    /// If memory 0 has guard pages, the field that points to its record.
    guarded_memory: Option<i32>,
}

impl<'a> Reader<'a> {
    pub fn new(module: &Program, words: &'a [AtomicU32]) -> Self {
        let (source, first) = (module.source(), MemoryIndex::from_u32(0));
        let is_guarded =
            source.info.memories.is_valid(first) && source.info.memory_is_guarded(first, module.settings().code);
        Self { words, at: 0, guarded_memory: is_guarded.then(|| source.layout.memory(first) + BINDING_RECORD) }
    }

    /// The word at a position in bytes.
    #[inline]
    pub fn peek(&self, position: u32) -> u32 {
        self.words[position as usize / 4].load(Relaxed)
    }

    /// Moves to the instruction at this position, and gives what it has for a handler.
    #[inline]
    pub fn begin(&mut self, position: u32) -> u64 {
        self.at = position as usize / 4;
        self.double_word()
    }

    #[inline]
    fn position(&self) -> u32 {
        4 * self.at as u32
    }

    #[inline]
    fn word(&mut self) -> u32 {
        self.at += 1;
        self.words[self.at - 1].load(Relaxed)
    }

    #[inline]
    fn offset(&mut self) -> i32 {
        self.word() as i32
    }

    #[inline]
    fn double_word(&mut self) -> u64 {
        u64::from(self.word()) | u64::from(self.word()) << 32
    }

    fn label(&mut self) -> u32 {
        self.position().wrapping_add(self.word())
    }

    #[inline]
    fn source(&mut self, mode: Mode, kind: Kind) -> Source {
        match mode {
            Mode::Slot => Source::Slot(self.offset()),
            Mode::Accumulator => Source::Accumulator,
            Mode::Immediate if kind.bytes() == 4 => Source::Immediate(self.word().into()),
            Mode::Immediate => Source::Immediate(self.double_word()),
        }
    }

    fn argument(&mut self) -> Source {
        let (slot, addend) = (self.offset(), self.word());
        if slot == SlotOffset::ZERO_CELL.0 { Source::Immediate(addend.into()) } else { Source::Slot(slot) }
    }

    #[inline]
    fn place(&mut self, form: PlaceForm) -> Option<Place> {
        Some(match form {
            PlaceForm::FirstMemory(mode) => {
                let (address, offset) = (self.source(mode, Kind::I32), self.word());
                let is_guarded = self.guarded_memory.is_some() && u64::from(offset) < MEMORY_GUARD_BYTES;
                Place::Memory { address, offset, is_guarded }
            }
            // A shared memory 0, whose length the machine does not keep up with.
            PlaceForm::AnyMemory => {
                let (address, offset, record) = (Source::Slot(self.offset()), self.double_word(), self.offset());
                (self.guarded_memory == Some(record) && offset < MEMORY_GUARD_BYTES).then_some(())?;
                Place::Memory { address, offset: offset as u32, is_guarded: true }
            }
            PlaceForm::InContext => Place::Context(self.offset()),
            PlaceForm::ImportedGlobal => Place::Indirect(self.offset()),
        })
    }

    /// Nothing, if quick code cannot do it.
    #[inline]
    pub fn op<'l>(&mut self, (form, has_slot): (Form, bool), lists: &'l mut Lists) -> Option<Op<'l>> {
        let sink = |this: &mut Self| has_slot.then(|| this.offset());
        Some(match form {
            Form::Move(kind, mode) => Op::Move { kind, src: self.source(mode, kind), dst: sink(self) },
            Form::Select([condition, a, b]) => {
                let condition = self.source(condition, Kind::I32);
                Op::Select { condition, a: self.source(a, Kind::I64), b: self.source(b, Kind::I64), dst: sink(self) }
            }
            Form::Unary(op, a) => Op::Unary { op, a: self.source(a, op.input()), dst: sink(self) },
            Form::Binary(op, a, b) => {
                Op::Binary { op, a: self.source(a, op.input()), b: self.source(b, op.input()), dst: sink(self) }
            }
            Form::Load(place, access) => Op::Load { place: self.place(place)?, access, dst: sink(self) },
            Form::Store(place, access, mode) => {
                Op::Store { place: self.place(place)?, access, value: self.source(mode, access.kind) }
            }
            Form::Observe(kind) => {
                let slot = self.offset();
                let is_generic = ValueCell::<1>::over(&self.words[self.at..]).is_generic();
                if is_generic { Op::Nothing } else { Op::Observe { slot, kind, cell: self.position() } }
            }
            Form::Enter => {
                Op::Enter { locals: (self.offset(), self.offset()), frame_end: self.offset(), counter: self.position() }
            }
            Form::LoopHeader => Op::LoopHeader { counter: self.position() + 4 },
            Form::Fuel => Op::Fuel(self.word()),
            Form::Poll { can_resume: true } => Op::Poll(offset_of!(StoreCells, deadline_passed) as i32),
            Form::Poll { can_resume: false } => Op::Poll(offset_of!(StoreCells, interrupted) as i32),
            Form::Jump => Op::Jump(self.label()),
            Form::Branch { op, a, b, negated } => {
                let (a, b, target) = (self.source(a, op.input()), self.source(b, op.input()), self.label());
                let (counts, is_mostly_taken) = (self.position(), self.word() > self.word());
                Op::Branch { op, a, b, negated, target, counts, is_mostly_taken }
            }
            Form::Switch(mode) => {
                let (index, last) = (self.source(mode, Kind::I32), self.word());
                let counts = self.position() + 4;
                lists.targets.clear();
                lists.targets.extend((0..=last).map(|_| (self.label(), self.word()).0));
                Op::Switch { index, targets: &lists.targets, counts }
            }
            Form::Resolve(mode) => {
                Op::Resolve { index: self.source(mode, Kind::I64), table: self.offset(), type_id: self.offset() }
            }
            Form::Call { is_defined, is_tail, arguments } => {
                let callee = if is_defined {
                    Callee::Defined(self.double_word())
                } else {
                    let profile = self.position();
                    self.at += size_of::<CallCell>() / 4;
                    Callee::Record { profile }
                };
                let distance = self.word();
                let count = arguments.map_or_else(|| self.word(), u32::from);
                lists.args.clear();
                lists.args.extend((0..count).map(|_| self.argument()));
                self.at += (distance & PADDING_BYTES) as usize / 4;
                let trailer = (!is_tail).then(|| self.double_word());
                Op::Call { callee, distance: distance & !PADDING_BYTES, args: &lists.args, trailer }
            }
            Form::Return(value) => Op::Return(value.map(|(kind, mode)| (kind, self.source(mode, kind)))),
        })
    }
}
