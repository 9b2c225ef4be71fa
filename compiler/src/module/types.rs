//! Wasm types as execution sees them: how a value is held, not what validation proved of it.

use super::TypeIndex;
use crate::abi::{PlainPassing, StructLayout};
use serde::{Deserialize, Serialize};

/// The representation of a value. In a 64-bit slot, 32-bit values are zero-extended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    I32,
    I64,
    F32,
    F64,
    V128,
    /// The 64-bit address of a [`crate::abi::FuncRecord`].
    Func,
    /// A 32-bit reference of the `any`, `extern` or `exn` hierarchy.
    Gc,
}

impl Kind {
    #[inline]
    pub const fn bytes(self) -> u32 {
        match self {
            Self::I32 | Self::F32 | Self::Gc => 4,
            Self::I64 | Self::F64 | Self::Func => 8,
            Self::V128 => 16,
        }
    }

    #[inline]
    pub const fn slots(self) -> u32 {
        if matches!(self, Self::V128) { 2 } else { 1 }
    }

    #[inline]
    pub const fn is_float_or_vector(self) -> bool {
        matches!(self, Self::F32 | Self::F64 | Self::V128)
    }

    /// The kind of an address into a memory or table.
    #[inline]
    pub const fn address(is_64: bool) -> Self {
        if is_64 { Self::I64 } else { Self::I32 }
    }
}

#[inline]
pub fn slot_count(kinds: &[Kind]) -> u32 {
    kinds.iter().map(|kind| kind.slots()).sum()
}

/// The representation of a field or an array element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Storage {
    I8,
    I16,
    Value(Kind),
}

impl Storage {
    #[inline]
    pub const fn bytes(self) -> u32 {
        match self {
            Self::I8 => 1,
            Self::I16 => 2,
            Self::Value(kind) => kind.bytes(),
        }
    }

    #[inline]
    pub const fn kind(self) -> Kind {
        match self {
            Self::I8 | Self::I16 => Kind::I32,
            Self::Value(kind) => kind,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    pub params: Box<[Kind]>,
    pub results: Box<[Kind]>,
    pub plain: Option<PlainPassing>,
}

impl Signature {
    pub fn new(params: Box<[Kind]>, results: Box<[Kind]>) -> Self {
        Self { plain: PlainPassing::of(&params, &results), params, results }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shape {
    Func(Signature),
    Struct(StructLayout),
    Array(Storage),
}

/// An entry of the type section.
#[derive(Clone, Debug)]
pub struct DefinedType {
    /// As declared; it refers to other types by their index in the module.
    pub declared: wasmparser::SubType,
    pub shape: Shape,
    pub supertype: Option<TypeIndex>,
    /// How many supertypes it has.
    pub depth: u32,
    /// The module's first type that is equivalent to this one.
    pub canonical: TypeIndex,
}
