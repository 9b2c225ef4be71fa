//! What running code costs in fuel. The costs are Wasmtime 48's, so a budget carries over from there.

use wasmparser::Operator;

/// Paid by each call of a function that a module defines, beside the operator that calls it.
pub const FUNCTION_ENTRY: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cost {
    pub fixed: u32,
    /// For each byte or element that a bulk operator is asked for. That count is always its last operand.
    pub per_unit: u32,
}

impl Cost {
    /// No charge is larger, so that the fuel cannot wrap around. It stands for centuries of work.
    pub const MAX_CHARGE: u64 = 1 << 62;

    #[inline]
    pub fn of(operator: &Operator<'_>) -> Self {
        use Operator::*;
        let (fixed, per_unit) = match operator {
            Nop | Drop | Block { .. } | Loop { .. } | Unreachable | Else | End | Return => (0, 0),
            MemoryCopy { .. } | MemoryFill { .. } | MemoryInit { .. } => (1, 1),
            TableCopy { .. } | TableFill { .. } | TableInit { .. } | TableGrow { .. } => (1, 1),
            ArrayNew { .. } | ArrayNewDefault { .. } | ArrayNewData { .. } | ArrayNewElem { .. } => (1, 1),
            ArrayCopy { .. } | ArrayFill { .. } | ArrayInitData { .. } | ArrayInitElem { .. } => (1, 1),
            _ => (1, 0),
        };
        Self { fixed, per_unit }
    }

    /// What `count` bytes or elements cost at this rate.
    #[inline]
    pub fn of_units(count: u64, per_unit: u32) -> u64 {
        count.saturating_mul(per_unit.into()).min(Self::MAX_CHARGE)
    }
}
