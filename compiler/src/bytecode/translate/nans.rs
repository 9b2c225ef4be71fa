//! Makes each NaN that arithmetic produces the canonical one: positive and quiet, with no other bit of payload.
//!
//! The standard leaves those bits open, and they depend on the processor and on the order of operands. The test and
//! the replacement are ordinary instructions, so both tiers and every pass agree without knowing of them. Operators
//! that only move bits, such as `neg`, `copysign` and `pmin`, keep a NaN as it is.

use super::FunctionTranslator;
use crate::bytecode::ops::{BinaryOp, VectorOp};
use crate::bytecode::{Instr, Operand};
use crate::module::Kind;
use wasmparser::Operator;

/// The operators and the NaN of one width.
struct Width {
    differs: BinaryOp,
    lanes_are_equal: VectorOp,
    nan: u64,
    /// Half a vector of NaNs.
    nans: u64,
}

const SINGLE: Width = Width {
    differs: BinaryOp::F32Ne,
    lanes_are_equal: VectorOp::F32x4Eq,
    nan: 0x7fc0 << 16,
    nans: 0x7fc0_0000_7fc0_0000,
};
const DOUBLE: Width =
    Width { differs: BinaryOp::F64Ne, lanes_are_equal: VectorOp::F64x2Eq, nan: 0x7ff8 << 48, nans: 0x7ff8 << 48 };

/// The width of the floats that an operator computes, if one of them can be a NaN with open bits.
fn computed_width(operator: &Operator<'_>) -> Option<Width> {
    use Operator as Op;
    match operator {
        Op::F32Add | Op::F32Sub | Op::F32Mul | Op::F32Div | Op::F32Min | Op::F32Max | Op::F32Sqrt => Some(SINGLE),
        Op::F32Ceil | Op::F32Floor | Op::F32Trunc | Op::F32Nearest | Op::F32DemoteF64 => Some(SINGLE),
        Op::F32x4Add | Op::F32x4Sub | Op::F32x4Mul | Op::F32x4Div | Op::F32x4Min | Op::F32x4Max => Some(SINGLE),
        Op::F32x4Sqrt | Op::F32x4Ceil | Op::F32x4Floor | Op::F32x4Trunc | Op::F32x4Nearest => Some(SINGLE),
        Op::F32x4RelaxedMadd | Op::F32x4RelaxedNmadd | Op::F32x4RelaxedMin | Op::F32x4RelaxedMax => Some(SINGLE),
        Op::F32x4DemoteF64x2Zero => Some(SINGLE),
        Op::F64Add | Op::F64Sub | Op::F64Mul | Op::F64Div | Op::F64Min | Op::F64Max | Op::F64Sqrt => Some(DOUBLE),
        Op::F64Ceil | Op::F64Floor | Op::F64Trunc | Op::F64Nearest | Op::F64PromoteF32 => Some(DOUBLE),
        Op::F64x2Add | Op::F64x2Sub | Op::F64x2Mul | Op::F64x2Div | Op::F64x2Min | Op::F64x2Max => Some(DOUBLE),
        Op::F64x2Sqrt | Op::F64x2Ceil | Op::F64x2Floor | Op::F64x2Trunc | Op::F64x2Nearest => Some(DOUBLE),
        Op::F64x2RelaxedMadd | Op::F64x2RelaxedNmadd | Op::F64x2RelaxedMin | Op::F64x2RelaxedMax => Some(DOUBLE),
        Op::F64x2PromoteLowF32x4 => Some(DOUBLE),
        _ => None,
    }
}

impl FunctionTranslator<'_> {
    /// Comes after the translation of an operator.
    pub(super) fn canonicalize_nans(&mut self, operator: &Operator<'_>) {
        let Some(width) = computed_width(operator) else { return };
        match self.stack.peek(0) {
            (_, Kind::V128) => self.canonicalize_lanes(&width),
            (Operand::Const(bits), kind) => {
                if width.differs.evaluate(bits, bits) == Ok(1) {
                    self.pop();
                    self.push_const(width.nan, kind);
                }
            }
            (_, kind) => {
                self.binary_of(width.differs, 0, 0);
                let condition = self.pop();
                let b = self.pop();
                self.produce(kind, |dst| Instr::Select { dst, kind, condition, a: Operand::Const(width.nan), b });
            }
        }
    }

    fn canonicalize_lanes(&mut self, width: &Width) {
        let bytes = (u128::from(width.nans) << 64 | u128::from(width.nans)).to_le_bytes();
        self.produce(Kind::V128, |dst| Instr::VectorConst { dst, bytes });
        self.push_copy(1);
        self.push_copy(2);
        self.vector_op(width.lanes_are_equal, 0);
        self.vector_op(VectorOp::V128Bitselect, 0);
    }
}
