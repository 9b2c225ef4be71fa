//! Integer arithmetic, comparisons and selections. Each result is left in the accumulator.

use super::assembler::Width::{W32, W64};
use super::assembler::{Alu, Cc, LEA, LOAD, MOVSXD, Opcode, R10, R11, RAX, RDX, Rm, TEST, Width};
use super::{Emitter, FRAME, INT, width_of};
use crate::bytecode::ops::{BinaryOp, UnaryOp};
use crate::module::Kind;
use crate::quick::{Sink, Source};

pub(super) const MOVZX_8: Opcode = Opcode::escaped(0xb6);
pub(super) const MOVZX_16: Opcode = Opcode::escaped(0xb7);
pub(super) const MOVSX_8: Opcode = Opcode::escaped(0xbe);
pub(super) const MOVSX_16: Opcode = Opcode::escaped(0xbf);

/// A second operand, as an instruction can take it.
#[derive(Clone, Copy)]
enum Second {
    Rm(Rm),
    Immediate(i32),
}

/// `popcnt` is not on every processor.
pub(super) fn has_unary(op: UnaryOp) -> bool {
    use UnaryOp::*;
    matches!(op, I32Eqz | I64Eqz | I32Clz | I64Clz | I32Ctz | I64Ctz | I32WrapI64 | I64ExtendI32S | I64ExtendI32U)
        || matches!(op, I32Extend8S | I32Extend16S | I64Extend8S | I64Extend16S | I64Extend32S)
}

pub(super) fn has_binary(op: BinaryOp) -> bool {
    use BinaryOp::*;
    matches!(op, I32Add | I32Sub | I32Mul | I32And | I32Or | I32Xor | I64MulHighS | I64MulHighU)
        || matches!(op, I64Add | I64Sub | I64Mul | I64And | I64Or | I64Xor)
        || op.is_shift()
        || op.is_division()
        || condition(op).is_some()
}

fn condition(op: BinaryOp) -> Option<Cc> {
    use BinaryOp::*;
    Some(match op {
        I32Eq | I64Eq => Cc::EQUAL,
        I32Ne | I64Ne => Cc::NOT_EQUAL,
        I32LtS | I64LtS => Cc::LESS,
        I32LtU | I64LtU => Cc::BELOW,
        I32GtS | I64GtS => Cc::GREATER,
        I32GtU | I64GtU => Cc::ABOVE,
        I32LeS | I64LeS => Cc::NOT_GREATER,
        I32LeU | I64LeU => Cc::NOT_ABOVE,
        I32GeS | I64GeS => Cc::NOT_LESS,
        I32GeU | I64GeU => Cc::NOT_BELOW,
        _ => return None,
    })
}

impl Emitter {
    /// Uses `r10` for a constant that fits no instruction.
    fn second(&mut self, width: Width, source: Source) -> Second {
        match source {
            Source::Slot(slot) => Second::Rm(Rm::At(FRAME, slot)),
            Source::Accumulator => Second::Rm(INT.into()),
            Source::Immediate(bits) if width == W32 || bits as i32 as u64 == bits => Second::Immediate(bits as i32),
            Source::Immediate(bits) => {
                self.asm.constant(R10, bits);
                Second::Rm(R10.into())
            }
        }
    }

    /// Uses `rax` for a constant.
    pub(super) fn register_or_slot(&mut self, source: Source) -> Rm {
        match source {
            Source::Slot(slot) => Rm::At(FRAME, slot),
            Source::Accumulator => INT.into(),
            Source::Immediate(bits) => {
                self.asm.constant(RAX, bits);
                RAX.into()
            }
        }
    }

    /// Puts the first operand in the accumulator, and gives the second.
    fn pair(&mut self, width: Width, a: Source, b: Source) -> Second {
        let mut second = self.second(width, b);
        if a != Source::Accumulator {
            if b == Source::Accumulator {
                self.read_int(RAX, W64, b);
                second = Second::Rm(RAX.into());
            }
            self.read_int(INT, width, a);
        }
        second
    }

    /// Sets the flags for a comparison or a test of bits, and changes no accumulator.
    pub(super) fn test(&mut self, op: BinaryOp, a: Source, b: Source) -> Cc {
        if !has_binary(op) {
            return self.compare_floats(op, a, b);
        }
        let (width, cc) = (width_of(op.input()), condition(op));
        match self.second(width, b) {
            Second::Immediate(value) => {
                let a = self.register_or_slot(a);
                if cc.is_some() {
                    self.asm.alu_immediate(Alu::Cmp, width, a, value);
                } else {
                    self.asm.grouped(Opcode::plain(0xf7), 0, width, a);
                    self.asm.word(value as u32);
                }
            }
            Second::Rm(b) => {
                let first = if a == Source::Accumulator { INT } else { RAX };
                if first == RAX {
                    self.read_int(RAX, width, a);
                }
                if cc.is_some() { self.asm.alu(Alu::Cmp, width, first, b) } else { self.asm.op(TEST, width, first, b) }
            }
        }
        cc.unwrap_or(Cc::NOT_EQUAL)
    }

    pub(super) fn set_if(&mut self, cc: Cc) {
        self.asm.grouped(cc.set(), 0, W32, RAX);
        self.asm.op(MOVZX_8, W32, INT, RAX);
    }

    pub(super) fn select(&mut self, condition: Source, a: Source, b: Source, dst: Sink) {
        let is_zero = self.test(BinaryOp::I32Eq, condition, Source::Immediate(0));
        let (kept, other, cc) =
            if b == Source::Accumulator { (b, a, is_zero.inverted_if(true)) } else { (a, b, is_zero) };
        let other = self.register_or_slot(other);
        self.read_int(INT, W64, kept);
        self.asm.op(cc.cmov(), W64, INT, other);
        self.write(Kind::I64, dst);
    }

