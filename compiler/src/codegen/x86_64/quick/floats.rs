//! Float arithmetic, comparisons and conversions, as far as SSE2 has them.

use super::assembler::Width::{W32, W64};
use super::assembler::{Alu, Cc, FROM_VECTOR, LOAD, MOVAPS, Opcode, R10, RAX, Reg, Rm, TO_VECTOR, XORPS};
use super::{Emitter, FRAME, INT, SPARE_VECTOR, accumulator, width_of};
use crate::bytecode::ops::{BinaryOp, UnaryOp};
use crate::module::Kind;
use crate::quick::Source;

pub(super) const SCALAR_LOAD: u8 = 0x10;
pub(super) const SCALAR_STORE: u8 = 0x11;

/// The form of an operation that works on one float of this kind.
pub(super) fn scalar(kind: Kind, opcode: u8) -> Opcode {
    Opcode::escaped(opcode).prefixed(if kind == Kind::F32 { 0xf3 } else { 0xf2 })
}

#[derive(Clone, Copy)]
enum Unary {
    /// The opcode of an operation on the input's kind.
    Scalar(u8),
    /// The number of a bit operation, which is applied to the sign.
    Sign(u8),
    Reinterpret,
    FromSigned,
    FromUnsigned32,
    ToSigned,
    ToUnsigned32,
}

fn unary(op: UnaryOp) -> Option<Unary> {
    use UnaryOp::*;
    Some(match op {
        F32Sqrt | F64Sqrt => Unary::Scalar(0x51),
        F32DemoteF64 | F64PromoteF32 => Unary::Scalar(0x5a),
        F32Abs | F64Abs => Unary::Sign(6),
        F32Neg | F64Neg => Unary::Sign(7),
        I32ReinterpretF32 | I64ReinterpretF64 | F32ReinterpretI32 | F64ReinterpretI64 => Unary::Reinterpret,
        F32ConvertI32S | F64ConvertI32S | F32ConvertI64S | F64ConvertI64S => Unary::FromSigned,
        F32ConvertI32U | F64ConvertI32U => Unary::FromUnsigned32,
        I32TruncF32S | I32TruncF64S | I64TruncF32S | I64TruncF64S => Unary::ToSigned,
        I32TruncSatF32S | I32TruncSatF64S | I64TruncSatF32S | I64TruncSatF64S => Unary::ToSigned,
        I32TruncF32U | I32TruncF64U | I32TruncSatF32U | I32TruncSatF64U => Unary::ToUnsigned32,
        _ => return None,
    })
}

fn arithmetic(op: BinaryOp) -> Option<u8> {
    use BinaryOp::*;
    match op {
        F32Add | F64Add => Some(0x58),
        F32Mul | F64Mul => Some(0x59),
        F32Sub | F64Sub => Some(0x5c),
        F32Div | F64Div => Some(0x5e),
        _ => None,
    }
}

pub(super) fn has_unary(op: UnaryOp) -> bool {
    unary(op).is_some()
}

pub(super) fn has_binary(op: BinaryOp) -> bool {
    op.is_comparison() || arithmetic(op).is_some()
}

impl Emitter {
    pub(super) fn read_float(&mut self, reg: Reg, kind: Kind, source: Source) {
        match source {
            Source::Slot(slot) => self.asm.op(scalar(kind, SCALAR_LOAD), W32, reg, Rm::At(FRAME, slot)),
            Source::Accumulator if reg == accumulator(kind) => {}
            Source::Accumulator => self.asm.op(MOVAPS, W32, reg, accumulator(kind)),
            Source::Immediate(bits) => {
                self.asm.constant(RAX, bits);
                self.asm.op(TO_VECTOR, width_of(kind), reg, RAX);
            }
        }
    }

