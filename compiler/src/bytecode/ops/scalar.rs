//! The operators on integers and floats.

use super::number::*;
use crate::abi::TrapCode;
use crate::module::Kind;
use wasmparser::Operator;

/// `wasm` rows carry the name of their operator in wasmparser; `internal` rows arise only from lowering.
macro_rules! scalar_ops {
    (
        $op:ident, $row:ident, $visitor:ident, $rows:ident, ($($param:ident),*);
        wasm { $($name:ident($input:ty) -> $output:ty = |$($arg:ident),*| $body:expr;)* }
        internal { $($internal:ident($($internal_input:tt)*) -> $internal_output:ty = |$($x:ident),*| $how:expr;)* }
    ) => {
        scalar_ops! {
            @rows $op, $row, $visitor, $rows, ($($param),*);
            $($name($input) -> $output = |$($arg),*| $body;)*
            $($internal($($internal_input)*) -> $internal_output = |$($x),*| $how;)*
        }

        impl $op {
            pub fn from_operator(operator: &Operator<'_>) -> Option<Self> {
                match operator {
                    $(Operator::$name => Some(Self::$name),)*
                    _ => None,
                }
            }
        }
    };
    (
        @rows $op:ident, $row:ident, $visitor:ident, $rows:ident, ($($param:ident),*);
        $($name:ident($input:ty) -> $output:ty = |$($arg:ident),*| $body:expr;)*
    ) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $op { $($name,)* }

        /// One operator, as a type.
        pub trait $row: 'static {
            const OP: $op;
            type Input: Number;
            type Output: Number;
            fn apply($($param: Self::Input),*) -> Result<Self::Output, TrapCode>;
        }

        /// Turns an operator's value into its type.
        pub trait $visitor {
            type Output;
            fn visit<Row: $row>(self) -> Self::Output;
        }

        mod $rows {
            use super::*;
            $(
                pub struct $name;
                impl $row for $name {
                    const OP: $op = $op::$name;
                    type Input = $input;
                    type Output = $output;
                    #[inline(always)]
                    fn apply($($arg: $input),*) -> Result<$output, TrapCode> {
                        Ok($body)
                    }
                }
            )*
        }

        impl $op {
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            #[inline]
            pub fn visit<V: $visitor>(self, visitor: V) -> V::Output {
                match self { $(Self::$name => visitor.visit::<$rows::$name>(),)* }
            }

            #[inline]
            pub const fn input(self) -> Kind {
                match self { $(Self::$name => <$input>::KIND,)* }
            }

            #[inline]
            const fn output_number(self) -> Kind {
                match self { $(Self::$name => <$output>::KIND,)* }
            }
        }
    };
}

#[inline(always)]
fn non_null<N: Number>(reference: N) -> Result<N, TrapCode> {
    if reference.to_slot() == 0 { Err(TrapCode::NullReference) } else { Ok(reference) }
}

