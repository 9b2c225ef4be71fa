//! Division by a constant, as a multiplication by its reciprocal.

use super::fold::sized;
use super::{BlockId, Graph, Value};
use crate::bytecode::ops::BinaryOp::{self, *};
use crate::bytecode::ops::UnaryOp;
use crate::module::Kind;

impl Graph<'_> {
    /// Gives nothing for the divisors that can trap.
    pub(super) fn divide_by_constant(&mut self, block: BlockId, op: BinaryOp, x: Value, divisor: u64) -> Option<Value> {
        let kind = op.input();
        let signed = if kind == Kind::I32 { i64::from(divisor as i32) } else { divisor as i64 };
        let quotient = match op {
            _ if divisor == 0 => return None,
            I32RemU | I64RemU if divisor.is_power_of_two() => {
                return Some(self.binary_with(block, sized(kind, I32And, I64And), x, divisor - 1));
            }
            I32DivU | I64DivU | I32RemU | I64RemU => self.unsigned_quotient(block, kind, x, divisor),
            _ if signed == -1 => return None,
            _ if signed > 0 => self.signed_quotient(block, kind, x, signed.unsigned_abs()),
            _ => {
                let (zero, negated) =
                    (self.constant(0, kind), self.signed_quotient(block, kind, x, signed.unsigned_abs()));
                self.binary(block, sized(kind, I32Sub, I64Sub), zero, negated)
            }
        };
        if matches!(op, I32DivS | I32DivU | I64DivS | I64DivU) {
            return Some(quotient);
        }
        let multiple = self.binary_with(block, sized(kind, I32Mul, I64Mul), quotient, divisor);
        Some(self.binary(block, sized(kind, I32Sub, I64Sub), x, multiple))
    }

    fn unsigned_quotient(&mut self, block: BlockId, kind: Kind, x: Value, divisor: u64) -> Value {
        let log = divisor.ilog2();
        if divisor.is_power_of_two() {
            return self.binary_with(block, sized(kind, I32ShrU, I64ShrU), x, log.into());
        }
        if kind == Kind::I32 {
            // A 64-bit reciprocal is precise enough for every 32-bit dividend.
            let wide = self.unary(block, UnaryOp::I64ExtendI32U, x);
            let high = self.binary_with(block, I64MulHighU, wide, u64::MAX / divisor + 1);
            return self.unary(block, UnaryOp::I32WrapI64, high);
        }
        let (power, wide) = (1u128 << (64 + log), u128::from(divisor));
        if wide - power % wide <= 1 << log {
            let high = self.binary_with(block, I64MulHighU, x, (power / wide + 1) as u64);
            return self.binary_with(block, I64ShrU, high, log.into());
        }
        // The reciprocal needs 65 bits. Its top bit stands for adding `x`, which is done in halves to not overflow.
        let reciprocal = 2 * (power / wide) + 2 * (power % wide) / wide + 1;
        let high = self.binary_with(block, I64MulHighU, x, reciprocal as u64);
        let difference = self.binary(block, I64Sub, x, high);
        let half = self.binary_with(block, I64ShrU, difference, 1);
        let mean = self.binary(block, I64Add, half, high);
        self.binary_with(block, I64ShrU, mean, log.into())
    }

    /// Shifts and multiplications round down, so a negative dividend needs a correction towards zero.
    fn signed_quotient(&mut self, block: BlockId, kind: Kind, x: Value, divisor: u64) -> Value {
        let (log, width) = (u64::from(divisor.ilog2()), u64::from(8 * kind.bytes()));
        if divisor == 1 {
            return x;
        }
        let sign = self.binary_with(block, sized(kind, I32ShrS, I64ShrS), x, width - 1);
        if divisor.is_power_of_two() {
            let bias = self.binary_with(block, sized(kind, I32ShrU, I64ShrU), sign, width - log);
            let biased = self.binary(block, sized(kind, I32Add, I64Add), x, bias);
            return self.binary_with(block, sized(kind, I32ShrS, I64ShrS), biased, log);
        }
        let floor = if kind == Kind::I32 {
            let wide = self.unary(block, UnaryOp::I64ExtendI32S, x);
            let high = self.binary_with(block, I64MulHighS, wide, u64::MAX / divisor + 1);
            self.unary(block, UnaryOp::I32WrapI64, high)
        } else {
            // The reciprocal has its top bit set and so counts as negative; adding `x` makes up for that.
            let high =
                self.binary_with(block, I64MulHighS, x, ((1u128 << (64 + log)) / u128::from(divisor) + 1) as u64);
            let sum = self.binary(block, I64Add, high, x);
            self.binary_with(block, I64ShrS, sum, log)
        };
        self.binary(block, sized(kind, I32Sub, I64Sub), floor, sign)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::module::ModuleInfo;

    /// With a constant dividend the emitted sequence folds, so its result can be read off.
    #[test]
    fn the_sequences_agree_with_division() {
        let module = ModuleInfo::default();
        let mut seed = 0x2545_f491_4f6c_dd1d_u64;
        let mut samples: Vec<u64> =
            (0..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) + 1]).chain(0..20).collect();
        samples.extend((0..64).map(|shift| {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            seed >> shift
        }));
        samples.extend(samples.clone().iter().map(|sample| sample.wrapping_neg()));
        for op in BinaryOp::ALL.iter().copied().filter(|op| op.is_division()) {
            let mask = u64::MAX >> (64 - 8 * op.input().bytes());
            for divisor in samples.iter().step_by(2).map(|sample| sample & mask) {
                let mut graph = Graph::new(&module);
                let block = graph.new_block(1.0);
                let last_multiples = [mask, mask / 2].map(|top| top - top % divisor.max(1));
                let edges = last_multiples.into_iter().flat_map(|x| [x, x.wrapping_sub(1), x.wrapping_neg()]);
                for x in samples.iter().copied().step_by(5).chain(edges).map(|x| x & mask) {
                    let dividend = graph.constant(x, op.input());
                    match graph.divide_by_constant(block, op, dividend, divisor) {
                        Some(result) => {
                            assert_eq!(graph.bits(result), op.evaluate(x, divisor).ok(), "{op:?} {x} {divisor}")
                        }
                        None => assert!(divisor == 0 || divisor == mask, "{op:?} by {divisor} was left alone"),
                    }
                }
            }
        }
    }
}
