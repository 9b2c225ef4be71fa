//! The types of imports and exports.

use crate::error::Context as _;
use crate::vm::{self, Limits};
use crate::{AsContextMut, Engine, Extern, FieldType, FuncType, Global, MemoryType, Mutability, Ref, RefType, Result};
use crate::{Table, Tag, ValType, ensure};
use std::fmt;

macro_rules! extern_types {
    ($($(#[$doc:meta])* $variant:ident($ty:ident) $get:ident $unwrap:ident,)*) => {
        /// The type of an import or an export. It displays as in the text format.
        #[derive(Clone, Debug)]
        pub enum ExternType { $($(#[$doc])* $variant($ty),)* }

        impl ExternType {$(
            #[doc = concat!("The [`", stringify!($ty), "`], if this is one.")]
            pub fn $get(&self) -> Option<&$ty> {
                if let Self::$variant(ty) = self { Some(ty) } else { None }
            }

            #[doc = concat!("Like [`", stringify!($get), "`](Self::", stringify!($get), "), but panics for another kind.")]
            #[track_caller]
            pub fn $unwrap(&self) -> &$ty {
                self.$get().expect(concat!("expected a ", stringify!($ty)))
            }
        )*}

        $(impl From<$ty> for ExternType {
            fn from(ty: $ty) -> Self {
                Self::$variant(ty)
            }
        })*
    };
}

extern_types! {
    /// That of a function.
    Func(FuncType) func unwrap_func,
    /// That of a global.
    Global(GlobalType) global unwrap_global,
    /// That of a table.
    Table(TableType) table unwrap_table,
    /// That of a memory.
    Memory(MemoryType) memory unwrap_memory,
    /// That of a tag.
    Tag(TagType) tag unwrap_tag,
}

impl ExternType {
    /// A new item of this type, that holds or returns zeros and nulls.
    ///
    /// # Errors
    /// If it needs a reference that cannot be null, or a limit forbids it.
    pub fn default_value(&self, store: impl AsContextMut) -> Result<Extern> {
        match self {
            Self::Func(ty) => ty.default_value(store).map(Extern::from),
            Self::Global(ty) => ty.default_value(store).map(Extern::from),
            Self::Table(ty) => ty.default_value(store).map(Extern::from),
            Self::Memory(ty) => ty.default_value(store),
            Self::Tag(ty) => ty.default_value(store).map(Extern::from),
        }
    }

    pub(crate) fn from_vm(engine: &Engine, ty: vm::ExternType) -> Self {
        match ty {
            vm::ExternType::Func(id) => FuncType::from_id(engine, id).into(),
            vm::ExternType::Table(ty) => TableType::from_vm(engine, ty).into(),
            vm::ExternType::Memory(ty) => MemoryType(ty).into(),
            vm::ExternType::Global(ty) => GlobalType::from_vm(engine, ty).into(),
            vm::ExternType::Tag(id) => TagType::new(FuncType::from_id(engine, id)).into(),
        }
    }

    pub(crate) fn to_vm(&self) -> vm::ExternType {
        match self {
            Self::Func(ty) => vm::ExternType::Func(ty.registered().id),
            Self::Table(ty) => vm::ExternType::Table(vm::TableType { limits: ty.limits, element: ty.element.to_vm() }),
            Self::Memory(ty) => vm::ExternType::Memory(ty.0),
            Self::Global(ty) => {
                vm::ExternType::Global(vm::GlobalType { content: ty.content.to_vm(), mutable: ty.mutability.is_var() })
            }
            Self::Tag(ty) => vm::ExternType::Tag(ty.0.registered().id),
        }
    }
}

impl fmt::Display for ExternType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let limits = |limits: Limits| {
            let maximum = limits.maximum.map(|maximum| format!(" {maximum}")).unwrap_or_default();
            format!("{}{}{maximum}", if limits.is_64 { "i64 " } else { "" }, limits.minimum)
        };
        match self {
            Self::Func(ty) => ty.fmt(f),
            Self::Global(ty) => write!(f, "(global {})", FieldType::new(ty.mutability, ty.content.clone().into())),
            Self::Table(ty) => write!(f, "(table {} {})", limits(ty.limits), ty.element),
            Self::Memory(ty) => {
                let shared = if ty.0.shared { " shared" } else { "" };
                let page_size = if ty.0.has_usual_pages() { "" } else { " (pagesize 1)" };
                write!(f, "(memory {}{shared}{page_size})", limits(ty.0.limits))
            }
            Self::Tag(ty) => ty.0.display_as("tag", f),
        }
    }
}

/// The type of a global.
#[derive(Clone, Debug, Hash)]
pub struct GlobalType {
    content: ValType,
    mutability: Mutability,
}

impl GlobalType {
    /// Makes a global type.
    pub fn new(content: ValType, mutability: Mutability) -> Self {
        Self { content, mutability }
    }

    /// The type of the global's value.
    pub fn content(&self) -> &ValType {
        &self.content
    }

    /// Whether the global can be set.
    pub fn mutability(&self) -> Mutability {
        self.mutability
    }

    /// A new global of this type that holds zero or null, if the type allows that.
    pub fn default_value(&self, store: impl AsContextMut) -> Result<Global> {
        let value = self.content.default_value().with_context(|| format!("`{}` has no default value", self.content))?;
        Global::new(store, self.clone(), value)
    }

    pub(crate) fn from_vm(engine: &Engine, ty: vm::GlobalType) -> Self {
        Self::new(ValType::from_vm(engine, ty.content), Mutability::from_flag(ty.mutable))
    }
}

/// The type of a tag.
#[derive(Clone, Debug, Hash)]
pub struct TagType(FuncType);

impl TagType {
    /// The type of a tag whose payload is the parameters of `ty`.
    pub fn new(ty: FuncType) -> Self {
        Self(ty)
    }

    /// The function type whose parameters are the payload.
    pub fn ty(&self) -> &FuncType {
        &self.0
    }

    /// A new tag of this type.
    pub fn default_value(&self, store: impl AsContextMut) -> Result<Tag> {
        Tag::new(store, self)
    }
}

pub(super) fn limits32(minimum: u32, maximum: Option<u32>) -> Limits {
    Limits { minimum: minimum.into(), maximum: maximum.map(u64::from), is_64: false }
}

/// The type of a table.
#[derive(Clone, Debug, Hash)]
pub struct TableType {
    element: RefType,
    limits: Limits,
}

impl TableType {
    /// The type of a table with 32-bit indices.
    pub fn new(element: RefType, min: u32, max: Option<u32>) -> Self {
        Self { element, limits: limits32(min, max) }
    }

    /// The type of a table with 64-bit indices.
    pub fn new64(element: RefType, min: u64, max: Option<u64>) -> Self {
        Self { element, limits: Limits { minimum: min, maximum: max, is_64: true } }
    }

    /// Whether indices have 64 bits.
    pub fn is_64(&self) -> bool {
        self.limits.is_64
    }

    /// The type of the elements.
    pub fn element(&self) -> &RefType {
        &self.element
    }

    /// The number of elements at first.
    pub fn minimum(&self) -> u64 {
        self.limits.minimum
    }

    /// The most elements.
    pub fn maximum(&self) -> Option<u64> {
        self.limits.maximum
    }

    /// A new table of this type that holds nulls, if the type allows that.
    pub fn default_value(&self, store: impl AsContextMut) -> Result<Table> {
        ensure!(self.element.is_nullable(), "`{}` has no default value", self.element);
        Table::new(store, self.clone(), Ref::null(self.element.heap_type()))
    }

    pub(crate) fn from_vm(engine: &Engine, ty: vm::TableType) -> Self {
        Self { element: RefType::from_vm(engine, ty.element), limits: ty.limits }
    }

    pub(crate) fn to_vm_in(&self, engine: &Engine) -> Result<vm::TableType> {
        Ok(vm::TableType { limits: self.limits, element: self.element.to_vm_in(engine)? })
    }
}