scalar_ops! {
    UnaryOp, Unary, UnaryVisitor, unary_rows, (a);
    wasm {
        I32Eqz(u32) -> bool = |a| a == 0;
        I32Clz(u32) -> u32 = |a| a.leading_zeros();
        I32Ctz(u32) -> u32 = |a| a.trailing_zeros();
        I32Popcnt(u32) -> u32 = |a| a.count_ones();
        I32Extend8S(i32) -> i32 = |a| (a as i8).into();
        I32Extend16S(i32) -> i32 = |a| (a as i16).into();
        I64Eqz(u64) -> bool = |a| a == 0;
        I64Clz(u64) -> u64 = |a| a.leading_zeros().into();
        I64Ctz(u64) -> u64 = |a| a.trailing_zeros().into();
        I64Popcnt(u64) -> u64 = |a| a.count_ones().into();
        I64Extend8S(i64) -> i64 = |a| (a as i8).into();
        I64Extend16S(i64) -> i64 = |a| (a as i16).into();
        I64Extend32S(i64) -> i64 = |a| (a as i32).into();
        F32Abs(f32) -> f32 = |a| a.abs();
        F32Neg(f32) -> f32 = |a| -a;
        F32Sqrt(f32) -> f32 = |a| a.sqrt();
        F32Ceil(f32) -> f32 = |a| round(a, f32::ceil);
        F32Floor(f32) -> f32 = |a| round(a, f32::floor);
        F32Trunc(f32) -> f32 = |a| round(a, f32::trunc);
        F32Nearest(f32) -> f32 = |a| round(a, f32::round_ties_even);
        F64Abs(f64) -> f64 = |a| a.abs();
        F64Neg(f64) -> f64 = |a| -a;
        F64Sqrt(f64) -> f64 = |a| a.sqrt();
        F64Ceil(f64) -> f64 = |a| round(a, f64::ceil);
        F64Floor(f64) -> f64 = |a| round(a, f64::floor);
        F64Trunc(f64) -> f64 = |a| round(a, f64::trunc);
        F64Nearest(f64) -> f64 = |a| round(a, f64::round_ties_even);
        I32WrapI64(u64) -> u32 = |a| a as u32;
        I64ExtendI32S(i32) -> i64 = |a| a.into();
        I64ExtendI32U(u32) -> u64 = |a| a.into();
        F32DemoteF64(f64) -> f32 = |a| a as f32;
        F64PromoteF32(f32) -> f64 = |a| a.into();
        I32ReinterpretF32(f32) -> u32 = |a| a.to_bits();
        F32ReinterpretI32(u32) -> f32 = |a| f32::from_bits(a);
        I64ReinterpretF64(f64) -> u64 = |a| a.to_bits();
        F64ReinterpretI64(u64) -> f64 = |a| f64::from_bits(a);
        I32TruncF32S(f32) -> i32 = |a| within(a, I32_RANGE)? as i32;
        I32TruncSatF32S(f32) -> i32 = |a| a as i32;
        F32ConvertI32S(i32) -> f32 = |a| a as f32;
        I32TruncF32U(f32) -> u32 = |a| within(a, U32_RANGE)? as u32;
        I32TruncSatF32U(f32) -> u32 = |a| a as u32;
        F32ConvertI32U(u32) -> f32 = |a| a as f32;
        I32TruncF64S(f64) -> i32 = |a| within(a, I32_RANGE)? as i32;
        I32TruncSatF64S(f64) -> i32 = |a| a as i32;
        F64ConvertI32S(i32) -> f64 = |a| a as f64;
        I32TruncF64U(f64) -> u32 = |a| within(a, U32_RANGE)? as u32;
        I32TruncSatF64U(f64) -> u32 = |a| a as u32;
        F64ConvertI32U(u32) -> f64 = |a| a as f64;
        I64TruncF32S(f32) -> i64 = |a| within(a, I64_RANGE)? as i64;
        I64TruncSatF32S(f32) -> i64 = |a| a as i64;
        F32ConvertI64S(i64) -> f32 = |a| a as f32;
        I64TruncF32U(f32) -> u64 = |a| within(a, U64_RANGE)? as u64;
        I64TruncSatF32U(f32) -> u64 = |a| a as u64;
        F32ConvertI64U(u64) -> f32 = |a| a as f32;
        I64TruncF64S(f64) -> i64 = |a| within(a, I64_RANGE)? as i64;
        I64TruncSatF64S(f64) -> i64 = |a| a as i64;
        F64ConvertI64S(i64) -> f64 = |a| a as f64;
        I64TruncF64U(f64) -> u64 = |a| within(a, U64_RANGE)? as u64;
        I64TruncSatF64U(f64) -> u64 = |a| a as u64;
        F64ConvertI64U(u64) -> f64 = |a| a as f64;
        RefI31(u32) -> u32 = |a| a << 1 | 1;
        I31GetS(i32) -> i32 = |a| non_null(a)? >> 1;
        I31GetU(u32) -> u32 = |a| non_null(a)? >> 1;
    }
    internal {}
}

