//! Predicts how many times a loop runs, by running one path through it on what is known of its integers.
//!
//! The prediction only decides how many iterations to peel. If it is wrong, a loop for the rest follows them.

use super::*;
use crate::bytecode::ops::BinaryOp::*;

/// An offset from an unknown value, or from zero.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Known {
    base: Option<Unknown>,
    offset: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Unknown {
    Value(Value),
    /// The result of this step of the trial.
    Step(u32),
}

struct Trial<'a, 'b, 'r> {
    builder: &'a Builder<'b, 'r>,
    written: FxHashMap<Slot, Known>,
}

impl Trial<'_, '_, '_> {
    fn get(&self, operand: Operand) -> Known {
        let slot = match operand {
            Operand::Const(offset) => return Known { base: None, offset },
            Operand::Slot(slot) | Operand::Last(slot) => slot,
        };
        self.written.get(&slot).copied().unwrap_or_else(|| {
            let (graph, value) = (&self.builder.graph, self.builder.slot(slot));
            let (base, offset) = graph.split_offset(value);
            graph
                .bits(value)
                .map_or(Known { base: Some(Unknown::Value(base)), offset }, |offset| Known { base: None, offset })
        })
    }

    fn binary(&self, op: BinaryOp, a: Operand, b: Operand) -> Option<Known> {
        let (a, b) = (self.get(a), self.get(b));
        let base = match (op, a.base, b.base) {
            (_, None, None) => None,
            (I32Add | I64Add | I32Sub | I64Sub, base, None) | (I32Add | I64Add, None, base) => base,
            (I32Eq | I32Ne | I64Eq | I64Ne, a, b) if a == b => None,
            _ => return None,
        };
        Some(Known { base, offset: op.evaluate(a.offset, b.offset).ok()? })
    }

    fn result(&self, instr: &Instr) -> Option<Known> {
        match *instr {
            Instr::Copy { src, .. } => Some(self.get(src)),
            Instr::Binary { op, a, b, .. } => self.binary(op, a, b),
            Instr::Unary { op, a, .. } => {
                let a = Some(self.get(a)).filter(|a| a.base.is_none())?;
                Some(Known { base: None, offset: op.evaluate(a.offset).ok()? })
            }
            _ => None,
        }
    }
}

impl Builder<'_, '_> {
    pub(super) fn trips_to_unroll(&self, id: LoopId) -> Option<u32> {
        let function = &self.body.function;
        let code = self.code();
        let (header, end) = (code.header(id), code.loops[id].end);
        let is_small = end.as_u32() - header.as_u32() <= MAX_UNROLLED_SIZE;
        if !self.may_grow() || !is_small || !self.request.has_profiles || function.count(header.next()) == 0.0 {
            return None;
        }
        let mut trial = Trial { builder: self, written: FxHashMap::default() };
        let (mut pc, mut trips, mut size) = (header, 1, 0);
        // Whether the last decision was a known one. A loop that is left on unknown data has no trip count.
        let mut is_decided = false;
        while (header..end).contains(&pc) {
            let instr = &code.instrs[pc];
            size += if matches!(instr, Instr::Call { .. }) { UNROLLED_CALL_SIZE } else { 1 };
            let target = match *instr {
                Instr::Jump(target) => Some(target),
                Instr::Branch { condition: Condition { op, a, b, negated }, target, .. } => {
                    let known = trial.binary(op, a, b).map(|result| (result.offset != 0) != negated);
                    let (taken, not_taken) = function.profile.branch(pc);
                    let stays_in_this_trip = (pc..end).contains(&code.labels[target]);
                    is_decided = known.is_some();
                    known.unwrap_or(stays_in_this_trip && taken > not_taken).then_some(target)
                }
                _ if code.ends_flow(instr) => return None,
                _ => {
                    let result = trial.result(instr).unwrap_or(Known { base: Some(Unknown::Step(size)), offset: 0 });
                    code.for_each_def(self.module, instr, |slot| _ = trial.written.insert(slot, result));
                    None
                }
            };
            pc = target.map_or(pc.next(), |target| code.labels[target]);
            trips += u32::from(pc == header);
            if trips > MAX_UNROLLED_TRIPS || size > MAX_UNROLLED_SIZE {
                return None;
            }
        }
        (is_decided && trips * function.size_of(header..end) <= MAX_UNROLLED_SIZE).then_some(trips)
    }
}
