//! The SIMD operators.
//!
//! A relaxed operator has one result for an input, whatever the tier or processor: that of its strict counterpart, and
//! for multiply-add the unfused one. As there, the bits of a NaN are open.

use super::lanes::*;
use super::number::{max, min, round};
use crate::module::Kind;
use wasmparser::Operator;

/// A scalar operand or result is the low bytes of a vector.
#[derive(Clone, Copy, Debug, Default)]
pub struct VectorInputs {
    pub args: [V128; 3],
    pub lane: u8,
}

/// One operator, as a type.
pub trait Vector: 'static {
    const OP: VectorOp;
    fn apply(inputs: VectorInputs) -> V128;
}

/// Turns an operator's value into its type.
pub trait VectorVisitor {
    type Output;
    fn visit<Row: Vector>(self) -> Self::Output;
}

macro_rules! vector_ops {
    ($(($($input:ident),*) -> $output:ident { $($name:ident $({ $lane:ident })? = $body:expr;)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum VectorOp { $($($name,)*)* }

        mod rows {
            use super::*;
            $($(
                pub struct $name;
                impl Vector for $name {
                    const OP: VectorOp = VectorOp::$name;
                    #[inline(always)]
                    fn apply(inputs: VectorInputs) -> V128 {
                        $body(inputs)
                    }
                }
            )*)*
        }

        impl VectorOp {
            pub fn visit<V: VectorVisitor>(self, visitor: V) -> V::Output {
                match self { $($(Self::$name => visitor.visit::<rows::$name>(),)*)* }
            }

            pub const fn inputs(self) -> &'static [Kind] {
                match self { $($(Self::$name)|* => &[$(Kind::$input),*],)* }
            }

            pub const fn output(self) -> Kind {
                match self { $($(Self::$name)|* => Kind::$output,)* }
            }

            fn from_strict_operator(operator: &Operator<'_>) -> Option<(Self, u8)> {
                match *operator {
                    $($(Operator::$name $({ $lane })? => Some((Self::$name, [$($lane,)? 0][0])),)*)*
                    _ => None,
                }
            }
        }
    };
}

vector_ops! {
    (V128) -> V128 {
        V128Not = map(|a: u64| !a);
        I8x16Popcnt = map(|a: u8| a.count_ones() as u8);
        I8x16Abs = map(i8::wrapping_abs);
        I8x16Neg = map(i8::wrapping_neg);
        I16x8Abs = map(i16::wrapping_abs);
        I16x8Neg = map(i16::wrapping_neg);
        I16x8ExtendLowI8x16S = widen(Half::Low, |a: i8, _| i16::from(a));
        I16x8ExtendHighI8x16S = widen(Half::High, |a: i8, _| i16::from(a));
        I16x8ExtAddPairwiseI8x16S = pairs(|[a, b]: [i8; 2], _| i16::from(a) + i16::from(b));
        I16x8ExtendLowI8x16U = widen(Half::Low, |a: u8, _| u16::from(a));
        I16x8ExtendHighI8x16U = widen(Half::High, |a: u8, _| u16::from(a));
        I16x8ExtAddPairwiseI8x16U = pairs(|[a, b]: [u8; 2], _| u16::from(a) + u16::from(b));
        I32x4Abs = map(i32::wrapping_abs);
        I32x4Neg = map(i32::wrapping_neg);
        I32x4ExtendLowI16x8S = widen(Half::Low, |a: i16, _| i32::from(a));
        I32x4ExtendHighI16x8S = widen(Half::High, |a: i16, _| i32::from(a));
        I32x4ExtAddPairwiseI16x8S = pairs(|[a, b]: [i16; 2], _| i32::from(a) + i32::from(b));
        I32x4ExtendLowI16x8U = widen(Half::Low, |a: u16, _| u32::from(a));
        I32x4ExtendHighI16x8U = widen(Half::High, |a: u16, _| u32::from(a));
        I32x4ExtAddPairwiseI16x8U = pairs(|[a, b]: [u16; 2], _| u32::from(a) + u32::from(b));
        I64x2Abs = map(i64::wrapping_abs);
        I64x2Neg = map(i64::wrapping_neg);
        I64x2ExtendLowI32x4S = widen(Half::Low, |a: i32, _| i64::from(a));
        I64x2ExtendHighI32x4S = widen(Half::High, |a: i32, _| i64::from(a));
        I64x2ExtendLowI32x4U = widen(Half::Low, |a: u32, _| u64::from(a));
        I64x2ExtendHighI32x4U = widen(Half::High, |a: u32, _| u64::from(a));
        F32x4Abs = map(f32::abs);
        F32x4Neg = map(|a: f32| -a);
        F32x4Sqrt = map(f32::sqrt);
        F32x4Ceil = map(|a| round(a, f32::ceil));
        F32x4Floor = map(|a| round(a, f32::floor));
        F32x4Trunc = map(|a| round(a, f32::trunc));
        F32x4Nearest = map(|a| round(a, f32::round_ties_even));
        F64x2Abs = map(f64::abs);
        F64x2Neg = map(|a: f64| -a);
        F64x2Sqrt = map(f64::sqrt);
        F64x2Ceil = map(|a| round(a, f64::ceil));
        F64x2Floor = map(|a| round(a, f64::floor));
        F64x2Trunc = map(|a| round(a, f64::trunc));
        F64x2Nearest = map(|a| round(a, f64::round_ties_even));
        I32x4TruncSatF32x4S = map(|a: f32| a as i32);
        F32x4ConvertI32x4S = map(|a: i32| a as f32);
        I32x4TruncSatF64x2SZero = map(|a: f64| a as i32);
        F64x2ConvertLowI32x4S = map(<f64 as From<i32>>::from);
        I32x4TruncSatF32x4U = map(|a: f32| a as u32);
        F32x4ConvertI32x4U = map(|a: u32| a as f32);
        I32x4TruncSatF64x2UZero = map(|a: f64| a as u32);
        F64x2ConvertLowI32x4U = map(<f64 as From<u32>>::from);
        F32x4DemoteF64x2Zero = map(|a: f64| a as f32);
        F64x2PromoteLowF32x4 = map(<f64 as From<f32>>::from);
    }
    (V128, V128) -> V128 {
        V128And = zip(|a: u64, b| a & b);
        V128AndNot = zip(|a: u64, b| a & !b);
        V128Or = zip(|a: u64, b| a | b);
        V128Xor = zip(|a: u64, b| a ^ b);
        I8x16Swizzle = swizzle;
        I8x16Add = zip(u8::wrapping_add);
        I8x16Sub = zip(u8::wrapping_sub);
        I8x16Eq = compare(u8::eq);
        I8x16Ne = compare(u8::ne);
        I8x16LtS = compare(i8::lt);
        I8x16GtS = compare(i8::gt);
        I8x16LeS = compare(i8::le);
        I8x16GeS = compare(i8::ge);
        I8x16MinS = zip(i8::min);
        I8x16MaxS = zip(i8::max);
        I8x16AddSatS = zip(i8::saturating_add);
        I8x16SubSatS = zip(i8::saturating_sub);
        I8x16NarrowI16x8S = narrow(|a: i16| a.clamp(i8::MIN.into(), i8::MAX.into()) as i8);
        I8x16LtU = compare(u8::lt);
        I8x16GtU = compare(u8::gt);
        I8x16LeU = compare(u8::le);
        I8x16GeU = compare(u8::ge);
        I8x16MinU = zip(u8::min);
        I8x16MaxU = zip(u8::max);
        I8x16AddSatU = zip(u8::saturating_add);
        I8x16SubSatU = zip(u8::saturating_sub);
        I8x16NarrowI16x8U = narrow(|a: i16| a.clamp(u8::MIN.into(), u8::MAX.into()) as u8);
        I8x16AvgrU = zip(|a: u8, b| (u32::from(a) + u32::from(b)).div_ceil(2) as u8);
        I16x8Add = zip(u16::wrapping_add);
        I16x8Sub = zip(u16::wrapping_sub);
        I16x8Mul = zip(u16::wrapping_mul);
        I16x8Eq = compare(u16::eq);
        I16x8Ne = compare(u16::ne);
        I16x8LtS = compare(i16::lt);
        I16x8GtS = compare(i16::gt);
        I16x8LeS = compare(i16::le);
        I16x8GeS = compare(i16::ge);
        I16x8MinS = zip(i16::min);
        I16x8MaxS = zip(i16::max);
        I16x8AddSatS = zip(i16::saturating_add);
        I16x8SubSatS = zip(i16::saturating_sub);
        I16x8NarrowI32x4S = narrow(|a: i32| a.clamp(i16::MIN.into(), i16::MAX.into()) as i16);
        I16x8ExtMulLowI8x16S = widen(Half::Low, |a: i8, b| i16::from(a) * i16::from(b));
        I16x8ExtMulHighI8x16S = widen(Half::High, |a: i8, b| i16::from(a) * i16::from(b));
        I16x8LtU = compare(u16::lt);
        I16x8GtU = compare(u16::gt);
        I16x8LeU = compare(u16::le);
        I16x8GeU = compare(u16::ge);
        I16x8MinU = zip(u16::min);
        I16x8MaxU = zip(u16::max);
        I16x8AddSatU = zip(u16::saturating_add);
        I16x8SubSatU = zip(u16::saturating_sub);
        I16x8NarrowI32x4U = narrow(|a: i32| a.clamp(u16::MIN.into(), u16::MAX.into()) as u16);
        I16x8ExtMulLowI8x16U = widen(Half::Low, |a: u8, b| u16::from(a) * u16::from(b));
        I16x8ExtMulHighI8x16U = widen(Half::High, |a: u8, b| u16::from(a) * u16::from(b));
        I16x8AvgrU = zip(|a: u16, b| (u32::from(a) + u32::from(b)).div_ceil(2) as u16);
        I32x4Add = zip(u32::wrapping_add);
        I32x4Sub = zip(u32::wrapping_sub);
        I32x4Mul = zip(u32::wrapping_mul);
        I32x4Eq = compare(u32::eq);
        I32x4Ne = compare(u32::ne);
        I32x4LtS = compare(i32::lt);
        I32x4GtS = compare(i32::gt);
        I32x4LeS = compare(i32::le);
        I32x4GeS = compare(i32::ge);
        I32x4MinS = zip(i32::min);
        I32x4MaxS = zip(i32::max);
        I32x4ExtMulLowI16x8S = widen(Half::Low, |a: i16, b| i32::from(a) * i32::from(b));
        I32x4ExtMulHighI16x8S = widen(Half::High, |a: i16, b| i32::from(a) * i32::from(b));
        I32x4LtU = compare(u32::lt);
        I32x4GtU = compare(u32::gt);
        I32x4LeU = compare(u32::le);
        I32x4GeU = compare(u32::ge);
        I32x4MinU = zip(u32::min);
        I32x4MaxU = zip(u32::max);
        I32x4ExtMulLowI16x8U = widen(Half::Low, |a: u16, b| u32::from(a) * u32::from(b));
        I32x4ExtMulHighI16x8U = widen(Half::High, |a: u16, b| u32::from(a) * u32::from(b));
        I64x2Add = zip(u64::wrapping_add);
        I64x2Sub = zip(u64::wrapping_sub);
        I64x2Mul = zip(u64::wrapping_mul);
        I64x2Eq = compare(u64::eq);
        I64x2Ne = compare(u64::ne);
        I64x2LtS = compare(i64::lt);
        I64x2GtS = compare(i64::gt);
        I64x2LeS = compare(i64::le);
        I64x2GeS = compare(i64::ge);
        I64x2ExtMulLowI32x4S = widen(Half::Low, |a: i32, b| i64::from(a) * i64::from(b));
        I64x2ExtMulHighI32x4S = widen(Half::High, |a: i32, b| i64::from(a) * i64::from(b));
        I64x2ExtMulLowI32x4U = widen(Half::Low, |a: u32, b| u64::from(a) * u64::from(b));
        I64x2ExtMulHighI32x4U = widen(Half::High, |a: u32, b| u64::from(a) * u64::from(b));
        I16x8Q15MulrSatS = zip(|a: i16, b| ((i32::from(a) * i32::from(b) + 0x4000) >> 15).min(0x7fff) as i16);
        I32x4DotI16x8S = pairs(|a: [i16; 2], b| dot(a, b) as i32);
        I16x8RelaxedDotI8x16I7x16S = pairs(|a: [i8; 2], b| dot(a, b) as i16);
        F32x4Add = zip(|a: f32, b| a + b);
        F32x4Sub = zip(|a: f32, b| a - b);
        F32x4Mul = zip(|a: f32, b| a * b);
        F32x4Div = zip(|a: f32, b| a / b);
        F32x4Min = zip(min::<f32>);
        F32x4Max = zip(max::<f32>);
        F32x4PMin = zip(|a: f32, b| if b < a { b } else { a });
        F32x4PMax = zip(|a: f32, b| if a < b { b } else { a });
        F32x4Eq = compare(f32::eq);
        F32x4Ne = compare(f32::ne);
        F32x4Lt = compare(f32::lt);
        F32x4Gt = compare(f32::gt);
        F32x4Le = compare(f32::le);
        F32x4Ge = compare(f32::ge);
        F64x2Add = zip(|a: f64, b| a + b);
        F64x2Sub = zip(|a: f64, b| a - b);
        F64x2Mul = zip(|a: f64, b| a * b);
        F64x2Div = zip(|a: f64, b| a / b);
        F64x2Min = zip(min::<f64>);
        F64x2Max = zip(max::<f64>);
        F64x2PMin = zip(|a: f64, b| if b < a { b } else { a });
        F64x2PMax = zip(|a: f64, b| if a < b { b } else { a });
        F64x2Eq = compare(f64::eq);
        F64x2Ne = compare(f64::ne);
        F64x2Lt = compare(f64::lt);
        F64x2Gt = compare(f64::gt);
        F64x2Le = compare(f64::le);
        F64x2Ge = compare(f64::ge);
    }
    (V128, V128, V128) -> V128 {
        V128Bitselect = zip3(|a: u64, b, mask| a & mask | b & !mask);
        F32x4RelaxedMadd = zip3(|a: f32, b, c| a * b + c);
        F32x4RelaxedNmadd = zip3(|a: f32, b, c| c - a * b);
        F64x2RelaxedMadd = zip3(|a: f64, b, c| a * b + c);
        F64x2RelaxedNmadd = zip3(|a: f64, b, c| c - a * b);
    }
    (V128) -> I32 {
        V128AnyTrue = any_true;
        I8x16AllTrue = all_true::<u8>;
        I8x16Bitmask = bitmask::<i8>;
        I16x8AllTrue = all_true::<u16>;
        I16x8Bitmask = bitmask::<i16>;
        I32x4AllTrue = all_true::<u32>;
        I32x4Bitmask = bitmask::<i32>;
        I64x2AllTrue = all_true::<u64>;
        I64x2Bitmask = bitmask::<i64>;
    }
    (V128, I32) -> V128 {
        I8x16Shl = shift(u8::wrapping_shl);
        I8x16ShrS = shift(i8::wrapping_shr);
        I8x16ShrU = shift(u8::wrapping_shr);
        I16x8Shl = shift(u16::wrapping_shl);
        I16x8ShrS = shift(i16::wrapping_shr);
        I16x8ShrU = shift(u16::wrapping_shr);
        I32x4Shl = shift(u32::wrapping_shl);
        I32x4ShrS = shift(i32::wrapping_shr);
        I32x4ShrU = shift(u32::wrapping_shr);
        I64x2Shl = shift(u64::wrapping_shl);
        I64x2ShrS = shift(i64::wrapping_shr);
        I64x2ShrU = shift(u64::wrapping_shr);
    }
    (I32) -> V128 {
        I8x16Splat = splat::<u8>;
        I16x8Splat = splat::<u16>;
        I32x4Splat = splat::<u32>;
    }
    (I64) -> V128 {
        I64x2Splat = splat::<u64>;
    }
    (F32) -> V128 {
        F32x4Splat = splat::<u32>;
    }
    (F64) -> V128 {
        F64x2Splat = splat::<u64>;
    }
    (V128, I32) -> V128 {
        I8x16ReplaceLane { lane } = replace::<u8>;
        I16x8ReplaceLane { lane } = replace::<u16>;
        I32x4ReplaceLane { lane } = replace::<u32>;
    }
    (V128) -> I32 {
        I8x16ExtractLaneS { lane } = extract(|a: i8| u64::from(a as u32));
        I8x16ExtractLaneU { lane } = extract(<u64 as From<u8>>::from);
        I16x8ExtractLaneS { lane } = extract(|a: i16| u64::from(a as u32));
        I16x8ExtractLaneU { lane } = extract(<u64 as From<u16>>::from);
        I32x4ExtractLane { lane } = extract(<u64 as From<u32>>::from);
    }
    (V128, I64) -> V128 {
        I64x2ReplaceLane { lane } = replace::<u64>;
    }
    (V128) -> I64 {
        I64x2ExtractLane { lane } = extract(<u64 as From<u64>>::from);
    }
    (V128, F32) -> V128 {
        F32x4ReplaceLane { lane } = replace::<u32>;
    }
    (V128) -> F32 {
        F32x4ExtractLane { lane } = extract(<u64 as From<u32>>::from);
    }
    (V128, F64) -> V128 {
        F64x2ReplaceLane { lane } = replace::<u64>;
    }
    (V128) -> F64 {
        F64x2ExtractLane { lane } = extract(<u64 as From<u64>>::from);
    }
}

impl VectorOp {
    /// The operator and its lane, if it has one.
    pub fn from_operator(operator: &Operator<'_>) -> Option<(Self, u8)> {
        let strict = match operator {
            Operator::I8x16RelaxedSwizzle => Self::I8x16Swizzle,
            Operator::I32x4RelaxedTruncF32x4S => Self::I32x4TruncSatF32x4S,
            Operator::I32x4RelaxedTruncF32x4U => Self::I32x4TruncSatF32x4U,
            Operator::I32x4RelaxedTruncF64x2SZero => Self::I32x4TruncSatF64x2SZero,
            Operator::I32x4RelaxedTruncF64x2UZero => Self::I32x4TruncSatF64x2UZero,
            Operator::I8x16RelaxedLaneselect
            | Operator::I16x8RelaxedLaneselect
            | Operator::I32x4RelaxedLaneselect
            | Operator::I64x2RelaxedLaneselect => Self::V128Bitselect,
            Operator::F32x4RelaxedMin => Self::F32x4Min,
            Operator::F32x4RelaxedMax => Self::F32x4Max,
            Operator::F64x2RelaxedMin => Self::F64x2Min,
            Operator::F64x2RelaxedMax => Self::F64x2Max,
            Operator::I16x8RelaxedQ15mulrS => Self::I16x8Q15MulrSatS,
            _ => return Self::from_strict_operator(operator),
        };
        Some((strict, 0))
    }
}