scalar_ops! {
    BinaryOp, Binary, BinaryVisitor, binary_rows, (a, b);
    wasm {
        I32Add(u32) -> u32 = |a, b| a.wrapping_add(b);
        I32Sub(u32) -> u32 = |a, b| a.wrapping_sub(b);
        I32Mul(u32) -> u32 = |a, b| a.wrapping_mul(b);
        I32DivS(i32) -> i32 = |a, b| a.checked_div(divisor(b)?).ok_or(TrapCode::IntegerOverflow)?;
        I32DivU(u32) -> u32 = |a, b| a / divisor(b)?;
        I32RemS(i32) -> i32 = |a, b| a.wrapping_rem(divisor(b)?);
        I32RemU(u32) -> u32 = |a, b| a % divisor(b)?;
        I32And(u32) -> u32 = |a, b| a & b;
        I32Or(u32) -> u32 = |a, b| a | b;
        I32Xor(u32) -> u32 = |a, b| a ^ b;
        I32Shl(u32) -> u32 = |a, b| a.wrapping_shl(b);
        I32ShrS(i32) -> i32 = |a, b| a.wrapping_shr(b as u32);
        I32ShrU(u32) -> u32 = |a, b| a.wrapping_shr(b);
        I32Rotl(u32) -> u32 = |a, b| a.rotate_left(b);
        I32Rotr(u32) -> u32 = |a, b| a.rotate_right(b);
        I32Eq(u32) -> bool = |a, b| a == b;
        I32Ne(u32) -> bool = |a, b| a != b;
        I32LtS(i32) -> bool = |a, b| a < b;
        I32LtU(u32) -> bool = |a, b| a < b;
        I32GtS(i32) -> bool = |a, b| a > b;
        I32GtU(u32) -> bool = |a, b| a > b;
        I32LeS(i32) -> bool = |a, b| a <= b;
        I32LeU(u32) -> bool = |a, b| a <= b;
        I32GeS(i32) -> bool = |a, b| a >= b;
        I32GeU(u32) -> bool = |a, b| a >= b;
        I64Add(u64) -> u64 = |a, b| a.wrapping_add(b);
        I64Sub(u64) -> u64 = |a, b| a.wrapping_sub(b);
        I64Mul(u64) -> u64 = |a, b| a.wrapping_mul(b);
        I64DivS(i64) -> i64 = |a, b| a.checked_div(divisor(b)?).ok_or(TrapCode::IntegerOverflow)?;
        I64DivU(u64) -> u64 = |a, b| a / divisor(b)?;
        I64RemS(i64) -> i64 = |a, b| a.wrapping_rem(divisor(b)?);
        I64RemU(u64) -> u64 = |a, b| a % divisor(b)?;
        I64And(u64) -> u64 = |a, b| a & b;
        I64Or(u64) -> u64 = |a, b| a | b;
        I64Xor(u64) -> u64 = |a, b| a ^ b;
        I64Shl(u64) -> u64 = |a, b| a.wrapping_shl(b as u32);
        I64ShrS(i64) -> i64 = |a, b| a.wrapping_shr(b as u32);
        I64ShrU(u64) -> u64 = |a, b| a.wrapping_shr(b as u32);
        I64Rotl(u64) -> u64 = |a, b| a.rotate_left(b as u32);
        I64Rotr(u64) -> u64 = |a, b| a.rotate_right(b as u32);
        I64Eq(u64) -> bool = |a, b| a == b;
        I64Ne(u64) -> bool = |a, b| a != b;
        I64LtS(i64) -> bool = |a, b| a < b;
        I64LtU(u64) -> bool = |a, b| a < b;
        I64GtS(i64) -> bool = |a, b| a > b;
        I64GtU(u64) -> bool = |a, b| a > b;
        I64LeS(i64) -> bool = |a, b| a <= b;
        I64LeU(u64) -> bool = |a, b| a <= b;
        I64GeS(i64) -> bool = |a, b| a >= b;
        I64GeU(u64) -> bool = |a, b| a >= b;
        F32Add(f32) -> f32 = |a, b| a + b;
        F32Sub(f32) -> f32 = |a, b| a - b;
        F32Mul(f32) -> f32 = |a, b| a * b;
        F32Div(f32) -> f32 = |a, b| a / b;
        F32Min(f32) -> f32 = |a, b| min(a, b);
        F32Max(f32) -> f32 = |a, b| max(a, b);
        F32Copysign(f32) -> f32 = |a, b| a.copysign(b);
        F32Eq(f32) -> bool = |a, b| a == b;
        F32Ne(f32) -> bool = |a, b| a != b;
        F32Lt(f32) -> bool = |a, b| a < b;
        F32Gt(f32) -> bool = |a, b| a > b;
        F32Le(f32) -> bool = |a, b| a <= b;
        F32Ge(f32) -> bool = |a, b| a >= b;
        F64Add(f64) -> f64 = |a, b| a + b;
        F64Sub(f64) -> f64 = |a, b| a - b;
        F64Mul(f64) -> f64 = |a, b| a * b;
        F64Div(f64) -> f64 = |a, b| a / b;
        F64Min(f64) -> f64 = |a, b| min(a, b);
        F64Max(f64) -> f64 = |a, b| max(a, b);
        F64Copysign(f64) -> f64 = |a, b| a.copysign(b);
        F64Eq(f64) -> bool = |a, b| a == b;
        F64Ne(f64) -> bool = |a, b| a != b;
        F64Lt(f64) -> bool = |a, b| a < b;
        F64Gt(f64) -> bool = |a, b| a > b;
        F64Le(f64) -> bool = |a, b| a <= b;
        F64Ge(f64) -> bool = |a, b| a >= b;
    }
    internal {
        I64MulHighS(i64) -> i64 = |a, b| ((i128::from(a) * i128::from(b)) >> 64) as i64;
        I64MulHighU(u64) -> u64 = |a, b| ((u128::from(a) * u128::from(b)) >> 64) as u64;
    }
}

