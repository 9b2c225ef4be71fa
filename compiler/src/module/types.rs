//! Wasm types as execution sees them: how a value is held, not what validation proved of it.

use super::TypeIndex;
use crate::repr::{Kind, PlainPassing, Storage, StructLayout};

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
