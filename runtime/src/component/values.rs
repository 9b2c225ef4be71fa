//! Values whose type is known only at run time.

use super::abi::{Context, Kind, Lift, Lower, Place, Ty};
use super::{ErrorContextAny, FutureAny, ResourceAny, ResourceType, StreamAny};
use crate::error::Context as _;
use crate::{Result, bail, ensure, vm};

/// Any value of a component. A NaN equals any other, and zero does not equal its negative.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "each variant has the name of its type")]
pub enum Val {
    Bool(bool),
    S8(i8),
    U8(u8),
    S16(i16),
    U16(u16),
    S32(i32),
    U32(u32),
    S64(i64),
    U64(u64),
    Float32(f32),
    Float64(f64),
    Char(char),
    String(String),
    List(Vec<Val>),
    Map(Vec<(Val, Val)>),
    /// The fields, in the order of the type.
    Record(Vec<(String, Val)>),
    Tuple(Vec<Val>),
    Variant(String, Option<Box<Val>>),
    Enum(String),
    Option(Option<Box<Val>>),
    Result(Result<Option<Box<Val>>, Option<Box<Val>>>),
    /// The flags that are set.
    Flags(Vec<String>),
    Resource(ResourceAny),
    Future(FutureAny),
    Stream(StreamAny),
    ErrorContext(ErrorContextAny),
    FixedLengthList(Vec<Val>),
}

impl Val {
    pub(super) fn lift(cx: &mut Context<'_>, place: Place<'_>) -> Result<Self> {
        let ty = place.ty;
        Ok(match ty.kind {
            Kind::Bool => Self::Bool(Lift::lift(cx, place)?),
            Kind::S8 => Self::S8(Lift::lift(cx, place)?),
            Kind::U8 => Self::U8(Lift::lift(cx, place)?),
            Kind::S16 => Self::S16(Lift::lift(cx, place)?),
            Kind::U16 => Self::U16(Lift::lift(cx, place)?),
            Kind::S32 => Self::S32(Lift::lift(cx, place)?),
            Kind::U32 => Self::U32(Lift::lift(cx, place)?),
            Kind::S64 => Self::S64(Lift::lift(cx, place)?),
            Kind::U64 => Self::U64(Lift::lift(cx, place)?),
            Kind::F32 => Self::Float32(Lift::lift(cx, place)?),
            Kind::F64 => Self::Float64(Lift::lift(cx, place)?),
            Kind::Char => Self::Char(Lift::lift(cx, place)?),
            Kind::String => Self::String(Lift::lift(cx, place)?),
            Kind::Own(_) | Kind::Borrow(_) => Self::Resource(Lift::lift(cx, place)?),
            Kind::Future => Self::Future(Lift::lift(cx, place)?),
            Kind::Stream => Self::Stream(Lift::lift(cx, place)?),
            Kind::ErrorContext => Self::ErrorContext(Lift::lift(cx, place)?),
            Kind::FixedLengthList(len) => Self::FixedLengthList(lift_each(cx, place.items(len), Self::lift)?),
            Kind::List => Self::List(lift_each(cx, cx.lift_list(place)?.places(), Self::lift)?),
            Kind::Map => Self::Map(lift_each(cx, cx.lift_list(place)?.places(), |cx, entry| {
                Ok((Self::lift(cx, entry.field(0))?, Self::lift(cx, entry.field(1))?))
            })?),
            Kind::Tuple => Self::Tuple(Self::lift_fields(cx, place)?),
            Kind::Record => Self::Record(lift_each(cx, 0..ty.members.len(), |cx, index| {
                Ok((name(cx, ty, index)?, Self::lift(cx, place.field(index))?))
            })?),
            Kind::Flags => {
                let bits = cx.lift_flags(place)?;
                let set: Vec<_> = (0..ty.members.len()).filter(|index| bits >> index & 1 == 1).collect();
                Self::Flags(lift_each(cx, set.into_iter(), |cx, index| name(cx, ty, index))?)
            }
            Kind::Variant | Kind::Enum | Kind::Option | Kind::Result => {
                let (case, payload) = cx.lift_case(place)?;
                cx.charge(size_of::<Self>())?;
                let payload = (!payload.ty.is_unit()).then(|| Self::lift(cx, payload).map(Box::new)).transpose()?;
                match ty.kind {
                    Kind::Variant => Self::Variant(name(cx, ty, case as usize)?, payload),
                    Kind::Enum => Self::Enum(name(cx, ty, case as usize)?),
                    Kind::Option => Self::Option(payload),
                    _ => Self::Result(if case == 0 { Ok(payload) } else { Err(payload) }),
                }
            }
        })
    }

    pub(super) fn lift_fields(cx: &mut Context<'_>, place: Place<'_>) -> Result<Vec<Self>> {
        lift_each(cx, 0..place.ty.members.len(), |cx, index| Self::lift(cx, place.field(index)))
    }

