//! The types of values.

use crate::{Engine, HeapType, Result, Val, ensure, vm};
use std::fmt;

/// The type of a value.
#[derive(Clone, Debug, Hash)]
pub enum ValType {
    /// A 32-bit integer.
    I32,
    /// A 64-bit integer.
    I64,
    /// A 32-bit float.
    F32,
    /// A 64-bit float.
    F64,
    /// A 128-bit vector.
    V128,
    /// A reference.
    Ref(RefType),
}

/// The type of a reference.
#[derive(Clone, Debug, Hash)]
pub struct RefType {
    pub(super) is_nullable: bool,
    pub(super) heap_type: HeapType,
}

impl RefType {
    /// A reference to `heap_type`, with or without null.
    pub fn new(is_nullable: bool, heap_type: HeapType) -> Self {
        Self { is_nullable, heap_type }
    }

    /// Whether null has this type.
    pub fn is_nullable(&self) -> bool {
        self.is_nullable
    }

    /// What the reference refers to.
    pub fn heap_type(&self) -> &HeapType {
        &self.heap_type
    }

    /// Whether this is `other` or a subtype of it.
    pub fn matches(&self, other: &Self) -> bool {
        (other.is_nullable || !self.is_nullable) && self.heap_type.matches(&other.heap_type)
    }

    /// Whether the two are the same type.
    pub fn eq(a: &Self, b: &Self) -> bool {
        a.matches(b) && b.matches(a)
    }

    pub(crate) fn to_vm(&self) -> vm::RefType {
        vm::RefType { nullable: self.is_nullable, heap: self.heap_type.to_vm() }
    }

    /// Fails if it names a type of another engine.
    pub(crate) fn to_vm_in(&self, engine: &Engine) -> Result<vm::RefType> {
        ensure!(!self.heap_type.top().is_cont(), "Wager does not support continuations");
        self.heap_type.engine().map_or(Ok(()), |own| engine.ensure_same(own, "type"))?;
        Ok(self.to_vm())
    }

    pub(crate) fn from_vm(engine: &Engine, ty: vm::RefType) -> Self {
        Self::new(ty.nullable, HeapType::from_vm(engine, ty.heap))
    }
}

macro_rules! predicates {
    ($($name:ident $text:literal: $ty:expr,)*) => {$(
        #[doc = concat!("Whether this is `", $text, "`.")]
        pub fn $name(&self) -> bool {
            Self::eq(self, &$ty)
        }
    )*};
}

impl ValType {
    predicates! {
        is_i32 "i32": Self::I32,
        is_i64 "i64": Self::I64,
        is_f32 "f32": Self::F32,
        is_f64 "f64": Self::F64,
        is_v128 "v128": Self::V128,
        is_funcref "funcref": Self::FUNCREF,
        is_externref "externref": Self::EXTERNREF,
        is_anyref "anyref": Self::ANYREF,
        is_contref "contref": Self::CONTREF,
    }

    /// Whether this is an integer or a float.
    pub fn is_num(&self) -> bool {
        matches!(self, Self::I32 | Self::I64 | Self::F32 | Self::F64)
    }

    /// Whether this is a reference type.
    pub fn is_ref(&self) -> bool {
        self.as_ref().is_some()
    }

    /// The reference type, if this is one.
    pub fn as_ref(&self) -> Option<&RefType> {
        if let Self::Ref(ty) = self { Some(ty) } else { None }
    }

    /// Like [`as_ref`](Self::as_ref), but panics for another type.
    #[track_caller]
    pub fn unwrap_ref(&self) -> &RefType {
        self.as_ref().expect("expected a reference type")
    }

    /// Whether this is `other` or a subtype of it.
    pub fn matches(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Ref(sub), Self::Ref(sup)) => sub.matches(sup),
            _ => self.to_vm() == other.to_vm(),
        }
    }

    /// Whether the two are the same type.
    pub fn eq(a: &Self, b: &Self) -> bool {
        a.matches(b) && b.matches(a)
    }

    /// As [`Val::default_for_ty`].
    pub fn default_value(&self) -> Option<Val> {
        Val::default_for_ty(self)
    }

    pub(crate) fn to_vm(&self) -> vm::ValType {
        match self {
            Self::I32 => vm::ValType::I32,
            Self::I64 => vm::ValType::I64,
            Self::F32 => vm::ValType::F32,
            Self::F64 => vm::ValType::F64,
            Self::V128 => vm::ValType::V128,
            Self::Ref(ty) => vm::ValType::Ref(ty.to_vm()),
        }
    }

    /// Fails if it names a type of another engine.
    pub(crate) fn to_vm_in(&self, engine: &Engine) -> Result<vm::ValType> {
        self.as_ref().map_or(Ok(self.to_vm()), |ty| ty.to_vm_in(engine).map(vm::ValType::Ref))
    }

    pub(crate) fn from_vm(engine: &Engine, ty: vm::ValType) -> Self {
        match ty {
            vm::ValType::I32 => Self::I32,
            vm::ValType::I64 => Self::I64,
            vm::ValType::F32 => Self::F32,
            vm::ValType::F64 => Self::F64,
            vm::ValType::V128 => Self::V128,
            vm::ValType::Ref(ty) => Self::Ref(RefType::from_vm(engine, ty)),
        }
    }
}

impl From<RefType> for ValType {
    fn from(ty: RefType) -> Self {
        Self::Ref(ty)
    }
}

impl fmt::Display for RefType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "(ref {}{})", if self.is_nullable { "null " } else { "" }, self.heap_type)
    }
}

impl fmt::Display for ValType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::V128 => "v128",
            Self::Ref(ty) => return ty.fmt(f),
        })
    }
}
