//! Types in canonical form: they name defined types by [`TypeId`], so they compare across the modules of an engine.
//!
//! These are plain values that keep nothing registered. Whoever holds one also holds its module or its store.

use super::TypeRegistry;
use wager_compiler::abi::{TypeClass, TypeId};
use wager_compiler::module::{Kind, ModuleInfo, Shape, Storage, TypeIndex};
use wasmparser::{AbstractHeapType, CompositeInnerType};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum HeapType {
    Extern,
    NoExtern,
    Func,
    NoFunc,
    Any,
    Eq,
    I31,
    Struct,
    Array,
    None,
    Exn,
    NoExn,
    /// Only the host can name these two, and nothing has them.
    Cont,
    NoCont,
    Concrete(TypeId, TypeClass),
}

impl HeapType {
    /// The most specific abstract type that includes this one.
    pub fn to_abstract(self) -> Self {
        match self {
            Self::Concrete(_, TypeClass::Func) => Self::Func,
            Self::Concrete(_, TypeClass::Struct) => Self::Struct,
            Self::Concrete(_, TypeClass::Array) => Self::Array,
            Self::Concrete(_, TypeClass::Host) => Self::Any,
            _ => self,
        }
    }

    pub fn top(self) -> Self {
        match self.to_abstract() {
            Self::Extern | Self::NoExtern => Self::Extern,
            Self::Func | Self::NoFunc => Self::Func,
            Self::Exn | Self::NoExn => Self::Exn,
            Self::Cont | Self::NoCont => Self::Cont,
            _ => Self::Any,
        }
    }

    pub fn bottom(self) -> Self {
        match self.top() {
            Self::Extern => Self::NoExtern,
            Self::Func => Self::NoFunc,
            Self::Exn => Self::NoExn,
            Self::Cont => Self::NoCont,
            _ => Self::None,
        }
    }

