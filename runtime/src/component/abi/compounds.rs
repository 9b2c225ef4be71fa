//! Tuples, options, results and pointers as the types of components.

use super::{ComponentNamedList, ComponentType, Context, Expected, Kind, Lift, Lower, Place};
use crate::Result;
use std::sync::Arc;

macro_rules! tuples {
    () => {
        tuple!();
    };
    ($first:ident $($rest:ident)*) => {
        tuple!($first $($rest)*);
        tuples!($($rest)*);
    };
}

macro_rules! tuple {
    ($($T:ident)*) => {
        impl<$($T: ComponentType),*> ComponentNamedList for ($($T,)*) {}

        impl<$($T: ComponentType),*> ComponentType for ($($T,)*) {
            fn typecheck(ty: Expected<'_>) -> Result<()> {
                ty.tuple(&[$($T::typecheck),*])
            }
        }

        #[allow(non_snake_case, unused, reason = "the same code serves the empty tuple")]
        impl<$($T: Lower),*> Lower for ($($T,)*) {
            #[inline]
            fn lower(&self, cx: &mut Context<'_>, place: Place<'_>) -> Result<()> {
                let ($($T,)*) = self;
                let mut next = fields(place);
                $($T.lower(cx, next())?;)*
                Ok(())
            }
        }

        #[allow(unused, reason = "the same code serves the empty tuple")]
        impl<$($T: Lift),*> Lift for ($($T,)*) {
            #[inline]
            fn lift(cx: &mut Context<'_>, place: Place<'_>) -> Result<Self> {
                let mut next = fields(place);
                Ok(($($T::lift(cx, next())?,)*))
            }
        }
    };
}

tuples!(A1 A2 A3 A4 A5 A6 A7 A8 A9 A10 A11 A12 A13 A14 A15 A16 A17);

/// Gives the place of each field in turn.
#[inline(always)]
fn fields<'a>(place: Place<'a>) -> impl FnMut() -> Place<'a> {
    let mut count = 0;
    move || {
        count += 1;
        place.field(count - 1)
    }
}

impl<T: ComponentType> ComponentType for Option<T> {
    fn typecheck(ty: Expected<'_>) -> Result<()> {
        ty.kind(Kind::Option, "option")?;
        T::typecheck(ty.member(1))
    }
}

impl<T: Lower> Lower for Option<T> {
    #[inline]
    fn lower(&self, cx: &mut Context<'_>, place: Place<'_>) -> Result<()> {
        let payload = cx.lower_case(place, self.is_some().into())?;
        self.as_ref().map_or(Ok(()), |value| value.lower(cx, payload))
    }
}

impl<T: Lift> Lift for Option<T> {
    #[inline]
    fn lift(cx: &mut Context<'_>, place: Place<'_>) -> Result<Self> {
        let (case, payload) = cx.lift_case(place)?;
        (case == 1).then(|| T::lift(cx, payload)).transpose()
    }
}

impl<T: ComponentType, E: ComponentType> ComponentType for Result<T, E> {
    fn typecheck(ty: Expected<'_>) -> Result<()> {
        ty.kind(Kind::Result, "result")?;
        T::typecheck(ty.member(0))?;
        E::typecheck(ty.member(1))
    }
}

impl<T: Lower, E: Lower> Lower for Result<T, E> {
    #[inline]
    fn lower(&self, cx: &mut Context<'_>, place: Place<'_>) -> Result<()> {
        let payload = cx.lower_case(place, self.is_err().into())?;
        match self {
            Ok(value) => value.lower(cx, payload),
            Err(error) => error.lower(cx, payload),
        }
    }
}

impl<T: Lift, E: Lift> Lift for Result<T, E> {
    #[inline]
    fn lift(cx: &mut Context<'_>, place: Place<'_>) -> Result<Self> {
        let (case, payload) = cx.lift_case(place)?;
        Ok(if case == 0 { Ok(T::lift(cx, payload)?) } else { Err(E::lift(cx, payload)?) })
    }
}

macro_rules! pointers {
    ($($pointer:ty),*) => {$(
        impl<T: ComponentType + ?Sized> ComponentType for $pointer {
            fn typecheck(ty: Expected<'_>) -> Result<()> {
                T::typecheck(ty)
            }
        }

        impl<T: Lower + ?Sized> Lower for $pointer {
            #[inline]
            fn lower(&self, cx: &mut Context<'_>, place: Place<'_>) -> Result<()> {
                T::lower(self, cx, place)
            }
        }
    )*};
}

pointers!(&T, Box<T>, Arc<T>);