    /// Puts the first operand in `reg`, and gives the second.
    fn float_pair(&mut self, reg: Reg, kind: Kind, a: Source, b: Source) -> Rm {
        const SECOND: Reg = Reg(3);
        let second = if let Source::Slot(slot) = b {
            Rm::At(FRAME, slot)
        } else {
            self.read_float(SECOND, kind, b);
            SECOND.into()
        };
        self.read_float(reg, kind, a);
        second
    }

    /// A comparison that gives a mask needs no special case for NaNs.
    pub(super) fn compare_floats(&mut self, op: BinaryOp, a: Source, b: Source) -> Cc {
        use BinaryOp::*;
        let (predicate, a, b) = match op {
            F32Eq | F64Eq => (0, a, b),
            F32Lt | F64Lt => (1, a, b),
            F32Gt | F64Gt => (1, b, a),
            F32Le | F64Le => (2, a, b),
            F32Ge | F64Ge => (2, b, a),
            _ => (4, a, b),
        };
        let b = self.float_pair(SPARE_VECTOR, op.input(), a, b);
        self.asm.op(scalar(op.input(), 0xc2), W32, SPARE_VECTOR, b);
        self.asm.byte(predicate);
        self.asm.op(FROM_VECTOR, W32, SPARE_VECTOR, RAX);
        self.asm.alu(Alu::And, W32, RAX, RAX);
        Cc::NOT_EQUAL
    }

    pub(super) fn float_binary(&mut self, op: BinaryOp, a: Source, b: Source) {
        let (kind, result) = (op.input(), accumulator(op.input()));
        if let Some(opcode) = arithmetic(op) {
            let b = self.float_pair(result, kind, a, b);
            self.asm.op(scalar(kind, opcode), W32, result, b);
        } else {
            let holds = self.compare_floats(op, a, b);
            self.set_if(holds);
        }
    }

    pub(super) fn float_unary(&mut self, op: UnaryOp, a: Source) {
        let (input, output, result) = (op.input(), op.output(), accumulator(op.output()));
        match unary(op).unwrap_or_else(|| unreachable!("{op:?} is not supported")) {
            Unary::Scalar(opcode) => {
                self.read_float(result, input, a);
                self.asm.op(scalar(input, opcode), W32, result, result);
            }
            Unary::Sign(number) => {
                self.read_bits(RAX, input, a);
                self.asm.grouped(Opcode::escaped(0xba), number, width_of(input), RAX);
                self.asm.byte(8 * input.bytes() as u8 - 1);
                self.asm.op(TO_VECTOR, width_of(input), result, RAX);
            }
            Unary::Reinterpret if input.is_float_or_vector() => self.read_bits(INT, input, a),
            Unary::Reinterpret => {
                let a = self.register_or_slot(a);
                self.asm.op(TO_VECTOR, width_of(input), result, a);
            }
            kind @ (Unary::FromSigned | Unary::FromUnsigned32) => {
                self.read_int(RAX, width_of(input), a);
                self.asm.op(XORPS, W32, result, result);
                let width = if matches!(kind, Unary::FromSigned) { width_of(input) } else { W64 };
                self.asm.op(scalar(output, 0x2a), width, result, RAX);
            }
            // What is out of range gives the least integer, from which alone one cannot be taken.
            Unary::ToSigned => {
                self.read_float(SPARE_VECTOR, input, a);
                self.asm.op(scalar(input, 0x2c), width_of(output), RAX, SPARE_VECTOR);
                self.asm.alu_immediate(Alu::Cmp, width_of(output), RAX, 1);
                self.retry_if(Cc::OVERFLOW);
                self.asm.op(LOAD, width_of(output), INT, RAX);
            }
            Unary::ToUnsigned32 => {
                self.read_float(SPARE_VECTOR, input, a);
                self.asm.op(scalar(input, 0x2c), W64, RAX, SPARE_VECTOR);
                self.asm.op(LOAD, W32, R10, RAX);
                self.asm.alu(Alu::Cmp, W64, RAX, R10);
                self.retry_if(Cc::NOT_EQUAL);
                self.asm.op(LOAD, W32, INT, RAX);
            }
        }
    }
}
