//! Numbers, `bool` and `char` as the types of components.

use super::context::Elements;
use super::{ComponentType, Context, Expected, Kind, Lift, Lower, Place};
use crate::{Result, Trap};

macro_rules! numbers {
    ($($ty:ident $kind:ident $name:literal: $to_core:expr, $from_core:expr;)*) => {$(
        impl ComponentType for $ty {
            fn typecheck(ty: Expected<'_>) -> Result<()> {
                ty.kind(Kind::$kind, $name)
            }
        }

        impl Lower for $ty {
            #[inline]
            fn lower(&self, cx: &mut Context<'_>, place: Place<'_>) -> Result<()> {
                cx.write(place, size_of::<Self>(), $to_core(*self).into());
                Ok(())
            }

            fn lower_all(items: &[Self], cx: &mut Context<'_>, elements: Elements<'_>) -> Result<()> {
                let (places, _) = cx.destination(elements.start, elements.bytes()).as_chunks_mut();
                places.iter_mut().zip(items).for_each(|(place, item)| *place = item.to_le_bytes());
                Ok(())
            }
        }

        impl Lift for $ty {
            #[inline]
            fn lift(cx: &mut Context<'_>, place: Place<'_>) -> Result<Self> {
                Ok($from_core(cx.read(place, size_of::<Self>()) as _))
            }

            fn lift_all(cx: &mut Context<'_>, elements: Elements<'_>) -> Result<Vec<Self>> {
                let (items, _) = cx.source(elements.start, elements.bytes()).as_chunks();
                Ok(items.iter().map(|&item| Self::from_le_bytes(item)).collect())
            }
        }
    )*};
}

numbers! {
    i8 S8 "s8": |n| n as u32, u8::cast_signed;
    u8 U8 "u8": u32::from, u8::from_le;
    i16 S16 "s16": |n| n as u32, u16::cast_signed;
    u16 U16 "u16": u32::from, u16::from_le;
    i32 S32 "s32": i32::cast_unsigned, u32::cast_signed;
    u32 U32 "u32": u32::to_le, u32::from_le;
    i64 S64 "s64": i64::cast_unsigned, u64::cast_signed;
    u64 U64 "u64": u64::to_le, u64::from_le;
    f32 F32 "f32": f32::to_bits, f32::from_bits;
    f64 F64 "f64": f64::to_bits, f64::from_bits;
}

impl ComponentType for bool {
    fn typecheck(ty: Expected<'_>) -> Result<()> {
        ty.kind(Kind::Bool, "bool")
    }
}

impl Lower for bool {
    #[inline]
    fn lower(&self, cx: &mut Context<'_>, place: Place<'_>) -> Result<()> {
        u8::from(*self).lower(cx, place)
    }
}

impl Lift for bool {
    #[inline]
    fn lift(cx: &mut Context<'_>, place: Place<'_>) -> Result<Self> {
        Ok(cx.read(place, 1) as u32 != 0)
    }
}

impl ComponentType for char {
    fn typecheck(ty: Expected<'_>) -> Result<()> {
        ty.kind(Kind::Char, "char")
    }
}

impl Lower for char {
    #[inline]
    fn lower(&self, cx: &mut Context<'_>, place: Place<'_>) -> Result<()> {
        u32::from(*self).lower(cx, place)
    }
}

impl Lift for char {
    #[inline]
    fn lift(cx: &mut Context<'_>, place: Place<'_>) -> Result<Self> {
        Ok(Self::from_u32(u32::lift(cx, place)?).ok_or(Trap::InvalidChar)?)
    }
}