    /// The value must have been [checked](Self::check) against the place's type.
    fn lower(&self, cx: &mut Context<'_>, place: Place<'_>) -> Result<()> {
        match self {
            Self::Bool(value) => value.lower(cx, place),
            Self::S8(value) => value.lower(cx, place),
            Self::U8(value) => value.lower(cx, place),
            Self::S16(value) => value.lower(cx, place),
            Self::U16(value) => value.lower(cx, place),
            Self::S32(value) => value.lower(cx, place),
            Self::U32(value) => value.lower(cx, place),
            Self::S64(value) => value.lower(cx, place),
            Self::U64(value) => value.lower(cx, place),
            Self::Float32(value) => value.lower(cx, place),
            Self::Float64(value) => value.lower(cx, place),
            Self::Char(value) => value.lower(cx, place),
            Self::String(value) => value.lower(cx, place),
            Self::Resource(value) => value.lower(cx, place),
            Self::Future(value) => value.lower(cx, place),
            Self::Stream(value) => value.lower(cx, place),
            Self::ErrorContext(value) => value.lower(cx, place),
            Self::FixedLengthList(items) => {
                items.iter().zip(place.items(items.len() as u32)).try_for_each(|(item, place)| item.lower(cx, place))
            }
            Self::List(items) => {
                let places = cx.lower_list(place, items.len())?.places();
                items.iter().zip(places).try_for_each(|(item, place)| item.lower(cx, place))
            }
            Self::Map(entries) => {
                let places = cx.lower_list(place, entries.len())?.places();
                entries
                    .iter()
                    .zip(places)
                    .try_for_each(|((key, value), place)| Self::lower_fields([key, value], cx, place))
            }
            Self::Record(fields) => Self::lower_fields(fields.iter().map(|(_, value)| value), cx, place),
            Self::Tuple(fields) => Self::lower_fields(fields, cx, place),
            Self::Flags(names) => cx.lower_flags(place, flag_bits(place.ty, names)?),
            Self::Variant(..) | Self::Enum(_) | Self::Option(_) | Self::Result(_) => {
                let (case, payload) = self.case(place.ty)?;
                let place = cx.lower_case(place, case as u32)?;
                payload.map_or(Ok(()), |payload| payload.lower(cx, place))
            }
        }
    }

    /// The values must have been [checked](Self::check_fields) against the place's type.
    pub(super) fn lower_fields<'a>(
        fields: impl IntoIterator<Item = &'a Self>,
        cx: &mut Context<'_>,
        place: Place<'_>,
    ) -> Result<()> {
        fields.into_iter().enumerate().try_for_each(|(index, field)| field.lower(cx, place.field(index)))
    }

    fn case(&self, ty: &Ty) -> Result<(usize, Option<&Self>)> {
        Ok(match (self, ty.kind) {
            (Self::Variant(name, payload), Kind::Variant) => (position(ty, name)?, payload.as_deref()),
            (Self::Enum(name), Kind::Enum) => (position(ty, name)?, None),
            (Self::Option(payload), Kind::Option) => (payload.is_some().into(), payload.as_deref()),
            (Self::Result(Ok(payload)), Kind::Result) => (0, payload.as_deref()),
            (Self::Result(Err(payload)), Kind::Result) => (1, payload.as_deref()),
            _ => bail!("type mismatch: expected `{ty}`, found {}", self.description()),
        })
    }

    /// Fails unless the value has this type. That is found out before the guest is entered, which a failure would end.
    fn check(&self, store: &mut vm::Store, ty: &Ty, resources: &[ResourceType]) -> Result<()> {
        match (self, ty.kind) {
            (Self::Bool(_), Kind::Bool)
            | (Self::S8(_), Kind::S8)
            | (Self::U8(_), Kind::U8)
            | (Self::S16(_), Kind::S16)
            | (Self::U16(_), Kind::U16)
            | (Self::S32(_), Kind::S32)
            | (Self::U32(_), Kind::U32)
            | (Self::S64(_), Kind::S64)
            | (Self::U64(_), Kind::U64)
            | (Self::Float32(_), Kind::F32)
            | (Self::Float64(_), Kind::F64)
            | (Self::Char(_), Kind::Char)
            | (Self::String(_), Kind::String)
            | (Self::ErrorContext(_), Kind::ErrorContext) => Ok(()),
            (Self::Future(FutureAny { 0: reader, .. }), Kind::Future)
            | (Self::Stream(StreamAny { 0: reader, .. }), Kind::Stream) => reader.check(store, ty.element(), resources),
            (Self::FixedLengthList(items), Kind::FixedLengthList(len)) => {
                ensure!(items.len() == len as usize, "type mismatch: expected {len} elements, found {}", items.len());
                items.iter().try_for_each(|item| item.check(store, ty.element(), resources))
            }
            (Self::Resource(value), Kind::Own(resource)) => value.check(store, resources[resource.0 as usize], true),
            (Self::Resource(value), Kind::Borrow(resource)) => {
                value.check(store, resources[resource.0 as usize], false)
            }
            (Self::List(items), Kind::List) => {
                items.iter().try_for_each(|item| item.check(store, ty.element(), resources))
            }
            (Self::Map(entries), Kind::Map) => entries.iter().try_for_each(|(key, value)| {
                Self::check_fields([key, value].into_iter(), store, ty.element(), resources)
            }),
            (Self::Tuple(fields), Kind::Tuple) => Self::check_fields(fields.iter(), store, ty, resources),
            (Self::Record(fields), Kind::Record) => {
                for ((name, _), member) in fields.iter().zip(&ty.members) {
                    ensure!(
                        **name == *member.name,
                        "type mismatch: expected the field `{}`, found {name:?}",
                        member.name
                    );
                }
                Self::check_fields(fields.iter().map(|(_, value)| value), store, ty, resources)
            }
            (Self::Flags(names), Kind::Flags) => flag_bits(ty, names).map(drop),
            _ => {
                let (case, payload) = self.case(ty)?;
                let case = &ty.members[case];
                match (payload, case.ty.is_unit()) {
                    (Some(payload), false) => payload.check(store, &case.ty, resources),
                    (None, true) => Ok(()),
                    (Some(_), true) => bail!("type mismatch: the case `{}` has no payload", case.name),
                    (None, false) => bail!("type mismatch: the case `{}` needs a payload", case.name),
                }
            }
        }
    }

    pub(super) fn check_fields<'a>(
        fields: impl ExactSizeIterator<Item = &'a Self>,
        store: &mut vm::Store,
        ty: &Ty,
        resources: &[ResourceType],
    ) -> Result<()> {
        ensure!(fields.len() == ty.members.len(), "expected {} values, got {}", ty.members.len(), fields.len());
        fields.zip(&ty.members).try_for_each(|(field, member)| field.check(store, &member.ty, resources))
    }

    fn description(&self) -> &'static str {
        match self {
            Self::Bool(_) => "`bool`",
            Self::S8(_) => "`s8`",
            Self::U8(_) => "`u8`",
            Self::S16(_) => "`s16`",
            Self::U16(_) => "`u16`",
            Self::S32(_) => "`s32`",
            Self::U32(_) => "`u32`",
            Self::S64(_) => "`s64`",
            Self::U64(_) => "`u64`",
            Self::Float32(_) => "`f32`",
            Self::Float64(_) => "`f64`",
            Self::Char(_) => "`char`",
            Self::String(_) => "`string`",
            Self::List(_) => "a list",
            Self::Map(_) => "a map",
            Self::Record(_) => "a record",
            Self::Tuple(_) => "a tuple",
            Self::Variant(..) => "a variant",
            Self::Enum(_) => "an enum",
            Self::Option(_) => "an option",
            Self::Result(_) => "a result",
            Self::Flags(_) => "flags",
            Self::Resource(_) => "a resource",
            Self::Future(_) => "a future",
            Self::Stream(_) => "a stream",
            Self::ErrorContext(_) => "an `error-context`",
            Self::FixedLengthList(_) => "a list of a fixed length",
        }
    }
}

