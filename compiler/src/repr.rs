//! How Wasm values are represented: in slots, in the fields of GC objects and in argument registers.
//!
//! The decoder works these out once for each type, so they lie below both [`crate::module`], which exports the kinds,
//! and [`crate::abi`], which exports the layouts.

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

pub const OBJECT_ALIGNMENT: u32 = 4;
pub const OBJECT_HEADER_BYTES: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    pub offset: u32,
    pub storage: Storage,
    pub mutable: bool,
}

/// The layout of a struct or an exception. Fields keep their order, so a subtype extends its supertype's layout.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StructLayout {
    pub fields: Box<[Field]>,
    pub bytes: u32,
}

impl StructLayout {
    pub fn new(fields: impl IntoIterator<Item = (Storage, bool)>) -> Self {
        let mut end = OBJECT_HEADER_BYTES;
        let fields = fields
            .into_iter()
            .map(|(storage, mutable)| {
                let offset = end.next_multiple_of(storage.bytes().min(OBJECT_ALIGNMENT));
                end = offset + storage.bytes();
                Field { offset, storage, mutable }
            })
            .collect();
        Self { fields, bytes: end.next_multiple_of(OBJECT_ALIGNMENT) }
    }

    /// Field 0 is the tag; the payload follows.
    pub fn exception(payload: &[Kind]) -> Self {
        Self::new([Kind::I32].iter().chain(payload).map(|&kind| (Storage::Value(kind), false)))
    }
}

/// Integer arguments in registers, after the context.
pub const INT_ARGUMENTS: usize = 5;

/// Describes a signature whose values all travel in integer registers, as most do. They can be moved to and from slots
/// without a branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PlainPassing {
    /// The bits of each argument register that are defined.
    pub arguments: [u64; INT_ARGUMENTS],
    /// The same for the result: none, if there is no result.
    pub result: u64,
}

impl PlainPassing {
    pub fn of(params: &[Kind], results: &[Kind]) -> Option<Self> {
        let mask = |kind: Option<&Kind>| kind.map_or(0, |kind| u64::MAX >> (64 - 8 * kind.bytes()));
        let is_plain = !params.iter().chain(results).any(|kind| kind.is_float_or_vector());
        (is_plain && params.len() <= INT_ARGUMENTS && results.len() <= 1).then(|| Self {
            arguments: std::array::from_fn(|index| mask(params.get(index))),
            result: mask(results.first()),
        })
    }
}
