//! WAVE, the text form of values, such as `circle({radius: 2})`.
//!
//! The parser is led by the type, and checks all but the names of an enum's cases and of flags.

use super::types::ComponentFunc;
use super::{Type, Val};
use crate::Result;
use std::borrow::Cow;
use wasm_wave::wasm::{WasmFunc, WasmType, WasmTypeKind, WasmValue, WasmValueError};

type Items<'a, T> = Box<dyn Iterator<Item = T> + 'a>;
type Made = Result<Val, WasmValueError>;

impl Val {
    /// Parses a value of this type from WAVE.
    ///
    /// ```
    /// use wager::component::{Type, Val};
    ///
    /// assert_eq!(Val::from_wave(&Type::Char, "'a'")?, Val::Char('a'));
    /// assert_eq!(Val::Option(Some(Box::new(Val::U8(1)))).to_wave()?, "some(1)");
    /// # Ok::<(), wager::Error>(())
    /// ```
    pub fn from_wave(ty: &Type, s: &str) -> Result<Self> {
        Ok(crate::with_standard_floats(|| wasm_wave::from_str(ty, s))?)
    }

    /// Writes the value in WAVE.
    ///
    /// # Errors
    /// If it holds a resource, which has no text form.
    pub fn to_wave(&self) -> Result<String> {
        Ok(crate::with_standard_floats(|| wasm_wave::to_string(self))?)
    }
}

macro_rules! kind_of {
    ($value:expr) => {
        kind_of!($value, Bool S8 U8 S16 U16 S32 U32 S64 U64 Char String List Map Record Tuple Variant Enum Option Result Flags)
    };
    ($value:expr, $($name:ident)*) => {
        match $value {
            $(Self::$name { .. } => WasmTypeKind::$name,)*
            Self::Float32 { .. } => WasmTypeKind::F32,
            Self::Float64 { .. } => WasmTypeKind::F64,
            _ => WasmTypeKind::Unsupported,
        }
    };
}

impl WasmType for Type {
    fn kind(&self) -> WasmTypeKind {
        kind_of!(self)
    }

    fn list_element_type(&self) -> Option<Self> {
        if let Self::List(list) = self { Some(list.ty()) } else { None }
    }

    fn map_key_value_types(&self) -> Option<(Self, Self)> {
        if let Self::Map(map) = self { Some((map.key(), map.value())) } else { None }
    }

    fn option_some_type(&self) -> Option<Self> {
        if let Self::Option(option) = self { Some(option.ty()) } else { None }
    }

    fn result_types(&self) -> Option<(Option<Self>, Option<Self>)> {
        if let Self::Result(result) = self { Some((result.ok(), result.err())) } else { None }
    }

    fn record_fields(&self) -> Items<'_, (Cow<'_, str>, Self)> {
        let Self::Record(record) = self else { return nothing() };
        Box::new(record.fields().map(|field| (field.name.into(), field.ty)))
    }

    fn tuple_element_types(&self) -> Items<'_, Self> {
        if let Self::Tuple(tuple) = self { Box::new(tuple.types()) } else { nothing() }
    }

    fn variant_cases(&self) -> Items<'_, (Cow<'_, str>, Option<Self>)> {
        let Self::Variant(variant) = self else { return nothing() };
        Box::new(variant.cases().map(|case| (case.name.into(), case.ty)))
    }

    fn enum_cases(&self) -> Items<'_, Cow<'_, str>> {
        if let Self::Enum(cases) = self { Box::new(cases.names().map(Cow::from)) } else { nothing() }
    }

    fn flags_names(&self) -> Items<'_, Cow<'_, str>> {
        if let Self::Flags(flags) = self { Box::new(flags.names().map(Cow::from)) } else { nothing() }
    }
}

fn nothing<'a, T: 'a>() -> Items<'a, T> {
    Box::new(std::iter::empty())
}

impl WasmFunc for ComponentFunc {
    type Type = Type;

    fn params(&self) -> Items<'_, Type> {
        Box::new(self.params().map(|(_, ty)| ty))
    }

    fn param_names(&self) -> Items<'_, Cow<'_, str>> {
        Box::new(self.params().map(|(name, _)| name.into()))
    }

    fn results(&self) -> Items<'_, Type> {
        Box::new(self.results())
    }
}

/// The trait's `unwrap_` methods are to panic on a value of another kind.
macro_rules! contents {
    ($value:expr, $pattern:pat => $contents:expr) => {
        match $value {
            $pattern => $contents,
            other => panic!("cannot unwrap a {} as another kind of value", other.kind()),
        }
    };
}

macro_rules! scalars {
    ($($variant:ident $ty:ident $make:ident $unwrap:ident,)*) => {$(
        fn $make(value: $ty) -> Self {
            Self::$variant(value)
        }

        fn $unwrap(&self) -> $ty {
            contents!(self, Self::$variant(value) => *value)
        }
    )*};
}

impl WasmValue for Val {
    type Type = Type;

