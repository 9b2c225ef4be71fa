//! The types of imports and exports.

use crate::vm::{self, Limits};
use crate::{Engine, FieldType, FuncType, Mutability, RefType, Result, ValType, ensure};
use std::fmt;
use wager_compiler::abi::WASM_PAGE_BYTES;

macro_rules! extern_types {
    ($($(#[$doc:meta])* $variant:ident($ty:ident) $get:ident $unwrap:ident,)*) => {
        /// The type of an import or an export. It displays as in the text format.
        #[derive(Clone, Debug)]
        #[non_exhaustive]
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
                write!(f, "(memory {}{})", limits(ty.0.limits), if ty.0.shared { " shared" } else { "" })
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
}

fn limits32(minimum: u32, maximum: Option<u32>) -> Limits {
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

    pub(crate) fn from_vm(engine: &Engine, ty: vm::TableType) -> Self {
        Self { element: RefType::from_vm(engine, ty.element), limits: ty.limits }
    }

    pub(crate) fn to_vm_in(&self, engine: &Engine) -> Result<vm::TableType> {
        Ok(vm::TableType { limits: self.limits, element: self.element.to_vm_in(engine)? })
    }
}

/// The type of a memory. Its sizes are in pages.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MemoryType(pub(crate) vm::MemoryType);

impl MemoryType {
    /// The type of a memory with 32-bit addresses.
    pub fn new(minimum: u32, maximum: Option<u32>) -> Self {
        Self(vm::MemoryType { limits: limits32(minimum, maximum), shared: false })
    }

    /// The type of a memory with 64-bit addresses.
    pub fn new64(minimum: u64, maximum: Option<u64>) -> Self {
        Self(vm::MemoryType { limits: Limits { minimum, maximum, is_64: true }, shared: false })
    }

    /// The type of a shared memory with 32-bit addresses.
    pub fn shared(minimum: u32, maximum: u32) -> Self {
        Self(vm::MemoryType { limits: limits32(minimum, Some(maximum)), shared: true })
    }

    /// Starts to build any memory type.
    pub fn builder() -> MemoryTypeBuilder {
        MemoryTypeBuilder::new()
    }

    /// Whether addresses have 64 bits.
    pub fn is_64(&self) -> bool {
        self.0.limits.is_64
    }

    /// Whether threads can share the memory.
    pub fn is_shared(&self) -> bool {
        self.0.shared
    }

    /// The size at first.
    pub fn minimum(&self) -> u64 {
        self.0.limits.minimum
    }

    /// The greatest size.
    pub fn maximum(&self) -> Option<u64> {
        self.0.limits.maximum
    }

    /// The bytes in a page: 65,536.
    pub fn page_size(&self) -> u64 {
        WASM_PAGE_BYTES
    }
}

/// Makes a [`MemoryType`].
#[derive(Clone, Debug)]
pub struct MemoryTypeBuilder(vm::MemoryType);

impl Default for MemoryTypeBuilder {
    fn default() -> Self {
        Self(MemoryType::new(0, None).0)
    }
}

impl MemoryTypeBuilder {
    /// An empty memory with 32-bit addresses and no maximum, not shared.
    pub fn new() -> Self {
        Self::default()
    }

    /// The size at first.
    pub fn min(&mut self, minimum: u64) -> &mut Self {
        self.0.limits.minimum = minimum;
        self
    }

    /// The greatest size.
    pub fn max(&mut self, maximum: Option<u64>) -> &mut Self {
        self.0.limits.maximum = maximum;
        self
    }

    /// Whether addresses have 64 bits.
    pub fn memory64(&mut self, memory64: bool) -> &mut Self {
        self.0.limits.is_64 = memory64;
        self
    }

    /// Whether threads can share the memory.
    pub fn shared(&mut self, shared: bool) -> &mut Self {
        self.0.shared = shared;
        self
    }

    /// The type.
    ///
    /// # Errors
    /// If the sizes are out of order or beyond what addresses can reach, or a shared memory has no maximum.
    pub fn build(&self) -> Result<MemoryType> {
        let Limits { minimum, maximum, is_64 } = self.0.limits;
        let largest = maximum.unwrap_or(minimum);
        let addressable = if is_64 { 1 << 48 } else { 1 << 16 };
        ensure!(minimum <= largest, "a memory's minimum size exceeds its maximum");
        ensure!(largest <= addressable, "such a memory has at most {addressable} pages");
        ensure!(maximum.is_some() || !self.0.shared, "a shared memory needs a maximum size");
        Ok(MemoryType(self.0))
    }
}
