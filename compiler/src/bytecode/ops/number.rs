//! Rust's numbers as Wasm values, and the float operations on which Rust and Wasm differ.

use crate::abi::TrapCode;
use crate::module::Kind;
use std::ops::Add;

/// A scalar that lives in one slot.
pub trait Number: Copy {
    const KIND: Kind;
    fn from_slot(bits: u64) -> Self;
    /// Zero-extends.
    fn to_slot(self) -> u64;
}

macro_rules! numbers {
    ($($ty:ty: $kind:ident, |$bits:ident| $from:expr, |$value:ident| $to:expr;)*) => {$(
        impl Number for $ty {
            const KIND: Kind = Kind::$kind;
            #[inline(always)]
            fn from_slot($bits: u64) -> Self {
                $from
            }
            #[inline(always)]
            fn to_slot(self) -> u64 {
                let $value = self;
                $to
            }
        }
    )*};
}

numbers! {
    bool: I32, |bits| bits as u32 != 0, |value| u64::from(value);
    u32: I32, |bits| bits as u32, |value| u64::from(value);
    i32: I32, |bits| bits as i32, |value| u64::from(value as u32);
    u64: I64, |bits| bits, |value| value;
    i64: I64, |bits| bits as i64, |value| value as u64;
    f32: F32, |bits| f32::from_bits(bits as u32), |value| u64::from(value.to_bits());
    f64: F64, |bits| f64::from_bits(bits), |value| value.to_bits();
}

pub trait Float: Number + PartialOrd + Add<Output = Self> + Into<f64> {
    /// The bit that makes a NaN quiet.
    const QUIET: u64;
}

impl Float for f32 {
    const QUIET: u64 = 1 << 22;
}

impl Float for f64 {
    const QUIET: u64 = 1 << 51;
}

/// Equal operands differ at most in the sign of zero, which `zeros` decides.
#[inline(always)]
fn extreme<F: Float>(a: F, b: F, first_wins: bool, zeros: impl Fn(u64, u64) -> u64) -> F {
    match a.partial_cmp(&b) {
        None => a + b,
        Some(std::cmp::Ordering::Equal) => F::from_slot(zeros(a.to_slot(), b.to_slot())),
        Some(_) if first_wins => a,
        Some(_) => b,
    }
}

#[inline(always)]
pub fn min<F: Float>(a: F, b: F) -> F {
    extreme(a, b, a < b, |a, b| a | b)
}

#[inline(always)]
pub fn max<F: Float>(a: F, b: F) -> F {
    extreme(a, b, a > b, |a, b| a & b)
}

/// Rust's rounding functions may return a signalling NaN unchanged; Wasm's may not.
#[inline(always)]
pub fn round<F: Float>(a: F, how: impl Fn(F) -> F) -> F {
    if a.partial_cmp(&a).is_none() { F::from_slot(a.to_slot() | F::QUIET) } else { how(a) }
}

/// Passes `a` if it lies strictly between the bounds, the nearest floats whose integer part is out of range.
#[inline(always)]
pub fn within<F: Float>(a: F, (below, above): (f64, f64)) -> Result<F, TrapCode> {
    let wide: f64 = a.into();
    if wide > below && wide < above {
        Ok(a)
    } else if wide.is_nan() {
        Err(TrapCode::BadConversionToInteger)
    } else {
        Err(TrapCode::IntegerOverflow)
    }
}

pub const I32_RANGE: (f64, f64) = (i32::MIN as f64 - 1.0, i32::MAX as f64 + 1.0);
pub const U32_RANGE: (f64, f64) = (-1.0, u32::MAX as f64 + 1.0);
pub const I64_RANGE: (f64, f64) = ((i64::MIN as f64).next_down(), -(i64::MIN as f64));
pub const U64_RANGE: (f64, f64) = (-1.0, -2.0 * i64::MIN as f64);

#[inline(always)]
pub fn divisor<N: Number>(b: N) -> Result<N, TrapCode> {
    if b.to_slot() == 0 { Err(TrapCode::IntegerDivisionByZero) } else { Ok(b) }
}
