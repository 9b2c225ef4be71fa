//! Constants at the edges of their types, and pairs that a careless guard would take for equal.

use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    I32,
    I64,
    F32,
    F64,
    V128,
}

const I32S: &[&str] =
    &["0", "1", "2", "3", "7", "8", "31", "32", "255", "65536", "-1", "-7", "0x7fffffff", "0x80000000"];
const I64S: &[&str] = &["0", "1", "2", "10", "63", "64", "-1", "0xffffffff", "0x100000000", "0x8000000000000000"];
const FLOATS: &[&str] =
    &["0", "-0", "1", "-1.5", "0.1", "2147483648", "1e30", "0x1p-149", "inf", "-inf", "nan", "-nan:0x1"];

const I32_TWINS: &[[&str; 2]] =
    &[["3", "0x10003"], ["5", "0x105"], ["1", "33"], ["-1", "255"], ["1", "0"], ["2", "-1"]];
const I64_TWINS: &[[&str; 2]] = &[["3", "0x100000003"], ["-1", "0xffffffff"], ["0x80000000", "-0x80000000"]];
const FLOAT_TWINS: &[[&str; 2]] = &[["0", "-0"], ["0", "-0"], ["nan:0x1", "nan:0x2"], ["nan", "-nan"]];
const V128_TWINS: &[[&str; 2]] = &[["i64x2 1 2", "i64x2 1 3"], ["i64x2 1 2", "i64x2 0 2"], ["f64x2 0 0", "f64x2 0 -0"]];

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

impl Number {
    pub fn name(self) -> &'static str {
        ["i32", "i64", "f32", "f64", "v128"][self as usize]
    }

    pub fn constant(self, rng: &mut Rng) -> String {
        let literal = match self {
            Self::I32 if rng.u8(..5) == 0 => rng.i32(..).to_string(),
            Self::I64 if rng.u8(..5) == 0 => rng.i64(..).to_string(),
            Self::I32 => pick(rng, I32S).to_owned(),
            Self::I64 => pick(rng, I64S).to_owned(),
            Self::F32 | Self::F64 => pick(rng, FLOATS).to_owned(),
            Self::V128 if rng.bool() => format!("f64x2 {} {}", pick(rng, FLOATS), pick(rng, FLOATS)),
            Self::V128 => format!("i32x4 {}", [(); 4].map(|()| pick(rng, I32S)).join(" ")),
        };
        format!("({}.const {literal})", self.name())
    }

    /// Two constants, most often alike in some of their bits or under `==`.
    pub fn twins(self, rng: &mut Rng) -> [String; 2] {
        if rng.u8(..4) == 0 {
            return [self.constant(rng), self.constant(rng)];
        }
        let pairs = match self {
            Self::I32 => I32_TWINS,
            Self::I64 => I64_TWINS,
            Self::F32 | Self::F64 => FLOAT_TWINS,
            Self::V128 => V128_TWINS,
        };
        let mut pair = pick(rng, pairs);
        rng.shuffle(&mut pair);
        pair.map(|literal| format!("({}.const {literal})", self.name()))
    }
}
