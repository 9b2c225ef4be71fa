//! Integer and float operators.

use super::lower::{Lowering, type_of};
use super::side_tables::to_cranelift;
use crate::abi::TrapCode;
use crate::bytecode::ops::{BinaryOp, UnaryOp};
use crate::graph::Value;
use cranelift_codegen::ir::condcodes::{CondCode, FloatCC, IntCC};
use cranelift_codegen::ir::{self, InstBuilder, types};

enum Comparison {
    Int(IntCC),
    Float(FloatCC),
}

fn comparison(op: BinaryOp) -> Comparison {
    use BinaryOp::*;
    match op {
        I32Eq | I64Eq => Comparison::Int(IntCC::Equal),
        I32Ne | I64Ne => Comparison::Int(IntCC::NotEqual),
        I32LtS | I64LtS => Comparison::Int(IntCC::SignedLessThan),
        I32GtS | I64GtS => Comparison::Int(IntCC::SignedGreaterThan),
        I32LeS | I64LeS => Comparison::Int(IntCC::SignedLessThanOrEqual),
        I32GeS | I64GeS => Comparison::Int(IntCC::SignedGreaterThanOrEqual),
        I32LtU | I64LtU => Comparison::Int(IntCC::UnsignedLessThan),
        I32GtU | I64GtU => Comparison::Int(IntCC::UnsignedGreaterThan),
        I32LeU | I64LeU => Comparison::Int(IntCC::UnsignedLessThanOrEqual),
        I32GeU | I64GeU => Comparison::Int(IntCC::UnsignedGreaterThanOrEqual),
        F32Eq | F64Eq => Comparison::Float(FloatCC::Equal),
        F32Ne | F64Ne => Comparison::Float(FloatCC::NotEqual),
        F32Lt | F64Lt => Comparison::Float(FloatCC::LessThan),
        F32Gt | F64Gt => Comparison::Float(FloatCC::GreaterThan),
        F32Le | F64Le => Comparison::Float(FloatCC::LessThanOrEqual),
        F32Ge | F64Ge => Comparison::Float(FloatCC::GreaterThanOrEqual),
        _ => unreachable!("{op:?} is no comparison"),
    }
}