impl UnaryOp {
    pub const fn output(self) -> Kind {
        if matches!(self, Self::RefI31) { Kind::Gc } else { self.output_number() }
    }

    pub fn evaluate(self, a: u64) -> Result<u64, TrapCode> {
        struct Evaluate(u64);
        impl UnaryVisitor for Evaluate {
            type Output = Result<u64, TrapCode>;
            fn visit<Row: Unary>(self) -> Self::Output {
                Row::apply(Number::from_slot(self.0)).map(Number::to_slot)
            }
        }
        self.visit(Evaluate(a))
    }

    pub fn can_trap(self) -> bool {
        use UnaryOp::*;
        matches!(self, I32TruncF32S | I32TruncF32U | I32TruncF64S | I32TruncF64U | I31GetS)
            || matches!(self, I64TruncF32S | I64TruncF32U | I64TruncF64S | I64TruncF64U | I31GetU)
    }
}

impl BinaryOp {
    pub const fn output(self) -> Kind {
        self.output_number()
    }

    pub fn evaluate(self, a: u64, b: u64) -> Result<u64, TrapCode> {
        struct Evaluate(u64, u64);
        impl BinaryVisitor for Evaluate {
            type Output = Result<u64, TrapCode>;
            fn visit<Row: Binary>(self) -> Self::Output {
                Row::apply(Number::from_slot(self.0), Number::from_slot(self.1)).map(Number::to_slot)
            }
        }
        self.visit(Evaluate(a, b))
    }

    /// Integer division and remainder, the only binary operators that can trap.
    pub const fn is_division(self) -> bool {
        use BinaryOp::*;
        matches!(self, I32DivS | I32DivU | I32RemS | I32RemU | I64DivS | I64DivU | I64RemS | I64RemU)
    }

    pub const fn is_shift(self) -> bool {
        use BinaryOp::*;
        matches!(self, I32Shl | I32ShrS | I32ShrU | I32Rotl | I32Rotr | I64Shl | I64ShrS | I64ShrU | I64Rotl | I64Rotr)
    }

    pub const fn is_comparison(self) -> bool {
        use BinaryOp::*;
        self.negated().is_some() || matches!(self, F32Lt | F32Gt | F32Le | F32Ge | F64Lt | F64Gt | F64Le | F64Ge)
    }

    /// The comparison with the opposite result. An ordering of floats has none, because of NaN.
    pub const fn negated(self) -> Option<Self> {
        use BinaryOp::*;
        Some(match self {
            I32Eq => I32Ne,
            I32Ne => I32Eq,
            I32LtS => I32GeS,
            I32GeS => I32LtS,
            I32LtU => I32GeU,
            I32GeU => I32LtU,
            I32GtS => I32LeS,
            I32LeS => I32GtS,
            I32GtU => I32LeU,
            I32LeU => I32GtU,
            I64Eq => I64Ne,
            I64Ne => I64Eq,
            I64LtS => I64GeS,
            I64GeS => I64LtS,
            I64LtU => I64GeU,
            I64GeU => I64LtU,
            I64GtS => I64LeS,
            I64LeS => I64GtS,
            I64GtU => I64LeU,
            I64LeU => I64GtU,
            F32Eq => F32Ne,
            F32Ne => F32Eq,
            F64Eq => F64Ne,
            F64Ne => F64Eq,
            _ => return None,
        })
    }

    /// The operator that gives the same bits with the operands exchanged.
    pub const fn swapped(self) -> Option<Self> {
        use BinaryOp::*;
        Some(match self {
            I32Add | I32Mul | I32And | I32Or | I32Xor | I32Eq | I32Ne | F32Eq | F32Ne => self,
            I64Add | I64Mul | I64And | I64Or | I64Xor | I64Eq | I64Ne | F64Eq | F64Ne => self,
            I64MulHighS | I64MulHighU => self,
            I32LtS => I32GtS,
            I32GtS => I32LtS,
            I32LeS => I32GeS,
            I32GeS => I32LeS,
            I32LtU => I32GtU,
            I32GtU => I32LtU,
            I32LeU => I32GeU,
            I32GeU => I32LeU,
            I64LtS => I64GtS,
            I64GtS => I64LtS,
            I64LeS => I64GeS,
            I64GeS => I64LeS,
            I64LtU => I64GtU,
            I64GtU => I64LtU,
            I64LeU => I64GeU,
            I64GeU => I64LeU,
            F32Lt => F32Gt,
            F32Gt => F32Lt,
            F32Le => F32Ge,
            F32Ge => F32Le,
            F64Lt => F64Gt,
            F64Gt => F64Lt,
            F64Le => F64Ge,
            F64Ge => F64Le,
            _ => return None,
        })
    }
}
