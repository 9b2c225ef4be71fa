//! The patterns in which SIMD operators apply a scalar function to lanes.

use super::VectorInputs;

/// Sixteen bytes, in Wasm's little-endian order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct V128(pub [u8; 16]);

pub trait Lane: Copy + Default + PartialOrd {
    const BYTES: usize = size_of::<Self>();
    const COUNT: usize = 16 / Self::BYTES;
    fn read(bytes: &[u8]) -> Self;
    fn write(self, bytes: &mut [u8]);
}

macro_rules! lanes {
    ($($ty:ty),*) => {$(
        impl Lane for $ty {
            #[inline(always)]
            fn read(bytes: &[u8]) -> Self {
                Self::from_le_bytes(std::array::from_fn(|i| bytes[i]))
            }
            #[inline(always)]
            fn write(self, bytes: &mut [u8]) {
                // With debug assertions, `copy_from_slice` keeps the interpreter's handlers from ending in a jump.
                *bytes.first_chunk_mut().expect("a lane lies within its vector") = self.to_le_bytes();
            }
        }
    )*};
}

lanes!(u8, i8, u16, i16, u32, i32, u64, i64, f32, f64);

impl V128 {
    #[inline(always)]
    pub fn from_scalar(bits: u64) -> Self {
        Self::build(1, |_| bits)
    }

    #[inline(always)]
    pub fn scalar(self) -> u64 {
        self.lane(0)
    }

    #[inline(always)]
    fn lane<L: Lane>(self, index: usize) -> L {
        L::read(&self.0[index % L::COUNT * L::BYTES..])
    }

    /// Lanes from `count` on are zero.
    #[inline(always)]
    fn build<L: Lane>(count: usize, lane: impl Fn(usize) -> L) -> Self {
        let mut vector = Self::default();
        for index in 0..count {
            lane(index).write(&mut vector.0[index * L::BYTES..]);
        }
        vector
    }
}

/// Where the lane widths differ, only the low lanes take part.
#[inline(always)]
pub fn map<A: Lane, R: Lane>(f: impl Fn(A) -> R) -> impl Fn(VectorInputs) -> V128 {
    move |VectorInputs { args: [a, ..], .. }| V128::build(A::COUNT.min(R::COUNT), |i| f(a.lane(i)))
}

#[inline(always)]
pub fn zip<L: Lane>(f: impl Fn(L, L) -> L) -> impl Fn(VectorInputs) -> V128 {
    move |VectorInputs { args: [a, b, _], .. }| V128::build(L::COUNT, |i| f(a.lane(i), b.lane(i)))
}

#[inline(always)]
pub fn zip3<L: Lane>(f: impl Fn(L, L, L) -> L) -> impl Fn(VectorInputs) -> V128 {
    move |VectorInputs { args: [a, b, c], .. }| V128::build(L::COUNT, |i| f(a.lane(i), b.lane(i), c.lane(i)))
}

#[inline(always)]
pub fn compare<L: Lane>(f: impl Fn(&L, &L) -> bool) -> impl Fn(VectorInputs) -> V128 {
    zip(move |a, b| if f(&a, &b) { L::read(&[0xff; 8]) } else { L::default() })
}

#[inline(always)]
pub fn shift<L: Lane>(f: impl Fn(L, u32) -> L) -> impl Fn(VectorInputs) -> V128 {
    move |VectorInputs { args: [a, count, _], .. }| V128::build(L::COUNT, |i| f(a.lane(i), count.lane(0)))
}

#[inline(always)]
pub fn narrow<A: Lane, R: Lane>(f: impl Fn(A) -> R) -> impl Fn(VectorInputs) -> V128 {
    move |VectorInputs { args, .. }| V128::build(R::COUNT, |i| f(args[i / A::COUNT].lane(i)))
}

#[derive(Clone, Copy)]
pub enum Half {
    Low,
    High,
}

#[inline(always)]
pub fn widen<A: Lane, R: Lane>(half: Half, f: impl Fn(A, A) -> R) -> impl Fn(VectorInputs) -> V128 {
    let first = half as usize * R::COUNT;
    move |VectorInputs { args: [a, b, _], .. }| V128::build(R::COUNT, |i| f(a.lane(first + i), b.lane(first + i)))
}

#[inline(always)]
pub fn pairs<A: Lane, R: Lane>(f: impl Fn([A; 2], [A; 2]) -> R) -> impl Fn(VectorInputs) -> V128 {
    let pair = |vector: V128, i: usize| [vector.lane(2 * i), vector.lane(2 * i + 1)];
    move |VectorInputs { args: [a, b, _], .. }| V128::build(R::COUNT, |i| f(pair(a, i), pair(b, i)))
}

#[inline(always)]
pub fn dot<L: Lane + Into<i64>>(a: [L; 2], b: [L; 2]) -> i64 {
    a[0].into() * b[0].into() + a[1].into() * b[1].into()
}

#[inline(always)]
pub fn splat<L: Lane>(inputs: VectorInputs) -> V128 {
    V128::build(L::COUNT, |_| inputs.args[0].lane::<L>(0))
}

#[inline(always)]
pub fn extract<L: Lane>(f: impl Fn(L) -> u64) -> impl Fn(VectorInputs) -> V128 {
    move |VectorInputs { args: [a, ..], lane }| V128::from_scalar(f(a.lane(lane.into())))
}

#[inline(always)]
pub fn replace<L: Lane>(VectorInputs { args: [mut a, value, _], lane }: VectorInputs) -> V128 {
    value.lane::<L>(0).write(&mut a.0[usize::from(lane) % L::COUNT * L::BYTES..]);
    a
}

#[inline(always)]
pub fn any_true(inputs: VectorInputs) -> V128 {
    V128::from_scalar(u64::from(inputs.args[0] != V128::default()))
}

#[inline(always)]
pub fn all_true<L: Lane>(inputs: VectorInputs) -> V128 {
    V128::from_scalar(u64::from((0..L::COUNT).all(|i| inputs.args[0].lane::<L>(i) != L::default())))
}

#[inline(always)]
pub fn bitmask<L: Lane>(inputs: VectorInputs) -> V128 {
    V128::from_scalar((0..L::COUNT).map(|i| u64::from(inputs.args[0].lane::<L>(i) < L::default()) << i).sum())
}

#[inline(always)]
pub fn swizzle(VectorInputs { args: [a, indices, _], .. }: VectorInputs) -> V128 {
    V128::build(16, |i| a.0.get(usize::from(indices.0[i])).copied().unwrap_or(0))
}

#[inline(always)]
pub fn shuffle(a: V128, b: V128, indices: V128) -> V128 {
    V128::build(16, |i| if indices.0[i] < 16 { a } else { b }.lane::<u8>(indices.0[i].into()))
}
