//! Scalar, vector and wide arithmetic.

use super::*;
use crate::bytecode::ops::{BinaryOp, UnaryOp, VectorOp};

impl FunctionTranslator<'_> {
    pub(super) fn scalar(&mut self, operator: &Operator<'_>) -> bool {
        if let Some(op) = BinaryOp::from_operator(operator) {
            self.binary(op);
        } else if let Some(op) = UnaryOp::from_operator(operator) {
            self.unary(op);
        } else {
            return false;
        }
        true
    }

    #[inline(never)]
    pub(super) fn unary(&mut self, op: UnaryOp) {
        let a = self.pop();
        if let Operand::Const(a) = a
            && let Ok(result) = op.evaluate(a)
        {
            return self.push_const(result, op.output());
        }
        self.produce(op.output(), |dst| Instr::Unary { dst, op, a });
    }

    #[inline(never)]
    pub(super) fn binary(&mut self, op: BinaryOp) {
        let (b, a) = (self.pop(), self.pop());
        if let (Operand::Const(a), Operand::Const(b)) = (a, b)
            && let Ok(result) = op.evaluate(a, b)
        {
            return self.push_const(result, op.output());
        }
        self.produce(op.output(), |dst| Instr::Binary { dst, op, a, b });
    }

    pub(super) fn vector(&mut self, operator: &Operator<'_>) -> bool {
        match *operator {
            Operator::V128Const { value } => {
                self.produce(Kind::V128, |dst| Instr::VectorConst { dst, bytes: *value.bytes() });
            }
            Operator::I8x16Shuffle { lanes } => {
                let (b, a) = (self.pop_slot(), self.pop_slot());
                self.produce(Kind::V128, |dst| Instr::Shuffle { dst, a, b, lanes });
            }
            Operator::I32x4RelaxedDotI8x16I7x16AddS => {
                self.push_copy(2);
                self.push_copy(2);
                self.vector_op(VectorOp::I16x8RelaxedDotI8x16I7x16S, 0);
                self.vector_op(VectorOp::I32x4ExtAddPairwiseI16x8S, 0);
                self.vector_op(VectorOp::I32x4Add, 0);
                self.drop_below(&[Kind::V128], 2);
            }
            _ => return VectorOp::from_operator(operator).map(|(op, lane)| self.vector_op(op, lane)).is_some(),
        }
        true
    }

    pub(super) fn vector_op(&mut self, op: VectorOp, lane: u8) {
        let mut args = [Slot::from_u32(0); 3];
        args[..op.inputs().len()].iter_mut().rev().for_each(|arg| *arg = self.pop_slot());
        self.produce(op.output(), |dst| Instr::Vector { dst, op, lane, args });
    }

    pub(super) fn wide_arithmetic(&mut self, operator: &Operator<'_>) -> bool {
        use BinaryOp::*;
        match operator {
            Operator::I64MulWideS | Operator::I64MulWideU => {
                self.binary_of(I64Mul, 1, 0);
                self.binary_of(if matches!(operator, Operator::I64MulWideS) { I64MulHighS } else { I64MulHighU }, 2, 1);
                self.drop_below(&[Kind::I64; 2], 2);
            }
            Operator::I64Add128 | Operator::I64Sub128 => {
                let op = if matches!(operator, Operator::I64Add128) { I64Add } else { I64Sub };
                self.binary_of(op, 3, 1);
                self.binary_of(op, 3, 1);
                // The low half wrapped if it moved the wrong way from the first operand's.
                self.binary_of(if op == I64Add { I64LtU } else { I64GtU }, 1, 5);
                self.unary(UnaryOp::I64ExtendI32U);
                self.binary(op);
                self.drop_below(&[Kind::I64; 2], 4);
            }
            _ => return false,
        }
        true
    }

    /// Pushes the result for two entries, which stay on the stack.
    pub(super) fn binary_of(&mut self, op: BinaryOp, depth_a: usize, depth_b: usize) {
        let (a, b) = (self.stack.peek(depth_a).0, self.stack.peek(depth_b).0);
        self.produce(op.output(), |dst| Instr::Binary { dst, op, a, b });
    }

    pub(super) fn push_copy(&mut self, depth: usize) {
        let (src, kind) = self.stack.peek(depth);
        self.produce(kind, |dst| Instr::Copy { dst, src, kind });
    }

    /// Removes `count` entries from under the top ones.
    pub(super) fn drop_below(&mut self, top: &[Kind], count: usize) {
        let height = self.stack.height() - top.len() - count;
        self.copy_top_to(self.stack.slot_at(height), top);
        self.stack.truncate(height);
        self.push_slots(top);
    }
}