    fn kind(&self) -> WasmTypeKind {
        kind_of!(self)
    }

    scalars! {
        Bool bool make_bool unwrap_bool,
        S8 i8 make_s8 unwrap_s8,
        U8 u8 make_u8 unwrap_u8,
        S16 i16 make_s16 unwrap_s16,
        U16 u16 make_u16 unwrap_u16,
        S32 i32 make_s32 unwrap_s32,
        U32 u32 make_u32 unwrap_u32,
        S64 i64 make_s64 unwrap_s64,
        U64 u64 make_u64 unwrap_u64,
        Float32 f32 make_f32 unwrap_f32,
        Float64 f64 make_f64 unwrap_f64,
        Char char make_char unwrap_char,
    }

    fn make_string(text: Cow<'_, str>) -> Self {
        Self::String(text.into())
    }

    fn make_list(_: &Type, items: impl IntoIterator<Item = Self>) -> Made {
        Ok(Self::List(items.into_iter().collect()))
    }

    fn make_map(_: &Type, entries: impl IntoIterator<Item = (Self, Self)>) -> Made {
        Ok(Self::Map(entries.into_iter().collect()))
    }

    fn make_record<'a>(_: &Type, fields: impl IntoIterator<Item = (&'a str, Self)>) -> Made {
        Ok(Self::Record(fields.into_iter().map(|(name, value)| (name.into(), value)).collect()))
    }

    fn make_tuple(_: &Type, fields: impl IntoIterator<Item = Self>) -> Made {
        Ok(Self::Tuple(fields.into_iter().collect()))
    }

    fn make_variant(_: &Type, case: &str, payload: Option<Self>) -> Made {
        Ok(Self::Variant(case.into(), payload.map(Box::new)))
    }

    fn make_enum(ty: &Type, case: &str) -> Made {
        one_of(ty.enum_cases(), case).map(Self::Enum)
    }

    fn make_option(_: &Type, payload: Option<Self>) -> Made {
        Ok(Self::Option(payload.map(Box::new)))
    }

    fn make_result(_: &Type, result: Result<Option<Self>, Option<Self>>) -> Made {
        Ok(Self::Result(result.map(|ok| ok.map(Box::new)).map_err(|err| err.map(Box::new))))
    }

    fn make_flags<'a>(ty: &Type, names: impl IntoIterator<Item = &'a str>) -> Made {
        names.into_iter().map(|name| one_of(ty.flags_names(), name)).collect::<Result<_, _>>().map(Self::Flags)
    }

    fn unwrap_string(&self) -> Cow<'_, str> {
        contents!(self, Self::String(text) => text.into())
    }

    fn unwrap_list(&self) -> Items<'_, Cow<'_, Self>> {
        contents!(self, Self::List(items) => Box::new(items.iter().map(Cow::Borrowed)))
    }

    fn unwrap_map(&self) -> Items<'_, (Cow<'_, Self>, Cow<'_, Self>)> {
        let entries = contents!(self, Self::Map(entries) => entries);
        Box::new(entries.iter().map(|(key, value)| (Cow::Borrowed(key), Cow::Borrowed(value))))
    }

    fn unwrap_record(&self) -> Items<'_, (Cow<'_, str>, Cow<'_, Self>)> {
        let fields = contents!(self, Self::Record(fields) => fields);
        Box::new(fields.iter().map(|(name, value)| (name.into(), Cow::Borrowed(value))))
    }

    fn unwrap_tuple(&self) -> Items<'_, Cow<'_, Self>> {
        contents!(self, Self::Tuple(fields) => Box::new(fields.iter().map(Cow::Borrowed)))
    }

    fn unwrap_variant(&self) -> (Cow<'_, str>, Option<Cow<'_, Self>>) {
        contents!(self, Self::Variant(case, payload) => (case.into(), borrow(payload)))
    }

    fn unwrap_enum(&self) -> Cow<'_, str> {
        contents!(self, Self::Enum(case) => case.into())
    }

    fn unwrap_option(&self) -> Option<Cow<'_, Self>> {
        contents!(self, Self::Option(payload) => borrow(payload))
    }

    fn unwrap_result(&self) -> Result<Option<Cow<'_, Self>>, Option<Cow<'_, Self>>> {
        contents!(self, Self::Result(result) => result.as_ref().map(borrow).map_err(borrow))
    }

    fn unwrap_flags(&self) -> Items<'_, Cow<'_, str>> {
        contents!(self, Self::Flags(names) => Box::new(names.iter().map(Cow::from)))
    }
}

fn borrow(payload: &Option<Box<Val>>) -> Option<Cow<'_, Val>> {
    payload.as_deref().map(Cow::Borrowed)
}

fn one_of(mut names: Items<'_, Cow<'_, str>>, name: &str) -> Result<String, WasmValueError> {
    if names.any(|known| known == name) { Ok(name.into()) } else { Err(WasmValueError::UnknownCase(name.into())) }
}