    /// Subtyping, given that of defined types.
    pub fn matches(self, other: Self, is_subtype: impl FnOnce(TypeId, TypeId) -> bool) -> bool {
        match (self, other) {
            (Self::Concrete(sub, _), Self::Concrete(sup, _)) => is_subtype(sub, sup),
            _ if self == other.bottom() || other == self.top() => true,
            (_, Self::Eq) => matches!(self.to_abstract(), Self::Eq | Self::I31 | Self::Struct | Self::Array),
            _ => self.to_abstract() == other,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RefType {
    pub nullable: bool,
    pub heap: HeapType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ValType {
    I32,
    I64,
    F32,
    F64,
    V128,
    Ref(RefType),
}

impl ValType {
    pub const fn kind(self) -> Kind {
        match self {
            Self::I32 => Kind::I32,
            Self::I64 => Kind::I64,
            Self::F32 => Kind::F32,
            Self::F64 => Kind::F64,
            Self::V128 => Kind::V128,
            Self::Ref(RefType {
                heap: HeapType::Func | HeapType::NoFunc | HeapType::Concrete(_, TypeClass::Func),
                ..
            }) => Kind::Func,
            Self::Ref(_) => Kind::Gc,
        }
    }

    pub(crate) fn matches(self, other: Self, registry: &TypeRegistry) -> bool {
        match (self, other) {
            (Self::Ref(sub), Self::Ref(sup)) => {
                (sup.nullable || !sub.nullable) && sub.heap.matches(sup.heap, |a, b| registry.is_subtype(a, b))
            }
            _ => self == other,
        }
    }

    fn map_ids(self, map: &mut impl FnMut(TypeId) -> TypeId) -> Self {
        match self {
            Self::Ref(RefType { nullable, heap: HeapType::Concrete(id, class) }) => {
                Self::Ref(RefType { nullable, heap: HeapType::Concrete(map(id), class) })
            }
            _ => self,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum StorageType {
    I8,
    I16,
    Val(ValType),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FieldType {
    pub ty: StorageType,
    pub mutable: bool,
}

impl FieldType {
    pub fn storage(self) -> Storage {
        match self.ty {
            StorageType::I8 => Storage::I8,
            StorageType::I16 => Storage::I16,
            StorageType::Val(ty) => Storage::Value(ty.kind()),
        }
    }

    /// The type of the values that are read from the field.
    pub fn unpacked(self) -> ValType {
        if let StorageType::Val(ty) = self.ty { ty } else { ValType::I32 }
    }

    fn map_ids(self, map: &mut impl FnMut(TypeId) -> TypeId) -> Self {
        match self.ty {
            StorageType::Val(ty) => Self { ty: StorageType::Val(ty.map_ids(map)), ..self },
            _ => self,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Composite {
    Func {
        params: Box<[ValType]>,
        results: Box<[ValType]>,
    },
    Struct(Box<[FieldType]>),
    Array(FieldType),
    /// The one type of the objects that stand for host values.
    Host,
}

impl Composite {
    /// Whether a type that is made of this may extend one that is made of `other`.
    pub fn matches(&self, other: &Self, registry: &TypeRegistry) -> bool {
        let values = |sub: &[ValType], sup: &[ValType]| {
            sub.len() == sup.len() && sub.iter().zip(sup).all(|(sub, &sup)| sub.matches(sup, registry))
        };
        let field = |sub: &FieldType, sup: &FieldType| match (sub.ty, sup.ty) {
            (StorageType::Val(a), StorageType::Val(b)) if !sub.mutable && !sup.mutable => a.matches(b, registry),
            _ => sub == sup,
        };
        match (self, other) {
            (Self::Func { params, results }, Self::Func { params: taken, results: given }) => {
                values(taken, params) && values(results, given)
            }
            (Self::Struct(sub), Self::Struct(sup)) => {
                sub.len() >= sup.len() && sub.iter().zip(sup).all(|(sub, sup)| field(sub, sup))
            }
            (Self::Array(sub), Self::Array(sup)) => field(sub, sup),
            _ => false,
        }
    }
}

/// A member of a recursion group.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Declaration {
    pub is_final: bool,
    pub supertype: Option<TypeId>,
    pub composite: Composite,
}

impl Declaration {
    /// The same declaration, with every type that it names replaced.
    pub fn map_ids(&self, mut map: impl FnMut(TypeId) -> TypeId) -> Self {
        let composite = match &self.composite {
            Composite::Func { params, results } => Composite::Func {
                params: params.iter().map(|ty| ty.map_ids(&mut map)).collect(),
                results: results.iter().map(|ty| ty.map_ids(&mut map)).collect(),
            },
            Composite::Struct(fields) => {
                Composite::Struct(fields.iter().map(|field| field.map_ids(&mut map)).collect())
            }
            Composite::Array(element) => Composite::Array(element.map_ids(&mut map)),
            Composite::Host => Composite::Host,
        };
        Self { is_final: self.is_final, supertype: self.supertype.map(map), composite }
    }
}

/// The size of a memory in pages, or of a table in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Limits {
    pub minimum: u64,
    pub maximum: Option<u64>,
    pub is_64: bool,
}

impl Limits {
    fn matches(self, other: Self) -> bool {
        self.is_64 == other.is_64
            && self.minimum >= other.minimum
            && other.maximum.is_none_or(|allowed| self.maximum.is_some_and(|maximum| maximum <= allowed))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct MemoryType {
    pub limits: Limits,
    pub shared: bool,
    pub page_size_log2: u8,
}

impl From<wasmparser::MemoryType> for MemoryType {
    fn from(ty: wasmparser::MemoryType) -> Self {
        Self {
            limits: Limits { minimum: ty.initial, maximum: ty.maximum, is_64: ty.memory64 },
            shared: ty.shared,
            page_size_log2: ty.page_size_log2.map_or(Self::USUAL_PAGE_SIZE_LOG2, |log2| log2 as u8),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TableType {
    pub limits: Limits,
    pub element: RefType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct GlobalType {
    pub content: ValType,
    pub mutable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ExternType {
    Func(TypeId),
    Table(TableType),
    Memory(MemoryType),
    Global(GlobalType),
    Tag(TypeId),
}

impl ExternType {
    /// Whether something of this type satisfies an import of type `wanted`.
    pub fn matches(self, wanted: Self, registry: &TypeRegistry) -> bool {
        match (self, wanted) {
            (Self::Func(a), Self::Func(b)) => registry.is_subtype(a, b),
            (Self::Table(a), Self::Table(b)) => a.element == b.element && a.limits.matches(b.limits),
            (Self::Memory(a), Self::Memory(b)) => {
                a.shared == b.shared && a.page_size_log2 == b.page_size_log2 && a.limits.matches(b.limits)
            }
            (Self::Global(a), Self::Global(b)) if !a.mutable && !b.mutable => a.content.matches(b.content, registry),
            _ => self == wanted,
        }
    }
}

/// Turns a module's types into canonical ones.
pub(super) struct Canonicalizer<'a, F> {
    pub info: &'a ModuleInfo,
    pub id: F,
}

impl<F: Fn(TypeIndex) -> TypeId> Canonicalizer<'_, F> {
    pub fn declaration(&self, ty: TypeIndex) -> Declaration {
        let defined = &self.info.types[ty];
        let values = |types: &[wasmparser::ValType]| types.iter().map(|&ty| self.value(ty)).collect();
        let composite = match &defined.declared.composite_type.inner {
            CompositeInnerType::Func(ty) => {
                Composite::Func { params: values(ty.params()), results: values(ty.results()) }
            }
            CompositeInnerType::Struct(ty) => Composite::Struct(ty.fields.iter().map(|&it| self.field(it)).collect()),
            CompositeInnerType::Array(ty) => Composite::Array(self.field(ty.0)),
            CompositeInnerType::Cont(_) => unreachable!("the decoder refuses continuations"),
        };
        Declaration { is_final: defined.declared.is_final, supertype: defined.supertype.map(&self.id), composite }
    }

    fn field(&self, field: wasmparser::FieldType) -> FieldType {
        let ty = match field.element_type {
            wasmparser::StorageType::I8 => StorageType::I8,
            wasmparser::StorageType::I16 => StorageType::I16,
            wasmparser::StorageType::Val(ty) => StorageType::Val(self.value(ty)),
        };
        FieldType { ty, mutable: field.mutable }
    }

    pub fn value(&self, ty: wasmparser::ValType) -> ValType {
        match ty {
            wasmparser::ValType::I32 => ValType::I32,
            wasmparser::ValType::I64 => ValType::I64,
            wasmparser::ValType::F32 => ValType::F32,
            wasmparser::ValType::F64 => ValType::F64,
            wasmparser::ValType::V128 => ValType::V128,
            wasmparser::ValType::Ref(ty) => ValType::Ref(self.reference(ty)),
        }
    }

    pub fn reference(&self, ty: wasmparser::RefType) -> RefType {
        let heap = match ty.heap_type() {
            wasmparser::HeapType::Abstract { ty, .. } => match ty {
                AbstractHeapType::Func => HeapType::Func,
                AbstractHeapType::NoFunc => HeapType::NoFunc,
                AbstractHeapType::Extern => HeapType::Extern,
                AbstractHeapType::NoExtern => HeapType::NoExtern,
                AbstractHeapType::Any => HeapType::Any,
                AbstractHeapType::Eq => HeapType::Eq,
                AbstractHeapType::I31 => HeapType::I31,
                AbstractHeapType::Struct => HeapType::Struct,
                AbstractHeapType::Array => HeapType::Array,
                AbstractHeapType::None => HeapType::None,
                AbstractHeapType::Exn => HeapType::Exn,
                AbstractHeapType::NoExn => HeapType::NoExn,
                AbstractHeapType::Cont | AbstractHeapType::NoCont => unreachable!("validation refuses continuations"),
            },
            wasmparser::HeapType::Concrete(index) | wasmparser::HeapType::Exact(index) => {
                let index = TypeIndex::from_u32(index.as_module_index().expect("decoded types use module indices"));
                let class = match self.info.types[index].shape {
                    Shape::Func(_) => TypeClass::Func,
                    Shape::Struct(_) => TypeClass::Struct,
                    Shape::Array(_) => TypeClass::Array,
                };
                HeapType::Concrete((self.id)(index), class)
            }
        };
        RefType { nullable: ty.is_nullable(), heap }
    }
}
