//! What references refer to: the abstract types, each with its nullable reference, and the defined ones.

use super::variant_tests;
use crate::{ArrayType, ContType, Engine, ExnType, FuncType, RefType, StructType, ValType, vm};
use std::fmt;
use wager_compiler::abi::TypeClass;

macro_rules! abstract_heap_types {
    ($($(#[$doc:meta])* $name:ident $text:literal $nullable:ident,)*) => {
        /// What a reference refers to.
        #[derive(Clone, Debug, Hash)]
        pub enum HeapType {
            $($(#[$doc])* $name,)*
            /// A function of this type or of a subtype.
            ConcreteFunc(FuncType),
            /// A struct of this type or of a subtype.
            ConcreteStruct(StructType),
            /// An array of this type or of a subtype.
            ConcreteArray(ArrayType),
            /// An exception of this type. Wasm cannot name it, so in the type of an item it stands for any exception.
            ConcreteExn(ExnType),
            /// A continuation of this type.
            ConcreteCont(ContType),
        }

        impl HeapType {
            pub(crate) fn to_vm(&self) -> vm::HeapType {
                let def = match self {
                    $(Self::$name => return vm::HeapType::$name,)*
                    Self::ConcreteFunc(ty) => ty.registered(),
                    Self::ConcreteStruct(ty) => ty.registered(),
                    Self::ConcreteArray(ty) => ty.registered(),
                    Self::ConcreteExn(_) => return vm::HeapType::Exn,
                    Self::ConcreteCont(ty) => match ty.0 {},
                };
                vm::HeapType::Concrete(def.id, def.class)
            }

            fn from_abstract(ty: vm::HeapType) -> Self {
                match ty {
                    $(vm::HeapType::$name => Self::$name,)*
                    vm::HeapType::Concrete(..) => Self::from_abstract(ty.to_abstract()),
                }
            }
        }

        impl fmt::Display for HeapType {
            /// A defined type can be recursive, so it is shown by its number in the engine.
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self.to_vm() {
                    $(vm::HeapType::$name => f.write_str($text),)*
                    ty @ vm::HeapType::Concrete(id, _) => {
                        write!(f, "${}{}", Self::from_abstract(ty), vm::TypeRegistry::number(id))
                    }
                }
            }
        }

        impl RefType {$(
            #[doc = concat!("`(ref null ", $text, ")`")]
            pub const $nullable: Self = Self { is_nullable: true, heap_type: HeapType::$name };
        )*}

        impl ValType {$(
            #[doc = concat!("`(ref null ", $text, ")`")]
            pub const $nullable: Self = Self::Ref(RefType::$nullable);
        )*}
    };
}

abstract_heap_types! {
    /// Anything from outside Wasm.
    Extern "extern" EXTERNREF,
    /// Nothing; the bottom of the `extern` hierarchy.
    NoExtern "noextern" NULLEXTERNREF,
    /// Any function.
    Func "func" FUNCREF,
    /// Nothing; the bottom of the `func` hierarchy.
    NoFunc "nofunc" NULLFUNCREF,
    /// Any struct, array or `i31`, or an `extern` that was converted.
    Any "any" ANYREF,
    /// Any struct, array or `i31`.
    Eq "eq" EQREF,
    /// A 31-bit integer.
    I31 "i31" I31REF,
    /// Any struct.
    Struct "struct" STRUCTREF,
    /// Any array.
    Array "array" ARRAYREF,
    /// Nothing; the bottom of the `any` hierarchy.
    None "none" NULLREF,
    /// Any exception.
    Exn "exn" EXNREF,
    /// Nothing; the bottom of the `exn` hierarchy.
    NoExn "noexn" NULLEXNREF,
    /// Any continuation. Wager has none, and refuses an item of this type.
    Cont "cont" CONTREF,
    /// Nothing; the bottom of the `cont` hierarchy.
    NoCont "nocont" NULLCONTREF,
}

macro_rules! concrete_accessors {
    ($($variant:ident($ty:ident) $is:ident $get:ident $unwrap:ident,)*) => {$(
        variant_tests!($is: $variant,);

        #[doc = concat!("The [`", stringify!($ty), "`] that this names.")]
        pub fn $get(&self) -> Option<&$ty> {
            if let Self::$variant(ty) = self { Some(ty) } else { None }
        }

        #[doc = concat!("Like [`", stringify!($get), "`](Self::", stringify!($get), "), but panics for another type.")]
        #[track_caller]
        pub fn $unwrap(&self) -> &$ty {
            self.$get().expect(concat!("expected ", stringify!($variant)))
        }
    )*};
}

impl HeapType {
    /// The supertype of everything in this type's hierarchy.
    pub fn top(&self) -> Self {
        Self::from_abstract(self.to_vm().top())
    }

    /// The subtype of everything in this type's hierarchy.
    pub fn bottom(&self) -> Self {
        Self::from_abstract(self.to_vm().bottom())
    }

    /// Whether this names a defined type.
    pub fn is_concrete(&self) -> bool {
        self.engine().is_some()
    }

    /// Whether this names no defined type.
    pub fn is_abstract(&self) -> bool {
        !self.is_concrete()
    }

    /// Whether this is the [top](Self::top) of its hierarchy.
    pub fn is_top(&self) -> bool {
        Self::eq(self, &self.top())
    }

    /// Whether this is the [bottom](Self::bottom) of its hierarchy.
    pub fn is_bottom(&self) -> bool {
        Self::eq(self, &self.bottom())
    }

    variant_tests! {
        is_extern: Extern,
        is_func: Func,
        is_no_func: NoFunc,
        is_any: Any,
        is_i31: I31,
        is_none: None,
        is_exn: Exn,
        is_no_exn: NoExn,
        is_cont: Cont,
    }

    concrete_accessors! {
        ConcreteFunc(FuncType) is_concrete_func as_concrete_func unwrap_concrete_func,
        ConcreteStruct(StructType) is_concrete_struct as_concrete_struct unwrap_concrete_struct,
        ConcreteArray(ArrayType) is_concrete_array as_concrete_array unwrap_concrete_array,
        ConcreteExn(ExnType) is_concrete_exn as_concrete_exn unwrap_concrete_exn,
        ConcreteCont(ContType) is_concrete_cont as_concrete_cont unwrap_concrete_cont,
    }

    /// Whether this is `other` or a subtype of it. Defined types of different engines never match.
    pub fn matches(&self, other: &Self) -> bool {
        if let Self::ConcreteExn(sup) = other {
            return self.is_no_exn() || self.as_concrete_exn().is_some_and(|sub| sub.matches(sup));
        }
        self.to_vm().matches(other.to_vm(), |sub, sup| {
            self.engine().zip(other.engine()).is_some_and(|(a, b)| Engine::same(a, b) && a.types().is_subtype(sub, sup))
        })
    }

    /// Whether the two are the same type.
    pub fn eq(a: &Self, b: &Self) -> bool {
        a.matches(b) && b.matches(a)
    }

    pub(super) fn engine(&self) -> Option<&Engine> {
        match self {
            Self::ConcreteFunc(ty) => Some(ty.engine()),
            Self::ConcreteStruct(ty) => Some(ty.engine()),
            Self::ConcreteArray(ty) => Some(ty.engine()),
            Self::ConcreteExn(ty) => Some(ty.engine()),
            _ => None,
        }
    }

    pub(crate) fn from_vm(engine: &Engine, ty: vm::HeapType) -> Self {
        match ty {
            vm::HeapType::Concrete(id, TypeClass::Func) => FuncType::from_id(engine, id).into(),
            vm::HeapType::Concrete(id, TypeClass::Struct) => StructType::from_id(engine, id).into(),
            vm::HeapType::Concrete(id, TypeClass::Array) => ArrayType::from_id(engine, id).into(),
            _ => Self::from_abstract(ty),
        }
    }
}
