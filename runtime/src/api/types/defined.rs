//! The types that a type section defines: those of functions, structs and arrays.

use crate::vm::{self, Composite, Declaration, RegisteredType};
use crate::{Engine, HeapType, Result, TagType, ValType, ensure};
use std::fmt;
use std::hash::{Hash, Hasher};
use wager_compiler::abi::TypeId;

/// Validation's limits, on which the calling convention and the heap's null guard rely.
const MAX_VALUES: usize = 1000;
const MAX_FIELDS: usize = 10_000;

/// Whether a global or a field can be set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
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

/// Whether a type can have subtypes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Finality {
    /// It cannot.
    Final,
    /// It can.
    NonFinal,
}

macro_rules! defined_types {
    ($($(#[$doc:meta])* $name:ident $variant:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone)]
        pub struct $name {
            engine: Engine,
            def: RegisteredType,
        }

        impl $name {
            /// The engine that the type belongs to.
            pub fn engine(&self) -> &Engine {
                &self.engine
            }

            /// Whether the type can have subtypes.
            pub fn finality(&self) -> Finality {
                if self.def.declaration.is_final { Finality::Final } else { Finality::NonFinal }
            }

            /// The type that this one was declared to extend.
            pub fn supertype(&self) -> Option<Self> {
                Some(Self::from_id(&self.engine, self.def.declaration.supertype?))
            }

            /// Whether this is `other`, or was declared to extend it. Types of different engines never match.
            pub fn matches(&self, other: &Self) -> bool {
                Engine::same(&self.engine, &other.engine) && self.engine.types().is_subtype(self.def.id, other.def.id)
            }

            /// Whether the two are the same type.
            pub fn eq(a: &Self, b: &Self) -> bool {
                Engine::same(&a.engine, &b.engine) && a.def.id == b.def.id
            }

            pub(crate) fn registered(&self) -> &RegisteredType {
                &self.def
            }

            /// The id must be that of a registered type of this kind.
            pub(crate) fn from_id(engine: &Engine, id: TypeId) -> Self {
                Self { engine: engine.clone(), def: engine.types().retain(id) }
            }

            fn register(engine: &Engine, composite: Composite) -> Result<Self> {
                let def = engine.types().register(Declaration { is_final: true, supertype: None, composite })?;
                Ok(Self { engine: engine.clone(), def })
            }
        }

        impl From<$name> for HeapType {
            fn from(ty: $name) -> Self {
                Self::$variant(ty)
            }
        }

        impl Hash for $name {
            fn hash<H: Hasher>(&self, state: &mut H) {
                self.def.id.hash(state);
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    )*};
}

defined_types! {
    /// The type of a function.
    FuncType ConcreteFunc,
    /// The type of a struct.
    StructType ConcreteStruct,
    /// The type of an array.
    ArrayType ConcreteArray,
}

impl FuncType {
    /// A final function type without a supertype.
    ///
    /// # Panics
    /// If it names a type of another engine, or has more than 1,000 parameters or results.
    pub fn new(
        engine: &Engine,
        params: impl IntoIterator<Item = ValType>,
        results: impl IntoIterator<Item = ValType>,
    ) -> Self {
        Self::try_new(engine, params, results).expect("cannot make a function type")
    }

    /// Like [`new`](Self::new), with an error in place of the panic.
    pub fn try_new(
        engine: &Engine,
        params: impl IntoIterator<Item = ValType>,
        results: impl IntoIterator<Item = ValType>,
    ) -> Result<Self> {
        // The lists keep the types that they name registered until this one is.
        let params: Vec<_> = params.into_iter().collect();
        let results: Vec<_> = results.into_iter().collect();
        let convert = |types: &[ValType]| types.iter().map(|ty| ty.to_vm_in(engine)).collect::<Result<Vec<_>>>();
        Self::from_values(engine, &convert(&params)?, &convert(&results)?)
    }

    pub(crate) fn from_values(engine: &Engine, params: &[vm::ValType], results: &[vm::ValType]) -> Result<Self> {
        ensure!(
            params.len().max(results.len()) <= MAX_VALUES,
            "a function has at most {MAX_VALUES} parameters or results"
        );
        Self::register(engine, Composite::Func { params: params.into(), results: results.into() })
    }

    /// The type of a parameter.
    pub fn param(&self, i: usize) -> Option<ValType> {
        Some(ValType::from_vm(&self.engine, *self.def.params().get(i)?))
    }

    /// The types of the parameters.
    pub fn params(&self) -> impl ExactSizeIterator<Item = ValType> + '_ {
        self.def.params().iter().map(|&ty| ValType::from_vm(&self.engine, ty))
    }

    /// The type of a result.
    pub fn result(&self, i: usize) -> Option<ValType> {
        Some(ValType::from_vm(&self.engine, *self.def.results().get(i)?))
    }

    /// The types of the results.
    pub fn results(&self) -> impl ExactSizeIterator<Item = ValType> + '_ {
        self.def.results().iter().map(|&ty| ValType::from_vm(&self.engine, ty))
    }

    pub(super) fn display_as(&self, keyword: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({keyword}")?;
        for (list, types) in [("param", self.def.params()), ("result", self.def.results())] {
            if !types.is_empty() {
                write!(f, " ({list}")?;
                types.iter().try_for_each(|&ty| write!(f, " {}", ValType::from_vm(&self.engine, ty)))?;
                write!(f, ")")?;
            }
        }
        write!(f, ")")
    }
}

impl StructType {
    /// A final struct type without a supertype.
    ///
    /// # Errors
    /// If it names a type of another engine, or has more than 10,000 fields.
    pub fn new(engine: &Engine, fields: impl IntoIterator<Item = FieldType>) -> Result<Self> {
        let fields: Vec<_> = fields.into_iter().collect();
        ensure!(fields.len() <= MAX_FIELDS, "a struct has at most {MAX_FIELDS} fields");
        Self::register(
            engine,
            Composite::Struct(fields.iter().map(|field| field.to_vm_in(engine)).collect::<Result<_>>()?),
        )
    }

    /// The type of a field.
    pub fn field(&self, i: usize) -> Option<FieldType> {
        Some(FieldType::from_vm(&self.engine, *self.def.fields().get(i)?))
    }

    /// The types of the fields.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = FieldType> + '_ {
        self.def.fields().iter().map(|&field| FieldType::from_vm(&self.engine, field))
    }
}

impl ArrayType {
    /// A final array type without a supertype.
    ///
    /// # Panics
    /// If it names a type of another engine.
    pub fn new(engine: &Engine, field_type: FieldType) -> Self {
        let registered =
            field_type.to_vm_in(engine).and_then(|element| Self::register(engine, Composite::Array(element)));
        registered.expect("cannot make an array type")
    }

    /// The type of the elements, with their mutability.
    pub fn field_type(&self) -> FieldType {
        FieldType::from_vm(&self.engine, self.def.fields()[0])
    }

    /// Whether the elements can be set.
    pub fn mutability(&self) -> Mutability {
        self.field_type().mutability
    }

    /// The type of the elements.
    pub fn element_type(&self) -> StorageType {
        self.field_type().element_type
    }
}

/// The type of an exception: that of its payload.
#[derive(Clone, Debug)]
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

    /// The types of the payload.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = FieldType> + '_ {
        self.0.params().map(|ty| FieldType::new(Mutability::Const, ty.into()))
    }
}

/// What a field or an array element holds.
#[derive(Clone, Debug, Hash)]
#[non_exhaustive]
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

    fn to_vm_in(&self, engine: &Engine) -> Result<vm::FieldType> {
        let ty = match &self.element_type {
            StorageType::I8 => vm::StorageType::I8,
            StorageType::I16 => vm::StorageType::I16,
            StorageType::ValType(ty) => vm::StorageType::Val(ty.to_vm_in(engine)?),
        };
        Ok(vm::FieldType { ty, mutable: self.mutability.is_var() })
    }

    fn from_vm(engine: &Engine, field: vm::FieldType) -> Self {
        let element_type = match field.ty {
            vm::StorageType::I8 => StorageType::I8,
            vm::StorageType::I16 => StorageType::I16,
            vm::StorageType::Val(ty) => ValType::from_vm(engine, ty).into(),
        };
        Self::new(Mutability::from_flag(field.mutable), element_type)
    }
}

impl fmt::Display for FuncType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.display_as("func", f)
    }
}

impl fmt::Display for StructType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "(struct")?;
        self.fields().try_for_each(|field| write!(f, " (field {field})"))?;
        write!(f, ")")
    }
}

impl fmt::Display for ArrayType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "(array {})", self.field_type())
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
