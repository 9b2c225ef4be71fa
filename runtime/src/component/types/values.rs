//! The types of values.

use super::{ResourceType, Resources};
use crate::component::abi::{Kind, Ty};
use std::fmt;
use std::sync::Arc;

/// The type of a [`Val`](crate::component::Val). Types are equal if they have the same structure, names and resources.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant has the name of its type")]
pub enum Type {
    Bool,
    S8,
    U8,
    S16,
    U16,
    S32,
    U32,
    S64,
    U64,
    Float32,
    Float64,
    Char,
    String,
    List(List),
    Map(Map),
    Record(Record),
    Tuple(Tuple),
    Variant(Variant),
    Enum(Enum),
    Option(OptionType),
    Result(ResultType),
    Flags(Flags),
    Own(ResourceType),
    Borrow(ResourceType),
    Future(FutureType),
    Stream(StreamType),
    ErrorContext,
    FixedLengthList(FixedLengthList),
}

impl Type {
    pub(super) fn new(ty: &Arc<Ty>, resources: &Resources) -> Self {
        let compound = || Compound { ty: ty.clone(), resources: resources.clone() };
        match ty.kind {
            Kind::Bool => Self::Bool,
            Kind::S8 => Self::S8,
            Kind::U8 => Self::U8,
            Kind::S16 => Self::S16,
            Kind::U16 => Self::U16,
            Kind::S32 => Self::S32,
            Kind::U32 => Self::U32,
            Kind::S64 => Self::S64,
            Kind::U64 => Self::U64,
            Kind::F32 => Self::Float32,
            Kind::F64 => Self::Float64,
            Kind::Char => Self::Char,
            Kind::String => Self::String,
            Kind::List => Self::List(List(compound())),
            Kind::Map => Self::Map(Map(Compound { ty: ty.element().clone(), ..compound() })),
            Kind::Record => Self::Record(Record(compound())),
            Kind::Tuple => Self::Tuple(Tuple(compound())),
            Kind::Variant => Self::Variant(Variant(compound())),
            Kind::Enum => Self::Enum(Enum(compound())),
            Kind::Option => Self::Option(OptionType(compound())),
            Kind::Result => Self::Result(ResultType(compound())),
            Kind::Flags => Self::Flags(Flags(compound())),
            Kind::Own(resource) => Self::Own(resources[resource.0 as usize]),
            Kind::Borrow(resource) => Self::Borrow(resources[resource.0 as usize]),
            Kind::Future => Self::Future(FutureType(compound())),
            Kind::Stream => Self::Stream(StreamType(compound())),
            Kind::ErrorContext => Self::ErrorContext,
            Kind::FixedLengthList(_) => Self::FixedLengthList(FixedLengthList(compound())),
        }
    }
}

macro_rules! unwrappers {
    ($($name:ident $variant:ident $ty:ident,)*) => {
        impl Type {$(
            #[doc = concat!("What a [`", stringify!($variant), "`](Self::", stringify!($variant), ") holds. Panics for another variant.")]
            #[track_caller]
            pub fn $name(&self) -> &$ty {
                if let Self::$variant(ty) = self { ty } else { panic!("expected {}, found {self:?}", stringify!($variant)) }
            }
        )*}
    };
}

unwrappers! {
    unwrap_list List List,
    unwrap_map Map Map,
    unwrap_record Record Record,
    unwrap_tuple Tuple Tuple,
    unwrap_variant Variant Variant,
    unwrap_enum Enum Enum,
    unwrap_option Option OptionType,
    unwrap_result Result ResultType,
    unwrap_flags Flags Flags,
    unwrap_own Own ResourceType,
    unwrap_borrow Borrow ResourceType,
}

/// A type that has members.
#[derive(Clone)]
struct Compound {
    ty: Arc<Ty>,
    resources: Resources,
}

impl Compound {
    fn member(&self, index: usize) -> Type {
        Type::new(&self.ty.members[index].ty, &self.resources)
    }

    fn payload(&self, index: usize) -> Option<Type> {
        (!self.ty.members[index].ty.is_unit()).then(|| self.member(index))
    }

    fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.ty.members.iter().map(|member| &*member.name)
    }
}

impl PartialEq for Compound {
    fn eq(&self, other: &Self) -> bool {
        self.ty.equals_with(&other.ty, &|ours, theirs| {
            self.resources[ours.0 as usize] == other.resources[theirs.0 as usize]
        })
    }
}

impl Eq for Compound {}

impl fmt::Debug for Compound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.ty)
    }
}

macro_rules! compounds {
    ($($name:ident $text:literal,)*) => {$(
        #[doc = concat!("A `", $text, "` type.")]
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct $name(Compound);
    )*};
}

compounds! {
    List "list",
    Map "map",
    Record "record",
    Tuple "tuple",
    Variant "variant",
    Enum "enum",
    OptionType "option",
    ResultType "result",
    Flags "flags",
    FutureType "future",
    StreamType "stream",
    FixedLengthList "list<T, N>",
}

/// A field of a [`Record`].
#[derive(Debug)]
pub struct Field<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its type.
    pub ty: Type,
}

/// A case of a [`Variant`].
#[derive(Debug)]
pub struct Case<'a> {
    /// Its name.
    pub name: &'a str,
    /// The type of its payload.
    pub ty: Option<Type>,
}

impl List {
    /// The type of the elements.
    pub fn ty(&self) -> Type {
        self.0.member(0)
    }
}

impl FixedLengthList {
    /// The type of the elements.
    pub fn ty(&self) -> Type {
        self.0.member(0)
    }

    /// The number of elements.
    #[expect(clippy::len_without_is_empty, reason = "no such list is empty")]
    pub fn len(&self) -> u32 {
        if let Kind::FixedLengthList(len) = self.0.ty.kind { len } else { unreachable!("it was made for that kind") }
    }
}

impl FutureType {
    /// The type of the value, if there is one.
    pub fn ty(&self) -> Option<Type> {
        self.0.payload(0)
    }
}

impl StreamType {
    /// The type of the items, if they have one.
    pub fn ty(&self) -> Option<Type> {
        self.0.payload(0)
    }
}

impl Map {
    /// The type of the keys.
    pub fn key(&self) -> Type {
        self.0.member(0)
    }

    /// The type of the values.
    pub fn value(&self) -> Type {
        self.0.member(1)
    }
}

impl Record {
    /// The fields, in order.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = Field<'_>> {
        self.0.names().enumerate().map(|(index, name)| Field { name, ty: self.0.member(index) })
    }
}

impl Tuple {
    /// The types of the fields, in order.
    pub fn types(&self) -> impl ExactSizeIterator<Item = Type> + '_ {
        (0..self.0.ty.members.len()).map(|index| self.0.member(index))
    }
}

impl Variant {
    /// The cases, in order.
    pub fn cases(&self) -> impl ExactSizeIterator<Item = Case<'_>> {
        self.0.names().enumerate().map(|(index, name)| Case { name, ty: self.0.payload(index) })
    }
}

impl Enum {
    /// The names of the cases, in order.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.0.names()
    }
}

impl OptionType {
    /// The type of the payload.
    pub fn ty(&self) -> Type {
        self.0.member(1)
    }
}

impl ResultType {
    /// The type of the payload of `ok`.
    pub fn ok(&self) -> Option<Type> {
        self.0.payload(0)
    }

    /// The type of the payload of `err`.
    pub fn err(&self) -> Option<Type> {
        self.0.payload(1)
    }
}

impl Flags {
    /// The names of the flags, in order.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.0.names()
    }
}
