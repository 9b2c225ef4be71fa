//! Branches, counters, calls and returns.

use super::assembler::Width::{W32, W64};
use super::assembler::{Alu, Cc, LEA, LOAD, MOVSXD, MOVUPS_STORE, Opcode, R10, R11, RAX, Rm, STORE, TEST, XORPS};
use super::{CONTEXT, Emitter, FRAME, INT, Rare, SPARE_VECTOR, WORDS, word_at};
use crate::abi::{FuncRecord, StoreCells, TableRecord};
use crate::header_offset;
use crate::module::Kind;
use crate::quick::{Callee, Layout, Source};
use std::mem::offset_of;

const PREFETCH: (Opcode, u8) = (Opcode::escaped(0x18), 1);

/// More bytes of locals than this are cleared by a loop.
const MAX_UNROLLED_LOCAL_BYTES: i32 = 256;

impl Emitter {
    pub(super) fn tick(&mut self, counter: u32) {
        self.asm.op(LOAD, W32, RAX, word_at(counter));
        self.asm.increment(RAX.into());
        self.asm.alu(Alu::Cmp, W32, RAX, word_at(counter + self.layout.due));
        self.retry_if(Cc::SIGN.inverted_if(true));
        self.asm.op(STORE, W32, RAX, word_at(counter));
    }

    /// Like the handler, this may clear a slot too many.
    pub(super) fn enter_function(&mut self, (start, end): (i32, i32), frame_end: i32, counter: u32) {
        self.asm.op(LEA, W64, RAX, Rm::At(FRAME, frame_end));
        self.asm.alu(Alu::Cmp, W64, RAX, Rm::At(CONTEXT, header_offset!(slot_stack_limit)));
        self.retry_if(Cc::ABOVE);
        self.tick(counter);
        if start < end {
            self.asm.op(XORPS, W32, SPARE_VECTOR, SPARE_VECTOR);
        }
        if end - start <= MAX_UNROLLED_LOCAL_BYTES {
            return (start..end)
                .step_by(16)
                .for_each(|slot| self.asm.op(MOVUPS_STORE, W32, SPARE_VECTOR, Rm::At(FRAME, slot)));
        }
        self.asm.constant(RAX, start as u64);
        let head = self.asm.offset();
        self.asm.op(MOVUPS_STORE, W32, SPARE_VECTOR, Rm::Indexed(FRAME, RAX, 0, 0));
        self.asm.alu_immediate(Alu::Add, W32, RAX, 16);
        self.asm.alu_immediate(Alu::Cmp, W32, RAX, end);
        let again = self.asm.jump_if(Cc::BELOW);
        self.asm.aim(again, head);
    }

    pub(super) fn spend_fuel(&mut self, cost: u32) {
        let fuel = Rm::At(RAX, offset_of!(StoreCells, fuel) as i32);
        self.asm.op(LOAD, W64, RAX, Rm::At(CONTEXT, header_offset!(cells)));
        self.asm.op(LOAD, W64, R10, fuel);
        self.asm.constant(R11, cost.into());
        self.asm.alu(Alu::Sub, W64, R10, R11);
        self.retry_if(Cc::SIGN);
        self.asm.op(STORE, W64, R10, fuel);
    }

    pub(super) fn poll(&mut self, flag: i32) {
        self.asm.op(LOAD, W64, RAX, Rm::At(CONTEXT, header_offset!(cells)));
        self.asm.alu_immediate(Alu::Cmp, W64, Rm::At(RAX, flag), 0);
        self.retry_if(Cc::NOT_EQUAL);
    }

    pub(super) fn branch(&mut self, is_taken: Cc, target: u32, counts: u32, is_mostly_taken: bool) {
        if is_mostly_taken {
            let field = self.asm.skip_if(is_taken.inverted_if(true), |asm| {
                asm.increment(word_at(counts));
                asm.jump()
            });
            self.jumps.push((field, target));
        } else {
            self.rare.push((self.asm.jump_if(is_taken), Rare::Taken { count: counts, target }));
        }
        self.asm.increment(word_at(counts + 4));
    }

    pub(super) fn switch(&mut self, index: Source, targets: &[u32], counts: u32) {
        self.read_int(RAX, W32, index);
        self.asm.constant(R10, targets.len() as u64 - 1);
        self.asm.alu(Alu::Cmp, W32, RAX, R10);
        self.asm.op(Cc::ABOVE.cmov(), W32, RAX, R10);
        self.asm.increment(Rm::Indexed(WORDS, RAX, 3, counts as i32));
        let table = self.asm.address(R10);
        self.asm.op(LEA, W64, R10, Rm::Indexed(R10, RAX, 2, 4));
        self.asm.op(MOVSXD, W64, RAX, Rm::At(R10, -4));
        self.asm.alu(Alu::Add, W64, RAX, R10);
        self.asm.jump_to(RAX);
        self.asm.aim_here(table);
        self.jumps.extend(targets.iter().map(|&target| (self.asm.distance(), target)));
    }

