//! Loads and stores, and the profiles of values.

use super::assembler::Width::{W32, W64};
use super::assembler::{Alu, Cc, LEA, LOAD, MOVSXD, Opcode, R10, RAX, Rm, STORE, TEST};
use super::floats::{SCALAR_LOAD, SCALAR_STORE, scalar};
use super::integers::{MOVSX_8, MOVSX_16, MOVZX_8, MOVZX_16};
use super::{CONTEXT, Emitter, FRAME, INT, MEMORY, MEMORY_BYTES, Rare, accumulator, width_of, word_at};
use crate::bytecode::Access;
use crate::module::Kind;
use crate::quick::{Place, Sink, Source};

impl Emitter {
    /// May use `rax` for the result.
    fn locate(&mut self, place: Place, bytes: u8) -> Rm {
        match place {
            Place::Context(field) => Rm::At(CONTEXT, field),
            Place::Indirect(field) => {
                self.asm.op(LOAD, W64, RAX, Rm::At(CONTEXT, field));
                Rm::At(RAX, 0)
            }
            Place::Memory { address, offset, is_guarded: true } => {
                self.read_int(RAX, W32, address);
                Rm::Indexed(MEMORY, RAX, 0, offset as i32)
            }
            Place::Memory { address, offset, is_guarded: false } => {
                self.read_int(RAX, W32, address);
                self.asm.constant(R10, u64::from(offset) + u64::from(bytes));
                self.asm.op(LEA, W64, RAX, Rm::Indexed(RAX, R10, 0, 0));
                self.asm.alu(Alu::Cmp, W64, RAX, MEMORY_BYTES);
                self.retry_if(Cc::ABOVE);
                Rm::Indexed(MEMORY, RAX, 0, -i32::from(bytes))
            }
        }
    }

    /// Comes just before the instruction that makes the access.
    fn note_access(&mut self, place: Place) {
        if matches!(place, Place::Memory { is_guarded: true, .. }) {
            self.output.accesses.push((self.asm.offset(), self.next));
        }
    }

    pub(super) fn load(&mut self, place: Place, Access { kind, bytes, signed }: Access, dst: Sink) {
        let from = self.locate(place, bytes);
        let (opcode, width) = match (bytes, signed) {
            _ if kind.is_float_or_vector() => (scalar(kind, SCALAR_LOAD), W32),
            (1, true) => (MOVSX_8, width_of(kind)),
            (2, true) => (MOVSX_16, width_of(kind)),
            (4, true) if kind == Kind::I64 => (MOVSXD, W64),
            (1, _) => (MOVZX_8, W32),
            (2, _) => (MOVZX_16, W32),
            (4, _) => (LOAD, W32),
            _ => (LOAD, W64),
        };
        self.note_access(place);
        self.asm.op(opcode, width, accumulator(kind), from);
        self.write(kind, dst);
    }

    pub(super) fn store(&mut self, place: Place, Access { kind, bytes, .. }: Access, value: Source) {
        let to = self.locate(place, bytes);
        let width = if bytes == 8 { W64 } else { W32 };
        let is_accumulator = value == Source::Accumulator;
        if !is_accumulator {
            self.read_int(R10, width, value);
        }
        self.note_access(place);
        let from = if is_accumulator { INT } else { R10 };
        match bytes {
            _ if is_accumulator && kind.is_float_or_vector() => {
                self.asm.op(scalar(kind, SCALAR_STORE), W32, accumulator(kind), to);
            }
            1 => self.asm.op(Opcode::plain(0x88), W32, from, to),
            2 => self.asm.op(STORE.prefixed(0x66), W32, from, to),
            _ => self.asm.op(STORE, width, from, to),
        }
    }

    /// Only counts a value that is the same as before. A [`crate::profile::ValueCell`] has that count, and then the value.
    pub(super) fn observe(&mut self, slot: i32, kind: Kind, cell: u32) {
        self.asm.op(LOAD, W32, RAX, word_at(cell));
        self.asm.op(TEST, W32, RAX, RAX);
        let no_value = Rare::NoValue { next: self.next, position: self.position, handler: self.handler };
        self.rare.push((self.asm.jump_if(Cc::NOT_GREATER), no_value));
        self.asm.op(LOAD, width_of(kind), RAX, Rm::At(FRAME, slot));
        self.asm.alu(Alu::Cmp, width_of(kind), RAX, word_at(cell + 4));
        self.retry_if(Cc::NOT_EQUAL);
        self.asm.increment(word_at(cell));
    }
}
