//! The types that a type section defines: those of functions, structs and arrays.

use super::variant_tests;
use crate::error::Context as _;
use crate::vm::{self, Composite, Declaration, RegisteredType};
use crate::{AsContextMut, Engine, FieldType, Func, HeapType, Mutability, Result, StorageType, ValType, ensure};
use std::fmt;
use std::hash::{Hash, Hasher};
use wager_compiler::abi::{DISPLAY_DEPTH, TypeId};

/// Validation's limits, on which the calling convention and the heap's null guard rely.
const MAX_VALUES: usize = 1000;
const MAX_FIELDS: usize = 10_000;

/// Whether a type can have subtypes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Finality {
    /// It cannot.
    Final,
    /// It can.
    NonFinal,
}

impl Finality {
    variant_tests! {
        is_final: Final,
        is_non_final: NonFinal,
    }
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

            fn register(engine: &Engine, finality: Finality, supertype: Option<&Self>, composite: Composite) -> Result<Self> {
                if let Some(supertype) = supertype {
                    engine.ensure_same(&supertype.engine, "supertype")?;
                    ensure!(supertype.finality().is_non_final(), "the supertype {supertype} is final");
                    let most = DISPLAY_DEPTH as u32 - 1;
                    ensure!(supertype.def.depth < most, "a type has at most {most} supertypes above it");
                    ensure!(
                        composite.matches(&supertype.def.declaration.composite, engine.types()),
                        "type mismatch: the type does not fit its supertype {supertype}"
                    );
                }
                let supertype = supertype.map(|supertype| supertype.def.id);
                let def = engine.types().register(Declaration { is_final: finality.is_final(), supertype, composite })?;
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
        Self::with_finality_and_supertype(engine, Finality::Final, None, params, results)
    }

    /// A function type that may have subtypes, and may extend another.
    ///
    /// # Errors
    /// As [`new`](Self::new) panics; and if the supertype is final, or a function of this type could not stand in for
    /// one of the supertype.
    pub fn with_finality_and_supertype(
        engine: &Engine,
        finality: Finality,
        supertype: Option<&Self>,
        params: impl IntoIterator<Item = ValType>,
        results: impl IntoIterator<Item = ValType>,
    ) -> Result<Self> {
        // The lists keep the types that they name registered until this one is.
        let params: Vec<_> = params.into_iter().collect();
        let results: Vec<_> = results.into_iter().collect();
        let convert = |types: &[ValType]| types.iter().map(|ty| ty.to_vm_in(engine)).collect::<Result<Vec<_>>>();
        Self::register(engine, finality, supertype, Self::composite(&convert(&params)?, &convert(&results)?)?)
    }

    pub(crate) fn from_values(engine: &Engine, params: &[vm::ValType], results: &[vm::ValType]) -> Result<Self> {
        Self::register(engine, Finality::Final, None, Self::composite(params, results)?)
    }

    fn composite(params: &[vm::ValType], results: &[vm::ValType]) -> Result<Composite> {
        ensure!(
            params.len().max(results.len()) <= MAX_VALUES,
            "a function has at most {MAX_VALUES} parameters or results"
        );
        Ok(Composite::Func { params: params.into(), results: results.into() })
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

    /// A host function of this type that returns zeros and nulls.
    ///
    /// # Errors
    /// If a result has a reference type without null.
    pub fn default_value(&self, store: impl AsContextMut) -> Result<Func> {
        let default = |ty: ValType| ty.default_value().with_context(|| format!("{ty} has no default value"));
        let defaults = self.results().map(default).collect::<Result<Vec<_>>>()?;
        Func::try_new(store, self.clone(), move |_, _, results| {
            results.copy_from_slice(&defaults);
            Ok(())
        })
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
        Self::with_finality_and_supertype(engine, Finality::Final, None, fields)
    }

    /// A struct type that may have subtypes, and may extend another.
    ///
    /// # Errors
    /// As for [`new`](Self::new); and if the supertype is final, or its fields do not match the first of these.
    pub fn with_finality_and_supertype(
        engine: &Engine,
        finality: Finality,
        supertype: Option<&Self>,
        fields: impl IntoIterator<Item = FieldType>,
    ) -> Result<Self> {
        let fields: Vec<_> = fields.into_iter().collect();
        ensure!(fields.len() <= MAX_FIELDS, "a struct has at most {MAX_FIELDS} fields");
        Self::register(
            engine,
            finality,
            supertype,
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
        Self::with_finality_and_supertype(engine, Finality::Final, None, field_type).expect("cannot make an array type")
    }

    /// An array type that may have subtypes, and may extend another.
    ///
    /// # Errors
    /// If it names a type of another engine; if the supertype is final, or its elements do not match these.
    pub fn with_finality_and_supertype(
        engine: &Engine,
        finality: Finality,
        supertype: Option<&Self>,
        field_type: FieldType,
    ) -> Result<Self> {
        Self::register(engine, finality, supertype, Composite::Array(field_type.to_vm_in(engine)?))
    }

    /// The type of the elements, with their mutability.
    pub fn field_type(&self) -> FieldType {
        FieldType::from_vm(&self.engine, self.def.fields()[0])
    }

    /// Whether the elements can be set.
    pub fn mutability(&self) -> Mutability {
        self.field_type().mutability()
    }

    /// The type of the elements.
    pub fn element_type(&self) -> StorageType {
        self.field_type().element_type().clone()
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