    /// A function of a subtype is left to the handler.
    pub(super) fn resolve(&mut self, index: Source, table: i32, type_id: i32) {
        self.read_int(RAX, W64, index);
        self.asm.op(LOAD, W64, R10, Rm::At(CONTEXT, table));
        self.asm.alu(Alu::Cmp, W64, RAX, Rm::At(R10, offset_of!(TableRecord, length) as i32));
        self.retry_if(Cc::NOT_BELOW);
        self.asm.op(LOAD, W64, R10, Rm::At(R10, offset_of!(TableRecord, base) as i32));
        self.asm.op(LOAD, W64, RAX, Rm::Indexed(R10, RAX, 3, 0));
        self.asm.op(TEST, W64, RAX, RAX);
        self.retry_if(Cc::EQUAL);
        self.asm.op(LOAD, W32, R10, Rm::At(RAX, offset_of!(FuncRecord, type_id) as i32));
        self.asm.alu(Alu::Cmp, W32, R10, Rm::At(CONTEXT, type_id));
        self.retry_if(Cc::NOT_EQUAL);
        self.asm.op(LOAD, W64, INT, RAX);
    }

    /// Only the first target of a [`crate::profile::CallCell`] is counted here. The cell has it, and then its count.
    fn load_cell(&mut self, callee: Callee) {
        let field = |offset: usize| Rm::At(INT, offset as i32);
        match callee {
            Callee::Defined(cell) => self.asm.constant(INT, cell),
            Callee::Record { profile } => {
                self.asm.op(TEST, W64, INT, INT);
                self.retry_if(Cc::EQUAL);
                self.asm.alu(Alu::Cmp, W64, CONTEXT, field(offset_of!(FuncRecord, context)));
                self.retry_if(Cc::NOT_EQUAL);
                self.asm.op(LOAD, W32, RAX, field(offset_of!(FuncRecord, index)));
                self.asm.alu(Alu::Cmp, W32, RAX, word_at(profile));
                self.retry_if(Cc::NOT_EQUAL);
                self.asm.increment(word_at(profile + 4));
                self.asm.op(LOAD, W64, INT, field(offset_of!(FuncRecord, cell)));
            }
        }
    }

    pub(super) fn call(&mut self, callee: Callee, distance: i32, args: &[Source], trailer: Option<u64>) {
        let Layout { return_ip, function, zeros, entry_point, .. } = self.layout;
        self.load_cell(callee);
        self.asm.op(LEA, W64, R10, Rm::At(FRAME, distance));
        for (&arg, slot) in args.iter().zip((0..).step_by(8)) {
            match arg {
                Source::Immediate(value @ ..=0x7fff_ffff) => {
                    self.asm.store_immediate(W64, Rm::At(R10, slot), value as i32)
                }
                _ => {
                    self.read_int(RAX, W64, arg);
                    self.asm.op(STORE, W64, RAX, Rm::At(R10, slot));
                }
            }
        }
        // A sample that finds the new frame in its register must find the header whole.
        let frame = if trailer.is_some() { R10 } else { FRAME };
        self.asm.op(STORE, W64, INT, Rm::At(frame, function));
        self.asm.op(XORPS, W32, SPARE_VECTOR, SPARE_VECTOR);
        self.asm.op(MOVUPS_STORE, W32, SPARE_VECTOR, Rm::At(frame, zeros));
        if let Some(trailer) = trailer {
            self.asm.constant(RAX, trailer);
            self.asm.op(STORE, W64, RAX, Rm::At(R10, self.layout.trailer));
            self.asm.op(LEA, W64, RAX, word_at(self.next));
            self.asm.op(STORE, W64, RAX, Rm::At(R10, return_ip));
            // The return jumps through the handler there.
            self.asm.grouped(PREFETCH.0, PREFETCH.1, W32, Rm::At(RAX, 0));
            self.asm.op(LOAD, W64, FRAME, R10);
        } else {
            for slot in (0..).step_by(8).take(args.len()) {
                self.asm.op(LOAD, W64, RAX, Rm::At(R10, slot));
                self.asm.op(STORE, W64, RAX, Rm::At(FRAME, slot));
            }
        }
        self.asm.op(LOAD, W64, WORDS, Rm::At(INT, entry_point));
        self.dispatch(0);
    }

    pub(super) fn return_value(&mut self, value: Option<(Kind, Source)>) {
        let Layout { return_ip, result_slot, frame_distance, .. } = self.layout;
        if let Some((kind, value)) = value {
            self.read_bits(INT, kind, value);
        }
        self.asm.op(LOAD, W64, WORDS, Rm::At(FRAME, return_ip));
        if value.is_some() {
            self.asm.op(MOVSXD, W64, RAX, Rm::At(FRAME, result_slot));
        }
        self.asm.op(LOAD, W32, R10, Rm::At(FRAME, frame_distance));
        self.asm.alu(Alu::Sub, W64, FRAME, R10);
        if value.is_some() {
            self.asm.op(STORE, W64, INT, Rm::Indexed(FRAME, RAX, 0, 0));
        }
        self.dispatch(0);
    }
}
