//! SIMD operators. Those of several instructions have the shapes that Cranelift's back ends match as one.

use super::lower::{IrValues, Lowering};
use crate::bytecode::ops::VectorOp::{self, *};
use crate::graph::Value;
use crate::module::Kind;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{self, InstBuilder, Opcode, types};

/// The lanes of the operands, or of the result if they are scalars.
fn lanes_of(op: VectorOp) -> ir::Type {
    match op {
        I16x8Abs
        | I16x8Neg
        | I32x4ExtendLowI16x8S
        | I32x4ExtendHighI16x8S
        | I32x4ExtAddPairwiseI16x8S
        | I32x4ExtendLowI16x8U
        | I32x4ExtendHighI16x8U
        | I32x4ExtAddPairwiseI16x8U
        | I8x16NarrowI16x8S
        | I8x16NarrowI16x8U
        | I16x8Add
        | I16x8Sub
        | I16x8Mul
        | I16x8Eq
        | I16x8Ne
        | I16x8LtS
        | I16x8GtS
        | I16x8LeS
        | I16x8GeS
        | I16x8MinS
        | I16x8MaxS
        | I16x8AddSatS
        | I16x8SubSatS
        | I16x8LtU
        | I16x8GtU
        | I16x8LeU
        | I16x8GeU
        | I16x8MinU
        | I16x8MaxU
        | I16x8AddSatU
        | I16x8SubSatU
        | I16x8AvgrU
        | I32x4ExtMulLowI16x8S
        | I32x4ExtMulHighI16x8S
        | I32x4ExtMulLowI16x8U
        | I32x4ExtMulHighI16x8U
        | I16x8Q15MulrSatS
        | I32x4DotI16x8S
        | I16x8AllTrue
        | I16x8Bitmask
        | I16x8Shl
        | I16x8ShrS
        | I16x8ShrU
        | I16x8Splat
        | I16x8ReplaceLane
        | I16x8ExtractLaneS
        | I16x8ExtractLaneU => types::I16X8,
        I32x4Abs
        | I32x4Neg
        | I64x2ExtendLowI32x4S
        | I64x2ExtendHighI32x4S
        | I64x2ExtendLowI32x4U
        | I64x2ExtendHighI32x4U
        | F32x4ConvertI32x4S
        | F64x2ConvertLowI32x4S
        | F32x4ConvertI32x4U
        | F64x2ConvertLowI32x4U
        | I16x8NarrowI32x4S
        | I16x8NarrowI32x4U
        | I32x4Add
        | I32x4Sub
        | I32x4Mul
        | I32x4Eq
        | I32x4Ne
        | I32x4LtS
        | I32x4GtS
        | I32x4LeS
        | I32x4GeS
        | I32x4MinS
        | I32x4MaxS
        | I32x4LtU
        | I32x4GtU
        | I32x4LeU
        | I32x4GeU
        | I32x4MinU
        | I32x4MaxU
        | I64x2ExtMulLowI32x4S
        | I64x2ExtMulHighI32x4S
        | I64x2ExtMulLowI32x4U
        | I64x2ExtMulHighI32x4U
        | I32x4AllTrue
        | I32x4Bitmask
        | I32x4Shl
        | I32x4ShrS
        | I32x4ShrU
        | I32x4Splat
        | I32x4ReplaceLane
        | I32x4ExtractLane => types::I32X4,
        I64x2Abs | I64x2Neg | I64x2Add | I64x2Sub | I64x2Mul | I64x2Eq | I64x2Ne | I64x2LtS | I64x2GtS | I64x2LeS
        | I64x2GeS | I64x2AllTrue | I64x2Bitmask | I64x2Shl | I64x2ShrS | I64x2ShrU | I64x2Splat | I64x2ReplaceLane
        | I64x2ExtractLane => types::I64X2,
        F32x4Abs | F32x4Neg | F32x4Sqrt | F32x4Ceil | F32x4Floor | F32x4Trunc | F32x4Nearest | I32x4TruncSatF32x4S
        | I32x4TruncSatF32x4U | F64x2PromoteLowF32x4 | F32x4Add | F32x4Sub | F32x4Mul | F32x4Div | F32x4Min
        | F32x4Max | F32x4PMin | F32x4PMax | F32x4Eq | F32x4Ne | F32x4Lt | F32x4Gt | F32x4Le | F32x4Ge
        | F32x4RelaxedMadd | F32x4RelaxedNmadd | F32x4Splat | F32x4ReplaceLane | F32x4ExtractLane => types::F32X4,
        F64x2Abs
        | F64x2Neg
        | F64x2Sqrt
        | F64x2Ceil
        | F64x2Floor
        | F64x2Trunc
        | F64x2Nearest
        | I32x4TruncSatF64x2SZero
        | I32x4TruncSatF64x2UZero
        | F32x4DemoteF64x2Zero
        | F64x2Add
        | F64x2Sub
        | F64x2Mul
        | F64x2Div
        | F64x2Min
        | F64x2Max
        | F64x2PMin
        | F64x2PMax
        | F64x2Eq
        | F64x2Ne
        | F64x2Lt
        | F64x2Gt
        | F64x2Le
        | F64x2Ge
        | F64x2RelaxedMadd
        | F64x2RelaxedNmadd
        | F64x2Splat
        | F64x2ReplaceLane
        | F64x2ExtractLane => types::F64X2,
        _ => types::I8X16,
    }
}