impl Lowering<'_> {
    /// Something to test, emitted here so that it fuses with the instruction that tests it.
    pub fn condition(&mut self, value: Value, negate: bool) -> ir::Value {
        let Some((op, a, b)) = self.graph.comparison(value) else {
            let value = self.get(value);
            return self.b.ins().icmp_imm_u(if negate { IntCC::Equal } else { IntCC::NotEqual }, value, 0);
        };
        if let Some(inner) = self.graph.negated_comparison(value) {
            return self.condition(inner, !negate);
        }
        self.compare(op, a, b, negate)
    }

    fn compare(&mut self, op: BinaryOp, a: Value, b: Value, negate: bool) -> ir::Value {
        let (a, b) = (self.get(a), self.get(b));
        match comparison(op) {
            Comparison::Int(code) => self.b.ins().icmp(if negate { code.complement() } else { code }, a, b),
            Comparison::Float(code) => self.b.ins().fcmp(if negate { code.complement() } else { code }, a, b),
        }
    }

    /// Traps where the processor's own division would fault.
    fn check_division(&mut self, op: BinaryOp, a: ir::Value, b: ir::Value) {
        let least = match op {
            BinaryOp::I32DivS => Some(i32::MIN.into()),
            BinaryOp::I64DivS => Some(i64::MIN),
            BinaryOp::I32DivU | BinaryOp::I32RemS | BinaryOp::I32RemU => None,
            BinaryOp::I64DivU | BinaryOp::I64RemS | BinaryOp::I64RemU => None,
            _ => return,
        };
        self.b.ins().trapz(b, ir::TrapCode::INTEGER_DIVISION_BY_ZERO);
        if let Some(least) = least {
            let is_least = self.b.ins().icmp_imm_s(IntCC::Equal, a, least);
            let negates = self.b.ins().icmp_imm_s(IntCC::Equal, b, -1);
            let overflows = self.b.ins().band(is_least, negates);
            self.b.ins().trapnz(overflows, ir::TrapCode::INTEGER_OVERFLOW);
        }
    }

    pub fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> ir::Value {
        use BinaryOp::*;
        if op.is_comparison() {
            // Not through `condition`: the spiller has made only these two operands available here.
            let holds = self.compare(op, a, b, false);
            return self.b.ins().uextend(types::I64, holds);
        }
        if matches!(op, I32Xor | I64Xor) && self.graph.bits(b) == Some(u64::MAX >> (64 - 8 * op.input().bytes())) {
            let a = self.get(a);
            return self.b.ins().bnot(a);
        }
        let (a, b) = (self.get(a), self.float_operand(b));
        if self.request.target.for_valgrind {
            self.check_division(op, a, b);
        }
        let ins = self.b.ins();
        match op {
            I32Add | I64Add => ins.iadd(a, b),
            I32Sub | I64Sub => ins.isub(a, b),
            I32Mul | I64Mul => ins.imul(a, b),
            I32DivS | I64DivS => ins.sdiv(a, b),
            I32DivU | I64DivU => ins.udiv(a, b),
            I32RemS | I64RemS => ins.srem(a, b),
            I32RemU | I64RemU => ins.urem(a, b),
            I32And | I64And => ins.band(a, b),
            I32Or | I64Or => ins.bor(a, b),
            I32Xor | I64Xor => ins.bxor(a, b),
            I32Shl | I64Shl => ins.ishl(a, b),
            I32ShrS | I64ShrS => ins.sshr(a, b),
            I32ShrU | I64ShrU => ins.ushr(a, b),
            I32Rotl | I64Rotl => ins.rotl(a, b),
            I32Rotr | I64Rotr => ins.rotr(a, b),
            F32Add | F64Add => ins.fadd(a, b),
            F32Sub | F64Sub => ins.fsub(a, b),
            F32Mul | F64Mul => ins.fmul(a, b),
            F32Div | F64Div => ins.fdiv(a, b),
            F32Min | F64Min => self.jumping(|this| this.b.ins().fmin(a, b)),
            F32Max | F64Max => self.jumping(|this| this.b.ins().fmax(a, b)),
            F32Copysign | F64Copysign => ins.fcopysign(a, b),
            I64MulHighS => ins.smulhi(a, b),
            I64MulHighU => ins.umulhi(a, b),
            _ => unreachable!("{op:?} is a comparison"),
        }
    }

    pub fn unary(&mut self, op: UnaryOp, a: Value) -> ir::Value {
        use UnaryOp::*;
        let (a, ty) = (self.get(a), type_of(op.output()));
        if matches!(op, I31GetS | I31GetU) {
            self.b.ins().trapz(a, to_cranelift(TrapCode::NullReference));
        }
        let ins = self.b.ins();
        match op {
            I32Eqz | I64Eqz => unreachable!("folding makes this a comparison"),
            I32Clz | I64Clz => ins.clz(a),
            I32Ctz | I64Ctz => ins.ctz(a),
            I32Popcnt | I64Popcnt => ins.popcnt(a),
            I32Extend8S | I64Extend8S => self.extend_from(types::I8, ty, a),
            I32Extend16S | I64Extend16S => self.extend_from(types::I16, ty, a),
            I64Extend32S => self.extend_from(types::I32, ty, a),
            I32WrapI64 => ins.ireduce(ty, a),
            I64ExtendI32S => ins.sextend(ty, a),
            I64ExtendI32U => unreachable!("widening needs no instruction of its own"),
            F32DemoteF64 => ins.fdemote(ty, a),
            F64PromoteF32 => ins.fpromote(ty, a),
            I32ReinterpretF32 | I64ReinterpretF64 | F32ReinterpretI32 | F64ReinterpretI64 => self.reinterpret(a, ty),
            F32Abs | F64Abs if !self.processor.loads_float_constants => ins.fabs(a),
            F32Abs | F64Abs => {
                let mask = self.float_constant(u64::MAX >> (65 - ty.bits()), ty);
                self.b.ins().band(a, mask)
            }
            F32Neg | F64Neg => ins.fneg(a),
            F32Sqrt | F64Sqrt => ins.sqrt(a),
            F32Ceil | F64Ceil => ins.ceil(a),
            F32Floor | F64Floor => ins.floor(a),
            F32Trunc | F64Trunc => ins.trunc(a),
            F32Nearest | F64Nearest => ins.nearest(a),
            I32TruncF32S | I32TruncF64S | I64TruncF32S | I64TruncF64S => {
                self.jumping(|this| this.b.ins().fcvt_to_sint(ty, a))
            }
            I32TruncSatF32S | I32TruncSatF64S | I64TruncSatF32S | I64TruncSatF64S => {
                self.jumping(|this| this.b.ins().fcvt_to_sint_sat(ty, a))
            }
            F32ConvertI32S | F32ConvertI64S | F64ConvertI32S | F64ConvertI64S => ins.fcvt_from_sint(ty, a),
            I32TruncF32U | I32TruncF64U if self.processor.truncates_to_unsigned => ins.fcvt_to_uint(ty, a),
            I32TruncSatF32U | I32TruncSatF64U if self.processor.truncates_to_unsigned => ins.fcvt_to_uint_sat(ty, a),
            // A wider signed conversion covers the range.
            I32TruncF32U | I32TruncF64U => {
                let wide = self.jumping(|this| this.b.ins().fcvt_to_sint(types::I64, a));
                let excess = self.b.ins().ushr_imm_u(wide, 32);
                self.b.ins().trapnz(excess, ir::TrapCode::INTEGER_OVERFLOW);
                self.b.ins().ireduce(ty, wide)
            }
            I32TruncSatF32U | I32TruncSatF64U => {
                let wide = self.jumping(|this| this.b.ins().fcvt_to_sint_sat(types::I64, a));
                let [least, most] = [0, u32::MAX].map(|bound| self.b.ins().iconst(types::I64, i64::from(bound)));
                let positive = self.b.ins().smax(wide, least);
                let clamped = self.b.ins().smin(positive, most);
                self.b.ins().ireduce(ty, clamped)
            }
            I64TruncF32U | I64TruncF64U => ins.fcvt_to_uint(ty, a),
            I64TruncSatF32U | I64TruncSatF64U => ins.fcvt_to_uint_sat(ty, a),
            F32ConvertI32U | F32ConvertI64U | F64ConvertI32U | F64ConvertI64U => ins.fcvt_from_uint(ty, a),
            RefI31 => {
                let shifted = ins.ishl_imm_u(a, 1);
                self.b.ins().bor_imm_u(shifted, 1)
            }
            I31GetS => ins.sshr_imm_u(a, 1),
            I31GetU => ins.ushr_imm_u(a, 1),
        }
    }

    fn extend_from(&mut self, narrow: ir::Type, wide: ir::Type, value: ir::Value) -> ir::Value {
        let low = self.b.ins().ireduce(narrow, value);
        self.b.ins().sextend(wide, low)
    }
}