fn lift_each<S, T>(
    cx: &mut Context<'_>,
    sources: impl ExactSizeIterator<Item = S>,
    lift: impl Fn(&mut Context<'_>, S) -> Result<T>,
) -> Result<Vec<T>> {
    cx.charge(sources.len().saturating_mul(size_of::<T>()))?;
    let mut items = Vec::with_capacity(sources.len());
    for source in sources {
        items.push(lift(cx, source)?);
    }
    Ok(items)
}

fn name(cx: &mut Context<'_>, ty: &Ty, index: usize) -> Result<String> {
    let name = &*ty.members[index].name;
    cx.charge(name.len()).map(|()| name.into())
}

fn position(ty: &Ty, name: &str) -> Result<usize> {
    ty.members
        .iter()
        .position(|member| *member.name == *name)
        .with_context(|| format!("type mismatch: `{ty}` has no {name:?}"))
}

fn flag_bits(ty: &Ty, names: &[String]) -> Result<u32> {
    names.iter().try_fold(0, |bits, name| Ok(bits | 1 << position(ty, name)?))
}

impl PartialEq for Val {
    fn eq(&self, other: &Self) -> bool {
        macro_rules! compare {
            ($($variant:ident)*) => {
                match (self, other) {
                    $((Self::$variant(a), Self::$variant(b)) => a == b,)*
                    (Self::Float32(a), Self::Float32(b)) => a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan(),
                    (Self::Float64(a), Self::Float64(b)) => a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan(),
                    (Self::Variant(a, a_payload), Self::Variant(b, b_payload)) => a == b && a_payload == b_payload,
                    _ => false,
                }
            };
        }
        compare!(Bool S8 U8 S16 U16 S32 U32 S64 U64 Char String List Map Record Tuple Enum Option Result Flags
            Resource Future Stream ErrorContext FixedLengthList)
    }
}

impl Eq for Val {}

macro_rules! conversions {
    ($($ty:ident $variant:ident,)*) => {$(
        impl From<$ty> for Val {
            fn from(value: $ty) -> Self {
                Self::$variant(value)
            }
        }
    )*};
}

conversions! {
    bool Bool, i8 S8, u8 U8, i16 S16, u16 U16, i32 S32, u32 U32, i64 S64, u64 U64, f32 Float32, f64 Float64,
    char Char, String String, ResourceAny Resource,
}