impl Lowering<'_> {
    pub fn vector(&mut self, op: VectorOp, lane: u8, args: &[Value]) -> ir::Value {
        let ty = lanes_of(op);
        let fills_a_lane = matches!(op, I8x16Splat | I16x8Splat | I8x16ReplaceLane | I16x8ReplaceLane);
        let operand = |&arg: &Value| {
            if self.graph.kind(arg) == Kind::V128 {
                return self.get_as(arg, ty);
            }
            let scalar = self.get(arg);
            if fills_a_lane { self.b.ins().ireduce(ty.lane_type(), scalar) } else { scalar }
        };
        let operands: IrValues = args.iter().map(operand).collect();
        let [a, b, c] = std::array::from_fn(|index| operands[index.min(operands.len() - 1)]);
        let ins = self.b.ins();
        match op {
            V128Not => ins.bnot(a),
            V128And => ins.band(a, b),
            V128AndNot => ins.band_not(a, b),
            V128Or => ins.bor(a, b),
            V128Xor => ins.bxor(a, b),
            V128Bitselect => ins.bitselect(c, a, b),
            I8x16Swizzle => ins.swizzle(a, b),
            I8x16Popcnt => ins.popcnt(a),
            I8x16Abs | I16x8Abs | I32x4Abs | I64x2Abs => ins.iabs(a),
            I8x16Neg | I16x8Neg | I32x4Neg | I64x2Neg => ins.ineg(a),
            I8x16Bitmask | I16x8Bitmask | I32x4Bitmask | I64x2Bitmask => ins.vhigh_bits(types::I32, a),
            I8x16Shl | I16x8Shl | I32x4Shl | I64x2Shl => ins.ishl(a, b),
            I8x16ShrS | I16x8ShrS | I32x4ShrS | I64x2ShrS => ins.sshr(a, b),
            I8x16ShrU | I16x8ShrU | I32x4ShrU | I64x2ShrU => ins.ushr(a, b),
            I8x16Add | I16x8Add | I32x4Add | I64x2Add => ins.iadd(a, b),
            I8x16Sub | I16x8Sub | I32x4Sub | I64x2Sub => ins.isub(a, b),
            I16x8Mul | I32x4Mul | I64x2Mul => ins.imul(a, b),
            I8x16MinS | I16x8MinS | I32x4MinS => ins.smin(a, b),
            I8x16MinU | I16x8MinU | I32x4MinU => ins.umin(a, b),
            I8x16MaxS | I16x8MaxS | I32x4MaxS => ins.smax(a, b),
            I8x16MaxU | I16x8MaxU | I32x4MaxU => ins.umax(a, b),
            I8x16AddSatS | I16x8AddSatS => ins.sadd_sat(a, b),
            I8x16AddSatU | I16x8AddSatU => ins.uadd_sat(a, b),
            I8x16SubSatS | I16x8SubSatS => ins.ssub_sat(a, b),
            I8x16SubSatU | I16x8SubSatU => ins.usub_sat(a, b),
            I8x16AvgrU | I16x8AvgrU => ins.avg_round(a, b),
            I8x16NarrowI16x8S | I16x8NarrowI32x4S => ins.snarrow(a, b),
            I8x16NarrowI16x8U | I16x8NarrowI32x4U => ins.unarrow(a, b),
            I16x8Q15MulrSatS => ins.sqmul_round_sat(a, b),
            I8x16Eq | I16x8Eq | I32x4Eq | I64x2Eq => ins.icmp(IntCC::Equal, a, b),
            I8x16Ne | I16x8Ne | I32x4Ne | I64x2Ne => ins.icmp(IntCC::NotEqual, a, b),
            I8x16LtS | I16x8LtS | I32x4LtS | I64x2LtS => ins.icmp(IntCC::SignedLessThan, a, b),
            I8x16GtS | I16x8GtS | I32x4GtS | I64x2GtS => ins.icmp(IntCC::SignedGreaterThan, a, b),
            I8x16LeS | I16x8LeS | I32x4LeS | I64x2LeS => ins.icmp(IntCC::SignedLessThanOrEqual, a, b),
            I8x16GeS | I16x8GeS | I32x4GeS | I64x2GeS => ins.icmp(IntCC::SignedGreaterThanOrEqual, a, b),
            I8x16LtU | I16x8LtU | I32x4LtU => ins.icmp(IntCC::UnsignedLessThan, a, b),
            I8x16GtU | I16x8GtU | I32x4GtU => ins.icmp(IntCC::UnsignedGreaterThan, a, b),
            I8x16LeU | I16x8LeU | I32x4LeU => ins.icmp(IntCC::UnsignedLessThanOrEqual, a, b),
            I8x16GeU | I16x8GeU | I32x4GeU => ins.icmp(IntCC::UnsignedGreaterThanOrEqual, a, b),
            F32x4Eq | F64x2Eq => ins.fcmp(FloatCC::Equal, a, b),
            F32x4Ne | F64x2Ne => ins.fcmp(FloatCC::NotEqual, a, b),
            F32x4Lt | F64x2Lt => ins.fcmp(FloatCC::LessThan, a, b),
            F32x4Gt | F64x2Gt => ins.fcmp(FloatCC::GreaterThan, a, b),
            F32x4Le | F64x2Le => ins.fcmp(FloatCC::LessThanOrEqual, a, b),
            F32x4Ge | F64x2Ge => ins.fcmp(FloatCC::GreaterThanOrEqual, a, b),
            F32x4Abs | F64x2Abs => ins.fabs(a),
            F32x4Neg | F64x2Neg => ins.fneg(a),
            F32x4Sqrt | F64x2Sqrt => ins.sqrt(a),
            F32x4Ceil | F64x2Ceil => ins.ceil(a),
            F32x4Floor | F64x2Floor => ins.floor(a),
            F32x4Trunc | F64x2Trunc => ins.trunc(a),
            F32x4Nearest | F64x2Nearest => ins.nearest(a),
            F32x4Add | F64x2Add => ins.fadd(a, b),
            F32x4Sub | F64x2Sub => ins.fsub(a, b),
            F32x4Mul | F64x2Mul => ins.fmul(a, b),
            F32x4Div | F64x2Div => ins.fdiv(a, b),
            F32x4Min | F64x2Min => ins.fmin(a, b),
            F32x4Max | F64x2Max => ins.fmax(a, b),
            I16x8ExtendLowI8x16S | I32x4ExtendLowI16x8S | I64x2ExtendLowI32x4S => ins.swiden_low(a),
            I16x8ExtMulLowI8x16S | I32x4ExtMulLowI16x8S | I64x2ExtMulLowI32x4S => {
                self.widening_product(Opcode::SwidenLow, a, b)
            }
            I16x8ExtendLowI8x16U | I32x4ExtendLowI16x8U | I64x2ExtendLowI32x4U => ins.uwiden_low(a),
            I16x8ExtMulLowI8x16U | I32x4ExtMulLowI16x8U | I64x2ExtMulLowI32x4U => {
                self.widening_product(Opcode::UwidenLow, a, b)
            }
            I16x8ExtendHighI8x16S | I32x4ExtendHighI16x8S | I64x2ExtendHighI32x4S => ins.swiden_high(a),
            I16x8ExtMulHighI8x16S | I32x4ExtMulHighI16x8S | I64x2ExtMulHighI32x4S => {
                self.widening_product(Opcode::SwidenHigh, a, b)
            }
            I16x8ExtendHighI8x16U | I32x4ExtendHighI16x8U | I64x2ExtendHighI32x4U => ins.uwiden_high(a),
            I16x8ExtMulHighI8x16U | I32x4ExtMulHighI16x8U | I64x2ExtMulHighI32x4U => {
                self.widening_product(Opcode::UwidenHigh, a, b)
            }
            I32x4TruncSatF32x4S => ins.fcvt_to_sint_sat(types::I32X4, a),
            I32x4TruncSatF32x4U => ins.fcvt_to_uint_sat(types::I32X4, a),
            F32x4ConvertI32x4S => ins.fcvt_from_sint(types::F32X4, a),
            F32x4ConvertI32x4U => ins.fcvt_from_uint(types::F32X4, a),
            F32x4DemoteF64x2Zero => ins.fvdemote(a),
            F64x2PromoteLowF32x4 => ins.fvpromote_low(a),
            I32x4ExtractLane | I64x2ExtractLane | F32x4ExtractLane | F64x2ExtractLane => ins.extractlane(a, lane),
            I8x16Splat | I16x8Splat | I32x4Splat | I64x2Splat | F32x4Splat | F64x2Splat => ins.splat(ty, a),
            I8x16ReplaceLane | I16x8ReplaceLane | I32x4ReplaceLane | I64x2ReplaceLane | F32x4ReplaceLane
            | F64x2ReplaceLane => ins.insertlane(a, b, lane),
            _ => self.compound_vector(op, lane, ty, [a, b, c]),
        }
    }

    fn widen_half(&mut self, opcode: Opcode, value: ir::Value) -> ir::Value {
        let ty = self.b.func.dfg.value_type(value);
        let (inst, dfg) = self.b.ins().Unary(opcode, ty, value);
        dfg.first_result(inst)
    }

    fn widening_product(&mut self, opcode: Opcode, a: ir::Value, b: ir::Value) -> ir::Value {
        let (a, b) = (self.widen_half(opcode, a), self.widen_half(opcode, b));
        self.b.ins().imul(a, b)
    }

    fn zero_vector(&mut self, ty: ir::Type) -> ir::Value {
        let zero = self.b.func.dfg.constants.insert([0; 16][..].into());
        self.b.ins().vconst(ty, zero)
    }

    fn compound_vector(&mut self, op: VectorOp, lane: u8, ty: ir::Type, [a, b, c]: [ir::Value; 3]) -> ir::Value {
        const SIGNED: [Opcode; 2] = [Opcode::SwidenLow, Opcode::SwidenHigh];
        const UNSIGNED: [Opcode; 2] = [Opcode::UwidenLow, Opcode::UwidenHigh];
        match op {
            V128AnyTrue | I8x16AllTrue | I16x8AllTrue | I32x4AllTrue | I64x2AllTrue => {
                let holds = if op == V128AnyTrue { self.b.ins().vany_true(a) } else { self.b.ins().vall_true(a) };
                self.b.ins().uextend(types::I32, holds)
            }
            I8x16ExtractLaneS | I16x8ExtractLaneS => {
                let narrow = self.b.ins().extractlane(a, lane);
                self.b.ins().sextend(types::I32, narrow)
            }
            I8x16ExtractLaneU | I16x8ExtractLaneU => {
                let narrow = self.b.ins().extractlane(a, lane);
                self.b.ins().uextend(types::I32, narrow)
            }
            I16x8ExtAddPairwiseI8x16S
            | I32x4ExtAddPairwiseI16x8S
            | I16x8ExtAddPairwiseI8x16U
            | I32x4ExtAddPairwiseI16x8U => {
                let is_signed = matches!(op, I16x8ExtAddPairwiseI8x16S | I32x4ExtAddPairwiseI16x8S);
                let [low, high] = if is_signed { SIGNED } else { UNSIGNED }.map(|opcode| self.widen_half(opcode, a));
                self.b.ins().iadd_pairwise(low, high)
            }
            I32x4DotI16x8S | I16x8RelaxedDotI8x16I7x16S => {
                let [low, high] = SIGNED.map(|opcode| self.widening_product(opcode, a, b));
                self.b.ins().iadd_pairwise(low, high)
            }
            F32x4PMin | F64x2PMin | F32x4PMax | F64x2PMax => {
                let (less, greater) = if matches!(op, F32x4PMin | F64x2PMin) { (b, a) } else { (a, b) };
                let takes_second = self.b.ins().fcmp(FloatCC::LessThan, less, greater);
                let mask = self.reinterpret(takes_second, ty);
                self.b.ins().bitselect(mask, b, a)
            }
            F32x4RelaxedMadd | F64x2RelaxedMadd => {
                let product = self.b.ins().fmul(a, b);
                self.b.ins().fadd(product, c)
            }
            F32x4RelaxedNmadd | F64x2RelaxedNmadd => {
                let product = self.b.ins().fmul(a, b);
                self.b.ins().fsub(c, product)
            }
            I32x4TruncSatF64x2SZero => {
                let (wide, zero) = (self.b.ins().fcvt_to_sint_sat(types::I64X2, a), self.zero_vector(types::I64X2));
                self.b.ins().snarrow(wide, zero)
            }
            I32x4TruncSatF64x2UZero => {
                let (wide, zero) = (self.b.ins().fcvt_to_uint_sat(types::I64X2, a), self.zero_vector(types::I64X2));
                self.b.ins().uunarrow(wide, zero)
            }
            F64x2ConvertLowI32x4S => {
                let wide = self.b.ins().swiden_low(a);
                self.b.ins().fcvt_from_sint(types::F64X2, wide)
            }
            F64x2ConvertLowI32x4U => {
                let wide = self.b.ins().uwiden_low(a);
                self.b.ins().fcvt_from_uint(types::F64X2, wide)
            }
            _ => unreachable!("{op:?} is one instruction"),
        }
    }
}