    pub(super) fn integer_unary(&mut self, op: UnaryOp, a: Source) {
        use UnaryOp::*;
        let (input, output) = (width_of(op.input()), width_of(op.output()));
        if matches!(op, I32Eqz | I64Eqz) {
            let is_zero =
                self.test(if op == I32Eqz { BinaryOp::I32Eq } else { BinaryOp::I64Eq }, a, Source::Immediate(0));
            return self.set_if(is_zero);
        }
        let (a, bits) = (self.register_or_slot(a), 8 * op.input().bytes());
        match op {
            I32Extend8S | I64Extend8S => self.asm.op(MOVSX_8, output, INT, a),
            I32Extend16S | I64Extend16S => self.asm.op(MOVSX_16, output, INT, a),
            I64ExtendI32S | I64Extend32S => self.asm.op(MOVSXD, W64, INT, a),
            I32WrapI64 | I64ExtendI32U => self.asm.op(LOAD, W32, INT, a),
            // The scans give a bit's index, which leading zeros count from the other end, or set the flag for zero.
            _ => {
                let is_leading = matches!(op, I32Clz | I64Clz);
                self.asm.op(Opcode::escaped(0xbc + u8::from(is_leading)), input, INT, a);
                self.asm.constant(RAX, if is_leading { 2 * bits - 1 } else { bits }.into());
                self.asm.op(Cc::EQUAL.cmov(), input, INT, RAX);
                if is_leading {
                    self.asm.alu_immediate(Alu::Xor, W32, INT, bits as i32 - 1);
                }
            }
        }
    }

    pub(super) fn integer_binary(&mut self, op: BinaryOp, a: Source, b: Source) {
        use BinaryOp::*;
        let width = width_of(op.input());
        match op {
            I32Add | I64Add => self.arithmetic(Alu::Add, width, a, b),
            I32Sub | I64Sub => self.arithmetic(Alu::Sub, width, a, b),
            I32And | I64And => self.arithmetic(Alu::And, width, a, b),
            I32Or | I64Or => self.arithmetic(Alu::Or, width, a, b),
            I32Xor | I64Xor => self.arithmetic(Alu::Xor, width, a, b),
            I32Mul | I64Mul => match self.pair(width, a, b) {
                Second::Rm(b) => self.asm.op(Opcode::escaped(0xaf), width, INT, b),
                Second::Immediate(value) => {
                    self.asm.op(Opcode::plain(0x69), width, INT, INT);
                    self.asm.word(value as u32);
                }
            },
            I32Rotl | I64Rotl => self.shift(0, width, a, b),
            I32Rotr | I64Rotr => self.shift(1, width, a, b),
            I32Shl | I64Shl => self.shift(4, width, a, b),
            I32ShrU | I64ShrU => self.shift(5, width, a, b),
            I32ShrS | I64ShrS => self.shift(7, width, a, b),
            _ if op.is_division() || matches!(op, I64MulHighS | I64MulHighU) => self.double_width(op, width, a, b),
            _ => {
                let holds = self.test(op, a, b);
                self.set_if(holds);
            }
        }
    }

    fn arithmetic(&mut self, op: Alu, width: Width, a: Source, b: Source) {
        match self.pair(width, a, b) {
            Second::Rm(b) => self.asm.alu(op, width, INT, b),
            Second::Immediate(value) => self.asm.alu_immediate(op, width, INT, value),
        }
    }

    /// The processor cuts the count down as Wasm does.
    fn shift(&mut self, number: u8, width: Width, a: Source, b: Source) {
        if let Source::Immediate(count) = b {
            self.read_int(INT, width, a);
            self.asm.grouped(Opcode::plain(0xc1), number, width, INT);
            return self.asm.byte(count as u8);
        }
        self.read_int(RAX, width, a);
        self.read_int(INT, width, b);
        self.asm.grouped(Opcode::plain(0xd3), number, width, RAX);
        self.asm.op(LOAD, width, INT, RAX);
    }

    /// These use `rdx`, which is kept in `r11` meanwhile. A division that might trap is retried.
    fn double_width(&mut self, op: BinaryOp, width: Width, a: Source, b: Source) {
        use BinaryOp::*;
        let is_signed = matches!(op, I32DivS | I64DivS | I32RemS | I64RemS | I64MulHighS);
        self.read_int(R10, width, b);
        if op.is_division() {
            self.asm.op(LEA, width, RAX, Rm::At(R10, is_signed.into()));
            self.asm.alu_immediate(Alu::Cmp, width, RAX, is_signed.into());
            self.retry_if(Cc::NOT_ABOVE);
        }
        self.read_int(RAX, width, a);
        self.asm.op(LOAD, W64, R11, RDX);
        match (op.is_division(), is_signed, width) {
            (false, ..) => {}
            (true, false, _) => self.asm.alu(Alu::Xor, W32, RDX, RDX),
            // `cdq` and `cqo`.
            (true, true, W32) => self.asm.byte(0x99),
            (true, true, W64) => self.asm.code.extend([0x48, 0x99]),
        }
        let number = if op.is_division() { 6 } else { 4 } + u8::from(is_signed);
        self.asm.grouped(Opcode::plain(0xf7), number, width, R10);
        self.asm.op(LOAD, width, INT, if matches!(op, I32DivS | I32DivU | I64DivS | I64DivU) { RAX } else { RDX });
        self.asm.op(LOAD, W64, RDX, R11);
    }
}
