//! The types of fields and array elements.

use super::variant_tests;
use crate::{Engine, RefType, Result, ValType, vm};
use std::fmt;

/// Whether a global or a field can be set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mutability {
    /// It cannot.
    Const,
    /// It can.
    Var,
}

impl Mutability {
    /// Whether this is [`Const`](Self::Const).
    pub fn is_const(&self) -> bool {
        *self == Self::Const
    }

    /// Whether this is [`Var`](Self::Var).
    pub fn is_var(&self) -> bool {
        *self == Self::Var
    }

    pub(super) fn from_flag(mutable: bool) -> Self {
        if mutable { Self::Var } else { Self::Const }
    }
}

/// What a field or an array element holds.
#[derive(Clone, Debug, Hash)]
pub enum StorageType {
    /// The low 8 bits of an `i32`.
    I8,
    /// The low 16 bits of an `i32`.
    I16,
    /// A value.
    ValType(ValType),
}

impl StorageType {
    /// The type of the values that are read from it and written to it.
    pub fn unpack(&self) -> &ValType {
        self.as_val_type().unwrap_or(&ValType::I32)
    }

    /// The value type, unless this is packed.
    pub fn as_val_type(&self) -> Option<&ValType> {
        if let Self::ValType(ty) = self { Some(ty) } else { None }
    }

    /// Like [`as_val_type`](Self::as_val_type), but panics if this is packed.
    #[track_caller]
    pub fn unwrap_val_type(&self) -> &ValType {
        self.as_val_type().expect("expected a value type")
    }

    variant_tests! {
        is_i8: I8,
        is_i16: I16,
        is_val_type: ValType,
    }

    /// Whether this is `other` or a subtype of it.
    pub fn matches(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::ValType(sub), Self::ValType(sup)) => sub.matches(sup),
            _ => matches!((self, other), (Self::I8, Self::I8) | (Self::I16, Self::I16)),
        }
    }

    /// Whether the two are the same type.
    pub fn eq(a: &Self, b: &Self) -> bool {
        a.matches(b) && b.matches(a)
    }
}

impl From<RefType> for StorageType {
    fn from(ty: RefType) -> Self {
        Self::ValType(ty.into())
    }
}

impl From<ValType> for StorageType {
    fn from(ty: ValType) -> Self {
        Self::ValType(ty)
    }
}

/// The type of a field or an array element, with its mutability.
#[derive(Clone, Debug, Hash)]
pub struct FieldType {
    mutability: Mutability,
    element_type: StorageType,
}

impl FieldType {
    /// Makes a field type.
    pub fn new(mutability: Mutability, element_type: StorageType) -> Self {
        Self { mutability, element_type }
    }

    /// Whether the field can be set.
    pub fn mutability(&self) -> Mutability {
        self.mutability
    }

    /// What the field holds.
    pub fn element_type(&self) -> &StorageType {
        &self.element_type
    }

    /// Whether a subtype may have this where its supertype has `other`.
    pub fn matches(&self, other: &Self) -> bool {
        match (self.mutability, other.mutability) {
            (Mutability::Const, Mutability::Const) => self.element_type.matches(&other.element_type),
            _ => Self::eq(self, other),
        }
    }

    /// Whether the two are the same type.
    pub fn eq(a: &Self, b: &Self) -> bool {
        a.mutability == b.mutability && StorageType::eq(&a.element_type, &b.element_type)
    }

    pub(super) fn to_vm_in(&self, engine: &Engine) -> Result<vm::FieldType> {
        let ty = match &self.element_type {
            StorageType::I8 => vm::StorageType::I8,
            StorageType::I16 => vm::StorageType::I16,
            StorageType::ValType(ty) => vm::StorageType::Val(ty.to_vm_in(engine)?),
        };
        Ok(vm::FieldType { ty, mutable: self.mutability.is_var() })
    }

    pub(super) fn from_vm(engine: &Engine, field: vm::FieldType) -> Self {
        let element_type = match field.ty {
            vm::StorageType::I8 => StorageType::I8,
            vm::StorageType::I16 => StorageType::I16,
            vm::StorageType::Val(ty) => ValType::from_vm(engine, ty).into(),
        };
        Self::new(Mutability::from_flag(field.mutable), element_type)
    }
}

impl fmt::Display for StorageType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::I8 => f.write_str("i8"),
            Self::I16 => f.write_str("i16"),
            Self::ValType(ty) => ty.fmt(f),
        }
    }
}

impl fmt::Display for FieldType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.mutability {
            Mutability::Const => self.element_type.fmt(f),
            Mutability::Var => write!(f, "(mut {})", self.element_type),
        }
    }
}
