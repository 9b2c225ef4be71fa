//! The types of what carries control elsewhere: exceptions, and the continuations that Wager lacks.

use crate::{Engine, FieldType, FuncType, HeapType, Mutability, Result, TagType, ValType, ensure};
use std::convert::Infallible;
use std::fmt;

/// The type of an exception: that of its payload.
#[derive(Clone, Debug, Hash)]
pub struct ExnType(pub(crate) FuncType);

impl ExnType {
    /// The type of exceptions with this payload.
    pub fn new(engine: &Engine, fields: impl IntoIterator<Item = ValType>) -> Result<Self> {
        FuncType::try_new(engine, fields, []).map(Self)
    }

    /// The type of a tag's exceptions.
    ///
    /// # Errors
    /// If the tag's type has results.
    pub fn from_tag_type(tag: &TagType) -> Result<Self> {
        ensure!(tag.ty().results().len() == 0, "the tag of an exception has no results");
        Ok(Self(tag.ty().clone()))
    }

    /// The type of the tags that such exceptions have.
    pub fn tag_type(&self) -> TagType {
        TagType::new(self.0.clone())
    }

    /// The engine that the type belongs to.
    pub fn engine(&self) -> &Engine {
        self.0.engine()
    }

    /// Whether the two are the same type, since that of an exception has no subtypes.
    pub fn matches(&self, other: &Self) -> bool {
        FuncType::eq(&self.0, &other.0)
    }

    /// The type of one value of the payload.
    pub fn field(&self, i: usize) -> Option<FieldType> {
        self.fields().nth(i)
    }

    /// The types of the payload.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = FieldType> + '_ {
        self.0.params().map(|ty| FieldType::new(Mutability::Const, ty.into()))
    }
}

impl From<ExnType> for HeapType {
    fn from(ty: ExnType) -> Self {
        Self::ConcreteExn(ty)
    }
}

impl fmt::Display for ExnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display_as("exn", f)
    }
}

/// The type of a continuation. Wager has none, so there is no value of this.
#[derive(Clone, Debug, Hash)]
pub struct ContType(pub(super) Infallible);
